"""Export's tables in Apache Arrow: in memory, and as Parquet. This module needs the optional pyarrow."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from ...components.extras import build_missing_extra_error
from .source import Source
from .tables import CategoricalColumn, ColumnTable, read_tables

try:
    import pyarrow as pa  # type: ignore[import-untyped, import-not-found, unused-ignore]
    import pyarrow.parquet as pq  # type: ignore[import-untyped, import-not-found, unused-ignore]
except ImportError as error:
    raise build_missing_extra_error("exporting to Parquet or with read_table", "parquet") from error

_ROW_GROUP_BYTES = 16 << 20


def read_arrow_table(source: Source) -> Any:
    """Return all rows of `source` as a pyarrow Table."""
    schema, batches = _read_record_batches(source)
    return pa.Table.from_batches(batches, schema)


def write_parquet(source: Source, out: BinaryIO) -> int:
    """Write `source` to `out` as Parquet, and return the number of rows."""
    schema, batches = _read_record_batches(source)
    row_group: list[Any] = []
    row_count = 0
    text_columns = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(out, schema, use_dictionary=text_columns) as writer:
        for batch in batches:
            row_group.append(batch)
            row_count += batch.num_rows
            if sum(pending.nbytes for pending in row_group) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(row_group))
                row_group.clear()
        if row_group:
            writer.write_table(pa.Table.from_batches(row_group))
    return row_count


def _read_record_batches(source: Source) -> tuple[Any, Iterator[Any]]:
    column_types, tables = read_tables(source)
    schema = pa.schema(
        {name: pa.string() if dtype is str else pa.from_numpy_dtype(dtype) for name, dtype in column_types.items()}
    )
    return schema, (_to_record_batch(table, schema) for table in tables)


def _to_record_batch(table: ColumnTable, schema: Any) -> Any:
    columns = [list(column) if isinstance(column, CategoricalColumn) else column for column in table.values()]
    return pa.record_batch(columns, schema=schema)
