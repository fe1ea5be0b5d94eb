"""Translates Janus's shots, at its own objects or at ghosts, into Fire and Detonation PDUs at their scheduled times."""

import heapq
import itertools
import logging
from collections.abc import Hashable

from ....components import Entity, Frame
from ....components.exercise import Damage
from ....components.exercise.damage import set_damage
from ....components.exercise.warfare import DetonationResult, Shoot
from ....protocol.arrays import Floats
from ....protocol.spatial import geodetic_to_ecef
from ...common.ttl_cache import TtlCache
from ...exercise.warfare.rounds import Burst
from ...exercise.warfare.warfare import FiredRound
from ...terrain import Terrain
from . import messages as janus
from .external_adjudication import MAX_FLIGHT_S, JanusWarfare
from .ghosts import GhostRegistry
from .grid import UtmGrid
from .messages import NO_INDEX, DirectFire, Impact, ProximityImpact
from .objects import DEAD_STATUSES, ObjectRegistry
from .type_mapping import MunitionRow, TypeMapping

log = logging.getLogger("disworld")

ShotMessage = janus.AnyFire | janus.AnyImpact

_GENERIC_MUNITION = MunitionRow(index=0, type="2.0.0.0.0.0.0", guided=False)
_SAME_IMPACT_S = 0.25  # a kill this soon after an impact by the same firer on the same target is the same detonation
_MAX_TIME_MIN = 1e6
_MAX_QUEUED_SHOTS = 50_000
_MAX_SHOTS_PER_FRAME = 100
_MAX_HISTORY_PER_KEY = 100
_MAX_WARNINGS = 100


class OutgoingFire:
    """Queues Janus's fire and impact messages, matches each impact to its fire, and executes them when due.

    An impact that names a target is a hit, wherever Janus last saw the target; a miss is 1043. An impact belongs to the
    indirect fire with the same firer, munition and sequence number, or else to the oldest direct fire of that firer and
    munition. An impact with no fire gets a Fire PDU, and a fire with no impact is a dud after three minutes.
    """

    def __init__(
        self,
        type_mapping: TypeMapping,
        grid: UtmGrid,
        terrain: Terrain,
        warfare: JanusWarfare,
        objects: ObjectRegistry,
        ghosts: GhostRegistry,
    ) -> None:
        self._grid = grid
        self._terrain = terrain
        self._warfare = warfare
        self._objects = objects
        self._ghosts = ghosts
        self._munitions = {row.index: row for row in type_mapping.munition}
        self._unknown_munition_indices: set[int] = set()
        # A heap of (due time, is an impact, sequence number, message), so at equal times fires precede impacts.
        self._queue: list[tuple[float, bool, int, ShotMessage]] = []
        self._sequence = itertools.count()
        self._impact_times = TtlCache[list[float]](MAX_FLIGHT_S)  # by match key
        self._launched_rounds = TtlCache[list[FiredRound]](MAX_FLIGHT_S)  # by match key
        self._recent_impacts = TtlCache[bool](_SAME_IMPACT_S)  # by firer and target; false for a kill

    def queue_shot(self, frame: Frame, event: ShotMessage) -> None:
        """Queue `event` until its time. Reject it if its position or time is out of range, or the queue is full."""
        if not (
            self._grid.contains_points(event.to_east_km, event.to_north_km) and abs(event.time_min) < _MAX_TIME_MIN
        ):
            message = f"Janus sent {event.format_name()} with an out-of-range position or time"
            frame.stats.count_rejected("janus_bad_value", message)
            return
        if len(self._queue) >= _MAX_QUEUED_SHOTS:
            frame.stats.count_rejected("janus_limit", f"Janus is more than {_MAX_QUEUED_SHOTS:,} shots ahead")
            return

        due_at = self._objects.start_time + 60 * event.time_min
        is_impact = isinstance(event, janus.AnyImpact)
        heapq.heappush(self._queue, (due_at, is_impact, next(self._sequence), event))
        if is_impact:
            for key in _get_match_keys(event):
                impact_times = self._impact_times.get(key, frame.now) or ()
                pending_times = [time for time in impact_times if time >= frame.now]
                self._impact_times.put(key, [*pending_times[-_MAX_HISTORY_PER_KEY:], due_at], frame.now)

    def execute_due_shots(self, frame: Frame) -> None:
        """Fire and detonate the queued shots that are due, up to a limit for each frame."""
        due_events: list[ShotMessage] = []
        while self._queue and self._queue[0][0] <= frame.now and len(due_events) < _MAX_SHOTS_PER_FRAME:
            due_events.append(heapq.heappop(self._queue)[-1])
        if not due_events:
            return
        self._fire_rounds(frame, [event for event in due_events if isinstance(event, janus.AnyFire)])
        for event in due_events:
            if isinstance(event, janus.AnyImpact):
                self._detonate_round(frame, event)

    def _fire_rounds(self, frame: Frame, fires: list[janus.AnyFire]) -> None:
        """Launch a round for each of `fires`, and record it under its match key."""
        orders = []
        fire_by_order_id = {}
        for fire in fires:
            order = self._build_shoot_order(frame, fire, self._get_flight_s(frame, fire))
            if order:
                orders.append(order)
                fire_by_order_id[id(order)] = fire

        for shot in self._warfare.launch_rounds(frame, orders):
            fire = fire_by_order_id[id(shot.round.order)]
            key = _get_match_keys(fire)[0]
            earlier_shots: list[FiredRound] = []
            if isinstance(fire, DirectFire):
                earlier_shots = self._launched_rounds.get(key, frame.now) or []
            self._launched_rounds.put(key, [*earlier_shots[-_MAX_HISTORY_PER_KEY:], shot], frame.now)

    def _get_flight_s(self, frame: Frame, fire: janus.AnyFire) -> float | None:
        """Return the time until the next impact that matches `fire`, or None if Janus has not sent one yet."""
        impact_times = self._impact_times.get(_get_match_keys(fire)[0], frame.now) or ()
        delays_s = [time - frame.now for time in impact_times if time > frame.now]
        if not delays_s:
            return None
        return min(*delays_s, MAX_FLIGHT_S)

    def _build_shoot_order(self, frame: Frame, event: ShotMessage, flight_s: float | None) -> Shoot | None:
        """Return the order for `event`, or reject it and return None if its firer has no entity."""
        shooter = self._objects.find_entity(event.firer)
        if not shooter:
            message = f"Janus sent {event.format_name()} by {event.firer}, which is not one of its active objects"
            frame.stats.count_rejected("janus_unknown_object", message)
            return None
        munition = self._get_munition_row(event.munition_type)
        target = self._find_target(event)
        aim_point = None if target else self._compute_ground_point(event)
        return Shoot(shooter, munition.type, target, aim_point, guided=munition.guided, flight_s=flight_s)

    def _launch_missing_round(self, frame: Frame, impact: janus.AnyImpact) -> FiredRound | None:
        """Launch a round for an impact that matches no fire, so that its Detonation PDU has a Fire PDU."""
        order = self._build_shoot_order(frame, impact, 0.0)
        shots = self._warfare.launch_rounds(frame, [order] if order else [])
        return shots[0] if shots else None

    def _detonate_round(self, frame: Frame, impact: janus.AnyImpact) -> None:
        """Detonate the round that matches `impact`, and destroy a local target that it reports as dead."""
        target = self._find_target(impact)
        is_kill = isinstance(impact, janus.KillImpact)
        # A kill message may only give the outcome of an impact that has just been detonated.
        is_duplicate = is_kill and self._recent_impacts.get((impact.firer, target), frame.now)
        if not is_duplicate:
            shot = self._match_round(frame, impact) or self._launch_missing_round(frame, impact)
            if shot:
                if target:
                    self._recent_impacts.put((impact.firer, target), not is_kill, frame.now)
                self._warfare.detonate(frame, shot, self._build_burst(impact, target))
        if target and target.local and isinstance(impact, Impact) and impact.status in DEAD_STATUSES:
            set_damage(frame.world, target, Damage.DESTROYED)

    def _build_burst(self, impact: janus.AnyImpact, target: Entity | None) -> Burst:
        if target:
            return Burst(target.get_location(), DetonationResult.ENTITY_IMPACT, target)
        if isinstance(impact, ProximityImpact) and impact.close_call:
            return Burst(self._compute_ground_point(impact), DetonationResult.NEAR_ENTITY)
        return Burst(self._compute_ground_point(impact), DetonationResult.GROUND_IMPACT)

    def _match_round(self, frame: Frame, impact: janus.AnyImpact) -> FiredRound | None:
        """Return the launched round that `impact` belongs to, or None.

        An indirect round can match many impacts. A direct round matches only one: the oldest round aimed at the
        impact's target is chosen, or else the oldest of all.
        """
        indirect_key, direct_key = _get_match_keys(impact)
        indirect_shots = self._launched_rounds.get(indirect_key, frame.now)
        if indirect_shots:
            return indirect_shots[0]
        direct_shots = self._launched_rounds.get(direct_key, frame.now)
        if not direct_shots:
            return None
        target = self._find_target(impact)
        if target:
            for index, shot in enumerate(direct_shots):
                if shot.fire.target_id == target.id:
                    return direct_shots.pop(index)
        return direct_shots.pop(0)

    def _find_target(self, event: ShotMessage) -> Entity | None:
        index = event.target if isinstance(event, DirectFire | Impact) else NO_INDEX
        entity = self._objects.find_entity(index) or self._ghosts.entity_by_index.get(index)
        return entity if entity and entity.alive else None

    def _compute_ground_point(self, event: ShotMessage) -> Floats:
        lat_deg, lon_deg = self._grid.to_geodetic(event.to_east_km, event.to_north_km)
        return geodetic_to_ecef(lat_deg, lon_deg, self._terrain(lat_deg, lon_deg))

    def _get_munition_row(self, index: int) -> MunitionRow:
        """Return the row for the munition `index`. For an unknown index, warn once and return a generic row."""
        if index in self._munitions:
            return self._munitions[index]
        if index not in self._unknown_munition_indices and len(self._unknown_munition_indices) < _MAX_WARNINGS:
            self._unknown_munition_indices.add(index)
            log.warning("the munition index %d is not in the equivalence table; such rounds are generic", index)
        return _GENERIC_MUNITION


def _get_match_keys(event: ShotMessage) -> list[Hashable]:
    """Return the keys that match an impact to its fire, most specific first.

    Direct fire is matched by firer and munition type. Indirect fire is also matched by sequence number.
    """
    weapon_key = (event.firer, event.munition_type)
    if isinstance(event, DirectFire):
        return [weapon_key]
    return [(*weapon_key, event.sequence), weapon_key]
