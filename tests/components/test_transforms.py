"""Transforms for other renderers, against pyproj and against the SIMNET matrix written out term by term."""

import re

import numpy as np
import pytest

from disworld.components.transforms import Visibility, decode_type_code, encode_type_code, transforms
from disworld.node import MemoryNetwork, Node
from disworld.protocol.filters import Filter
from disworld.protocol.spatial import simnet
from support.prerequisites import ROOT, require_module

TANK = "1.1.225.1.1.0.0"
T72 = "1.1.222.1.2.0.0"
JET = "1.2.222.1.2.0.0"


def compute_reference_matrix(heading_deg, pitch_deg, roll_deg):
    angles_rad = np.radians([heading_deg, pitch_deg, roll_deg])
    sh, sp, sr = np.sin(angles_rad)
    ch, cp, cr = np.cos(angles_rad)
    return np.array(
        [
            [ch * cr + sh * sp * sr, -sh * cr + ch * sp * sr, -cp * sr],
            [sh * cp, ch * cp, sp],
            [ch * sr - sh * sp * cr, -sh * sr - ch * sp * cr, cp * cr],
        ]
    )


def test_the_simnet_matrix_round_trips():
    angles = np.random.default_rng(1).uniform((0, -89, -180), (360, 89, 180), (200, 3))
    matrices = simnet.rotation_matrix(*angles.T)
    assert matrices == pytest.approx(np.array([compute_reference_matrix(*triple) for triple in angles]), abs=1e-12)
    assert simnet.angles_deg(matrices) == pytest.approx(angles.T, abs=1e-8)
    for pitch in (-90, 90):
        upright = simnet.rotation_matrix(40, pitch, 15)
        assert simnet.rotation_matrix(*simnet.angles_deg(upright)) == pytest.approx(upright, abs=1e-9)


@pytest.mark.parametrize(("lat", "lon"), [(36, -122), (-17, 180), (90, 0), (-90, 45)])
def test_locations_agree_with_pyproj_and_attitudes_with_the_matrix(lat, lon):
    rng = np.random.default_rng(2)
    count = 20
    lats = (lat + rng.uniform(-1, 1, count)).clip(-90, 90)
    lons = lon + rng.uniform(-1, 1, count)
    alts = rng.uniform(0, 9000, count)
    pipeline = f"+proj=pipeline +step +proj=cart +step +proj=topocentric +lat_0={lat} +lon_0={lon} +h_0=120"
    transformer = require_module("pyproj").Transformer.from_pipeline(
        pipeline.replace("pipeline", "pipeline +ellps=WGS84")
    )
    with Node(offline=True) as node:
        node.spawn_many(count, lat_deg=lats, lon_deg=lons, alt_m=alts)
        node.spawn(lat_deg=lat, lon_deg=lon, alt_m=100, heading_deg=30, pitch_deg=10, roll_deg=-20)
        result = transforms(node.world, lat, lon, 120)
    assert result.location_enu_m[:-1] == pytest.approx(np.array(transformer.transform(lons, lats, alts)).T, abs=1e-5)
    expected = compute_reference_matrix(30, 10, -20)
    right, front, up = expected
    assert result.simnet_rotation[-1] == pytest.approx(expected, abs=1e-9)
    assert result.matrix[-1] @ (5, 2, 1, 1) == pytest.approx([*(5 * front + 2 * right - up + (0, 0, -20)), 1], abs=1e-6)


@pytest.fixture
def world():
    """One local entity and two remote ones."""
    network = MemoryNetwork()
    with Node(transport=network.transport(), id="1:1") as node, Node(transport=network.transport(), id="2:2") as other:
        node.spawn(type=TANK, alt_type=T72)
        other.spawn(type=T72, alt_type=TANK, force="opposing")
        other.spawn(type=JET, force="opposing", lat_deg=1)
        other.step(0)
        node.step(0)
        yield node.world


def get_types_by_id(world, **options):
    result = transforms(world, 0, 0, **options)
    assert len(set(map(len, result))) == 1
    return {":".join(map(str, id)): ".".join(map(str, type)) for id, type in zip(result.id, result.type, strict=True)}


def test_alternative_types_and_filters(world):
    assert get_types_by_id(world) == {"1:1:1": TANK, "2:2:1": T72, "2:2:2": JET}
    assert get_types_by_id(world, visibility=Visibility(seen_as=1)) == {"1:1:1": TANK, "2:2:1": TANK, "2:2:2": JET}
    assert get_types_by_id(world, visibility=Visibility(seen_as=2, hidden_types={T72})) == {"2:2:2": JET}
    assert get_types_by_id(world, visibility=Visibility(hidden_forces={2})) == {"1:1:1": TANK}
    assert get_types_by_id(world, visibility=Visibility(hidden_domains={"land"})) == {"2:2:2": JET}
    assert get_types_by_id(world, visibility=Visibility(hidden_entities={world["2:2:1"].key})).keys() == {
        "1:1:1",
        "2:2:2",
    }
    assert get_types_by_id(world, only=Filter.of(force="opposing", area="0,0,5km")) == {"2:2:1": T72}
    assert get_types_by_id(world, only=Filter.of(force="neutral")) == {}


def test_type_codes_and_bad_input(world):
    assert str(decode_type_code(encode_type_code("255.2.65535.4.5.6.255"))) == "255.2.65535.4.5.6.255"
    with pytest.raises(ValueError, match="not 'sea'"):
        Visibility(hidden_domains={"sea"})
    with pytest.raises(ValueError, match="the origin"):
        transforms(world, 122, 36)


def test_the_manuals_example_runs():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/window.md").read_text(), re.DOTALL)
    scope = {}
    exec(next(code for code in examples if "transforms(" in code), scope)
    assert scope["placed"].location_enu_m[0] == pytest.approx((150, 1110.5, 899.9), abs=0.1)
