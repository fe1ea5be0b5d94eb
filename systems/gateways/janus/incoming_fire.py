"""Translates the DIS Fire and Detonation PDUs that affect Janus's objects into Janus messages."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....components import Entity, Frame
from ....components.exercise import Damage
from ....components.exercise.damage import Damaged, Hit, damage_of
from ....components.exercise.warfare import Detonated, DetonationResult, Fired
from ....protocol import DetonationPdu, EntityId, FirePdu, MunitionDescriptor
from ....protocol.arrays import Floats
from ....protocol.spatial import ecef_to_geodetic
from ....protocol.spatial.vectors import dot, normalize
from ....protocol.wire import NO_ID, NO_TYPE
from ...common.entity_queries import find_entity, is_finite_vector
from ...common.spatial_index import iter_pairs_within_radius
from . import messages as janus
from .ghosts import GhostRegistry
from .grid import UtmGrid
from .messages import NO_INDEX, TARGET_VALID, JanusMessage, ObjectStatus
from .objects import ObjectRegistry
from .type_mapping import TypeMapping, find_best_index

_RELEVANT_RADIUS_M = 200.0  # an untargeted round is forwarded if its aim point or burst is this close to an object


class IncomingFire:
    """Forwards DIS shots at or near Janus's objects in the frame they arrive in. Other DIS shots are not forwarded.

    A Fire becomes 1040, or 1041 if it is aimed within 200 m of an object. A Detonation becomes 1042 for a hit and 1043
    otherwise, and a kill becomes 1044.
    """

    def __init__(
        self, type_mapping: TypeMapping, grid: UtmGrid, objects: ObjectRegistry, ghosts: GhostRegistry
    ) -> None:
        self._grid = grid
        self._objects = objects
        self._ghosts = ghosts
        self._find_munition_index: Callable[[Sequence[int]], int] = lru_cache(4096)(
            partial(find_best_index, type_mapping.munition)
        )

    def iter_messages(self, frame: Frame) -> Iterator[JanusMessage | bytes]:
        """Yield the Janus messages for the Fire and Detonation PDUs received in this frame."""
        fire_events = frame.events(Fired)
        detonation_events = frame.events(Detonated)
        if not fire_events and not detonation_events:
            return
        exercise = frame.settings.sending_exercise
        fires = [event.pdu for event in fire_events if event.order is None and event.pdu.exercise == exercise]
        detonations = [event for event in detonation_events if event.order is None and event.pdu.exercise == exercise]
        if fires:
            aim_points = _compute_aim_points(fires)
            near_flags = self._is_near_objects(frame, aim_points)
            for fire, aim_point, is_near in zip(fires, aim_points.T, near_flags, strict=True):
                yield from self._translate_fire(frame, fire, aim_point if is_near else None)
        if detonations:
            yield from self._translate_relevant_detonations(frame, detonations)

    def _translate_fire(self, frame: Frame, fire: FirePdu, aim_point: Floats | None) -> Iterator[JanusMessage | bytes]:
        """Yield the messages for `fire`. `aim_point` is None unless it is near one of Janus's objects."""
        target = find_entity(frame, fire.target_id)
        if target and target in self._objects.index_by_entity:
            yield from self._register_shooter(frame, fire)
            fields = self._build_shot_fields(frame, fire, fire.location_ecef_m, target.get_location())
            yield janus.DirectFire(target=self._objects.index_by_entity[target], flags=TARGET_VALID, **fields)
        elif not target and aim_point is not None and _has_range(fire):
            yield from self._register_shooter(frame, fire)
            fields = self._build_shot_fields(frame, fire, fire.location_ecef_m, aim_point)
            yield janus.IndirectFire(**_build_round_fields(fire), **fields)

    def _translate_relevant_detonations(
        self, frame: Frame, detonations: list[Detonated]
    ) -> Iterator[JanusMessage | bytes]:
        """Yield the messages for each detonation that hits or targets an object, or is untargeted and near one."""
        index_by_entity = self._objects.index_by_entity
        hits_by_detonation: dict[int, list[Hit]] = {}
        for hit in frame.events(Hit):
            if hit.entity.alive and hit.entity in index_by_entity:
                hits_by_detonation.setdefault(id(hit.detonation), []).append(hit)
        unreported_kills = {event.entity for event in frame.events(Damaged) if event.damage == Damage.DESTROYED}
        locations = np.array([event.pdu.location_ecef_m for event in detonations]).T
        for event, is_near in zip(detonations, self._is_near_objects(frame, locations), strict=True):
            target = find_entity(frame, _get_intended_target_id(event))
            hits = hits_by_detonation.get(id(event.pdu), [])
            if hits or target in index_by_entity or (is_near and not target):
                yield from self._translate_detonation(frame, event, hits, unreported_kills)

    def _translate_detonation(
        self, frame: Frame, event: Detonated, hits: list[Hit], unreported_kills: set[Entity]
    ) -> Iterator[JanusMessage | bytes]:
        """Yield the messages for one detonation, and remove the kills that they report from `unreported_kills`."""
        pdu = event.pdu
        yield from self._register_shooter(frame, pdu)
        muzzle = _get_muzzle_location(frame, event)
        fields = _build_round_fields(pdu) | self._build_shot_fields(frame, pdu, muzzle, pdu.location_ecef_m)
        if not any(hit.direct for hit in hits):
            is_close_call = pdu.result not in (DetonationResult.GROUND_IMPACT, DetonationResult.NONE)
            yield janus.ProximityImpact(close_call=int(is_close_call), **fields)
        for hit in hits:
            status = ObjectStatus.DEAD if damage_of(hit.entity) == Damage.DESTROYED else ObjectStatus.ALIVE
            target_index = self._objects.index_by_entity[hit.entity]
            if hit.direct:
                yield janus.Impact(target=target_index, status=status, flags=TARGET_VALID, **fields)
            if hit.entity in unreported_kills:
                unreported_kills.remove(hit.entity)
                yield janus.KillImpact(target=target_index, status=status, flags=TARGET_VALID, **fields)

    def _is_near_objects(self, frame: Frame, points: Floats) -> list[bool]:
        """Return whether each ECEF point (3, n) is within `_RELEVANT_RADIUS_M` of one of Janus's objects."""
        local = frame.world.local
        entities = local.entities
        is_near = [False] * points.shape[1]
        radii_m = np.full(len(is_near), _RELEVANT_RADIUS_M)
        for point_indices, rows in iter_pairs_within_radius(points, radii_m, local.get_locations()):
            for index, row in zip(point_indices.tolist(), rows.tolist(), strict=True):
                is_near[index] = is_near[index] or entities[row] in self._objects.index_by_entity
        return is_near

    def _register_shooter(self, frame: Frame, pdu: FirePdu | DetonationPdu) -> list[bytes]:
        """Return the messages that create the shooter's ghost, if it has appeared since the last heartbeat."""
        shooter = find_entity(frame, pdu.firing_id)
        if not shooter or shooter.local or shooter in self._ghosts.index_by_entity:
            return []
        return self._ghosts.register_ghosts(frame, np.array([shooter.get_row()]))

    def _build_shot_fields(
        self, frame: Frame, pdu: FirePdu | DetonationPdu, start: ArrayLike, end: ArrayLike
    ) -> dict[str, Any]:
        """Return the fields common to all shot messages. `start` and `end` are ECEF; off the grid they map to 0, 0."""
        lat_deg, lon_deg, _ = ecef_to_geodetic(np.array([start, end]).T)
        east_km, north_km = self._grid.from_geodetic(lat_deg, lon_deg)
        east_km, north_km = np.where(self._grid.contains_points(east_km, north_km), [east_km, north_km], 0.0).tolist()
        shooter = find_entity(frame, pdu.firing_id)
        descriptor = pdu.descriptor
        munition_type = descriptor.munition_type if isinstance(descriptor, MunitionDescriptor) else NO_TYPE
        return {
            "firer": self._ghosts.index_by_entity.get(shooter, NO_INDEX) if shooter else NO_INDEX,
            "munition_type": self._find_munition_index(tuple(munition_type)),
            "from_east_km": east_km[0],
            "from_north_km": north_km[0],
            "to_east_km": east_km[1],
            "to_north_km": north_km[1],
            "time_min": (frame.now - self._objects.start_time) / 60,
        }


def _get_intended_target_id(event: Detonated) -> EntityId:
    """Return the Detonation's target id or, since a miss names none, that of its Fire."""
    if event.pdu.target_id != NO_ID:
        return event.pdu.target_id
    fire = event.fire
    return NO_ID if fire is None else fire.target_id


def _get_muzzle_location(frame: Frame, event: Detonated) -> ArrayLike:
    """Return the location of the Fire PDU, or else of the shooter, or else of the detonation."""
    if event.fire:
        return event.fire.location_ecef_m
    shooter = find_entity(frame, event.pdu.firing_id)
    if shooter:
        return shooter.get_location()
    return event.pdu.location_ecef_m


def _has_range(fire: FirePdu) -> bool:
    return fire.range_m > 0 and is_finite_vector([fire.range_m])


def _compute_aim_points(fires: list[FirePdu]) -> Floats:
    """Return the ECEF points (3, n) at each fire's range from its muzzle, along its horizontal velocity."""
    muzzle, velocity = np.array([(fire.location_ecef_m, fire.velocity_ecef_mps) for fire in fires]).transpose(1, 2, 0)
    up = normalize(muzzle)
    direction = normalize(velocity - up * dot(velocity, up))
    ranges_m = [fire.range_m if _has_range(fire) else 0.0 for fire in fires]
    aim_points: Floats = muzzle + direction * ranges_m
    return aim_points


def _build_round_fields(pdu: FirePdu | DetonationPdu) -> dict[str, Any]:
    return {"munition": NO_INDEX, "sequence": pdu.event_id.number}
