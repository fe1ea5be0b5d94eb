"""Checks the values of a single Entity State: non-finite numbers, wrong units and unknown entity types."""

from functools import lru_cache

import numpy as np

from ...components import decode_entity_type
from ...protocol import siso
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.states import EntityStates
from ...protocol.spatial.vectors import norm
from .finding_types import FindingType
from .senders import PduOrigins, SenderRegistry
from .state_pairs import describe_entity

_MIN_RADIUS_M = 6_300_000  # from the earth's centre; the deepest sea bed is at 6,350 km
_MAX_RADIUS_M = 50_000_000  # beyond geostationary orbit
_COORDINATE_RANGE_M = (1e-30, 1e30)  # of a non-zero coordinate's magnitude, in any unit that a sender might use
_FULL_TURN_RAD = 2 * np.pi + 1e-3


def check_values(states: EntityStates, origins: PduOrigins, senders: SenderRegistry) -> Array:
    """Add the findings of `states` to `senders`, and return a mask of the states whose numbers are usable."""
    finite_mask = states.is_finite()
    kinematics = states.kinematics
    is_little_endian = _detect_little_endian(kinematics.location_ecef_m)
    is_not_a_number = ~finite_mask & ~is_little_endian
    usable_mask = finite_mask & ~is_little_endian
    senders.add_findings(FindingType.NOT_A_NUMBER, origins, is_not_a_number, lambda row: describe_entity(states, row))
    # Some senders fill in only the id of a deactivation.
    active_mask = usable_mask & (states.appearance & DEACTIVATED == 0)

    def describe_location(row: int) -> str:
        return f"{describe_entity(states, row)} is at {_format_vector(kinematics.location_ecef_m[:, row])}"

    def describe_orientation(row: int) -> str:
        angles = _format_vector(kinematics.orientation_ecef_rad[:, row])
        return f"{describe_entity(states, row)} has the angles {angles}"

    senders.add_findings(FindingType.WRONG_BYTE_ORDER, origins, is_little_endian, describe_location)
    location = np.where(usable_mask, kinematics.location_ecef_m, 0.0)
    is_inside_earth = active_mask & (norm(location) < _MIN_RADIUS_M)
    abs_xy = np.abs(location[:2])
    is_geodetic = is_inside_earth & (abs_xy.min(axis=0) <= 90) & (abs_xy.max(axis=0) <= 180) & abs_xy.any(axis=0)
    senders.add_findings(FindingType.DEGREES_AS_METRES, origins, is_geodetic, describe_location)
    senders.add_findings(FindingType.INSIDE_EARTH, origins, is_inside_earth & ~is_geodetic, describe_location)
    exceeds_full_turn = active_mask & (np.abs(kinematics.orientation_ecef_rad) > _FULL_TURN_RAD).any(axis=0)
    senders.add_findings(FindingType.DEGREES_AS_RADIANS, origins, exceeds_full_turn, describe_orientation)

    _check_entity_types(states, origins, senders, active_mask)
    return usable_mask


def _detect_little_endian(locations: Floats) -> Array:
    """Return a mask of the `locations` that are absurd as received, and near the earth with their bytes reversed."""
    minimum_m, maximum_m = _COORDINATE_RANGE_M
    magnitudes = np.abs(locations)
    is_plausible = (magnitudes == 0) | ((magnitudes > minimum_m) & (magnitudes < maximum_m))
    mask: Array = ~is_plausible.all(axis=0)
    with np.errstate(all="ignore"):  # reversed bytes can be any float
        radius_m = np.linalg.norm(locations[:, mask].byteswap(), axis=0)
    mask[mask] = (radius_m > _MIN_RADIUS_M) & (radius_m < _MAX_RADIUS_M)
    return mask


def _check_entity_types(states: EntityStates, origins: PduOrigins, senders: SenderRegistry, mask: Array) -> None:
    types = np.ascontiguousarray(states.records["entity_type"])
    unique_types, type_indices = np.unique(types.view(np.uint64), return_inverse=True)
    is_unknown = np.array([not _is_known_type(raw) for raw in unique_types.view(types.dtype).tolist()], bool)
    senders.add_findings(
        FindingType.UNKNOWN_ENTITY_TYPE,
        origins,
        is_unknown[type_indices] & mask,
        lambda row: f"{describe_entity(states, row)} is of type {decode_entity_type(types.item(row))}",
    )


@lru_cache(maxsize=4096)
def _is_known_type(raw: bytes) -> bool:
    return bool(siso.get_type_path(decode_entity_type(raw)))


def _format_vector(components: Floats) -> str:
    return "({:.7g}, {:.7g}, {:.7g})".format(*components)
