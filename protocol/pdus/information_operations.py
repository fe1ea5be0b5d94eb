"""The information operations family."""

from typing import Annotated, ClassVar

from ..wire import NO_ID, ORIGIN, U8, U16, U32, EntityId, Labels, Pad
from .standard_records import WithRecords

_SimulationSource = Annotated[U16, Labels("IOActionIOSimulationSource")]


class IoActionPdu(WithRecords):
    """Communicates an information operations attack or its effects."""

    pdu_type = 70
    family = 13
    originating_id: EntityId = ORIGIN
    receiving_id: EntityId = NO_ID
    request_id: U32 = 0
    warfare_type: Annotated[U16, Labels("IOActionIOWarfareType")] = 0
    simulation_source: _SimulationSource = 0
    action_type: Annotated[U16, Labels("IOActionIOActionType")] = 0
    action_phase: Annotated[U16, Labels("IOActionIOActionPhase")] = 0
    _pad1: ClassVar = Pad(4)
    attacker_id: EntityId = NO_ID
    target_id: EntityId = NO_ID
    _pad2: ClassVar = Pad(2)


class IoReportPdu(WithRecords):
    """Reports the effects of an information operations attack."""

    pdu_type = 71
    family = 13
    originating_id: EntityId = ORIGIN
    simulation_source: _SimulationSource = 0
    report_type: Annotated[U8, Labels("IOReportIOReportType")] = 0
    _pad1: ClassVar = Pad(1)
    attacker_id: EntityId = NO_ID
    target_id: EntityId = NO_ID
    _pad2: ClassVar = Pad(4)
