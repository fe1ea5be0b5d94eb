"""Dead reckoning: extrapolates every remote entity's location and attitude to the frame's time."""

from ..components import Frame
from ..components.compiler import FloatMatrix, kernel
from ..components.compiler.records import load_row_vector, store_row_vector
from ..components.entities.dr_model import predict_attitude, predict_base_location, predict_turn_offset
from ..components.entities.remote import OffsetColumns
from ..components.entities.remote_motion import ModelColumns, load_model
from ..protocol.spatial.formulas.elementary import select
from ..protocol.spatial.formulas.vectors import add_scaled
from .convergence import add_attitude_offset, add_location_offset
from .system import Phase, System


class DeadReckon(System):
    """Writes the displayed pose of each remote entity: its model's prediction, plus its convergence offsets."""

    phase = Phase.PREDICT

    def process(self, frame: Frame) -> None:
        """Compute every pose at the frame's time."""
        remote = frame.world.remote
        if remote.size:
            _compute_poses(
                remote.models,
                remote.location_offsets,
                remote.attitude_offsets,
                remote.size,
                frame.now,
                remote.pose_storage,
            )


@kernel
def _compute_poses(
    models: ModelColumns,
    location_offsets: OffsetColumns,
    attitude_offsets: OffsetColumns,
    row_count: int,
    now: float,
    poses: FloatMatrix,
) -> None:
    """Fill `poses`. The loops are separate and have no branches, so that each is vectorised."""
    for row in range(row_count):
        location = predict_base_location(load_model(models, row), now)
        store_row_vector(poses, row, add_location_offset(location, location_offsets, row))

    has_turning_paths = False
    for row in range(row_count):
        has_turning_paths |= models.in_body_frame[row]
    if has_turning_paths:
        for row in range(row_count):
            model = load_model(models, row)
            location = load_row_vector(poses, row)
            factor = select(model.in_body_frame, 1.0, 0.0)
            store_row_vector(poses, row, add_scaled(location, predict_turn_offset(model, now), factor))

    for row in range(row_count):
        attitude = add_attitude_offset(predict_attitude(load_model(models, row), now), attitude_offsets, row)
        poses[3, row], poses[4, row], poses[5, row], poses[6, row] = attitude
