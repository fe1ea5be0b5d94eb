"""The codec's exceptions: DecodeError for a peer's malformed bytes, and EncodeError for the caller's invalid values."""

DECODE_ERROR_REASONS = ("truncated", "bad_version", "bad_length", "bad_count")
_MAX_REPR_LENGTH = 60


class DecodeError(ValueError):
    """Received bytes are not a valid PDU.

    `reason` is one of `DECODE_ERROR_REASONS`, `pdu` names the PDU's type and `field` is the path of the invalid field.
    `offset` is in bytes from the start of the datagram, and `problem` is the rest of the message.
    """

    def __init__(self, reason: str, pdu: str, field: str, offset: int, problem: str) -> None:
        super().__init__(reason, pdu, field, offset, problem)
        self.reason = reason
        self.pdu = pdu
        self.field = field
        self.offset = offset
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.pdu}: {self.field} at offset {self.offset} {self.problem}"


class EncodeError(ValueError):
    """A value, from Python or from JSON, cannot be encoded. The message names the field."""


def make_encode_error(path: str, expected: str, value: object) -> EncodeError:
    """Return an EncodeError that reads "`path` must be `expected`, not `value`", with a long value truncated."""
    value_text = repr(value)
    if len(value_text) > _MAX_REPR_LENGTH:
        value_text = value_text[: _MAX_REPR_LENGTH - 3] + "..."
    return EncodeError(f"{path} must be {expected}, not {value_text}")
