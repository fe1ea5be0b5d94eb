"""Variants of the warfare and damage assessment systems, for shots whose outcome Janus adjudicates."""

from ....components import Frame
from ....components.exercise.damage_table import DamageTable
from ....components.exercise.ground import Ground
from ....components.exercise.warfare import DetonationResult, Shoot
from ....protocol import DetonationPdu
from ....protocol.bulk.keys import to_entity_key
from ...exercise.warfare.assessment import Assessment
from ...exercise.warfare.rounds import Burst, Round
from ...exercise.warfare.warfare import FiredRound, Warfare

MAX_FLIGHT_S = 180.0
_MAX_IN_FLIGHT = 20_000


class JanusWarfare(Warfare):
    """A `Warfare` whose rounds from `launch_rounds` wait for a call of `detonate`, or else time out as duds."""

    def __init__(self, table: DamageTable | None, ground: Ground) -> None:
        super().__init__(table, ground)
        self._pending_rounds: set[Round] = set()

    def launch_rounds(self, frame: Frame, orders: list[Shoot]) -> list[FiredRound]:
        """Fire `orders` and return their rounds. Orders beyond the limit of rounds in flight are rejected."""
        free_capacity = _MAX_IN_FLIGHT - len(self._pending_rounds)
        excess_count = len(orders) - free_capacity
        if excess_count > 0:
            message = f"Janus has more than {_MAX_IN_FLIGHT:,} rounds in flight"
            frame.stats.count_rejected("janus_limit", message, excess_count)
        if not orders or not free_capacity:
            return []
        shots = self.fire_all(frame, orders[:free_capacity])
        self._pending_rounds.update(shot.round for shot in shots)
        return shots

    def detonate(self, frame: Frame, shot: FiredRound, burst: Burst) -> None:
        """Detonate `shot`, which then no longer waits for Janus."""
        self._pending_rounds.discard(shot.round)
        super().detonate(frame, shot, burst)

    def arrive(self, frame: Frame, shot: FiredRound, burst: Burst) -> None:
        """Handle the end of a flight. A pending round waits until `MAX_FLIGHT_S` after launch, and is then a dud."""
        arrived_round = shot.round
        if arrived_round not in self._pending_rounds:
            self.detonate(frame, shot, burst)
        elif arrived_round.age_s < MAX_FLIGHT_S:
            arrived_round.wait_s = MAX_FLIGHT_S - arrived_round.age_s + 1
            if arrived_round.entity and arrived_round.entity.alive:
                arrived_round.entity.remove()
        else:
            self.detonate(frame, shot, Burst(burst.location, DetonationResult.NONE))


class RemoteAssessment(Assessment):
    """Assesses damage only from other nodes' detonations, since Janus adjudicates its own."""

    def can_harm(self, frame: Frame, pdu: DetonationPdu) -> bool:
        """Return whether `pdu` can cause damage and comes from another node."""
        if not super().can_harm(frame, pdu):
            return False
        return not frame.world.is_own_key(to_entity_key(pdu.exercise, pdu.event_id))
