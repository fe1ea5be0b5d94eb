"""Live sources of track reports: lines that a background thread reads, and the node's thread decodes."""

import gzip
import logging
import math
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader, TextIOWrapper
from typing import IO

from ....components import Frame
from ....components.input_limits import MAX_LINE_BYTES
from ....systems.gateways.tracks import TrackReports
from .decoding import DecodeContext, FormatOptions, is_gzip_file
from .formats import check_not_document
from .sources import TrackSource, get_default_id, get_source_name

log = logging.getLogger("disworld")

MAX_LINE_CHARS = 20_000
_MAX_QUEUED_LINES = 8000
_BACKPRESSURE_POLL_S = 0.005
_MIN_LINES_PER_FRAME = 2000
_MAX_LINES_PER_SECOND = 40_000
_NO_POSITION_WARNING_ROWS = 20


class LineFeed(TrackSource):
    """A `TrackFeed` that iterates over `lines` in a background thread, and ends when they do.

    Invalid rows are counted and skipped. The line queue is bounded, so the iteration blocks if the gateway lags.
    """

    def __init__(self, name: str, lines: Iterable[str], options: FormatOptions, default_id: str = "TRACK") -> None:
        super().__init__(name, DecodeContext(options, self._on_row_error, default_id, is_live=True))
        self._errors: list[str] = []
        self._lines: deque[str | Exception | None] = deque()  # a `Queue` would take a lock for each line
        self._first_error = ""
        self._has_reports = False
        self._stop_event = threading.Event()
        self.ended = False
        threading.Thread(target=self._queue_lines, args=(lines,), name="track feed", daemon=True).start()

    def poll_reports(self, frame: Frame) -> TrackReports | None:
        """Return the valid reports that have arrived, or None. Raise `ValueError` or `OSError` if the feed fails."""
        if not self._lines and not self._errors:
            return None
        previous_no_position_count = self._context.no_position_count
        with self._wrap_errors():
            lines = self._take_lines(max(_MIN_LINES_PER_FRAME, int(_MAX_LINES_PER_SECOND * frame.dt)))
            reports = self._decode_lines(lines) if lines else None
            if not self.format:
                reports = self._take_table_reports(frame)
        if reports:
            reports = self._remove_null_positions(reports)
        self._count_skipped_rows(frame, previous_no_position_count)
        if reports is None or not len(reports.id):
            return None
        if not self._has_reports:
            arrival_note = "; rows with no time apply when they arrive" if math.isnan(reports.time_s[0]) else ""
            log.info("%s: read as %s%s", self.name, self.describe_format(), arrival_note)
        self._has_reports = True
        return reports

    def close(self) -> None:
        """Let the background thread end, instead of waiting for space in the queue."""
        self._stop_event.set()

    def require_reports(self) -> None:
        """Raise `ValueError` if the feed has had rows, and none of them gave a report."""
        if self._has_reports:
            return
        if self._first_error:
            raise ValueError(f"{self.name}: every row was rejected; {self._first_error}")
        if self._context.no_position_count:
            raise ValueError(f"{self.name}: no row had a position")

    def _take_table_reports(self, frame: Frame) -> TrackReports | None:
        if self.ended:
            self._table_decoder.row_reader.require_header()
        reports, invalid_count = self._table_decoder.take_live_reports(frame.utc)
        if invalid_count:
            message = f"{self.name}: a time is not valid as HHMMSS, the format of the earlier rows"
            frame.stats.count_rejected("bad_row", message, invalid_count)
        return reports

    def _on_row_error(self, line_number: int, problem: str) -> None:
        self._errors.append(f"line {line_number}: {problem}")
        self._first_error = self._first_error or f"line {line_number}: {problem}"

    def _take_lines(self, max_count: int) -> list[str]:
        """Dequeue up to `max_count` lines, and set `ended` after the last. Re-raise the reader thread's exception."""
        lines = []
        for _ in range(min(len(self._lines), max_count)):
            item = self._lines.popleft()
            if isinstance(item, Exception):
                raise item
            if item is None:
                self.ended = True
            else:
                lines.append(item)
        return lines

    def _count_skipped_rows(self, frame: Frame, previous_no_position_count: int) -> None:
        """Add this poll's skipped rows to the stats, and warn once if a table seems to have no position columns."""
        while self._errors:
            frame.stats.count_rejected("bad_row", f"{self.name}: {self._errors.pop(0)}")
        no_position_count = self._context.no_position_count
        frame.stats.count_ignored("no_position", no_position_count - previous_no_position_count)
        has_position_columns = self.format or self._table_decoder.profiles
        if previous_no_position_count < _NO_POSITION_WARNING_ROWS <= no_position_count and not has_position_columns:
            log.warning("%s: no lat and lon columns found; name them with --column lat=NAME", self.name)

    def _queue_lines(self, lines: Iterable[str]) -> None:
        """Queue each of `lines`, followed by None at their end or by the exception that stopped the reading."""
        try:
            for line_number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
                    self._on_row_error(line_number, f"it has more than {MAX_LINE_CHARS:,} characters")
                    line = "\n"  # a placeholder, which preserves the numbering of later lines
                self._lines.append(line)
                while len(self._lines) >= _MAX_QUEUED_LINES:
                    if self._stop_event.wait(_BACKPRESSURE_POLL_S):
                        return
            self._lines.append(None)
        except (OSError, ValueError, EOFError, zlib.error) as error:
            self._lines.append(error)


class PipeFeed(LineFeed):
    """A feed from a named pipe, or from standard input if `file` is "-"."""

    def __init__(self, file: str, options: FormatOptions) -> None:
        super().__init__(get_source_name(file), _read_pipe_lines(file), options, get_default_id(file))


def _open_pipe(file: str) -> gzip.GzipFile | BufferedReader:
    if is_gzip_file(file):
        return gzip.GzipFile(file)
    return open(0 if file == "-" else file, "rb", closefd=file != "-")


def _read_pipe_lines(file: str) -> Iterator[str]:
    """Yield the lines of `file`. One that is too long is truncated to `MAX_LINE_CHARS` + 1 characters."""
    with _open_pipe(file) as stream, TextIOWrapper(stream, "utf-8-sig", "replace") as pipe:
        check_not_document(stream.peek(1))  # returns all the bytes of the first read
        for line_number, line in enumerate(iter(lambda: pipe.readline(MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
                _skip_line(pipe, line_number)
            yield line


def _skip_line(pipe: IO[str], line_number: int) -> None:
    """Discard the rest of a line that is too long to be a row. Raise `ValueError` if it does not end."""
    remaining_chars = MAX_LINE_BYTES - MAX_LINE_CHARS
    rest = pipe.readline(remaining_chars)
    if len(rest) == remaining_chars and not rest.endswith("\n"):
        raise ValueError(f"line {line_number} is longer than the limit of {MAX_LINE_BYTES:,} bytes")
