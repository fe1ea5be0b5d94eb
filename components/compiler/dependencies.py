"""Finds the functions and constants that a kernel uses, which determine its machine code."""

import enum
import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...protocol.spatial.formulas import elementary as array_functions
from . import elementary as scalar_functions
from .arguments import get_parameter_types

_SCALAR_VERSIONS: dict[Any, Any] = {
    array_functions.select: scalar_functions.select,
    array_functions.sin_cos: scalar_functions.sin_cos,
    array_functions.arctan2: scalar_functions.arctan2,
}
_BUILT_IN_PACKAGES = ("math", "numpy")  # numba has its own implementations of their functions


def get_implementation(function: FunctionType) -> FunctionType:
    """Return the function that is compiled where a kernel calls `function`."""
    implementation: FunctionType = _SCALAR_VERSIONS.get(function, function)
    return implementation


class Dependencies:
    """The functions that the kernel `function` calls, directly or not, and a digest of all that it uses.

    The digest is computed from the objects in memory, so a source file that changes after its import cannot corrupt it.
    """

    def __init__(self, function: FunctionType) -> None:
        self.callees: list[FunctionType] = []
        self._hash = hashlib.sha256()
        self._add_text(get_parameter_types(function))
        self._add_function(function)
        self.digest = self._hash.digest()

    def _add_text(self, *values: object) -> None:
        self._hash.update(repr(values).encode())

    def _add_function(self, function: FunctionType) -> None:
        self._add_value(function.__code__)
        self._add_value(function.__defaults__)
        names = list(dict.fromkeys(_iter_names(function.__code__)))
        self._add_namespace(function.__globals__, names, [])
        for cell in function.__closure__ or ():
            self._add_namespace({"": cell.cell_contents}, ["", *names], [])

    def _add_namespace(self, namespace: dict[str, Any], names: list[str], parents: list[ModuleType]) -> None:
        """Add the values of `names`. Code does not say which are attributes, so each is looked up in modules too."""
        for name in names:
            if name not in namespace:
                continue
            value = namespace[name]
            self._add_text(name)
            self._add_value(value)
            if isinstance(value, ModuleType) and value not in parents and not _is_built_in(value.__name__):
                self._add_namespace(vars(value), names, [*parents, value])

    def _add_value(self, value: Any) -> None:
        if isinstance(value, FunctionType) and not _is_built_in(value.__module__):
            if value not in self.callees:
                self.callees.append(value)
                self._add_function(get_implementation(value))
            self._add_text(self.callees.index(value))
        elif isinstance(value, CodeType):
            self._add_text(value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_argcount)
            self._add_value(value.co_consts)
        elif isinstance(value, tuple):
            self._add_text(len(value), getattr(value, "_fields", None))
            for item in value:
                self._add_value(item)
        elif isinstance(value, frozenset):
            self._add_text(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray | np.generic):
            self._add_text(value.dtype, value.shape, value.tobytes())
        elif isinstance(value, enum.EnumType):
            self._add_text(value.__mro__, value.__members__)
        elif isinstance(value, ModuleType) or callable(value):  # their repr may contain a path or an address
            self._add_text(getattr(value, "__name__", None), getattr(value, "_fields", None))
        else:
            self._add_text(value)


def _iter_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code`, and in the functions that it defines."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


def _is_built_in(module_name: str) -> bool:
    return module_name.partition(".")[0] in _BUILT_IN_PACKAGES
