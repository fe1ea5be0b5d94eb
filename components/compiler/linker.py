"""Turns a kernel's object code into a Python function. This needs LLVM's linker, but not numba."""

import ctypes
import functools
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import llvmlite.binding as llvm
import numpy as np

from .arguments import get_parameter_types, iter_array_specs
from .target import create_target_machine

_METH_FASTCALL = 0x80


def _raise_pickled_exception(pickled: bytes) -> NoReturn:
    """Raise an exception that numba has stored in a kernel's code."""
    exception_type, arguments, _ = pickle.loads(pickled)
    raise exception_type(*arguments)


class SharedObjects(NamedTuple):
    """The Python objects that every entry point uses. It gets them in a tuple, followed by the dtypes of its arrays."""

    none: None = None
    type_error: Any = TypeError
    array_type: Any = np.ndarray
    raise_exception: Any = _raise_pickled_exception


class _MethodDefinition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("docstring", ctypes.c_char_p),
    )


_create_builtin_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_leak_reference = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def link_kernel(function: FunctionType, symbol: str, object_code: bytes) -> Callable[..., Any]:
    """Load `object_code`, which is the compiled `function`, and return its entry point `symbol` as a function."""
    engine = _get_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    definition = _MethodDefinition(function.__name__.encode(), engine.get_function_address(symbol), _METH_FASTCALL)
    _leak_reference((definition, engine))  # the function points into both, even while the interpreter shuts down
    dtypes = [spec.dtype for spec in iter_array_specs(get_parameter_types(function).values())]
    objects = (*SharedObjects(), *dtypes)
    entry_point: Callable[..., Any] = _create_builtin_function(ctypes.addressof(definition), objects, None)
    return entry_point


@functools.cache
def _get_engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
