"""The soldier's mesh in the window, and the keys that move the soldier."""

import numpy as np
import pytest

from disworld.components import State
from disworld.components.soldier import RIFLEMAN, BodyPose, Gait, Soldier
from disworld.node.window.layers.soldier_controls import GaitKeyLayer, SoldierHudLayer, TriggerKeyLayer
from disworld.node.window.layers.soldier_renderer import SoldierLayer
from disworld.node.window.layers.sound import BattlefieldSound
from disworld.protocol import FirePdu
from disworld.protocol.body_motion import Posture, WeaponStatus
from disworld.systems.exercise import Warfare
from disworld.systems.soldier import soldier_systems
from support.display import open_window_harness, record_texts
from support.nodes import ORIGIN_ECEF_M, NodeHarness


def spawn_soldier(node_harness, *components):
    for system in (*soldier_systems(), Warfare()):
        node_harness.node.add(system)
    return node_harness.node.spawn(Soldier(), *components, type=RIFLEMAN)


def get_or_add_soldier_layer(node):
    return next((system for system in node.systems if isinstance(system, SoldierLayer)), None) or node.add(
        SoldierLayer()
    )


def press_key(node_harness, layer, name, seconds):
    layer.on_key(node_harness.node.frame, name, True)
    run_for(node_harness, seconds)
    layer.on_key(node_harness.node.frame, name, False)


def run_for(node_harness, seconds):
    for _ in range(round(seconds * 10)):
        node_harness.step(node_harness.node.frame.now + 0.1)


def test_the_keys_set_the_posture_turn_and_fire():
    node_harness = NodeHarness()
    entity = spawn_soldier(node_harness, Gait())
    keys = node_harness.node.add(GaitKeyLayer(entity))
    soldier = entity[Soldier]
    for name, held_s, wait_s, posture in (
        ("w", 0.6, 0, Posture.WALKING),
        ("left shift", 0, 0.9, Posture.STANDING),
        ("j", 0, 0.3, Posture.JUMPING),
        ("c", 0, 1, Posture.KNEELING),
        ("z", 0, 0.8, Posture.PRONE),
        ("w", 0.7, 0, Posture.CRAWLING),
        ("d", 0, 0.8, Posture.PRONE),
        ("z", 0, 0.8, Posture.STANDING),
    ):
        press_key(node_harness, keys, name, held_s)
        run_for(node_harness, wait_s)
        assert soldier.posture == posture, name
    press_key(node_harness, keys, "right", 1)
    press_key(node_harness, keys, "space", 0)
    run_for(node_harness, 1)
    assert 60 < entity[State].heading_deg < 100 and len(node_harness.get_sent_pdus(FirePdu)) == 1
    press_key(node_harness, keys, "g", 0.4)
    assert soldier.weapon == WeaponStatus.DROPPED


def test_a_trigger_press_within_one_frame_fires_once():
    node_harness = NodeHarness()
    trigger = node_harness.node.add(TriggerKeyLayer(spawn_soldier(node_harness)))
    node_harness.step(0)
    press_key(node_harness, trigger, "space", 0)
    run_for(node_harness, 1)
    assert len(node_harness.get_sent_pdus(FirePdu)) == 1


def test_the_first_person_view_has_the_soldiers_eyes():
    node_harness = NodeHarness()
    entity = spawn_soldier(node_harness)
    entity[Soldier].pose = BodyPose.of(head=(0, 0, -90))
    with open_window_harness(node_harness.node, piloted=entity) as window_harness:
        get_or_add_soldier_layer(node_harness.node)
        node_harness.node.add(SoldierHudLayer(entity))
        window_harness.flush_frames()
        camera = window_harness.window.view.camera
        assert camera.location_ecef_m - ORIGIN_ECEF_M == pytest.approx([1.66, 0.09, 0], abs=0.001)
        assert camera.axes[2] == pytest.approx([0, 1, 0], abs=0.001)
        assert not window_harness.window.layers.failed_layers


def test_a_stealth_view_draws_a_remote_soldier_in_the_pose_that_was_sent():
    owner = NodeHarness()
    observer = NodeHarness()
    entity = spawn_soldier(owner)
    with open_window_harness(observer.node) as window_harness:
        soldier_layer = get_or_add_soldier_layer(observer.node)
        heights_m = []
        images = []
        for second, angle in ((1, 0), (4, 180)):
            entity[Soldier].pose = BodyPose.of(left_upper_arm=(angle, 0, 0))
            owner.step(second)
            observer.step(second, *owner.take_datagrams())
            window_harness.view_state.set_mode("chase")
            window_harness.step(0.3)
            window_harness.flush_frames()
            mesh = soldier_layer.model(
                window_harness.window.view, entity.key, dict(window_harness.window.scene.layers)[soldier_layer]
            )
            heights_m.append(-mesh.faces[2].min())
            images.append(window_harness.read_pixels()[500:780, 120:600])
    assert heights_m == pytest.approx([1.795, 1.44 + 0.655], abs=0.01)
    assert (np.abs(images[0] - images[1]).max(axis=2) > 30).sum() > 500


def test_the_window_names_and_scales_its_views_for_a_soldier():
    node_harness = NodeHarness()
    entity = spawn_soldier(node_harness, Gait())
    node_harness.node.add(GaitKeyLayer(entity))
    node_harness.node.add(BattlefieldSound())
    with open_window_harness(node_harness.node, piloted=entity) as window_harness:
        window_harness.view_state.toggle("keys")
        texts = record_texts(window_harness)
        assert {"First person", "SOLDIER", "Walk", "Mute"} <= texts
        assert not {"Cockpit", "PLUG-INS"} & texts
        assert 200 < 1280 * window_harness.view_state.chart.metres_a_point < 1000
