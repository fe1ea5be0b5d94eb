"""The PDU header (`Pdu`), the class of undeclared PDU types (`Unknown`), and the defaults of header fields."""

from copy import copy
from typing import Annotated, Any, ClassVar, TypeVar

from .annotations import Versions
from .codegen import EncoderBuilder
from .errors import EncodeError, make_encode_error
from .field_types import U8, U16, U32, IntegerType, Unset
from .identifiers import ORIGIN, ORIGIN_ADDRESS, EntityId, SimulationAddress
from .items import Length, Pad
from .records import Record

VERSIONS = (4, 5, 6, 7)
HEADER_SIZE = 12


class VersionType(IntegerType):
    """The version field, which is encoded as the version whose layout the encoder uses."""

    def emit_write(self, builder: EncoderBuilder, value: str, path: str) -> None:
        """Append the encoder's version instead of `value`."""
        builder.pack_fixed(self.code, str(builder.version))

    def normalize(self, value: Any, path: str) -> Any:
        """Convert `value` to an int, and check that it is one of `VERSIONS`."""
        number = value if type(value) is Unset else self._parse_integer(value)
        if number not in VERSIONS:
            raise make_encode_error(path, f"from {VERSIONS[0]} to {VERSIONS[-1]}", value)
        return number


class Pdu(Record):
    """The base class of every PDU. A subclass sets `pdu_type` and `family`, and declares its fields in wire order."""

    version: Annotated[int, VersionType("B")] = Unset(7)
    exercise: U8 = Unset(1)
    pdu_type: ClassVar[int] = 0
    family: ClassVar[int] = 0
    timestamp: U32 = Unset(0)
    _length: ClassVar = Length(U16, trusted=False)  # `walk` validates it
    status: Annotated[U8, Versions(since=7, padded=True)] = 0
    _header_padding: ClassVar = Pad(1)

    ambiguous_layout_versions: ClassVar[tuple[int, ...]] = ()
    """The versions, of 6 and 7, in which some senders use the layout of the other."""
    may_exceed_length: ClassVar[bool] = False
    """Whether some senders omit counted data from the header's length, so that a count takes precedence over it."""

    @classmethod
    def correct_data_lengths(cls, data: bytes, start: int, end: int) -> bytes | None:
        """Correct the length fields in a PDU's body, for a type in which some senders count them wrongly.

        `data[start:end]` is one PDU, not yet validated. Return a corrected copy of it, which is decoded instead, or
        None if it has no such error.
        """
        return None


class Unknown(Pdu):
    """A PDU with no declared layout. `body` is all that follows the header."""

    pdu_type: U8 = 0  # type: ignore[misc]
    family: U8 = 0  # type: ignore[misc]
    status: U8 = 0
    body: bytes = b""


P = TypeVar("P", bound=Pdu)


def check_exists_in_version(cls: type[Pdu], version: int) -> None:
    """Raise EncodeError if `cls` was introduced after DIS `version`."""
    if version < cls.since:
        raise EncodeError(f"{cls.__name__} cannot be sent in version {version}: it requires version {cls.since}")


def has_header_defaults(pdu: Pdu) -> bool:
    """Return whether `fill_header_defaults` would change `pdu`."""
    if type(pdu.version) is Unset or type(pdu.exercise) is Unset or type(pdu.timestamp) is Unset:
        return True
    originator = getattr(pdu, "originating_id", None)
    return originator is ORIGIN or originator is ORIGIN_ADDRESS


def fill_header_defaults(pdu: P, *, version: int, exercise: int, timestamp: int, origin: EntityId) -> P:
    """Return a shallow copy of `pdu`, with these values in the header fields and `originating_id` that are unset.

    Raise EncodeError if the PDU's version is unset and its type does not exist in `version`.
    """
    result = copy(pdu)
    if type(pdu.version) is Unset:
        check_exists_in_version(type(pdu), version)
        result.version = version
    if type(pdu.exercise) is Unset:
        result.exercise = exercise
    if type(pdu.timestamp) is Unset:
        result.timestamp = timestamp
    originator = getattr(pdu, "originating_id", None)
    if originator is ORIGIN or originator is ORIGIN_ADDRESS:
        sender = origin if originator is ORIGIN else SimulationAddress(origin.site, origin.application)
        result.originating_id = sender  # type: ignore[attr-defined]
    return result
