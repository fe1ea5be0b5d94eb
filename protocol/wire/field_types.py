"""The types of scalar, vector and bytes fields: how each is decoded, encoded, validated and converted to JSON."""

import math
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, get_args

from .codegen import SKIPPED_VALUE, CodeBuilder, DecoderBuilder, EncoderBuilder, get_code_size
from .enumerations import value_of
from .errors import make_encode_error

Fields = dict[str, Any]
"""The values of a record, by field name or JSON key."""

SAFE_FLOAT_LIMIT = 3.4e38  # any smaller magnitude fits a float of 32 bits
_AXIS_NAMES = (("x", "y"), ("x", "y", "z"), ("psi", "theta", "phi"))
_DEFAULT_NAN_BITS = "7ff8000000000000"


class FieldType(ABC):
    """The wire format of one value. In each method, `path` is the field's dotted name for error messages."""

    to_builtins: Callable[[Any], Any] | None = None
    """Converts a value to JSON types; None if it needs no conversion."""

    @abstractmethod
    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Emit the code that decodes a value, and return the expression for the value."""

    @abstractmethod
    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Emit the code that encodes the variable `value`. That may raise any exception for an unnormalized value."""

    @abstractmethod
    def normalize(self, value: Any, path: str) -> Any:
        """Convert `value`, from JSON or a caller, to this field's Python type. Raise EncodeError if it is invalid."""

    def get_min_size(self, version: int) -> int:
        """Return the minimum size of a value in DIS `version`, in bytes."""
        return 0

    def get_dtype(self, version: int) -> Any:
        """Return the numpy dtype specification of a value, "" if it has no column, or None if its size varies."""
        return None

    def format_to_builtins(self, builder: CodeBuilder, value: str) -> str:
        """Return an expression that converts the expression `value` as `to_builtins` does."""
        if self.to_builtins is None:
            return value
        return f"{builder.add_constant(self.to_builtins)}({value})"

    def to_json(self, name: str, fields: Fields) -> None:
        """Convert `fields[name]` to its JSON form, in place. Remove it if it is None."""
        if fields[name] is None:
            del fields[name]
        elif self.to_builtins:
            fields[name] = self.to_builtins(fields[name])

    def get_extra_json_keys(self, name: str) -> tuple[str, ...]:
        """Return the keys other than `name` that `to_json` may write."""
        return ()

    def from_json(self, name: str, fields: Fields, path: str) -> None:
        """Merge the extra JSON keys in `fields` into `fields[name]`, in place."""
        return


class Unset(int):
    """An integer default that can be distinguished, by its type, from the same number passed explicitly."""

    __slots__ = ()


class NumberType(FieldType):
    """A big-endian number with the `struct` format character `code`."""

    def __init__(self, code: str) -> None:
        self.code = code

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Add the number to the pending unpack call."""
        return builder.unpack_or_skip(self.code, path)[0]

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Add the number to the current pack call."""
        builder.pack_fixed(self.code, value)

    def get_min_size(self, version: int) -> int:
        """Return the number's fixed size."""
        return get_code_size(self.code)

    def get_dtype(self, version: int) -> Any:
        """Return the big-endian dtype of `code`."""
        return ">" + self.code


class IntegerType(NumberType):
    """An integer. `enumeration` names the SISO enumeration, if any, whose labels are accepted as values.

    `members` is as in `Labels`.
    """

    def __init__(self, code: str, enumeration: str = "", members: tuple[int, ...] = ()) -> None:
        super().__init__(code)
        self.enumeration = enumeration
        self._members = members
        value_count = 1 << (8 * get_code_size(code))
        is_unsigned = code.isupper()
        self.min_value = 0 if is_unsigned else -value_count // 2
        self.max_value = self.min_value + value_count - 1

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Add the integer to the pending unpack call, and return an expression for it or for its member."""
        number = super().emit_read(builder, path)
        return f"{builder.add_constant(self._members)}[{number}]" if self._members else number

    def normalize(self, value: Any, path: str) -> Any:
        """Convert an integral number, decimal or hexadecimal text, or a label to an int, and check its range."""
        number = value if type(value) in (int, Unset) else self._parse_integer(value)
        if number is None or not self.min_value <= number <= self.max_value:
            expected = f"a whole number from {self.min_value} to {self.max_value}"
            if self.enumeration:
                expected += f" or a label of {self.enumeration}"
            raise make_encode_error(path, expected, value)
        return number

    def _parse_integer(self, value: Any) -> int | None:
        if type(value) is str and value.isdecimal() and len(value) <= 20:
            return int(value)
        with suppress(TypeError):
            return int(operator.index(value))
        if isinstance(value, str):
            with suppress(ValueError):
                return int(value, 16 if "x" in value.lower() else 10)
        with suppress(TypeError, ValueError):
            if float(value).is_integer():
                return int(float(value))
        if isinstance(value, str) and self.enumeration:
            with suppress(ValueError):
                return value_of(self.enumeration, value)
        return None


class FloatType(NumberType):
    """An IEEE 754 number of 32 or 64 bits."""

    def normalize(self, value: Any, path: str) -> Any:
        """Convert a number, numeric text or the result of `format_non_finite` to a float, and check its range."""
        if type(value) is float and -SAFE_FLOAT_LIMIT < value < SAFE_FLOAT_LIMIT:
            return value
        try:
            if isinstance(value, str) and value.startswith("NaN:"):
                return struct.unpack(">d", bytes.fromhex(value.removeprefix("NaN:")))[0]
            number = float(value)
            struct.pack(">" + self.code, number)  # raises OverflowError if it is out of range
        except OverflowError:
            limit = "3.4e38" if self.code == "f" else "1.8e308"
            raise make_encode_error(path, f"within ±{limit}", value) from None
        except (TypeError, ValueError, struct.error):
            raise make_encode_error(path, "a number", value) from None
        return number


def format_non_finite(value: float) -> str:
    """Return an infinity or NaN, which JSON lacks, as text that `FloatType.normalize` accepts.

    The text of a non-default NaN includes its bits, because some senders put data in them.
    """
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    bits = struct.pack(">d", value).hex()
    return "NaN" if bits == _DEFAULT_NAN_BITS else f"NaN:{bits}"


def try_to_list(value: Any) -> list[Any] | None:
    """Return the items of an iterable as a list, or None if `value` is a string, a mapping or not iterable."""
    if type(value) is list:
        return value
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        with suppress(TypeError):  # a zero-dimensional array
            return list(value)
    return None


class VectorType(FieldType):
    """A tuple of `length` numbers of `element_type`."""

    def __init__(self, element_type: NumberType, length: int) -> None:
        self.element_type = element_type
        self.length = length

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Add the elements to the pending unpack call, and return a tuple expression."""
        elements = builder.unpack_or_skip(self.element_type.code * self.length, path, self.length)
        return f"({', '.join(elements)},)"

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Add the elements to the current pack call."""
        elements = [builder.make_variable() for _ in range(self.length)]
        builder.emit_line(f"{', '.join(elements)}, = {value}")
        builder.pack_fixed(self.element_type.code * self.length, *elements)

    def normalize(self, value: Any, path: str) -> Any:
        """Convert an iterable, text such as "1, 2, 3", or a dict keyed by axis names to a tuple."""
        items: list[Any] | None
        if isinstance(value, str):
            items = value.strip("[]() ").replace(",", " ").split()
        elif isinstance(value, dict):
            items = _sort_by_axis(value)
        else:
            items = try_to_list(value)
        if items is None or len(items) != self.length:
            raise make_encode_error(path, f"{self.length} numbers", value)
        return tuple(self.element_type.normalize(item, f"{path}[{index}]") for index, item in enumerate(items))

    def get_min_size(self, version: int) -> int:
        """Return the vector's fixed size."""
        return self.element_type.get_min_size(version) * self.length

    def get_dtype(self, version: int) -> Any:
        """Return a subarray dtype."""
        return (self.element_type.get_dtype(version), self.length)


def _sort_by_axis(vector: dict[Any, Any]) -> list[Any] | None:
    """Return the values of `vector` in axis order, or None unless its keys, in any case, are one of `_AXIS_NAMES`."""
    values_by_axis = {str(key).lower(): value for key, value in vector.items()}
    for axes in _AXIS_NAMES:
        if set(axes) == set(values_by_axis):
            return [values_by_axis[axis] for axis in axes]
    return None


class Bytes(FieldType):
    """A field of `size` bytes, or if that is None, of as many as the record's count gives or as remain.

    In JSON it is hexadecimal. With a `text_key`, printable UTF-8 appears as text under that key instead.
    """

    def __init__(self, size: int | None = None, *, text_key: str = "") -> None:
        self.size = size
        self.text_key = text_key

    def to_builtins(self, value: bytes) -> str:
        """Convert to hexadecimal."""
        return value.hex()

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Add fixed-size bytes to the pending unpack call, or emit a bounds-checked slice."""
        if self.size is not None:
            return builder.unpack_or_skip(f"{self.size}s", path)[0]
        size = builder.scopes[-1].get(get_count_key(path))
        if size:
            end = f"offset + {size}"
            problem = f"should hold {{{size}}} bytes, and {{{builder.end} - offset}} remain"
            builder.raise_if(f"{end} > {builder.end}", "bad_count", path, problem)
        else:
            end = builder.end
        if builder.validate_only:
            builder.emit_line(f"offset = {end}")
            return SKIPPED_VALUE
        return builder.assign_variable(f"data[offset:(offset := {end})]")

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Emit a check of the type or size, and append the bytes."""
        if self.size is None:
            builder.emit_line(f"if type({value}) is not bytes: raise TypeError")
            builder.append_bytes(value)
        else:
            builder.emit_line(f"if len({value}) != {self.size}: raise TypeError")
            builder.pack_fixed(f"{self.size}s", value)

    def normalize(self, value: Any, path: str) -> Any:
        """Convert hexadecimal text, a list or tuple of numbers, or a buffer to bytes, and check the size."""
        try:
            if isinstance(value, str):
                data = bytes.fromhex(value.lower().removeprefix("0x").replace(":", " "))
            else:
                data = bytes(value if isinstance(value, list | tuple) else memoryview(value))
        except (TypeError, ValueError):
            data = None
        if data is None or self.size not in (None, len(data)):
            expected = f"{self.size} bytes" if self.size else "bytes"
            raise make_encode_error(path, f"{expected} (in JSON, two hexadecimal digits each)", value)
        return data

    def get_min_size(self, version: int) -> int:
        """Return `size`, or 0 if the size varies."""
        return self.size or 0

    def get_dtype(self, version: int) -> Any:
        """Return a void dtype, or None if the size varies."""
        return self.size and f"V{self.size}"

    def to_json(self, name: str, fields: Fields) -> None:
        """Move printable UTF-8 to `text_key` as text, or convert the bytes to hexadecimal."""
        if self.text_key:
            with suppress(UnicodeDecodeError):
                text = fields[name].decode()
                visible_text = "".join(text.rstrip("\0").split())
                if visible_text and visible_text.isprintable():
                    del fields[name]
                    fields[self.text_key] = text
                    return
        super().to_json(name, fields)

    def get_extra_json_keys(self, name: str) -> tuple[str, ...]:
        """Return `text_key`, if there is one."""
        return (self.text_key,) if self.text_key else ()

    def from_json(self, name: str, fields: Fields, path: str) -> None:
        """Encode the text under `text_key` as UTF-8. Raise EncodeError if it is not text, or `name` is also given."""
        if self.text_key in fields:
            text = fields.pop(self.text_key)
            if name in fields or not isinstance(text, str):
                raise make_encode_error(f"{path}.{self.text_key}", f"text, given in place of {name}", text)
            fields[name] = text.encode()


class Inferred(FieldType):
    """A boolean that takes no bytes. Decoding computes it as `rule(data, offset, end)` from the bytes that remain."""

    def __init__(self, rule: Callable[[bytes, int, int], bool]) -> None:
        self.rule = rule

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Emit the call of `rule`."""
        return builder.assign_variable(f"{builder.add_constant(self.rule)}(data, offset, {builder.end})")

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Emit only a type check."""
        builder.emit_line(f"if type({value}) is not bool: raise TypeError")

    def normalize(self, value: Any, path: str) -> Any:
        """Convert true, false, 1 or 0, or their text, to a bool."""
        text = str(value).lower()
        if text not in ("true", "false", "1", "0"):
            raise make_encode_error(path, "true or false", value)
        return text in ("true", "1")

    def get_dtype(self, version: int) -> Any:
        """Return "", since the field has no column."""
        return ""


def get_count_key(path: str) -> str:
    """Return the key, in its record's scope, of the number of items in the field at `path`."""
    return "count of " + path.rpartition(".")[2]


def get_integer_type(alias: Any) -> IntegerType:
    """Return the IntegerType of an alias such as `U8`. Raise TypeError for anything else."""
    arguments = get_args(alias)
    field_type = arguments[-1] if arguments else None
    if not isinstance(field_type, IntegerType):
        raise TypeError(f"{alias!r} is not one of U8, U16, U32 and U64")
    return field_type


U8 = Annotated[int, IntegerType("B")]
U16 = Annotated[int, IntegerType("H")]
U32 = Annotated[int, IntegerType("I")]
U64 = Annotated[int, IntegerType("Q")]
I8 = Annotated[int, IntegerType("b")]
I16 = Annotated[int, IntegerType("h")]
I32 = Annotated[int, IntegerType("i")]
I64 = Annotated[int, IntegerType("q")]
F32 = Annotated[float, FloatType("f")]
F64 = Annotated[float, FloatType("d")]
Vector2 = tuple[F32, F32]
Vector3 = tuple[F32, F32, F32]
Location = tuple[F64, F64, F64]
ZERO = (0.0, 0.0, 0.0)
