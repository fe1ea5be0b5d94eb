"""The field types that contain other values: lists and unions."""

from collections.abc import Mapping
from struct import Struct
from typing import TYPE_CHECKING, Any

from .annotations import Chosen, Selected
from .codegen import (
    SKIPPED_VALUE,
    CodeBuilder,
    DecoderBuilder,
    EncoderBuilder,
    get_code_size,
    get_parameter_names,
    join_path,
)
from .errors import DecodeError, make_encode_error
from .field_types import Bytes, FieldType, get_count_key, try_to_list
from .names import normalize_name

if TYPE_CHECKING:
    from .records import RecordLayout

RECORD_KEY = "record"
"""The JSON key that names the class of a union's member."""
REMAINING_ITEMS_KEY = "remaining items"
"""The scope key of the number of list items still to decode, including the current one."""
_DEFAULT_CONDITION = "True"


class UnknownSizeError(Exception):
    """A record has an unknown type and no length field, so the rest of its PDU cannot be located."""


class ListType(FieldType):
    """A list of values of `item_type`."""

    def __init__(self, item_type: FieldType) -> None:
        self.item_type = item_type

    def to_builtins(self, value: list[Any]) -> list[Any]:
        """Convert each item to JSON types."""
        if self.item_type.to_builtins:
            return list(map(self.item_type.to_builtins, value))
        return value

    def format_to_builtins(self, builder: CodeBuilder, value: str) -> str:
        """Return an expression that makes no call for an empty list, which most are."""
        return f"({super().format_to_builtins(builder, value)} if len({value}) else [])"

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Emit a loop over the list's count, or if it has none, a loop that ends when only zeros remain."""
        items = SKIPPED_VALUE if builder.validate_only else builder.assign_variable("[]")
        index = builder.make_variable()
        count = builder.scopes[-1].get(get_count_key(path))
        if not count:
            builder.emit_line(f"{index} = -1")
            padding_start = builder.assign_variable(f"offset + len(data[offset:{builder.end}].rstrip(b'\\0'))")
            with builder.open_block(f"while offset < {padding_start}"):
                builder.emit_line(f"{index} += 1")
                self._emit_read_item(builder, items, index, path)
            return items
        with builder.open_block(f"if {count}"):
            min_item_size = max(self.item_type.get_min_size(builder.version), 1)
            problem = (
                f"should hold {{{count}}} items of at least {min_item_size} bytes, "
                f"and {{{builder.end} - offset}} bytes remain"
            )
            builder.raise_if(f"offset + {count} * {min_item_size} > {builder.end}", "bad_count", path, problem)
            builder.scopes[-1][REMAINING_ITEMS_KEY] = f"({count} - {index})"
            with builder.open_block(f"for {index} in range({count})"):
                self._emit_read_item(builder, items, index, path)
        return items

    def _emit_read_item(self, builder: DecoderBuilder, items: str, index: str, path: str) -> None:
        builder.indices.append(index)
        item = self.item_type.emit_read(builder, path + "[{}]")
        builder.emit_line("pass" if builder.validate_only else f"{items}.append({item})")
        builder.indices.pop()

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Emit a loop that encodes each item."""
        encoded = builder.assign_variable("b''")
        item = builder.make_variable()
        with builder.open_block(f"if len({value})"):
            index = builder.assign_variable("-1")
            builder.indices.append(index)
            with builder.open_buffered_block(f"for {item} in {value}", f"{encoded} +="):
                builder.emit_line(f"{index} += 1")
                self.item_type.emit_write(builder, item, path + "[{}]")
            builder.indices.pop()
        builder.append_bytes(encoded)

    def normalize(self, value: Any, path: str) -> Any:
        """Convert an iterable to a list of normalized items."""
        items = try_to_list(value)
        if items is None:
            raise make_encode_error(path, "a list", value)
        return [self.item_type.normalize(item, f"{path}[{index}]") for index, item in enumerate(items)]


class UnionFieldType(FieldType):
    """A union of `records`, whose member is selected by `selector`, or if that is None by each record's `Tag`.

    If the selected member does not fit the bytes, decoding falls back to plain bytes if `allows_bytes` is true, or else
    to a last member that has no tag.
    """

    def __init__(self, records: list["RecordLayout"], allows_bytes: bool, selector: Selected | Chosen | None) -> None:
        self.records = records
        self.allows_bytes = allows_bytes
        self.selector = selector
        self._records_by_class = {record.cls: record for record in records}

    def get_members(self, version: int) -> list["RecordLayout"]:
        """Return the records that exist in DIS `version`."""
        return [record for record in self.records if record.since <= version <= record.until]

    def get_min_size(self, version: int) -> int:
        """Return the size of the smallest member."""
        if self.allows_bytes:
            return 0
        return min(record.get_min_size(version) for record in self.get_members(version))

    def get_dtype(self, version: int) -> Any:
        """Return a void dtype if all members have the same fixed size, and otherwise None."""
        sizes = {record.get_dtype(version) and record.get_min_size(version) for record in self.get_members(version)}
        if self.allows_bytes or len(sizes) != 1:
            return None
        size = sizes.pop()
        return f"V{size}" if size else None

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Emit a branch for each member, and then the fallback. With no fallback, the code raises UnknownSizeError."""
        members = self.get_members(builder.version)
        if len(members) == 1 and not self.allows_bytes and not members[0].tag:
            return members[0].emit_read(builder, path)
        cases = self._build_cases(builder, members, path)
        fallback: FieldType | None = None
        if self.allows_bytes:
            fallback = Bytes()
        elif cases[-1][0] == _DEFAULT_CONDITION:
            _, fallback = cases.pop()

        value = builder.assign_variable("None")
        for index, (condition, record) in enumerate(cases):
            keyword = "if" if index == 0 else "elif"
            with builder.open_block(f"{keyword} {condition}"):
                may_not_fit = (
                    self.allows_bytes or record.get_dtype(builder.version) is None or record.has_trusted_length
                )
                if fallback and may_not_fit:
                    self._emit_try_member(builder, record, value, path)
                else:
                    builder.emit_line(f"{value} = {record.emit_read(builder, path)}")
        with builder.open_block(f"if {value} is None"):
            if fallback:
                builder.emit_line(f"{value} = {fallback.emit_read(builder, path)}")
            else:
                builder.emit_line(f"raise {builder.add_constant(UnknownSizeError)}")
        return value

    def _emit_try_member(self, builder: DecoderBuilder, record: "RecordLayout", value: str, path: str) -> None:
        """Emit code that decodes `record` into `value`, or if it does not fit, restores the offset and leaves None."""
        start = builder.assign_variable("offset")
        with builder.open_block("try"):
            builder.emit_line(f"{value} = {record.emit_read(builder, path)}")
            if self.allows_bytes:
                builder.emit_line(f"if offset != {builder.end}: offset, {value} = {start}, None")
        builder.emit_line(f"except {builder.add_constant(DecodeError)}: offset = {start}")

    def _build_cases(
        self, builder: DecoderBuilder, members: list["RecordLayout"], path: str
    ) -> list[tuple[str, "RecordLayout"]]:
        """Return each of `members` with the condition that selects it."""
        if isinstance(self.selector, Chosen):
            selected_class = builder.assign_variable(builder.format_call(self.selector.rule))
            return [(f"{selected_class} is {builder.add_constant(record.cls)}", record) for record in members]
        if isinstance(self.selector, Selected):
            bits = f"{builder.lookup_field(self.selector.field)} & {self.selector.mask}"
            return [(f"{bits} == {self.selector.cases[record.cls]}", record) for record in members]
        tag = self._emit_peek_tag(builder, members[0], path)
        return [(f"{tag} == {record.tag.value}" if record.tag else _DEFAULT_CONDITION, record) for record in members]

    @staticmethod
    def _emit_peek_tag(builder: DecoderBuilder, record: "RecordLayout", path: str) -> str:
        """Emit code that reads a tag laid out as in `record` without advancing the offset, and return its variable."""
        if not record.tag:
            raise TypeError(
                f"{builder.title}.{path}: the records of a union need a `Tag` each, or `Selected` or `Chosen`"
            )
        tag_size = get_code_size(record.tag.code)
        is_truncated = f"offset + {record.tag_offset + tag_size} > {builder.end}"
        problem = f"is cut off: {{{builder.end} - offset}} bytes of the record remain"
        builder.raise_if(is_truncated, "truncated", join_path(path, "record_type"), problem)
        if tag_size == 1:
            return builder.assign_variable(f"data[offset + {record.tag_offset}]")
        unpack = builder.add_constant(Struct(f">{record.tag_offset}x{record.tag.code}").unpack_from)
        return builder.assign_variable(f"{unpack}(data, offset)[0]")

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Emit a branch for each member's class. With `Selected`, the branch also sets the selector's bits."""
        members = self.get_members(builder.version)
        encoded = builder.make_variable()
        actual_class = builder.assign_variable(f"type({value})")
        if isinstance(self.selector, Chosen):
            expected_class = builder.assign_variable(builder.format_call(self.selector.rule))
            field_names = " and ".join(get_parameter_names(self.selector.rule))
            problem = f"must be {{{expected_class}.__name__}} to go with {field_names}, not {{{actual_class}.__name__}}"
            builder.raise_if(f"{actual_class} is not {expected_class}", path, problem)
        for index, record in enumerate(members):
            keyword = "if" if index == 0 else "elif"
            header = f"{keyword} {actual_class} is {builder.add_constant(record.cls)}"
            with builder.open_buffered_block(header, f"{encoded} ="):
                if isinstance(self.selector, Selected) and (len(members) > 1 or self.allows_bytes):
                    field = builder.lookup_field(self.selector.field)
                    builder.emit_line(f"{field} = {field} & {~self.selector.mask} | {self.selector.cases[record.cls]}")
                record.emit_write(builder, value, path)
        if self.allows_bytes:
            builder.emit_line(f"elif {actual_class} is bytes: {encoded} = {value}")
        with builder.open_block("else"):
            problem = f"cannot be kept: version {builder.version} has no {{{actual_class}.__name__}}"
            builder.raise_if("True", path, problem)
        builder.append_bytes(encoded)

    def to_builtins(self, value: Any) -> Any:
        """Convert a record to a dict whose `RECORD_KEY` names its class, or bytes to hexadecimal."""
        if self.allows_bytes and type(value) is bytes:
            return value.hex()
        record = self._records_by_class[type(value)]
        return {RECORD_KEY: record.name, **record.to_builtins(value)}

    def normalize(self, value: Any, path: str) -> Any:
        """Normalize a member record, a mapping of a member's fields, or bytes if they are allowed."""
        record = self._records_by_class.get(type(value))
        if record:
            return record.normalize(value, path)
        if isinstance(value, Mapping):
            return self._normalize_mapping(value, path)
        if self.allows_bytes:
            return Bytes().normalize(value, path)
        raise make_encode_error(path, f"one of {', '.join(record.cls.__name__ for record in self.records)}", value)

    def _normalize_mapping(self, value: Mapping[Any, Any], path: str) -> Any:
        """Build the member that `RECORD_KEY` names, or else the first that has the most keys of `value`."""
        fields = {key: item for key, item in value.items() if normalize_name(str(key)) != RECORD_KEY}
        record_names = [item for key, item in value.items() if key not in fields and item is not None]
        if not record_names:
            best_match = max(self.records, key=lambda record: record.count_known_keys(fields))
            return best_match.normalize(fields, path)
        for record in self.records:
            if normalize_name(record.name) == normalize_name(str(record_names[0])):
                return record.normalize(fields, path)
        valid_names = ", ".join(record.name for record in self.records)
        raise make_encode_error(f"{path}.{RECORD_KEY}", f"one of {valid_names}", record_names[0])
