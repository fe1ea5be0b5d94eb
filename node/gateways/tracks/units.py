"""The units that a track table may name, with the factor from each to its SI unit."""

from collections.abc import Mapping

from ....protocol.constants import FOOT_M, KNOT_MPS

HHMMSS = "hhmmss"  # a time of day as one number

ALT_UNITS = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "feet"), FOOT_M),
    "km": 1000.0,
    "cm": 0.01,
    "mm": 0.001,
}
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
    "days": 86400.0,
}
SPEED_UNITS = {
    **dict.fromkeys(("m/s", "m_s", "mps", "ms"), 1.0),
    **dict.fromkeys(("km/h", "km_h", "kmh", "kph"), 1 / 3.6),
    **dict.fromkeys(("kn", "kt", "kts", "knots"), KNOT_MPS),
    **dict.fromkeys(("ft/min", "fpm"), FOOT_M / 60),
    "ft/s": FOOT_M,
    "mph": 5280 * FOOT_M / 3600,
}

UNITS_BY_ROLE: Mapping[str, Mapping[str, float]] = {
    "time": TIME_UNITS,
    "position_time": TIME_UNITS,
    "age": TIME_UNITS,
    "alt": ALT_UNITS,
    "baro": ALT_UNITS,
    "speed": SPEED_UNITS,
    "climb": SPEED_UNITS,
}
