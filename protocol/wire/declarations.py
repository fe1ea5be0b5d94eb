"""Builds the layout of a declared class from its annotations, and validates the declaration."""

from functools import cache
from inspect import get_annotations
from itertools import combinations, pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from .annotations import Before, Chosen, Items, Labels, Selected, Share, Subclass, UntilEnd, Versions, When
from .compounds import ListType, UnionFieldType
from .field_types import U8, Bytes, FieldType, IntegerType, NumberType, VectorType
from .items import UNUSED_BITS, Bits, Constant, Count, Flags, LayoutItem, Size
from .records import IdentifierLayout, LayoutField, Record, RecordLayout

T = TypeVar("T")

_HEADER_CONSTANTS = ("pdu_type", "family")
_RESERVED_NAMES = {*_HEADER_CONSTANTS, "version", "exercise", "timestamp", "status", "pdu", "since", "until"}
_VERSIONS = range(Record.since, Record.until + 1)
_MISSING_COUNT_HINT = 'bytes need their count before them: `_count: ClassVar = Count("field", U16)`'
_PACKAGE_PREFIX = __name__.removesuffix("wire.declarations")


def empty() -> Any:
    """Return the default for a list field: a new empty list for each record."""
    return msgspec.field(default_factory=list)


@cache
def get_layout(cls: type[msgspec.Struct]) -> RecordLayout:
    """Return the cached layout of the record or PDU class `cls`. Raise TypeError if its declaration is invalid."""
    struct_fields = {field.name: field for field in msgspec.structs.fields(cls)}
    _check_reserved_names(cls, struct_fields)
    items: list[LayoutItem] = []
    fields: dict[str, LayoutField] = {}
    hints = get_type_hints(cls, include_extras=True)
    for name in _get_wire_order(cls):
        hint = hints[name]
        if name in struct_fields:
            try:
                fields[name] = _build_field(struct_fields[name], hint, items)
            except TypeError as error:
                raise TypeError(f"{cls.__name__}.{name}: {error}") from None
            is_encoded_in_bit_count = name == UNUSED_BITS and any(isinstance(item, Bits) for item in items)
            if not is_encoded_in_bit_count:
                items.append(fields[name])
        elif name in _HEADER_CONSTANTS:
            items.append(Constant(U8, getattr(cls, name), name))
        elif ClassVar in (hint, get_origin(hint)) and isinstance(getattr(cls, name, None), LayoutItem):
            items.append(getattr(cls, name))

    _check_class_items(cls, items)
    _check_size_items(cls, items, fields)
    _check_unbounded_fields(cls, items)

    layout_class = IdentifierLayout if isinstance(getattr(cls, "separator", None), str) else RecordLayout
    fields_in_struct_order = {name: fields[name] for name in struct_fields}
    is_positional = len(cls.__match_args__) == len(struct_fields)
    return layout_class(cls, items, fields_in_struct_order, is_positional)


def _get_wire_order(cls: type) -> list[str]:
    """Return the annotated names of `cls`, base classes first, with each subclass's at the first `Subclass` marker."""
    names: list[str] = []
    for base in reversed(cls.__mro__):
        marker_indices = [index for index, name in enumerate(names) if isinstance(getattr(cls, name, None), Subclass)]
        insert_index = marker_indices[0] if marker_indices else len(names)
        names[insert_index:insert_index] = [name for name in get_annotations(base) if name not in names]
    return names


def _check_reserved_names(cls: type, fields: dict[str, msgspec.structs.FieldInfo]) -> None:
    """Raise TypeError if a user's PDU class declares a field whose name the header uses."""
    for base in cls.__mro__:
        if hasattr(cls, "pdu_type") and not base.__module__.startswith(_PACKAGE_PREFIX):
            for name in _RESERVED_NAMES.intersection(get_annotations(base), fields):
                advice = "set it with no annotation" if name in _HEADER_CONSTANTS else "give your field another name"
                raise TypeError(f"{cls.__name__}.{name} belongs to every PDU; {advice}")


def _check_class_items(cls: type, items: list[LayoutItem]) -> None:
    """Raise TypeError if a LayoutItem class attribute shadows an inherited one, or is missing from `items`."""
    names = [name for base in cls.__mro__ for name, value in vars(base).items() if isinstance(value, LayoutItem)]
    for name in names:
        if names.count(name) > 1:
            raise TypeError(f"{cls.__name__}.{name} hides the item of that name in a base class; give it another")
        if not any(getattr(cls, name) is item for item in items):
            raise TypeError(f"{cls.__name__}.{name} is not in the layout; declare it as `{name}: ClassVar = ...`")


def _check_size_items(cls: type, items: list[LayoutItem], fields: dict[str, LayoutField]) -> None:
    """Raise TypeError if a `Count`, `Bits` or `Size` lacks a later field that it requires."""
    for index, item in enumerate(items):
        if isinstance(item, Count | Bits | Size) and fields.get(item.field) not in items[index:]:
            raise TypeError(f"{cls.__name__} measures {item.field}, and has no later field of that name")
        if isinstance(item, Bits) and UNUSED_BITS not in fields:
            raise TypeError(f"{cls.__name__} counts bits, so it needs a later field `{UNUSED_BITS}: U8 = 0`")


def _check_unbounded_fields(cls: type, items: list[LayoutItem]) -> None:
    """Raise TypeError if a field that consumes all remaining bytes is followed by another in the same version."""
    for field, next_field in pairwise(item for item in items if isinstance(item, LayoutField)):
        if not _is_unbounded_field(field, items):
            continue
        if any(field.is_in_version(version) and next_field.is_in_version(version) for version in _VERSIONS):
            raise TypeError(
                f"{cls.__name__}.{field.name} would take the bytes of {next_field.name}; {_MISSING_COUNT_HINT}"
            )


def _is_unbounded_field(field: LayoutField, items: list[LayoutItem]) -> bool:
    return _is_unbounded_type(field.field_type) and not (field.extent or _find_size_items(field.name, items))


def _is_unbounded_type(field_type: FieldType) -> bool:
    """Return whether decoding `field_type` consumes all the remaining bytes of the enclosing record."""
    if isinstance(field_type, RecordLayout):
        if field_type.has_trusted_length:
            return False
        return any(_is_unbounded_field(field, field_type.items) for field in field_type.fields.values())
    return isinstance(field_type, Bytes) and field_type.size is None


def _find_size_items(field_name: str, items: list[LayoutItem]) -> list[LayoutItem]:
    return [item for item in items if isinstance(item, Count | Bits | Size) and item.field == field_name]


def _build_field(struct_field: msgspec.structs.FieldInfo, hint: Any, earlier_items: list[LayoutItem]) -> LayoutField:
    _, metadata = _unwrap_annotation(hint)
    size_items = _find_size_items(struct_field.name, earlier_items)
    before = _find_instance(metadata, Before)
    default = struct_field.default
    if struct_field.default_factory is not msgspec.NODEFAULT:
        default = struct_field.default_factory()
    field = LayoutField(
        struct_field.name,
        field_type=resolve_field_type(hint),
        default=default,
        versions=_find_instance(metadata, Versions) or Versions(),
        before=(before.version, resolve_field_type(before.number)) if before else None,
        when=_find_instance(metadata, When),
        extent=_find_instance(metadata, Items) or _find_instance(metadata, Share) or _find_instance(metadata, UntilEnd),
        size=_find_instance(size_items, Size),
    )
    if isinstance(field.field_type, ListType) and not (size_items or field.extent):
        raise TypeError(f'a list needs its count before it: `_count: ClassVar = Count("{field.name}", U16)`')
    if isinstance(field.field_type, ListType) and _is_unbounded_type(field.field_type.item_type):
        raise TypeError(f"the first item would take the bytes of all; {_MISSING_COUNT_HINT}")
    if field.default is None and not field.when:
        raise TypeError("a field that may be None needs a flag that says so: `Annotated[U16 | None, When(0)]`")
    if field.when and not _find_instance(earlier_items, Flags):
        raise TypeError("an optional field needs flags before it: `_flags: ClassVar = Flags(U8)`")
    return field


def resolve_field_type(hint: Any) -> FieldType:
    """Return the FieldType that the annotation `hint` declares. Raise TypeError if it has no wire format."""
    base, metadata = _unwrap_annotation(hint)
    arguments = get_args(base)
    origin = get_origin(base)
    field_type = next((entry for entry in reversed(metadata) if isinstance(entry, FieldType)), None)
    if field_type:
        labels = _find_instance(metadata, Labels)
        if labels and isinstance(field_type, IntegerType):
            return IntegerType(field_type.code, labels.enumeration, labels.members)
        return field_type
    if base is bytes:
        return Bytes()
    if origin is list:
        return ListType(resolve_field_type(arguments[0]))
    if origin is tuple and len(set(arguments)) == 1:
        element_type = resolve_field_type(arguments[0])
        if isinstance(element_type, NumberType):
            return VectorType(element_type, len(arguments))
    if origin in (Union, UnionType):
        return _build_union(arguments, metadata)
    if isinstance(base, type) and issubclass(base, msgspec.Struct):
        return get_layout(base)
    name = getattr(base, "__name__", base)
    raise TypeError(f"{name} has no size on the wire; use U8, I32, F32, Vector3, Marking, bytes, a record or the like")


def _build_union(member_classes: tuple[Any, ...], metadata: list[Any]) -> UnionFieldType:
    """Return the union of `member_classes`. Raise TypeError if tags select the member and two are equal."""
    records = [get_layout(member) for member in member_classes if member is not bytes]
    selector = _find_instance(metadata, Selected) or _find_instance(metadata, Chosen)
    union = UnionFieldType(records, bytes in member_classes, selector)
    if selector:
        return union
    for version in _VERSIONS:
        for first, second in combinations(union.get_members(version), 2):
            if first.tag and second.tag and first.tag.value == second.tag.value:
                raise TypeError(f"{first.cls.__name__} and {second.cls.__name__} have the same Tag; give each its own")
    return union


def _unwrap_annotation(hint: Any) -> tuple[Any, list[Any]]:
    """Return the type in `hint` without `Annotated` or `| None`, and the `Annotated` metadata, innermost first."""
    arguments = get_args(hint)
    if get_origin(hint) is Annotated:
        base, metadata = _unwrap_annotation(arguments[0])
        return base, [*metadata, *arguments[1:]]
    if len(arguments) == 2 and arguments[1] is NoneType:
        return _unwrap_annotation(arguments[0])
    return hint, []


def _find_instance(candidates: list[Any], cls: type[T]) -> T | None:
    return next((candidate for candidate in candidates if isinstance(candidate, cls)), None)
