"""A Kalman filter for a quantity that changes in steps: it is rounded, or its model is slower than the frames.

The filter assumes a constant second derivative with a random third one. It measures the noise of the samples, so it
smooths coarse values over a longer time than fine ones. The three axes share one covariance matrix.
"""

from ...components.compiler import Record
from ...components.compiler.records import load_vector, make_record_dtype, store_vector
from ...protocol.spatial.formulas.dead_reckoning import compute_displacement
from ...protocol.spatial.formulas.elementary import Vector
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, norm, scale, subtract

_MIN_CHANGE = 1e-7
_UNKNOWN_RATE_VARIANCE = 1e6
_NOISE_MEMORY_S = 2.0
_MIN_NOISE_VARIANCE = 1e-10
_MAX_OFFSET_SIGMAS = 3.0

FILTER_DTYPE = make_record_dtype(
    offset=("f8", 3),  # the filtered value less the sample, at the last step
    rate=("f8", 3),
    second_derivative=("f8", 3),
    covariance=("f8", 6),  # of those three: the upper triangle, by rows
    noise_variance="f8",
    step_count="i8",
    max_step_s="f8",  # the longest recent time between steps
    unchanged_s="f8",  # the time since the last step
)


def reset_filter(state: Record, process_noise: float) -> None:
    """Forget all samples. `process_noise` is the spectral density of the third derivative."""
    store_vector(state.offset, ZERO_VECTOR)
    store_vector(state.rate, ZERO_VECTOR)
    store_vector(state.second_derivative, ZERO_VECTOR)
    for index in range(6):
        state.covariance[index] = 0.0
    state.covariance[3] = _UNKNOWN_RATE_VARIANCE
    state.covariance[5] = process_noise
    state.step_count = 0
    state.max_step_s = 0.0
    state.unchanged_s = 0.0


def update_filter(state: Record, change: Vector, interval_s: float, process_noise: float, max_step: float) -> bool:
    """Add a sample that differs by `change` from the one `interval_s` before it.

    Return false if the filter no longer applies: the quantity has stopped, or has jumped by more than `max_step`.
    """
    elapsed_s = state.unchanged_s + interval_s
    rate = load_vector(state.rate)
    speed = norm(rate)
    if norm(change) <= _MIN_CHANGE + speed * interval_s / 100:
        state.unchanged_s = elapsed_s
        return bool(state.step_count < 2 or elapsed_s <= 2 * state.max_step_s + interval_s / 2)
    state.unchanged_s = 0.0
    state.max_step_s = max(elapsed_s, 0.9 * state.max_step_s)
    state.step_count += 1
    if state.step_count == 1:  # which only starts the clock
        return True

    second_derivative = load_vector(state.second_derivative)
    residual = subtract(change, compute_displacement(rate, second_derivative, elapsed_s))
    if state.step_count > 2 and norm(residual) > max_step + speed * (1.5 * interval_s + elapsed_s / 4):
        return False
    # The residual has the noise of two samples, in about two axes.
    weight = max(1 / max(state.step_count - 2, 1), min(elapsed_s / _NOISE_MEMORY_S, 1.0))
    state.noise_variance += weight * (dot(residual, residual) / 4 + _MIN_NOISE_VARIANCE - state.noise_variance)
    if state.step_count == 2:
        state.covariance[0] = state.noise_variance

    value_gain, rate_gain, second_gain = _update_covariance(state, elapsed_s, process_noise)
    innovation = subtract(residual, load_vector(state.offset))
    store_vector(state.offset, scale(innovation, value_gain - 1))
    store_vector(state.rate, add_scaled(add_scaled(rate, second_derivative, elapsed_s), innovation, rate_gain))
    store_vector(state.second_derivative, add_scaled(second_derivative, innovation, second_gain))
    return True


def _update_covariance(state: Record, t: float, process_noise: float) -> Vector:
    """Propagate the covariance by `t` seconds, correct it for one sample, and return the Kalman gains."""
    p = state.covariance
    p22 = p[5]
    p12 = p[4] + t * p22
    p02 = p[2] + t * (p[4] + t * p22 / 2)
    p11 = p[3] + t * (p[4] + p12)
    half_propagated = p[1] + t * (p[3] + t * p[4] / 2)
    p01 = half_propagated + t * p02
    p00 = p[0] + t * (p[1] + half_propagated + t * (p[2] + p02) / 2)
    p22 += process_noise * t
    p12 += process_noise * t * t / 2
    p02 += process_noise * t * t * t / 6
    p11 += process_noise * t * t * t / 3
    p01 += process_noise * t * t * t * t / 8
    p00 += process_noise * t * t * t * t * t / 20
    value_gain, rate_gain, second_gain = scale((p00, p01, p02), 1 / (p00 + state.noise_variance))
    p[0] = p00 - value_gain * p00
    p[1] = p01 - value_gain * p01
    p[2] = p02 - value_gain * p02
    p[3] = p11 - rate_gain * p01
    p[4] = p12 - rate_gain * p02
    p[5] = p22 - second_gain * p02
    return value_gain, rate_gain, second_gain


def predict_offset(state: Record) -> Vector:
    """Return the filtered value now, less the last sample."""
    offset = load_vector(state.offset)
    excess = norm(offset) / (_MAX_OFFSET_SIGMAS * state.noise_variance**0.5)
    if excess > 1:  # the filter lags at the start of a manoeuvre
        offset = scale(offset, 1 / excess)
    displacement = compute_displacement(
        load_vector(state.rate), load_vector(state.second_derivative), state.unchanged_s
    )
    return add_scaled(offset, displacement, 1.0)
