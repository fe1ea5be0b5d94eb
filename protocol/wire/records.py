"""A record's layout: its fields and computed items in wire order, which give its decoder, encoder, dtype and JSON."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from msgspec import Struct

from .annotations import Items, Share, UntilEnd, Versions, When
from .codegen import SKIPPED_VALUE, CodeBuilder, DecoderBuilder, EncoderBuilder, WriteOffset, join_path
from .compounds import REMAINING_ITEMS_KEY
from .errors import EncodeError, make_encode_error
from .field_types import Fields, FieldType, get_count_key, try_to_list
from .items import FLAGS_KEY, START_KEY, Align, Flags, LayoutItem, Length, Size, Tag, get_size_key
from .names import format_suggestion, normalize_name

_MAX_ID_PARTS = 3
IDENTIFIER_CACHE_SIZE = 16_384  # traffic repeats the same ids and types many times


class Record(Struct, gc=False):
    """The base class of a declared record. `since` and `until` are the first and last DIS versions that have it."""

    since: ClassVar[int] = 4
    until: ClassVar[int] = 7


@dataclass
class LayoutField(LayoutItem):
    """A layout item that is an attribute of the record, with the annotations that qualify it."""

    name: str
    field_type: FieldType = field(kw_only=True)
    default: Any = None
    versions: Versions = field(default_factory=Versions)
    before: tuple[int, FieldType] | None = None
    """A version, and the field's type in the versions before it."""
    when: When | None = None
    extent: Items | Share | UntilEnd | None = None
    """What determines the number of items or bytes, if no `Count`, `Bits` or `Size` does."""
    size: Size | None = None
    """The earlier item that holds the field's size in bytes."""

    def is_in_version(self, version: int) -> bool:
        """Return whether the field exists in DIS `version`."""
        return self.versions.since <= version <= self.versions.until

    def get_field_type(self, version: int) -> FieldType:
        """Return the field's type in DIS `version`."""
        if self.before:
            change_version, earlier_type = self.before
            if version < change_version:
                return earlier_type
        return self.field_type

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Decode the value into the record's scope. It is the default in other versions, and None if not flagged."""
        path = join_path(path, self.name)
        if not self.is_in_version(builder.version):
            builder.skip_fixed(self.get_min_size(builder.version), path)
            value = "[]" if self.default == [] else builder.add_constant(self.default)
        elif self.when:
            value = builder.assign_variable("None")
            is_flagged = self._format_flag_test(builder.scopes[-1], self.when)
            with builder.open_block(f"if {is_flagged}"), builder.enter_field(self.name):
                builder.emit_line(f"{value} = {self._emit_read_value(builder, path)}")
        else:
            with builder.enter_field(self.name):
                value = self._emit_read_value(builder, path)
        builder.scopes[-1][self.name] = value

    def _emit_read_value(self, builder: DecoderBuilder, path: str) -> str:
        scope = builder.scopes[-1]
        field_type = self.get_field_type(builder.version)
        if isinstance(self.extent, Items):
            scope[get_count_key(path)] = builder.assign_variable(builder.format_call(self.extent.rule))
        elif isinstance(self.extent, Share):
            remaining_items = builder.lookup_field(REMAINING_ITEMS_KEY)
            scope[get_count_key(path)] = builder.assign_variable(f"({builder.end} - offset) // {remaining_items}")
        if not self.size:
            return field_type.emit_read(builder, path)

        size = scope[get_size_key(self.name)]
        outer_end = builder.end
        problem = f"should take {{{size}}} bytes, and {{{outer_end} - offset}} remain"
        builder.raise_if(f"offset + {size} > {outer_end}", "bad_length", path, problem)
        builder.end = builder.assign_variable(f"offset + {size}")
        value = field_type.emit_read(builder, path)
        builder.emit_line(f"offset = {builder.end}")
        builder.end = outer_end
        return value

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Encode the attribute, with checks that it is consistent with the version and the record's flags."""
        path = join_path(path, self.name)
        scope = builder.scopes[-1]
        value = builder.assign_variable(f"{record}.{self.name}")
        scope[self.name] = value
        if not self.is_in_version(builder.version):
            is_set = f"len({value})" if self.default == [] else f"{value} != {builder.add_constant(self.default)}"
            problem = f"cannot be kept: version {builder.version} has no such field, so it must be {self.default!r}"
            if not self.versions.discardable:
                builder.raise_if(is_set, path, problem)
            builder.pack_fixed(f"{self.get_min_size(builder.version)}x")
        elif self.when:
            is_flagged = self._format_flag_test(scope, self.when)
            encoded = builder.assign_variable("b''")
            builder.raise_if(f"{value} is None and {is_flagged}", path, "is needed, with the fields that are given")
            builder.raise_if(f"{value} is not None and not {is_flagged}", path, "cannot go with the other fields given")
            with builder.open_buffered_block(f"if {value} is not None", f"{encoded} ="):
                self._emit_write_value(builder, value, path)
            builder.append_bytes(encoded)
        elif self.size:
            encoded = builder.assign_variable("b''")
            builder.emit_line(f"{scope[get_size_key(self.name)]} = 0")
            with builder.open_buffered_block(f"if {value} != b''", f"{encoded} ="):
                self._emit_write_value(builder, value, path)
            builder.append_bytes(encoded)
        else:
            self._emit_write_value(builder, value, path)

    def _emit_write_value(self, builder: EncoderBuilder, value: str, path: str) -> None:
        start = builder.mark_offset()
        field_type = self.get_field_type(builder.version)
        if isinstance(self.extent, Items):
            count = builder.assign_variable(builder.format_call(self.extent.rule))
            problem = f"must hold {{{count}}} items, to go with the fields before it, not {{len({value})}}"
            builder.raise_if(f"len({value}) != {count}", path, problem)
        if field_type is not self.field_type:
            full_path = builder.format_path(join_path(builder.title, path))
            normalize = builder.add_constant(field_type.normalize)
            value = builder.assign_variable(f"{normalize}({value}, {full_path} + ', in version {builder.version},')")
        field_type.emit_write(builder, value, path)
        if self.size:
            self.size.emit_size(builder, start, path)

    @staticmethod
    def _format_flag_test(scope: dict[str, str], when: When) -> str:
        return f"{scope[FLAGS_KEY]} & {when.mask} == {when.value}"

    def get_min_size(self, version: int) -> int:
        """Return the minimum size of the field's type, or 0 if the field is optional, or absent and not padded."""
        is_always_encoded = not self.when if self.is_in_version(version) else self.versions.padded
        return self.get_field_type(version).get_min_size(version) if is_always_encoded else 0

    def get_dtype(self, version: int) -> Any:
        """Return the dtype of the field's type, "" if `version` lacks the field, or None if it is optional."""
        if not self.is_in_version(version):
            return ""
        return None if self.when else self.get_field_type(version).get_dtype(version)


class RecordLayout(FieldType):
    """The field type of the record class `cls`.

    `items` is everything on the wire, in wire order, and `fields` is every attribute, in the constructor's order.
    `is_positional` is whether the constructor takes all of them as positional arguments.
    """

    def __init__(
        self, cls: type[Any], items: list[LayoutItem], fields: dict[str, LayoutField], is_positional: bool
    ) -> None:
        self.cls = cls
        self.items = items
        self.fields = fields
        self.name = to_snake_name(cls)
        self.since = getattr(cls, "since", Record.since)
        self.until = getattr(cls, "until", Record.until)
        self.tag = next((item for item in items if isinstance(item, Tag)), None)
        self.tag_offset = sum(item.get_min_size(7) for item in items[: items.index(self.tag)]) if self.tag else 0
        self.has_trusted_length = any(isinstance(item, Length) and item.trusted for item in items)
        self._is_positional = is_positional
        self._json_keys: dict[str, str] = {}
        """Each JSON key, by its normalized form."""
        for name, layout_field in fields.items():
            for key in (name, *layout_field.field_type.get_extra_json_keys(name)):
                self._json_keys[normalize_name(key)] = key

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Decode each item in a new scope, and return the constructor call."""
        scope = {}
        if self.has_trusted_length or any(isinstance(item, Align) for item in self.items):
            scope[START_KEY] = builder.mark_offset()
        builder.scopes.append(scope)
        for item in self.items:
            item.emit_read(builder, path)
        for item in self.items:
            item.emit_read_epilogue(builder, path)
        builder.scopes.pop()
        if builder.validate_only:
            return SKIPPED_VALUE
        return self.format_constructor_call(builder, [scope[name] for name in self.fields])

    def format_constructor_call(self, builder: CodeBuilder, arguments: list[str]) -> str:
        """Return an expression that builds the record from `arguments`, an expression for each of `fields`."""
        if not self._is_positional:
            arguments = [f"{name}={argument}" for name, argument in zip(self.fields, arguments, strict=True)]
        return f"{builder.add_constant(self.cls)}({', '.join(arguments)})"

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Compute any flags from the optional fields that are present, and encode each item in a new scope."""
        start = builder.mark_offset()
        builder.scopes.append({})
        if any(isinstance(item, Flags) for item in self.items):
            flag_terms = ["0"]
            for name, layout_field in self.fields.items():
                if layout_field.when:
                    flag_terms.append(f"({value}.{name} is not None and {layout_field.when.value})")
            builder.scopes[-1][FLAGS_KEY] = builder.assign_variable(" | ".join(flag_terms))
        for item in self.items:
            item.emit_write(builder, value, start, path)
        for item in self.items:
            item.emit_write_epilogue(builder, start, path)
        builder.scopes.pop()

    def to_builtins(self, value: Any) -> Any:
        """Convert the record to a dict of JSON types."""
        return self._json_converter(value)

    @cached_property
    def _json_converter(self) -> Callable[[Any], Fields]:
        return self.compile_json_converter({})

    def compile_json_converter(self, leading_items: dict[str, str | int]) -> Callable[[Any], Fields]:
        """Return a function that converts a record to a dict of JSON types, which starts with `leading_items`."""
        builder = CodeBuilder(self.cls.__name__, self.until)
        # Filling a copy of a dict that has all the keys is faster than a dict display.
        template = dict.fromkeys([*leading_items, *self.fields]) | leading_items
        builder.emit_line(f"fields = {builder.add_constant(template)}.copy()")
        for name, layout_field in self.fields.items():
            field_type = layout_field.field_type
            if layout_field.when or field_type.get_extra_json_keys(name):
                builder.emit_line(f"fields[{name!r}] = value.{name}")
                builder.emit_line(f"{builder.add_constant(field_type.to_json)}({name!r}, fields)")
            else:
                builder.emit_line(f"fields[{name!r}] = {field_type.format_to_builtins(builder, f'value.{name}')}")
        builder.emit_line("return fields")
        return builder.compile_function("value")

    def normalize(self, value: Any, path: str) -> Any:
        """Build a new record from a record or a mapping, with each value normalized. None means the default."""
        if isinstance(value, self.cls):
            arguments = {name: getattr(value, name) for name in self.fields}
            arguments = {name: item for name, item in arguments.items() if item is not None or self.fields[name].when}
        elif isinstance(value, Mapping):
            arguments = self._map_keys_to_fields(value, path)
        else:
            raise make_encode_error(path, f"a {self.cls.__name__}, with the fields {', '.join(self.fields)}", value)
        for name, item in arguments.items():
            if item is not None:
                arguments[name] = self.fields[name].field_type.normalize(item, f"{path}.{name}")
        try:
            return self.cls(**arguments)
        except TypeError as error:  # a field with no default is missing
            raise EncodeError(f"{path}: {error}") from None

    def count_known_keys(self, keys: Iterable[Any]) -> int:
        """Return how many of `keys` are JSON keys of this record, ignoring case and punctuation."""
        return sum(normalize_name(str(key)) in self._json_keys for key in keys)

    def _map_keys_to_fields(self, mapping: Mapping[Any, Any], path: str) -> Fields:
        """Return the values in `mapping` by field name. Raise EncodeError for an unknown or duplicate key."""
        arguments: Fields = {}
        for key, item in mapping.items():
            name = key if key in self.fields else self._json_keys.get(normalize_name(str(key)))
            if not name:
                suggestion = format_suggestion(str(key), self._json_keys.values())
                raise EncodeError(f"{path} has no field {key!r}; {suggestion}")
            if name in arguments:
                raise EncodeError(f"{path}.{name} is given twice")
            if item is not None:
                arguments[name] = item
        for name, layout_field in self.fields.items():
            layout_field.field_type.from_json(name, arguments, path)
        return arguments

    def get_min_size(self, version: int) -> int:
        """Return the sum of the items' minimum sizes."""
        return sum(item.get_min_size(version) for item in self.items)

    def get_dtype_spec(self, version: int) -> tuple[dict[str, Any], bool]:
        """Return the numpy dtype specification of the leading fixed-size items, and whether those are all the items."""
        spec: dict[str, Any] = {"names": [], "formats": [], "offsets": [], "itemsize": 0}
        for item in self.items:
            dtype = item.get_dtype(version)
            if dtype is None:
                return spec, False
            if dtype:
                spec["names"].append(item.name)
                spec["formats"].append(dtype)
                spec["offsets"].append(spec["itemsize"])
            spec["itemsize"] += item.get_min_size(version)
        return spec, True

    def get_dtype(self, version: int) -> Any:
        """Return a structured dtype, or None if the size of any item varies."""
        spec, is_fixed_size = self.get_dtype_spec(version)
        return spec if is_fixed_size else None


class IdentifierLayout(RecordLayout):
    """The layout of an `Identifier`: a few integers whose text form is one string, such as `1:2:3`."""

    def to_builtins(self, value: Any) -> Any:
        """Convert to the text form. Raise TypeError if `value` is not normalized."""
        if type(value) is not self.cls:
            raise TypeError
        return str(value)

    def format_to_builtins(self, builder: CodeBuilder, value: str) -> str:
        """Return a cached conversion for an entity type. Ids are too many, and too quick to format, to gain by one."""
        if len(self.fields) <= _MAX_ID_PARTS:
            return super().format_to_builtins(builder, value)

        @lru_cache(maxsize=IDENTIFIER_CACHE_SIZE, typed=True)
        def format_text(identifier: Any) -> Any:
            if any(type(part) is not int for part in identifier):  # 1.0 has the same cache key as 1
                raise TypeError
            return self.to_builtins(identifier)

        return f"{builder.add_constant(format_text)}({value})"

    def normalize(self, value: Any, path: str) -> Any:
        """Do as `normalize_uncached`, with the results for strings cached."""
        if type(value) is str:
            return _normalize_text_cached(self, value, path)
        return self.normalize_uncached(value, path)

    def normalize_uncached(self, value: Any, path: str) -> Any:
        """Convert an identifier, a mapping, an iterable, the text form, or a name if the class has `from_name`."""
        if isinstance(value, self.cls | Mapping):
            normalized = super().normalize(value, path)
            # Return a valid identifier itself, since `fill_header_defaults` compares `ORIGIN` by identity.
            if normalized == value and all(type(part) is int for part in value):
                return value
            return normalized
        if isinstance(value, str) and not re.fullmatch(r"[\d\s.:,+-]*", value) and hasattr(self.cls, "from_name"):
            try:
                return self.cls.from_name(value)
            except ValueError as error:
                raise EncodeError(f"{path}: {error}") from None
        parts = re.split(r"\s*[.:,]\s*|\s+", value.strip()) if isinstance(value, str) else try_to_list(value)
        if parts is None or len(parts) != len(self.fields):
            expected = f"{len(self.fields)} numbers, as {self.cls.separator.join(self.fields)}"
            raise make_encode_error(path, expected, value)
        return super().normalize(dict(zip(self.fields, parts, strict=True)), path)

    def get_dtype(self, version: int) -> Any:
        """Return a subarray dtype if all parts have the same type, and otherwise a void dtype."""
        dtypes = {part.get_dtype(version) for part in self.fields.values()}
        if len(dtypes) == 1:
            return (dtypes.pop(), len(self.fields))
        return f"V{self.get_min_size(version)}"


_normalize_text_cached = lru_cache(maxsize=IDENTIFIER_CACHE_SIZE)(IdentifierLayout.normalize_uncached)


def to_snake_name(cls: type) -> str:
    """Return the name of `cls` in snake case, without a final "Pdu": `entity_state` for `EntityStatePdu`."""
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", cls.__name__.removesuffix("Pdu")).lower()
