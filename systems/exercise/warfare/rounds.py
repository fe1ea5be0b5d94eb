"""A round in flight, its burst, and the base class and helpers of trajectories."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ....components import Columns, Entity, EntityInfo, Frame, Vector
from ....components.exercise.damage import is_destroyed
from ....components.exercise.damage_table import DamageTable, MunitionClass
from ....components.exercise.ground import Ground
from ....components.exercise.warfare import DetonationResult, Shoot, to_entity_id
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import norm
from ....protocol.wire import NO_ID, ZERO
from ...common.entity_queries import is_frozen, to_body_frame
from ...common.spatial_index import iter_pairs_within_radius
from ...terrain import get_world_terrain
from .hit_volumes import HitVolumes

STEP_S = 0.1  # the interval between two updates of a round in flight
_MAX_TARGET_SPEED_MPS = 1000.0
# Scales an ECEF location to a vector along the downward normal, within 1e-5 rad up to a height of 19 km.
_LOCATION_TO_DOWN = -np.array([[1.0], [1.0], [(1 - wgs84.FLATTENING) ** -2]])


class Burst(NamedTuple):
    """The end of a round's flight: its ECEF `location` in metres, its `DetonationResult`, and its target, if any."""

    location: Floats
    result: int
    target: Entity | None = None
    on_target_m: Vector | None = None  # the location in the target's body axes, if it has been computed

    def get_location_on_target(self) -> Vector:
        """Return the location in the target's body axes, in metres, or zero if there is no target."""
        if not self.target:
            return ZERO
        return self.on_target_m or to_body_frame(self.target, self.location)


class Round:
    """A round in flight. Its trajectory updates it when `wait_s` has counted down to zero.

    `muzzle`, `location` and `aim` are ECEF points in metres, and `velocity` is ECEF in m/s.
    """

    def __init__(
        self,
        order: Shoot,
        munition_class: MunitionClass,
        trajectory: "RoundTrajectory",
        muzzle: Floats,
        shooter_velocity: Floats,
    ) -> None:
        self.order = order
        self.munition_class = munition_class
        self.trajectory = trajectory
        self.target_id = NO_ID if order.target is None else to_entity_id(order.target)
        self.muzzle = muzzle if order.muzzle_ecef_m is None else np.asarray(order.muzzle_ecef_m)
        self.location = self.muzzle
        self.aim = self.muzzle if order.impact_ecef_m is None else np.asarray(order.impact_ecef_m)
        self.velocity = shooter_velocity
        self.speed_mps = order.speed_mps or munition_class.speed_mps
        self.reach_m = max(order.reach_m, munition_class.range_m)  # the maximum flight distance
        self.entity: Entity | None = None  # the munition entity of a guided round
        self.range_m = 0.0  # from the muzzle to the aim point, at launch
        self.age_s = 0.0
        self.last_step_age_s = 0.0
        self.wait_s = 0.0
        self.is_arriving = False  # its next update ends its flight

    @property
    def is_frozen(self) -> bool:
        """Whether the round or its shooter is frozen, which pauses its flight."""
        return any(entity and entity.alive and is_frozen(entity) for entity in (self.entity, self.order.shooter))

    @property
    def is_lost(self) -> bool:
        """Whether its entity was removed or destroyed. Destruction does not override a result set in the order."""
        if self.entity is None:
            return False
        if not self.entity.alive:
            return True
        return self.order.result is None and is_destroyed(self.entity)


def gather_attribute(rounds: Sequence[Round], name: str) -> Floats:
    """Return the attribute `name`, which may be dotted, of all `rounds` as an array of shape (n,) or (3, n)."""
    return np.array(list(map(attrgetter(name), rounds)), np.float64).T


def set_attributes(rounds: Sequence[Round], **columns: Array) -> None:
    """Set attributes of `rounds` from arrays of shape (n,) or (3, n). This is the inverse of `gather_attribute`."""
    for name, column in columns.items():
        values = column.T if column.ndim > 1 else column.tolist()
        for round, value in zip(rounds, values, strict=True):
            setattr(round, name, value)


class RoundTrajectory(ABC):
    """A flight model for rounds, which processes them in batches. With no `ground`, it uses the world's terrain."""

    def __init__(self, table: DamageTable, ground: Ground | None) -> None:
        self.table = table
        self.ground = ground

    @abstractmethod
    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Set the initial velocity and `wait_s` of new `rounds`."""

    @abstractmethod
    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> dict[Round, Burst]:
        """Update `rounds`, whose `wait_s` has expired, and return the bursts of those whose flight has ended."""

    def compute_height_m(self, frame: Frame, points: Floats) -> Floats:
        """Return the height above the ground of each of the ECEF `points`."""
        lat, lon, alt = wgs84.ecef_to_geodetic(points)
        ground = self.ground or get_world_terrain(frame.world)
        height_m: Floats = alt - ground(lat, lon)
        return height_m

    def find_entity_impacts(self, frame: Frame, rounds: list[Round], displacement: Floats) -> dict[Round, Burst]:
        """Return the first entity, other than its shooter, that each round hits over `displacement` from `location`."""
        start = gather_attribute(rounds, "location")
        elapsed_s = gather_attribute(rounds, "age_s") - gather_attribute(rounds, "last_step_age_s")
        search_radii_m = norm(displacement) / 2 + self.table.max_radius_m + _MAX_TARGET_SPEED_MPS * elapsed_s
        shooter_keys = np.array([round.order.shooter.key for round in rounds])
        first_fractions: dict[Round, float] = {}
        bursts: dict[Round, Burst] = {}
        for indices, nearby in _iter_nearby_entities(frame, start + displacement / 2, search_radii_m):
            volumes = HitVolumes(self.table, nearby)
            fractions, points = volumes.find_closest_approach(
                start[:, indices], displacement[:, indices], elapsed_s[indices]
            )
            is_hit = (volumes.compute_clearance_m(points) < 0) & (nearby.key != shooter_keys[indices])
            for pair in is_hit.nonzero()[0].tolist():
                round = rounds[indices[pair]]
                if fractions[pair] < first_fractions.get(round, np.inf):
                    first_fractions[round] = fractions[pair]
                    entity = frame.world.find_entity(nearby.key.item(pair))
                    bursts[round] = Burst(points[:, pair], DetonationResult.ENTITY_IMPACT, entity)
        return bursts


def _iter_nearby_entities(frame: Frame, points: Floats, radii_m: Floats) -> Iterator[tuple[Rows, Columns]]:
    """Yield batches of (point, entity within its radius) pairs, as indices of `points` and the entities' columns."""
    for table in (frame.world.local, frame.world.remote):
        if len(table):
            for point_indices, rows in iter_pairs_within_radius(points, radii_m, table.get_locations()):
                yield point_indices, table.columns(rows)


def spawn_munition_entities(frame: Frame, rounds: list[Round]) -> None:
    """Spawn a munition entity at the muzzle of each of `rounds`, and store it in the round's `entity`."""
    muzzles = gather_attribute(rounds, "muzzle")
    entities = frame.world.spawn_many(
        len(rounds),
        type=[round.order.munition for round in rounds],
        force=[round.order.shooter[EntityInfo].force for round in rounds],
        location_ecef_m=muzzles,
        **compute_motion_fields(muzzles, gather_attribute(rounds, "velocity")),
    )
    for round, entity in zip(rounds, entities, strict=True):
        round.entity = entity


def compute_motion_fields(location: Floats, velocity: Floats) -> dict[str, Any]:
    """Return the `spawn` or `set` fields of entities that point along their ECEF `velocity`, with zero roll."""
    x, y, z = velocity
    psi = np.arctan2(y, x)
    theta = np.arctan2(-z, np.hypot(x, y))
    # Phi turns the body's y axis to the horizontal, which is perpendicular to the ellipsoid's normal.
    down_x, down_y, down_z = location * _LOCATION_TO_DOWN
    down_ahead = down_x * np.cos(psi) + down_y * np.sin(psi)
    down_right = down_y * np.cos(psi) - down_x * np.sin(psi)
    phi = np.arctan2(-down_right, down_ahead * np.sin(theta) + down_z * np.cos(theta))
    return {
        "velocity_ecef_mps": velocity,
        "orientation_ecef_rad": np.array([psi, theta, phi]),
        "acceleration_ecef_mps2": (0, 0, 0),
        "angular_velocity_radps": (0, 0, 0),
    }
