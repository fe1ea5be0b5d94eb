"""The live entity family, in which a field that is None is not sent. Scales vary, so numbers are not converted."""

from typing import Annotated, ClassVar

from msgspec import field

from ..wire import (
    I8,
    I16,
    NO_TYPE,
    U8,
    U16,
    U32,
    Count,
    EntityType,
    Flags,
    Identifier,
    Marking,
    Pdu,
    Record,
    When,
    empty,
)
from .common import Algorithm, Force
from .parameters import VariableParameter
from .warfare import DetonationResult, Fuse, Warhead

_I16Vector3 = tuple[I16, I16, I16]
_I8Vector3 = tuple[I8, I8, I8]


class LiveAddress(Identifier, frozen=True):
    """A simulation address in the live entity family's short form."""

    site: U8 = 0
    application: U8 = 0


class LiveId(Identifier, frozen=True):
    """An entity id in the live entity family's short form."""

    site: U8 = 0
    application: U8 = 0
    number: U16 = 0


_NO_ID = LiveId()


class LivePosition(Record):
    """A position as an offset from a numbered reference point."""

    reference_point: U16 = 0
    offset: _I16Vector3 = (0, 0, 0)


class LiveDeadReckoning(Record):
    """The dead-reckoning algorithm and parameters of a live entity."""

    algorithm: Algorithm = 0
    acceleration: _I8Vector3 = (0, 0, 0)
    angular_velocity: _I8Vector3 = (0, 0, 0)


class LiveData(Record):
    """The system-specific bytes of a TSPI PDU."""

    _count: ClassVar = Count("data", U8)
    data: bytes = b""


class _LiveEntityBase(Pdu):
    """The base class of the live entity PDUs.

    In this family `status` holds the subprotocol number, in version 6 too.
    """

    family = 11
    since = 6
    status: U8 = 0

    @property
    def subprotocol(self) -> int:
        """The subprotocol number, which is in the header's `status` byte."""
        return self.status


class TspiPdu(_LiveEntityBase):
    """Time Space Position Information: reports a live entity's position and motion.

    The errors are horizontal and vertical, and azimuth, elevation and rotation.
    """

    pdu_type = 46
    entity_id: LiveId = _NO_ID
    _flags: ClassVar = Flags(U8)
    location: LivePosition = field(default_factory=LivePosition)
    velocity: Annotated[_I16Vector3 | None, When(0)] = None
    orientation: Annotated[_I8Vector3 | None, When(1)] = None
    position_error: Annotated[tuple[I16, I16] | None, When(2)] = None
    orientation_error: Annotated[_I16Vector3 | None, When(3)] = None
    dead_reckoning: Annotated[LiveDeadReckoning | None, When(4)] = None
    speed: Annotated[I16 | None, When(5)] = None
    system_specific: Annotated[LiveData | None, When(6)] = None


class AppearancePdu(_LiveEntityBase):
    """Reports a live entity's type, marking and appearance."""

    pdu_type = 47
    entity_id: LiveId = _NO_ID
    _flags: ClassVar = Flags(U8, extended=True)
    force: Annotated[Force | None, When(0)] = None
    entity_type: Annotated[EntityType | None, When(1)] = None
    alt_type: Annotated[EntityType | None, When(2)] = None
    marking: Annotated[Marking | None, When(3)] = None
    capabilities: Annotated[U32 | None, When(4)] = None
    visual_appearance: Annotated[U32 | None, When(5)] = None
    infrared_appearance: Annotated[U32 | None, When(6)] = None
    electromagnetic_appearance: Annotated[U32 | None, When(8)] = None
    audio_appearance: Annotated[U32 | None, When(9)] = None


class ArticulatedPartsPdu(_LiveEntityBase):
    """Reports a live entity's articulated and attached parts."""

    pdu_type = 48
    entity_id: LiveId = _NO_ID
    _count: ClassVar = Count("variable_parameters", U8)
    variable_parameters: list[VariableParameter] = empty()


class _LiveWarfareBase(_LiveEntityBase):
    """The base class of the live entity Fire and Detonation PDUs.

    An omitted address is the firing entity's.
    """

    firing_id: LiveId = _NO_ID
    _flags: ClassVar[Flags]
    target_id: Annotated[LiveId | None, When(0)] = None
    munition_address: Annotated[LiveAddress | None, When(1, 2)] = None
    munition_number: Annotated[U16 | None, When(2)] = None


class LeFirePdu(_LiveWarfareBase):
    """Reports that a live entity fired a weapon."""

    pdu_type = 49
    _flags = Flags(U8)
    event_address: Annotated[LiveAddress | None, When(3)] = None
    event_number: U16 = 0
    location: Annotated[LivePosition | None, When(6)] = None
    munition_type: EntityType = NO_TYPE
    warhead: Annotated[Warhead | None, When(4)] = None
    fuse: Annotated[Fuse | None, When(4)] = None
    quantity: Annotated[U16 | None, When(5)] = None
    rate_per_minute: Annotated[U16 | None, When(5)] = None
    velocity: _I16Vector3 = (0, 0, 0)
    range: U16 = 0


class LeDetonationPdu(_LiveWarfareBase):
    """Reports the detonation or impact of a live entity's munition.

    It has either `location` or `location_on_target`. With neither given, `location` is all zeros.
    """

    pdu_type = 50
    _flags = Flags(U8, extended=True)
    event_address: Annotated[LiveAddress | None, When(3, 9)] = None
    event_number: Annotated[U16 | None, When(9)] = None
    location: Annotated[LivePosition | None, When(unless=6)] = None
    velocity: _I16Vector3 = (0, 0, 0)
    munition_orientation: Annotated[_I16Vector3 | None, When(8)] = None
    munition_type: EntityType = NO_TYPE
    warhead: Annotated[Warhead | None, When(4)] = None
    fuse: Annotated[Fuse | None, When(4)] = None
    quantity: Annotated[U16 | None, When(5)] = None
    rate_per_minute: Annotated[U16 | None, When(5)] = None
    location_on_target: Annotated[_I16Vector3 | None, When(6)] = None
    result: DetonationResult = 0

    def __post_init__(self) -> None:
        if self.location is None and self.location_on_target is None:
            self.location = LivePosition()
