"""`check` reports a sender whose ships are on the ellipsoid where sea level is not."""

import pytest

from disworld.components import Settings
from disworld.node.check import check_capture
from support.captures import TANK, pack_entity_state, write_capture
from support.commands import run_disworld
from support.prerequisites import require_module

SHIP = (1, 3, 225, 1, 1, 0, 0)
INDIAN_OCEAN = (4.75, 78.75)  # the minimum of EGM96, -107 m
NORTH_SEA = (56.0, 3.0)  # about +43 m


def write_ships(path, position, heights_m, entity_type=SHIP):
    transformer = require_module("pyproj").Transformer.from_crs("EPSG:4979", "EPSG:4978")
    locations = [transformer.transform(*position, height_m) for height_m in heights_m]
    states = [
        pack_entity_state(number, location=location, type=entity_type) for number, location in enumerate(locations, 1)
    ]
    return write_capture(path / "in.pcap", [(0, payload) for payload in states])


def get_examples(capture, **settings):
    return [
        finding.example
        for sender in check_capture(capture, Settings(**settings)).senders
        for finding in sender.findings
    ]


def test_ships_on_the_ellipsoid_are_reported_unless_the_offset_is_zero(tmp_path):
    capture = write_ships(tmp_path, INDIAN_OCEAN, [0, 1.5, -2])
    assert get_examples(capture) == ["entity 1:2:1 is 0.0 m above the ellipsoid, where sea level is at -107.0 m"]
    assert "--terrain-offset 0" in run_disworld("check", capture).stdout
    assert "ellipsoid" not in run_disworld("check", capture, "--terrain-offset", "0").stdout


@pytest.mark.parametrize(
    ("position", "heights_m", "entity_type"),
    [(INDIAN_OCEAN, [-107], SHIP), (NORTH_SEA, [43, 43, 0], SHIP), (NORTH_SEA, [0], TANK)],
    ids=["at sea level", "one of three", "land platform"],
)
def test_other_senders_are_not_reported(tmp_path, position, heights_m, entity_type):
    assert get_examples(write_ships(tmp_path, position, heights_m, entity_type)) == []


def test_small_separation_is_not_reported(tmp_path):
    assert get_examples(write_ships(tmp_path, NORTH_SEA, [0]), terrain_offset=4) == []
