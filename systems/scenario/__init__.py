"""Semi-automated forces: spawning, driving and fighting the groups of a scenario."""

from ...components.exercise import Ground
from ...components.scenario import Scenario
from ...protocol.spatial.geoid import SeaLevel
from ..common.host import SystemHost
from ..terrain import Terrain, get_world_terrain
from .crews import Crews
from .driving import Driving
from .spawning import spawn_group

__all__ = ["Crews", "Driving", "Scenario", "deploy"]


def deploy(node: SystemHost, scenario: Scenario, *, ground: Ground | None = None) -> Terrain:
    """Spawn the groups of `scenario` in `node`, add the systems that drive them, and return their terrain.

    The groups fight only if `take_part` is called on the node too. Their terrain is `ground`, or else the node's. If
    that is flat and the scenario sets `ground_m`, it is at that height. It becomes the ground of the whole node.
    """
    world = node.world
    world.ground = ground or world.ground
    if get_world_terrain(world).is_flat and scenario.ground_m is not None:
        world.ground = Terrain(sea_level=SeaLevel(scenario.ground_m))
    units = [spawn_group(world, group, scenario.seed, get_world_terrain(world)) for group in scenario.group]
    node.add(Driving(units))
    node.add(Crews(units))
    return get_world_terrain(world)
