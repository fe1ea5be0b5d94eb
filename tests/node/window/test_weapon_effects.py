"""The kind and the size of weapon effects, by munition, warhead and detonation result."""

import math

import numpy as np
import pytest

from disworld.node import MemoryNetwork, Node
from disworld.node.window.snapshot.weapon_effects import EffectKind, classify_detonation, compute_muzzle_radius_m
from disworld.protocol import DetonationPdu, EntityType, FirePdu, MunitionDescriptor, encode
from disworld.protocol.pdus.warfare import ExpendableDescriptor, ExplosionDescriptor
from disworld.protocol.spatial import ned_to_ecef
from support.display import open_window_harness

RIFLE_ROUND = "2.8.225.2.1.0.0"
CANNON_SHELL = "2.1.225.2.3.0.0"  # as in the MIXR recording
TOW = "2.2.225.1.1.3.0"  # as in the VR-Forces recording
HOWITZER_SHELL = "2.9.225.2.14.2.0"
SABOT = "2.2.222.2.11.14.0"
HARPOON = "2.6.225.1.1.0.0"


def build_detonation(munition, result, warhead=0, **fields):
    return DetonationPdu(descriptor=MunitionDescriptor(EntityType.parse(munition), warhead), result=result, **fields)


@pytest.mark.parametrize(
    ("munition", "result", "warhead", "expected"),
    [
        (RIFLE_ROUND, 1, 0, EffectKind.SPARK),
        (RIFLE_ROUND, 3, 0, EffectKind.DUST),
        (RIFLE_ROUND, 24, 0, EffectKind.SPLASH),
        (RIFLE_ROUND, 5, 0, None),
        (RIFLE_ROUND, 1, 4001, None),
        (SABOT, 1, 0, EffectKind.SPARK),
        (TOW, 1, 0, EffectKind.FIREBALL),
        (TOW, 3, 0, EffectKind.GROUND_BURST),
        (TOW, 6, 0, None),
        (TOW, 32, 1000, None),
        (HOWITZER_SHELL, 25, 0, EffectKind.AIR_BURST),
        (HOWITZER_SHELL, 15, 0, EffectKind.WATER_BURST),
        (HOWITZER_SHELL, 3, 5000, EffectKind.DUST),
        (HOWITZER_SHELL, 3, 2005, EffectKind.SMOKE),
        (HOWITZER_SHELL, 25, 3000, EffectKind.FLARE),
        ("0.0.0.0.0.0.0", 0, 0, EffectKind.AIR_BURST),
    ],
)
def test_the_kind_follows_munition_result_and_warhead(munition, result, warhead, expected):
    effect = classify_detonation(build_detonation(munition, result, warhead))
    assert (effect.kind if effect else None) is expected


def test_the_size_grows_with_the_munition():
    munitions = (RIFLE_ROUND, CANNON_SHELL, TOW, HOWITZER_SHELL, HARPOON)
    radii_m = [classify_detonation(build_detonation(munition, 1)).radius_m for munition in munitions]
    assert radii_m[0] < 0.3 and np.all(np.diff(radii_m) > 0)
    rifle_m, howitzer_m = (
        compute_muzzle_radius_m(FirePdu(descriptor=MunitionDescriptor(EntityType.parse(munition))))
        for munition in (RIFLE_ROUND, HOWITZER_SHELL)
    )
    assert 0 < rifle_m < 0.2 < 2 < howitzer_m
    assert compute_muzzle_radius_m(FirePdu(descriptor=ExpendableDescriptor())) == 0


def test_an_explosion_scales_with_the_cube_root_of_its_force_up_to_a_limit():
    small_m, large_m, *extreme_m = (
        classify_detonation(DetonationPdu(descriptor=ExplosionDescriptor(force_kg_tnt=force_kg), result=5)).radius_m
        for force_kg in (1, 1000, math.inf, math.nan, -1)
    )
    assert large_m == pytest.approx(10 * small_m)
    assert all(0 < radius_m <= 400 for radius_m in extreme_m)


def test_a_rifle_round_is_drawn_far_smaller_than_a_shell():
    network = MemoryNetwork()
    node = Node(transport=network.transport())
    sender = network.transport()
    viewer = node.spawn(type="1.1.225.1.1.0.0", lat_deg=40, lon_deg=-84, alt_m=0)
    location_ecef_m = tuple(ned_to_ecef([60, 12, -6], 40, -84).tolist())
    widths_m = []
    with open_window_harness(node, size=(640, 360), piloted=viewer) as harness:
        harness.view_state.toggles -= {"inset"}
        metres_per_pixel = 60 / harness.window.view.camera.focal_length / harness.window.canvas.scale
        before = harness.read_pixels()
        for munition in (RIFLE_ROUND, HOWITZER_SHELL):
            sender.send([encode(build_detonation(munition, 1, location_ecef_m=location_ecef_m))])
            harness.flush_frames()
            changed_mask = (harness.read_pixels() != before)[:, 100:220].any(axis=(1, 2))
            widths_m.append(changed_mask.sum() * metres_per_pixel)
    assert 0 < widths_m[0] < 1.5 and 8 < widths_m[1] < 20
