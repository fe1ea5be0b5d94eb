"""`disworld types`: finds entity types by name, and names by number.

It does not use `wrap_command`, which would import numpy, since it has no option groups and no files.
"""

import re
from typing import Annotated

from typer import Argument

from ....protocol import EntityType, siso
from ..messages import convert_broken_pipes
from ..streams import ClosedOutputPolicy, use_closed_output_policy


def find_entity_types(
    words: Annotated[
        list[str], Argument(metavar="TEXT...", help='Words of a name, such as "F-16", or a type\'s numbers.')
    ],
) -> None:
    """Find entity types in SISO-REF-010."""
    query = " ".join(words)
    with convert_broken_pipes(), use_closed_output_policy(ClosedOutputPolicy.RAISE):
        entity_types = _search_types(query)
        if not entity_types:
            raise ValueError(f"no entity type matches {query!r}")
        for entity_type in entity_types:
            print(_format_type(entity_type))


def _search_types(query: str) -> list[EntityType]:
    """Return the types that match `query`, which is either four to seven numbers or words of a name."""
    if not re.fullmatch(r"\d+([.:]\d+){3,6}", query):
        return [match.type for match in siso.find_types(query)]
    numbers = re.split("[.:]", query)
    numbers += ["0"] * (7 - len(numbers))
    entity_type = EntityType.parse(".".join(numbers))
    return [entity_type] if siso.get_type_path(entity_type) else []


def _format_type(entity_type: EntityType) -> str:
    """Return the numbers and name of `entity_type`, then its category and country in brackets."""
    *ancestors, name = siso.get_type_path(entity_type) or [siso.type_name(entity_type)]
    country = siso.label("Country", entity_type.country) if entity_type.country else None
    details = "; ".join(filter(None, [*ancestors[:1], country]))
    line = f"{entity_type!s:<22} {name}"
    return f"{line}  [{details}]" if details else line
