"""The types that the parsers of all log formats share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

LogRecord = tuple[float, bytes]
"""A datagram's time in seconds since 1970, and its payload. A log that has no date starts at 0."""
Warn = Callable[[str], object]


class LogFormat(NamedTuple):
    """A log format. `detect` takes the first chunk of a file, and `read_records` takes all its chunks.

    `read_records` skips damaged records, and reports them through `Warn`. After the last whole record it raises
    EOFError if the file is truncated, or CorruptCaptureError if the rest cannot be read.
    """

    name: str
    detect: Callable[[bytes], bool]
    read_records: Callable[[Iterator[bytes], Warn], Iterator[LogRecord]]
