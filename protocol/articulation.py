"""Dead reckoning of articulated parts: extrapolation by their rates, merging of updates, and send thresholds."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from . import ArticulatedPart, AttachedPart, VariableParameter, decode_variable_parameters, encode_variable_parameters
from .pdus.parameters import VARIABLE_PARAMETER_SIZE

METRIC_MASK = 31  # the low bits of a parameter type; an odd metric is a value, and the next one is its rate
_ANGLE_METRICS = (11, 13, 15)  # azimuth, elevation and rotation
_POSITION_METRIC = 1  # a fraction of the part's travel
_POSITION_THRESHOLD = 0.05
_MAX_PARTS = 255
_ARTICULATED_RECORD_TYPE = 0
# Selects the record type, attachment and parameter type of each encoded record.
_IDENTITY_MASK = int.from_bytes(bytes.fromhex("ff00ffffffffffff0000000000000000") * _MAX_PARTS)


def is_rate(parameter_type: Any) -> Any:
    """Return whether `parameter_type`, an integer or an array, has a rate metric. Its lowest byte is sufficient."""
    metric = parameter_type & METRIC_MASK
    return (metric % 2 == 0) & (metric >= 2) & (metric <= 16)


_RATE_TYPE_BYTES = frozenset(filter(is_rate, range(256)))


def _get_rates(parts: Sequence[VariableParameter]) -> dict[tuple[int, int], float]:
    """Return the finite rates in `parts`, by the attachment and parameter type of the value that each applies to."""
    return {
        (part.attached_to, part.parameter_type - 1): part.value
        for part in parts
        if isinstance(part, ArticulatedPart) and is_rate(part.parameter_type) and math.isfinite(part.value)
    }


def extrapolate_parts(parts: Sequence[VariableParameter], seconds: float) -> list[VariableParameter]:
    """Return `parts` with each value that has a rate among them advanced by `seconds`. Others are not copied."""
    rates = _get_rates(parts)
    if not rates:
        return list(parts)
    extrapolated = []
    for part in parts:
        if isinstance(part, ArticulatedPart):
            rate = rates.get((part.attached_to, part.parameter_type))
            if rate:
                part = replace(part, value=part.value + rate * seconds)
        extrapolated.append(part)
    return extrapolated


def convert_parts(parts: Sequence[VariableParameter], version: int) -> list[VariableParameter]:
    """Return those of `parts` that DIS `version` has. Before version 7, a detached part becomes an empty station."""
    converted = []
    for part in parts:
        if isinstance(part, AttachedPart) and part.detached and version < 7:
            part = AttachedPart(attached_to=part.attached_to, station=part.station)
        if part.since <= version:
            converted.append(part)
    return converted


def merge_parts(old: bytes, age_s: float, new: bytes, version: int) -> bytes:
    """Merge the encoded variable parameters `new` into `old`, which are extrapolated by their age `age_s`.

    An articulated part in `new` replaces that with the same attachment and parameter type. Any other record replaces
    all those of its type. Return only `new` if the result cannot be encoded in DIS `version`.
    """
    if not old or (len(old) == len(new) and not (int.from_bytes(old) ^ int.from_bytes(new)) & _IDENTITY_MASK):
        return new
    # Byte 7 of a record is the lowest byte of its parameter type.
    if not new and _RATE_TYPE_BYTES.isdisjoint(old[7::VARIABLE_PARAMETER_SIZE]):
        return old

    pending_updates: dict[object, list[VariableParameter]] = {}
    for part in decode_variable_parameters(new, version):
        pending_updates.setdefault(_get_merge_key(part), []).append(part)
    updated_keys = set(pending_updates)
    merged = []
    for part in extrapolate_parts(decode_variable_parameters(old, version), age_s):
        key = _get_merge_key(part)
        if key in updated_keys:
            merged += pending_updates.pop(key, [])
        else:
            merged.append(part)
    for added_parts in pending_updates.values():
        merged += added_parts
    if len(merged) > _MAX_PARTS:
        return new
    try:
        return encode_variable_parameters(merged, version)
    except ValueError:  # an extrapolated value is out of range for a 32-bit float
        return new


def _get_merge_key(part: VariableParameter) -> object:
    if isinstance(part, ArticulatedPart):
        return (part.attached_to, part.parameter_type)
    return type(part)


def has_diverged(
    actual: Sequence[VariableParameter],
    predicted: Sequence[VariableParameter],
    threshold_m: float,
    threshold_rad: float,
) -> bool:
    """Return whether a value in `actual` differs from `predicted` by more than its threshold, or the records differ.

    Rates and change indicators are not compared.
    """

    def has_part_diverged(part: VariableParameter, predicted_part: VariableParameter) -> bool:
        if not (isinstance(part, ArticulatedPart) and isinstance(predicted_part, ArticulatedPart)):
            return part != predicted_part
        if (part.attached_to, part.parameter_type) != (predicted_part.attached_to, predicted_part.parameter_type):
            return True
        error = part.value - predicted_part.value
        metric = part.parameter_type & METRIC_MASK
        if metric in _ANGLE_METRICS:
            return math.isinf(error) or abs(math.remainder(error, math.tau)) > threshold_rad
        if metric == _POSITION_METRIC:
            return abs(error) > _POSITION_THRESHOLD
        return not is_rate(part.parameter_type) and abs(error) > threshold_m

    return len(actual) != len(predicted) or any(map(has_part_diverged, actual, predicted))


def has_unsent_final_value(
    current: Sequence[VariableParameter], earlier: Sequence[VariableParameter], predicted: Sequence[VariableParameter]
) -> bool:
    """Return whether an articulated part has stopped at a value other than the one that receivers have `predicted`.

    A part has stopped if it has the same value in `current` and `earlier`, and no rate other than 0.
    """
    rates = _get_rates(current)
    for part, earlier_part, predicted_part in zip(current, earlier, predicted, strict=False):
        if not isinstance(part, ArticulatedPart) or is_rate(part.parameter_type):
            continue
        if not (isinstance(earlier_part, ArticulatedPart) and isinstance(predicted_part, ArticulatedPart)):
            continue
        has_stopped = part.value == earlier_part.value and not rates.get((part.attached_to, part.parameter_type))
        if has_stopped and part.value != predicted_part.value:
            return True
    return False


def update_change_indicators(records: bytes, last_sent: bytes) -> bytes:
    """Return the encoded variable parameters `records` with the change indicator of each articulated part filled in.

    A part is identified by its attachment and parameter type. Its indicator is that in `last_sent`, plus 1 modulo 256
    if its value differs, or 0 if `last_sent` lacks the part.
    """
    # A record holds its type in byte 0, the indicator in 1, the identity in 2 to 7, and the value in 8 to 11.
    last_offsets: dict[bytes, list[int]] = {}
    for offset in range(0, len(last_sent), VARIABLE_PARAMETER_SIZE):
        if last_sent[offset] == _ARTICULATED_RECORD_TYPE:
            last_offsets.setdefault(last_sent[offset + 2 : offset + 8], []).append(offset)
    updated = bytearray(records)
    for offset in range(0, len(records), VARIABLE_PARAMETER_SIZE):
        if records[offset] != _ARTICULATED_RECORD_TYPE:
            continue
        indicator = 0
        candidates = last_offsets.get(records[offset + 2 : offset + 8])
        if candidates:
            last_offset = candidates.pop(0)
            indicator = last_sent[last_offset + 1]
            if records[offset + 8 : offset + 12] != last_sent[last_offset + 8 : last_offset + 12]:
                indicator = (indicator + 1) % 256
        updated[offset + 1] = indicator
    return bytes(updated)
