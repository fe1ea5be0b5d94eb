"""Uses the velocity that a report states, where none can be computed from later positions."""

import numpy as np

from ..interpolation import Fixes
from .reports import TrackReports
from .speed_limits import MAX_SPEED_MPS


def apply_reported_velocities(fixes: Fixes, reports: TrackReports) -> Fixes:
    """Return `fixes` with the speed, course and climb rate of the `reports` that have them."""
    speed_mps = reports.speed_mps
    has_course = np.isfinite(reports.course_deg) & (speed_mps > 0) & (speed_mps < MAX_SPEED_MPS)
    velocity = fixes.velocity.copy()
    velocity[:3, speed_mps == 0] = 0
    if has_course.any():
        moving = reports.select(has_course)
        reported = Fixes.from_geodetic(
            0.0, moving.lat_deg, moving.lon_deg, speed_mps=moving.speed_mps, heading_deg=moving.course_deg
        )
        velocity[:3, has_course] = reported.velocity[:3]
    has_climb = (np.abs(reports.climb_mps) < MAX_SPEED_MPS) & np.isfinite(reports.alt_m)
    velocity[3, has_climb] = reports.climb_mps[has_climb]
    return fixes._replace(velocity=velocity)
