"""Playback and seeking: a seek must leave the node in the same state as playing up to that time."""

import json
import math
from contextlib import closing

import pytest

from disworld.components import State
from disworld.node import Node
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.seekable_transport import SeekableTransport
from support.captures import pack_eastward_state, pack_state_update, write_capture
from support.commands import run_disworld
from support.display import open_window_harness
from support.prerequisites import get_data_path

ENGAGEMENT = "captures/exercises/vrforces-v5-engagement.pcap"


def open_playback(path, **options):
    playback = SeekableTransport(CaptureIndex(path), path.name, **options)
    node = Node(transport=playback)
    playback.attach(node)
    playback.advance(0)
    return node, playback


def get_entities_by_id(node):
    return {entity["id"]: entity for entity in node.snapshot()}


def test_a_seek_in_either_direction_matches_playing():
    """The tolerance is for the sender's clock, which a seek makes the node distrust: this capture has whole seconds."""
    times_s = (7.75, 26.75, 48.75, 60.75)
    node, playback = open_playback(get_data_path(ENGAGEMENT))
    with node:
        played = {}
        while not playback.is_paused:
            playback.advance(0.25)
            played[playback.position_s] = get_entities_by_id(node)
        for time_s in (*times_s[::-1], *times_s):
            playback.seek(time_s)
            playback.advance(0)
            after_seek = get_entities_by_id(node)
            assert after_seek.keys() == played[time_s].keys()
            assert len(after_seek) >= 7
            for entity_id, entity in played[time_s].items():
                assert after_seek[entity_id]["appearance"] == entity["appearance"]
                error_m = math.dist(after_seek[entity_id]["location_ecef_m"], entity["location_ecef_m"])
                assert error_m <= 0.01 + 0.5 * math.hypot(*entity["velocity_ecef_mps"])


@pytest.fixture
def capture(tmp_path):
    """Entity 1 moves east at 10 m/s throughout, 2 sends only one PDU, and 3 continues with updates only."""
    datagrams = [(0, pack_eastward_state(2, 0)), (0, pack_eastward_state(3, 0))]
    for time_s in range(0, 401, 5):
        datagrams += [
            (time_s, pack_eastward_state(1, time_s)),
            (time_s, pack_state_update(3, time_s, (6378137, time_s, 0))),
        ]
    path = tmp_path / "exercise.pcap"
    write_capture(path, datagrams)
    return path


def get_y_by_entity_number(node):
    return {entity.id.number: entity[State].location_ecef_m[1] for entity in node.world}


def test_a_start_beyond_the_end_is_refused(capture):
    with closing(CaptureIndex(capture)) as capture_index, pytest.raises(ValueError, match=r"ends after 400\.0 s"):
        SeekableTransport(capture_index, "it", start_s=401)


def test_seeks_honour_dead_reckoning_timeouts_and_updates(capture):
    node, playback = open_playback(capture, start_s=302)
    with node:
        assert get_y_by_entity_number(node) == pytest.approx({1: 3020, 3: 300})
        for time_s, expected in ((11, {1: 110, 2: 110, 3: 10}), (13, {1: 130, 3: 10}), (1e9, {1: 4000, 3: 400})):
            playback.seek(time_s)
            playback.advance(0)
            assert get_y_by_entity_number(node) == pytest.approx(expected)
        assert node.frame.utc == pytest.approx(playback.capture_index.utc_at_zero + 400)
        assert playback.is_paused


def test_keys_and_clicks_pause_speed_and_seek(screen, capture):
    node, playback = open_playback(capture)
    with open_window_harness(node, screen, playback=playback) as harness:
        screen.press_keys("space")
        harness.run_until(lambda: playback.is_paused)
        paused_at = playback.position_s
        track = harness.get_region_rect("timeline")
        screen.press_keys("Right", "Right", "Right", "Left")
        harness.run_until(lambda: playback.position_s == pytest.approx(paused_at + 20))
        for fraction in (0.75, 0.25):
            screen.click((track.left + fraction * track.width, track.centery))
            harness.run_until(lambda fraction=fraction: playback.position_s == pytest.approx(400 * fraction))
            assert harness.window.scene.location_ecef_m[1].max() == pytest.approx(4000 * fraction)
        screen.drag(track.center, (0, 300))
        harness.run_until(lambda: playback.position_s == 0)
        screen.press_keys("Up", "Up", "Up", "Down")
        screen.click(harness.get_region_rect("Play").center)
        harness.run_until(lambda: not playback.is_paused)
        before = playback.position_s
        harness.run(1)
        assert playback.position_s - before == pytest.approx(4 * (1 + 3 / 60))


def test_every_shared_capture_plays_and_seeks():
    for path in sorted(get_data_path("captures/exercises").iterdir()):
        node, playback = open_playback(path)
        with open_window_harness(node, size=(640, 360), playback=playback) as harness:
            for fraction in (1, 0, 0.5, 1):
                playback.seek(fraction * playback.capture_index.duration_s)
                harness.draw()
            assert playback.is_paused
            assert len(harness.window.scene) == len(node.world) > 0, path.name


def test_a_capture_without_dis_is_refused_by_name(tmp_path):
    path = tmp_path / "empty.pcap"
    write_capture(path, [])
    with pytest.raises(ValueError, match=r"empty\.pcap holds no DIS"):
        CaptureIndex(path)


def test_an_entity_that_leaves_the_area_is_removed_with_or_without_a_seek(tmp_path):
    datagrams = [
        (time, pack_eastward_state(number, time, 100 / number)) for time in range(0, 14, 2) for number in (1, 9)
    ]
    path = write_capture(tmp_path / "leaving", datagrams)
    for start in (0, 7):
        view = ("view", path, "--headless", "--speed", 1000, "--start", start, "--area", "0,0,500", "--snapshot", "-")
        assert [entity["id"] for entity in json.loads(run_disworld(*view).stdout)] == ["1:2:9"]


def test_lines_have_the_captures_time_after_a_start(tmp_path):
    path = write_capture(tmp_path / "it", [(time, pack_eastward_state(1, time, 10)) for time in range(0, 14, 2)])
    lines = run_disworld("view", path, "--headless", "--speed", 1000, "--start", 7).stdout.splitlines()
    assert lines[1].split()[:2] == ["7.00", "joined"]


def test_a_seek_past_the_attached_entitys_exit_reattaches_and_resets_the_rates(capture):
    node, playback = open_playback(capture)
    with open_window_harness(node, size=(640, 360), playback=playback) as harness:
        harness.view_state.select_entity(node.world["1:2:2"].key)
        harness.view_state.attach_to_selected()
        harness.run(0.7)
        playback.seek(100)
        harness.draw()
        harness.draw()
        assert (harness.window.view.mode, harness.view_state.is_map_shown) == ("map", True)
        assert not harness.window.scene.traffic.pdus_per_s.any()
        harness.view_state.set_mode("chase")
        harness.draw()
        assert (harness.window.view.mode, harness.window.view.subject) == ("chase", node.world["1:2:1"].key)
