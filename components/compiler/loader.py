"""Gets the machine code of kernels from the cache, or else from the compiler."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from . import cache
from .linker import link_kernel
from .target import compute_cache_key
from .workers import compile_in_workers

log = logging.getLogger("disworld")


def load_functions(functions: Sequence[FunctionType], *, require_cache: bool) -> list[Callable[..., Any]]:
    """Return the compiled form of each kernel in `functions`. If `require_cache`, raise any error in caching one."""
    keys = [compute_cache_key(function) for function in functions]
    object_codes = _read_object_codes(keys)
    if len(object_codes) < len(set(keys)):
        _log_compilation(require_cache=require_cache)
        with cache.lock_cache():
            object_codes |= _read_object_codes(keys)  # the previous holder of the lock may have added some
            missing = {key: function for key, function in zip(keys, functions, strict=True) if key not in object_codes}
            object_codes |= _compile_functions(missing, require_cache=require_cache)
    return [link_kernel(function, key, object_codes[key]) for key, function in zip(keys, functions, strict=True)]


def _read_object_codes(keys: Iterable[str]) -> dict[str, bytes]:
    """Return the object code of those `keys` that are in the cache."""
    object_codes = {key: cache.read_object_code(key) for key in keys}
    return {key: object_code for key, object_code in object_codes.items() if object_code}


def _log_compilation(*, require_cache: bool) -> None:
    # Python prints a warning even if the program has not configured logging.
    try:
        directory = cache.prepare_cache_directory()
    except OSError as error:
        if require_cache:
            raise
        log.warning("compiling kernels at every start; set DISWORLD_CACHE_DIR to cache them (%s)", error)
    else:
        log.warning("compiling kernels, which takes some seconds; later starts load them from %s", directory)


def _compile_functions(functions: Mapping[str, FunctionType], *, require_cache: bool) -> dict[str, bytes]:
    """Compile and cache `functions`, and return their object code. Both mappings are by cache key."""
    object_codes = {}

    def store_object_code(key: str, object_code: bytes) -> None:
        object_codes[key] = object_code
        try:
            cache.write_object_code(key, object_code)
        except OSError:
            if require_cache:
                raise

    compile_in_workers(functions, store_object_code)
    for key, function in functions.items():
        if key not in object_codes:
            from .backend import compile_kernel  # which imports numba

            store_object_code(key, compile_kernel(function, key))
    cache.prune_cache()
    return object_codes
