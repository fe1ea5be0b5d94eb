"""The layout items that the codec computes, as opposed to fields: padding, tags, counts, lengths and flags.

A parameter named `number` is the integer type of the item on the wire, such as `U16`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .codegen import CodeBuilder, DecoderBuilder, EncoderBuilder, WriteOffset, get_code_size, join_path
from .field_types import get_count_key, get_integer_type

# Keys in a record's scope. They contain spaces, so that they cannot collide with field names.
START_KEY = "start of record"
OUTER_END_KEY = "end of enclosing record"
FLAGS_KEY = "flags of record"
_LENGTH_KEY = "length of record"

UNUSED_BITS = "unused_bits"
"""The name of the field that a record with `Bits` must have."""


def get_size_key(name: str) -> str:
    """Return the key, in its record's scope, of the number of bytes in the field `name`."""
    return "size of " + name


class LayoutItem(ABC):
    """One entry of a record's layout.

    In each method, `path` is the record's path, `record` is the variable that holds the record, and `start` is the
    record's position in the output.
    """

    name = ""
    code = ""
    """The `struct` format, if the size is fixed."""

    @abstractmethod
    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Emit the code that decodes the item, and add any values to the record's scope."""

    @abstractmethod
    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Emit the code that encodes the item."""

    def emit_read_epilogue(self, builder: DecoderBuilder, path: str) -> None:
        """Emit any decoding code that must follow the record's last item."""
        return

    def emit_write_epilogue(self, builder: EncoderBuilder, start: WriteOffset, path: str) -> None:
        """Emit any encoding code that must follow the record's last item."""
        return

    def get_min_size(self, version: int) -> int:
        """Return the minimum size of the item in DIS `version`, in bytes."""
        return get_code_size(self.code)

    def get_dtype(self, version: int) -> Any:
        """Return the numpy dtype specification of the item, "" if it has no column, or None if its size varies."""
        return ">" + self.code


class Pad(LayoutItem):
    """Padding of `size` bytes in the DIS versions from `since` on: encoded as zeros, and ignored in decoding."""

    def __init__(self, size: int, *, since: int = 0) -> None:
        self.size = size
        self.since = since

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Skip the padding."""
        builder.skip_fixed(self.get_min_size(builder.version), join_path(path, "padding"))

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append the zeros."""
        builder.pack_fixed(f"{self.get_min_size(builder.version)}x")

    def get_min_size(self, version: int) -> int:
        """Return `size`, or 0 before version `since`."""
        return self.size if version >= self.since else 0

    def get_dtype(self, version: int) -> Any:
        """Return "", since padding has no column."""
        return ""


class Align(LayoutItem):
    """Zeros up to a multiple of `multiple` bytes from the start of the record. A sender may omit them at the very end.

    `before_7` is the multiple before DIS version 7, if that differs. With `past_length`, the zeros are present even if
    the record's `Length` excludes them.
    """

    def __init__(self, multiple: int, *, before_7: int | None = None, past_length: bool = False) -> None:
        self._multiple = multiple
        self._multiple_before_7 = before_7 or multiple
        self.past_length = past_length

    def get_multiple(self, version: int) -> int:
        """Return the alignment in DIS `version`, in bytes."""
        return self._multiple if version >= 7 else self._multiple_before_7

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Skip the padding, but not beyond the end, except at the end of the PDU in an exact decoder."""
        scope = builder.scopes[-1]
        builder.emit_line(f"offset += ({scope[START_KEY]} - offset) % {self.get_multiple(builder.version)}")
        end = scope[OUTER_END_KEY] if self.past_length else builder.end
        if not (builder.exact and end == "end"):
            builder.emit_line(f"if offset > {end}: offset = {end}")

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append the zeros."""
        builder.align(start, self.get_multiple(builder.version))

    def get_dtype(self, version: int) -> Any:
        """Return None, since the size varies."""
        return None


class Constant(LayoutItem):
    """An integer whose `value` is fixed by the class."""

    def __init__(self, number: Any, value: int, name: str) -> None:
        self.code = get_integer_type(number).code
        self.value = value
        self.name = name

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Skip the integer without checking it."""
        builder.skip_fixed(get_code_size(self.code), join_path(path, self.name))

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append `value`."""
        builder.pack_fixed(self.code, str(self.value))


class Tag(Constant):
    """The record type `value` that distinguishes this record from the other members of a union."""

    def __init__(self, number: Any, value: int) -> None:
        super().__init__(number, value, "record_type")


class _SizeItem(LayoutItem):
    """An integer that gives the size of the later field named `field`."""

    def __init__(self, field: str, number: Any) -> None:
        integer_type = get_integer_type(number)
        self.field = field
        self.code = integer_type.code
        self.max_value = integer_type.max_value


class Count(_SizeItem):
    """The number of items in the later list, or of bytes in the later bytes field, named `field`."""

    def __init__(self, field: str, number: Any) -> None:
        super().__init__(field, number)
        self.name = f"{field}_count"

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Unpack the count into the record's scope."""
        [count] = builder.unpack_fixed(self.code, join_path(path, self.name))
        builder.scopes[-1][get_count_key(self.field)] = count

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append the field's length, with a range check."""
        count = builder.assign_variable(f"len({record}.{self.field})")
        problem = f"holds {{{count}}} items, and the maximum is {self.max_value}"
        builder.raise_if(f"{count} > {self.max_value}", join_path(path, self.field), problem)
        builder.pack_fixed(self.code, count)


class Bits(_SizeItem):
    """The number of bits in the later bytes `field`. The record's `unused_bits` are those unused in the last byte."""

    def __init__(self, field: str, number: Any) -> None:
        super().__init__(field, number)
        self.name = f"{field}_bits"

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Unpack the bit count, and add the byte count and `unused_bits` to the record's scope."""
        [bit_count] = builder.unpack_fixed(self.code, join_path(path, self.name))
        byte_count = builder.make_variable()
        builder.defer_line(f"{byte_count} = {bit_count} + 7 >> 3")
        builder.scopes[-1][get_count_key(self.field)] = byte_count
        builder.scopes[-1][UNUSED_BITS] = f"-{bit_count} & 7"

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append the bit count, with range checks of it and of `unused_bits`."""
        unused = builder.assign_variable(f"{record}.{UNUSED_BITS}")
        bit_count = builder.assign_variable(f"len({record}.{self.field}) * 8 - {unused}")
        problem = f"must be 0 to 7, and 0 if {self.field} is empty, not {{{unused}}}"
        builder.raise_if(f"{unused} and ({unused} >> 3 or {bit_count} < 0)", join_path(path, UNUSED_BITS), problem)
        problem = f"holds {{{bit_count}}} bits, and the maximum is {self.max_value}"
        builder.raise_if(f"{bit_count} > {self.max_value}", join_path(path, self.field), problem)
        builder.pack_fixed(self.code, bit_count)


class Size(_SizeItem):
    """The number of bytes in the later `field`, which DIS version 7 pads with zeros to a multiple of `multiple`."""

    def __init__(self, field: str, number: Any, *, multiple: int = 1) -> None:
        super().__init__(field, number)
        self.name = f"{field}_length"
        self.multiple = multiple

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Unpack the size into the record's scope."""
        [size] = builder.unpack_fixed(self.code, join_path(path, self.name))
        builder.scopes[-1][get_size_key(self.field)] = size

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append a variable, which `emit_size` assigns later."""
        size = builder.make_variable()
        builder.scopes[-1][get_size_key(self.field)] = size
        builder.pack_fixed(self.code, size)

    def emit_size(self, builder: EncoderBuilder, start: WriteOffset, path: str) -> None:
        """Pad the field just encoded, whose output begins at `start`, and assign its size, with a range check."""
        if self.multiple > 1 and builder.version >= 7:
            builder.align(start, self.multiple)
        size = builder.scopes[-1][get_size_key(self.field)]
        builder.emit_line(f"{size} = {builder.format_size_since(start)}")
        problem = f"takes {{{size}}} bytes, and the maximum is {self.max_value}"
        builder.raise_if(f"{size} > {self.max_value}", path, problem)


class Length(LayoutItem):
    """The length of the whole record, in units of `bits` bits.

    `without` is the number of bytes that the length excludes, or a function of earlier fields that returns it.
    Decoding ignores a length that is not `trusted`. With `or_zero`, a length too large for `number` is encoded as 0.
    """

    name = "length"

    def __init__(
        self,
        number: Any,
        *,
        bits: int = 8,
        without: int | Callable[..., int] = 0,
        trusted: bool = True,
        or_zero: bool = False,
    ) -> None:
        integer_type = get_integer_type(number)
        self.code = integer_type.code
        self.max_value = integer_type.max_value
        self.bits = bits
        self.without = without
        self.trusted = trusted
        self.or_zero = or_zero

    def _format_excluded_size(self, builder: CodeBuilder) -> str:
        return builder.format_call(self.without) if callable(self.without) else str(self.without)

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Check a trusted length and restrict decoding to it, or skip an untrusted one."""
        path = join_path(path, self.name)
        item_size = get_code_size(self.code)
        if not self.trusted:
            builder.skip_fixed(item_size, path)
            return
        [length] = builder.unpack_fixed(self.code, path)
        scope = builder.scopes[-1]
        start = scope[START_KEY]
        outer_end = builder.end
        excluded_size = self._format_excluded_size(builder)
        end = builder.assign_variable(f"{start} + {excluded_size} + ({length} * {self.bits} + 7 >> 3)")
        problem = f"gives a record of {{{end} - {start}}} bytes, and {{{outer_end} - {start}}} remain"
        builder.raise_if(f"not offset <= {end} <= {outer_end}", "bad_length", path, problem, f"offset - {item_size}")
        scope[OUTER_END_KEY] = outer_end
        builder.end = end

    def emit_read_epilogue(self, builder: DecoderBuilder, path: str) -> None:
        """Check that the items filled a trusted length, and restore the enclosing record's end."""
        if not self.trusted:
            return
        scope = builder.scopes[-1]
        problem = f"leaves {{{builder.end} - offset}} bytes of the record unread"
        builder.raise_if(f"offset < {builder.end}", "bad_length", join_path(path, self.name), problem, scope[START_KEY])
        builder.end = scope[OUTER_END_KEY]

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append a variable, which the epilogue assigns."""
        length = builder.make_variable()
        builder.scopes[-1][_LENGTH_KEY] = length
        builder.pack_fixed(self.code, length)

    def emit_write_epilogue(self, builder: EncoderBuilder, start: WriteOffset, path: str) -> None:
        """Assign the length, with a range check."""
        length = builder.scopes[-1][_LENGTH_KEY]
        expression = builder.format_size_since(start)
        if self.without:
            expression = f"({expression} - {self._format_excluded_size(builder)})"
        if self.bits != 8:
            expression += f" * 8 // {self.bits}"
        builder.emit_line(f"{length} = {expression}")
        if self.or_zero:
            builder.emit_line(f"if {length} > {self.max_value}: {length} = 0")
        else:
            problem = f"would be {{{length}}}, and the maximum is {self.max_value}"
            builder.raise_if(f"{length} > {self.max_value}", join_path(path, self.name), problem)


class Flags(LayoutItem):
    """A bit mask of the record's optional (`When`) fields that are present.

    With `extended`, bit 7 indicates that a second byte follows, which holds bits 8 to 15.
    """

    name = "flags"

    def __init__(self, number: Any, *, extended: bool = False) -> None:
        self.code = get_integer_type(number).code
        self.extended = extended

    def emit_read(self, builder: DecoderBuilder, path: str) -> None:
        """Unpack the flags, with any second byte, into the record's scope."""
        path = join_path(path, self.name)
        [flags] = builder.unpack_fixed(self.code, path)
        builder.scopes[-1][FLAGS_KEY] = flags
        if self.extended:
            with builder.open_block(f"if {flags} & 128"):
                [second_byte] = builder.unpack_fixed("B", path)
                builder.emit_line(f"{flags} |= {second_byte} << 8")

    def emit_write(self, builder: EncoderBuilder, record: str, start: WriteOffset, path: str) -> None:
        """Append the flags, which `RecordLayout.emit_write` has computed."""
        flags = builder.scopes[-1][FLAGS_KEY]
        if self.extended:
            expression = f"bytes([{flags} & 127 | 128, {flags} >> 8] if {flags} > 127 else [{flags}])"
            builder.append_bytes(builder.assign_variable(expression))
        else:
            builder.pack_fixed(self.code, flags)

    def get_dtype(self, version: int) -> Any:
        """Return the integer's dtype, or None for extended flags, whose size varies."""
        return None if self.extended else super().get_dtype(version)
