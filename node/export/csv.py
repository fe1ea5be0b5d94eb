"""UTF-8 CSV export. Text from the network is escaped so that it cannot be a formula or contain a line break.

Numbers are formatted as JSON arrays, whose content is valid CSV. orjson does that straight from numpy arrays, many
times as fast as the `csv` module, and twice as fast as msgspec.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import orjson

from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import as_bytes
from ..escaping import escape_unprintable
from .source import Source
from .tables import TEXT_CACHE_SIZE, CategoricalColumn, ColumnTable, read_tables

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_ROWS_PER_CHUNK = 512  # small enough for its text to stay in the CPU cache
_ROW_SEPARATOR = re.compile(rb"\],\[")  # faster than `bytes.split` in text that has many commas

_Segment = Array | list[bytes]  # adjacent numeric columns in shape (rows, columns), or the text of each row
_TextCache = dict[bytes, bytes]  # the text of adjacent cells, by the bytes of their values


class _ColumnKind(Enum):
    FLOAT = auto()
    DISCRETE = auto()  # integers, or a `CategoricalColumn`
    LIST = auto()


def write(source: Source, out: BinaryIO) -> int:
    """Write `source` to `out` as CSV with a header line, and return the number of rows."""
    column_types, tables = read_tables(source)
    out.write(",".join(column_types).encode() + b"\n")
    row_count = 0
    caches: defaultdict[int, _TextCache] = defaultdict(dict)
    for table in tables:
        segments = list(_iter_segments(table, caches))
        for start in range(0, len(segments[0]), _ROWS_PER_CHUNK):
            chunks = (segment[start : start + _ROWS_PER_CHUNK] for segment in segments)
            pieces = (chunk if isinstance(chunk, list) else _format_number_rows(chunk) for chunk in chunks)
            out.write(b"\n".join([*map(b",".join, zip(*pieces, strict=True)), b""]))
        row_count += len(segments[0])
    return row_count


def _iter_segments(table: ColumnTable, caches: defaultdict[int, _TextCache]) -> Iterator[_Segment]:
    """Yield the columns of `table` as few segments as possible, since each adds to the cost of a row."""
    for run_index, (kind, run) in enumerate(groupby(table.values(), _classify_column)):
        columns: list[Any] = list(run)
        if kind is _ColumnKind.LIST:
            yield from map(_format_list, columns)
        elif any(isinstance(column, CategoricalColumn) for column in columns):
            yield _format_repeating_columns(columns, caches[run_index])
        else:
            yield np.column_stack(columns)


def _classify_column(column: Array | CategoricalColumn | list[Any]) -> _ColumnKind:
    if isinstance(column, list):
        return _ColumnKind.LIST
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return _ColumnKind.FLOAT
    return _ColumnKind.DISCRETE


def _format_number_rows(numbers: Array) -> list[bytes]:
    """Return each row of the 2-D array `numbers` as comma-separated cells."""
    rows = _ROW_SEPARATOR.split(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2])
    is_finite = np.isfinite(numbers)
    if not is_finite.all():  # JSON has null for NaN and for both infinities
        for index in np.flatnonzero(~is_finite.all(axis=1)).tolist():
            rows[index] = b",".join(map(_format_cell, numbers[index].tolist()))
    return rows


def _format_list(column: list[Any]) -> list[bytes]:
    with suppress(TypeError):  # raised if the column contains text
        if math.isfinite(sum(filter(None, column))):
            return orjson.dumps(column)[1:-1].replace(b"null", b"").replace(b'""', b"").split(b",")
    cells = {value: _format_cell(value) for value in set(column)}
    return list(map(cells.__getitem__, column))


def _format_repeating_columns(columns: list[Array | CategoricalColumn], cache: _TextCache) -> list[bytes]:
    """Return each row of `columns` as comma-separated cells. Only the rows that `cache` lacks are formatted."""
    arrays = [column.keys if isinstance(column, CategoricalColumn) else column for column in columns]
    row_keys = as_bytes(np.rec.fromarrays(arrays).view(np.ndarray)).tolist()
    with suppress(KeyError):
        return list(map(cache.__getitem__, row_keys))
    if len(cache) > TEXT_CACHE_SIZE:
        cache.clear()
    new_indices_by_key = {key: index for index, key in enumerate(row_keys) if key not in cache}
    new_indices = np.array(list(new_indices_by_key.values()))
    cells = []
    for column, array in zip(columns, arrays, strict=True):
        values = array[new_indices].tolist()
        if isinstance(column, CategoricalColumn):
            values = list(map(column.format_key, values))
        cells.append(_format_list(values))
    cache.update(zip(new_indices_by_key, map(b",".join, zip(*cells, strict=True)), strict=True))
    return list(map(cache.__getitem__, row_keys))


def _format_cell(value: str | float | None) -> bytes:
    if value is None:
        return b""
    if not isinstance(value, str):
        return orjson.dumps(value) if math.isfinite(value) else str(value).encode()
    text = escape_unprintable(value)
    if value.lstrip().startswith(_FORMULA_PREFIXES):
        text = "'" + text  # so that a spreadsheet does not evaluate it
    if "," in text or '"' in text or ";" in text:
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()
