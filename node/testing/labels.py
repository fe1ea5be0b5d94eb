"""Makes the enumerated fields of a PDU comparable with their SISO labels, so that a predicate cannot miss silently."""

from functools import cache

from msgspec.structs import astuple

from ...protocol.enums import build_enum
from ...protocol.wire import Record
from ...protocol.wire.declarations import get_layout
from ...protocol.wire.enumerations import get_labels, load_enumerations
from ...protocol.wire.field_types import IntegerType


def convert_enumerated_fields(record: Record) -> None:
    """Replace each listed number of an enumerated field, in `record` and its nested records, by its enum member.

    The codec leaves them as plain numbers, since members are slower to decode and to compare.
    """
    for name, field_type in _find_enumerated_fields(type(record)).items():
        number = getattr(record, name)
        if type(number) is int and number in get_labels(field_type.enumeration):
            setattr(record, name, build_enum(name, field_type.enumeration, field_type.max_value)(number))
    for value in astuple(record):
        for item in value if isinstance(value, list) else (value,):
            if isinstance(item, Record):
                convert_enumerated_fields(item)


@cache
def _find_enumerated_fields(record_class: type[Record]) -> dict[str, IntegerType]:
    field_types = {name: field.field_type for name, field in get_layout(record_class).fields.items()}
    return {
        name: field_type
        for name, field_type in field_types.items()
        if isinstance(field_type, IntegerType) and field_type.enumeration in load_enumerations()
    }
