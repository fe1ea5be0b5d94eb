"""Damage: the level in an entity's appearance, the accumulation of harm, and the hit, collision and damage events."""

from bisect import bisect
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from ...protocol import CollisionPdu, DetonationPdu, EntityId
from ...protocol.appearance import (
    DAMAGE_MASK,
    FLAMING,
    IMMOBILE,
    POWER_PLANT_ON,
    SMOKING,
    extract_damage_bits,
    replace_damage_bits,
)
from ...protocol.constants import PLATFORM
from ...protocol.enums import Damage
from ...protocol.wire import NO_ID
from ..entities.handles import Entity, EntityInfo
from ..entities.table import Column
from ..world import World

_DAMAGE_LEVELS = tuple(Damage)
_MIN_HARM_BY_LEVEL = (0.0, 1e-9, 0.5, 1.0)
_PLATFORM_EFFECT_BITS = {Damage.MODERATE: SMOKING, Damage.DESTROYED: SMOKING | FLAMING | IMMOBILE}
_ALL_DAMAGE_BITS = DAMAGE_MASK | SMOKING | FLAMING | IMMOBILE | POWER_PLANT_ON
_ACCUMULATED_HARM = Column()
_POWER_PLANT_BEFORE_DESTRUCTION = Column(dtype=np.uint32)


class Damageable(Struct):
    """With `Damageable(False)` a local entity is hit but never harmed. Without the component it is damageable."""

    enabled: bool = True


class Hit(Struct, frozen=True):
    """Event: a detonation reached a local entity, damageable or not. `harm` is the fraction from the damage table."""

    entity: Entity
    detonation: DetonationPdu
    harm: float
    direct: bool


class Collided(Struct, frozen=True):
    """Event: a local entity collided, and sent the Collision PDU `report`.

    Contact between frames is detected too. A body that is spawned, jumps or manoeuvres at over 1 g may be missed for
    0.2 s, or for 1 s in a world of 100,000 entities. At most 50 collisions are reported in a frame.
    """

    entity: Entity
    other_id: EntityId
    report: CollisionPdu
    closing_mps: float


class Damaged(Struct, frozen=True):
    """Event: a local entity's damage level changed from `before` to `damage`, by harm or by a repair."""

    entity: Entity
    damage: Damage
    before: Damage
    by: EntityId


def damage_of(entity: Entity) -> Damage:
    """Return the damage level in the appearance of a local or remote entity."""
    level: int = extract_damage_bits(entity.get_appearance())
    return _DAMAGE_LEVELS[level]


def is_destroyed(entity: Entity) -> bool:
    """Return whether `damage_of(entity)` is `Damage.DESTROYED`."""
    return entity.get_appearance() & DAMAGE_MASK == DAMAGE_MASK


def set_damage(world: World, entity: Entity, damage: Damage | int | str, by: EntityId = NO_ID) -> None:
    """Set a local entity's damage level, with smoke and flames for a platform. `by` is the `Damaged` event's cause.

    Writes of `appearance` cannot reduce this damage. Only a repair or another call does.
    """
    set_damage_many(world, [entity], damage, by)


def set_damage_many(world: World, entities: Sequence[Entity], damage: Damage | int | str, by: EntityId = NO_ID) -> None:
    """Apply `set_damage` to each of `entities`, with one write to the table."""
    damage = Damage.parse(damage)
    batch = _DamageBatch(world)
    with world.lock_for_change():
        for entity in entities:
            if batch.set_damage(entity, damage, by):
                world.local[_ACCUMULATED_HARM][entity.get_row()] = _MIN_HARM_BY_LEVEL[damage]
            else:
                batch.enforce_damage_bits(entity)
        batch.commit_changes()


def apply_harm(world: World, entity: Entity, fraction: float, by: EntityId = NO_ID) -> None:
    """Add `fraction` to a damageable local entity's harm. Any harm is slight damage, 0.5 moderate, and 1 destroys."""
    apply_harm_many(world, [(entity, fraction, by)])


def apply_harm_many(world: World, hits: Iterable[tuple[Entity, float, EntityId]]) -> None:
    """Apply `apply_harm` for each (entity, fraction, by) of `hits` in order, with one write to the table."""
    with world.lock_for_change():
        batch = _DamageBatch(world)
        totals = world.local[_ACCUMULATED_HARM]
        for entity, fraction, by in hits:
            if fraction > 0 and (entity.get(Damageable) or Damageable()).enabled:
                level = batch.get_damage(entity)
                row = entity.get_row()
                previous_total = totals.item(row)
                if _classify_harm(previous_total) != level:  # a write of `appearance` changed the damage level
                    previous_total = _MIN_HARM_BY_LEVEL[level]
                total = previous_total + max(fraction, _MIN_HARM_BY_LEVEL[Damage.SLIGHT])
                totals[row] = total
                batch.set_damage(entity, _classify_harm(total), by)
        batch.commit_changes()


class _DamageBatch:
    """Collects changes of damage level, which `commit_changes` writes to the table together."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._appearances: dict[Entity, int] = {}
        self._events: list[Damaged] = []
        self._enforced_bits: dict[Entity, int] = {}

    def get_damage(self, entity: Entity) -> Damage:
        entity.require_local()
        return _decode_damage(self._get_appearance(entity))

    def set_damage(self, entity: Entity, damage: Damage, by: EntityId) -> bool:
        """Record `damage` as the level of `entity`, and return whether that is a change."""
        before = self.get_damage(entity)
        if damage == before:
            return False
        appearance = replace_damage_bits(self._get_appearance(entity), damage)
        if entity[EntityInfo].type.kind == PLATFORM:
            appearance = appearance & ~_PLATFORM_EFFECT_BITS.get(before, 0) | _PLATFORM_EFFECT_BITS.get(damage, 0)
            appearance = self._switch_power_plant(entity, appearance, before, damage)
        self._appearances[entity] = appearance
        self._events.append(Damaged(entity, damage, before, by))
        self.enforce_damage_bits(entity)
        return True

    def _switch_power_plant(self, entity: Entity, appearance: int, before: Damage, after: Damage) -> int:
        """Return `appearance` with the power plant off on destruction, and back as it was when that is undone."""
        saved_bits = self._world.local[_POWER_PLANT_BEFORE_DESTRUCTION]
        if after == Damage.DESTROYED:
            saved_bits[entity.get_row()] = appearance & POWER_PLANT_ON
            return appearance & ~POWER_PLANT_ON
        if before == Damage.DESTROYED:
            return appearance | int(saved_bits[entity.get_row()])
        return appearance

    def enforce_damage_bits(self, entity: Entity) -> None:
        """Protect the damage level of `entity`, its smoke and flames, and a wreck's stopped power plant from writes."""
        appearance = self._get_appearance(entity)
        enforced = appearance & DAMAGE_MASK
        if entity[EntityInfo].type.kind == PLATFORM:
            damage = _decode_damage(appearance)
            enforced |= appearance & _PLATFORM_EFFECT_BITS.get(damage, 0)
            if damage == Damage.DESTROYED:
                enforced |= ~appearance & POWER_PLANT_ON
        self._enforced_bits[entity] = enforced

    def commit_changes(self) -> None:
        if self._enforced_bits:
            rows = np.array([entity.get_row() for entity in self._enforced_bits])
            self._world.local.enforce_appearance(rows, _ALL_DAMAGE_BITS, list(self._enforced_bits.values()))
        events = self._events
        if events:
            self._world.local.set(list(self._appearances), appearance=list(self._appearances.values()))
            self._world.emit_many(Damaged, lambda: events)

    def _get_appearance(self, entity: Entity) -> int:
        return self._appearances[entity] if entity in self._appearances else entity.get_appearance()


def _decode_damage(appearance: int) -> Damage:
    return _DAMAGE_LEVELS[int(extract_damage_bits(appearance))]


def _classify_harm(total: float) -> Damage:
    return _DAMAGE_LEVELS[bisect(_MIN_HARM_BY_LEVEL, total * (1 + 1e-9)) - 1]
