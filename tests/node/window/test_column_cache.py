"""A large world's descriptions are gathered less often, but always match its rows."""

import numpy as np

from disworld.components import EntityInfo
from disworld.node import Node
from disworld.node.window.snapshot.column_cache import ColumnCache
from disworld.node.window.snapshot.scene import gather_descriptions


def test_the_cache_follows_membership_at_once_and_descriptions_within_its_age(monkeypatch):
    wall_time_s = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: wall_time_s[0])
    cache = ColumnCache(gather_descriptions)
    with Node(offline=True) as node:
        first, second, *_ = node.spawn_many(3000, force=1)
        node.step(0)
        assert cache.get_columns(node.frame) is cache.get_columns(node.frame)

        first[EntityInfo].force = 2
        node.step(0.3)
        assert cache.get_columns(node.frame).force[0] == 2
        first[EntityInfo].force = 3
        wall_time_s[0] = 0.3  # as while a playback is paused
        assert cache.get_columns(node.frame).force[0] == 3

        second.remove()
        np.testing.assert_array_equal(cache.get_columns(node.frame).key, node.world.columns().key)
