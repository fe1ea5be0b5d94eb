"""The 3D views against closed forms: the screen positions of the horizon, an entity and a turret."""

import math

import numpy as np
import pytest

from disworld.components import State
from disworld.components.transforms import encode_type_code
from disworld.node import Node
from disworld.node.window.view3d import models
from disworld.node.window.view3d.mesh_renderer import apply_articulation
from disworld.node.window.view3d.meshes import GUN, compute_normals
from disworld.protocol import ArticulatedPart
from disworld.protocol.spatial import ned_to_ecef
from disworld.systems.terrain import Terrain
from support.display import open_window_harness

JET = "1.2.225.1.3.0.0"
SHIP = "1.3.225.4.0.0.0"
TANK = "1.1.225.1.1.0.0"


def is_sky(pixels):
    return pixels[..., 0] > 120


@pytest.mark.parametrize(("lat", "lon"), [(40, -84), (90, 0), (0, 180)])
@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (10, 0), (-5, 20)])
def test_the_horizon_follows_pitch_and_roll(lat, lon, pitch, roll):
    node = Node(offline=True)
    viewer = node.spawn(type=SHIP, lat_deg=lat, lon_deg=lon, pitch_deg=pitch, roll_deg=roll, heading_deg=70)
    with open_window_harness(node, size=(640, 360), piloted=viewer) as harness:
        camera = harness.window.view.camera
        scale = harness.window.canvas.scale
        sky = is_sky(harness.read_pixels())
        for right in (-200, 0, 200):
            below = camera.focal_length * math.tan(math.radians(pitch)) / math.cos(math.radians(roll))
            below -= right * math.tan(math.radians(roll))
            x, y = (
                round(scale * coordinate) for coordinate in (camera.rect.centerx + right, camera.rect.centery + below)
            )
            assert sky[x, y - 12 : y - 1].all()
            assert not sky[x, y + 4 : y + 20].any()


def compute_ridge_height_m(lat_deg, lon_deg):
    """Level at 100 m, but for a slope that rises by 300 m between 1 and 3 km east of longitude 10 on the equator."""
    return 100 + 0.15 * ((lon_deg - 10) * 111_319.5 - 1000).clip(0, 2000)


@pytest.fixture
def terrain_node(monkeypatch):
    monkeypatch.setattr("disworld.node.window.window.terrain_of", lambda settings: Terrain([compute_ridge_height_m]))
    return Node(offline=True)


@pytest.mark.parametrize(("heading", "slope"), [(90, 0.1), (60, 0.1 * math.sin(math.pi / 3)), (270, 0)])
def test_the_skyline_is_that_of_the_terrain(terrain_node, heading, slope):
    viewer = terrain_node.spawn(type=TANK, lat_deg=0, lon_deg=10, alt_m=100, heading_deg=heading)
    with open_window_harness(terrain_node, piloted=viewer) as harness:
        camera = harness.window.view.camera
        pixels = harness.read_pixels()
        y = round(camera.rect.centery - camera.focal_length * slope)
        blue = pixels[camera.rect.centerx + 3, :, 2]
        assert (blue[y - 25 : y - 6] > 195).all() and (blue[y + 8 : y + 40] < 150).all()


@pytest.mark.parametrize(("lat", "lon", "alt"), [(90, 0, 200), (0, 180, 9000), (0, 10, -6e6), (0, 10, 1e12)])
def test_terrain_is_drawn_from_anywhere(terrain_node, lat, lon, alt):
    viewer = terrain_node.spawn(type=JET, lat_deg=lat, lon_deg=lon, alt_m=alt, pitch_deg=-90)
    with open_window_harness(terrain_node, size=(320, 180), piloted=viewer) as harness:
        assert harness.window.view.mode == "cockpit" and harness.read_pixels()[160, 60, 1] > 30


def test_an_entity_is_drawn_at_its_bearing_and_can_be_picked():
    node = Node(offline=True)
    viewer = node.spawn(type=TANK, lat_deg=40, lon_deg=-84, heading_deg=90)
    with open_window_harness(node, piloted=viewer) as harness:
        before = harness.read_pixels()
        camera = harness.window.view.camera
        jet = node.spawn(type=JET, location_ecef_m=ned_to_ecef([-30, 100, -camera.alt_m - 20], 40, -84))
        harness.view_state.toggles -= {"labels", "inset"}
        harness.flush_frames()
        expected = np.array(camera.rect.center) + camera.focal_length * np.array([0.3, -0.2])
        assert camera.project(np.array([jet[State].location_ecef_m]).T)[0][0] == pytest.approx(expected, abs=0.01)
        changed = np.argwhere((harness.read_pixels() != before).any(axis=2)[240:, 100:320]) + np.array([240, 100])
        assert len(changed) > 300
        assert np.abs(changed - expected).max() < 1.5 * camera.focal_length * models.build_jet().radius_m / 100
        harness.window.pick_entity(expected)
        assert harness.view_state.selected_key == jet.key


def test_a_turret_turns_and_its_gun_rises():
    parts = [ArticulatedPart(parameter_type=4107, value=math.pi / 2), ArticulatedPart(parameter_type=4429, value=0.3)]
    tank = models.build_tank()
    mesh = apply_articulation(tank, parts, 0)
    muzzle = mesh.faces[..., mesh.parts == GUN].reshape(3, -1)[:, tank.faces[0][:, tank.parts == GUN].ravel() > 5.8]
    x, _, z = tank.trunnion
    assert muzzle.mean(axis=1) == pytest.approx((0, x + 4.2 * math.cos(0.3), z - 4.2 * math.sin(0.3)), abs=0.02)


def test_the_rendered_turret_follows_its_azimuth():
    node = Node(offline=True)
    tank = node.spawn(type=TANK)
    with open_window_harness(node, size=(640, 360), piloted=tank) as harness:
        harness.view_state.set_mode("chase")
        centres_x = []
        harness.flush_frames()
        baseline = harness.read_pixels()
        for azimuth in (-1.5, 1.5):
            tank[State].set(parts=[ArticulatedPart(parameter_type=4107, value=azimuth)])
            harness.flush_frames()
            centres_x.append(np.argwhere((harness.read_pixels() != baseline).any(axis=2)[:, 60:250])[:, 0].mean())
        assert centres_x[0] < 310 < 330 < centres_x[1]


@pytest.mark.parametrize(
    ("entity_type", "model"),
    [
        (TANK, models.build_tank),
        ("1.1.222.7.0.0.0", models.build_truck),
        ("1.2.225.20.1.0.0", models.build_helicopter),
        ("1.2.225.85.11.1.0", models.build_light_aircraft),
        ("1.2.225.4.1.0.0", models.build_transport_aircraft),
        ("1.3.225.1.0.0.0", models.build_aircraft_carrier),
        ("1.3.225.4.0.0.0", models.build_warship),
        ("1.3.0.0.0.0.0", models.build_merchant_ship),
        ("1.4.0.0.0.0.0", models.build_submarine),
        ("2.1.225.1.0.0.0", models.build_missile),
        ("3.1.225.1.0.0.0", models.build_person),
        ("9.9.9.9.9.9.9", models.build_placeholder),
    ],
)
def test_models_are_chosen_by_kind_and_domain_and_face_outward(entity_type, model):
    mesh = models.get_model(encode_type_code(entity_type))
    assert mesh is model()
    assert (compute_normals(mesh.faces) * mesh.faces.mean(axis=1)).sum() > 0  # six times the volume
    assert mesh.force_colour_mask.any()
