"""The 3D scenery: real coasts from any height, the surface under entities, structures, weather and loading."""

import math
import threading
from unittest.mock import patch

import numpy as np
import pytest

from disworld.components import EntityInfo
from disworld.components.transforms import encode_type_code
from disworld.node import Node
from disworld.node.window.view3d import models
from disworld.node.window.view3d.ground import estimate_ground_alt_m
from disworld.node.window.view3d.landscape import Landscape
from disworld.node.window.view3d.meshes import compute_normals
from disworld.node.window.view3d.textures import SKY_COLOUR
from disworld.protocol.spatial import geodetic_to_ecef, ned_to_ecef
from disworld.protocol.wire.type_names import load_type_names
from disworld.systems.terrain import Terrain
from support.display import open_window_harness

TANK = "1.1.225.1.1.0.0"
SHIP = "1.3.225.4.0.0.0"
OHIO = (40, -84)
ATLANTIC = (30, -40)


@pytest.fixture
def harness():
    with open_window_harness(Node(offline=True), size=(640, 360)) as opened:
        start_free_view(opened)
        yield opened


def start_free_view(harness):
    harness.view_state.toggles -= {"inset", "labels"}
    harness.view_state.set_mode("free")
    harness.view_state.free_camera_start = None


def move_camera(harness, lat_deg, lon_deg, alt_m, heading_deg=0, pitch_deg=-89.9):
    camera = harness.view_state.free_camera
    camera.location_ecef_m = geodetic_to_ecef(lat_deg, lon_deg, alt_m)
    camera.heading_deg = heading_deg
    camera.pitch_deg = pitch_deg
    harness.draw()


def read_colour(harness, location_ecef_m):
    screen_points, visible_mask = harness.window.view.camera.project(np.reshape(location_ecef_m, (3, 1)))
    assert visible_mask.all()
    x, y = (screen_points[0] * harness.window.canvas.scale).astype(int)
    return np.array(harness.window.canvas.surface.get_at((x, y))[:3])


def is_drawn_as_sea(harness, location_ecef_m):
    red, green, blue = read_colour(harness, location_ecef_m)
    return blue > green + 15 and blue > red + 40


@pytest.mark.parametrize(
    ("camera_pose", "sea_positions", "land_positions"),
    [
        ((36.0, -5.9, 9000, 90, -20), [(35.96, -5.6), (35.98, -5.75)], [(36.13, -5.62), (35.78, -5.55)]),  # Gibraltar
        ((38, 15, 400e3, 330, -30), [(40.5, 12), (43, 15)], [(40.1, 9), (42.5, 12.8)]),  # Sardinia and Italy
        ((10, 10, 2e7), [(0, -15), (-5, 55)], [(22, 10), (0, 22)]),  # Africa
        ((-90, 0, 9e6), [(-60, 90), (-60, -100)], [(-85, 90), (-75, 90)]),
        ((66, 180, 2e6), [(62, -177), (70.5, -172)], [(67, 176), (66.8, -176)]),  # across the date line
    ],
)
def test_known_positions_are_drawn_as_sea_and_as_land(harness, camera_pose, sea_positions, land_positions):
    move_camera(harness, *camera_pose)
    assert all(is_drawn_as_sea(harness, geodetic_to_ecef(*position)) for position in sea_positions)
    assert not any(is_drawn_as_sea(harness, geodetic_to_ecef(*position)) for position in land_positions)


def test_the_earth_has_its_angular_radius_from_orbit(harness):
    move_camera(harness, 0, -150, 2e7)
    camera = harness.window.view.camera
    scale = harness.window.canvas.scale
    is_lit = harness.read_pixels()[:, round(camera.rect.centery * scale), 2] > 60
    expected_px = 2 * camera.focal_length * scale * math.tan(math.asin(6371 / 26_371))
    assert is_lit.sum() == pytest.approx(expected_px, rel=0.06)


@pytest.mark.parametrize("position", [OHIO, ATLANTIC])
def test_a_ship_is_on_sea_and_a_tank_on_land_whatever_the_map_says(harness, position):
    for entity_type, east_m in ((SHIP, -300), (TANK, 300)):
        harness.node.spawn(type=entity_type, location_ecef_m=ned_to_ecef([0, east_m, 0], *position))
    move_camera(harness, *position, 1500)
    assert is_drawn_as_sea(harness, ned_to_ecef([0, -360, 0], *position))
    assert not is_drawn_as_sea(harness, ned_to_ecef([0, 360, 0], *position))
    move_camera(harness, *position, 15_000)
    assert is_drawn_as_sea(harness, ned_to_ecef([0, 8000, 0], *position)) == (position == ATLANTIC)


def test_a_sailor_makes_no_island(harness):
    harness.node.spawn(type=SHIP, location_ecef_m=geodetic_to_ecef(*ATLANTIC))
    harness.node.spawn(type="3.1.225.1.0.0.0", location_ecef_m=ned_to_ecef([40, 0, -6], *ATLANTIC))
    move_camera(harness, *ATLANTIC, 1500)
    assert is_drawn_as_sea(harness, ned_to_ecef([200, 50, 0], *ATLANTIC))


def test_with_terrain_the_seabed_is_under_water_and_a_hill_is_land(monkeypatch):
    def compute_island_height_m(lat_deg, lon_deg):
        return (500 - 20_000 * np.hypot(lat_deg - ATLANTIC[0], lon_deg - ATLANTIC[1])).clip(-3000)

    monkeypatch.setattr("disworld.node.window.window.terrain_of", lambda settings: Terrain([compute_island_height_m]))
    with open_window_harness(Node(offline=True), size=(640, 360)) as harness:
        start_free_view(harness)
        move_camera(harness, *ATLANTIC, 9000)
        assert not is_drawn_as_sea(harness, ned_to_ecef([0, 1500, 0], *ATLANTIC))
        assert is_drawn_as_sea(harness, ned_to_ecef([0, 3200, 0], *ATLANTIC))


def test_the_ground_is_at_the_nearest_structure_and_never_at_a_cloud_or_a_submarine():
    terrain = Terrain()

    def estimate_alt_m(entity_type, alt_m):
        entities_ecef_m = geodetic_to_ecef(*OHIO, alt_m)[:, None]
        type_code = np.array([encode_type_code(entity_type)], np.uint64)
        return estimate_ground_alt_m(geodetic_to_ecef(*OHIO, 3000), entities_ecef_m, type_code, terrain)

    assert estimate_alt_m("5.1.0.2.0.0.0", 250) == pytest.approx(250)
    assert estimate_alt_m("4.2.0.3.0.0.0", 1500) == pytest.approx(terrain.sea_level(*OHIO))
    assert estimate_alt_m("1.4.225.1.0.0.0", -300) == pytest.approx(terrain.sea_level(*OHIO))


def test_the_ground_at_eye_height_has_no_large_uniform_areas(harness):
    move_camera(harness, *OHIO, -100)  # the camera is lifted to its minimum height
    pixels = harness.read_pixels()[200:440, 100:260, 1]
    assert (pixels[6:, 6:] == pixels[:-6, :-6]).mean() < 0.25


def test_every_siso_feature_has_a_model_that_faces_outward():
    meshes = {}
    for numbers in load_type_names(4) | load_type_names(5):
        type_code = encode_type_code(".".join(map(str, (*numbers, 0, 0, 0)[:7])))
        if not any(numbers[5:]):
            meshes[numbers] = models.get_model(type_code)
            assert np.isfinite(models.get_destroyed_model(type_code).faces).all()
    assert len(meshes) > 200
    for numbers, mesh in meshes.items():
        normals = compute_normals(mesh.faces)
        if mesh.is_flat:
            assert (normals[2] < 0).all(), numbers
        else:
            assert (normals * mesh.faces.mean(axis=1)).sum() >= 0, numbers  # six times the volume


def test_a_building_has_its_storeys_and_a_destroyed_bridge_has_a_gap():
    three_m, ten_m = (models.get_model(encode_type_code(f"5.1.0.2.{count}.0.0")).height_m for count in (3, 10))
    assert (three_m, ten_m) == pytest.approx((9.6, 32), abs=1)
    assert models.get_destroyed_model(encode_type_code("5.1.0.2.10.0.0")).height_m < ten_m / 3
    bridge = encode_type_code("5.1.0.1.10.1.0")
    for mesh, has_deck in ((models.get_model(bridge), True), (models.get_destroyed_model(bridge), False)):
        x, _, z = mesh.faces.mean(axis=1)
        assert ((np.abs(x) < 10) & (z < -5)).any() == has_deck


def test_smoke_hides_what_is_behind_it_by_its_density(harness):
    behind_ecef_m, in_front_ecef_m = (
        ned_to_ecef([north_m, east_m, 0], *OHIO) for north_m, east_m in ((260, 0), (100, 5))
    )
    for location_ecef_m in (behind_ecef_m, in_front_ecef_m):
        harness.node.spawn(type=TANK, location_ecef_m=location_ecef_m)
    harness.node.spawn(type="5.1.0.15.0.0.0", location_ecef_m=ned_to_ecef([300, 0, 0], *OHIO))
    probes_ecef_m = [ned_to_ecef(offset_m, *OHIO) for offset_m in ([290, -2, -7], [100, 5, -1.2])]
    move_camera(harness, *OHIO, 3, pitch_deg=0)
    clear_colours = np.array([read_colour(harness, probe) for probe in probes_ecef_m])
    smoke = harness.node.spawn(type="4.2.0.1.60.0.0", location_ecef_m=ned_to_ecef([200, 0, 0], *OHIO))
    changes = []
    for density in (0, 4):
        smoke[EntityInfo].set_appearance(density=density)
        harness.draw()
        changes.append(np.abs([read_colour(harness, probe) for probe in probes_ecef_m] - clear_colours).sum(axis=1))
    (thin_behind, thin_in_front), (opaque_behind, opaque_in_front) = changes
    assert 0 < thin_behind < opaque_behind
    assert thin_in_front == opaque_in_front == 0


def test_a_cloud_is_sized_by_its_subcategory_and_surrounds_a_camera_inside_it(harness):
    move_camera(harness, *OHIO, 2000, pitch_deg=0)
    before = harness.read_pixels()[:, 80:280]
    coverages = []
    for subcategory, north_m in ((40, 4000), (80, 4000), (60, -50)):
        location_ecef_m = ned_to_ecef([north_m, 0, -2000], *OHIO)
        cloud = harness.node.spawn(type=f"4.2.0.3.{subcategory}.0.0", location_ecef_m=location_ecef_m)
        harness.draw()
        coverages.append((harness.read_pixels()[:, 80:280] != before).any(axis=2).mean())
        cloud.remove()
    assert coverages[1] / coverages[0] == pytest.approx(16, rel=0.35)
    assert coverages[2] > 0.95


@pytest.mark.parametrize(("step_m", "turn_deg", "expected_count"), [(0, 0, 2), (0.5, 0, 2), (30, 0, 6), (0, 0.5, 6)])
def test_a_dense_scene_reuses_the_landscape_only_while_it_barely_moves(
    harness, monkeypatch, step_m, turn_deg, expected_count
):
    monkeypatch.setattr("disworld.node.window.view3d.view._DENSE_ENTITY_COUNT", -1)
    with patch.object(Landscape, "_render", autospec=True, side_effect=Landscape._render) as render:
        for index in range(8):
            if index == 2:
                render.reset_mock()
            move_camera(harness, OHIO[0] + index * step_m / 111_000, OHIO[1], 500, index * turn_deg, -10)
            red, green, blue = read_colour(harness, ned_to_ecef([2000, 0, 0], *OHIO))
            assert max(red, green) > blue
    assert render.call_count == expected_count


def test_the_window_keeps_drawing_while_the_scenery_loads(harness, monkeypatch):
    may_load = threading.Event()
    preload = Landscape.preload
    monkeypatch.setattr(Landscape, "preload", lambda *arguments: may_load.wait(30) and preload(*arguments))
    harness.window.renderer.view_3d.enable_background_loading(harness.window.workers.create_worker("scenery"))
    sky_ecef_m = ned_to_ecef([1000, 400, -700], *ATLANTIC)
    move_camera(harness, *ATLANTIC, 500, pitch_deg=0)
    harness.flush_frames()
    assert tuple(read_colour(harness, sky_ecef_m)) == SKY_COLOUR
    assert "Loading scenery" in [region.name for region in harness.window.canvas.hit_regions]
    may_load.set()
    harness.run_until(lambda: is_drawn_as_sea(harness, ned_to_ecef([2000, 0, 0], *ATLANTIC)))
    assert "Loading scenery" not in [region.name for region in harness.window.canvas.hit_regions]

    move_camera(harness, *OHIO, 500)
    harness.run_until(lambda: "Loading scenery" not in [region.name for region in harness.window.canvas.hit_regions])
    assert not is_drawn_as_sea(harness, geodetic_to_ecef(*OHIO))
