"""Helpers for systems: event ids, received PDUs, entity lookup, and the geometry of individual entities."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ...components import Columns, Entity, EntityTable, Frame, State, Vector, World
from ...components.compiler import ArraySpec
from ...protocol import EntityId, Pdu
from ...protocol.appearance import FROZEN
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.bulk.keys import compute_entity_keys, to_entity_key
from ...protocol.bulk.states import MAX_MAGNITUDE
from ...protocol.spatial.formulas import rotations
from ...protocol.spatial.formulas.vectors import add_scaled, dot

P = TypeVar("P", bound=Pdu)
E = TypeVar("E")

LocationMatrix: TypeAlias = Annotated[Array, ArraySpec(np.float64, 2, is_contiguous=False, is_read_only=True)]
"""The annotation of a kernel parameter that takes the result of a table's `get_locations`."""

BODY_FORWARD_AXIS = np.array([1.0, 0.0, 0.0])

_event_counters: WeakKeyDictionary[World, Iterator[int]] = WeakKeyDictionary()


def allocate_event_id(frame: Frame) -> EntityId:
    """Return the node's next event id. All systems of a node share one counter, which wraps from 65535 to 1."""
    counter = _event_counters.setdefault(frame.world, itertools.count())
    origin = frame.settings.origin
    return EntityId(origin.site, origin.application, next(counter) % 0xFFFF + 1)


def get_received_pdus(frame: Frame, *pdu_classes: type[P]) -> list[P]:
    """Return the PDUs of `pdu_classes` that this frame received in the node's own exercise.

    The inbox of a node that has no entities yet also holds the PDUs of other exercises.
    """
    exercise = frame.settings.sending_exercise
    return [pdu for pdu in frame.inbox.get_pdus(*pdu_classes) if pdu.exercise == exercise]


def extract_entity_keys(records: Array, field: str) -> Array:
    """Return the entity key (exercise and id) of the id field `field` in each of the PDU `records`."""
    return compute_entity_keys(records.view(_build_key_dtype(records.dtype, field)))


@cache
def _build_key_dtype(record_dtype: np.dtype[np.void], field: str) -> np.dtype[np.void]:
    key_dtype = np.dtype(record_dtype[["exercise", field]], copy=True)
    key_dtype.names = ("exercise", "entity_id")
    return key_dtype


def emit_events(frame: Frame, event_type: type[E], events: list[E]) -> None:
    """Emit `events` as one batch, which a system that reads other event types skips in one step."""
    if events:
        frame.emit_many(event_type, lambda: events)


def find_entity(frame: Frame, entity_id: EntityId) -> Entity | None:
    """Return the local or remote entity with `entity_id` in the node's own exercise, or None."""
    return frame.world.find_entity(to_entity_key(frame.settings.sending_exercise, entity_id))


def find_local_entity(frame: Frame, entity_id: EntityId) -> Entity | None:
    """Return the local entity with `entity_id`, or None."""
    return frame.world.local.find_entity(to_entity_key(frame.settings.sending_exercise, entity_id))


def is_finite_vector(numbers: Iterable[float]) -> bool:
    """Return whether the vector `numbers` has no NaN and a length of at most `MAX_MAGNITUDE`."""
    return math.hypot(*numbers) <= MAX_MAGNITUDE


def gather_entity_columns(world: World, entities: Sequence[Entity]) -> tuple[Columns, Rows]:
    """Return the state of `entities`, with the local ones first, and the index of each entity in those columns.

    All of `entities` must be alive.
    """
    local_rows = world.local.get_rows(entities)
    is_remote = local_rows < 0
    if not np.count_nonzero(is_remote):
        return Columns((world.local, local_rows)), np.arange(len(entities))
    selections: list[tuple[EntityTable, Rows]] = []
    if not is_remote.all():
        selections.append((world.local, local_rows[~is_remote]))
    selections.append((world.remote, world.remote.get_rows(entities)[is_remote]))
    return Columns(*selections), is_remote.argsort(kind="stable").argsort()


def get_effective_velocities(columns: Columns) -> Floats:
    """Return the ECEF velocities in m/s, with zero for a frozen entity, which keeps its velocity but does not move."""
    velocities: Floats = columns.velocity_ecef_mps * (columns.appearance & FROZEN == 0)
    return velocities


def get_attitude(entity: Entity) -> Floats:
    """Return the quaternion that rotates from the body axes of `entity` to ECEF."""
    return entity.columns().attitude[:, 0]


def is_frozen(entity: Entity) -> bool:
    """Return whether the frozen bit is set in the appearance of `entity`."""
    return bool(entity.get_appearance() & FROZEN)


def from_body_frame(entity: Entity, point_body_m: Vector) -> Vector:
    """Return the ECEF location of `point_body_m`, which is relative to the origin of `entity`, in its body axes."""
    location_ecef_m: Vector = entity[State].location_ecef_m
    if any(point_body_m):
        location_ecef_m = add_scaled(
            location_ecef_m, rotations.rotate(get_attitude(entity).tolist(), point_body_m), 1.0
        )
    return location_ecef_m


def to_body_frame(entity: Entity, point_ecef_m: Floats) -> Vector:
    """Return `point_ecef_m` relative to the origin of `entity`, in its body axes, in metres."""
    offset_ecef_m = point_ecef_m - entity.get_location()
    x, y, z = rotations.rotate_inverse(get_attitude(entity).tolist(), offset_ecef_m.tolist())
    return x, y, z


def to_vector(array: Floats) -> Vector:
    """Convert an array of shape (3,) to a tuple of Python floats."""
    x, y, z = array.tolist()
    return x, y, z


def compute_closest_approach_fraction(start: Any, displacement: Any) -> Any:
    """Return the fraction, from 0 to 1, of `displacement` from `start` at which a point is nearest to the origin.

    Both arguments are vectors: tuples in a kernel, or arrays of shape (3, n).
    """
    fraction = -dot(start, displacement) / (dot(displacement, displacement) + 1e-30)
    return np.minimum(np.maximum(fraction, 0.0), 1.0)
