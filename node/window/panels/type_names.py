"""The names of entity types, for panels."""

import re
from functools import lru_cache

from ....components.transforms import decode_type_code
from ...analysis.naming import describe_type

_MAKER_PATTERN = re.compile(r"^(?:[A-Z][a-z][\w/.-]* ){1,3}(?=[A-Z][\w/]*-\d)")


@lru_cache(maxsize=1024)
def format_type_name(type_code: int) -> str:
    """Return the SISO name of `type_code`, or its dotted numbers if it has none."""
    return describe_type(decode_type_code(type_code))[1]


@lru_cache(maxsize=1024)
def format_short_type_name(type_code: int) -> str:
    """Return the name without a maker that precedes a designation, as "AH-64 Apache", for a narrow column."""
    return _MAKER_PATTERN.sub("", format_type_name(type_code)).removeprefix("Platform, ")
