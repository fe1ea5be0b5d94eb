"""Maps tracks to local entities, and parses the type, force and marking of a report into entity fields."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ....components import Entity, Frame, parse_force
from ....components.exercise import Iff
from ....components.markings import transliterate_marking
from ....protocol import EntityType
from ....protocol.appearance import get_running_appearance
from ....protocol.arrays import Array, Rows
from ....protocol.constants import AIR, LAND, SUBSURFACE, SURFACE
from ..interpolation import AltitudeMode, Fixes, Modeler
from .reports import TrackReports

log = logging.getLogger("disworld")

_ALIASES = {
    "type": {
        **dict.fromkeys(("vehicle", "car", "ground", "land"), "1.1.0.0.0.0.0"),
        **dict.fromkeys(("aircraft", "air", "plane"), "1.2.0.0.0.0.0"),
        **dict.fromkeys(("ship", "vessel", "boat", "surface"), "1.3.0.0.0.0.0"),
        **dict.fromkeys(("satellite", "spacecraft"), "1.5.0.0.0.0.0"),
        "person": "3.1.0.0.0.0.0",
    },
    "force": {"blue": "friendly", "friend": "friendly", "red": "opposing", "hostile": "opposing", "enemy": "opposing"},
}
_MAX_CACHED_VALUES = 10_000
_MAX_WARNINGS = 3


class _Description(NamedTuple):
    """The last non-empty texts that a track reported, and whether its last report had an altitude."""

    type: str
    force: str
    marking: str
    implied_type: str
    squawk: str
    id: str
    has_altitude: bool


def parse_type_or_force(name: str, text: str) -> EntityType | int:
    """Parse `text` as an entity type if `name` is "type", or as a force if it is "force".

    Aliases such as "aircraft" and "blue" are accepted. Raise `ValueError` if `text` is invalid.
    """
    text = _ALIASES[name].get(text.lower(), text)
    if name == "type":
        return EntityType.parse(text)
    return parse_force(text)


class TrackEntityMap:
    """Maps each track's key to its local entity.

    The defaults apply to tracks that report no valid type or force. If `default_type` is None, such a track has the
    type that its source implies, or else is a vehicle.
    """

    def __init__(self, modeler: Modeler, default_type: str | None, default_force: str) -> None:
        self.modeler = modeler
        self.entities: dict[Hashable, Entity] = {}
        self._descriptions: dict[Hashable, _Description] = {}
        self.default_type = default_type
        self._default_force = default_force
        self._value_cache: dict[tuple[str, str, str], Any] = {}
        self._warning_count = 0

    def sync_entities(
        self,
        frame: Frame,
        keys: Sequence[Hashable],
        reports: TrackReports,
        has_altitude: Array,
        get_spawn_fixes: Callable[[], Fixes],
    ) -> Rows:
        """Spawn an entity for each new key, and apply each report's type, force, marking and squawk.

        `keys` are distinct. `reports`, `has_altitude` and the result of `get_spawn_fixes`, which is called only if a
        key is new, have one item for each. Return each key's row in `frame.world.local`, or -1 if its entity has been
        removed.
        """
        new_indices = []
        changes = {}
        columns = (reports.type, reports.force, reports.marking, reports.implied_type, reports.squawk, has_altitude)
        rows = zip(keys, *(column.tolist() for column in columns), strict=True)
        for index, (key, type, force, marking, implied_type, squawk, has_alt) in enumerate(rows):
            previous = self._descriptions.get(key)
            if previous is None:
                self._descriptions[key] = _Description(
                    type, force, marking, implied_type, squawk, reports.id[index], has_alt
                )
                new_indices.append(index)
                continue
            current = (
                type or previous.type,
                force or previous.force,
                marking or previous.marking,
                _merge_implied_types(previous.implied_type, implied_type),
                squawk or previous.squawk,
                previous.id,
                has_alt,
            )
            if current != previous:
                self._descriptions[key] = _Description(*current)
                changes[key] = previous

        if new_indices:
            new_keys = [keys[index] for index in new_indices]
            fixes = get_spawn_fixes().select(np.array(new_indices))
            entities = self._spawn_entities(frame, [self._descriptions[key] for key in new_keys], fixes)
            self.entities.update(zip(new_keys, entities, strict=True))
            self._update_transponders(new_keys)
        if changes:
            self._apply_descriptions(frame, changes)
            self._update_transponders(changes)
        return frame.world.local.get_rows([self.entities[key] for key in keys])

    def remove_entities(self, frame: Frame, keys: Iterable[Hashable]) -> None:
        """Remove the entities of `keys` from the map and from the world. Unknown keys are ignored."""
        entities = []
        for key in keys:
            if key in self.entities:
                entities.append(self.entities.pop(key))
                del self._descriptions[key]
        frame.world.remove(entity for entity in entities if entity.alive)

    def _apply_descriptions(self, frame: Frame, previous_by_key: dict[Hashable, _Description]) -> None:
        """Set the entity fields in which each key's description differs from its previous one."""
        keys = [key for key in previous_by_key if self.entities[key].alive]
        if not keys:
            return
        local = frame.world.local
        rows = local.get_rows([self.entities[key] for key in keys])
        current = [self._descriptions[key] for key in keys]
        previous = [previous_by_key[key] for key in keys]
        fields = self._parse_descriptions(current)
        for name, previous_values in self._parse_descriptions(previous).items():
            indices = [index for index, value in enumerate(fields[name]) if value != previous_values[index]]
            if indices:
                local.set(rows[indices], **{name: [fields[name][index] for index in indices]})
        self.modeler.set_altitude_mode(frame, rows, self._choose_altitude_modes(fields["type"], current))

    def _update_transponders(self, keys: Iterable[Hashable]) -> None:
        """Give the entity of each key that has a valid squawk an `Iff`, with Mode C if the track has an altitude."""
        for key in keys:
            description = self._descriptions[key]
            if description.squawk and self.entities[key].alive:
                with suppress(ValueError):
                    self.entities[key].add(Iff(mode_3=description.squawk, mode_c=description.has_altitude))

    def _spawn_entities(self, frame: Frame, descriptions: Sequence[_Description], fixes: Fixes) -> list[Entity]:
        fields = self._parse_descriptions(descriptions)
        altitude_modes = self._choose_altitude_modes(fields["type"], descriptions)
        return self.modeler.spawn_entities(frame, fixes, altitude_modes, **fields)

    def _choose_altitude_modes(self, types: Sequence[EntityType], descriptions: Sequence[_Description]) -> Array:
        """Return each entity's `AltitudeMode`. Terrain overrides a land entity's altitude, and sea level a ship's."""
        domains = np.array([entity_type.domain for entity_type in types])
        has_altitude = np.array([description.has_altitude for description in descriptions])
        masks = {  # in order of precedence
            AltitudeMode.AFLOAT: (domains == SURFACE) | ((domains == SUBSURFACE) & ~has_altitude),
            AltitudeMode.ON_GROUND: ~has_altitude | ((domains == LAND) & (not self.modeler.terrain.is_flat)),
            AltitudeMode.AIRBORNE: domains == AIR,
        }
        return np.select(list(masks.values()), list(masks), AltitudeMode.ABOVE_SEA_LEVEL)

    def _parse_descriptions(self, descriptions: Sequence[_Description]) -> dict[str, list[Any]]:
        """Return the entity fields of `descriptions`, as a list for each keyword of `spawn`."""
        types = [self.resolve_type(description.type, description.implied_type) for description in descriptions]
        return {
            "type": types,
            "appearance": list(map(get_running_appearance, types)),
            "force": [
                self._parse_value("force", description.force, self._default_force) for description in descriptions
            ],
            "marking": [
                transliterate_marking(description.marking) or transliterate_marking(description.id)
                for description in descriptions
            ],
        }

    def resolve_type(self, type_text: str, implied_type: str) -> EntityType:
        """Return the entity type of a track whose reports have `type_text` and `implied_type`."""
        entity_type: EntityType = self._parse_value("type", type_text, self.default_type or implied_type or "vehicle")
        return entity_type

    def _parse_value(self, name: str, text: str, default: str) -> Any:
        """Parse a type or force. Parse `default` if `text` is empty, invalid, or new when the cache is full."""
        if (name, text, default) not in self._value_cache and len(self._value_cache) >= _MAX_CACHED_VALUES:
            text = ""
        key = (name, text, default)
        if key not in self._value_cache:
            try:
                self._value_cache[key] = parse_type_or_force(name, text or default)
            except ValueError:
                self._value_cache[key] = parse_type_or_force(name, default)
                self._warning_count += 1
                if self._warning_count <= _MAX_WARNINGS:
                    log.warning("%.40r is not a DIS %s, so such tracks use the value of --%s", text, name, name)
        return self._value_cache[key]


def _merge_implied_types(previous: str, current: str) -> str:
    """Return `current`, unless it is empty, or a general name that would replace the type from a category."""
    if not current or (current != previous and current in _ALIASES["type"] and previous[:1].isdigit()):
        return previous
    return current
