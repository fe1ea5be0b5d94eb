"""The Warfare system: carries out `Shoot` orders, and emits one event for each Fire and Detonation in the exercise."""

from typing import NamedTuple

import numpy as np

from ....components import Frame
from ....components.exercise.damage_table import DamageTable
from ....components.exercise.ground import Ground
from ....components.exercise.warfare import IMPACT_RESULTS, Detonated, DetonationResult, Fired, Shoot, to_entity_type
from ....protocol import DetonationPdu, FirePdu, MunitionDescriptor
from ....protocol.wire import NO_ID
from ...common.entity_queries import allocate_event_id, find_entity, to_vector
from ...system import System
from .event_receiver import WarfareEventReceiver
from .rounds import Burst, Round
from .trajectory_dispatcher import TrajectoryDispatcher


class FiredRound(NamedTuple):
    """A round in flight, and the Fire PDU that announced it."""

    round: Round
    fire: FirePdu


class Warfare(System):
    """Fires rounds, simulates their flight, and sends their Fire and Detonation PDUs.

    A subclass that decides its own outcomes calls `fire` and `detonate`, and overrides `arrive`. `table` replaces the
    default damage table, and `ground` the world's terrain.
    """

    def __init__(self, table: DamageTable | None = None, ground: Ground | None = None) -> None:
        self._trajectories = TrajectoryDispatcher(table or DamageTable.load_default(), ground)
        self._in_flight: dict[Round, FirePdu] = {}
        self._event_receiver = WarfareEventReceiver()

    def process(self, frame: Frame) -> None:
        """Emit the received events, fire the frame's `Shoot` orders, and advance the rounds in flight."""
        self._event_receiver.emit_received_events(frame)
        if self._in_flight:
            self._advance_timers(frame)
        orders = frame.events(Shoot)
        if orders:
            self.fire_all(frame, orders)
        if self._in_flight:
            self._advance_due_rounds(frame)

    def _advance_timers(self, frame: Frame) -> None:
        any_frozen = np.count_nonzero(frame.world.local.get_frozen_mask())
        for round in self._in_flight:
            if not (any_frozen and round.is_frozen):
                round.age_s += frame.dt
                round.wait_s -= frame.dt

    def _advance_due_rounds(self, frame: Frame) -> None:
        due_rounds = [round for round in self._in_flight if round.wait_s <= 1e-9]
        if not due_rounds:
            return
        for round, burst in self._trajectories.advance_rounds(frame, due_rounds):
            fire = self._in_flight.get(round)  # an override of `arrive` may have detonated it already
            if fire:
                self.arrive(frame, FiredRound(round, fire), burst)

    def close(self, frame: Frame) -> None:
        """Detonate the rounds in flight with no result, so that no peer waits for a Detonation PDU."""
        for round, fire in list(self._in_flight.items()):
            self.detonate(frame, FiredRound(round, fire), Burst(round.location, DetonationResult.NONE))

    def fire(self, frame: Frame, order: Shoot) -> FiredRound | None:
        """Fire `order` immediately. Return None if its shooter has left, or a target that was its only aim has."""
        return next(iter(self.fire_all(frame, [order])), None)

    def fire_all(self, frame: Frame, orders: list[Shoot]) -> list[FiredRound]:
        """Fire `orders` as one batch, which costs little more than one order, and return the rounds launched."""
        rounds = self._trajectories.launch_rounds(frame, orders)
        shots = []
        frame.stats.count_ignored("shot_without_shooter_or_target", len(orders) - len(rounds))
        for round in rounds:
            fire = FirePdu(
                exercise=frame.settings.sending_exercise,
                timestamp=frame.timestamp,
                firing_id=round.order.shooter.id,
                target_id=round.target_id,
                munition_id=round.entity.id if round.entity else NO_ID,
                event_id=allocate_event_id(frame),
                location_ecef_m=to_vector(round.muzzle),
                descriptor=_build_descriptor(round.order),
                velocity_ecef_mps=to_vector(round.velocity),
                range_m=round.range_m,
            )
            self._in_flight[round] = fire
            self._send_pdu(frame, fire)
            frame.emit(Fired(fire, round.order))
            shots.append(FiredRound(round, fire))
        return shots

    def arrive(self, frame: Frame, shot: FiredRound, burst: Burst) -> None:
        """Handle the end of a round's flight by detonating it.

        If an override does not detonate the round, this method is called again after the round's `wait_s`.
        """
        self.detonate(frame, shot, burst)

    def detonate(self, frame: Frame, shot: FiredRound, burst: Burst) -> None:
        """Send the Detonation PDU for `burst`, emit `Detonated`, and remove the round and its entity.

        It may be called again for each further burst of one round. The PDU names a target only if the round reached it.
        """
        round, fire = shot
        self._in_flight.pop(round, None)
        burst = _resolve_target(frame, round, burst)
        detonation = DetonationPdu(
            exercise=fire.exercise,
            timestamp=frame.timestamp,
            firing_id=fire.firing_id,
            target_id=burst.target.id if burst.target else NO_ID,
            munition_id=fire.munition_id,
            event_id=fire.event_id,
            velocity_ecef_mps=to_vector(round.velocity),
            location_ecef_m=to_vector(burst.location),
            descriptor=fire.descriptor,
            location_on_target_m=burst.get_location_on_target(),
            result=int(burst.result),
        )
        self._send_pdu(frame, detonation)
        frame.emit(Detonated(detonation, fire, round.order))
        if round.entity and round.entity.alive:
            round.entity.remove()

    def _send_pdu(self, frame: Frame, pdu: FirePdu | DetonationPdu) -> None:
        payload = frame.encode_pdu(pdu)
        frame.outbox.append(payload)
        self._event_receiver.expect_echo(payload, pdu.pdu_type)


def _resolve_target(frame: Frame, round: Round, burst: Burst) -> Burst:
    """Return `burst` with the target that its Detonation may name.

    Some simulators damage a named target by the offset alone, whatever the result and the world location are. So only
    an entity impact or a proximate detonation has a target. An impact with no `burst.target` was decided by the caller,
    and is moved onto the round's own target if that still exists.
    """
    if burst.result == DetonationResult.NEAR_ENTITY:
        return burst
    if burst.result not in IMPACT_RESULTS:
        return Burst(burst.location, burst.result)
    if burst.target is None:
        target = find_entity(frame, round.target_id)
        if target is not None:
            return Burst(target.get_location(), burst.result, target)
    return burst


def _build_descriptor(order: Shoot) -> MunitionDescriptor:
    return MunitionDescriptor(
        to_entity_type(order.munition), order.warhead, order.fuse, order.quantity, order.rate_per_minute
    )
