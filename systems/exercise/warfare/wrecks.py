"""The Wrecks system: stops destroyed entities, and makes destroyed aircraft fall to the ground."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ....components import Autopilot, Controls, Entity, EntityInfo, Frame, Properties, State
from ....components.exercise import Damage
from ....components.exercise.damage import Damaged
from ....components.exercise.ground import Ground
from ....protocol.constants import AIR, GRAVITY_MPS2, MUNITION, PLATFORM
from ...common.entity_queries import gather_entity_columns, is_frozen
from ...system import System
from ...terrain import get_world_terrain

_STEP_S = 0.5
_MAX_SINK_MPS = 70.0
_DRAG_PER_S = 0.15
_ZERO_RATE_FIELDS = {"acceleration_ecef_mps2": (0, 0, 0), "angular_velocity_radps": (0, 0, 0)}


class _SavedAirframe(Struct):
    """The components that a simulated aircraft had before it was destroyed, which a repair restores."""

    properties: Properties
    autopilot: Autopilot | None


class Wrecks(System):
    """Controls the motion of destroyed local entities. They fall to `ground`, or by default to the world's terrain."""

    def __init__(self, ground: Ground | None = None) -> None:
        self._ground = ground
        self._falling: dict[Entity, float] = {}  # the time of each entity's next update

    def process(self, frame: Frame) -> None:
        """Handle the entities that were destroyed or restored, and update those that are falling."""
        events = frame.events(Damaged)
        if events:
            self._handle_damage_events(frame, events)
        if self._falling:
            due_entities = self._collect_due_entities(frame)
            if due_entities:
                self._advance_falling(frame, due_entities)

    def _handle_damage_events(self, frame: Frame, events: list[Damaged]) -> None:
        entities_to_stop: dict[Entity, None] = {}  # an ordered set
        for event in events:
            entity = event.entity
            if not entity.alive:
                continue
            if event.damage == Damage.DESTROYED:
                kind, domain, *_ = entity[EntityInfo].type
                if Properties in entity and Controls in entity:
                    _disable_airframe(entity)
                elif (kind, domain) == (PLATFORM, AIR):
                    self._falling[entity] = frame.now
                elif kind != MUNITION:  # the system that moves a munition also ends its flight
                    entities_to_stop[entity] = None
            elif event.before == Damage.DESTROYED:
                self._restore_entity(entity)
        if entities_to_stop:
            frame.world.local.set(list(entities_to_stop), speed_mps=0, climb_mps=0, **_ZERO_RATE_FIELDS)

    def _restore_entity(self, entity: Entity) -> None:
        if self._falling.pop(entity, None) is not None:
            entity[State].set(climb_mps=0)
        saved = entity.get(_SavedAirframe)
        if saved:
            entity.add(*filter(None, (saved.properties, saved.autopilot)))
            entity.discard(_SavedAirframe)

    def _collect_due_entities(self, frame: Frame) -> list[Entity]:
        """Reschedule the falling entities that are due, and return those that are alive and not frozen."""
        due_entities = [entity for entity, due_at in self._falling.items() if due_at <= frame.now]
        for entity in due_entities:
            if entity.alive:
                self._falling[entity] = frame.now + _STEP_S
            else:
                del self._falling[entity]
        return [entity for entity in due_entities if entity.alive and not is_frozen(entity)]

    def _advance_falling(self, frame: Frame, entities: list[Entity]) -> None:
        columns, _ = gather_entity_columns(frame.world, entities)
        ground = self._ground or get_world_terrain(frame.world)
        height_m = columns.alt_m - ground(columns.lat_deg, columns.lon_deg)
        sink_mps = np.minimum(GRAVITY_MPS2 * _STEP_S - columns.climb_mps, _MAX_SINK_MPS)
        is_airborne = height_m > 0.1
        # Lift an entity that fell through the ground in the last step. One that is deeper was underground already.
        has_overshot = ~is_airborne & (height_m > -_MAX_SINK_MPS * max(_STEP_S, frame.dt))
        frame.world.local.set(
            entities,
            alt_m=columns.alt_m - height_m * has_overshot,
            speed_mps=columns.speed_mps * (1 - _DRAG_PER_S * _STEP_S) * is_airborne,
            climb_mps=-sink_mps * is_airborne,
            **_ZERO_RATE_FIELDS,
        )
        delays_s = np.minimum(_STEP_S, height_m / np.maximum(sink_mps, 1e-3))
        for entity, is_falling, delay_s in zip(entities, is_airborne.tolist(), delays_s.tolist(), strict=True):
            if is_falling:
                self._falling[entity] = frame.now + delay_s
            else:
                del self._falling[entity]


def _disable_airframe(entity: Entity) -> None:
    """Remove the engine power, the autopilot and most of the lift, so that the flight model makes `entity` fall."""
    properties = entity[Properties]
    damaged_properties = replace(
        properties, engine_power_w=0.0, wing_area_m2=properties.wing_area_m2 / 4, parasite_drag=0.3
    )
    entity.add(_SavedAirframe(properties, entity.get(Autopilot)), damaged_properties)
    entity.discard(Autopilot)
    entity[Controls].throttle = 0.0
