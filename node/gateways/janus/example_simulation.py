"""A small constructive simulation that substitutes for Janus. It is 2D, coarse, and computed one cycle ahead.

Positions are complex numbers, in kilometres east and north, so a heading is the phase of a displacement.
"""

import cmath
import heapq
import itertools
import random
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

from msgspec import Struct

from ....components.config_loader import load_toml_struct
from ....systems.gateways.janus import messages as janus
from ....systems.gateways.janus.messages import NO_INDEX, JanusMessage, ObjectStatus

BLUE = 1
RED = 2
_RED_INDEX_OFFSET = 10  # in the bundled equivalence table, from a blue type or munition index to the red one
_SCATTER_KM = 0.08
_LETHAL_KM = 0.04
_HALT_RANGE_KM = 1.2  # a ground unit stops when an enemy is this close


class ExampleUnitType(NamedTuple):
    """The mobility and weapon of a kind of unit. It is an aircraft if `agl_m` is not 0."""

    type_index: int  # the blue side's index of the type, and of its munition
    speed_kmh: float
    range_km: float
    round_speed_kmps: float
    reload_s: float
    kill_probability: float
    agl_m: float = 0.0


TANK = ExampleUnitType(1, 36, 2.5, 1.5, 20, 0.2)
CARRIER = ExampleUnitType(2, 36, 3.0, 0.25, 40, 0.25)
HOWITZER = ExampleUnitType(3, 20, 15.0, 0.4, 45, 0.5)
HELICOPTER = ExampleUnitType(4, 180, 4.0, 0.4, 30, 0.25, agl_m=120)
SOLDIER = ExampleUnitType(5, 5, 0.5, 0.9, 10, 0.05)
_GROUND_UNIT_TYPES = (TANK, TANK, CARRIER, TANK, CARRIER, HOWITZER)


class ExampleForceSize(Struct):
    """The unit counts of one side."""

    ground: int = 0
    air: int = 0
    soldiers: int = 0


class ExampleScenario(Struct):
    """An entry of assets/janus/scenarios.toml. Units fire only if `combat` is true."""

    red: ExampleForceSize
    blue: ExampleForceSize
    combat: bool = False


class _ExampleScenarioFile(Struct):
    corner_m: tuple[int, int]
    scenario: dict[str, ExampleScenario]


@dataclass
class ExampleUnit:
    """The state of a simulated unit or of a ghost."""

    index: int
    side: int
    position_km: complex
    unit_type: ExampleUnitType | None = None  # None for a ghost, which only the gateway moves or kills
    heading_rad: float = 0.0
    speed_kmh: float = 0.0
    is_alive: bool = True
    waypoint_km: complex = 0
    ready_at: float = 0.0  # the simulation time at which it has reloaded


class ExampleSimulation:
    """Simulates the bundled scenario `name`; an unknown one raises `ValueError`. Units move only if `moving`."""

    def __init__(self, name: str, *, moving: bool = True, seed: int = 1) -> None:
        with resources.as_file(resources.files("disworld.assets") / "janus" / "scenarios.toml") as path:
            scenario_file = load_toml_struct(path, _ExampleScenarioFile)
        scenario = scenario_file.scenario.get(name.lower())
        if scenario is None:
            raise ValueError(f"the scenario must be one of {', '.join(scenario_file.scenario).upper()}, not {name!r}")
        self._corner_m = scenario_file.corner_m
        self._has_combat = scenario.combat
        self._is_moving = moving
        self._rng = random.Random(seed)
        self._shot_counter = itertools.count(1)
        # A heap of (impact time, sequence number, shooter, target, aim point).
        self._in_flight: list[tuple[float, int, ExampleUnit, ExampleUnit, complex]] = []
        self.units: dict[int, ExampleUnit] = {}
        self.clock_s = 0.0
        for side, force in ((BLUE, scenario.blue), (RED, scenario.red)):
            ground_types = itertools.islice(itertools.cycle(_GROUND_UNIT_TYPES), force.ground)
            for unit_type in (*ground_types, *[HELICOPTER] * force.air, *[SOLDIER] * force.soldiers):
                self._add_unit(side, unit_type)

    def build_initial_messages(self) -> list[JanusMessage]:
        """Return the handshake, an object message for each unit, and `JanusObjectsSent`."""
        messages: list[JanusMessage] = [janus.Handshake(*self._corner_m)]
        for unit in self.units.values():
            unit_type = unit.unit_type
            if not unit_type:
                continue
            position_km = unit.position_km
            type_index = _get_type_index(unit, unit_type)
            fields = (type_index, unit.index, position_km.real, position_km.imag, unit.heading_rad, 0.0)
            if unit_type.agl_m:
                messages.append(janus.AirObject(*fields, unit_type.agl_m))
            else:
                messages.append(janus.GroundObject(*fields))
        messages.append(janus.JanusObjectsSent())
        return messages

    def handle_message(self, message: JanusMessage) -> None:
        """Apply a message from the gateway that creates or updates a ghost, or kills a unit. Ignore any other."""
        match message:
            case janus.GroundGhost() | janus.AirGhost():
                position_km = complex(message.east_km, message.north_km)
                self.units[message.index] = ExampleUnit(message.index, message.side, position_km)
            case janus.GroundUpdate() | janus.AirUpdate() if message.index in self.units:
                ghost = self.units[message.index]
                ghost.position_km = complex(message.east_km, message.north_km)
                ghost.is_alive = message.status != ObjectStatus.DEAD
                if message.status == ObjectStatus.INACTIVE:
                    del self.units[message.index]
            case janus.KillImpact() if message.target in self.units:
                self.units[message.target].is_alive = False

    def run_cycle(self, until_s: float) -> list[JanusMessage]:
        """Advance the clock to `until_s`. Return the shots, an update of each unit, and `JanusUpdatesSent`."""
        own_units = [(unit, unit.unit_type) for unit in self.units.values() if unit.unit_type]
        messages: list[JanusMessage] = []
        for unit, unit_type in own_units:
            enemy = self._find_nearest_enemy(unit) if self._has_combat and unit.is_alive else None
            is_halted = False
            if enemy:
                distance_km = abs(enemy.position_km - unit.position_km)
                is_halted = not unit_type.agl_m and distance_km < _HALT_RANGE_KM
                if distance_km < unit_type.range_km and unit.ready_at < until_s:
                    fire_time_s = self._rng.uniform(self.clock_s, until_s)
                    messages.append(self._fire_round(unit, unit_type, enemy, fire_time_s))
            unit.speed_kmh = unit_type.speed_kmh if self._is_moving and unit.is_alive and not is_halted else 0.0
            self._move_unit(unit, unit_type, until_s - self.clock_s)
        while self._in_flight and self._in_flight[0][0] <= until_s:
            messages.append(self._resolve_impact(*heapq.heappop(self._in_flight)))
        self.clock_s = until_s
        messages.extend(self._build_update(unit, unit_type) for unit, unit_type in own_units)
        messages.append(janus.JanusUpdatesSent())
        return messages

    def format_outcome(self) -> str:
        """Return a line with the numbers of surviving blue units, red units and ghosts."""
        alive_flags: dict[str, list[bool]] = {"blue": [], "red": [], "ghosts": []}
        for unit in self.units.values():
            if not unit.unit_type:
                group = "ghosts"
            elif unit.side == BLUE:
                group = "blue"
            else:
                group = "red"
            alive_flags[group].append(unit.is_alive)
        return "alive: " + ", ".join(f"{sum(flags)} of {len(flags)} {group}" for group, flags in alive_flags.items())

    def _add_unit(self, side: int, unit_type: ExampleUnitType) -> None:
        base_km = complex(3 if side == BLUE else 7, 5)
        offset_km = complex(self._rng.uniform(-0.5, 0.5), self._rng.uniform(-2, 2))
        ready_at = self._rng.uniform(0, unit_type.reload_s)
        unit = ExampleUnit(len(self.units) + 1, side, base_km + offset_km, unit_type, ready_at=ready_at)
        self.units[unit.index] = unit
        self._choose_waypoint(unit, unit_type)
        unit.heading_rad = cmath.phase(unit.waypoint_km - unit.position_km)

    def _choose_waypoint(self, unit: ExampleUnit, unit_type: ExampleUnitType) -> None:
        """Set a random waypoint 20 to 40 s away, roughly towards the opposite side of the map."""
        objective_km = complex(8 if unit.side == BLUE else 2, 5)
        bearing_rad = cmath.phase(objective_km - unit.position_km) + self._rng.uniform(-0.8, 0.8)
        distance_km = unit_type.speed_kmh * self._rng.uniform(20, 40) / 3600
        unit.waypoint_km = unit.position_km + cmath.rect(distance_km, bearing_rad)

    def _move_unit(self, unit: ExampleUnit, unit_type: ExampleUnitType, duration_s: float) -> None:
        remaining_km = unit.speed_kmh * duration_s / 3600
        while remaining_km > (waypoint_distance_km := abs(unit.waypoint_km - unit.position_km)):
            unit.position_km = unit.waypoint_km
            remaining_km -= waypoint_distance_km
            self._choose_waypoint(unit, unit_type)
        if remaining_km:
            unit.heading_rad = cmath.phase(unit.waypoint_km - unit.position_km)
            unit.position_km += cmath.rect(remaining_km, unit.heading_rad)

    def _find_nearest_enemy(self, unit: ExampleUnit) -> ExampleUnit | None:
        enemy_side = RED if unit.side == BLUE else BLUE
        enemies = (other for other in self.units.values() if other.is_alive and other.side == enemy_side)
        return min(enemies, key=lambda enemy: abs(enemy.position_km - unit.position_km), default=None)

    def _fire_round(
        self, unit: ExampleUnit, unit_type: ExampleUnitType, enemy: ExampleUnit, time_s: float
    ) -> JanusMessage:
        """Schedule the impact of a round that `unit` fires at `enemy` at `time_s`, and return the fire message."""
        unit.ready_at = time_s + unit_type.reload_s
        sequence = next(self._shot_counter)
        aim_km = enemy.position_km + cmath.rect(self._rng.uniform(0, _SCATTER_KM), self._rng.uniform(0, cmath.tau))
        impact_time_s = time_s + abs(aim_km - unit.position_km) / unit_type.round_speed_kmps
        heapq.heappush(self._in_flight, (impact_time_s, sequence, unit, enemy, aim_km))
        munition_type = _get_type_index(unit, unit_type)
        if unit_type == HOWITZER:
            shot_fields = _build_shot_fields(unit, aim_km, time_s)
            return janus.IndirectFire(unit.index, NO_INDEX, sequence, munition_type, *shot_fields)
        shot_fields = _build_shot_fields(unit, enemy.position_km, time_s)
        return janus.DirectFire(unit.index, enemy.index, munition_type, *shot_fields)

    def _resolve_impact(
        self, time_s: float, sequence: int, unit: ExampleUnit, enemy: ExampleUnit, aim_km: complex
    ) -> JanusMessage:
        """Decide the outcome of a round, and return its impact message. A ghost's owner decides whether a hit kills."""
        unit_type = unit.unit_type or TANK
        round_fields = (NO_INDEX, sequence, _get_type_index(unit, unit_type))
        is_miss = self._rng.random() > unit_type.kill_probability
        is_beyond_lethal_radius = unit_type == HOWITZER and abs(aim_km - enemy.position_km) > _LETHAL_KM
        if is_miss or is_beyond_lethal_radius:
            return janus.ProximityImpact(unit.index, *round_fields, *_build_shot_fields(unit, aim_km, time_s))
        shot_fields = _build_shot_fields(unit, enemy.position_km, time_s)
        if not enemy.unit_type:
            return janus.Impact(unit.index, enemy.index, *round_fields, *shot_fields)
        enemy.is_alive = False
        return janus.KillImpact(unit.index, enemy.index, *round_fields, *shot_fields, ObjectStatus.DEAD)

    def _build_update(self, unit: ExampleUnit, unit_type: ExampleUnitType) -> JanusMessage:
        position_km = unit.position_km
        fields = (unit.index, self.clock_s / 60, position_km.real, position_km.imag, unit.heading_rad, unit.speed_kmh)
        status = ObjectStatus.ALIVE if unit.is_alive else ObjectStatus.DEAD
        if unit_type.agl_m:
            return janus.AirUpdate(*fields, unit_type.agl_m, status=status)
        return janus.GroundUpdate(*fields, status)


def _get_type_index(unit: ExampleUnit, unit_type: ExampleUnitType) -> int:
    if unit.side == RED:
        return unit_type.type_index + _RED_INDEX_OFFSET
    return unit_type.type_index


def _build_shot_fields(unit: ExampleUnit, aim_km: complex, time_s: float) -> tuple[float, float, float, float, float]:
    """Return the values of the fields from `from_east_km` to `time_min`."""
    return unit.position_km.real, unit.position_km.imag, aim_km.real, aim_km.imag, time_s / 60
