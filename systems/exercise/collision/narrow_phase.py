"""The narrow phase of collision detection: the candidate pairs that have touched since the previous frame."""

from typing import Annotated, TypeAlias

import numpy as np

from ....components import World
from ....components.compiler import ArraySpec, IndexArray, kernel
from ....components.compiler.records import load_vector, make_record_dtype, store_vector
from ....protocol.arrays import Array
from ....protocol.spatial.formulas.vectors import add_scaled, dot, norm, subtract
from ...common.entity_queries import LocationMatrix, compute_closest_approach_fraction
from .broad_phase import CandidatePairs

MIN_CLOSING_SPEED_MPS = 0.1
_MAX_CONTACTS_PER_FRAME = 50

_PAIR_DTYPE = make_record_dtype(
    # A row is -1 if the entity is not in that table.
    first_row=np.intp,  # in the local table
    second_local_row=np.intp,
    second_remote_row=np.intp,
    contact_distance_m=np.float64,
    offset_m=(np.float64, 3),  # from the first entity to the second, in the previous frame
    has_offset=bool,
    is_reported=bool,
)
_Pairs: TypeAlias = Annotated[Array, ArraySpec(_PAIR_DTYPE)]


class NarrowPhase:
    """Tests the motion of the `candidates` between frames, so that no entity tunnels through another."""

    def __init__(self, world: World, candidates: CandidatePairs) -> None:
        self._world = world
        self._candidates = candidates
        self._pairs = np.zeros(len(candidates.first_keys), _PAIR_DTYPE)
        self._pairs["contact_distance_m"] = candidates.contact_distance_m
        self._contact_indices = np.empty(_MAX_CONTACTS_PER_FRAME, np.intp)
        self._revisions: tuple[int, int] | None = None
        self.find_new_contacts(0.0)  # which records the initial offsets

    def find_new_contacts(self, dt: float) -> list[tuple[int, int]]:
        """Return the keys of the pairs that closed to their contact distance in the last `dt` seconds, once each."""
        local = self._world.local
        remote = self._world.remote
        first_keys, second_keys, _ = self._candidates
        revisions = (local.revision, remote.revision)
        if revisions != self._revisions:
            self._revisions = revisions
            self._pairs["first_row"] = local.find_rows(first_keys)
            self._pairs["second_local_row"] = local.find_rows(second_keys)
            self._pairs["second_remote_row"] = remote.find_rows(second_keys)
        count = _find_contacts(self._pairs, local.get_locations(), remote.get_locations(), dt, self._contact_indices)
        return [(first_keys.item(index), second_keys.item(index)) for index in self._contact_indices[:count].tolist()]


@kernel
def _find_contacts(
    pairs: _Pairs, local_locations: LocationMatrix, remote_locations: LocationMatrix, dt: float, contacts: IndexArray
) -> int:
    """Update `pairs`, write the indices of the new contacts that fit into `contacts`, and return their number."""
    count = 0
    for index in range(len(pairs)):
        pair = pairs[index]
        if pair.first_row < 0 or (pair.second_local_row < 0 and pair.second_remote_row < 0):
            pair.has_offset = False
            continue
        if pair.second_local_row >= 0:
            second_location = load_vector(local_locations[:, pair.second_local_row])
        else:
            second_location = load_vector(remote_locations[:, pair.second_remote_row])
        offset = subtract(second_location, load_vector(local_locations[:, pair.first_row]))
        if pair.has_offset and not pair.is_reported and count < len(contacts):
            start = load_vector(pair.offset_m)
            change = subtract(offset, start)
            min_distance_m = norm(add_scaled(start, change, compute_closest_approach_fraction(start, change)))
            is_closing = -dot(start, change) > MIN_CLOSING_SPEED_MPS * dt * norm(start)
            if is_closing and min_distance_m <= pair.contact_distance_m:
                pair.is_reported = True
                contacts[count] = index
                count += 1
        store_vector(pair.offset_m, offset)
        pair.has_offset = True
    return count
