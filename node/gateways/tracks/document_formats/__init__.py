"""Readers of the track formats that are whole documents, as opposed to lines."""

from collections.abc import Iterator
from io import BufferedReader

from .....components.input_limits import FileLimits
from ..decoding import TRACK_FILE_LIMITS, DecodeContext, DocumentFormat, Table
from .flysight import FLYSIGHT
from .gpx import GPX
from .json_documents import JSON_DOCUMENT, JSON_LIST
from .kml import KML
from .kmz import KMZ

__all__ = ["FLYSIGHT", "GPX", "JSON_DOCUMENT", "JSON_LIST", "KML", "KMZ", "PARQUET"]


def _read_parquet(stream: BufferedReader, context: DecodeContext) -> Iterator[Table]:
    from .parquet import read_parquet_tables  # it needs the optional pyarrow

    return read_parquet_tables(stream, context)


PARQUET = DocumentFormat(
    "Parquet",
    lambda head: head.startswith(b"PAR1\x15"),  # a Thrift structure follows the magic number
    _read_parquet,
    FileLimits.without_line_limits(TRACK_FILE_LIMITS.max_bytes),
    row_noun="row",
)
