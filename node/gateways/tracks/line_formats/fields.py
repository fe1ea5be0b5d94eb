"""Parses the fields that several line formats have."""

import math

from .....protocol.constants import KNOT_MPS

_MAX_MAGNITUDE = 1e9


def parse_decimal(name: str, text: str) -> float:
    """Return the finite number in `text`, or NaN if it is empty. Raise a `ValueError` that names the field `name`."""
    if not text or text.isspace():
        return math.nan
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < _MAX_MAGNITUDE:
        raise ValueError(f"the {name} is {text!r:.50}, not a number from {-_MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}")
    return value


def parse_velocity(speed_text: str, course_text: str) -> tuple[float, float]:
    """Return the speed in m/s and the course in degrees, from texts in knots and degrees. An empty one gives NaN."""
    return parse_decimal("speed", speed_text) * KNOT_MPS, parse_decimal("course", course_text)
