"""Loads the SISO-REF-010 tables on first use, and converts between enumeration values and their labels.

The codec accepts labels for integer fields, so this is below `protocol.siso`, which is the public interface.
"""

import pkgutil
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache

from ... import assets
from .names import normalize_name


def read_table(table_name: str) -> list[list[str]]:
    """Return the rows of `assets/siso/<table_name>.tsv`, without its header row."""
    return [line.split("\t") for line in read_table_lines(table_name)]


def read_table_lines(table_name: str) -> list[str]:
    """Return the rows of `read_table` as tab-separated lines."""
    # importlib.resources would add about 15% to the time that importing `disworld.protocol` takes.
    data = pkgutil.get_data(assets.__name__, f"siso/{table_name}.tsv")
    if data is None:
        raise FileNotFoundError(f"the loader of {assets.__name__} cannot read siso/{table_name}.tsv")
    lines = data.decode().replace("\r\n", "\n").split("\n")
    return [line for line in lines[1:] if line]


@cache
def load_enumerations() -> dict[str, dict[int, str]]:
    """Return each enumeration's labels by value, under both its name and its UID."""
    enumerations: dict[str, dict[int, str]] = {}
    for uid, name, value, text in read_table("enums"):
        enumerations[name] = enumerations.setdefault(uid, {})
        enumerations[name][int(value)] = text
    return enumerations


def get_labels(enumeration: str | int) -> Mapping[int, str]:
    """Return the labels by value of `enumeration`, a name such as `ForceID` or a UID. Raise ValueError if unknown."""
    enumerations = load_enumerations()
    if str(enumeration) not in enumerations:
        message = f"there is no enumeration {enumeration!r}"
        matches = get_close_matches(str(enumeration), enumerations, 3)
        if matches:
            message += f"; did you mean {' or '.join(matches)}?"
        raise ValueError(message)
    return enumerations[str(enumeration)]


def label(enumeration: str | int, value: int) -> str | None:
    """Return the label of `value` in `enumeration`, or None if it is unlisted, which means unknown and not invalid."""
    return get_labels(enumeration).get(value)


def value_of(enumeration: str | int, text: str) -> int:
    """Return the value in `enumeration` whose label is `text`. Raise ValueError unless exactly one value matches.

    An exact match is tried first, then one that ignores case and punctuation, and then a match with a part of a label
    that " - " or parentheses delimit.
    """
    labels = get_labels(enumeration)
    key = normalize_name(text)
    matches = [value for value, name in labels.items() if name == text]
    if not matches:
        matches = [value for value, name in labels.items() if normalize_name(name) == key]
    if not matches:
        matches = [value for value, name in labels.items() if key in map(normalize_name, re.split(r" - |[()]", name))]
    if len(matches) != 1 or not key:
        raise ValueError(f"{text!r} is not the label of one value of {enumeration}")
    return matches[0]
