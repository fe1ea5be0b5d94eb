"""What a local entity last sent: the dead-reckoning model that every receiver computes. EntityState writes it."""

from typing import Annotated, TypeAlias

import numpy as np

from ...protocol.arrays import Array
from ...protocol.spatial.formulas.elementary import Vector
from ..compiler import ArraySpec, FloatMatrix, IndexArray, Record, kernel
from ..compiler.records import (
    load_quaternion,
    load_vector,
    make_record_dtype,
    store_quaternion,
    store_row_quaternion,
    store_row_vector,
    store_vector,
)
from .dr_model import Model, predict_attitude, predict_location

SENT_DTYPE = make_record_dtype(
    location=("f8", 3),
    attitude=("f8", 4),
    epoch="f8",
    next_send_time="f8",
    velocity=("f4", 3),  # as precise as on the wire
    acceleration=("f4", 3),
    rates=("f4", 3),
    revision="u4",  # of the description, as is the next
    parts_revision="u4",
    in_body_frame="?",
    is_moving="?",
    is_published="?",
)
SentModels: TypeAlias = Annotated[Array, ArraySpec(SENT_DTYPE)]


def _load_float32_vector(field: Array) -> Vector:
    return np.float64(field[0]), np.float64(field[1]), np.float64(field[2])


def load_sent_model(sent: Record) -> Model:
    """Return the model in the record `sent`."""
    return Model(
        load_vector(sent.location),
        _load_float32_vector(sent.velocity),
        _load_float32_vector(sent.acceleration),
        load_quaternion(sent.attitude),
        _load_float32_vector(sent.rates),
        sent.in_body_frame,
        sent.epoch,
    )


def store_sent_model(sent: Record, model: Model) -> None:
    """Copy `model` into the record `sent`."""
    store_vector(sent.location, model.location)
    store_vector(sent.velocity, model.velocity)
    store_vector(sent.acceleration, model.acceleration)
    store_quaternion(sent.attitude, model.attitude)
    store_vector(sent.rates, model.rates)
    sent.in_body_frame = model.in_body_frame
    sent.epoch = model.epoch


@kernel
def predict_sent_poses(sent_models: SentModels, rows: IndexArray, time_s: float, poses: FloatMatrix) -> None:
    """Fill `poses`, of shape (7, n), with the locations and attitudes that receivers predict for `rows` at `time_s`."""
    for index in range(len(rows)):
        model = load_sent_model(sent_models[rows[index]])
        store_row_vector(poses, index, predict_location(model, time_s))
        store_row_quaternion(poses, index, 3, predict_attitude(model, time_s))
