"""Crews fire only at enemies that the terrain does not hide."""

import numpy as np
import pytest

from disworld.components import State
from disworld.components.exercise import Fired

from .test_crews import build_group_toml, build_shooter_toml

INVULNERABLE_ENEMY = "force = 2\ndamageable = false"


def compute_ridge_height_m(lat_deg, lon_deg):
    """Return a plain at 100 m, with a ridge of 50 m from north to south, 550 m east of the shooter."""
    return 100 + 50 * np.exp(-(((lon_deg - 0.005) / 0.001) ** 2)) + 0 * lat_deg


def get_target_ids(harness):
    return {fired.pdu.target_id for fired in harness.get_events(Fired)}


@pytest.mark.parametrize(
    ("weapon_keys", "enemy_keys", "fires"),
    [("", "", False), ("needs_line_of_sight = false", "", True), ("", "height_m = 150", True)],
)
def test_a_ridge_prevents_direct_fire(start_scenario, weapon_keys, enemy_keys, fires):
    scenario = build_shooter_toml(weapon=weapon_keys) + build_group_toml(f"force = 2\n{enemy_keys}")
    harness = start_scenario(scenario, ground=compute_ridge_height_m)
    harness.run(4)
    assert bool(get_target_ids(harness)) == fires


def test_a_crew_selects_a_visible_enemy_beyond_hidden_ones_and_drops_it_when_it_is_hidden(start_scenario):
    hidden_group = build_group_toml("force = 2\ncount = 5")
    visible_group = build_group_toml(INVULNERABLE_ENEMY, at="[0, -0.016]", name="Far")
    harness = start_scenario(build_shooter_toml() + hidden_group + visible_group, ground=compute_ridge_height_m)
    harness.run(4)
    assert get_target_ids(harness) == {harness.members[-1].id}
    harness.members[-1][State].set(lon_deg=0.016)
    harness.run(1)
    harness.events.clear()
    harness.run(6)
    assert not get_target_ids(harness)


def test_a_submerged_submarine_is_detected(start_scenario):
    submarine = build_group_toml("force = 2\nheight_m = -50").replace("1.1.222.1.2.6.0", "1.4.222.1.1.0.0")
    ship = build_shooter_toml().replace("1.1.225.1.1.3.0", "1.3.225.4.1.0.0")
    harness = start_scenario(ship + submarine, ground=lambda lat_deg, _: np.full(len(lat_deg), -500.0))
    harness.run(4)
    assert get_target_ids(harness)


def test_with_no_terrain_a_crew_fires_beyond_the_horizon(start_scenario):
    shooter = build_shooter_toml().replace("range_m = 2000", "range_m = 25000")
    harness = start_scenario(shooter + build_group_toml(at="[0, 0.2]"))
    harness.run(4)
    assert get_target_ids(harness)
