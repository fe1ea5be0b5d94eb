"""Detects the format and header of a CSV or JSON Lines track file, and splits its lines into cells."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from .column_detection import (
    MAX_COLUMNS,
    ColumnLayout,
    apply_units_row,
    detect_layout,
    detect_profile,
    list_named_columns,
)
from .decoding import DecodeContext, Records, Table
from .profiles import SourceProfile

_SEPARATORS = ",;\t| "
_MAX_PREAMBLE_LINES = 50
_MAX_LINE_CHARS = 100_000  # of a line that may be the header
_NAN_PATTERN = re.compile(r":\s*NaN\b")  # Python writes NaN, although it is not valid JSON

_RecordShape = tuple[tuple[str, ...], SourceProfile]


class CellBatch(NamedTuple):
    """The unparsed cells of some rows. `columns` are keyed by role."""

    layout: ColumnLayout
    line_numbers: Sequence[int]
    columns: Mapping[str, Sequence[Any]]
    separator: str = ""  # of a CSV file


class UnknownTableError(ValueError):
    """The input has no line that resembles the header of a track table."""


class RowReader:
    """Splits a file's lines into cells, incrementally. The first lines determine the format.

    Each malformed line is passed to `context.on_error`.
    """

    def __init__(self, context: DecodeContext) -> None:
        self.header_texts: list[str] = []  # of a table, or the keys of the first JSON object with a position
        self._options = context.options
        self._on_error = context.on_error
        self._is_time_required = not context.is_live
        self._read_format: Callable[[list[str], int], Iterator[CellBatch]] | None = None
        self._best_header: list[str] = []  # the closest match so far, for the error message if there is no header
        self._best_header_rank = (0, False, False)
        self._preamble: list[str] = []  # the lines before the header that are not blank
        self._may_have_units_row = False
        self._has_short_rows = False
        self._json_profile: SourceProfile | None = None  # the last detected, for objects with too few keys to tell
        self._detect_cached_profile = lru_cache(4096)(detect_profile)
        self._select_cached_keys = lru_cache(4096)(self._select_role_keys)
        self._detect_cached_layout = lru_cache(4096)(self._detect_record_layout)

    def read_cells(self, lines: list[str], first_line_number: int) -> Iterator[CellBatch]:
        """Yield the cells of the file's next `lines`. Raise `ValueError` if the file has no valid header."""
        skipped_count = 0
        while self._read_format is None and skipped_count < len(lines):
            is_consumed = self._detect_format(lines[skipped_count], first_line_number - 1 + skipped_count)
            if is_consumed:
                skipped_count += 1
        while self._may_have_units_row and skipped_count < len(lines):
            line = lines[skipped_count]
            self._may_have_units_row = not line.strip(_SEPARATORS + "\r\n")
            if self._may_have_units_row or self._read_units_row(line):
                skipped_count += 1
        if self._read_format and skipped_count < len(lines):
            yield from self._read_format(lines[skipped_count:], first_line_number + skipped_count)

    def read_table(self, table: Table) -> CellBatch:
        """Return the cells of `table`. Raise `ValueError` if it lacks a required column."""
        layout = detect_layout(table.header_texts, self._options)
        self.header_texts = list(table.header_texts)
        if self._find_missing_role(layout):
            raise ValueError(self._describe_missing_column(table.header_texts, layout))
        columns = {role: list(table.get_column(column.column_index)) for role, column in layout.columns.items()}
        return CellBatch(layout, table.line_numbers, columns)

    def is_csv_header(self, line: str) -> bool:
        """Return whether `line` names the required columns, and is not a comment."""
        layouts = (detect_layout(line.split(separator), self._options) for separator in _SEPARATORS)
        return not line.startswith("#") and not all(map(self._find_missing_role, layouts))

    def require_header(self) -> None:
        """Raise `ValueError` if neither a CSV header nor a JSON object has been read."""
        if self._read_format:
            return
        if not self._best_header:
            raise ValueError("it is empty")
        layout = detect_layout(self._best_header, self._options)
        if not layout.columns and not _is_tabular(self._preamble):
            raise UnknownTableError("it is not a table with time, lat and lon columns")
        raise ValueError(self._describe_missing_column(self._best_header, layout))

    def _detect_format(self, line: str, line_index: int) -> bool:
        """Set the format if `line` is a JSON object or a CSV header. Return False if it is a data row."""
        if line.lstrip().startswith("{"):
            self._read_format = self._read_json_lines
            return False
        for separator in _SEPARATORS:
            if separator == " " and any(line.count(other) > 1 for other in _SEPARATORS[:-1]):
                continue  # the spaces are inside headers
            texts = _split_line(line, separator)
            layout = detect_layout(texts, self._options)
            if not self._find_missing_role(layout):
                if len(texts) > MAX_COLUMNS:
                    raise ValueError(f"line {line_index + 1} has more than the limit of {MAX_COLUMNS:,} columns")
                self._read_format = self._read_csv
                self._separator = separator
                self.header_texts = texts
                self._layout = layout
                self._may_have_units_row = not (self._preamble and self._read_units_row(self._preamble[-1]))
                return True
            rank = (len(layout.columns), len(texts) > 2, any(texts))
            if rank > self._best_header_rank:
                self._best_header_rank = rank
                self._best_header = texts
        if line.strip():
            self._preamble.append(line)
        if line_index >= _MAX_PREAMBLE_LINES:
            self.require_header()
        return True

    def _read_units_row(self, line: str) -> bool:
        """Apply the units in `line`, and return True, if it is a units row."""
        cells = _split_line(line, self._separator)
        cells += [""] * (len(self.header_texts) - len(cells))
        layout = apply_units_row(self._layout, cells, self._options)
        self._layout = layout or self._layout
        return layout is not None

    def _find_missing_role(self, layout: ColumnLayout) -> str | None:
        """Return the first role that `layout` needs and lacks, or None."""
        roles = list(list_named_columns(self._options))
        if self._is_time_required:
            roles.append("time")
        if not layout.has_position:
            roles += ["lat", "lon"]
        return next((role for role in roles if role not in layout.columns), None)

    def _describe_missing_column(self, texts: Sequence[str], layout: ColumnLayout) -> str:
        role = self._find_missing_role(layout) or "time"
        column_names = ", ".join(text[:30] for text in texts[:30])
        named_columns = list_named_columns(self._options)
        if role in named_columns:
            return f"no column is named {named_columns[role]!r} among {column_names}"
        return f"no {role} column among {column_names}; name one with --column {role}=NAME"

    def _read_csv(self, lines: list[str], first_line_number: int) -> Iterator[CellBatch]:
        text = "".join(lines)
        if "\0" in text:  # some loggers pad cells with it
            lines = [line.replace("\0", "") for line in lines]
            text = "".join(lines)
        if self._is_plain_csv(lines, text):
            cells = text.removesuffix("\n").replace("\n", self._separator).split(self._separator)
            column_count = len(self.header_texts)
            columns = {
                role: cells[column.column_index :: column_count] for role, column in self._layout.columns.items()
            }
            yield CellBatch(
                self._layout, range(first_line_number, first_line_number + len(lines)), columns, self._separator
            )
            return
        line_numbers, rows = self._split_csv_rows(lines, first_line_number)
        # Check row by row only if the batch has a ragged or empty row, a repeated header or a comment.
        has_ragged_rows = bool(set(map(len, rows)) - {len(self.header_texts)})
        if has_ragged_rows or not all(map(any, rows)) or self.header_texts in rows or "\n#" in "\n" + text:
            unterminated_line_number = 0 if text.endswith("\n") else first_line_number + len(lines) - 1
            line_numbers, rows = self._filter_data_rows(line_numbers, rows, unterminated_line_number)
        columns = {
            role: list(map(itemgetter(column.column_index), rows)) for role, column in self._layout.columns.items()
        }
        yield CellBatch(self._layout, line_numbers, columns, self._separator)

    def _is_plain_csv(self, lines: list[str], text: str) -> bool:
        """Return whether `lines`, which join to `text`, are all data rows that can be split without a CSV parser."""
        if self._separator == " " or '"' in text or "#" in text or "\r" in text:
            return False
        if text.count("\n", 0, -1) != len(lines) - 1 or max(map(len, lines)) > csv.field_size_limit():
            return False
        empty_row = self._separator * (len(self.header_texts) - 1)
        position_column = self._layout.columns.get("position") or self._layout.columns["lat"]
        if empty_row in text or position_column.text in text:
            return False
        return set(map(str.count, lines, repeat(self._separator))) == {len(empty_row)}

    def _split_csv_rows(self, lines: list[str], first_line_number: int) -> tuple[list[int], list[list[str]]]:
        """Return the line number on which each row ends, and the rows. An unpaired quote invalidates only its line."""
        line_numbers = []
        rows = []
        consumed_count = 0
        while consumed_count < len(lines):
            start = consumed_count
            reader = csv.reader(lines[start:], delimiter=self._separator, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                for row in reader:
                    end = start + reader.line_num
                    if end > consumed_count + 1 and sum(map(self._is_complete_row, lines[consumed_count:end])) > 1:
                        break  # two unpaired quotes have merged the rows between them into one cell
                    rows.append(row)
                    line_numbers.append(first_line_number - 1 + end)
                    consumed_count = end
            if consumed_count < len(lines):
                is_too_long = len(lines[consumed_count]) > csv.field_size_limit()
                problem = "it is too long" if is_too_long else "its quotes do not pair up"
                self._on_error(first_line_number + consumed_count, problem)
                consumed_count += 1
        return line_numbers, rows

    def _is_complete_row(self, line: str) -> bool:
        """Return whether `line` by itself has all the columns, with digits in the latitude and longitude."""
        cells = line.split(self._separator)
        if len(cells) < len(self.header_texts):
            return False
        columns = [column for role, column in self._layout.columns.items() if role in ("lat", "lon", "position")]
        return all(any(map(str.isdecimal, cells[column.column_index])) for column in columns)

    def _filter_data_rows(
        self, line_numbers: list[int], rows: list[list[str]], unterminated_line_number: int
    ) -> tuple[list[int], list[list[str]]]:
        """Drop empty rows, repeated headers and comments, report long and truncated rows, and pad short rows."""
        column_count = len(self.header_texts)
        used_count = 1 + max(column.column_index for column in self._layout.columns.values())
        data_line_numbers = []
        data_rows = []
        for line_number, row in zip(line_numbers, rows, strict=True):
            if not any(row) or row == self.header_texts or row[0].startswith("#"):
                continue
            if any(map(str.strip, row[column_count:])):
                self._on_error(line_number, f"it has {len(row)} cells, and the header has {column_count}")
                continue
            if len(row) < column_count and len(row) <= used_count:
                # Some writers omit trailing empty cells, but a short row that is the last alone was cut off.
                is_truncated = line_number == unterminated_line_number and not self._has_short_rows
                if is_truncated and any(map(str.isdecimal, "".join(row))) and len(row) > 1:
                    self._on_error(line_number, f"it is cut off after {len(row)} of {column_count} cells")
                    continue
                self._has_short_rows = self._has_short_rows or len(row) > 1
            data_line_numbers.append(line_number)
            data_rows.append(row + [""] * (column_count - len(row)))
        return data_line_numbers, data_rows

    def _read_json_lines(self, lines: list[str], first_line_number: int) -> Iterator[CellBatch]:
        decode = msgspec.json.Decoder(dict[str, Any]).decode
        with suppress(msgspec.DecodeError, RecursionError):
            all_line_numbers = range(first_line_number, first_line_number + len(lines))
            return self.read_records(Records(list(map(decode, lines)), all_line_numbers))

        records = []
        line_numbers = []
        for line_number, line in enumerate(lines, first_line_number):
            try:
                records.append(decode(_NAN_PATTERN.sub(":null", line) if "NaN" in line else line))
                line_numbers.append(line_number)
            except (msgspec.DecodeError, RecursionError) as error:
                if line.strip():
                    self._on_error(line_number, f"it is not one JSON object: {error}")
        return self.read_records(Records(records, line_numbers))

    def read_records(self, records: Records) -> Iterator[CellBatch]:
        """Yield a batch for each group of `records` that have the same profile and the same keys with a role."""
        key_tuples = list(map(tuple, records.records))
        distinct_keys = dict.fromkeys(key_tuples)
        profiles = filter(None, map(self._detect_cached_profile, distinct_keys))
        self._json_profile = next(profiles, self._json_profile)
        groups: dict[_RecordShape, list[int]] = defaultdict(list)
        indices_by_keys = {keys: groups[self._select_cached_keys(keys, self._json_profile)] for keys in distinct_keys}
        for index, keys in enumerate(key_tuples):
            indices_by_keys[keys].append(index)

        layouts = [self._detect_cached_layout(*shape) for shape in groups]
        has_any_time = bool(self.header_texts) or any("time" in layout.columns for layout in layouts)
        for ((keys, _), indices), layout in zip(groups.items(), layouts, strict=True):
            line_numbers = list(map(records.line_numbers.__getitem__, indices))
            if layout.has_position and self._is_time_required and "time" not in layout.columns:
                all_keys = key_tuples[indices[0]]
                if not has_any_time:  # skipping these rows would leave none
                    raise ValueError(self._describe_missing_column(all_keys, layout))
                for line_number in line_numbers:
                    self._on_error(line_number, self._describe_missing_column(all_keys, layout))
                continue
            if layout.has_position and not self.header_texts:
                self.header_texts = list(key_tuples[indices[0]])
            members = list(map(records.records.__getitem__, indices))
            columns = {
                role: list(map(itemgetter(keys[column.column_index]), members))
                for role, column in layout.columns.items()
            }
            yield CellBatch(layout, line_numbers, columns)

    def _select_role_keys(self, keys: tuple[str, ...], default_profile: SourceProfile | None) -> _RecordShape:
        """Return the `keys` that have a role, and their profile.

        The other keys vary from row to row in ADS-B, and would split the rows into many groups.
        """
        layout = detect_layout(keys, self._options, default_profile)
        indices = sorted({column.column_index for column in layout.columns.values()})
        return tuple(keys[index] for index in indices), layout.profile

    def _detect_record_layout(self, keys: tuple[str, ...], profile: SourceProfile) -> ColumnLayout:
        return detect_layout(keys, replace(self._options, profile=profile))


def _is_tabular(lines: list[str]) -> bool:
    """Return whether most of `lines` have the same number of cells, which is at least three."""
    for separator in _SEPARATORS:
        cell_counts = Counter(len(_split_line(line, separator)) for line in lines)
        if any(count >= 3 and 2 * line_count > len(lines) for count, line_count in cell_counts.items()):
            return True
    return False


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:_MAX_LINE_CHARS]], delimiter=separator, skipinitialspace=True), [])
