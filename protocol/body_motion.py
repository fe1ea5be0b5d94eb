"""Full-body motion in a Data PDU: the 31 fixed datums of the Dismounted Soldier Simulation system, and their scaling.

Its axes are x right, y ahead and z up, so that a knee bends about x. On the earth they are east, north and up.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np

from . import DataPdu, EntityId, FixedDatum
from .arrays import Array, Floats
from .bulk.datagrams import Datagrams, gather
from .bulk.splitting import HEADER_DTYPE
from .spatial import rotations, wgs84
from .wire.identifiers import ALL_ENTITIES

JOINTS = (
    *("back", "left_upper_leg", "left_lower_leg", "left_foot", "right_upper_leg", "right_lower_leg", "right_foot"),
    *("head", "left_shoulder", "left_upper_arm", "left_lower_arm", "right_shoulder", "right_upper_arm"),
    *("right_lower_arm", "weapon", "waist"),
)
ANGLES = tuple((joint, axis) for joint in JOINTS for axis in ("x" if "lower" in joint else "xyz"))
"""The 40 angles, in the order of the datums. Knees and elbows are hinges."""
ANGLE_JOINT_INDICES = np.array([JOINTS.index(joint) for joint, _ in ANGLES])
ANGLE_AXIS_INDICES = np.array(["xyz".index(axis) for _, axis in ANGLES])
FROM_DIS_AXES = np.array([0.0, 0.5**0.5, 0.5**0.5, 0.0])
"""The quaternion that converts DIS axes (ahead, right, down) to right, ahead and up. It is its own inverse."""

FIRST_DATUM_ID = 80100
DATUM_ID_STEP = 10
DATUM_COUNT = 31
_DATUM_IDS = range(FIRST_DATUM_ID, FIRST_DATUM_ID + DATUM_ID_STEP * DATUM_COUNT, DATUM_ID_STEP)
ROTATION_CONSTANT = 10430  # units per radian
TRANSLATION_CONSTANT = 1000  # units per metre

# Indices among the datums. The first six are the ECEF offsets of the waist and the weapon, in whole metres.
_CONSTANTS_INDEX = 6
_STATE_INDEX = 7
_ANGLES_INDEX = 8  # from here on, each datum holds two 16-bit values
_TRANSLATIONS_INDEX = 28

_ANGLE_NOT_SENT = 0xFFFF
_DATUM_NOT_SENT = 0xFFFFFFFF
_TRANSLATION_BIAS = 0x8000
_MIRRORED_BIT = 1 << 16
_DATA_PDU_PREFIX = np.dtype(
    {
        "names": ["origin", "count"],
        "formats": [(">u2", 3), ">u4"],
        "offsets": [HEADER_DTYPE.itemsize, 32],
        "itemsize": 40,
    }
)

_RIGHT_INDICES = np.array([index for index, (joint, _) in enumerate(ANGLES) if joint.startswith("right")])
_LEFT_INDICES = np.array([index for index, (joint, _) in enumerate(ANGLES) if joint.startswith("left")])
_MIRROR_SIGNS = np.where(ANGLE_AXIS_INDICES[_RIGHT_INDICES] == 0, 1, -1).astype(np.float32)
_JOINT_GROUPS = {
    "all": JOINTS,
    "upper": [joint for joint in JOINTS if "leg" not in joint and "foot" not in joint],
    "lower": [joint for joint in JOINTS if "leg" in joint or "foot" in joint],
    "arms": [joint for joint in JOINTS if "arm" in joint or "shoulder" in joint],
    **{joint: [joint] for joint in JOINTS},
}


class Posture(IntEnum):
    """A soldier's posture, numbered as SISO's life form postures. SISO has no value for rolling."""

    STANDING = 1
    WALKING = 2
    RUNNING = 3
    KNEELING = 4
    PRONE = 5
    CRAWLING = 6
    JUMPING = 9
    ROLLING = 16


class WeaponStatus(IntEnum):
    """The state of a soldier's weapon, numbered as SISO's not present, deployed and in use."""

    DROPPED = 0
    HELD = 2
    FIRED = 3


def set_appearance_states(appearance: Array, posture: Array, weapon: Array) -> Array:
    """Return a copy of `appearance` with `posture` in bits 16 to 19 and the `weapon` status in bits 24 and 25."""
    other_bits = appearance.astype(np.int64) & ~(15 << 16 | 3 << 24)
    updated: Array = other_bits | to_appearance_posture(posture) << 16 | weapon << 24
    return updated


def to_appearance_posture(posture: Array) -> Array:
    """Convert each `Posture` to its value in the appearance field, in which rolling is prone."""
    return np.where(posture == Posture.ROLLING, Posture.PRONE, posture)


def get_appearance_states(appearance: Array) -> tuple[Array, Array]:
    """Return the posture and the weapon status in each life form's `appearance`."""
    return appearance >> 16 & 15, appearance >> 24 & 3


def compute_enu_frame(location_ecef_m: Floats) -> Floats:
    """Return the quaternion that rotates the east, north and up axes at `location_ecef_m` to ECEF axes."""
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(location_ecef_m)
    return rotations.compose(wgs84.compute_ned_frame(lat_deg, lon_deg), FROM_DIS_AXES)


def build_transmit_mask(names: Iterable[str] = ("all",), *, mirror: bool = False) -> Array:
    """Return a mask of the `ANGLES` to send: those of the waist, and of the joints and joint groups in `names`.

    With `mirror`, left joints are sent instead of right ones. Raise ValueError for an unknown name.
    """
    joints = {"waist"}
    for name in names:
        group = _JOINT_GROUPS.get(name.strip().lower().replace("-", "_").replace(" ", "_"))
        if group is None:
            raise ValueError(f"{name!r} is no part of the body; the parts are {', '.join(_JOINT_GROUPS)}")
        joints.update(group)
    mask = np.array([joint in joints for joint, _ in ANGLES])
    if mirror:
        mask[_LEFT_INDICES] |= mask[_RIGHT_INDICES]
        mask[_RIGHT_INDICES] = False
    return mask


class BodyMotion(NamedTuple):
    """The content of one motion PDU, or of n PDUs if every field has a last axis of length n."""

    angles_rad: Array
    """The 40 `ANGLES`, relative to the parent joint, or to ENU for the waist and the weapon. NaN means not sent."""
    waist_ecef_m: Floats
    weapon_ecef_m: Floats
    posture: Array
    """A `Posture`."""
    weapon: Array
    """A `WeaponStatus`."""

    @classmethod
    def from_motions(cls, motions: Iterable["BodyMotion"]) -> "BodyMotion":
        """Stack single `motions` along a new last axis."""
        return cls(*(np.array(field).T for field in zip(*motions, strict=True)))


def build_motion_pdus(
    soldier_ids: Iterable[EntityId], motion: BodyMotion, transmit_mask: Array, mirror: Array
) -> Iterator[DataPdu]:
    """Yield a Data PDU for each of n soldiers. A datum is omitted if neither of its angles is in `transmit_mask`.

    `transmit_mask` has shape (40, n). `mirror` has shape (n,), and makes receivers mirror the left joints to the right.
    """
    locations_ecef_m = np.stack([motion.waist_ecef_m, motion.weapon_ecef_m], axis=1)
    offsets_ecef_m = np.rint(locations_ecef_m)
    translations_enu_m = rotations.rotate_inverse(compute_enu_frame(offsets_ecef_m), locations_ecef_m - offsets_ecef_m)
    translations = np.rint(translations_enu_m * TRANSLATION_CONSTANT)
    waist_translation, weapon_translation = translations.swapaxes(0, 1) + _TRANSLATION_BIAS
    angles = np.where(transmit_mask, np.rint(motion.angles_rad % (2 * np.pi) * ROTATION_CONSTANT), _ANGLE_NOT_SENT)
    halfwords = np.concatenate([angles, weapon_translation, waist_translation]).astype(np.int64)

    table = np.empty((DATUM_COUNT, len(mirror)), np.int64)
    table[:_CONSTANTS_INDEX] = offsets_ecef_m.swapaxes(0, 1).reshape(_CONSTANTS_INDEX, -1) % 2**32
    table[_CONSTANTS_INDEX] = ROTATION_CONSTANT << 16 | TRANSLATION_CONSTANT
    table[_STATE_INDEX] = motion.posture | motion.weapon << 8 | _MIRRORED_BIT * mirror
    table[_ANGLES_INDEX:] = halfwords[::2] << 16 | halfwords[1::2]
    is_sent = table != _DATUM_NOT_SENT
    is_sent[:_ANGLES_INDEX] = True
    for soldier_id, values, datum_mask in zip(soldier_ids, table.T.tolist(), is_sent.T.tolist(), strict=True):
        datums = list(compress(map(FixedDatum, _DATUM_IDS, values), datum_mask))
        yield DataPdu(originating_id=soldier_id, receiving_id=ALL_ENTITIES, fixed_datums=datums)


def read_motions(pdus: Datagrams) -> tuple[Array, Array, BodyMotion]:
    """Return the entity keys, timestamps and motions of those of the well-formed Data PDUs `pdus` that hold motion."""
    headers = pdus.read_records(HEADER_DTYPE)
    prefixes = pdus.read_records(_DATA_PDU_PREFIX)
    table, is_present = _read_datum_table(pdus, prefixes["count"])
    constants = np.array(np.divmod(table[_CONSTANTS_INDEX], 1 << 16), np.float32)
    has_required_datums = is_present[:_ANGLES_INDEX].all(axis=0) & is_present[_TRANSLATIONS_INDEX:].all(axis=0)
    is_motion = has_required_datums & constants.all(axis=0)
    if not is_motion.all():
        headers = headers[is_motion]
        prefixes = prefixes[is_motion]
        table = table[:, is_motion]
        constants = constants[:, is_motion]

    site, application, number = prefixes["origin"].T.astype(np.int64)
    keys = headers["exercise"].astype(np.int64) << 48 | site << 32 | application << 16 | number
    return keys, headers["timestamp"], _decode_motions(table, constants[0], constants[1])


def _decode_motions(table: Array, units_per_rad: Array, units_per_m: Array) -> BodyMotion:
    """Convert the datum values `table`, of shape (31, n), to motions, with each PDU's scaling constants."""
    halfwords = np.empty((2 * (DATUM_COUNT - _ANGLES_INDEX), table.shape[1]), np.float32)
    halfwords[::2] = table[_ANGLES_INDEX:] >> 16
    halfwords[1::2] = table[_ANGLES_INDEX:] & 0xFFFF
    states = table[_STATE_INDEX]

    raw_angles = halfwords[: len(ANGLES)]
    angles_rad = rotations.wrap_angle(raw_angles / units_per_rad)
    angles_rad[raw_angles == _ANGLE_NOT_SENT] = np.nan
    mirrored_columns = (states & _MIRRORED_BIT).nonzero()[0]
    if len(mirrored_columns):
        left_angles_rad = angles_rad[np.ix_(_LEFT_INDICES, mirrored_columns)]
        angles_rad[np.ix_(_RIGHT_INDICES, mirrored_columns)] = left_angles_rad * _MIRROR_SIGNS[:, None]

    # Both arrays get the shape (3, 2, n), with the waist first. Among the datums, the weapon's translation is first.
    offsets_ecef_m = table[:_CONSTANTS_INDEX].astype(np.int32).astype(np.float64).reshape(2, 3, -1).swapaxes(0, 1)
    translations_enu_m = (halfwords[len(ANGLES) :] - _TRANSLATION_BIAS) / units_per_m
    translations_enu_m = translations_enu_m.reshape(2, 3, -1)[::-1].swapaxes(0, 1)
    locations_ecef_m = offsets_ecef_m + rotations.rotate(compute_enu_frame(offsets_ecef_m), translations_enu_m)
    waist_ecef_m, weapon_ecef_m = locations_ecef_m.swapaxes(0, 1)
    return BodyMotion(angles_rad, waist_ecef_m, weapon_ecef_m, posture=states & 255, weapon=states >> 8 & 3)


def _read_datum_table(pdus: Datagrams, datum_counts: Array) -> tuple[Array, Array]:
    """Return the value of each motion datum in each PDU, with shape (31, n), and a mask of those that are present."""
    max_datums = DATUM_COUNT + 1  # the table's heading, id 80000, may be sent as a datum too
    raw_datums = gather(pdus.data, pdus.starts + _DATA_PDU_PREFIX.itemsize, f"V{8 * max_datums}")
    ids, values = raw_datums.view(">u4").reshape(-1, max_datums, 2).T.astype(np.uint32)
    rows, remainders = np.divmod(ids - np.uint32(FIRST_DATUM_ID), np.uint32(DATUM_ID_STEP))
    # Datums with other ids, and bytes beyond a PDU's datum count, go to an extra last row that is discarded.
    is_ignored = (remainders != 0) | (rows > DATUM_COUNT) | (np.arange(max_datums)[:, None] >= datum_counts)
    rows[is_ignored] = DATUM_COUNT
    columns = np.arange(pdus.size)
    table = np.full(ids.shape, _DATUM_NOT_SENT, np.uint32)
    table[rows, columns] = values
    is_present = np.zeros(ids.shape, bool)
    is_present[rows, columns] = True
    return table[:DATUM_COUNT], is_present[:DATUM_COUNT]
