"""Position fixes, and the interpolated path: a cubic from one fix to the next, and a straight line after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ....components.compiler import ArraySpec, IndexArray, kernel
from ....components.compiler.records import load_vector, make_record_dtype
from ....protocol.arrays import Array, Floats
from ....protocol.spatial import rotations, wgs84
from ....protocol.spatial.formulas.wgs84 import ecef_to_geodetic
from ....protocol.spatial.vectors import norm

STEP_S = 0.2  # the interval between updates of an entity, which is extrapolated in between
_MAX_SPEED_RATIO = 3.0  # a cubic reverses direction if its start or end speed exceeds this multiple of its mean speed

# A position or velocity of four components is as in `Fixes`.
SEGMENT_DTYPE = make_record_dtype(
    start_time=np.float64,
    coefficients=(np.float64, (4, 4)),  # the rows multiply 1, t, t² and t³, where t is the time since `start_time`
    end_time=np.float64,  # after this, the path continues at `end_velocity`
    end_position=(np.float64, 4),
    end_velocity=(np.float64, 4),
    end_angles_rad=(np.float64, 3),  # heading, pitch and roll, each NaN if it is to be derived from the motion
    stop_time=np.float64,  # `end_time` if `end_velocity` is zero, or else infinity
    velocity_jump_mps=np.float64,  # the change in velocity, from that of the start fix, after STEP_S
)
POINT_DTYPE = make_record_dtype(
    time=np.float64,
    position=(np.float64, 4),
    velocity=(np.float64, 4),
    lat_deg=np.float64,
    lon_deg=np.float64,
)
SegmentArray: TypeAlias = Annotated[Array, ArraySpec(SEGMENT_DTYPE)]
PointArray: TypeAlias = Annotated[Array, ArraySpec(POINT_DTYPE)]


class Fixes(NamedTuple):
    """The timed positions of n entities. Positions are ECEF, so the poles and the date line need no special case."""

    time: Floats  # (n,): seconds on the node's clock
    position: Floats  # (4, n): x, y and z of the point on the ellipsoid, and the height for its `AltitudeMode`; metres
    velocity: Floats  # (4, n): the time derivative of `position`
    angles_deg: Floats  # (3, n): heading, pitch and roll, each NaN if it is to be derived from the motion

    @classmethod
    def from_geodetic(
        cls,
        time: ArrayLike,
        lat_deg: Floats,
        lon_deg: Floats,
        height_m: ArrayLike = 0.0,
        *,
        speed_mps: ArrayLike = 0.0,
        heading_deg: ArrayLike = np.nan,
        pitch_deg: ArrayLike = np.nan,
        roll_deg: ArrayLike = np.nan,
    ) -> Fixes:
        """Create fixes that move horizontally along `heading_deg`. Scalars are broadcast to the shape of `lat_deg`."""
        columns = np.empty((6, len(lat_deg)))
        for index, values in enumerate((time, height_m, speed_mps, heading_deg, pitch_deg, roll_deg)):
            columns[index] = values
        times, heights_m, speeds_mps = columns[:3]
        angles_deg = columns[3:]
        position = np.empty((4, len(lat_deg)))
        position[:3] = wgs84.geodetic_to_ecef(lat_deg, lon_deg)
        position[3] = heights_m
        velocity = np.zeros(position.shape)
        if speeds_mps.any():
            course_rad = np.radians(angles_deg[0])
            velocity_ned = np.array([speeds_mps * np.cos(course_rad), speeds_mps * np.sin(course_rad), velocity[3]])
            velocity[:3] = rotations.rotate(wgs84.compute_ned_frame(lat_deg, lon_deg), velocity_ned)
        return cls(times, position, velocity, angles_deg)

    @classmethod
    def concatenate(cls, parts: Sequence[Fixes]) -> Fixes:
        """Join `parts` into one batch, in order."""
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    def select(self, selection: Array | slice) -> Fixes:
        """Return the fixes chosen by `selection`, which is an array of indices, a mask or a slice."""
        time, position, velocity, angles_deg = self
        return Fixes(time[selection], position[:, selection], velocity[:, selection], angles_deg[:, selection])

    def extrapolate_to(self, time: Floats) -> Fixes:
        """Return the fixes moved to `time` at constant velocity."""
        return Fixes(time, self.position + self.velocity * (time - self.time), self.velocity, self.angles_deg)


def fit_segments(start: Fixes, end: Fixes) -> SegmentArray:
    """Return a cubic Hermite segment from each `start` to its `end`."""
    duration_s = np.maximum(end.time - start.time, 1e-6)
    mean_velocity = (end.position - start.position) / duration_s
    start_velocity = limit_velocity(start.velocity, mean_velocity, _MAX_SPEED_RATIO)
    end_velocity = limit_velocity(end.velocity, mean_velocity, _MAX_SPEED_RATIO)
    quadratic = (3 * mean_velocity - 2 * start_velocity - end_velocity) / duration_s
    cubic = (start_velocity + end_velocity - 2 * mean_velocity) / duration_s**2

    segments = np.empty(len(duration_s), SEGMENT_DTYPE)
    segments["start_time"] = start.time
    segments["coefficients"] = np.array([start.position, start_velocity, quadratic, cubic]).transpose(2, 0, 1)
    segments["end_time"] = end.time
    segments["end_position"] = end.position.T
    segments["end_velocity"] = end.velocity.T
    segments["end_angles_rad"] = np.radians(end.angles_deg).T
    segments["stop_time"] = np.where(end.velocity.any(axis=0), np.inf, end.time)
    segments["velocity_jump_mps"] = norm(start_velocity + 2 * STEP_S * quadratic - start.velocity)
    return segments


def limit_velocity(velocity: Floats, mean_velocity: Floats, max_ratio: float) -> Floats:
    """Clamp `velocity` (4, n) to `max_ratio` times `mean_velocity`, separately in ground speed and in climb rate."""
    limited: Floats = velocity * np.minimum(1, max_ratio * norm(mean_velocity[:3]) / (norm(velocity[:3]) + 1e-30))
    max_climb_mps = max_ratio * np.abs(mean_velocity[3])
    limited[3] = np.maximum(np.minimum(velocity[3], max_climb_mps), -max_climb_mps)
    return limited


def evaluate_segments(segments: SegmentArray, rows: IndexArray, time: Floats | float) -> PointArray:
    """Return the point of each of `rows` of `segments` at `time`, which is one for all or one for each."""
    points = np.empty(len(rows), POINT_DTYPE)
    points["time"] = time
    _fill_points(segments, rows, points)
    return points


@kernel
def _fill_points(segments: SegmentArray, rows: IndexArray, points: PointArray) -> None:
    for index in range(len(rows)):
        segment = segments[rows[index]]
        point = points[index]
        elapsed_s = max(point.time - segment.start_time, 0.0)
        past_end_s = point.time - segment.end_time
        for axis in range(4):
            if past_end_s >= 0:
                point.position[axis] = segment.end_position[axis] + segment.end_velocity[axis] * past_end_s
                point.velocity[axis] = segment.end_velocity[axis]
            else:
                origin = segment.coefficients[0, axis]
                linear = segment.coefficients[1, axis]
                quadratic = segment.coefficients[2, axis]
                cubic = segment.coefficients[3, axis]
                point.position[axis] = origin + elapsed_s * (linear + elapsed_s * (quadratic + elapsed_s * cubic))
                point.velocity[axis] = linear + elapsed_s * (2 * quadratic + 3 * elapsed_s * cubic)
        point.lat_deg, point.lon_deg, _ = ecef_to_geodetic(load_vector(point.position))
