"""Estimates the first and second derivatives of a quantity from the values that a user sets.

A single jump is not motion, so two consecutive finite differences must agree. Values that come in steps, because they
are rounded or from a model that is slower than the frames, are filtered instead.
"""

import math
from typing import Annotated, NamedTuple, TypeAlias

from ...components.compiler import ArraySpec, Record
from ...components.compiler.records import load_vector, make_record_dtype, store_vector
from ...protocol.arrays import Array
from ...protocol.spatial.formulas.elementary import Vector
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, norm, scale, subtract
from .step_filter import FILTER_DTYPE, predict_offset, reset_filter, update_filter

_MAX_INTERVAL_S = 2.5  # values that are set further apart are jumps, unless frames are as far apart
_EXPIRY_INTERVALS = 1.5
_EXPIRY_MARGIN_S = 0.1
# Discontinuities in about the last second. A single jump makes two.
_MIN_DISCONTINUITY_COUNT = 0.5
_STEPPED_DISCONTINUITY_COUNT = 5.0
_MAX_DISCONTINUITY_COUNT = 10.0  # a stepped quantity gets this count, so that it stays stepped for a while

ESTIMATOR_DTYPE = make_record_dtype(
    sample=("f8", 4),  # the last value, which the caller stores
    sample_time="f8",
    interval_s="f8",  # between the last two samples, or 0 if they were unrelated
    expiry_time="f8",  # when an estimate ends, unless there is another sample
    difference=("f8", 3),  # the last first-order finite difference
    second_difference=("f8", 3),
    has_sample="?",
    discontinuity_count="f8",
    step_filter=FILTER_DTYPE,  # used only while `discontinuity_count` is above 0
)
Estimators: TypeAlias = Annotated[Array, ArraySpec(ESTIMATOR_DTYPE)]
ESTIMATOR_HEAD_SIZE = 192  # includes the bytes before `step_filter`, at any alignment


class Limits(NamedTuple):
    """What distinguishes motion from a jump. The units are those of the quantity's rate, unless stated."""

    tolerance: float  # by how much consecutive differences may disagree, however short the interval
    tolerance_per_s: float
    max_first_rate: float  # the largest first difference that is accepted, having none to agree with
    max_change_per_s: float = math.inf  # a faster change that does not persist is a discontinuity
    max_step: float = 0.0  # the largest step that is not a jump, in the units of the quantity
    process_noise: float = 0.0  # of the step filter


class Estimate(NamedTuple):
    """The result of one sample."""

    is_accepted: bool
    rate: Vector
    second_derivative: Vector
    offset: Vector  # the estimated value less the sample


def add_sample(estimator: Record, change: Vector, now: float, dt: float, limits: Limits) -> Estimate:
    """Update `estimator` with a sample at `now` that differs from its last by `change`. `dt` is that of the frame."""
    interval_s = now - estimator.sample_time
    is_next_frame = interval_s <= dt * 1.001
    is_related = estimator.has_sample and interval_s > 0 and (is_next_frame or interval_s <= _MAX_INTERVAL_S)
    last_interval_s = estimator.interval_s
    estimator.has_sample = True
    estimator.sample_time = now
    estimator.interval_s = interval_s if is_related else 0.0
    estimator.expiry_time = now + _EXPIRY_INTERVALS * estimator.interval_s + _EXPIRY_MARGIN_S
    if not is_related:
        estimator.discontinuity_count = 0
        return Estimate(False, ZERO_VECTOR, ZERO_VECTOR, ZERO_VECTOR)

    difference = scale(change, 1 / interval_s)
    last_difference = load_vector(estimator.difference)
    last_second_difference = load_vector(estimator.second_difference)
    store_vector(estimator.difference, difference)
    store_vector(estimator.second_difference, ZERO_VECTOR)
    if not last_interval_s:
        return Estimate(
            is_next_frame and norm(difference) <= limits.max_first_rate, difference, ZERO_VECTOR, ZERO_VECTOR
        )

    rate_change = subtract(difference, last_difference)
    squared_change = dot(rate_change, rate_change)
    tolerance = limits.tolerance + limits.tolerance_per_s * interval_s
    is_accepted = squared_change <= tolerance * tolerance
    if not is_accepted:
        is_accepted = norm(rate_change) <= tolerance + min(norm(difference), norm(last_difference)) / 2
    second_derivative = ZERO_VECTOR
    is_smooth = False
    if is_accepted:
        second_difference = scale(rate_change, 2 / (interval_s + last_interval_s))
        store_vector(estimator.second_difference, second_difference)
        # Rounded samples give second differences that vary from one to the next, and true ones do not.
        variation = subtract(second_difference, last_second_difference)
        max_fraction = max(1.0, interval_s) / 2
        is_smooth = dot(variation, variation) <= dot(second_difference, second_difference) * max_fraction * max_fraction
        if is_smooth:
            second_derivative = second_difference

    is_discontinuous = not is_smooth and squared_change > (limits.max_change_per_s * interval_s) ** 2
    if (is_discontinuous or estimator.discontinuity_count) and _is_stepped(estimator, change, is_discontinuous, limits):
        state = estimator.step_filter
        second_derivative = load_vector(state.second_derivative)
        rate = add_scaled(load_vector(state.rate), second_derivative, state.unchanged_s)
        return Estimate(True, rate, second_derivative, predict_offset(state))
    rate = add_scaled(difference, second_derivative, interval_s / 2)
    return Estimate(is_accepted, rate, second_derivative, ZERO_VECTOR)


def _is_stepped(estimator: Record, change: Vector, is_discontinuous: bool, limits: Limits) -> bool:
    """Update the step filter and the count of discontinuities, and return whether the filter's estimate applies."""
    state = estimator.step_filter
    if not estimator.discontinuity_count:
        reset_filter(state, limits.process_noise)
    count = estimator.discontinuity_count * math.exp(-estimator.interval_s)
    if is_discontinuous:
        count = _MAX_DISCONTINUITY_COUNT if count + 1 >= _STEPPED_DISCONTINUITY_COUNT else count + 1
    is_valid = update_filter(state, change, estimator.interval_s, limits.process_noise, limits.max_step)
    estimator.discontinuity_count = count if is_valid and count > _MIN_DISCONTINUITY_COUNT else 0.0
    return bool(estimator.discontinuity_count >= _STEPPED_DISCONTINUITY_COUNT and state.step_count > 2)
