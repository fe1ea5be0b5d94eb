"""Compiles a kernel to object code that runs without numba.

Only this module and those that it imports use numba. They need parts of its internal API, which is why pyproject.toml
limits its version.
"""

import functools
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import overload

from . import prefetching
from .arguments import ArraySpec, ParameterType, get_parameter_types
from .dependencies import Dependencies, get_implementation
from .entry_point import EntryPointBuilder
from .numba_tuning import KernelCompiler
from .records import prefetch_record, prefetch_row
from .target import IS_BOUNDS_CHECKED, create_target_machine

_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "boundscheck": IS_BOUNDS_CHECKED,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "pipeline_class": KernelCompiler,
}
_PREFETCHES: dict[Any, Any] = {prefetch_row: prefetching.prefetch_row, prefetch_record: prefetching.prefetch_record}
_SCALAR_TYPES = {float: numba.float64, int: numba.int64, bool: numba.boolean}
_NUMBA_SYMBOL_PREFIXES = ("numba", "NRT_", ".numba")


def compile_kernel(function: FunctionType, symbol: str) -> bytes:
    """Return the object code of the kernel `function`, in which the entry point is named `symbol`.

    Raises:
        TypeError: if the kernel needs numba at run time, or returns an unsupported type.
        numba.TypingError: if numba cannot compile it.
    """
    for callee in Dependencies(function).callees:
        _register_callee(callee)
    parameter_types = get_parameter_types(function)
    signature = tuple(map(_to_numba_type, parameter_types.values()))
    result = numba.njit(signature, **_OPTIONS)(function).overloads[signature]
    module = llvm.parse_assembly(
        str(EntryPointBuilder(result, symbol).build_module(function.__name__, parameter_types))
    )
    module.link_in(result.library._get_module_for_linking(), preserve=True)
    target_machine = create_target_machine()
    _optimize_module(module, symbol, target_machine)
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith(_NUMBA_SYMBOL_PREFIXES):  # LLVM aborts the process if it cannot resolve a symbol
            raise TypeError(f"kernel {function.__name__} uses {value.name}, which needs numba at run time")
    object_code: bytes = target_machine.emit_object(module)
    return object_code


@functools.cache
def _register_callee(function: FunctionType) -> None:
    implementation = _PREFETCHES.get(function) or get_implementation(function)
    overload(function, jit_options=_OPTIONS, strict=False)(lambda *arguments, **keywords: implementation)


def _to_numba_type(parameter_type: ParameterType) -> Any:
    if isinstance(parameter_type, ArraySpec):
        layout = "C" if parameter_type.is_contiguous else "A"
        item_type = numba.from_dtype(parameter_type.dtype)
        return numba.types.Array(item_type, parameter_type.ndim, layout, readonly=parameter_type.is_read_only)
    if isinstance(parameter_type, tuple):
        return numba.types.BaseTuple.from_types(list(map(_to_numba_type, parameter_type)), type(parameter_type))
    return _SCALAR_TYPES[parameter_type]


def _optimize_module(module: Any, symbol: str, target_machine: Any) -> None:
    """Optimise `module`, and discard all that its function `symbol` does not need."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = False
    pass_builder = llvm.create_pass_builder(target_machine, options)
    pass_builder.getModulePassManager().run(module, pass_builder)
