"""Spawning of a scenario's groups, with their routes and components."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...components import Autopilot, Controls, Entity, Properties, World
from ...components.exercise import Damageable, Emitters, Supplier, Supplies
from ...components.exercise.logistics import OFFERS_REPAIR, OFFERS_SUPPLIES
from ...components.scenario import Depot, Emitter, Group
from ...protocol import BeamSweep, EmitterBeam, EmitterSystem, EntityType
from ...protocol.appearance import get_running_appearance
from ...protocol.constants import AIR, LAND, SUBSURFACE, SURFACE
from ..terrain import Terrain
from . import formations
from .ground_clamping import compute_ground_tilt_rad, compute_surface_height_m
from .routes import RandomWalkRoute, Route, StationaryRoute, WaypointRoute
from .turret import TurretState

_BEAM_FUNCTION_SEARCH = 1
_TURN_MARGIN = 1.1  # a path's turn radius exceeds its members' minimum, so that they can regain their lanes
_AUTOPILOT_TURN_MPS2 = 4.0  # the lateral acceleration at the autopilot's bank angle


class DomainDefaults(NamedTuple):
    """The movement settings of a group in one domain, for the keys that the scenario file omits."""

    spacing_m: float
    turn_degps: float
    at_end: str


_DEFAULTS_BY_DOMAIN = {
    LAND: DomainDefaults(50.0, 20.0, "stop"),
    AIR: DomainDefaults(200.0, 6.0, "loop"),
    SURFACE: DomainDefaults(1000.0, 2.0, "stop"),
    SUBSURFACE: DomainDefaults(1000.0, 2.0, "stop"),
}


@dataclass(eq=False)
class SpawnedGroup:
    """A scenario `group` with its entities, its route, its resolved settings and its random generator."""

    group: Group
    members: list[Entity]
    route: Route
    spacing_m: float
    turn_radps: float
    domain: int
    rng: np.random.Generator

    @property
    def is_airborne(self) -> bool:
        """Whether the group's entity type is in the air domain."""
        return self.domain == AIR


def spawn_group(world: World, group: Group, seed: int, terrain: Terrain) -> SpawnedGroup:
    """Spawn the members of `group` in formation at the start of its route. `seed` is the scenario's random seed."""
    # Seeded by name, so that a group's behaviour does not depend on which other groups its node runs.
    rng = np.random.default_rng([seed, zlib.crc32(group.name.encode())])
    properties = group.load_aircraft_properties()
    entity_type = EntityType.parse(group.type or (properties.type if properties else ""))
    defaults = _DEFAULTS_BY_DOMAIN.get(entity_type.domain, _DEFAULTS_BY_DOMAIN[LAND])
    spacing_m = group.spacing_m or defaults.spacing_m
    turn_radps = math.radians(group.turn_degps or defaults.turn_degps)
    if group.aircraft:
        turn_radps = _AUTOPILOT_TURN_MPS2 / group.speed_mps
    route = _build_route(group, spacing_m, turn_radps, defaults, rng)
    lat, lon = route.start_positions
    on_land = entity_type.domain == LAND
    height_m = group.path[0][2]
    alt = compute_surface_height_m(terrain, lat, lon, on_land) + height_m
    heading_rad = np.broadcast_to(route.heading_rad, group.count)
    is_on_ground = on_land and not height_m
    pitch, roll = np.degrees(compute_ground_tilt_rad(terrain, lat, lon, heading_rad)) * is_on_ground
    heading = np.degrees(heading_rad)
    members = world.spawn_many(
        group.count,
        type=entity_type,
        force=group.force,
        marking=group.build_markings(),
        appearance=get_running_appearance(entity_type),
        capabilities=_compute_capabilities(group),
        lat_deg=lat,
        lon_deg=lon,
        alt_m=alt,
        heading_deg=heading,
        pitch_deg=pitch,
        roll_deg=roll,
        speed_mps=group.speed_mps,
    )
    if group.turret:
        world.local.set(members, parts=TurretState().to_parts())
    if any(_iter_components(group, properties, 0.0, 0.0)):
        for member, alt_m, heading_deg in zip(members, alt.tolist(), heading.tolist(), strict=True):
            member.add(*_iter_components(group, properties, alt_m, heading_deg))
    return SpawnedGroup(group, members, route, spacing_m, turn_radps, entity_type.domain, rng)


def _build_route(
    group: Group, spacing_m: float, turn_radps: float, defaults: DomainDefaults, rng: np.random.Generator
) -> Route:
    radius_m = group.radius_m or 0.0
    path = group.path
    offsets_m = formations.compute_formation_offsets(group.formation, group.count, spacing_m, radius_m, rng)
    if len(path) > 1:
        return WaypointRoute(
            path,
            offsets_m,
            is_loop=bool(group.aircraft) or (group.at_end or defaults.at_end) == "loop",
            rotates_formation=group.formation != "scatter",
            speed_mps=group.speed_mps,
            turn_radius_m=_TURN_MARGIN * group.speed_mps / turn_radps,
            spacing_m=spacing_m,
        )
    if radius_m and group.speed_mps:
        return RandomWalkRoute(path[0], radius_m, group.speed_mps, offsets_m, rng)
    return StationaryRoute(path[0], math.radians(group.heading_deg), offsets_m)


def _get_depot(group: Group) -> Depot | None:
    if group.supplier is True:
        return Depot()
    return group.supplier or None


def _compute_capabilities(group: Group) -> int:
    depot = _get_depot(group)
    capabilities = 0
    if depot is not None:
        if group.supply:
            capabilities |= OFFERS_SUPPLIES
        if depot.repair_s is not None:
            capabilities |= OFFERS_REPAIR
    return capabilities


def _compute_initial_stock(group: Group) -> dict[str, float]:
    """Return one member's total quantity of each supply type, from its weapons' rounds and its `supply` list."""
    stock: dict[str, float] = {}
    for weapon in group.weapon:
        if weapon.rounds is not None:
            stock[weapon.munition] = stock.get(weapon.munition, 0.0) + weapon.rounds
    for supply in group.supply:
        stock[supply.type] = stock.get(supply.type, 0.0) + supply.quantity
    return stock


def _iter_components(group: Group, properties: Properties | None, alt_m: float, heading_deg: float) -> Iterator[object]:
    """Yield new components for one member of `group`."""
    if properties:
        yield from (properties, Controls(throttle=0.7), Autopilot(alt_m, group.speed_mps, heading_deg))
    stock = _compute_initial_stock(group)
    if stock:
        yield Supplies.create_full(stock)
    if not group.damageable:
        yield Damageable(False)
    depot = _get_depot(group)
    if depot:
        yield Supplier(depot.reach_m, depot.repair_s)
    if group.emitter:
        yield Emitters([_build_emitter_system(number, emitter) for number, emitter in enumerate(group.emitter, 1)])
    if group.iff:
        yield group.iff.to_component()


def _build_emitter_system(number: int, emitter: Emitter) -> EmitterSystem:
    angles_deg = emitter.azimuth_deg, emitter.width_deg / 2, emitter.elevation_deg, emitter.height_deg / 2
    beam = EmitterBeam(
        number=1,
        function=_BEAM_FUNCTION_SEARCH,
        frequency_hz=emitter.frequency_hz,
        radiated_power_dbm=emitter.power_dbm,
        sweep=BeamSweep(*map(math.radians, angles_deg)),
    )
    return EmitterSystem(name=int(emitter.name), function=int(emitter.function), number=number, beams=[beam])
