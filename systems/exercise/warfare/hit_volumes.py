"""Hit volumes: the shapes against which rounds and blasts are tested."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ....components import Columns, Entity, World
from ....components.exercise.damage_table import DamageTable
from ....protocol.arrays import Floats, Rows
from ....protocol.constants import LIFE_FORM
from ....protocol.spatial import rotations
from ....protocol.spatial.vectors import dot, norm, normalize
from ...common.entity_queries import (
    BODY_FORWARD_AXIS,
    compute_closest_approach_fraction,
    gather_entity_columns,
    get_effective_velocities,
)

_POSTURE_SHIFT = 16
_HEIGHT_FRACTIONS = np.ones(16)  # the fraction of a life form's standing height, by SISO posture; 0 is lying down
_HEIGHT_FRACTIONS[[4, 10, 11, 12]] = 0.72  # kneeling, sitting, squatting and crouching
_HEIGHT_FRACTIONS[[5, 6, 7]] = 0.0  # prone, crawling and swimming


class HitVolumes:
    """The hit volumes of the entities in `columns`, selected or reordered by `order`.

    Each is a capsule: the points within `radius_m` of an axis segment. For most entities the segment has zero length,
    which gives a sphere. Points and vectors are ECEF, with one column for each volume.
    """

    def __init__(self, table: DamageTable, columns: Columns, order: Rows | slice = slice(None)) -> None:
        self.target_indices = table.find_target_indices(columns.type)[order]
        class_sizes_m = np.array([(target_class.radius_m, target_class.height_m) for target_class in table.target])
        radius_m, height_m = class_sizes_m.T[:, self.target_indices]
        self.radius_m: Floats = radius_m
        self._columns = columns
        self._order = order
        self._base: Floats = columns.location_ecef_m[:, order]
        self._axis = np.zeros(self._base.shape)
        if height_m.any():
            self._apply_posture(height_m)

    @classmethod
    def from_entities(cls, table: DamageTable, world: World, entities: Sequence[Entity]) -> Self:
        """Return the hit volumes of `entities`, in their order."""
        return cls(table, *gather_entity_columns(world, entities))

    @property
    def center(self) -> Floats:
        """The centre of each volume, in metres."""
        return self._base + self._axis / 2

    @property
    def velocity(self) -> Floats:
        """The velocity of each volume in m/s, which is zero for a frozen entity."""
        return get_effective_velocities(self._columns)[:, self._order]

    def compute_clearance_m(self, points: Floats) -> Floats:
        """Return the distance of each of `points` from the surface of its volume. It is negative inside."""
        offset = self._base - points
        return norm(offset + self._axis * compute_closest_approach_fraction(offset, self._axis)) - self.radius_m

    def find_closest_approach(self, start: Floats, displacement: Floats, elapsed_s: Floats) -> tuple[Floats, Floats]:
        """Return the fraction of each segment at which it was nearest to its volume, and that point.

        Each segment was travelled from `start` in the last `elapsed_s`. The test allows for the volume's motion in that
        time, and the point is moved with the volume to its current location.
        """
        axis = self._axis
        volume_displacement = self.velocity * elapsed_s
        offset = start + volume_displacement - self._base
        relative_displacement = displacement - volume_displacement
        # Find where the two lines are nearest, and then the point of each segment that is nearest to that of the other.
        perpendicular = relative_displacement - axis * (dot(relative_displacement, axis) / (dot(axis, axis) + 1e-30))
        nearest_to_line = offset + relative_displacement * compute_closest_approach_fraction(offset, perpendicular)
        axis_fraction = compute_closest_approach_fraction(-nearest_to_line, axis)
        fraction = compute_closest_approach_fraction(offset - axis * axis_fraction, relative_displacement)
        return fraction, self._base + offset + relative_displacement * fraction

    def _apply_posture(self, height_m: Floats) -> None:
        """Set each axis: vertical and scaled by the posture, or along the body's forward axis if it is lying down."""
        columns = self._columns
        up = normalize(self._base)
        postures = (columns.appearance >> _POSTURE_SHIFT & 15) * (columns.type[0] == LIFE_FORM)
        height_fractions = _HEIGHT_FRACTIONS[postures[self._order]]
        self._axis = up * np.maximum(height_m * height_fractions - self.radius_m, 0)
        is_lying = (height_fractions == 0) & (height_m > 0)
        if is_lying.any():
            forward = rotations.rotate(columns.attitude[:, self._order], BODY_FORWARD_AXIS[:, None])
            lying_axis = forward * np.maximum(height_m - self.radius_m, 0)
            self._base = self._base + (up * self.radius_m / 2 - lying_axis / 2) * is_lying
            self._axis = np.where(is_lying, lying_axis, self._axis)
