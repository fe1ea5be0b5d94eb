"""The interfaces between the track sources and the decoders of each format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ....components.input_limits import FileLimits
from ....protocol.capture.reader import GZIP_MAGIC
from ....protocol.spatial.geoid import EGM96, SeaLevel
from ....systems.gateways.tracks import TrackReports
from ....systems.terrain import Terrain
from .profiles import SourceProfile

TRACK_FILE_LIMITS = FileLimits(max_bytes=4_000_000_000, max_lines=20_000_000)

RowErrorCallback = Callable[[int, str], None]
"""Called with the number of an invalid line and a description of the error. Unless it raises, the line is skipped."""


@dataclass(frozen=True)
class FormatOptions:
    """The user's overrides for what cannot be detected from a track file. None means automatic detection."""

    columns: dict[str, str] = field(default_factory=dict)  # the header text for each overridden role
    alt_unit: str | None = None  # a key of `ALT_UNITS`
    time_unit: str | None = None  # a key of `TIME_UNITS`, or `HHMMSS`
    dates: str | None = None  # one of `DATE_ORDERS`
    sea_level: SeaLevel = EGM96  # for converting altitudes that are above the ellipsoid
    profile: SourceProfile | None = None
    default_type: str | None = None  # of the tracks that state none
    gap_s: float | None = None  # the silence that ends a track
    terrain: Terrain = field(default_factory=Terrain)  # for converting altitudes that are above the ground


@dataclass
class DecodeContext:
    """What a decoder needs from its source, and where it accounts for the rows that it skips."""

    options: FormatOptions
    on_error: RowErrorCallback
    default_id: str = "TRACK"  # the track id for a format that has none
    path: Path | None = None  # of a regular file, for a format that needs random access
    is_live: bool = False
    no_position_count: int = 0  # the decoder adds each valid row that has no position


class Table(NamedTuple):
    """Rows of a columnar format, which are interpreted like those of a CSV file.

    `get_column` returns the cells under the header at an index, and is called only for the columns that are used. A
    cell is a string, a number, a bool or None. A column may be a numpy array, with NaN for a missing number.
    """

    header_texts: Sequence[str]
    get_column: Callable[[int], Sequence[Any]]
    line_numbers: Sequence[int]  # of each row, for error messages


class Records(NamedTuple):
    """Flat JSON objects, which are interpreted like those of a JSON Lines file."""

    records: Sequence[Mapping[str, Any]]
    line_numbers: Sequence[int]  # of each record, for error messages


class LineDecoder(Protocol):
    """An incremental decoder of a line-oriented format, for both files and live feeds."""

    interval_s: float  # the longest regular interval between a track's reports so far, or 0 if it is not specified

    def decode_lines(self, lines: list[str], first_line_number: int) -> TrackReports | None:
        """Return the reports in the source's next `lines`, which may include their terminators, or None."""

    def finish_file(self, reports: TrackReports) -> None:
        """Complete in place the `reports` of a whole file, with what only its later lines have given."""


class LineFormat(NamedTuple):
    """A format with a message on each line. `matches_line` must reject CSV and JSON Lines."""

    name: str
    matches_line: Callable[[str], bool]
    create_decoder: Callable[[DecodeContext], LineDecoder]


class DocumentFormat(NamedTuple):
    """A format that is read as a whole file.

    `matches_head` receives the first bytes of the decompressed content. `read_batches` raises `ValueError` for a
    malformed file, and the caller adds the file's name.
    """

    name: str
    matches_head: Callable[[bytes], bool]
    read_batches: Callable[[BufferedReader, DecodeContext], Iterator[TrackReports | Table | Records]]
    limits: FileLimits = TRACK_FILE_LIMITS
    row_noun: str = "line"  # what the numbers in its error messages count


def make_track_id(default_id: str, track_index: int) -> str:
    """Return a distinct id for each track of a file whose tracks have none."""
    return f"{default_id[:80]}-{track_index + 1}" if track_index else default_id


def get_seekable_source(stream: BufferedReader, context: DecodeContext) -> Path | BytesIO:
    """Return the file's path, or a copy of `stream` if the file is a pipe or is gzipped."""
    return context.path if context.path and not is_gzip_file(str(context.path)) else BytesIO(stream.read())


def is_gzip_file(file: str) -> bool:
    """Return whether `file` is to be decompressed. A regular file's content decides, and a pipe's name."""
    if file == "-" or not Path(file).is_file():
        return file.lower().endswith(".gz")
    with Path(file).open("rb") as stream:
        return stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC
