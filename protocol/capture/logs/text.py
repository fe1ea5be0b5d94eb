"""Reads a text log line by line, within limits, for a parser of one format's lines.

Terminal colour codes are ignored.
"""

import codecs
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ... import DecodeError, PduTypes
from ...bulk.datagrams import MAX_DATAGRAM_SIZE
from ...wire.header import HEADER_SIZE, VERSIONS
from ..containers import CaptureError, CorruptCaptureError
from .records import LogRecord, Warn

_MAX_LINE_LENGTH = 500_000  # the largest datagram takes up to 6 characters a byte
_MAX_LINES_BETWEEN_RECORDS = 100_000
_DETECTION_LINE_COUNT = 100
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")  # in a log that was saved from a console


class LineParser(ABC):
    """The parser of a text format. An instance reads one file."""

    is_record_incomplete = False
    """Whether the lines so far end within a record of several lines."""

    @abstractmethod
    def parse_line(self, line: str) -> LogRecord | None:
        """Return the record that `line` completes, if any. Raise ValueError if the line is invalid."""


def decode_byte_values(tokens: Iterable[str], values_by_token: dict[str, int]) -> bytes:
    """Return a byte for each of `tokens`. Raise ValueError for one that is not in `values_by_token`."""
    try:
        return bytes(map(values_by_token.__getitem__, tokens))
    except KeyError as error:
        raise ValueError(f"{error} is not a byte value") from None


def split_head_lines(head: bytes) -> list[str]:
    """Return the first lines of `head`, the first chunk of a file, by which its format is detected."""
    lines = next(_decode_text(iter([head]))).split("\n", _DETECTION_LINE_COUNT)
    return [_strip_colour_codes(line[:_MAX_LINE_LENGTH]) for line in lines[:_DETECTION_LINE_COUNT]]


def contains_dis_record(lines: list[str], parser: LineParser) -> bool:
    """Return whether `parser` finds a datagram in `lines` that starts with a DIS header."""
    for line in lines:
        with suppress(ValueError):
            record = parser.parse_line(line)
            if record and len(record[1]) >= HEADER_SIZE and record[1][0] in VERSIONS:
                return True
    return False


def read_text_records(chunks: Iterator[bytes], parser: LineParser, warn: Warn) -> Iterator[LogRecord]:
    """Yield the records that `parser` finds in `chunks`. Invalid lines are skipped, with one warning.

    Raises:
        CaptureError: A limit is exceeded before the first record, or there are invalid lines and no record.
        CorruptCaptureError: A limit is exceeded after the first record.
        EOFError: The last record is truncated.
    """
    reader = _RecordReader(parser)
    try:
        yield from reader.read_records(chunks)
    except CorruptCaptureError as error:
        if not reader.last_record_line:
            raise CaptureError(f"the file {error}") from None
        raise
    finally:
        if reader.invalid_count and reader.last_record_line:
            warn(f"invalid lines that were skipped: {reader.invalid_count:,}, first {reader.first_error}")
    if reader.invalid_count and not reader.last_record_line:
        raise CaptureError(f"the log has no valid record; {reader.first_error}")


class _RecordReader:
    def __init__(self, parser: LineParser) -> None:
        self.last_record_line = 0
        self.invalid_count = 0
        self.first_error = ""
        self._parser = parser
        self._line_number = 0

    def read_records(self, chunks: Iterator[bytes]) -> Iterator[LogRecord]:
        partial_line = ""
        for text in _decode_text(chunks):
            *lines, partial_line = (partial_line + text).split("\n")
            for line in lines:
                self._check_limits(line)
                self._line_number += 1
                record = self._parse_or_skip(line)
                if record:
                    self.last_record_line = self._line_number
                    yield record
            if partial_line:
                self._check_limits(partial_line)
        if partial_line.strip():
            record = self._parse_unterminated_line(partial_line)
            if record:
                self.last_record_line = self._line_number + 1
                yield record
        if self._parser.is_record_incomplete:
            raise EOFError

    def _check_limits(self, next_line: str) -> None:
        if len(next_line) > _MAX_LINE_LENGTH:
            raise CorruptCaptureError(
                f"exceeds the limit of {_MAX_LINE_LENGTH:,} characters in line {self._line_number + 1}"
            )
        if self._line_number - self.last_record_line > _MAX_LINES_BETWEEN_RECORDS:
            raise CorruptCaptureError(f"exceeds the limit of {_MAX_LINES_BETWEEN_RECORDS:,} lines without a record")

    def _parse_or_skip(self, line: str) -> LogRecord | None:
        try:
            return self._parse_line(line)
        except ValueError as error:
            if not self.invalid_count:
                self.first_error = f"line {self._line_number}: {str(error)[:100]}"
            self.invalid_count += 1
            return None

    def _parse_line(self, line: str) -> LogRecord | None:
        record = self._parser.parse_line(_strip_colour_codes(line))
        if record and len(record[1]) > MAX_DATAGRAM_SIZE:
            raise ValueError(f"the datagram has {len(record[1]):,} bytes, and the maximum is {MAX_DATAGRAM_SIZE:,}")
        return record

    def _parse_unterminated_line(self, line: str) -> LogRecord | None:
        """Parse a last line that has no newline. Raise EOFError unless its datagram is certainly whole."""
        try:
            record = self._parse_line(line)
            if record is None:
                return None
            list(PduTypes().decode(record[1]))
        except (ValueError, DecodeError):
            raise EOFError from None
        # If one more digit would only change the last byte, the file may end within that byte's digits.
        with suppress(ValueError):
            extended = self._parse_line(line + "1")
            if extended and len(extended[1]) == len(record[1]) and extended[1] != record[1]:
                raise EOFError
        return record


def _strip_colour_codes(line: str) -> str:
    return _COLOUR_CODE.sub("", line) if "\x1b" in line else line


def _decode_text(chunks: Iterator[bytes]) -> Iterator[str]:
    """Yield the text of `chunks`, with every kind of line ending as a newline."""
    head = next(chunks, b"")
    encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), translate=True)
    yield decoder.decode(head)
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)
