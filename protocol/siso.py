"""SISO-REF-010 look-ups: entity type names, enumeration labels, and appearance and capability bit fields.

Each table is loaded on first use.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from .constants import LIFE_FORM, MUNITION, PLATFORM
from .wire.declarations import get_layout
from .wire.enumerations import get_labels, label, load_enumerations, read_table, value_of
from .wire.field_types import IntegerType
from .wire.identifiers import EntityType
from .wire.names import format_suggestion, normalize_name
from .wire.type_names import TYPE_FIELD_COUNT, load_type_names, search_types

__all__ = [
    "BitField",
    "NamedType",
    "appearance_fields",
    "capability_fields",
    "describe_bits",
    "field_label",
    "find_types",
    "get_labels",
    "get_type_path",
    "label",
    "resolve_type_name",
    "set_bits",
    "type_name",
    "value_of",
]

_CATEGORY_DEPTH = 4  # kind, domain, country and category
_FIRST_ANIMAL_CATEGORY = 200

# The prefixes of the record names in bitfields.tsv.
_PLATFORM_DOMAIN_NAMES = {1: "Land", 2: "Air", 3: "Surface", 4: "Subsurface", 5: "Space"}
_KIND_NAMES = {
    2: "Munition",
    3: "LifeForms",
    4: "Environmental",
    5: "CulturalFeature",
    6: "Supply",
    7: "Radio",
    8: "Expendable",
    9: "SensorEmitter",
}


class NamedType(NamedTuple):
    """An entity type and its SISO name."""

    type: EntityType
    name: str


class BitField(NamedTuple):
    """A field of an appearance or capabilities value: `length` bits, of which the lowest is bit `position`."""

    name: str
    position: int
    length: int
    enumeration: str
    """The UID of the enumeration that labels its values; empty for a flag or a plain number."""

    def extract_value(self, bits: int) -> int:
        """Return the number that this field has in `bits`."""
        return (bits >> self.position) & ((1 << self.length) - 1)

    def replace_value(self, bits: int, value: int) -> int:
        """Return `bits` with this field set to `value`, which must fit it."""
        return bits ^ ((self.extract_value(bits) ^ value) << self.position)


def _to_entity_type(entity_type: EntityType | str) -> EntityType:
    return EntityType.parse(entity_type) if isinstance(entity_type, str) else entity_type


def get_type_path(entity_type: EntityType | str) -> list[str]:
    """Return the listed names of the category, subcategory, specific and extra of `entity_type`.

    Trailing zeros mean "unspecified", and are looked up only if no shorter prefix is listed.
    """
    numbers = tuple(_to_entity_type(entity_type))
    names = load_type_names(*numbers[:_CATEGORY_DEPTH])
    depth = len(numbers)
    while depth > _CATEGORY_DEPTH and not numbers[depth - 1]:
        depth -= 1
    path = [names[numbers[:length]] for length in range(_CATEGORY_DEPTH, depth + 1) if numbers[:length] in names]
    if path:
        return path
    for length in range(depth + 1, TYPE_FIELD_COUNT + 1):
        if numbers[:length] in names:
            return [names[numbers[:length]]]
    return []


def type_name(entity_type: EntityType | str) -> str:
    """Return the most specific listed name, or else the kind and domain, such as "Platform, Air", or else ""."""
    entity_type = _to_entity_type(entity_type)
    path = get_type_path(entity_type)
    if path:
        return path[-1]
    kind = label("EntityKind", entity_type.kind) if entity_type.kind else None
    if not kind:
        return ""
    domain = label("MunitionDomain" if entity_type.kind == MUNITION else "PlatformDomain", entity_type.domain)
    if domain and entity_type.domain:
        return f"{kind}, {domain}"
    return kind


def find_types(text: str) -> list[NamedType]:
    """Return the types whose name contains every word of `text`, ignoring case and punctuation, exact matches first.

    A country may follow in parentheses: "F-16C (USA)".
    """
    _, matches = search_types(text)
    return [NamedType(EntityType(*entry.numbers), entry.name) for entry in matches]


def resolve_type_name(name: str) -> EntityType:
    """Return the one type that `name`, or a part of a name, identifies, searching as `find_types` does.

    Raise ValueError if no type matches, or if several do, in which case the message lists the candidates.
    """
    return EntityType.from_name(name)


def field_label(record: Struct, field: str) -> str | None:
    """Return the label of the value of `field` in a PDU or record; None if it has no enumeration or is unlisted."""
    field_type = get_layout(type(record)).fields[field].field_type
    if isinstance(field_type, IntegerType) and field_type.enumeration:
        return label(field_type.enumeration, getattr(record, field))
    return None


@cache
def _load_bit_fields() -> dict[str, list[BitField]]:
    """Return the bit fields of each record by its name, such as `AirPlatformAppearance`."""
    fields_by_record: dict[str, list[BitField]] = {}
    for _, record, _, position, length, name, uid in read_table("bitfields"):
        fields_by_record.setdefault(record, []).append(BitField(name.lower(), int(position), int(length), uid))
    return fields_by_record


def _get_bit_fields(entity_type: EntityType, suffix: str) -> list[BitField]:
    """Return the fields of the record for `entity_type` whose name ends in `suffix`: Appearance or Capabilities."""
    if entity_type.kind == PLATFORM:
        prefix = f"{_PLATFORM_DOMAIN_NAMES.get(entity_type.domain)}Platform"
    elif entity_type.kind == LIFE_FORM and entity_type.category >= _FIRST_ANIMAL_CATEGORY and suffix == "Appearance":
        prefix = "NonHumanLifeForms"
    else:
        prefix = _KIND_NAMES.get(entity_type.kind, "")
    return list(_load_bit_fields().get(prefix + suffix, ()))


def appearance_fields(entity_type: EntityType) -> list[BitField]:
    """Return the appearance bit fields for the kind and domain, or if those are unlisted, the fields of all kinds."""
    return _get_bit_fields(entity_type, "Appearance") or list(_load_bit_fields()["RadioAppearance"])


def capability_fields(entity_type: EntityType) -> list[BitField]:
    """Return the capability bit fields for the kind and domain of `entity_type`; none if those are unlisted."""
    return _get_bit_fields(entity_type, "Capabilities")


def describe_bits(fields: Iterable[BitField], bits: int) -> dict[str, str | int]:
    """Return the `fields` that are nonzero in `bits`, by name: each as its label, True for a flag, or its number."""
    descriptions: dict[str, str | int] = {}
    for field in fields:
        value = field.extract_value(bits)
        if not value:
            continue
        value_label = load_enumerations().get(field.enumeration, {}).get(value)
        if value_label:
            descriptions[field.name] = value_label
        elif field.length == 1:
            descriptions[field.name] = True
        else:
            descriptions[field.name] = value
    return descriptions


def set_bits(fields: Iterable[BitField], bits: int = 0, /, **values: int | str) -> int:
    """Return `bits` with each of the `fields` that `values` names set to a number, a boolean or a label.

    Raise ValueError for an unknown name or label, or a number that the field cannot hold.
    """
    fields_by_name = {normalize_name(field.name): field for field in fields}
    for name, value in values.items():
        field = fields_by_name.get(normalize_name(name))
        if field is None:
            suggestion = format_suggestion(name, (candidate.name for candidate in fields_by_name.values()))
            raise ValueError(f"this type has no bit field {name}; {suggestion}")
        number = value_of(field.enumeration, value) if isinstance(value, str) and field.enumeration else value
        max_value = (1 << field.length) - 1
        if not (isinstance(number, int) and 0 <= number <= max_value):
            raise ValueError(f"{name} must be from 0 to {max_value}, not {value!r}")
        bits = field.replace_value(bits, number)
    return bits
