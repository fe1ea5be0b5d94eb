"""The `kernel` decorator, and the loading of the kernels that it has declared."""

import os
import threading
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

_unloaded_kernels: list["Kernel"] = []
_load_lock = threading.Lock()


class Kernel:
    """A function that is replaced by its machine code when that is loaded."""

    # As a slot, `__call__` is looked up on the instance, so a call reaches the machine code with no Python frame.
    __slots__ = ("__call__", "function")

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.__call__: Callable[..., Any] = self._load_and_call

    def _load_and_call(self, *arguments: Any) -> Any:
        load_kernels()
        return self.__call__(*arguments)


def kernel(function: F) -> F:
    """Declare `function` as a kernel, whose signature is fixed by the annotations of its parameters.

    A kernel takes positional arguments only, and raises TypeError if one does not match its annotation. It releases
    the GIL if its parameter `row_count` or `state_count` is large, so that a window can draw on another core.
    """
    declared = Kernel(cast(FunctionType, function))
    _unloaded_kernels.append(declared)
    return cast(F, declared)


def bind_arguments(declared: Callable[..., R], *arguments: Any) -> Callable[..., R]:
    """Return the kernel `declared` with its first `arguments` fixed. Once it is loaded, this is the fastest call."""
    return partial(cast(Kernel, declared).__call__, *arguments)


def load_kernels(*, require_cache: bool = False) -> None:
    """Load every kernel that has been declared, and compile those that are not cached. Any thread may call this.

    Raises:
        OSError: if `require_cache` is true, and a kernel that is not in the cache cannot be written to it.
    """
    with _load_lock:
        kernels = _unloaded_kernels.copy()
        if not kernels:
            return
        functions = [declared.function for declared in kernels]
        entry_points: list[Callable[..., Any]]
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            entry_points = list(functions)
        else:
            from .loader import load_functions  # which imports LLVM

            entry_points = load_functions(functions, require_cache=require_cache)
        for declared, entry_point in zip(kernels, entry_points, strict=True):
            declared.__call__ = entry_point
        del _unloaded_kernels[: len(kernels)]  # another thread may have declared more
