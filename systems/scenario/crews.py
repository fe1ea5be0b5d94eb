"""The Crews system: each armed member selects a target, aims its turret, fires, and requests supplies and repairs."""

import heapq
import math
from collections.abc import Sequence

import esper

from ...components import Entity, EntityInfo, Frame, State
from ...components.exercise import (
    Designator,
    DetonationResult,
    Fired,
    Hit,
    ServiceEnded,
    Shoot,
    Supplies,
)
from ...components.exercise.damage import is_destroyed
from ...components.exercise.warfare import to_entity_type
from ...components.scenario import DOMAINS, Turret
from ...protocol.arrays import Floats
from ...protocol.constants import AIR
from ..common.entity_queries import find_local_entity, is_frozen, to_body_frame
from ..system import System
from ..terrain import get_world_terrain
from .driving import set_halted
from .servicing import ServiceRequester
from .spawning import SpawnedGroup
from .target_index import TargetSnapshot, get_combat_side, is_active
from .turret import TurretState
from .visibility import find_visible_enemies

IDLE_DECISION_INTERVAL_S = 1.0
ENGAGED_DECISION_INTERVAL_S = 0.5
_MAX_DECISIONS_PER_S = 900  # with more crews than this allows, each decides less often
_MAX_TARGET_CANDIDATES = 3  # a crew picks one of the nearest few at random, so that a group spreads its fire
_MAX_SIGHT_CANDIDATES = 32  # the nearest enemies, for each weapon, to which a crew tests its line of sight
_GUIDED_RANGE_FACTOR = 2  # a guided round can pursue its target for this multiple of the weapon's range


class _Crew:
    """The targeting, firing and service decisions of one armed member of `unit`."""

    def __init__(self, unit: SpawnedGroup, entity: Entity) -> None:
        group = unit.group
        self.unit = unit
        self.entity = entity
        self.side = get_combat_side(int(group.force))
        self.turret = Turret() if group.turret is True else (group.turret or None)
        self.turret_state = TurretState()
        self.last_decision_time = 0.0
        self.target_domains = [tuple(DOMAINS[name] for name in weapon.against) for weapon in group.weapon]
        self.munition_types = [to_entity_type(weapon.munition) for weapon in group.weapon]
        self.target: Entity | None = None
        self.visible_enemies: set[Entity] | None = None  # None if there is no terrain, so that all are visible
        self.weapon_ready_times = [-math.inf] * len(group.weapon)
        self.is_frozen = False
        self.service_requester = ServiceRequester(entity, self.side)

    def run_decision(self, frame: Frame, snapshot: TargetSnapshot, may_fire: bool) -> float:
        """Make one decision, and return the seconds until the next."""
        self._advance_timers(frame)
        if self.is_frozen or is_destroyed(self.entity):
            self.service_requester.cancel_order(frame)
            self._aim_turret(frame, self.turret_state.azimuth_rad, self.turret_state.elevation_rad)
            return IDLE_DECISION_INTERVAL_S
        location = self.entity.get_location()
        weapon_index = self._select_weapon_and_target(snapshot, location) if may_fire else None
        if self.target and weapon_index is not None:
            self._aim_and_fire(frame, self.target, weapon_index)
        else:
            self.target = None
            self._aim_turret(frame, 0.0, 0.0)
        self._update_designator()
        if not self.unit.is_airborne:
            self._update_service_and_halt(frame, snapshot)
        if self.target or self.turret_state.rate_radps:
            return ENGAGED_DECISION_INTERVAL_S
        return IDLE_DECISION_INTERVAL_S

    def find_sight_candidates(self, snapshot: TargetSnapshot) -> list[Entity]:
        """Return the enemies to which the next decision may need a line of sight: the nearest, and the target."""
        location = self.entity.get_location()
        candidates = [self.target] if self.target and self.target.alive else []
        for weapon_index, weapon in enumerate(self.unit.group.weapon):
            if weapon.needs_line_of_sight and self._count_rounds(weapon_index) >= 1:
                enemies = snapshot.get_enemies(self.side, self.target_domains[weapon_index])
                candidates += enemies.find_nearest(location, weapon.range_m, _MAX_SIGHT_CANDIDATES)
        return list(dict.fromkeys(candidates))

    def _advance_timers(self, frame: Frame) -> None:
        """Rotate the turret for the time since the last decision, or postpone reloading if the entity was frozen."""
        elapsed_s = frame.now - self.last_decision_time
        self.last_decision_time = frame.now
        was_frozen = self.is_frozen
        self.is_frozen = is_frozen(self.entity)
        if was_frozen or self.is_frozen:
            self.weapon_ready_times = [ready_time + elapsed_s for ready_time in self.weapon_ready_times]
        else:
            self.turret_state.advance_time(elapsed_s)

    def _update_service_and_halt(self, frame: Frame, snapshot: TargetSnapshot) -> None:
        """Request service unless there is a target, and halt the entity during a service or to fire."""
        if self.target:
            self.service_requester.cancel_order(frame)
        else:
            self.service_requester.request_if_needed(frame, snapshot)
        halts_to_fire = self.target is not None and self.unit.group.halt_to_fire
        set_halted(frame, self.entity, bool(self.service_requester.order or halts_to_fire))

    def _select_weapon_and_target(self, snapshot: TargetSnapshot, location: Floats) -> int | None:
        """Return the index of the first weapon with ammunition and a target in range, and set `self.target`.

        The current target is kept while it is valid for that weapon.
        """
        for weapon_index, weapon in enumerate(self.unit.group.weapon):
            if self._count_rounds(weapon_index) < 1:
                continue
            domains = self.target_domains[weapon_index]
            visible = self.visible_enemies if weapon.needs_line_of_sight else None
            if (
                self.target
                and (visible is None or self.target in visible)
                and _is_valid_target(self.target, location, weapon.range_m, domains)
            ):
                return weapon_index
            enemies = snapshot.get_enemies(self.side, domains)
            if visible is None:
                nearest = enemies.find_nearest(location, weapon.range_m, _MAX_TARGET_CANDIDATES)
            else:
                nearest = enemies.find_nearest(location, weapon.range_m, _MAX_SIGHT_CANDIDATES)
                nearest = [enemy for enemy in nearest if enemy in visible][:_MAX_TARGET_CANDIDATES]
            candidates = [enemy for enemy in nearest if _is_valid_target(enemy, location, weapon.range_m, domains)]
            if candidates:
                self.target = candidates[self.unit.rng.integers(len(candidates))]
                return weapon_index
        return None

    def _aim_and_fire(self, frame: Frame, target: Entity, weapon_index: int) -> None:
        is_aimed = True
        if self.turret:
            forward_m, right_m, down_m = to_body_frame(self.entity, target.get_location())
            azimuth_rad = math.atan2(right_m, forward_m)
            is_aimed = self.turret_state.is_aimed_at(azimuth_rad)
            self._aim_turret(frame, azimuth_rad, math.atan2(-down_m, math.hypot(forward_m, right_m)))
        if is_aimed and frame.now >= self.weapon_ready_times[weapon_index] - 1e-9:
            self._fire_weapon(frame, target, weapon_index)

    def _fire_weapon(self, frame: Frame, target: Entity, weapon_index: int) -> None:
        weapon = self.unit.group.weapon[weapon_index]
        self.weapon_ready_times[weapon_index] = frame.now + weapon.interval_s
        if weapon.rounds is not None:
            self.entity[Supplies].adjust_stock(self.munition_types[weapon_index], -1)
        if self.unit.rng.random() < weapon.hit_chance:
            result = None  # the round's flight decides; either result below forces a miss
        elif target[EntityInfo].type.domain == AIR:
            result = DetonationResult.DETONATION
        else:
            result = DetonationResult.GROUND_IMPACT
        reach_m = _GUIDED_RANGE_FACTOR * weapon.range_m
        frame.emit(Shoot(self.entity, weapon.munition, target, result=result, reach_m=reach_m))

    def _count_rounds(self, weapon_index: int) -> float:
        if self.unit.group.weapon[weapon_index].rounds is None:
            return math.inf
        supplies = esper.try_component(self.entity.esper_id, Supplies)
        return supplies.stock.get(self.munition_types[weapon_index], 0.0) if supplies else 0.0

    def _aim_turret(self, frame: Frame, azimuth_rad: float, elevation_rad: float) -> None:
        if self.turret:
            duration_s = max(ENGAGED_DECISION_INTERVAL_S, frame.dt)
            self.turret_state.slew_to(azimuth_rad, elevation_rad, duration_s, math.radians(self.turret.slew_degps))

    def _update_designator(self) -> None:
        laser_code = self.unit.group.laser_code
        if laser_code is None:
            return
        designator = self.entity.get(Designator)
        if self.target and (designator is None or designator.target_id != self.target.id):
            self.entity.add(Designator(target_id=self.target.id, code=laser_code))
        elif designator and not self.target:
            self.entity.discard(Designator)


def _is_valid_target(enemy: Entity, location: Floats, range_m: float, domains: tuple[int, ...]) -> bool:
    if not is_active(enemy):
        return False
    return enemy[EntityInfo].type.domain in domains and math.dist(enemy.get_location(), location) <= range_m


class Crews(System):
    """Runs the decisions of every armed member of `units`, each on its own schedule.

    A crew keeps its target while it can. It decides every second, or twice a second in combat, within a budget of 900
    decisions a second for the node. A frozen crew does not reload or turn its turret, and cancels any service. With
    terrain, it tests the 32 nearest enemies in range for a line of sight between points 2 m above the locations.
    """

    def __init__(self, units: Sequence[SpawnedGroup]) -> None:
        self._crews = {member: _Crew(unit, member) for unit in units if unit.group.weapon for member in unit.members}
        self._attacked_units: set[SpawnedGroup] = set()
        self._target_snapshot: TargetSnapshot | None = None
        self._snapshot_time = -math.inf

    def start(self, frame: Frame) -> None:
        """Schedule each crew's first decision at a random time within the idle interval."""
        # A heap of (due time, crew index, crew). The index breaks ties.
        self._decision_queue = [
            (frame.now + crew.unit.rng.uniform(0, IDLE_DECISION_INTERVAL_S), crew_index, crew)
            for crew_index, crew in enumerate(self._crews.values())
        ]
        heapq.heapify(self._decision_queue)

    def process(self, frame: Frame) -> None:
        """Handle attacks and ended services, and run the decisions that are due, up to the frame's limit."""
        if not self._crews:
            return
        self._handle_events(frame)
        if self._decision_queue[0][0] > frame.now + 1e-9:
            return
        max_count = math.ceil(_MAX_DECISIONS_PER_S * frame.dt)
        due_crews: list[tuple[int, _Crew]] = []
        while self._decision_queue and self._decision_queue[0][0] <= frame.now + 1e-9 and len(due_crews) < max_count:
            _, crew_index, crew = heapq.heappop(self._decision_queue)
            if crew.entity.alive:
                due_crews.append((crew_index, crew))
            else:
                del self._crews[crew.entity]
        if due_crews:
            self._run_decisions(frame, due_crews)

    def _run_decisions(self, frame: Frame, due_crews: list[tuple[int, _Crew]]) -> None:
        if self._target_snapshot is None or frame.now >= self._snapshot_time + IDLE_DECISION_INTERVAL_S:
            self._target_snapshot = TargetSnapshot(frame.world)
            self._snapshot_time = frame.now
        if not get_world_terrain(frame.world).is_flat:
            firing_crews = [crew for _, crew in due_crews if self._may_fire(crew)]
            candidates = {crew.entity: crew.find_sight_candidates(self._target_snapshot) for crew in firing_crews}
            for entity, enemies in find_visible_enemies(frame.world, candidates).items():
                self._crews[entity].visible_enemies = enemies
        for crew_index, crew in due_crews:
            previous_change_count = crew.turret_state.change_count
            delay_s = crew.run_decision(frame, self._target_snapshot, self._may_fire(crew))
            heapq.heappush(self._decision_queue, (frame.now + delay_s, crew_index, crew))
            if crew.turret_state.change_count != previous_change_count:
                crew.entity[State].set(parts=crew.turret_state.to_parts())

    def _may_fire(self, crew: _Crew) -> bool:
        rule = crew.unit.group.engage
        return rule == "free" or (rule == "return" and crew.unit in self._attacked_units)

    def _handle_events(self, frame: Frame) -> None:
        for fired in frame.events(Fired):
            self._record_attack(find_local_entity(frame, fired.pdu.target_id))
        for hit in frame.events(Hit):
            self._record_attack(hit.entity)
        for ended in frame.events(ServiceEnded):
            crew = self._crews.get(ended.order.receiver)
            if crew:
                crew.service_requester.on_service_ended(frame, ended.order)

    def _record_attack(self, entity: Entity | None) -> None:
        if entity in self._crews:
            self._attacked_units.add(self._crews[entity].unit)
