"""Converts the rows of a table, in any container format, to track reports."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np

from ....protocol.arrays import Floats
from ....protocol.timestamps import DAY_S
from ....systems.gateways.tracks import TrackReports
from . import time_parser
from .column_detection import Column, list_named_columns
from .decoding import DecodeContext, FormatOptions, Records, Table
from .headers import parse_header
from .profiles import GENERIC, ROLES, SourceProfile
from .row_parser import TrackRowParser
from .row_reader import CellBatch, RowReader
from .units import HHMMSS

log = logging.getLogger("disworld")

_MAX_PLAUSIBLE_ALT_M = 20_000
_SPREADSHEET_DAY_RANGE = (25_569, 60_000)  # 1970 to 2064


class TableDecoder:
    """Accumulates rows until their times are resolved, since the format of a time can depend on the other rows."""

    def __init__(self, context: DecodeContext) -> None:
        self.headers: Mapping[str, Column] = {}  # by role
        self.profiles: dict[str, SourceProfile] = {}  # by name; the objects of a JSON file may have several
        self.row_reader = RowReader(context)
        self._options = context.options
        self._parser = TrackRowParser(context)
        self._date_time_combiner = time_parser.DateTimeCombiner()
        self._batches: list[TrackReports] = []
        self._sample: list[str] | Table | Records | None = None  # the first rows, for `read_sample`

    @property
    def interval_s(self) -> float:
        """The reporting interval that the profiles state, or 0."""
        return max((profile.interval_s for profile in self.profiles.values()), default=0.0)

    @property
    def excluded_count(self) -> int:
        """The count of rows that the profiles have skipped."""
        return self._parser.excluded_count

    @property
    def is_id_confirmed(self) -> bool:
        """Whether the user or a profile, and not merely a general name, has identified the id column."""
        is_named = "id" in list_named_columns(self._options)
        return is_named or bool(self.headers["id"].spec.type) or self.profiles.keys() != {GENERIC}

    def add_lines(self, lines: list[str], first_line_number: int) -> None:
        """Parse the next `lines` of CSV or JSON Lines."""
        self._sample = self._sample or lines
        self._add_cells(self.row_reader.read_cells(lines, first_line_number))

    def add_rows(self, rows: Table | Records) -> None:
        """Parse the next `rows` of a document."""
        self._sample = self._sample or rows
        if isinstance(rows, Table):
            self._add_cells([self.row_reader.read_table(rows)])
        else:
            self._add_cells(self.row_reader.read_records(rows))

    def describe_columns(self) -> str:
        """Return the detected columns as text, such as "time, id=icao24, lat, lon, alt=altitude (ft)"."""
        parts = []
        for role in filter(self.headers.__contains__, ROLES):
            column = self.headers[role]
            if role in ("speed", "climb") and not column.unit and role not in self._options.columns:
                continue
            parts.append(role if role == column.text else f"{role}={column.text}")
            unit = self._options.alt_unit or column.unit or "m"
            if role in ("alt", "baro") and parse_header(column.text).unit != unit:
                parts[-1] += f" ({unit})"
        return ", ".join(parts)

    def read_sample(self, options: FormatOptions) -> TrackReports:
        """Return the valid reports of the first rows, as `options` read them. Raise `ValueError` if there are none."""
        decoder = TableDecoder(DecodeContext(options, lambda line_number, problem: None))
        if isinstance(self._sample, list):
            decoder.add_lines(self._sample, 1)
        elif self._sample:
            decoder.add_rows(self._sample)
        return decoder.take_file_reports()

    def take_file_reports(self) -> TrackReports:
        """Return the reports of a whole file. Raise `ValueError` if there are none, or their times are ambiguous."""
        if not self.headers and self.row_reader.header_texts:
            raise ValueError("it has a header, but no rows")
        if not self._batches:
            known_columns = self.describe_columns() or "none"
            raise ValueError(f"no row has a position; the known columns are {known_columns} (see --column)")
        reports = self._take_batches()
        times = time_parser.resolve_date_order(self._compute_time_candidates(reports))
        if not self._parser.time_parser.has_numeric_times or self._parser.time_parser.time_unit == HHMMSS:
            times = time_parser.unwrap_midnight(times)
        reports = reports._replace(time_s=times)
        self._check_columns(reports)
        return reports

    def take_live_reports(self, utc_s: float) -> tuple[TrackReports | None, int]:
        """Return the reports since the last call, or None, and the count of those dropped for an invalid time.

        An ambiguous date is read day first, unless reading it month first gives a time within a day of `utc_s`.
        """
        if not self._batches:
            return None, 0
        reports = self._take_batches()
        is_untimed = np.isnan(reports.time_s[:2]).all(axis=0)
        day_first, month_first = self._compute_time_candidates(reports)
        is_month_first = np.isnan(day_first) | (np.abs(month_first - utc_s) < DAY_S)
        times = np.where(is_month_first, month_first, day_first)
        is_invalid = np.isnan(times) & ~is_untimed
        return reports._replace(time_s=times).select(~is_invalid), int(is_invalid.sum())

    def _add_cells(self, cell_batches: Iterable[CellBatch]) -> None:
        for cells in cell_batches:
            self.headers = {**cells.layout.columns, **self.headers}
            if cells.layout.has_position:
                self.profiles[cells.layout.profile.name] = cells.layout.profile
            reports = self._parser.parse_cells(cells)
            if len(reports.id):
                self._batches.append(reports)

    def _take_batches(self) -> TrackReports:
        reports = TrackReports.concatenate(self._batches)
        self._batches = []
        return reports

    def _compute_time_candidates(self, reports: TrackReports) -> Floats:
        """Return the day-first and month-first times of `reports`, in shape (2, n)."""
        return self._date_time_combiner(reports.time_s, in_seconds=bool(self._parser.time_parser.time_unit))

    def _check_columns(self, reports: TrackReports) -> None:
        """Raise `ValueError` if a column that the user named is absent, or the unit of the times is ambiguous."""
        times = reports.time_s
        for role, name in list_named_columns(self._options).items():
            if role not in self.headers:
                raise ValueError(f"no row has the key {name!r}")
        if not self._parser.time_parser.time_unit and _is_likely_spreadsheet_days(times):
            raise ValueError("its times look like a spreadsheet's days; give --time-unit days, or --time-unit s")
        if (
            self._parser.time_parser.has_numeric_times
            and not self._parser.time_parser.time_unit
            and time_parser.is_likely_hhmmss(times)
        ):
            raise ValueError(time_parser.AMBIGUOUS_TIME_MESSAGE)

    def warn_of_probable_feet(self, reports: TrackReports) -> None:
        """Log a warning if the altitudes have no stated unit, and are too high to be metres."""
        has_alt_unit = self._options.alt_unit or "alt" not in self.headers or self.headers["alt"].unit
        if not has_alt_unit and (reports.alt_m > _MAX_PLAUSIBLE_ALT_M).mean() > 0.01:
            max_alt = f"{np.nanmax(reports.alt_m):,.0f}"
            log.warning("altitudes reach %s and are taken as metres; if they are feet, give --alt-unit ft", max_alt)


def _is_likely_spreadsheet_days(times: Floats) -> bool:
    """Return whether `times` are in the range of spreadsheet dates, and too close together to be seconds."""
    min_day, max_day = _SPREADSHEET_DAY_RANGE
    is_in_range = times.min() > min_day and times.max() < max_day
    return bool(is_in_range and np.ptp(times) > 0 and np.median(np.diff(np.unique(times))) < 0.005)
