"""The fast path of JSON input: msgspec validates a line in the form that `to_json` writes against a generated schema.

It accepts a subset of what `RecordLayout.normalize` does, with equal results. The caller passes any other line to that,
which also produces the error messages.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Union

import msgspec
from msgspec import NODEFAULT, UNSET, Meta

from .codegen import CodeBuilder
from .compounds import RECORD_KEY, ListType, UnionFieldType
from .declarations import get_layout
from .field_types import SAFE_FLOAT_LIMIT, Bytes, FieldType, FloatType, IntegerType, VectorType
from .header import VERSIONS, Pdu, VersionType
from .jsonlines import WRAPPER_METADATA_KEYS
from .markings import MarkingType
from .records import IDENTIFIER_CACHE_SIZE, IdentifierLayout, RecordLayout, to_snake_name

_TYPE_NAME = re.compile(rb'"pdu":\s*(\{\s*"pdu":\s*)?"(\w{1,100})"')
_PREFIX_SIZE = 40
_MAX_PREFIX_COUNT = 1024
_MAX_CONSTRAINT = 2**63 - 1  # msgspec's limit for the bounds of an integer
_Wrapper = msgspec.defstruct(
    "Wrapper",
    [("pdu", msgspec.Raw), *((key, Any, None) for key in WRAPPER_METADATA_KEYS)],
    forbid_unknown_fields=True,
)
_decode_wrapper: Callable[[bytes], Any] = msgspec.json.Decoder(_Wrapper).decode
_Decoder = tuple[Callable[[Any], Any], Callable[[Any], Any]]  # from JSON to a struct, and from that to a PDU


class Schema(NamedTuple):
    """The type that msgspec decodes a value as, and the function, if any, that converts that to the field's value."""

    annotation: Any
    convert: Callable[[Any], Any] | None = None


class TypedJsonDecoder:
    """Decodes lines whose `pdu` key has the exact name of a class that was added."""

    def __init__(self) -> None:
        self._classes_by_name: dict[bytes, type[Pdu]] = {}
        self._decoders_by_prefix: dict[bytes, _Decoder] = {}

    def add_class(self, cls: type[Pdu]) -> None:
        """Decode the lines that name `cls`. Its schema is built on first use."""
        self._classes_by_name[to_snake_name(cls).encode()] = cls

    def try_decode(self, line: bytes | str) -> Pdu | None:
        """Return the PDU of `line`, or None if the line is invalid or in another form."""
        try:
            data = line.encode() if isinstance(line, str) else line
            # `to_json` writes the type first, so a line's prefix selects its decoder with no search.
            decoder = self._decoders_by_prefix.get(data[:_PREFIX_SIZE])
            if decoder is None:
                return self._find_decoder_and_decode(data)
            decode, convert = decoder
            pdu: Pdu = convert(decode(data))
        except (KeyError, TypeError, ValueError, msgspec.MsgspecError, RecursionError):
            return None
        return pdu

    def _find_decoder_and_decode(self, data: bytes) -> Pdu | None:
        match = _TYPE_NAME.search(data)
        if match is None:
            return None
        decode, convert = _compile_decoder(self._classes_by_name[match[2]])
        is_wrapped = match[1] is not None
        pdu: Pdu = convert(decode(_decode_wrapper(data).pdu if is_wrapped else data))
        if not is_wrapped and match.end() <= _PREFIX_SIZE and len(self._decoders_by_prefix) < _MAX_PREFIX_COUNT:
            self._decoders_by_prefix[data[:_PREFIX_SIZE]] = (decode, convert)
        return pdu


@cache
def _compile_decoder(cls: type[Pdu]) -> _Decoder:
    layout = get_layout(cls)
    type_fields = [("pdu", Literal[layout.name]), ("pdu_type", Literal[cls.pdu_type], cls.pdu_type)]
    annotation, convert = _build_record_schema(layout, type_fields)
    return msgspec.json.Decoder(annotation).decode, convert


def build_schema(field_type: FieldType) -> Schema:
    """Return the schema of `field_type`. The tests are for exact types, since a subclass may override `normalize`."""
    if type(field_type) is VersionType:
        return Schema(Literal[VERSIONS])
    if type(field_type) is IntegerType and field_type.max_value <= _MAX_CONSTRAINT:
        return Schema(Annotated[int, Meta(ge=field_type.min_value, le=field_type.max_value)])
    if type(field_type) is FloatType:
        return Schema(Annotated[float, Meta(gt=-SAFE_FLOAT_LIMIT, lt=SAFE_FLOAT_LIMIT)])
    if type(field_type) is VectorType:
        element = build_schema(field_type.element_type)
        if element.convert is None:
            return Schema(_build_tuple_annotation([element] * field_type.length))
    if type(field_type) is IdentifierLayout:
        return _build_identifier_schema(field_type)
    if type(field_type) is RecordLayout:
        return Schema(*_build_record_schema(field_type, []))
    if type(field_type) is ListType:
        return _build_list_schema(field_type)
    if type(field_type) is UnionFieldType:
        return _build_union_schema(field_type)
    if type(field_type) is MarkingType or (type(field_type) is Bytes and field_type.size is not None):
        return _build_cached_text_schema(field_type)
    return _build_untyped_schema(field_type)


def _build_tuple_annotation(elements: list[Schema]) -> Any:
    return tuple.__class_getitem__(tuple(element.annotation for element in elements))


def _build_untyped_schema(field_type: FieldType) -> Schema:
    """Return a schema that passes any value but null, which means the default, to `normalize`."""
    return Schema(str | int | float | bool | list | dict, lambda value: field_type.normalize(value, ""))


def _build_cached_text_schema(field_type: FieldType) -> Schema:
    """Return the schema of short text that usually repeats. A merged value, which is no plain `str`, is not cached."""
    normalize_cached = lru_cache(maxsize=IDENTIFIER_CACHE_SIZE)(field_type.normalize)
    return Schema(str, lambda text: (normalize_cached if type(text) is str else field_type.normalize)(text, ""))


@cache
def _build_identifier_schema(layout: IdentifierLayout) -> Schema:
    part_types = [field.field_type for field in layout.fields.values()]
    parts = list(map(build_schema, part_types))
    if any(part.convert for part in parts) or not all(isinstance(part, IntegerType) for part in part_types):
        return _build_untyped_schema(layout)
    decode_parts = msgspec.json.Decoder(_build_tuple_annotation(parts)).decode
    cls = layout.cls
    separator = cls.separator

    @lru_cache(maxsize=IDENTIFIER_CACHE_SIZE)
    def parse_identifier(text: str) -> Any:
        return cls(*decode_parts(f"[{text.replace(separator, ',')}]"))

    return Schema(str, parse_identifier)


def _build_list_schema(list_type: ListType) -> Schema:
    item_annotation, convert_item = build_schema(list_type.item_type)
    annotation = list.__class_getitem__(item_annotation)
    if convert_item is None:
        return Schema(annotation)
    return Schema(annotation, lambda items: items and [convert_item(item) for item in items])


def _build_union_schema(union: UnionFieldType) -> Schema:
    converters = dict(_build_record_schema(record, [], tag=record.name) for record in union.records)
    if union.allows_bytes:
        converters[str] = lambda text: union.normalize(text, "")
    return Schema(Union[*converters], lambda value: converters[type(value)](value))


def _build_record_schema(
    layout: RecordLayout, extra_fields: list[Any], tag: str | None = None
) -> tuple[type, Callable[[Any], Any]]:
    """Return a struct for the record's JSON keys and `extra_fields`, and a function that converts it to the record."""
    builder = CodeBuilder(layout.cls.__name__, VERSIONS[-1])
    unset = builder.add_constant(UNSET)
    struct_fields = list(extra_fields)
    arguments = []
    for info in msgspec.structs.fields(layout.cls):
        name = info.name
        field_type = layout.fields[name].field_type
        annotation, convert = build_schema(field_type)
        extra_keys = field_type.get_extra_json_keys(name)
        if convert is None:
            has_factory = info.default_factory is not NODEFAULT
            default = msgspec.field(default_factory=info.default_factory) if has_factory else info.default
            struct_fields.append((name, annotation, default))
            arguments.append(f"value.{name}")
            continue
        struct_fields += [(name, annotation, UNSET), *((key, str, UNSET) for key in extra_keys)]
        variable = builder.assign_variable(f"value.{name}")
        for key in extra_keys:
            merge = builder.add_constant(_build_key_merger(field_type, name, key))
            builder.emit_line(f"if value.{key} is not {unset}: {variable} = {merge}({variable}, value.{key})")
        builder.emit_line(f"if {variable} is not {unset}: {variable} = {builder.add_constant(convert)}({variable})")
        if info.default_factory is not NODEFAULT:
            builder.emit_line(f"else: {variable} = {builder.add_constant(info.default_factory)}()")
        elif info.default is not NODEFAULT:
            builder.emit_line(f"else: {variable} = {builder.add_constant(info.default)}")
        else:
            builder.emit_line("else: raise TypeError")
        arguments.append(variable)
    builder.emit_line(f"return {layout.format_constructor_call(builder, arguments)}")
    tag_field = RECORD_KEY if tag else None
    struct = msgspec.defstruct(
        layout.cls.__name__, struct_fields, kw_only=True, forbid_unknown_fields=True, tag_field=tag_field, tag=tag
    )
    return struct, builder.compile_function("value")


def _build_key_merger(field_type: FieldType, name: str, extra_key: str) -> Callable[[Any, str], Any]:
    """Return a function of the values of the keys `name` and `extra_key`, which returns the field's merged value."""

    def merge_values(value: Any, extra_value: str) -> Any:
        fields = {extra_key: extra_value} if value is UNSET else {name: value, extra_key: extra_value}
        field_type.from_json(name, fields, "")
        return fields[name]

    return merge_values
