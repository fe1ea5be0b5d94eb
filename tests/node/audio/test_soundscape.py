"""Battlefield sound, against the speed of sound, the inverse law and Doppler's formula."""

import numpy as np
import pytest

from disworld.node.audio.devices import RATE_HZ
from disworld.node.audio.soundscape import EngineSource, ListenerPose, Soundscape
from disworld.node.window.layers import sound as battlefield
from disworld.node.window.layers.sound import BattlefieldSound, find_loudest_engines
from disworld.protocol import DetonationPdu, EntityType, FirePdu, MunitionDescriptor, encode
from support.display import open_window_harness
from support.nodes import ORIGIN_ECEF_M, NodeHarness

EAST, NORTH = np.eye(3)[1:]
LISTENER = ListenerPose(ORIGIN_ECEF_M, EAST)
BLOCK_SAMPLES = 1200


def render_shot(offset_m, duration_s):
    soundscape = Soundscape()
    soundscape.add_one_shot("rifle", ORIGIN_ECEF_M + offset_m, LISTENER)
    return np.concatenate(
        [soundscape.render_block(BLOCK_SAMPLES, LISTENER) for _ in range(duration_s * RATE_HZ // BLOCK_SAMPLES)]
    ).astype(float)


def render_engine(offset_m, velocity_mps):
    soundscape = Soundscape()
    blocks = []
    for time_s in np.arange(22) * BLOCK_SAMPLES / RATE_HZ:
        blocks.append(
            soundscape.render_block(
                BLOCK_SAMPLES,
                LISTENER,
                [EngineSource(1, "propeller", ORIGIN_ECEF_M + offset_m + velocity_mps * time_s, velocity_mps)],
            )
        )
    return np.concatenate(blocks[2:]).astype(float)


def compute_rms(sound):
    return np.sqrt((sound**2).mean(axis=0))


@pytest.mark.parametrize("distance_m", [10, 343, 900])
def test_a_shot_is_delayed_by_its_distance(distance_m):
    first = np.abs(render_shot(NORTH * distance_m, 3)).any(axis=1).argmax()
    assert first / RATE_HZ == pytest.approx(distance_m / 343, abs=0.001)


def test_panning_favours_the_nearer_channel_and_keeps_the_total_power():
    right, left, ahead = (compute_rms(render_shot(150 * direction, 1)) for direction in (EAST, -EAST, NORTH))
    assert right[1] > 5 * right[0] and left == pytest.approx(right[::-1]) and ahead[0] == ahead[1]
    assert np.hypot(*right) == pytest.approx(np.hypot(*ahead), rel=0.02)


def test_loudness_halves_with_each_doubling_of_distance():
    near, far = (compute_rms(render_engine(NORTH * distance_m, 0 * NORTH))[0] for distance_m in (200, 400))
    assert near / far == pytest.approx(2, rel=0.01)
    assert compute_rms(render_shot(NORTH * 150, 1))[0] > 3 * compute_rms(render_shot(NORTH * 450, 2)[RATE_HZ:])[0]


def test_an_approaching_engine_has_a_higher_pitch_than_a_receding_one():
    approaching, receding = (
        np.abs(np.fft.rfft(render_engine(NORTH * 500, NORTH * speed)[:, 0])).argmax() for speed in (-50, 50)
    )
    assert approaching / receding == pytest.approx((343 + 50) / (343 - 50), rel=0.02)


def test_an_aircraft_is_heard_behind_where_it_is():
    left, right = compute_rms(render_engine(NORTH * 1500, EAST * 150))
    assert left > 1.3 * right


def test_only_platforms_that_run_have_engines():
    harness = NodeHarness()
    tank = harness.node.spawn(type="1.1.225.1.1.3.0", appearance=1 << 22, lat_deg=0.001)
    helicopter = harness.node.spawn(type="1.2.225.21.2.0.0", speed_mps=30, lat_deg=0.002)
    harness.node.spawn(type="1.1.225.1.1.3.0")
    harness.node.spawn(type="1.1.225.1.1.3.0", appearance=1 << 22 | 3 << 3)
    harness.node.spawn(type="3.1.225.11.5.41.0", speed_mps=3)
    harness.node.spawn(type="1.2.225.1.3.0.0", speed_mps=200, lat_deg=1)
    harness.step(0)
    assert [engine[:2] for engine in find_loudest_engines(harness.world, LISTENER)] == [
        (helicopter.key, "rotor"),
        (tank.key, "tracks"),
    ]


def get_sound_layer(harness):
    layer = next((system for system in harness.node.systems if isinstance(system, BattlefieldSound)), None)
    return layer or harness.node.add(BattlefieldSound())


def test_the_window_plays_what_arrives_from_where_its_camera_is(monkeypatch):
    played = []
    speaker = type("Speaker", (), {"can_queue": True, "play": staticmethod(played.append), "close": lambda self: None})
    monkeypatch.setattr(battlefield, "Speaker", speaker)
    harness = NodeHarness()
    bullet = MunitionDescriptor(EntityType(2, 8, 225, 2))
    with open_window_harness(
        harness.node, piloted=harness.node.spawn(type="1.1.225.1.1.3.0", heading_deg=180)
    ) as window_harness:
        layer = get_sound_layer(harness)
        window_harness.flush_frames()
        assert played and not np.any(played)
        shot = FirePdu(location_ecef_m=tuple(ORIGIN_ECEF_M + 10 * EAST), descriptor=bullet)
        harness.step(1, encode(shot), encode(DetonationPdu(location_ecef_m=(np.nan, 0, 0))))
        left, right = compute_rms(played[-1].astype(float))
        assert left > 3 * right > 0
        layer.on_key(harness.node.frame, "m", True)
        played.clear()
        window_harness.flush_frames()
        assert not played


def test_no_sound_device_is_no_error(monkeypatch, capfd, caplog):
    harness = NodeHarness()
    with open_window_harness(harness.node) as window_harness, monkeypatch.context() as patched:
        patched.setenv("SDL_AUDIODRIVER", "none")
        layer = get_sound_layer(harness)
        window_harness.flush_frames()
        assert (
            layer not in window_harness.window.layers.failed_layers
            and not caplog.messages
            and not capfd.readouterr().err
        )
