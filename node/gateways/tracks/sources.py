"""The decoding pipeline that files and live feeds share, and the source that reads a whole file."""

import gzip
import logging
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BufferedReader
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from ....components import pause_garbage_collection
from ....components.input_limits import open_limited
from ....systems.gateways.tracks import TrackReports
from ....systems.gateways.tracks.corrections import REPLACEABLE_TYPES
from ....systems.gateways.tracks.plausibility import CheckResult, Symptom, check_reports
from .batches import read_line_batches
from .decoding import (
    TRACK_FILE_LIMITS,
    DecodeContext,
    DocumentFormat,
    FormatOptions,
    LineDecoder,
    LineFormat,
    is_gzip_file,
)
from .diagnosis import describe_jump, describe_symptom
from .formats import describe_formats, detect_document_format, detect_line_format
from .profiles import GENERIC
from .row_reader import UnknownTableError
from .table_decoder import TableDecoder

log = logging.getLogger("disworld")

_HEAD_BYTES = 1 << 16
_MAX_HEADER_LINES = 50


def is_live_source(file: str) -> bool:
    """Return whether `file` ("-" for standard input) is a stream such as a pipe. Raise `OSError` if it is missing."""
    status = os.fstat(0) if file == "-" else Path(file).stat()
    return not stat.S_ISREG(status.st_mode) and not Path(file).is_dir()


def get_source_name(file: str) -> str:
    """Return the name of `file`, which is a path or "-", for messages."""
    return "standard input" if file == "-" else file


def get_default_id(file: str) -> str:
    """Return the track id for the rows of `file`, which is a path or "-", that have none."""
    return "TRACK" if file == "-" else Path(file).name.partition(".")[0]


class TrackSource:
    """Detects the format of a source's lines, and decodes them. `name` identifies the source in messages."""

    def __init__(self, name: str, context: DecodeContext) -> None:
        self.name = name
        self.format: DocumentFormat | LineFormat | None = None  # None for CSV and JSON Lines
        self._context = context
        self._table_decoder = TableDecoder(context)
        self._line_decoder: LineDecoder | None = None
        self._line_count = 0

    @property
    def interval_s(self) -> float:
        """The reporting interval that the source's format or profile states, or 0."""
        if self._line_decoder:
            return self._line_decoder.interval_s
        return self._table_decoder.interval_s

    def describe_format(self) -> str:
        """Return the format and the columns that have been detected, such as "the columns time, lat, lon"."""
        parts = [self.format.name] if self.format else []
        if self._table_decoder.headers:
            parts += [f"the profile {name}" for name in self._table_decoder.profiles if name != GENERIC]
            parts.append(f"the columns {self._table_decoder.describe_columns()}")
        return ", with ".join(parts)

    def _decode_lines(self, lines: list[str]) -> TrackReports | None:
        """Return the reports of a line format. The rows of a table remain in `_table_decoder` instead."""
        first_line_number = self._line_count + 1
        self._line_count += len(lines)
        if self._line_decoder is None and not self._table_decoder.headers:
            self._select_line_decoder(lines)
        if self._line_decoder:
            return self._line_decoder.decode_lines(lines, first_line_number)
        self._table_decoder.add_lines(lines, first_line_number)
        return None

    def _select_line_decoder(self, lines: list[str]) -> None:
        """Set the format and its decoder if `lines` have a line format, and are not a table that quotes messages."""
        line_format = detect_line_format(lines)
        if line_format and not any(map(self._table_decoder.row_reader.is_csv_header, lines[:_MAX_HEADER_LINES])):
            self.format = line_format
            self._line_decoder = line_format.create_decoder(self._context)

    def _remove_null_positions(self, reports: TrackReports) -> TrackReports:
        """Return `reports` without those at 0° N 0° E, which are counted as having no position."""
        is_null = reports.find_null_positions()
        self._context.no_position_count += int(is_null.sum())
        return reports.select(~is_null) if is_null.any() else reports

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        """Convert decoding, decompression and parsing errors to a `ValueError` that names the source."""
        try:
            yield
        except UnicodeDecodeError:
            raise ValueError(f"{self.name} is not UTF-8 text; save it as CSV UTF-8, or as JSON Lines") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.name} has broken compression: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None


class TrackFile(TrackSource):
    """Reads a whole file, which may be gzipped, into `reports`. `file` is a path, or "-" for standard input.

    Implausible rows are left out and logged. `gap_s` is that of `options`, or else follows the reporting interval.

    Raises:
        ValueError: if the file is malformed or ambiguous, or has an invalid row and `skip_bad` is false.
        OSError: if the file cannot be read.
    """

    def __init__(self, file: str, options: FormatOptions, *, skip_bad: bool = False) -> None:
        path = Path(file) if file != "-" and Path(file).is_file() else None
        super().__init__(get_source_name(file), DecodeContext(options, self._on_row_error, get_default_id(file), path))
        self._skip_bad = skip_bad
        self._bad_row_count = 0
        with self._wrap_errors(), pause_garbage_collection():
            reports = self._remove_null_positions(self._join_batches(self._read_batches(file)))
            self.reports, self.gap_s = self._check_reports(reports)
        self._log_skipped_rows()

    def _read_batches(self, file: str) -> list[TrackReports]:
        """Return the reports that the file's decoder gives. The rows of a table remain in `_table_decoder`."""
        is_gzip = is_gzip_file(file)
        document_format = None
        if self._context.path:  # the format determines the limits, which are checked when the file is opened
            with gzip.open(file) if is_gzip else self._context.path.open("rb") as stream:
                document_format = detect_document_format(stream.read(_HEAD_BYTES))
        limits = document_format.limits if document_format else TRACK_FILE_LIMITS
        with open_limited(0 if file == "-" else file, limits, is_gzip=is_gzip) as stream:
            if not self._context.path:
                document_format = detect_document_format(stream.peek()[:_HEAD_BYTES])
            if document_format:
                return self._read_document(stream, document_format)
            return self._read_lines(stream)

    def _read_document(self, stream: BufferedReader, document_format: DocumentFormat) -> list[TrackReports]:
        self.format = document_format
        batches = []
        for batch in document_format.read_batches(stream, self._context):
            if isinstance(batch, TrackReports):
                batches.append(batch)
            else:
                self._table_decoder.add_rows(batch)
        return batches

    def _read_lines(self, stream: BufferedReader) -> list[TrackReports]:
        self._select_line_decoder(stream.peek()[:_HEAD_BYTES].decode("utf-8-sig", "replace").splitlines())
        # A receiver's log can have line noise or binary messages, which are bad rows and not a wrong encoding.
        line_batches = read_line_batches(stream, errors="replace" if self.format else "strict")
        try:
            batches = list(filter(None, map(self._decode_lines, _strip_last_terminator(line_batches))))
            if not self.format:
                self._table_decoder.row_reader.require_header()
        except UnknownTableError as error:
            raise ValueError(f"its format is unknown: {error}; {describe_formats()}") from None
        return batches

    def _join_batches(self, batches: list[TrackReports]) -> TrackReports:
        """Return all the file's reports. Raise `ValueError` if it has none with both a position and a time."""
        if not self.format or self._table_decoder.headers:
            return self._table_decoder.take_file_reports()
        if not any(len(batch.id) for batch in batches):
            raise ValueError(f"it is {self.format.name}, but has no positions")
        reports = TrackReports.concatenate(batches)
        if self._line_decoder:
            self._line_decoder.finish_file(reports)
        has_time = ~np.isnan(reports.time_s)
        if not has_time.any():
            advice = "; record it with timestamps, or play the receiver's live feed" if self._line_decoder else ""
            raise ValueError(f"it is {self.format.name}, but its positions have no times{advice}")
        self._warn_of_skipped_rows("have no time", int((~has_time).sum()))
        return reports.select(has_time)

    def _check_reports(self, reports: TrackReports) -> tuple[TrackReports, float]:
        """Return the plausible `reports`, and the gap. Raise `ValueError` if the file has probably been misread."""
        if not len(reports.id):
            raise ValueError("every position is 0, 0, which means that the receiver had no fix")
        options = self._context.options
        table = self._table_decoder if self._table_decoder.headers else None
        result = check_reports(reports, options.default_type, options.gap_s, self.interval_s)
        if result.symptom and not self._is_accepted(result.symptom):
            raise ValueError(describe_symptom(result, options, table))
        if table:
            table.warn_of_probable_feet(reports)
        if result.is_stray.any():
            example = _format_time(reports.time_s[result.is_stray][0])
            self._warn_of_skipped_rows(f"are dated far from the rest, such as {example}", int(result.is_stray.sum()))
        if result.first_jump:
            reason = f"imply an impossible speed ({describe_jump(result.first_jump)})"
            self._warn_of_skipped_rows(reason, int(result.is_impossible.sum()))
        self._warn_of_skipped_rows("repeat an earlier position at speed", int(result.is_stale.sum()))
        self._warn_of_skipped_rows("are too soon after another for their distance", int(result.is_jittered.sum()))
        self._correct_reports(reports, result)
        is_skipped = result.is_stray | result.is_stale | result.is_impossible | result.is_jittered
        return reports.select(~is_skipped) if is_skipped.any() else reports, result.gap_s

    def _correct_reports(self, reports: TrackReports, result: CheckResult) -> None:
        """Remove the altitude spikes of `reports`, and give their untyped flights a type, in place."""
        if result.is_alt_spike.any():
            spike_count = f"{result.is_alt_spike.sum():,}"
            log.warning("%s: ignored the altitudes that imply an impossible climb rate: %s", self.name, spike_count)
            reports.alt_m[result.is_alt_spike] = np.nan
        flight_indices = result.is_flight.nonzero()[0]
        is_untyped = np.isin(reports.implied_type[flight_indices], REPLACEABLE_TYPES)
        reports.implied_type[flight_indices[is_untyped]] = "aircraft"

    def _is_accepted(self, symptom: Symptom) -> bool:
        """Return whether the options or the format show that the file has been read correctly despite `symptom`."""
        if symptom is Symptom.ROUNDED_TIMES:
            return self._skip_bad
        is_table = bool(self._table_decoder.headers)
        if symptom is Symptom.UNIQUE_IDS:
            return not is_table or self._table_decoder.is_id_confirmed
        if symptom is Symptom.INTERLEAVED_OBJECTS:
            return not is_table or "id" in self._table_decoder.headers or "id" in self._context.options.columns
        return False

    def _on_row_error(self, line_number: int, problem: str) -> None:
        row_noun = self.format.row_noun if isinstance(self.format, DocumentFormat) else "line"
        if not self._skip_bad:
            raise ValueError(f"{row_noun} {line_number}: {problem}; --skip-bad skips such rows")
        if not self._bad_row_count:
            log.warning("%s: %s %d: %s", self.name, row_noun, line_number, problem)
        self._bad_row_count += 1

    def _log_skipped_rows(self) -> None:
        self._warn_of_skipped_rows("have no position", self._context.no_position_count)
        self._warn_of_skipped_rows("the profile excludes", self._table_decoder.excluded_count)
        self._warn_of_skipped_rows("are bad", self._bad_row_count)

    def _warn_of_skipped_rows(self, reason: str, row_count: int) -> None:
        if row_count:
            log.warning("%s: skipped the rows that %s: %s", self.name, reason, f"{row_count:,}")


def _strip_last_terminator(batches: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yield `batches` without the terminator of the last line, by which a decoder knows that it may be cut off."""
    for batch, next_batch in pairwise(chain(batches, [[]])):
        if not next_batch:
            batch[-1] = batch[-1].removesuffix("\n")
        yield batch


def _format_time(time_s: float) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time_s):%Y-%m-%d %H:%M:%S}"
    except OverflowError:
        return f"{time_s:g} s"
