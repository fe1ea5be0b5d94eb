"""The snapshots that a feed receives, and its thread."""

import math
import queue
import threading

import numpy as np
import pytest
from pyproj import Transformer

from disworld.node.serve import Feed
from disworld.protocol import DetonationPdu, FirePdu, encode
from support.captures import DEACTIVATED, pack_entity_state
from support.feeds import INTERVAL_S
from support.waiting import TIMEOUT_S, wait_until


class QueueFeed(Feed):
    def __init__(self, interval_s=INTERVAL_S):
        super().__init__(interval_s)
        self.snapshots = queue.Queue()
        self.is_unblocked = threading.Event()
        self.is_unblocked.set()

    async def serve(self):
        async for snapshot in self.iter_snapshots():
            self.snapshots.put(snapshot)
            self.is_unblocked.wait(TIMEOUT_S)

    def take_snapshot(self):
        return self.snapshots.get(timeout=TIMEOUT_S)


def test_rows_agree_with_pyproj_anywhere_on_earth(start_feed):
    harness = start_feed(QueueFeed())
    harness.feed.take_snapshot()
    lat_deg, lon_deg, alt_m = np.random.default_rng(1).uniform((-90, -180, -500), (90, 180, 40_000), (1500, 3)).T
    harness.node.spawn_many(1500, lat_deg=lat_deg, lon_deg=lon_deg, alt_m=alt_m, speed_mps=200, heading_deg=250)
    harness.publish(0)
    rows = list(harness.feed.take_snapshot().iter_rows())
    geodetic = np.array([(row.lat_deg, row.lon_deg, row.alt_m) for row in rows]).T
    locations = np.array(Transformer.from_crs(4979, 4978).transform(*geodetic))
    assert locations == pytest.approx(harness.world.columns().location_ecef_m, abs=0.01)
    assert {(round(row.course_deg), round(row.speed_mps)) for row in rows} == {(250, 200)}


def test_a_blocked_feed_skips_snapshots_but_keeps_their_events_and_departures(start_feed):
    feed = QueueFeed()
    feed.is_unblocked.clear()
    harness = start_feed(feed, pack_entity_state(1), pack_entity_state(2), pack_entity_state(3))
    keys = feed.take_snapshot().keys.tolist()
    harness.publish(1, encode(FirePdu()), pack_entity_state(1, 1, appearance=DEACTIVATED))
    harness.node.send(DetonationPdu())
    harness.publish(2, pack_entity_state(2, 2, appearance=3 << 3))
    harness.publish(3, pack_entity_state(3, 3, location=(0, 0, 0)))
    feed.is_unblocked.set()
    snapshot = feed.take_snapshot()
    assert [type(record.pdu) for record in snapshot.warfare] == [FirePdu, DetonationPdu]
    assert (snapshot.departed_keys, snapshot.killed_keys) == ([keys[0], keys[2]], {keys[1]})
    assert [row.id for row in snapshot.iter_rows()] == ["1:2:2"]
    assert feed.snapshots.empty()


def test_closing_the_node_delivers_a_last_snapshot_and_ends_the_thread(start_feed):
    harness = start_feed(QueueFeed(3600))
    harness.feed.take_snapshot()
    harness.step(1, encode(FirePdu()))
    harness.node.close()
    assert len(harness.feed.take_snapshot().warfare) == 1
    assert "QueueFeed" not in [thread.name for thread in threading.enumerate()]


def test_an_exception_in_the_thread_is_raised_in_a_frame(start_feed):
    class FailingFeed(Feed):
        async def serve(self):
            async for _ in self.iter_snapshots():
                raise OSError("expected failure")

    harness = start_feed(FailingFeed())
    with pytest.raises(OSError, match="expected failure"):
        wait_until(lambda: not harness.step(1))
    harness.node.close()  # runs critical systems again, and must not repeat the exception


@pytest.mark.parametrize("interval_s", [0, -1, math.nan, math.inf])
def test_an_invalid_interval_is_refused(interval_s):
    with pytest.raises(ValueError, match="update interval must be"):
        QueueFeed(interval_s)
