"""Compares PDUs and entities with the field values that a test expects."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from ...components import Entity, EntityInfo, State, validate_fields
from ...protocol import EntityId, EntityStatePdu, EntityType, Pdu
from ...protocol.enums import Damage, Domain, Kind, SisoEnum
from ...protocol.wire import Record
from ...protocol.wire.declarations import get_layout
from ...protocol.wire.field_types import FieldType, FloatType, VectorType
from ...protocol.wire.names import format_suggestion

T = TypeVar("T")

_ENTITY_COMPONENTS = {
    name: component
    for component in (State, EntityInfo)
    for name, _ in inspect.getmembers(component, lambda member: isinstance(member, property))
    if not name.startswith("_")
}
# The attributes of an entity that are fields of its Entity State PDU, and so accept the same forms of a value.
_ENTITY_STATE_FIELDS = {"id": "entity_id", "type": "entity_type", "parts": "variable_parameters"} | {
    name: name for name in ("alt_type", "force", "marking", "appearance", "capabilities", "exercise")
}
_ENTITY_ENUMS: dict[str, type[SisoEnum]] = {"kind": Kind, "domain": Domain, "damage": Damage}


class Matcher(Generic[T]):
    """The conditions of one expectation. It remembers the candidate that has come nearest to meeting them.

    Args:
        subject: the name of what is expected, for messages.
        expected_values: by field name, a value, a `pytest.approx` or a predicate.
        where: a predicate on the whole candidate, or None.
        read_field: returns a candidate's field by name.

    Attributes:
        nearest: the latest of the candidates with the fewest mismatches, or None before the first mismatch.
    """

    def __init__(
        self,
        subject: str,
        expected_values: Mapping[str, Any],
        where: Callable[[T], object] | None,
        read_field: Callable[[T, str], Any],
    ) -> None:
        if where is not None and not callable(where):
            raise TypeError(f"where must be a function of one {subject}, not {where!r}")
        self._subject = subject
        self._expected_values = expected_values
        self._where = where
        self._read_field = read_field
        self.nearest: T | None = None
        self._nearest_values: dict[str, Any] = {}

    def describe_conditions(self) -> str:
        """Return the subject and its conditions as text."""
        conditions = [f"{name}={format_value(value)}" for name, value in self._expected_values.items()]
        if self._where:
            conditions.append(f"where={format_value(self._where)}")
        return f"{self._subject} with {', '.join(conditions)}" if conditions else self._subject

    def describe_mismatches(self) -> list[str]:
        """Return a line for each condition that `nearest` failed."""
        lines = [
            f"{name} is {format_value(actual)}, expected {format_value(self._expected_values[name])}"
            for name, actual in self._nearest_values.items()
        ]
        return lines or ["where returned false"]

    def test_candidate(self, candidate: T) -> bool:
        """Return whether `candidate` meets every condition. `where` is called only if the fields match."""
        mismatched_values = {}
        for name, expected in self._expected_values.items():
            actual = self._read_field(candidate, name)
            if not _is_match(actual, expected):
                mismatched_values[name] = actual
        if not mismatched_values and (self._where is None or self._where(candidate)):
            return True
        if self.nearest is None or len(mismatched_values) <= len(self._nearest_values):
            self.nearest = candidate
            self._nearest_values = mismatched_values
        return False


def build_pdu_matcher(
    pdu_class: type[Pdu], fields: Mapping[str, Any], where: Callable[[Any], object] | None
) -> Matcher[Pdu]:
    """Return a matcher of instances of `pdu_class`. Raise TypeError or ValueError if one of `fields` is invalid."""
    property_names = [name for name, _ in inspect.getmembers(pdu_class, lambda member: isinstance(member, property))]
    _require_known_names(pdu_class.__name__, fields, [*pdu_class.__struct_fields__, *property_names])
    expected_values = {name: _normalize_value(pdu_class, name, value) for name, value in fields.items()}
    return Matcher(pdu_class.__name__, expected_values, where, getattr)


def build_entity_matcher(fields: Mapping[str, Any], where: Callable[[Entity], object] | None) -> Matcher[Entity]:
    """Return a matcher of entities by the attributes of `State` and `EntityInfo`. It raises as `build_pdu_matcher`."""
    _require_known_names("an entity", fields, _ENTITY_COMPONENTS)
    expected_values = {name: _normalize_entity_value(name, value) for name, value in fields.items()}
    return Matcher(
        "entity", expected_values, where, lambda entity, name: getattr(entity[_ENTITY_COMPONENTS[name]], name)
    )


def format_value(value: object) -> str:
    """Format a field's value or a condition for a message."""
    if isinstance(value, EntityId | EntityType):
        return str(value)
    if inspect.isfunction(value):
        return value.__name__
    return repr(value)


def _require_known_names(subject: str, names: Collection[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            raise TypeError(f"{subject} has no field {name!r}; {format_suggestion(name, known_names)}")


def _normalize_entity_value(name: str, value: Any) -> Any:
    if name in _ENTITY_STATE_FIELDS:
        return _normalize_value(EntityStatePdu, _ENTITY_STATE_FIELDS[name], value)
    if callable(value):
        return value
    if name in _ENTITY_ENUMS:
        return _ENTITY_ENUMS[name].parse(value, name)
    if _ENTITY_COMPONENTS[name] is EntityInfo:  # what remains of it are flags
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {value!r}")
        return value
    if _is_approximate(value):
        validate_fields({name: value.expected})
        return value
    validate_fields({name: value})
    numbers = np.asarray(value, np.float64)
    return tuple(numbers.tolist()) if numbers.ndim else numbers.item()


def _is_approximate(value: object) -> bool:
    """Return whether `value` is a `pytest.approx`, without importing pytest."""
    return type(value).__module__.startswith("_pytest.")


def _normalize_value(pdu_class: type[Pdu], name: str, value: Any) -> Any:
    """Convert `value` as `encode` does, since a value of another type would never be equal to a decoded one."""
    layout_field = get_layout(pdu_class).fields.get(name)
    if callable(value) or layout_field is None or (value is None and layout_field.when):
        return value
    if _is_approximate(value):
        if isinstance(layout_field.field_type, FloatType | VectorType):
            _normalize_value(pdu_class, name, value.expected)  # raises for NaN or a wrong shape
        return value
    path = f"{pdu_class.__name__}.{name}"
    return _round_floats(layout_field.field_type.normalize(value, path), layout_field.field_type, path)


def _round_floats(value: Any, field_type: FieldType, path: str) -> Any:
    """Round the floats in the normalized `value` to their precision on the wire. Raise ValueError for NaN."""
    if isinstance(value, float):
        if math.isnan(value):
            raise ValueError(f"{path} cannot be compared with NaN; pass a predicate instead")
        is_single_precision = np.dtype(field_type.get_dtype(7)).base == ">f4"
        return float(np.float32(value)) if is_single_precision else value
    if isinstance(value, tuple | list):
        return type(value)(_round_floats(item, field_type, path) for item in value)
    if isinstance(value, Record):
        for name, layout_field in get_layout(type(value)).fields.items():  # `normalize` made a copy
            setattr(value, name, _round_floats(getattr(value, name), layout_field.field_type, f"{path}.{name}"))
    return value


def _is_match(actual: Any, expected: Any) -> bool:
    if callable(expected):
        return bool(expected(actual))
    return bool(expected == actual)
