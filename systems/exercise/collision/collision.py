"""The Collision system: detects when a local entity touches another, and sends one Collision PDU from each side."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ....components import Entity, Frame, World
from ....components.exercise.damage import Collided
from ....components.exercise.damage_table import DamageTable
from ....protocol import CollisionPdu, EntityId
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations
from ....protocol.wire import ZERO
from ...common.entity_queries import (
    allocate_event_id,
    find_entity,
    find_local_entity,
    gather_entity_columns,
    get_effective_velocities,
    get_received_pdus,
    is_finite_vector,
    to_vector,
)
from ...common.ttl_cache import TtlCache
from ...system import Phase, System
from .broad_phase import BroadPhase, CandidatePairs
from .narrow_phase import MIN_CLOSING_SPEED_MPS, NarrowPhase

_SAME_COLLISION_S = 5.0  # contacts of one pair within this time of each other are one event
_ANSWERED_TTL_S = 120.0
# The broad phase runs once in a period that grows with the entity count, between these limits.
_ENTITIES_PER_SECOND = 100_000
_MIN_PERIOD_S = 0.2
_MAX_PERIOD_S = 1.0
_MAX_UNSTAGED_ENTITIES = 5000  # with more entities, the broad phase runs one stage in each frame
_STAGE_COUNT = 8


class _CollisionReport(NamedTuple):
    entity: Entity
    other_id: EntityId
    event_id: EntityId
    other_velocity: Floats


class Collision(System):
    """Detects the collisions of local entities, and answers the Collision PDUs of other nodes.

    For each local entity involved it sends a Collision PDU and emits `Collided`. `table` gives radii and masses.
    """

    phase = Phase.PREDICT  # by then, remote entities are extrapolated to the frame's time, as local ones are

    def __init__(self, table: DamageTable | None = None) -> None:
        self._table = table or DamageTable.load_default()
        self._reported_pairs = TtlCache[bool](_SAME_COLLISION_S)
        self._answered_events = TtlCache[bool](_ANSWERED_TTL_S)
        self._broad_phase = BroadPhase(self._table)
        self._broad_phase_stages: Generator[None, None, CandidatePairs] | None = None
        self._broad_phase_due_at = -math.inf
        self._narrow_phase: NarrowPhase | None = None
        self._is_staged = False
        self._pending_reports: list[_CollisionReport] = []

    def process(self, frame: Frame) -> None:
        """Answer received Collision PDUs, report new contacts, and advance the broad phase."""
        if not len(frame.world.local):
            return
        if not frame.inbox.is_empty:
            for pdu in get_received_pdus(frame, CollisionPdu):
                self._reply_to_collision(frame, pdu)
        if self._narrow_phase:
            contacts = self._narrow_phase.find_new_contacts(frame.dt)
            if contacts:
                self._handle_contacts(frame, contacts)
        if self._pending_reports:
            self._send_reports(frame)
        if self._broad_phase_stages is None and frame.now >= self._broad_phase_due_at and len(frame.world) > 1:
            self._start_broad_phase(frame)
        if self._broad_phase_stages:
            self._advance_broad_phase(frame.world)

    def _start_broad_phase(self, frame: Frame) -> None:
        entity_count = len(frame.world)
        period_s = min(max(entity_count / _ENTITIES_PER_SECOND, _MIN_PERIOD_S), _MAX_PERIOD_S)
        frame_s = max(frame.dt, 1 / frame.settings.rate)
        self._is_staged = entity_count > _MAX_UNSTAGED_ENTITIES and _STAGE_COUNT * frame_s <= period_s
        self._broad_phase_due_at = frame.now + period_s
        frame_count = _STAGE_COUNT if self._is_staged else 1
        self._broad_phase_stages = self._broad_phase.find_candidate_pairs(frame.world, period_s + frame_s * frame_count)

    def _advance_broad_phase(self, world: World) -> None:
        try:
            while self._broad_phase_stages:
                next(self._broad_phase_stages)
                if self._is_staged:
                    return
        except StopIteration as stop:
            candidates: CandidatePairs = stop.value
            self._broad_phase_stages = None
            self._narrow_phase = NarrowPhase(world, candidates) if len(candidates.first_keys) else None

    def _handle_contacts(self, frame: Frame, contacts: list[tuple[int, int]]) -> None:
        pairs = []
        for first_key, second_key in contacts:
            first = frame.world.find_entity(first_key)
            second = frame.world.find_entity(second_key)
            if first and second:
                pairs.append((first, second))
        columns, order = gather_entity_columns(frame.world, [entity for pair in pairs for entity in pair])
        pair_velocities = get_effective_velocities(columns).T[order].reshape(-1, 2, 3)
        for (first, second), velocities in zip(pairs, pair_velocities, strict=True):
            self._handle_contact(frame, first, second, velocities)

    def _handle_contact(self, frame: Frame, first: Entity, second: Entity, velocities: Floats) -> None:
        """Queue a report for each local entity of a pair, unless it has reported this collision already."""
        sides = [(first, second, velocities[1])]
        if second.local:
            sides.append((second, first, velocities[0]))
        unreported_sides = [
            (entity, other, other_velocity)
            for entity, other, other_velocity in sides
            if not self._reported_pairs.get((entity.id, other.id), frame.now)
        ]
        if unreported_sides:
            # A position correction also moves a remote entity, and that is not a collision.
            if math.dist(*velocities) <= MIN_CLOSING_SPEED_MPS:
                return
            event_id = allocate_event_id(frame)
            for entity, other, other_velocity in unreported_sides:
                self._queue_report(frame, _CollisionReport(entity, other.id, event_id, other_velocity))
        for entity, other, _ in sides:  # continued contact is one event
            self._reported_pairs.put((entity.id, other.id), True, frame.now)

    def _reply_to_collision(self, frame: Frame, pdu: CollisionPdu) -> None:
        entity = find_local_entity(frame, pdu.colliding_id)
        if entity is None or find_local_entity(frame, pdu.issuing_id):
            return
        pair_key = (entity.id, pdu.issuing_id)
        event_key = (entity.id, pdu.issuing_id, pdu.event_id)
        if not (self._reported_pairs.get(pair_key, frame.now) or self._answered_events.get(event_key, frame.now)):
            other_velocity = np.array(pdu.velocity_ecef_mps if is_finite_vector(pdu.velocity_ecef_mps) else ZERO)
            self._queue_report(frame, _CollisionReport(entity, pdu.issuing_id, pdu.event_id, other_velocity))
        self._mark_answered(frame, *event_key)

    def _queue_report(self, frame: Frame, report: _CollisionReport) -> None:
        self._pending_reports.append(report)
        self._reported_pairs.put((report.entity.id, report.other_id), True, frame.now)
        self._mark_answered(frame, report.entity.id, report.other_id, report.event_id)

    def _send_reports(self, frame: Frame) -> None:
        """Send a Collision PDU and emit `Collided` for each pending report."""
        table = self._table
        reports = self._pending_reports
        self._pending_reports = []
        own_columns, _ = gather_entity_columns(frame.world, [report.entity for report in reports])
        # The local entity substitutes for an unknown one, which makes the contact location zero.
        others = [find_entity(frame, report.other_id) or report.entity for report in reports]
        other_columns, order = gather_entity_columns(frame.world, others)
        own_radii_m = table.get_radii_m(own_columns.type)
        other_radii_m = table.get_radii_m(other_columns.type)[order]
        separations = own_columns.location_ecef_m - other_columns.location_ecef_m[:, order]
        contact_offsets = separations * other_radii_m / (own_radii_m + other_radii_m + 1e-30)
        contact_locations = rotations.rotate_inverse(other_columns.attitude[:, order], contact_offsets)
        target_indices = table.find_target_indices(own_columns.type)
        velocities = get_effective_velocities(own_columns)
        for report, target_index, velocity, contact_location in zip(
            reports, target_indices, velocities.T, contact_locations.T, strict=True
        ):
            pdu = CollisionPdu(
                issuing_id=report.entity.id,
                colliding_id=report.other_id,
                event_id=report.event_id,
                velocity_ecef_mps=to_vector(velocity),
                mass_kg=table.target[target_index].mass_kg,
                location_on_entity_m=to_vector(contact_location),
            )
            frame.send(pdu)
            frame.emit(Collided(report.entity, report.other_id, pdu, math.dist(velocity, report.other_velocity)))

    def _mark_answered(self, frame: Frame, own_id: EntityId, other_id: EntityId, event_id: EntityId) -> None:
        """Record an event, so that a very late PDU about it is not answered. Some senders leave all event ids at 0."""
        if event_id.number:
            self._answered_events.put((own_id, other_id, event_id), True, frame.now)
