"""The data of a node: its components, the world that stores them, its settings and its frame.

The package `entities` is the entity store. Only the core systems import from it; other code uses these exports.
"""

from ..protocol.enums import Damage, Domain, Force, Kind
from .aircraft import Autopilot, Controls, FlightData, Properties
from .entities.columns import Columns
from .entities.entity_table import EntityTable
from .entities.events import EntityDamaged, EntityFrozen, EntityJoined, EntityLeft, EntityUpdated, IdConflict
from .entities.garbage_collection import pause_garbage_collection
from .entities.handles import DeadReckonData, Entity, EntityGoneError, EntityInfo, State, Vector
from .entities.local import LocalEntities
from .entities.pose import Pose
from .entities.relative import MAX_COORDINATE_M, RelativeGeometry, to_ecef_locations
from .entities.remote import RemoteEntities
from .entities.sea_level import SeaLevelGrid, compute_sea_level_m
from .entities.setters.fields import (
    ANGLE_FIELDS,
    COURSE_FIELDS,
    GEODETIC_FIELDS,
    SpawnFields,
    decode_entity_type,
    parse_force,
)
from .entities.setters.values import validate_fields
from .entities.table import Column, Table
from .frame import Arrival, Frame
from .settings import Settings
from .stats import Stats
from .transport import Transport
from .world import World

__all__ = [
    "ANGLE_FIELDS",
    "COURSE_FIELDS",
    "GEODETIC_FIELDS",
    "MAX_COORDINATE_M",
    "Arrival",
    "Autopilot",
    "Column",
    "Columns",
    "Controls",
    "Damage",
    "DeadReckonData",
    "Domain",
    "Entity",
    "EntityDamaged",
    "EntityFrozen",
    "EntityGoneError",
    "EntityInfo",
    "EntityJoined",
    "EntityLeft",
    "EntityTable",
    "EntityUpdated",
    "FlightData",
    "Force",
    "Frame",
    "IdConflict",
    "Kind",
    "LocalEntities",
    "Pose",
    "Properties",
    "RelativeGeometry",
    "RemoteEntities",
    "SeaLevelGrid",
    "Settings",
    "SpawnFields",
    "State",
    "Stats",
    "Table",
    "Transport",
    "Vector",
    "World",
    "compute_sea_level_m",
    "decode_entity_type",
    "parse_force",
    "pause_garbage_collection",
    "to_ecef_locations",
    "validate_fields",
]
