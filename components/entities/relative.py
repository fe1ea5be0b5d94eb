"""Range, bearing, elevation and closure from one observer to many entities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from ...protocol.arrays import Array, Floats, RowSelector
from ...protocol.spatial.formulas import rotations, vectors, wgs84
from ...protocol.spatial.formulas.elementary import DEGREES_PER_RADIAN, EPSILON, arctan2, select
from ..compiler import ArraySpec, FloatMatrix, kernel
from ..compiler.records import load_row_vector
from .handles import Entity
from .pose import to_read_only
from .reading import Triple

if TYPE_CHECKING:
    from .entity_table import EntityTable
    from .local import LocalEntities

MAX_COORDINATE_M = 1e9
_MIN_RADIUS_M = 1e6  # a location nearer to the earth's centre is probably a latitude, longitude and height
_MIN_OFFSET_M = 1e-6  # a shorter offset is rounding error, and has no direction

# Contiguous, so that the kernel's loop is vectorised.
_Vectors: TypeAlias = Annotated[Array, ArraySpec(np.float64, 2, is_read_only=True)]


@dataclass(frozen=True, eq=False)
class RelativeGeometry:
    """The position and motion of n entities relative to an observer, as read-only arrays of shape (n,).

    All four are 0 for an entity at the observer's location, such as the observer itself.

    Attributes:
        range_m: The slant range.
        bearing_deg: The direction clockwise from true north at the observer, from 0 to under 360.
        elevation_deg: The angle above the observer's local horizontal plane, from -90 to 90.
        closure_mps: The rate at which the range decreases. A frozen entity counts as being at rest.
    """

    range_m: Floats
    bearing_deg: Floats
    elevation_deg: Floats
    closure_mps: Floats


def to_ecef_locations(name: str, value: object, *, allow_many: bool = False) -> Floats:
    """Return the argument `name` as an array of shape (3,) or, if `allow_many`, of shape (3, n).

    Raises TypeError if `value` is not numeric, and ValueError if it has another shape or a coordinate is out of range.
    """
    try:
        locations = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an entity or ECEF coordinates in metres, not {value!r:.80}") from None
    if locations.shape[:1] != (3,) or locations.ndim > (2 if allow_many else 1):
        expected = "(3,) or (3, n)" if allow_many else "(3,)"
        raise ValueError(f"the ECEF coordinates of {name} must have shape {expected}, not {locations.shape}")
    is_in_range = np.abs(locations) <= MAX_COORDINATE_M
    if not is_in_range.all():
        invalid_value = locations[~is_in_range][0]
        raise ValueError(f"the ECEF coordinates of {name} must be within ±{MAX_COORDINATE_M:g}, not {invalid_value}")
    # Zero is the unset location of a PDU, and an array may hold that of a remote entity, which can be anywhere.
    if locations.ndim == 1 and 0 < np.linalg.norm(locations) < _MIN_RADIUS_M:
        raise ValueError(
            f"{name} must be ECEF coordinates in metres, but {locations.tolist()} is near the earth's centre; "
            "convert a latitude and longitude with geodetic_to_ecef"
        )
    return locations


def compute_relative_geometry(
    selections: Sequence[tuple[EntityTable, RowSelector]], observer: Entity | ArrayLike
) -> RelativeGeometry:
    """Return the geometry of the rows of `selections` from `observer`, which is an entity or an ECEF location."""
    if isinstance(observer, Entity):
        origin = tuple(observer.get_location().tolist())
        observer_rows = slice(observer.row, observer.row + 1)
        velocity = tuple(_compute_effective_velocities(observer.table, observer_rows)[:, 0].tolist())
    else:
        origin = tuple(to_ecef_locations("observer", observer).tolist())
        velocity = (0.0, 0.0, 0.0)
    locations = [np.ascontiguousarray(table.get_locations(rows)) for table, rows in selections]
    result = np.empty((4, sum([block.shape[1] for block in locations])))
    start = 0
    for (table, rows), block in zip(selections, locations, strict=True):
        velocities = np.ascontiguousarray(_compute_effective_velocities(table, rows))
        _fill_geometry(block, velocities, origin, velocity, start, result)
        start += block.shape[1]
    result = to_read_only(result)
    return RelativeGeometry(result[0], result[1], result[2], result[3])  # several times as fast as unpacking


def _compute_effective_velocities(table: EntityTable, rows: RowSelector) -> Floats:
    """Return the velocities of `rows`, with zero for a frozen entity. A remote one's model has that already."""
    velocities = table.compute_velocity(rows)
    if table.local:
        frozen_mask = cast("LocalEntities", table).get_frozen_mask(rows)
        if np.count_nonzero(frozen_mask):
            return np.where(frozen_mask, 0.0, velocities)
    return velocities


@kernel
def _fill_geometry(
    locations: _Vectors,
    velocities: _Vectors,
    origin: Triple,
    origin_velocity: Triple,
    start: int,
    result: FloatMatrix,
) -> None:
    """Write the fields of `RelativeGeometry` to the rows of `result`, from column `start` on."""
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(origin)
    frame = wgs84.compute_ned_frame(lat_deg, lon_deg)
    north_axis = rotations.rotate(frame, (1.0, 0.0, 0.0))
    east_axis = rotations.rotate(frame, (0.0, 1.0, 0.0))
    down_axis = rotations.rotate(frame, (0.0, 0.0, 1.0))
    range_m = result[0, start:]
    bearing_deg = result[1, start:]
    elevation_deg = result[2, start:]
    closure_mps = result[3, start:]
    for index in range(locations.shape[1]):
        offset = vectors.subtract(load_row_vector(locations, index), origin)
        north = vectors.dot(offset, north_axis)
        east = vectors.dot(offset, east_axis)
        up = 0 - vectors.dot(offset, down_axis)
        horizontal_m = np.sqrt(north * north + east * east)
        distance_m = vectors.norm(offset)
        angle_deg = arctan2(east, north) * DEGREES_PER_RADIAN
        # Rounding error must not show north as 360.
        angle_deg = select(east < -_MIN_OFFSET_M, angle_deg + 360, abs(angle_deg))
        closing_velocity = vectors.subtract(origin_velocity, load_row_vector(velocities, index))
        range_m[index] = distance_m
        bearing_deg[index] = select(horizontal_m < _MIN_OFFSET_M, 0.0, angle_deg)
        elevation_deg[index] = arctan2(up, horizontal_m) * DEGREES_PER_RADIAN
        closure_mps[index] = vectors.dot(offset, closing_velocity) / (distance_m + EPSILON)
