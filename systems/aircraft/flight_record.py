"""The state of one aircraft's flight model, as a record that kernels read and write.

Palmer's flat earth is a patch: a plane, tangent to the ellipsoid, that moves along with the aircraft. Positions and
velocities are in the model's axes. Their x and y are relative to the patch, and z is the height above the ellipsoid.
"""

from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec
from ...components.compiler.records import make_record_dtype
from ...protocol.arrays import Array
from .palmer import AIRFRAME_DTYPE

FLIGHT_DTYPE = make_record_dtype(
    # The patch.
    origin_ecef_m=(np.float64, 3),
    origin_alt_m=np.float64,
    patch_attitude=(np.float64, 4),  # of axes whose x is the model's, and whose z is down
    # The state after the last whole step, which ended at `start_time_s` plus `step_count` steps.
    start_time_s=np.float64,
    step_count=np.int64,
    step_position_m=(np.float64, 3),
    step_velocity_mps=(np.float64, 3),
    step_ground_m=np.float64,
    # The state at the time of the last frame, which may be a partial step later.
    position_m=(np.float64, 3),
    velocity_mps=(np.float64, 3),
    ground_m=np.float64,  # the height of the ground above the ellipsoid
    rest_course=(np.float64, 2),  # the last direction of travel, in which it starts from rest
    has_touched_down=np.bool_,
    touchdown_mps=np.float64,
    # The ground is level, unless one of these is true.
    is_ground_sea_level=np.bool_,
    has_terrain=np.bool_,
    # The plane that approximates the terrain near `plane_position_m`.
    is_plane_valid=np.bool_,
    plane_position_m=(np.float64, 3),
    plane_height_m=np.float64,
    plane_slope=(np.float64, 2),
)

FlightArray: TypeAlias = Annotated[Array, ArraySpec(FLIGHT_DTYPE)]
"""An array of one flight record, which is how a kernel takes one."""
AirframeArray: TypeAlias = Annotated[Array, ArraySpec(AIRFRAME_DTYPE)]
"""An array of one airframe record."""
