"""Streams the snapshot of a world as JSON, with the same content as `World.snapshot`."""

from collections.abc import Iterator

import msgspec

from .entities.columns import Columns
from .entities.snapshot_entries import SNAPSHOT_FIELDS, iter_snapshot_entries
from .world import World

__all__ = ["SNAPSHOT_FIELDS", "iter_snapshot_json"]

_BLOCK_ROW_COUNT = 4000


def iter_snapshot_json(world: World) -> Iterator[bytes]:
    """Yield a JSON list of the entities, sorted by exercise and id, in chunks so that memory use stays small."""
    order = world.columns().key.argsort()
    local_count = len(world.local)
    yield b"["
    for start in range(0, len(order), _BLOCK_ROW_COUNT):
        rows = order[start : start + _BLOCK_ROW_COUNT]
        local_rows = rows[rows < local_count]
        remote_rows = rows[rows >= local_count] - local_count
        columns = Columns((world.local, local_rows), (world.remote, remote_rows))
        entries = list(iter_snapshot_entries(columns))
        sorted_entries = [entries[row] for row in columns.key.argsort().tolist()]
        separator = b"," if start else b""
        yield separator + msgspec.json.encode(sorted_entries)[1:-1]
    yield b"]"
