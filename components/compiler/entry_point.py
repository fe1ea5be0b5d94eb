"""Generates the function through which Python calls a kernel.

It replaces numba's wrapper, which needs numba at run time, and either checks no array or takes twice as long to call.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .arguments import ArraySpec, ParameterType
from .linker import SharedObjects

_POINTER = cgutils.voidptr_t
_INT = ir.IntType(32)
_INT64 = ir.IntType(64)
_SIZE = cgutils.intp_t
_DOUBLE = ir.DoubleType()
_NULL = _POINTER(None)
_PY_EQ = 2

# numpy's PyArrayObject, which is part of its stable ABI.
_ARRAY_FIELDS = {
    "header": ir.ArrayType(ir.IntType(8), object.__basicsize__),
    "data": _POINTER,
    "ndim": _INT,
    "shape": _SIZE.as_pointer(),
    "strides": _SIZE.as_pointer(),
    "base": _POINTER,
    "dtype": _POINTER,
    "flags": _INT,
}
_C_CONTIGUOUS_FLAG = 0x1
_WRITABLE_FLAG = 0x400
# By the name of an integer parameter: the value from which a call takes about half a millisecond, and releases the GIL.
# A shorter call keeps it, since taking it back from a busy thread can cost more than the call.
_MIN_COUNTS_TO_RELEASE_GIL = {"row_count": 20_000, "state_count": 500}


class EntryPointBuilder:
    """Builds an LLVM module with the METH_FASTCALL function `symbol`, which calls the function of numba's `result`."""

    def __init__(self, result: Any, symbol: str) -> None:
        self._context = result.target_context
        self._descriptor = result.fndesc
        self._module = self._context.create_module(symbol)
        function_type = ir.FunctionType(_POINTER, [_POINTER, _POINTER.as_pointer(), _SIZE])
        function = ir.Function(self._module, function_type, symbol)
        self._objects, self._arguments, self._argument_count = function.args
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._next_dtype_index = len(SharedObjects._fields)

    def build_module(self, kernel_name: str, parameter_types: dict[str, ParameterType]) -> Any:
        """Return the module. Its function raises TypeError unless the arguments match `parameter_types`."""
        builder = self._builder
        count = len(parameter_types)
        self._require_equal(self._argument_count, count, f"kernel {kernel_name} takes {count} arguments")
        values = []
        for index, (name, parameter_type) in enumerate(parameter_types.items()):
            argument = builder.load(builder.gep(self._arguments, [_SIZE(index)]))
            label = f"{name} of kernel {kernel_name}"
            values.append(self._unbox(argument, parameter_type, self._descriptor.argtypes[index], label))
        is_long_call = cgutils.false_bit
        for name, value in zip(parameter_types, values, strict=True):
            if name in _MIN_COUNTS_TO_RELEASE_GIL and parameter_types[name] is int:
                is_long_call = builder.icmp_signed(">=", value, _INT64(_MIN_COUNTS_TO_RELEASE_GIL[name]))
        builder.ret(self._box(self._call_kernel(values, is_long_call), self._descriptor.restype))
        return self._module

    def _call_kernel(self, values: Sequence[Any], releases_gil: Any) -> Any:
        builder = self._builder
        descriptor = self._descriptor
        convention = self._context.call_conv
        function_type = convention.get_function_type(descriptor.restype, descriptor.argtypes)
        callee = ir.Function(self._module, function_type, descriptor.llvm_func_name)
        thread_state = cgutils.alloca_once_value(builder, _NULL)
        with builder.if_then(releases_gil):
            builder.store(self._call_api("PyEval_SaveThread", _POINTER), thread_state)
        status, value = convention.call_function(builder, callee, descriptor.restype, descriptor.argtypes, values)
        with builder.if_then(releases_gil):
            self._call_api("PyEval_RestoreThread", ir.VoidType(), builder.load(thread_state))
        with builder.if_then(status.is_error, likely=False):
            exception = builder.load(status.excinfoptr)
            pickled = builder.extract_value(exception, 0)
            size = builder.sext(builder.extract_value(exception, 1), _SIZE)
            pickled_bytes = self._call_api("PyBytes_FromStringAndSize", _POINTER, pickled, size)
            self._call_api("PyObject_CallOneArg", _POINTER, self._get_shared_object("raise_exception"), pickled_bytes)
            self._call_api("Py_DecRef", ir.VoidType(), pickled_bytes)
            builder.ret(_NULL)
        return value

    def _unbox(self, argument: Any, parameter_type: ParameterType, numba_type: Any, label: str) -> Any:
        """Convert the Python object `argument` to a native value."""
        builder = self._builder
        if isinstance(parameter_type, ArraySpec):
            return self._unbox_array(argument, parameter_type, numba_type, label)
        if isinstance(parameter_type, tuple):
            length = self._call_api("PyTuple_Size", _SIZE, argument)
            self._require_equal(length, len(parameter_type), f"{label} must be a tuple of {len(parameter_type)} items")
            items = [
                self._unbox(self._get_tuple_item(argument, index), item_type, numba_type[index], label)
                for index, item_type in enumerate(parameter_type)
            ]
            return self._context.make_tuple(builder, numba_type, items)
        if parameter_type is float:
            value = self._call_api("PyFloat_AsDouble", _DOUBLE, argument)
        elif parameter_type is int:
            value = self._call_api("PyLong_AsLongLong", _INT64, argument)
        else:
            value = builder.icmp_signed("==", self._call_api("PyObject_IsTrue", _INT, argument), _INT(1))
        with builder.if_then(cgutils.is_not_null(builder, self._call_api("PyErr_Occurred", _POINTER)), likely=False):
            builder.ret(_NULL)
        return value

    def _unbox_array(self, argument: Any, spec: ArraySpec, numba_type: Any, label: str) -> Any:
        builder = self._builder
        message = f"{label} must be {spec.describe()}"
        is_array = self._call_api("PyObject_IsInstance", _INT, argument, self._get_shared_object("array_type"))
        self._require_equal(is_array, 1, message)
        struct_type = ir.LiteralStructType(_ARRAY_FIELDS.values())
        struct = builder.load(builder.bitcast(argument, struct_type.as_pointer()))
        fields = {name: builder.extract_value(struct, index) for index, name in enumerate(_ARRAY_FIELDS)}

        required_flags = 0 if spec.is_read_only else _WRITABLE_FLAG
        if spec.is_contiguous:
            required_flags |= _C_CONTIGUOUS_FLAG
        expected_dtype = self._get_tuple_item(self._objects, self._next_dtype_index)
        self._next_dtype_index += 1
        is_same_dtype = self._call_api("PyObject_RichCompareBool", _INT, fields["dtype"], expected_dtype, _INT(_PY_EQ))
        self._require_equal(is_same_dtype, 1, message)
        self._require_equal(fields["ndim"], spec.ndim, message)
        self._require_equal(builder.and_(fields["flags"], _INT(required_flags)), required_flags, message)

        array = self._context.make_array(numba_type)(self._context, builder)
        axes = [_SIZE(axis) for axis in range(spec.ndim)]
        self._context.populate_array(
            array,
            data=builder.bitcast(fields["data"], array.data.type),
            shape=[builder.load(builder.gep(fields["shape"], [axis])) for axis in axes],
            strides=[builder.load(builder.gep(fields["strides"], [axis])) for axis in axes],
            itemsize=np.dtype(spec.dtype).itemsize,
            meminfo=None,
        )
        return array._getvalue()

    def _box(self, value: Any, numba_type: Any) -> Any:
        """Convert the native `value` to a new reference to a Python object."""
        builder = self._builder
        if isinstance(numba_type, types.BaseAnonymousTuple):
            result = self._call_api("PyTuple_New", _POINTER, _SIZE(len(numba_type)))
            with builder.if_then(cgutils.is_null(builder, result), likely=False):
                builder.ret(_NULL)
            for index, item_type in enumerate(numba_type):
                item = self._box(builder.extract_value(value, index), item_type)
                self._call_api("PyTuple_SetItem", _INT, result, _SIZE(index), item)
            return result
        if isinstance(numba_type, types.NoneType):
            none = self._get_shared_object("none")
            self._call_api("Py_IncRef", ir.VoidType(), none)
            return none
        if isinstance(numba_type, types.Number | types.Boolean):
            return self._context.get_python_api(builder).from_native_value(numba_type, value)
        raise TypeError(f"a kernel must return None, a number, a bool or a tuple of them, not {numba_type}")

    def _require_equal(self, value: Any, expected: int, message: str) -> None:
        """Raise TypeError with `message` unless the integer `value` equals `expected`."""
        builder = self._builder
        with builder.if_then(builder.icmp_signed("!=", value, value.type(expected)), likely=False):
            text = self._context.insert_const_string(self._module, message)
            self._call_api("PyErr_SetString", ir.VoidType(), self._get_shared_object("type_error"), text)
            builder.ret(_NULL)

    def _get_shared_object(self, name: str) -> Any:
        return self._get_tuple_item(self._objects, SharedObjects._fields.index(name))

    def _get_tuple_item(self, python_tuple: Any, index: int) -> Any:
        return self._call_api("PyTuple_GetItem", _POINTER, python_tuple, _SIZE(index))

    def _call_api(self, name: str, return_type: Any, *arguments: Any) -> Any:
        """Call the function `name` of CPython's C API."""
        function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._module, function_type, name), arguments)
