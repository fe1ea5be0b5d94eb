"""Reads and writes articulated parts by the SISO names of their classes and metrics."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from numbers import Real

import numpy as np
from msgspec.structs import replace

from . import ArticulatedPart, VariableParameter, siso
from .articulation import METRIC_MASK, is_rate
from .wire.names import format_choices, normalize_name

_CLASS_ENUMERATION = "ArticulatedPartsTypeClass"
_MAX_VALUE = float(np.finfo(np.float32).max)


@cache
def _load_metric_names() -> dict[int, str]:
    """Return the keyword of each metric, such as `azimuth_rate`, by its number."""
    labels = siso.get_labels("ArticulatedPartsTypeMetric")
    return {metric: label.lower().replace(" ", "_") for metric, label in labels.items() if metric}


@cache
def _load_metric_numbers() -> dict[str, int]:
    return {name: metric for metric, name in _load_metric_names().items()}


@lru_cache(maxsize=1024)
def _find_part_class(name: str) -> int:
    labels = {number: label.lower() for number, label in siso.get_labels(_CLASS_ENUMERATION).items() if number}
    for number, label in labels.items():
        if normalize_name(name) in (normalize_name(label), normalize_name(label.replace(" number ", " "))):
            return number
    raise ValueError(f"there is no articulated part {name!r}; {format_choices(name, list(labels.values()))}")


def _parse_part_class(part: str | int) -> int:
    if isinstance(part, str):
        return _find_part_class(part)
    if not (isinstance(part, int | np.integer) and 0 < part < 2**32 and part & METRIC_MASK == 0):
        raise ValueError(f"part must be a SISO name, or a part class, which is a multiple of 32, not {part!r}")
    return int(part)


def _parse_metrics(metrics: Mapping[str, object]) -> dict[int, float]:
    """Return the checked `metrics` by their numbers."""
    metrics_by_name = _load_metric_numbers()
    values = {}
    for name, value in metrics.items():
        if name not in metrics_by_name:
            choices = format_choices(name.removesuffix("_deg").removesuffix("_rad"), list(metrics_by_name))
            raise ValueError(f"a part has no metric {name}, and its angles are in radians; {choices}")
        if not (isinstance(value, Real) and -_MAX_VALUE <= value <= _MAX_VALUE):  # type: ignore[operator]
            raise ValueError(f"{name} must be one finite number that fits a 32-bit float, not {value!r}")
        values[metrics_by_name[name]] = float(value)
    return values


def _find_records(parts: Sequence[VariableParameter], part_class: int) -> dict[int, ArticulatedPart]:
    """Return the records of `part_class` by their indices in `parts`."""
    return {
        index: record
        for index, record in enumerate(parts)
        if isinstance(record, ArticulatedPart) and record.parameter_type & ~METRIC_MASK == part_class
    }


def read_part(parts: Sequence[VariableParameter], part: str | int) -> dict[str, float]:
    """Return the listed metrics that `parts` has for `part`, by name. Raises ValueError if `part` is unknown."""
    names = _load_metric_names()
    records = _find_records(parts, _parse_part_class(part)).values()
    values = {record.parameter_type & METRIC_MASK: record.value for record in records}
    return {names[metric]: value for metric, value in values.items() if metric in names}


def update_part(
    parts: Sequence[VariableParameter], part: str | int, metrics: Mapping[str, object], parent: str | int | None = None
) -> list[VariableParameter]:
    """Return a copy of `parts` in which `part` has the `metrics`, and is attached to the part `parent` if given.

    New records are appended, since a record refers to its parent by index. A rate whose value has no record gets one
    of 0. Raises ValueError for an unknown name, an invalid value, or a `parent` that does not precede `part`.
    """
    part_class = _parse_part_class(part)
    values = _parse_metrics(metrics)
    records = _find_records(parts, part_class)
    if not values and not (records and parent is not None):
        raise ValueError(f"give at least one metric of {part!r}: {', '.join(_load_metric_names().values())}")
    attached_to = next((record.attached_to for record in records.values()), 0)
    if parent is not None:
        parent_index = min(_find_records(parts, _parse_part_class(parent)), default=len(parts))
        if parent_index >= min(records, default=len(parts)):
            raise ValueError(f"attached_to must be a part that was first set before {part!r}, not {parent!r}")
        attached_to = parent_index + 1

    updated = list(parts)
    for index, record in records.items():
        value = values.get(record.parameter_type & METRIC_MASK, record.value)
        updated[index] = replace(record, value=value, attached_to=record.attached_to if parent is None else attached_to)
    required_metrics = {*values, *(metric - 1 for metric in values if is_rate(metric))}
    for metric in sorted(required_metrics - {record.parameter_type & METRIC_MASK for record in records.values()}):
        updated.append(ArticulatedPart(0, attached_to, part_class + metric, values.get(metric, 0.0)))
    return updated
