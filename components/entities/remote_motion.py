"""The dead-reckoning models of remote entities: their columns, and what they predict for a given time."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from ...protocol.arrays import Array
from ...protocol.spatial.formulas.elementary import Vector
from ...protocol.spatial.formulas.rotations import normalize
from ..compiler import ArraySpec, FloatArray, FloatMatrix, IndexArray, kernel
from ..compiler.records import load_row_vector, store_row_quaternion, store_row_vector
from .dr_model import Model, predict_attitude, predict_location, predict_velocity

# A frame's time goes mostly into reading these columns, so what is float32 in a PDU is stored as float32.
Float32Array: TypeAlias = Annotated[Array, ArraySpec(np.float32)]
Float32Matrix: TypeAlias = Annotated[Array, ArraySpec(np.float32, 2)]


class ModelColumns(NamedTuple):
    """A column for each field of `Model`, with the rows on the last axis."""

    location: FloatMatrix
    velocity: Float32Matrix
    acceleration: Float32Matrix
    attitude: Float32Matrix
    rates: Float32Matrix
    in_body_frame: Annotated[Array, ArraySpec(np.bool_)]
    epoch: FloatArray


def load_model(columns: ModelColumns, row: int) -> Model:
    """Return the model of `row`."""
    return Model(
        load_row_vector(columns.location, row),
        load_row_vector(columns.velocity, row),
        load_row_vector(columns.acceleration, row),
        (*load_row_vector(columns.attitude, row), np.float64(columns.attitude[3, row])),
        load_row_vector(columns.rates, row),
        columns.in_body_frame[row],
        columns.epoch[row],
    )


def store_model(columns: ModelColumns, row: int, model: Model) -> None:
    """Make `model` the model of `row`."""
    store_row_vector(columns.location, row, model.location)
    store_row_vector(columns.velocity, row, model.velocity)
    store_row_vector(columns.acceleration, row, model.acceleration)
    store_row_quaternion(columns.attitude, row, 0, model.attitude)
    store_row_vector(columns.rates, row, model.rates)
    columns.in_body_frame[row] = model.in_body_frame
    columns.epoch[row] = model.epoch


@kernel
def predict_row_poses(columns: ModelColumns, rows: IndexArray, time_s: float, poses: FloatMatrix) -> None:
    """Fill `poses`, of shape (7, n), with the locations and attitudes of `rows` at `time_s`."""
    for index in range(len(rows)):
        model = load_model(columns, rows[index])
        store_row_vector(poses, index, predict_location(model, time_s))
        store_row_quaternion(poses, index, 3, normalize(predict_attitude(model, time_s)))


@kernel
def predict_row_velocities(columns: ModelColumns, rows: IndexArray, time_s: float, velocities: FloatMatrix) -> None:
    """Fill `velocities`, of shape (3, n), with the velocities of `rows` at `time_s`."""
    for index in range(len(rows)):
        store_row_vector(velocities, index, predict_velocity(load_model(columns, rows[index]), time_s))


@kernel
def predict_row_velocity(columns: ModelColumns, row: int, time_s: float) -> Vector:
    """Return the velocity of `row` at `time_s`."""
    return predict_velocity(load_model(columns, row), time_s)
