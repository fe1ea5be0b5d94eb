"""Compares a PDU's layout in two DIS versions. If it is the same, converting the PDU changes only its header."""

from functools import cache

from .compounds import ListType, UnionFieldType
from .declarations import get_layout
from .field_types import FieldType
from .header import Pdu, Unknown
from .items import Align, LayoutItem, Size
from .records import LayoutField, RecordLayout


@cache
def has_same_layout(cls: type[Pdu], old_version: int, new_version: int) -> bool:
    """Return whether a PDU of `cls` in `old_version` has the same body in `new_version`."""

    def is_unchanged(part: LayoutItem | FieldType) -> bool:
        match part:
            case RecordLayout():
                return all(map(is_unchanged, part.items))
            case LayoutField():
                return (
                    part.is_in_version(old_version) == part.is_in_version(new_version)
                    and part.get_field_type(old_version) is part.get_field_type(new_version)
                    and is_unchanged(part.field_type)
                )
            case ListType():
                return is_unchanged(part.item_type)
            case UnionFieldType():  # without a fallback member, the PDU may be decoded as Unknown
                members = part.get_members(old_version)
                has_fallback = part.allows_bytes or not (members[-1].tag or (part.selector and len(members) > 1))
                return has_fallback and members == part.get_members(new_version) and all(map(is_unchanged, members))
            case Align():
                return part.get_multiple(old_version) == part.get_multiple(new_version)
            case Size():
                return part.multiple == 1 or max(old_version, new_version) < 7
        return part.get_min_size(old_version) == part.get_min_size(new_version)

    layout = get_layout(cls)
    if (
        cls is Unknown
        or cls.since > new_version
        or cls.ambiguous_layout_versions
        or layout.fields["status"].is_in_version(6)
    ):
        return False
    return all(is_unchanged(item) for item in layout.items if item.name != "status")
