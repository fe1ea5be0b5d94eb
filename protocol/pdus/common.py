"""Records and enumerated types that several families share."""

from typing import Annotated, ClassVar

from .. import enums
from ..wire import F32, I32, NO_ID, ORIGIN, U8, U32, ZERO, EntityId, Labels, Pad, Pdu, Record, Vector3

Force = Annotated[U8, Labels(enums.Force.enumeration, enums.Force.list_by_number())]
Algorithm = Annotated[U8, Labels("DeadReckoningAlgorithm")]
Reliability = Annotated[U8, Labels("RequiredReliabilityService")]


class Clock(Record):
    """A date and time: hours since 1970 in UTC, and the time past the hour in the format of a timestamp."""

    hour: I32 = 0
    time_past_hour: U32 = 0


class Addressed(Pdu):
    """The base class of PDUs from one simulation or entity to another."""

    originating_id: EntityId = ORIGIN
    receiving_id: EntityId = NO_ID


class BeamPattern(Record):
    """The direction, widths and polarization of an antenna's beam."""

    direction_rad: Vector3 = ZERO
    azimuth_beamwidth_rad: F32 = 0.0
    elevation_beamwidth_rad: F32 = 0.0
    reference_system: Annotated[U8, Labels("TransmitterAntennaPatternReferenceSystem")] = 0
    _pad1: ClassVar = Pad(3)
    e_z: F32 = 0.0
    e_x: F32 = 0.0
    phase_rad: F32 = 0.0
    _pad2: ClassVar = Pad(4, since=7)


class BeamSweep(Record):
    """The scan volume of an emitter's or interrogator's beam."""

    azimuth_centre_rad: F32 = 0.0
    azimuth_sweep_rad: F32 = 0.0
    elevation_centre_rad: F32 = 0.0
    elevation_sweep_rad: F32 = 0.0
    sweep_sync_percent: F32 = 0.0
