"""The conditions of `World.select`, and the rows of a table that meet them."""

from collections.abc import Iterable
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ...protocol import EntityType
from ...protocol.appearance import extract_damage_bits
from ...protocol.arrays import Array, RowSelector
from ...protocol.enums import Damage, Domain, Force, Kind, SisoEnum, to_operating_domain
from ...protocol.filters import Filter, Pattern
from .area_matching import match_areas
from .entity_table import ALL_ROWS, EntityTable
from .wire_fields import APPEARANCE_LOW_BYTE, ENTITY_TYPE, FORCE

EnumCondition: TypeAlias = int | str | Iterable[int | str] | None
TypeCondition: TypeAlias = EntityType | str | Iterable[EntityType | str] | None
AreaCondition: TypeAlias = str | Iterable[float] | Iterable[str | Iterable[float]] | None

_ENUMS_BY_COLUMN: dict[str, type[SisoEnum]] = {"force": Force, "kind": Kind, "domain": Domain, "damage": Damage}
_KIND_SHIFT = 8 * (ENTITY_TYPE - FORCE)  # in the little-endian word that starts at the force
_TYPE_FIELD_BITS = ((56, 8), (48, 8), (32, 16), (24, 8), (16, 8), (8, 8), (0, 8))  # shift and size in a type code


class Selection:
    """Checked conditions on entities. A match meets every condition that is not None, by any one of its values."""

    def __init__(self, entity_types: TypeCondition, areas: AreaCondition, **enum_conditions: EnumCondition) -> None:
        """Parse the conditions, of which `enum_conditions` are named after their columns. Raises ValueError."""
        self._numbers_by_column = {
            name: {int(_ENUMS_BY_COLUMN[name].parse(value)) for value in _list_values(values)}
            for name, values in enum_conditions.items()
            if values is not None
        }
        self._type_patterns = None
        if entity_types is not None:
            self._type_patterns = Filter.of(type=list(map(_to_type_pattern, _list_values(entity_types)))).types
        self._area_filter = None if areas is None else Filter.of(area=_format_areas(areas))

    def find_rows(self, table: EntityTable) -> RowSelector:
        """Return the matching rows of `table`, in ascending order."""
        mask = self._match_enums(table.state_bytes[: table.size])
        if self._type_patterns is not None:
            mask &= _match_types(table.get_type_codes(), self._type_patterns)
        if self._area_filter is not None and table.size:
            mask &= match_areas(self._area_filter, table.get_locations())
        return ALL_ROWS if mask.all() else mask.nonzero()[0]  # a slice is faster to read from

    def _match_enums(self, states: Array) -> Array:
        """Return a mask of the Entity State records `states` that meet the conditions on enums."""
        columns = {}
        if "damage" in self._numbers_by_column:
            columns["damage"] = extract_damage_bits(states[:, APPEARANCE_LOW_BYTE])
        if self._numbers_by_column.keys() - {"damage"}:
            # Each pass over the records waits for memory, so these three adjacent fields are copied in one.
            words = states[:, FORCE : FORCE + 4].view("<u4")[:, 0].copy()
            columns["force"] = words.astype(np.uint8)
            columns["kind"] = (words >> _KIND_SHIFT).astype(np.uint8)
            columns["domain"] = to_operating_domain(columns["kind"], (words >> _KIND_SHIFT + 8).astype(np.uint8))
        mask = np.ones(len(states), bool)
        for name, numbers in self._numbers_by_column.items():
            is_match = np.zeros(len(states), bool)
            for number in numbers:
                is_match |= columns[name] == number
            mask &= is_match
        return mask


def _match_types(type_codes: Array, patterns: tuple[Pattern, ...]) -> Array:
    """Return a mask of the big-endian `type_codes` that match any of `patterns`."""
    words = type_codes.view(np.uint64)  # swapping the bytes of a pattern is faster than swapping those of every code
    if len(patterns) > 1:
        words = np.ascontiguousarray(words)
    is_match = np.zeros(len(words), bool)
    for pattern in patterns:
        mask = 0
        value = 0
        for number, (shift, size) in zip(pattern, _TYPE_FIELD_BITS, strict=False):
            if number is not None:
                mask |= (1 << size) - 1 << shift
                value |= number << shift
        mask_word, value_word = np.array([mask, value], ">u8").view(np.uint64)
        is_match |= words & mask_word == value_word
    return is_match


def _list_values(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    is_single = isinstance(values, str | bytes | EntityType) or not isinstance(values, Iterable)
    return [values] if is_single else list(values)


def _to_type_pattern(entity_type: object) -> str:
    """Return `entity_type` in the syntax of `Filter`. A SISO name also matches its listed variants."""
    if isinstance(entity_type, EntityType):
        return str(entity_type)
    if not isinstance(entity_type, str):
        raise ValueError(f'type must be an EntityType, a SISO name or a pattern such as "1.2.*.1", not {entity_type!r}')
    return _resolve_type_name(entity_type) if any(map(str.isalpha, entity_type)) else entity_type


@lru_cache(maxsize=256)
def _resolve_type_name(name: str) -> str:
    numbers = list(EntityType.from_name(name))
    while len(numbers) > 4 and not numbers[-1]:  # after the category, 0 means unspecified
        numbers.pop()
    return ".".join(map(str, numbers))


def _format_areas(areas: AreaCondition) -> list[str]:
    """Return `areas` in the syntax of `Filter`."""
    items = _list_values(areas)
    if items and isinstance(items[0], Real):
        items = [items]
    return [",".join(map(str, _list_values(item))) for item in items]
