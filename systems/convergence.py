"""Convergence: hides the jump of each correction in an offset from the dead-reckoned pose, and fades that offset out.

The Receiver calls `start_convergence` for each Entity State, `Convergence` fades the offsets, and DeadReckon adds them
to its predictions with `add_location_offset` and `add_attitude_offset`, so that it writes each pose only once.

A location offset is an ECEF vector in metres. An attitude offset is a turn in body axes, stored as its axis times
4 tan(angle / 4). These modified Rodrigues parameters are close to a rotation vector in radians, and need no sine.

A correction is added to what remains of the previous offset, separately for location and attitude, and the sum fades
linearly:

- An isolated correction, or one in a new direction, fades in `convergence_time`.
- One within 20° of the previous offset's direction fades within the last update interval, but at no more than twice the
  rate at which the error grew. If the attitude would lag by over 5°, the excess of the earlier remainder is applied at
  once, up to the size of the correction.
- An error that the two states' rates show to be growing fades in at most twice its size divided by its growth rate. The
  last frame's growth is applied at once.
- A correction of over 100 m plus a second's travel is applied at once, with the attitude. So is a turn of over 90°
  within 0.25 s of the previous state.
"""

import math

import numpy as np

from ..components import Frame
from ..components.compiler import kernel
from ..components.compiler.records import load_row_vector, store_row_vector
from ..components.entities.dr_model import Model, predict_attitude, predict_location, predict_velocity
from ..components.entities.remote import OffsetColumns
from ..protocol.spatial.formulas.elementary import Quaternion, Vector
from ..protocol.spatial.formulas.rotations import compose, invert, normalize
from ..protocol.spatial.formulas.vectors import add_scaled, dot, norm, scale, subtract
from .system import Phase, System

# A correction of more than this distance plus this much travel is a teleport, and is applied at once.
TELEPORT_M = 100.0
TELEPORT_S = 1.0
# So is a correction of the attitude by more than this angle, if it follows the previous state within this interval.
_FLIP_ANGLE_RAD = math.radians(90)
_FLIP_INTERVAL_S = 0.25
# Smaller corrections are the rounding errors of an exact update, which must not prolong an earlier fade.
_MIN_CORRECTION_M = 1e-3
_MIN_CORRECTION_RAD = 1e-5
_SAME_DIRECTION_COSINE = math.cos(math.radians(20))
_MAX_MANOEUVRE_LAG_RAD = math.radians(5)
_MIN_DURATION_S = 1e-3


class Convergence(System):
    """Fades out the offsets that hide the corrections of remote entities. It runs before DeadReckon."""

    phase = Phase.PREDICT

    def process(self, frame: Frame) -> None:
        """Compute the weight of every offset at the frame's time."""
        remote = frame.world.remote
        if remote.size:
            _fade_offsets(remote.location_offsets, remote.size, frame.now)
            _fade_offsets(remote.attitude_offsets, remote.size, frame.now)


@kernel
def _fade_offsets(offsets: OffsetColumns, row_count: int, now: float) -> None:
    for row in range(row_count):
        offsets.weight[row] = _compute_weight(offsets, row, now)


def _compute_weight(offsets: OffsetColumns, row: int, now: float) -> float:
    weight: float = (offsets.end_time[row] - now) * offsets.fade_rate_hz[row]
    return weight if weight > 0.0 else 0.0


def add_location_offset(location: Vector, offsets: OffsetColumns, row: int) -> Vector:
    """Return the displayed location of `row`, given its dead-reckoned `location`."""
    return add_scaled(location, load_row_vector(offsets.vector, row), np.float64(offsets.weight[row]))


def add_attitude_offset(attitude: Quaternion, offsets: OffsetColumns, row: int) -> Quaternion:
    """Return the displayed attitude of `row` as a unit quaternion, given its dead-reckoned `attitude`."""
    return _apply_turn_parameters(
        attitude, scale(load_row_vector(offsets.vector, row), np.float64(offsets.weight[row]))
    )


def _apply_turn_parameters(attitude: Quaternion, parameters: Vector) -> Quaternion:
    x, y, z = parameters
    return normalize(compose(attitude, (2 - dot(parameters, parameters) / 8, x, y, z)))


def _to_turn_parameters(turn: Quaternion) -> Vector:
    w, x, y, z = turn
    return scale((x, y, z), math.copysign(4 / (1 + abs(w)), w))


def start_convergence(
    location_offsets: OffsetColumns,
    attitude_offsets: OffsetColumns,
    row: int,
    old: Model,
    new: Model,
    now: float,
    frame_dt_s: float,
    max_duration_s: float,
) -> None:
    """Set the offsets of `row`, so that its displayed pose is continuous when the model `new` replaces `old`.

    A fade takes `max_duration_s`, unless its correction has the direction of the last offset. The entity is then in a
    manoeuvre, whose corrections would accumulate, so the fade ends when the next is due: after the last interval.
    Corrections in varying directions are noise, which the longer fade filters out.
    """
    interval_s = new.epoch - old.epoch
    correction = subtract(predict_location(old, now), predict_location(new, now))
    distance_m = norm(correction)
    if distance_m > TELEPORT_M and distance_m > TELEPORT_M + TELEPORT_S * max(norm(old.velocity), norm(new.velocity)):
        location_offsets.fade_rate_hz[row] = 0
        attitude_offsets.fade_rate_hz[row] = 0
        return

    if distance_m > _MIN_CORRECTION_M:
        last_offset = load_row_vector(location_offsets.vector, row)
        offset = add_scaled(correction, last_offset, _compute_weight(location_offsets, row, now))
        duration_s = max_duration_s
        if _has_same_direction(correction, last_offset):
            duration_s = min(duration_s, _compute_manoeuvre_duration(offset, correction, interval_s))
        divergence = subtract(predict_velocity(old, now), predict_velocity(new, now))
        _start_fade(location_offsets, row, offset, divergence, now, frame_dt_s, duration_s)

    turn = compose(invert(predict_attitude(new, now)), predict_attitude(old, now))
    correction = _to_turn_parameters(turn)
    if interval_s < _FLIP_INTERVAL_S and abs(turn[0]) < math.cos(_FLIP_ANGLE_RAD / 2):
        attitude_offsets.fade_rate_hz[row] = 0
    elif norm(correction) > _MIN_CORRECTION_RAD:
        last_offset = load_row_vector(attitude_offsets.vector, row)
        remainder = scale(last_offset, _compute_weight(attitude_offsets, row, now))
        offset = _to_turn_parameters(_apply_turn_parameters(turn, remainder))
        duration_s = max_duration_s
        if _has_same_direction(correction, last_offset):
            offset = _limit_lag(offset, correction)
            duration_s = min(duration_s, _compute_manoeuvre_duration(offset, correction, interval_s))
        _start_fade(attitude_offsets, row, offset, subtract(old.rates, new.rates), now, frame_dt_s, duration_s)


def _has_same_direction(a: Vector, b: Vector) -> bool:
    return bool(dot(a, b) > _SAME_DIRECTION_COSINE * norm(a) * norm(b))


def _compute_manoeuvre_duration(offset: Vector, correction: Vector, interval_s: float) -> float:
    """Return `interval_s`, or longer if that would fade `offset` at over twice the rate at which the error grows."""
    return float(interval_s * max(1.0, norm(offset) / (2 * norm(correction))))


def _limit_lag(offset: Vector, correction: Vector) -> Vector:
    """Return the attitude `offset` shortened towards `_MAX_MANOEUVRE_LAG_RAD`, by no more than `correction`.

    A manoeuvre is recognised only at its second correction, when most of the first may remain.
    """
    max_lag_rad = max(_MAX_MANOEUVRE_LAG_RAD, norm(correction), norm(offset) - norm(correction))
    return scale(offset, max_lag_rad / max(norm(offset), max_lag_rad))


def _start_fade(
    offsets: OffsetColumns,
    row: int,
    offset: Vector,
    divergence: Vector,
    now: float,
    frame_dt_s: float,
    duration_s: float,
) -> None:
    """Fade out `offset` in at most `duration_s`. `divergence` is the rate at which the old model leaves the new one.

    A sender corrects an error in the frame in which it passes the threshold, so the growth of that frame is left out.
    The next error may grow in the same way, so the fade takes no longer than this one took to grow.
    """
    growth = dot(offset, divergence)
    if growth > 0:
        growth_time_s = dot(offset, offset) / growth  # an error with a constant acceleration took twice this to grow
        offset = scale(offset, max(0.0, 1 - frame_dt_s / growth_time_s))
        duration_s = min(duration_s, 2 * (growth_time_s - frame_dt_s))
    duration_s = max(duration_s, _MIN_DURATION_S)
    store_row_vector(offsets.vector, row, offset)
    offsets.end_time[row] = now + duration_s
    offsets.fade_rate_hz[row] = 1 / duration_s
