"""The SISO-REF-010 names of a PDU's entity types and enumeration values, as table columns."""

from collections.abc import Mapping
from functools import cache, lru_cache

from msgspec import Struct

from ...protocol import EntityType, siso
from ...protocol.wire import Record
from ...protocol.wire.declarations import get_layout
from ...protocol.wire.field_types import IntegerType

get_type_name = lru_cache(maxsize=4096)(siso.type_name)


def build_label_columns(record: Struct, prefix: str = "") -> dict[str, str]:
    """Return a `<field>_name` column for each entity type and enumeration in `record` and its nested records.

    The text is empty if SISO-REF-010 does not list the value.
    """
    columns = {}
    for name, labels in _get_field_labels(type(record)):
        value = getattr(record, name)
        if labels is not None:
            columns[f"{prefix}{name}_name"] = labels.get(value, "")
        elif isinstance(value, EntityType):
            columns[f"{prefix}{name}_name"] = get_type_name(value)
        elif isinstance(value, Record):
            columns |= build_label_columns(value, f"{prefix}{name}_")
    return columns


@cache
def _get_field_labels(record_class: type[Struct]) -> list[tuple[str, Mapping[int, str] | None]]:
    """Return each field that is not a plain integer, with the labels of its enumeration if it has one."""
    fields: list[tuple[str, Mapping[int, str] | None]] = []
    for name, field in get_layout(record_class).fields.items():
        if not isinstance(field.field_type, IntegerType):
            fields.append((name, None))
        elif field.field_type.enumeration:
            fields.append((name, siso.get_labels(field.field_type.enumeration)))
    return fields
