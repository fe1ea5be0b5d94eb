"""JSON Lines: serializes a PDU as one line of JSON, and parses such a line into a dict of fields."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from .codec import normalize_pdu
from .declarations import get_layout
from .errors import EncodeError, make_encode_error
from .field_types import Fields, Unset, format_non_finite
from .header import Pdu


def _encode_unset(value: Any) -> Any:
    if type(value) is not Unset:
        raise TypeError
    return int(value)


_encode_json = msgspec.json.Encoder(enc_hook=_encode_unset).encode
_NON_PRINTABLE_ASCII = re.compile("[^ -~]")
WRAPPER_METADATA_KEYS = ("packet", "time", "source", "destination")  # beside "pdu", as `dump --times` prints


def to_json(pdu: Pdu) -> bytes:
    """Serialize `pdu` as one line of JSON with no newline. It is all printable ASCII, and so safe on a terminal."""
    try:
        return _format_line(pdu)
    except (AttributeError, KeyError, TypeError):  # a value is not normalized
        return _format_line(normalize_pdu(pdu))


@cache
def _get_json_converter(cls: type[Pdu]) -> Callable[[Pdu], Fields]:
    layout = get_layout(cls)
    # The `pdu_type` of `Unknown` is a field, whose value replaces this placeholder.
    pdu_type = 0 if "pdu_type" in layout.fields else int(cls.pdu_type)
    return layout.compile_json_converter({"pdu": layout.name, "pdu_type": pdu_type})


def to_json_fields(pdu: Pdu) -> Fields:
    """Return the JSON object of a decoded or normalized `pdu` as a dict, in which vectors are still tuples."""
    return _get_json_converter(type(pdu))(pdu)


def encode_json(value: Any) -> bytes:
    """Serialize `value` as JSON, with NaN and infinities as the strings that `format_non_finite` returns."""
    encoded = _encode_json(value)
    if encoded.rfind(b"null") >= 0:  # msgspec encodes NaN and infinities as null; `in` is slower
        return _encode_json(_replace_non_finite(value))
    return encoded


def _format_line(pdu: Pdu) -> bytes:
    line = encode_json(to_json_fields(pdu))
    if not line.isascii() or 0x7F in line:
        line = _NON_PRINTABLE_ASCII.sub(_escape_match, line.decode()).encode()
    return line


def _escape_match(match: re.Match[str]) -> str:
    """Return the JSON escape of the matched character, as a surrogate pair if it needs one."""
    return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return format_non_finite(value)
    return value


def parse_json_fields(line: bytes | str) -> Fields:
    """Parse a JSON `line` into a PDU's fields, removing any `dump --times` wrapper. Raise EncodeError if invalid."""
    try:
        text = line if isinstance(line, str) else bytes(line).decode()
        fields = msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise EncodeError(f"the line is not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    if not isinstance(fields, dict):
        raise make_encode_error("a PDU", 'a JSON object, such as {"pdu": "fire"}', fields)
    inner_fields = fields.get("pdu")
    if isinstance(inner_fields, dict):
        unexpected_keys = fields.keys() - {"pdu", *WRAPPER_METADATA_KEYS}
        if unexpected_keys:
            raise EncodeError(f'{min(unexpected_keys)!r} is beside the PDU, whose fields belong inside "pdu"')
        return inner_fields
    return fields
