"""UTM, UPS and MGRS references of a WGS 84 position, as text.

A reference names the square that contains the position, so eastings and northings are truncated, never rounded.
The projections are computed here because importing pyproj takes 0.1 s, and each zone would need its own transformer.
"""

import cmath
import math
from typing import NamedTuple

from .formulas.wgs84 import EQUATORIAL_RADIUS_M, FLATTENING

MAX_DIGITS = 5

_ECCENTRICITY = math.sqrt(FLATTENING * (2 - FLATTENING))
_N = FLATTENING / (2 - FLATTENING)  # the third flattening
# Krüger's series to the fourth order in _N, whose error within a zone is below a micrometre.
_KRUGER_COEFFICIENTS = (
    _N / 2 - 2 * _N**2 / 3 + 5 * _N**3 / 16 + 41 * _N**4 / 180,
    13 * _N**2 / 48 - 3 * _N**3 / 5 + 557 * _N**4 / 1440,
    61 * _N**3 / 240 - 103 * _N**4 / 140,
    49561 * _N**4 / 161280,
)
_UTM_RADIUS_M = 0.9996 * EQUATORIAL_RADIUS_M / (1 + _N) * (1 + _N**2 / 4 + _N**4 / 64)
_UTM_FALSE_EASTING_M = 500_000
_UTM_SOUTH_FALSE_NORTHING_M = 10_000_000
_UTM_MIN_LAT_DEG = -80
_UTM_MAX_LAT_DEG = 84
_UPS_RADIUS_M = 0.994 * 2 * EQUATORIAL_RADIUS_M / (1 - FLATTENING) / math.exp(_ECCENTRICITY * math.atanh(_ECCENTRICITY))
_UPS_POLE_M = 2_000_000  # the easting and the northing of each pole
_SQUARE_SIZE_M = 100_000

_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"
_UTM_BANDS = "CDEFGHJKLMNPQRSTUVWXX"  # 8 degrees each, except that X has 12
_UTM_ROW_COUNT = 20
_UPS_COLUMNS = "ABCFGHJKLPQRSTUXYZ"  # eastward from the pole, and cyclic


class _GridPosition(NamedTuple):
    zone: int | None  # None in UPS
    band: str
    easting_m: int
    northing_m: int

    @property
    def grid_zone(self) -> str:
        """The grid zone designation, such as "04Q", or "Z" in UPS."""
        return self.band if self.zone is None else f"{self.zone:02}{self.band}"


def format_utm(lat_deg: float, lon_deg: float) -> str:
    """Return the zone, latitude band, easting and northing in metres, such as "33U 389880 5819698".

    South of 80° S and from 84° N the result is in UPS, such as "Z 2000000 2000000".

    Raises:
        ValueError: if `lat_deg` is outside -90 to 90, or `lon_deg` is not finite.
    """
    position = _project_position(lat_deg, lon_deg)
    return f"{position.grid_zone} {position.easting_m} {position.northing_m}"


def format_mgrs(lat_deg: float, lon_deg: float, digits: int = MAX_DIGITS) -> str:
    """Return the MGRS reference, such as "33U UU 89880 19698".

    `digits` is the length of the easting and of the northing: 5 names a square of 1 m, and 0 one of 100 km.

    Raises:
        ValueError: if `lat_deg` is outside -90 to 90, `lon_deg` is not finite, or `digits` is outside 0 to 5.
    """
    if not 0 <= digits <= MAX_DIGITS:
        raise ValueError(f"digits must be from 0 to {MAX_DIGITS}, not {digits}")
    position = _project_position(lat_deg, lon_deg)
    column, easting_m = divmod(position.easting_m, _SQUARE_SIZE_M)
    row, northing_m = divmod(position.northing_m, _SQUARE_SIZE_M)
    if position.zone is None:
        square = _get_ups_square(position.band, column, row)
    else:
        square = _get_utm_square(position.zone, column, row)
    easting = f"{easting_m:05}"[:digits]
    northing = f"{northing_m:05}"[:digits]
    return f"{position.grid_zone} {square} {easting} {northing}".rstrip()


def _get_utm_square(zone: int, column: int, row: int) -> str:
    """Return the letters of a 100 km square. Columns repeat every three zones, and even zones begin at row F."""
    column_index = (zone - 1) % 3 * 8 + column - 1
    row_offset = 5 if zone % 2 == 0 else 0
    return _LETTERS[column_index] + _LETTERS[(row + row_offset) % _UTM_ROW_COUNT]


def _get_ups_square(band: str, column: int, row: int) -> str:
    first_row = 13 if band in "YZ" else 8
    return _UPS_COLUMNS[column - _UPS_POLE_M // _SQUARE_SIZE_M] + _LETTERS[row - first_row]


def _project_position(lat_deg: float, lon_deg: float) -> _GridPosition:
    if not (-90 <= lat_deg <= 90 and math.isfinite(lon_deg)):
        raise ValueError(f"lat_deg must be from -90 to 90 and lon_deg must be finite, not {lat_deg} and {lon_deg}")
    lon_deg = math.remainder(lon_deg, 360)
    if lon_deg == 180:
        lon_deg = -180  # the date line belongs to zone 1
    if _UTM_MIN_LAT_DEG <= lat_deg < _UTM_MAX_LAT_DEG:
        return _project_utm(lat_deg, lon_deg)
    return _project_ups(lat_deg, lon_deg)


def _project_utm(lat_deg: float, lon_deg: float) -> _GridPosition:
    band = _UTM_BANDS[(math.floor(lat_deg) - _UTM_MIN_LAT_DEG) // 8]
    zone = _find_zone(band, math.floor(lon_deg))
    lon_offset_rad = math.radians(lon_deg - (6 * zone - 183))
    tangent = math.sinh(_compute_isometric_latitude(lat_deg))
    # The transverse Mercator of the conformal sphere, with north as the real part and east as the imaginary part.
    spherical = complex(
        math.atan2(tangent, math.cos(lon_offset_rad)),
        math.atanh(math.sin(lon_offset_rad) / math.hypot(1, tangent)),
    )
    correction = sum(
        coefficient * cmath.sin(2 * order * spherical) for order, coefficient in enumerate(_KRUGER_COEFFICIENTS, 1)
    )
    offset_m = _UTM_RADIUS_M * (spherical + correction)
    northing_m = math.floor(offset_m.real)
    if lat_deg < 0:
        northing_m += _UTM_SOUTH_FALSE_NORTHING_M
    return _GridPosition(zone, band, _UTM_FALSE_EASTING_M + math.floor(offset_m.imag), northing_m)


def _find_zone(band: str, lon_deg: int) -> int:
    if band == "V" and 3 <= lon_deg < 6:  # south-west Norway
        return 32
    if band == "X" and 0 <= lon_deg < 42:  # Svalbard has only the odd zones, 31 to 37
        return 31 + (lon_deg + 3) // 12 * 2
    return (lon_deg + 180) // 6 + 1


def _project_ups(lat_deg: float, lon_deg: float) -> _GridPosition:
    radius_m = _UPS_RADIUS_M * math.exp(-_compute_isometric_latitude(abs(lat_deg)))
    # Rounding to micrometres keeps the poles and the cardinal meridians on their grid lines, although sin(pi) != 0.
    east_m = round(radius_m * math.sin(math.radians(lon_deg)), 6)
    north_m = round(radius_m * math.cos(math.radians(lon_deg)), 6)
    if lat_deg > 0:
        band = "Y" if east_m < 0 else "Z"
        north_m = -north_m
    else:
        band = "A" if east_m < 0 else "B"
    return _GridPosition(None, band, _UPS_POLE_M + math.floor(east_m), _UPS_POLE_M + math.floor(north_m))


def _compute_isometric_latitude(lat_deg: float) -> float:
    lat_rad = math.radians(lat_deg)
    return math.asinh(math.tan(lat_rad)) - _ECCENTRICITY * math.atanh(_ECCENTRICITY * math.sin(lat_rad))
