"""Comparison of names regardless of case and punctuation, and "did you mean" suggestions for error messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return `name` in the form for comparison, in which `entity_id`, `entityID` and `Entity Id` are equal."""
    return re.sub(r"[\W_]+", "", name).casefold()


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a clause that suggests the `valid_names` closest to the invalid `name`, or if none is close lists all."""
    valid_names = list(valid_names)
    matches = [valid_name for valid_name in valid_names if valid_name.startswith(name.lower() + "_")]
    if not matches:
        matches = get_close_matches(name.lower(), valid_names, 1)
    if matches:
        return f"did you mean {' or '.join(matches)}?"
    return f"there are {', '.join(valid_names)}"


def format_choices(name: str, valid_names: list[str]) -> str:
    """Return a clause that lists all `valid_names`, after suggesting those closest to the invalid `name`."""
    listing = f"the valid names are {', '.join(valid_names)}"
    matches = [valid_name for valid_name in valid_names if normalize_name(name) in normalize_name(valid_name)]
    matches = matches[:3] or get_close_matches(name.lower(), valid_names, 1)
    return f"did you mean {' or '.join(matches)}? Otherwise {listing}" if matches else listing
