"""Parquet and GeoParquet, as tables. Only the columns that have a role are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from io import BufferedReader
from typing import Any

import msgspec
import numpy as np

from .....components.extras import build_missing_extra_error
from .....protocol.arrays import Array, Floats
from ..column_detection import MAX_COLUMNS
from ..decoding import TRACK_FILE_LIMITS, DecodeContext, Table, get_seekable_source
from .geometry import create_wgs84_transform, select_geometry_axes
from .roles import RoleFinder

try:
    import pyarrow as pa  # type: ignore[import-untyped, import-not-found, unused-ignore]
    import pyarrow.parquet as pq  # type: ignore[import-untyped, import-not-found, unused-ignore]
    import shapely  # type: ignore[import-untyped, import-not-found, unused-ignore]
except ImportError as error:
    raise build_missing_extra_error("reading Parquet", "tracks") from error


class _GeometryColumn(msgspec.Struct):
    encoding: str = "WKB"
    crs: Any = None


class _GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, _GeometryColumn]


class _Geometry:
    """The primary geometry column of a GeoParquet file."""

    def __init__(self, metadata_json: bytes) -> None:
        metadata = msgspec.json.decode(metadata_json, type=_GeoMetadata)
        self.column_name = metadata.primary_column
        column = metadata.columns.get(self.column_name, _GeometryColumn())
        self._encoding = column.encoding
        self._transform = create_wgs84_transform(column.crs)

    def decode_positions(self, column: Any) -> list[Floats]:
        """Return the longitudes, latitudes and heights of `column`. Raise `ValueError` unless it holds points."""
        if self._encoding == "point":
            x, y, *z = (np.asarray(axis, np.float64) for axis in column.flatten())
            return [*self._transform(x, y), z[0] if z else np.full(len(x), np.nan)]
        points = shapely.from_wkb(column.to_numpy()) if self._encoding == "WKB" else None
        if points is None or (shapely.get_type_id(points) > shapely.GeometryType.POINT).any():
            raise ValueError(f"its column {self.column_name!r:.50} has geometries other than points")
        points[shapely.is_empty(points)] = None
        return [*self._transform(shapely.get_x(points), shapely.get_y(points)), shapely.get_z(points)]


class _RowGroup:
    """Reads the columns of one row group on demand. `geometry_axes` maps each added header to its axis."""

    def __init__(self, file: Any, index: int, geometry: _Geometry | None, geometry_axes: dict[str, int]) -> None:
        self._file = file
        self._index = index
        self._geometry = geometry
        self._geometry_axes = geometry_axes

    def list_geometry_headers(self) -> list[str]:
        """Return the header of each axis that has values. A height column, even if empty, would imply an aircraft."""
        return [name for name, axis in self._geometry_axes.items() if axis < 2 or np.isfinite(self._positions[2]).any()]

    def read_cells(self, name: str) -> Any:
        """Return the cells under the header `name`, as a `Table` has them."""
        if name in self._geometry_axes:
            return self._positions[self._geometry_axes[name]]
        column = self._read_column(name)
        if pa.types.is_floating(column.type):
            return column.to_numpy().astype(np.float64)
        if pa.types.is_duration(column.type):
            return column.to_numpy() / np.timedelta64(1, "s")
        if pa.types.is_timestamp(column.type):  # as UTC, since formatting in a zone needs a time zone database
            column = column.cast(pa.timestamp(column.type.unit))
        if pa.types.is_temporal(column.type):  # as text, so that no unit in the header or the profile applies
            column = column.cast(pa.string())
        return _convert_to_objects(column)

    @cached_property
    def _positions(self) -> list[Floats]:
        assert self._geometry is not None
        return self._geometry.decode_positions(self._read_column(self._geometry.column_name))

    def _read_column(self, name: str) -> Any:
        table = self._file.read_row_group(self._index, [name], use_threads=False)
        if name not in table.column_names:  # a member of a struct
            table = table.flatten()
        return table.column(table.column_names.index(name))


def _convert_to_objects(column: Any) -> Array:
    """Return the values of `column`, with one object for equal values, so that a repeated text is not expanded."""
    encoded = column.combine_chunks().dictionary_encode()
    values = np.array([*encoded.dictionary.to_pylist(), None], object)
    cells: Array = values[encoded.indices.fill_null(-1).to_numpy()]
    return cells


def read_parquet_tables(stream: BufferedReader, context: DecodeContext) -> Iterator[Table]:
    """Yield a table for each row group. Raise `ValueError` if the file is malformed or beyond a limit."""
    source = get_seekable_source(stream, context)
    with _wrap_errors():
        metadata = pq.read_metadata(source)
        _check_limits(metadata)
        text_columns = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        geo_metadata = (metadata.metadata or {}).get(b"geo")
        geometry = _Geometry(geo_metadata) if geo_metadata else None
        if geometry and geometry.column_name in text_columns:
            text_columns.remove(geometry.column_name)
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=text_columns)
    # `file` stays open as long as the tables do, since the diagnosis of a misread file reads other columns.
    fields = file.schema_arrow.empty_table().flatten().schema
    names = [field.name for field in fields if not pa.types.is_nested(field.type)]
    geometry_axes = select_geometry_axes(names, RoleFinder(context.options)) if geometry else {}
    first_number = 1
    for index in range(metadata.num_row_groups):
        row_numbers = range(first_number, first_number + metadata.row_group(index).num_rows)
        first_number = row_numbers.stop
        if row_numbers:
            row_group = _RowGroup(file, index, geometry, geometry_axes)
            with _wrap_errors():
                headers = [*row_group.list_geometry_headers(), *names]
            yield Table(headers, partial(_read_cells_at, row_group, headers), row_numbers)


def _read_cells_at(row_group: _RowGroup, headers: list[str], column_index: int) -> Any:
    with _wrap_errors():
        return row_group.read_cells(headers[column_index])


@contextmanager
def _wrap_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, msgspec.DecodeError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"it is Parquet, but is truncated or damaged: {error!s:.200}") from None


def _check_limits(metadata: Any) -> None:
    """Check the sizes that the footer declares, since a small file can expand to billions of rows."""
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    for count, limit, unit in (
        (sum(row_group.num_rows for row_group in row_groups), TRACK_FILE_LIMITS.max_lines, "rows"),
        (metadata.num_columns, MAX_COLUMNS, "columns"),
        (sum(row_group.total_byte_size for row_group in row_groups), TRACK_FILE_LIMITS.max_bytes, "uncompressed bytes"),
    ):
        if count > limit:
            raise ValueError(f"the file has more than the limit of {limit:,} {unit}")
