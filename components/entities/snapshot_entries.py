"""Converts `Columns` to the entries of a snapshot: one record of plain values for each entity."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ...protocol.arrays import Array
from .columns import Columns
from .pose import Pose

SNAPSHOT_FIELDS = (
    *("id", "exercise", "local", "marking", "type", "alt_type", "force", "appearance"),
    *("location_ecef_m", "velocity_ecef_mps", "orientation_ecef_rad"),
    *("lat_deg", "lon_deg", "alt_m", "heading_deg", "pitch_deg", "roll_deg", "alt_msl_m"),
)
# A Struct is built and encoded several times as fast as a dict.
_SnapshotEntry = msgspec.defstruct("Entry", SNAPSHOT_FIELDS, gc=False)


def build_snapshot(columns: Columns) -> list[dict[str, Any]]:
    """Return a dict of `SNAPSHOT_FIELDS` for each entity, sorted by exercise and id."""
    entities = list(map(msgspec.structs.asdict, iter_snapshot_entries(columns)))
    return [entities[row] for row in columns.key.argsort().tolist()]


def iter_snapshot_entries(columns: Columns) -> Iterator[msgspec.Struct]:
    """Return an iterator over a Struct of `SNAPSHOT_FIELDS` for each entity, in row order."""
    pose = columns.get_pose()
    return map(_SnapshotEntry, *(_list_field_values(columns, pose, name) for name in SNAPSHOT_FIELDS))


def _list_field_values(columns: Columns, pose: Pose, name: str) -> list[Any]:
    if name == "alt_msl_m":
        return list(columns.compute_alt_msl_m(pose.geodetic).tolist())
    column = getattr(pose if hasattr(pose, name) else columns, name)
    if name == "id":
        return list(map("{}:{}:{}".format, *column.tolist()))
    if name in ("type", "alt_type"):
        return _format_entity_types(column)
    return column if isinstance(column, list) else list(column.T.tolist())


def _format_entity_types(types: Array) -> list[str]:
    """Return `types`, of shape (7, n), as dotted strings. Few are distinct, so each is formatted only once."""
    packed = np.ascontiguousarray(types.T).view(f"V{len(types) * types.itemsize}").ravel().tolist()
    texts = {raw: ".".join(map(str, np.frombuffer(raw, types.dtype).tolist())) for raw in set(packed)}
    return list(map(texts.__getitem__, packed))
