"""Finds senders whose entities keep sending with the deactivated bit set."""

from dataclasses import dataclass
from functools import partial

from ...components import Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array
from ...protocol.bulk.states import EntityStates
from ...systems.remote_entities.deactivation import DeactivationDetector, describe_entities
from .finding_types import FindingType
from .senders import PduOrigins, SenderRegistry


@dataclass(slots=True)
class _Detections:
    """The detected entities of one sender."""

    first_key: int
    first_packet: int
    entity_count: int = 0


class DeactivationCheck:
    """Reports `FindingType.ALWAYS_DEACTIVATED`, whose count is the number of entities."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self._senders = senders
        self._detector = DeactivationDetector(settings)
        self._detections_by_sender: dict[int, _Detections] = {}

    def check_states(self, states: EntityStates, origins: PduOrigins, was_active: Array) -> None:
        """Process a batch. `was_active` is True for each state whose entity's previous state was active."""
        is_deactivated = states.appearance & DEACTIVATED != 0
        if not (len(self._detector) or is_deactivated.any()):
            return
        for row in (~was_active).nonzero()[0].tolist():
            key = states.key.item(row)
            if not is_deactivated.item(row):
                self._detector.record_active(key)
            elif self._detector.record_deactivated(key, states.times.item(row)):
                first_detection = _Detections(key, origins.packet.item(row))
                self._detections_by_sender.setdefault(origins.sender.item(row), first_detection).entity_count += 1

    def report_findings(self) -> None:
        """Add one finding to each sender that has detected entities. Call it once, after the last batch."""
        for sender, detections in self._detections_by_sender.items():
            example = partial(describe_entities, detections.entity_count, detections.first_key)
            self._senders.add_finding(
                FindingType.ALWAYS_DEACTIVATED, sender, detections.first_packet, example, detections.entity_count
            )
