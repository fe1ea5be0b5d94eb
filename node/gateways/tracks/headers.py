"""Parses a column header into its name, unit and vertical datum."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from .units import ALT_UNITS, SPEED_UNITS, TIME_UNITS

MAX_HEADER_CHARS = 200  # a longer header is truncated, since parsing it takes quadratic time

_UNIT_ALTERNATIVES = "|".join([*SPEED_UNITS, *ALT_UNITS, *TIME_UNITS])
_NEUTRAL_SUFFIXES = ("deg", "degrees", "dd", "utc")
_UNIT_SUFFIX_PATTERN = re.compile(rf"(.+?)[\W_]+({_UNIT_ALTERNATIVES}|{'|'.join(_NEUTRAL_SUFFIXES)})\W*")
_EMBEDDED_UNIT_PATTERN = re.compile(
    rf"[(\[]\s*({_UNIT_ALTERNATIVES})\s|(?:\b|_|alt|altitude)({'|'.join(ALT_UNITS)})(?![a-z])"
)
_DATUM_PATTERNS = {
    "ellipsoid": re.compile(r"[\W_]+(hae|ellipsoid(al)?)(?![a-z])"),
    "msl": re.compile(r"[\W_]+(a?msl|asl)(?![a-z])"),
}


class ParsedHeader(NamedTuple):
    """The parts of a column header. The unit and the datum are empty if it does not give them."""

    key: str  # the whole text, in lower case and without punctuation
    name: str  # the same, without unit and datum
    unit: str
    datum: str  # "msl" or "ellipsoid"


@lru_cache(maxsize=4096)
def normalize_name(text: str) -> str:
    """Return `text` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).lower())


@lru_cache(maxsize=4096)
def parse_header(text: str) -> ParsedHeader:
    """Parse a header such as "Altitude (ft MSL)" or "altKm"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", text)).strip().lower()  # splits camelCase
    datum = ""
    for candidate, pattern in _DATUM_PATTERNS.items():
        words, count = pattern.subn("", words)
        if count:
            datum = candidate
    name, unit = _split_unit(words)
    return ParsedHeader(normalize_name(text), normalize_name(name), unit, datum)


def parse_units_cell(text: str) -> ParsedHeader:
    """Parse a cell of a units row, such as "ft msl" or "[km/h]"."""
    return parse_header(f"value ({text[:MAX_HEADER_CHARS].strip()})")


def _split_unit(words: str) -> tuple[str, str]:
    """Return `words` without a unit suffix, and the unit that they name, or "" if there is none."""
    match = _UNIT_SUFFIX_PATTERN.fullmatch(words)
    if match:
        return match[1], "" if match[2] in _NEUTRAL_SUFFIXES else match[2]
    match = _EMBEDDED_UNIT_PATTERN.search(words)
    if match:
        return words, match[1] or match[2]
    return words, ""
