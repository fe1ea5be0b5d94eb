"""Converts ADS-B emitter categories and AIS ship types to SISO entity types."""

from functools import cache
from importlib import resources
from typing import Literal

from ....components.config_loader import read_toml

TypeCodeTable = Literal["adsb_category", "ais_ship_type"]


def get_entity_type(table: TypeCodeTable, code: str | float) -> str:
    """Return the entity type, as seven dotted numbers, for `code` in `table` of assets/tracks/type-codes.toml.

    `code` is a number or a name in any letter case, such as 70, "70.0", "Cargo" or "A3". Return "" if it is not listed.
    """
    return _load_tables()[table].get(_normalize_code(code), "")


@cache
def _load_tables() -> dict[str, dict[str, str]]:
    with resources.as_file(resources.files("disworld.assets") / "tracks" / "type-codes.toml") as path:
        tables = read_toml(path)
    return {
        name: {_normalize_code(code): entity_type for entity_type, codes in table.items() for code in codes}
        for name, table in tables.items()
    }


def _normalize_code(code: str | float) -> str:
    # pandas writes a column of integers with missing values as floats.
    return str(code).strip().lower().removesuffix(".0")
