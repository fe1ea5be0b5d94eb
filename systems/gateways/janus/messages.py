"""The Janus wire format and stream framing: big-endian C structs, each prefixed by its length and message number.

Positions are kilometres from the map's south-west corner, and directions are radians anticlockwise from grid east.

Where Appendix B of the thesis is ambiguous, these choices apply:

- 1053 and 1060 are read with or without C's two bytes of padding, and are written with them.
- The units above hold in every message, although some of its comments say metres, or degrees from north. Speeds are in
  km/h, and heights in metres above the terrain. Times are minutes since GO, except for seconds in 1005.
- Roll and pitch are in radians, right wing down and nose up. They are used if `ORIENT_VALID` is set or either is not 0,
  and otherwise follow from the path. Yaw is sent, but not read.
- 1020 to 1022 have no side, so an object's force is that of its type's row. A ghost whose force is not under `[sides]`
  has side 0.
- `DEAD` and `HULK` are permanently destroyed, `MOUNTED` and `INACTIVE` have no entity, `STOPPED` has no speed, and
  `SUBMERGED` is 20 m deep.
- 1052 has no layout, so a ship's ghost is created by 1050 and updated by 1032.
- Only platforms and life forms within 2,000 km of the zone's meridian are ghosts. One that leaves gets a last update as
  `INACTIVE`.
- 1060 does not move a destroyed object. 1053 moves nothing, since its times and flags are undefined. A plug-in reads it
  with `frame.events(GroundPlan)`, and sends either message with `frame.emit(ToJanus(message))`.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Self, dataclass_transform, get_args

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from ....protocol.arrays import Array

NO_INDEX = -1
PLAN_NODE_COUNT = 50  # in a `GroundPlan`
MAX_MESSAGE_BYTES = 8192  # BUFFERMAX in Appendix B of the thesis

# The bits of the `flags` field.
ORIENT_VALID = 1
SUBMERGED = 2
TARGET_VALID = 4

Short = Annotated[int, ">i2"]
_HEADER = struct.Struct(">ii")
_DEFAULT_DTYPES: dict[object, str] = {int: ">i4", float: ">f4"}
_CLASS_BY_NUMBER: dict[int, type["JanusMessage"]] = {}


class ObjectStatus(IntEnum):
    """The values of the `status` field."""

    HULK = -2
    DEAD = -1
    ON_GROUND = 1
    MOUNTED = 2
    STOPPED = 3
    ALIVE = 4
    INACTIVE = 5
    AIRBORNE = 6


@dataclass_transform()
@dataclass
class JanusMessage:
    """The base of all messages. Each subclass is a dataclass, which unlike a `Struct` can have several bases."""

    number: ClassVar[int]
    dtype: ClassVar[np.dtype[Any]]
    valid_sizes: ClassVar[tuple[int, int]]  # in bytes, without and with C's trailing padding

    def __init_subclass__(cls) -> None:
        dataclass(cls)
        if "number" in vars(cls):
            layout = [("length", ">i4"), ("number", ">i4")]
            for field in fields(cls):
                layout.append((field.name, _DEFAULT_DTYPES.get(field.type) or get_args(field.type)[1]))
            cls.dtype = np.dtype(layout, align=True)
            cls.valid_sizes = (np.dtype(layout).itemsize, cls.dtype.itemsize)
            _CLASS_BY_NUMBER[cls.number] = cls

    @classmethod
    def format_name(cls) -> str:
        """Return the class name and the message number, for log messages."""
        return f"{cls.__name__} ({cls.number})"

    @classmethod
    def decode_many(cls, messages: Sequence[bytes]) -> Array:
        """Decode complete, padded `messages` of this class into a structured array."""
        records = np.frombuffer(bytearray().join(messages), cls.dtype)
        for field in fields(cls):
            if field.type is float:
                column = records[field.name]
                column[np.isnan(column)] = np.nan  # a signalling NaN would cause a warning in every operation on it
        return records

    @classmethod
    def decode(cls, message: bytes) -> Self:
        """Decode one complete, padded message of this class."""
        _, _, *values = cls.decode_many([message]).item()
        return cls(*(value.tolist() if isinstance(value, np.ndarray) else value for value in values))

    @classmethod
    def encode_many(cls, count: int, **columns: ArrayLike) -> bytes:
        """Encode `count` messages from a column or a scalar for each field. Omitted fields are 0."""
        records = np.zeros(count, cls.dtype)
        records["length"] = records.itemsize - 4
        records["number"] = cls.number
        for name, values in columns.items():
            records[name] = values
        return records.tobytes()

    def encode(self) -> bytes:
        """Encode this message, with its header and padding."""
        return self.encode_many(1, **vars(self))


class Handshake(JanusMessage):
    """Janus's first message: the UTM coordinates of its map's south-west corner."""

    number = 1000
    easting_m: int
    northing_m: int


class JanusObjectsSent(JanusMessage):
    """Janus has sent all of its objects."""

    number = 1001


class GhostsSent(JanusMessage):
    """The gateway has sent all of the initial ghosts."""

    number = 1002


class Go(JanusMessage):
    """Starts both clocks at 0."""

    number = 1003


class JanusUpdatesSent(JanusMessage):
    """Janus has sent all updates and shots of one cycle."""

    number = 1004


class GhostUpdatesSent(JanusMessage):
    """The gateway has sent all ghost updates of one cycle. `clock_s` is the time since `Go`."""

    number = 1005
    clock_s: float


class Done(JanusMessage):
    """Ends the session. Either side can send it."""

    number = 1009


# Groups of fields that several messages share. On the wire the last base's fields come first, and the class's own last.


class _IdentityFields(JanusMessage):
    type_index: int
    index: int


class _UpdateFields(JanusMessage):
    index: int
    time_min: float


class _CourseFields(JanusMessage):
    east_km: float
    north_km: float
    heading_rad: float
    speed_kmh: float


class _FlightFields(JanusMessage):
    agl_m: float
    roll_rad: float = 0.0
    pitch_rad: float = 0.0
    yaw_rad: float = 0.0


class _StatusFields(JanusMessage):
    status: Short = ObjectStatus.ALIVE
    flags: Short = 0


class _FirerFields(JanusMessage):
    firer: int


class _TargetFields(_FirerFields):
    target: int


class _RoundFields(JanusMessage):
    munition: int
    sequence: int


class _ShotFields(JanusMessage):
    munition_type: int
    from_east_km: float
    from_north_km: float
    to_east_km: float
    to_north_km: float
    time_min: float


class _GhostFields(_IdentityFields):
    side: int
    mounted: int


class _GroundGhostFields(_GhostFields):
    protected: int


class _GhostPoseFields(JanusMessage):
    east_km: float
    north_km: float
    view_rad: float
    facing_rad: float


class GroundObject(_StatusFields, _CourseFields, _IdentityFields):
    """Registers a Janus land object."""

    number = 1020


class AirObject(_StatusFields, _FlightFields, _CourseFields, _IdentityFields):
    """Registers a Janus aircraft."""

    number = 1021


class WaterObject(GroundObject):
    """Registers a Janus ship or submarine."""

    number = 1022


class GroundUpdate(_StatusFields, _CourseFields, _UpdateFields):
    """The state of a land object or ghost, `time_min` minutes after `Go`."""

    number = 1030


class AirUpdate(_StatusFields, _FlightFields, _CourseFields, _UpdateFields):
    """The state of an aircraft, `time_min` minutes after `Go`."""

    number = 1031


class WaterUpdate(GroundUpdate):
    """The state of a ship or submarine, `time_min` minutes after `Go`."""

    number = 1032


class DirectFire(_StatusFields, _ShotFields, _TargetFields):
    """A shot at the object or ghost `target`."""

    number = 1040


class IndirectFire(_ShotFields, _RoundFields, _FirerFields):
    """A shot at a map position. Its impacts have the same `sequence`."""

    number = 1041


class Impact(_StatusFields, _ShotFields, _RoundFields, _TargetFields):
    """A hit on `target`, with the target's resulting `status`."""

    number = 1042


class ProximityImpact(_ShotFields, _RoundFields, _FirerFields):
    """A detonation that hit no target directly."""

    number = 1043
    close_call: int = 0  # 0 if the round struck the ground


class KillImpact(Impact):
    """An impact that destroyed `target`."""

    number = 1044


class GroundGhost(_GhostPoseFields, _GroundGhostFields):
    """Creates a ghost for a DIS entity that is not an aircraft."""

    number = 1050


class AirGhost(_FlightFields, _GhostPoseFields, _GhostFields):
    """Creates a ghost for a DIS aircraft."""

    number = 1051


class GroundPlan(_IdentityFields):
    """A land object's planned route. The gateway only passes it to and from plug-ins."""

    number = 1053
    sprint: int
    start_node: int
    east_km: Annotated[list[float], (">f4", PLAN_NODE_COUNT)]
    north_km: Annotated[list[float], (">f4", PLAN_NODE_COUNT)]
    times: Annotated[list[int], (">i2", PLAN_NODE_COUNT)]
    flags: Annotated[list[int], ("u1", PLAN_NODE_COUNT)]


class FixPosition(JanusMessage):
    """Corrects an object's position, speed and heading, as of its arrival."""

    number = 1060
    index: int
    east_km: float
    north_km: float
    speed_kmh: float
    view_rad: float
    next_segment: Short = 0


AnyFire = DirectFire | IndirectFire
AnyImpact = Impact | ProximityImpact


class InvalidMessage(Struct):
    """A message that was skipped. `reason` is the suffix of its stats key, and `text` describes it."""

    reason: str
    text: str


class JanusFramingError(ValueError):
    """A length prefix is out of range, so the start of the next message cannot be found."""


class JanusStreamReader:
    """Splits a TCP byte stream into messages. `buffer` holds the bytes of an incomplete message."""

    def __init__(self) -> None:
        self.buffer = b""

    def split_messages(self, data: bytes) -> Iterator[tuple[type[JanusMessage], bytes] | InvalidMessage]:
        """Append `data` to the stream, and yield each complete message as its class and its bytes, padded to decode.

        Yield an `InvalidMessage` for an unknown number or a wrong length. Raise `JanusFramingError` if a length prefix
        is out of range.
        """
        data = self.buffer + data
        offset = 0
        try:
            while len(data) - offset >= 4:
                size = 4 + int.from_bytes(data[offset : offset + 4], signed=True)
                if not _HEADER.size <= size <= MAX_MESSAGE_BYTES:
                    reason = f"a message has the length {size - 4}, not 4 to {MAX_MESSAGE_BYTES - 4}"
                    if 4 <= int.from_bytes(data[offset : offset + 4], "little") < MAX_MESSAGE_BYTES:
                        reason += "; the protocol is big-endian"
                    raise JanusFramingError(reason)
                if len(data) - offset < size:
                    return
                offset += size
                yield _validate_message(data[offset - size : offset])
        finally:
            self.buffer = data[offset:]


def _validate_message(message: bytes) -> tuple[type[JanusMessage], bytes] | InvalidMessage:
    length, number = _HEADER.unpack_from(message)
    message_class = _CLASS_BY_NUMBER.get(number)
    if message_class is None:
        return InvalidMessage("unknown_type", f"a message of the unknown type {number}")
    valid_sizes = message_class.valid_sizes
    if len(message) not in valid_sizes:
        expected = " or ".join(str(size - 4) for size in dict.fromkeys(valid_sizes))
        text = f"{message_class.format_name()} with the length {length} instead of {expected}"
        return InvalidMessage("bad_length", text)
    return message_class, message.ljust(valid_sizes[1], b"\0")
