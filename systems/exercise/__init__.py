"""The DIS interactions (warfare, collision, logistics, emissions and management), each an ordinary system."""

from collections.abc import Mapping

from ...components.exercise.damage_table import DamageTable
from ...components.exercise.ground import Ground
from ..common.host import SystemHost
from ..terrain import get_world_terrain
from .collision.collision import Collision
from .emissions.publishing import Emissions
from .emissions.tracking import EmissionTracker
from .logistics.logistics import Logistics
from .management.management import ActionHandler, Management
from .management.requests import Requests
from .management.transfer import Transfer
from .warfare.assessment import Assessment
from .warfare.trigger import Trigger
from .warfare.warfare import Warfare
from .warfare.wrecks import Wrecks

__all__ = [
    "Assessment",
    "Collision",
    "EmissionTracker",
    "Emissions",
    "Logistics",
    "Management",
    "Requests",
    "Transfer",
    "Trigger",
    "Warfare",
    "Wrecks",
    "take_part",
]


def take_part(
    node: SystemHost,
    *,
    table: DamageTable | None = None,
    ground: Ground | None = None,
    actions: Mapping[int, ActionHandler] | None = None,
) -> None:
    """Add to `node` the interaction systems that `disworld fly` and `disworld run` use.

    `table` replaces the default damage table. `ground` becomes the ground of the whole node. `actions` maps additional
    action ids to the handlers of their Action Requests.
    """
    world = node.world
    world.ground = ground or get_world_terrain(world)
    systems = (
        Management(actions),
        Requests(),
        Transfer(),
        Trigger(),
        Warfare(table),
        Assessment(table),
        Wrecks(),
        Logistics(),
        Collision(table),
        EmissionTracker(),
        Emissions(),
    )
    for system in systems:
        node.add(system)
