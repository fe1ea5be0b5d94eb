"""Parses and validates the cells of a track table, and converts them to `TrackReports`."""

import math
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from ....protocol.arrays import Array, Floats
from ....systems.gateways.tracks.reports import ON_GROUND_ALT, TrackReports
from .column_detection import SKIP_PREFIX, TYPES_PREFIX
from .decoding import DecodeContext
from .number_parser import INVALID_NUMBER, NumberParser, has_ambiguous_mark, is_missing
from .row_reader import CellBatch
from .text_columns import convert_texts, match_patterns, parse_squawk, split_positions, to_text_array
from .time_columns import TimeColumnParser
from .time_parser import parse_utc_offset
from .type_codes import TypeCodeTable, get_entity_type
from .units import ALT_UNITS, SPEED_UNITS

VALID_RANGES = {"lat": (-90, 90), "lon": (-180, 360), "alt": (-12_000, 1e9), "baro": (-12_000, 1e9)}
_NO_POSITION_SENTINELS = {"lat": 91, "lon": 181}  # AIS's values for "not available"
_HEMISPHERES = {"lat": ("north", "south"), "lon": ("east", "west")}
_MAX_TIME_S = 1e11
_MAX_POSITION_AGE_S = 300.0  # a receiver can go on listing the last known position for hours


class _ColumnCheck(NamedTuple):
    role: str
    is_invalid: Array
    expected: str  # describes a valid value, for the error message


class TrackRowParser:
    """Converts batches of cells to reports, and passes each invalid row to `context.on_error`."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._options = context.options
        self._number_parser = NumberParser()
        self.time_parser = TimeColumnParser(context.options, self._number_parser)
        self.excluded_count = 0  # of the rows that the profile skips

    def parse_cells(self, cells: CellBatch) -> TrackReports:
        """Return the valid rows of `cells`, and count those that are skipped.

        The result's `time_s` has shape (3, n), and is the input for a `DateTimeCombiner`.
        """
        is_included = ~_find_excluded_rows(cells)
        self.excluded_count += int((~is_included).sum())
        checks: list[_ColumnCheck] = []
        lat_deg, lon_deg = self._parse_positions(cells, checks)
        has_position = is_included & ~np.isnan(lat_deg) & ~np.isnan(lon_deg)
        self._context.no_position_count += int((is_included & ~has_position).sum())
        if not has_position.any():
            return TrackReports.from_columns(lat_deg=[])

        columns: dict[str, Any] = {"id": self._context.default_id}
        for role in ("id", "type", "force", "marking"):
            if role in cells.columns:
                columns[role] = to_text_array(cells.columns[role])
        if _has_ship_types_in_type_column(cells):
            # "Cargo" in this column is an AIS ship type, although it is also the SISO name of a truck.
            columns["type"][convert_texts(columns["type"], partial(get_entity_type, "ais_ship_type")) != ""] = ""
        if "squawk" in cells.columns:
            columns["squawk"] = convert_texts(cells.columns["squawk"], parse_squawk)
        altitudes_m = self._parse_altitudes(cells, checks)
        times, ages_s = self._parse_times(cells, checks)
        is_expired = has_position & (ages_s > _MAX_POSITION_AGE_S)
        self._context.no_position_count += int(is_expired.sum())
        if "id" in cells.columns:
            checks.append(_ColumnCheck("id", columns["id"] == "", "a track id"))
        is_valid = self._report_invalid_rows(cells, checks, has_position & ~is_expired)

        reports = TrackReports.from_columns(
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            implied_type=_infer_entity_types(cells),
            **columns,
            **self._parse_velocities(cells),
        )
        for role, alt_m in altitudes_m.items():
            is_used = is_valid & np.isnan(reports.alt_m)
            reports.alt_m[is_used] = alt_m[is_used]
            if cells.layout.columns[role].is_ellipsoidal:
                reports.alt_m[is_used] -= self._options.sea_level(lat_deg[is_used], lon_deg[is_used])
        reports = reports._replace(time_s=times)
        return reports if is_valid.all() else reports.select(is_valid)

    def _parse_positions(self, cells: CellBatch, checks: list[_ColumnCheck]) -> tuple[Floats, Floats]:
        """Return the latitudes and longitudes, which are NaN where they are missing, and append their checks."""
        if not cells.layout.has_position:
            missing = np.full(len(cells.line_numbers), np.nan)
            return missing, missing
        if "position" in cells.columns:
            lat_cells, lon_cells = split_positions(cells.columns["position"])
            cells_by_axis = {"lat": lat_cells, "lon": lon_cells}
        else:
            cells_by_axis = {axis: list(cells.columns[axis]) for axis in ("lat", "lon")}
        if any("," in str(cell) and "(" not in str(cell) for cell in cells_by_axis["lat"][:100]):
            self._number_parser.has_decimal_comma = True

        angles_deg = []
        for axis, axis_cells in cells_by_axis.items():
            role = "position" if "position" in cells.columns else axis
            values = self._number_parser.parse_angles(axis_cells)
            values[np.isin(values, (_NO_POSITION_SENTINELS[axis], *cells.layout.columns[role].spec.missing))] = np.nan
            check = _check_range(axis, values)
            if role == "position":
                check = _ColumnCheck(role, check.is_invalid, "a latitude and a longitude, such as 47.5,8.25")
            checks.append(check)
            angles_deg.append(_apply_hemispheres(cells, axis, values, checks))
        return angles_deg[0], angles_deg[1]

    def _parse_altitudes(self, cells: CellBatch, checks: list[_ColumnCheck]) -> dict[str, Floats]:
        """Return the altitudes in metres by role, in order of preference, and append their checks."""
        altitudes_m: dict[str, Floats] = {}
        for role in ("alt", "baro"):
            if role not in cells.columns:
                continue
            column = cells.layout.columns[role]
            scale = ALT_UNITS[self._options.alt_unit or column.unit or "m"]
            alt_m = self._parse_quantities(cells, role, ALT_UNITS, scale)
            alt_m[np.isin(alt_m, np.multiply(column.spec.ground, scale))] = ON_GROUND_ALT
            if "alt" in altitudes_m:
                alt_m[~np.isnan(altitudes_m["alt"])] = np.nan
            # A position cell does not show whether a file with semicolons has decimal commas.
            is_mark_unknown = ("position" in cells.columns and cells.separator == ";") | (alt_m == INVALID_NUMBER)
            if is_mark_unknown.any():
                is_ambiguous = is_mark_unknown & np.fromiter(map(has_ambiguous_mark, cells.columns[role]), bool)
                expected = "an unambiguous number, since its mark could be decimal or could separate thousands"
                checks.append(_ColumnCheck(role, is_ambiguous, expected))
            checks.append(_check_range(role, np.where(alt_m == ON_GROUND_ALT, 0, alt_m)))
            altitudes_m[role] = alt_m
        return altitudes_m

    def _parse_velocities(self, cells: CellBatch) -> dict[str, Floats]:
        """Return the velocity columns of `TrackReports`. A value that is invalid, or of unknown unit, is missing."""
        velocities = {}
        for role, name in (("speed", "speed_mps"), ("climb", "climb_mps")):
            if role in cells.columns:
                default_scale = 1.0 if role in self._options.columns else math.nan
                scale = SPEED_UNITS.get(cells.layout.columns[role].unit, default_scale)
                velocities[name] = self._parse_quantities(cells, role, SPEED_UNITS, scale)
        if "course" in cells.columns:
            velocities["course_deg"] = self._parse_quantities(cells, "course", {"deg": 1.0}, 1.0)
        return {name: np.where(np.isfinite(values), values, np.nan) for name, values in velocities.items()}

    def _parse_quantities(self, cells: CellBatch, role: str, units: dict[str, float], scale: float) -> Floats:
        values = self._number_parser.parse_quantities(cells.columns[role], units, scale)
        spec = cells.layout.columns[role].spec
        if spec.modulus:
            values = np.where(values < 0, np.round(values + spec.modulus * scale, 9), values)
        values[np.isin(values, np.multiply(spec.missing, scale))] = np.nan
        return values

    def _parse_times(self, cells: CellBatch, checks: list[_ColumnCheck]) -> tuple[Floats, Floats]:
        """Return the times and ages as `TimeColumnParser` does, and append their checks. A live row needs no time."""
        if "time" not in cells.columns:
            return np.full((3, len(cells.line_numbers)), np.nan), np.zeros(len(cells.line_numbers))
        times, ages_s = self.time_parser.parse_times(cells)
        is_invalid: Array = ~np.any(np.abs(times[:2]) < _MAX_TIME_S, axis=0)
        if is_invalid.any() and self._context.is_live:
            is_invalid &= ~np.fromiter(map(is_missing, cells.columns["time"]), bool)
        if is_invalid.any() and "date" in cells.columns:
            has_invalid_date = is_invalid & np.isnan(self.time_parser.parse_dates(cells)).all(axis=0)
            expected = "a date such as 2024-01-31; `--column date=` ignores the column"
            checks.append(_ColumnCheck("date", has_invalid_date, expected))
        if is_invalid.any() and "utc_offset" in cells.columns:
            offsets_s = np.array([parse_utc_offset(text) for text in to_text_array(cells.columns["utc_offset"])])
            checks.append(_ColumnCheck("utc_offset", np.isnan(offsets_s), "an offset such as -07:00"))
        checks.append(_ColumnCheck("time", is_invalid, "a time, such as 2024-01-31T12:00:00Z or seconds"))
        return times, ages_s

    def _report_invalid_rows(self, cells: CellBatch, checks: list[_ColumnCheck], has_position: Array) -> Array:
        """Report the first failed check of each row that has a position. Return the mask of those that fail none."""
        is_valid = has_position
        for role, is_invalid, expected in checks:
            for index in (is_invalid & is_valid).nonzero()[0].tolist():
                problem = f"{cells.layout.columns[role].text} is {cells.columns[role][index]!r:.50}, not {expected}"
                self._context.on_error(cells.line_numbers[index], problem)
            is_valid = is_valid & ~is_invalid
        return is_valid


def _check_range(role: str, values: Floats) -> _ColumnCheck:
    minimum, maximum = VALID_RANGES[role]
    return _ColumnCheck(role, (values < minimum) | (values > maximum), f"a number from {minimum:g} to {maximum:g}")


def _apply_hemispheres(cells: CellBatch, axis: str, angles_deg: Floats, checks: list[_ColumnCheck]) -> Floats:
    """Return `angles_deg` with the signs of the hemisphere column of `axis`, if any, and append its check."""
    role = f"{axis}_hemisphere"
    if role not in cells.columns:
        return angles_deg
    positive, negative = _HEMISPHERES[axis]
    texts = convert_texts(cells.columns[role], str.lower)
    is_negative = (texts == negative) | (texts == negative[0])
    is_positive = (texts == positive) | (texts == positive[0])
    is_known = is_negative | is_positive | (angles_deg <= 0)
    checks.append(_ColumnCheck(role, ~is_known, f"{positive[0].upper()} or {negative[0].upper()}"))
    return np.where(is_negative, -np.abs(angles_deg), angles_deg)


def _has_ship_types_in_type_column(cells: CellBatch) -> bool:
    columns = cells.layout.columns
    return "type" in columns and "ais_ship_type" in columns and columns["type"].text == columns["ais_ship_type"].text


def _find_excluded_rows(cells: CellBatch) -> Array:
    """Return the mask of the rows that match a `skip` pattern of the profile."""
    is_excluded = np.zeros(len(cells.line_numbers), bool)
    for name, patterns in cells.layout.profile.skip.items():
        if SKIP_PREFIX + name in cells.columns:
            is_excluded |= match_patterns(cells.columns[SKIP_PREFIX + name], patterns) != ""
    return is_excluded


def _infer_entity_types(cells: CellBatch) -> Array:
    """Return each row's implied type: by the profile's patterns, or else its category, or else the whole table's."""
    types = np.full(len(cells.line_numbers), cells.layout.infer_entity_type(), object)
    overrides = []
    for table in get_args(TypeCodeTable):
        if table in cells.columns:
            overrides.append(convert_texts(cells.columns[table], partial(get_entity_type, table)))
    for name, types_by_pattern in cells.layout.profile.types.items():
        if TYPES_PREFIX + name in cells.columns:
            overrides.append(match_patterns(cells.columns[TYPES_PREFIX + name], types_by_pattern))
    for override in overrides:
        types = np.where(override != "", override, types)
    return types
