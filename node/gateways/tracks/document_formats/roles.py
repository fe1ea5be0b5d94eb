"""Tells a reader which keys or columns of a document the table decoder is going to use."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from ..column_detection import detect_layout
from ..decoding import FormatOptions


class RoleFinder:
    """Assigns keys to roles as the table decoder does, with a cache, since a document repeats few sets of keys."""

    def __init__(self, options: FormatOptions) -> None:
        self._options = options
        self._find_cached_keys = lru_cache(maxsize=1024)(self._find_uncached_keys)

    def find_keys(self, keys: Iterable[str]) -> Mapping[str, str]:
        """Return the key, among `keys`, for each role that has one."""
        return self._find_cached_keys(tuple(keys))

    def _find_uncached_keys(self, keys: tuple[str, ...]) -> Mapping[str, str]:
        columns = detect_layout(keys, self._options).columns
        return {role: keys[column.column_index] for role, column in columns.items()}
