"""Entity markings: a `str` in Python, and on the wire a character set byte and bytes that need not be text."""

from typing import Annotated, Any, Self

from .codegen import DecoderBuilder, EncoderBuilder
from .errors import make_encode_error
from .field_types import Bytes, Fields, FieldType

ASCII_CHARSET = 1
_NUMERIC_CHARSETS = (2, 3)  # the US Army marking and the digit chevron


class RawMarking(str):
    """A marking that cannot be re-encoded from its text alone. `raw` is the character set byte and then the rest."""

    raw: bytes

    def __new__(cls, raw: bytes) -> Self:
        """Decode the text from `raw`, and keep those bytes."""
        marking = super().__new__(cls, decode_marking(raw))
        marking.raw = bytes(raw)
        return marking

    def __reduce__(self) -> tuple[Any, ...]:
        return RawMarking, (self.raw,)


def decode_marking(raw: bytes) -> str:
    """Return the text of the marking field `raw`, up to the first NUL. It may contain control characters.

    Unprintable bytes in a numeric character set are returned as numbers, such as `1-2-3`.
    """
    if raw[0] in _NUMERIC_CHARSETS:
        body = bytes(raw[1:]).rstrip(b"\0")
        if not (body.isascii() and body.decode().isprintable()):
            return "-".join(map(str, body))
    return str(raw[1:], "latin-1").partition("\0")[0]


def encode_marking(text: str, size: int = 12, path: str = "marking") -> bytes:
    """Return a marking field of `size` bytes: the character set, and then `text` padded with zeros.

    Raise EncodeError, which names `path`, unless `text` is ASCII with no NUL and shorter than `size`, or a RawMarking
    of that size.
    """
    if isinstance(text, RawMarking) and len(text.raw) == size:
        return text.raw
    if not (isinstance(text, str) and len(text) < size and text.isascii() and "\0" not in text):
        raise make_encode_error(path, f"text of 0 to {size - 1} ASCII characters", text)
    return (b"\1" + text.encode()).ljust(size, b"\0")


class MarkingType(FieldType):
    """A marking field of `size` bytes, including the character set byte."""

    def __init__(self, size: int) -> None:
        self.size = size

    def to_builtins(self, value: str) -> str:
        """Convert a RawMarking to a plain `str`."""
        return str(value)

    def emit_read(self, builder: DecoderBuilder, path: str) -> str:
        """Decode plain ASCII as a `str`, and anything else as a RawMarking."""
        charset, body = builder.unpack_or_skip(f"B{self.size - 1}s", path, 2)
        if builder.validate_only:
            return body
        text = builder.make_variable()
        raw_class = builder.add_constant(RawMarking)
        builder.defer_line(f"{text} = {body}.rstrip(b'\\0')")
        is_plain = f"{charset} == {ASCII_CHARSET} and {text}.isascii() and 0 not in {text}"
        builder.defer_line(f"{text} = {text}.decode() if {is_plain} else {raw_class}(bytes([{charset}]) + {body})")
        return text

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Encode plain ASCII inline, and anything else with `encode_marking`."""
        charset = builder.make_variable()
        body = builder.make_variable()
        is_plain = f"type({value}) is str and len({value}) < {self.size} and {value}.isascii() and '\\0' not in {value}"
        builder.emit_line(f"if {is_plain}: {charset}, {body} = {ASCII_CHARSET}, {value}.encode()")
        with builder.open_block("else"):
            raw = builder.assign_variable(f"{builder.add_constant(encode_marking)}({value}, {self.size})")
            builder.emit_line(f"{charset}, {body} = {raw}[0], {raw}[1:]")
        builder.pack_fixed(f"B{self.size - 1}s", charset, body)

    def normalize(self, value: Any, path: str) -> Any:
        """Check that `value` can be encoded. An int is converted to its digits."""
        text = str(value) if type(value) is int else value
        encode_marking(text, self.size, path)
        return text

    def get_min_size(self, version: int) -> int:
        """Return the fixed size."""
        return self.size

    def get_dtype(self, version: int) -> Any:
        """Return a void dtype."""
        return f"V{self.size}"

    def to_json(self, name: str, fields: Fields) -> None:
        """Convert to a plain `str`, and add the bytes of a RawMarking in hexadecimal under `<name>_raw`."""
        if type(fields[name]) is not str:
            if isinstance(fields[name], RawMarking):
                fields[f"{name}_raw"] = fields[name].raw.hex()
            super().to_json(name, fields)

    def get_extra_json_keys(self, name: str) -> tuple[str, ...]:
        """Return the key of the raw bytes."""
        return (f"{name}_raw",)

    def from_json(self, name: str, fields: Fields, path: str) -> None:
        """Restore a RawMarking from `<name>_raw`, unless the text under `name` differs from it."""
        key = f"{name}_raw"
        if key in fields:
            marking = RawMarking(Bytes(self.size).normalize(fields.pop(key), f"{path}.{key}"))
            if fields.get(name, marking) == marking:  # edited text takes precedence
                fields[name] = marking


Marking = Annotated[str, MarkingType(12)]
