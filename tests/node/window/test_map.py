"""The map under real clicks and keys, and its projection against pyproj."""

import numpy as np
import pytest

from disworld.node import MemoryNetwork, Node
from disworld.protocol import DetonationPdu, ElectromagneticEmissionPdu, EmitterBeam, EmitterSystem, TrackJam
from disworld.protocol.spatial import ecef_to_geodetic, geodetic_to_ecef
from disworld.systems.exercise import EmissionTracker
from support.display import open_window_harness
from support.nodes import create_node_with_tanks
from support.prerequisites import require_module

TANK = "1.1.225.1.1.0.0"
T72 = "1.1.222.1.2.0.0"
JET = "1.2.222.1.2.0.0"
ENTITIES = {
    "ALPHA": {"type": TANK, "force": 1, "lat_deg": 40.00, "lon_deg": -84.04},
    "BRAVO": {"type": TANK, "force": 1, "lat_deg": 40.02, "lon_deg": -84.02},
    "DECOY": {"type": T72, "alt_type": TANK, "force": 2, "lat_deg": 39.98, "lon_deg": -84.00},
    "FULCRUM": {"type": JET, "force": 2, "lat_deg": 40.01, "lon_deg": -83.97, "alt_m": 900},
}


@pytest.fixture
def harness(screen):
    node = Node(offline=True)
    keys = {name: node.spawn(marking=name, **fields).key for name, fields in ENTITIES.items()}
    with open_window_harness(node, screen) as harness:
        harness.keys = keys
        yield harness


def get_visible_names(harness):
    return {name for name, key in harness.keys.items() if key in harness.window.renderer.map_view.visible_keys}


def get_details(harness, name):
    from disworld.node.window.panels.details import describe_entity

    return describe_entity(
        harness.window.view, harness.window.scene.find_row(harness.keys[name]), harness.view_state.visibility.seen_as
    )


def get_ground_at(harness, pixel):
    return harness.view_state.chart.to_ground_ecef(np.array([pixel], float))[0][:, 0]


def test_a_click_selects_an_entity_for_the_details_and_the_stealth_view(screen, harness):
    screen.click(harness.get_entity_pixel(harness.keys["BRAVO"]) + 3)
    harness.run_until(lambda: harness.view_state.selected_key == harness.keys["BRAVO"])
    details = get_details(harness, "BRAVO")
    assert (details["Force"], details["Class"], details["Position"]) == ("Friendly", "Tank", "40.02000°N  84.02000°W")
    assert "United States" in details["Country"]
    screen.click(harness.get_region_rect("Stealth").center)
    harness.run_until(lambda: harness.window.view.mode == "chase")
    assert harness.window.view.subject == harness.keys["BRAVO"]
    screen.press_keys("bracketright", "v")
    harness.run_until(lambda: harness.window.view.eyes == harness.keys["DECOY"])
    screen.press_keys("Escape")
    harness.run_until(lambda: harness.window.view.mode == "map")
    screen.click((400, 160))
    harness.run_until(lambda: harness.view_state.selected_key is None)


def test_hiding_by_force_domain_type_and_entity(screen, harness):
    from disworld.node.window.drawing.theme import FORCE_COLOURS as COLOURS

    def has_red_pixels():
        return (np.abs(harness.read_pixels()[harness.view_state.chart.rect.left :] - COLOURS[2]).sum(axis=2) < 30).any()

    screen.press_keys("3")
    harness.run_until(lambda: "Opposing" in (region.name for region in harness.window.canvas.hit_regions))
    assert has_red_pixels()
    for name, expected in (
        ("Opposing", {"ALPHA", "BRAVO"}),
        ("Land", {"FULCRUM"}),
        ("M1 Abrams", {"DECOY", "FULCRUM"}),
    ):
        screen.click(harness.get_region_rect(name).center)
        harness.run_until(lambda expected=expected: get_visible_names(harness) == expected)
        assert has_red_pixels() == (name != "Opposing")
        screen.click(harness.get_region_rect("Show all").center)
        screen.press_keys("z")
        harness.run_until(lambda: get_visible_names(harness) == set(ENTITIES) and harness.view_state.has_fitted)
    screen.press_keys("bracketright", "x")
    harness.run_until(lambda: get_visible_names(harness) == set(ENTITIES) - {"ALPHA"})


def test_seen_as_one_force_the_others_show_their_guise(screen, harness):
    assert (get_details(harness, "DECOY")["Type"], get_details(harness, "DECOY")["Guise"]) == (T72, "M1 Abrams")
    screen.click(harness.get_region_rect("Filters").center)
    harness.run_until(lambda: "Blue" in (region.name for region in harness.window.canvas.hit_regions))
    screen.click(harness.get_region_rect("Blue").center)
    harness.run_until(lambda: get_details(harness, "DECOY")["Type"] == TANK)
    assert "Guise" not in get_details(harness, "DECOY")
    screen.press_keys("g")
    harness.run_until(lambda: harness.view_state.visibility.seen_as == 2)
    assert get_details(harness, "DECOY")["Type"] == T72


def test_search_captures_the_keyboard_and_follows_the_match(screen, harness):
    screen.press_keys("slash", "q", "BackSpace", "l", "c", "r")
    harness.run_until(lambda: harness.view_state.search_field.text == "lcr")
    assert harness.window.is_open
    assert harness.get_region_rect(f"entity: {harness.node.world.find_entity(harness.keys['FULCRUM']).id}")
    screen.press_keys("Return")
    harness.run_until(lambda: harness.view_state.selected_key == harness.keys["FULCRUM"])
    assert harness.get_entity_pixel(harness.keys["FULCRUM"]) == pytest.approx(
        harness.view_state.chart.uncovered_rect.center, abs=1
    )


def test_zoom_and_drag_keep_the_ground_under_the_cursor(screen, harness):
    chart = harness.view_state.chart
    anchor_ecef_m = get_ground_at(harness, (400, 200))
    scale = chart.metres_a_point
    screen.click((400, 200), button=4)
    harness.run_until(lambda: chart.metres_a_point < scale)
    assert get_ground_at(harness, (400, 200)) == pytest.approx(anchor_ecef_m, abs=0.1)
    screen.drag((400, 200), (1000, 600))
    harness.run_until(lambda: np.allclose(get_ground_at(harness, (1000, 600)), anchor_ecef_m, rtol=0, atol=0.1))
    assert get_visible_names(harness) != set(ENTITIES)
    screen.press_keys("z")
    harness.run_until(lambda: get_visible_names(harness) == set(ENTITIES))


def test_a_resize_scales_the_panels_and_the_click_positions(screen, harness):
    before = harness.get_region_rect("Network")
    screen.resize_window(1920, 1080)
    harness.run_until(lambda: harness.window.canvas.surface.get_size() == (1920, 1080))
    assert harness.get_region_rect("Network").height > before.height
    screen.click(harness.get_entity_pixel(harness.keys["DECOY"]))
    harness.run_until(lambda: harness.view_state.selected_key == harness.keys["DECOY"])


def test_full_screen_uses_the_desktop_size_and_restores_the_window(screen, harness):
    for size in ((1920, 1080), (1280, 720)):
        harness.window.toggle_full_screen()
        harness.run_until(lambda size=size: harness.window.canvas.surface.get_size() == size)


@pytest.mark.parametrize("masks", [(0xFF, 0xFF00, 0xFF0000, 0), (0xFF0000, 0xFF00, 0xFF, 0xFF000000)])
def test_the_sky_is_blue_with_other_pixel_formats(monkeypatch, masks):
    with open_window_harness(create_node_with_tanks(1)) as harness:
        import pygame

        display = pygame.Surface((1280, 720), pygame.SRCALPHA if masks[3] else 0, 32, masks)
        monkeypatch.setattr(pygame.display, "get_surface", lambda: display)
        harness.view_state.set_mode("chase")
        harness.flush_frames()
        red, _, blue, alpha = display.get_at((300, 60))
        assert blue > red + 10 and alpha == 255


def test_off_screen_detonations_do_not_displace_a_visible_one():
    network = MemoryNetwork()
    node = Node(transport=network.transport())
    with open_window_harness(node) as harness, Node(transport=network.transport()) as battle:
        node.spawn(type=TANK, lat_deg=40, lon_deg=-84)
        harness.flush_frames()
        baseline = harness.read_pixels()
        for frame, lat_deg in enumerate([40.0005] + [41] * 12):
            for _ in range(1 if frame == 0 else 50):
                battle.send(DetonationPdu(location_ecef_m=tuple(geodetic_to_ecef(lat_deg, -84).tolist())))
            battle.step(frame / 60)
            harness.draw()
        x, y = harness.view_state.chart.project(geodetic_to_ecef([40.0005], [-84]))[0][0].astype(int)
        assert harness.read_pixels()[x, y, 0] > baseline[x, y, 0] + 100


def test_a_beam_runs_to_the_entity_that_it_tracks():
    network = MemoryNetwork()
    node = Node(transport=network.transport())
    with open_window_harness(node) as harness, Node(transport=network.transport()) as other:
        node.add(EmissionTracker())
        node.spawn(marking="BYSTANDER", lat_deg=40, lon_deg=-84.02)
        target = node.spawn(marking="JET", lat_deg=40, lon_deg=-84)
        radar = other.spawn(marking="SAM", lat_deg=40.01, lon_deg=-84)
        systems = [EmitterSystem(beams=[EmitterBeam(targets=[TrackJam(entity_id=target.id)])])]
        for frame in range(3):
            other.send(ElectromagneticEmissionPdu(emitting_id=radar.id, systems=systems))
            other.step(frame / 60)
            harness.flush_frames()
        scene = harness.window.scene
        (beam,) = scene.effects.beams
        assert list(map(scene.get_name, (beam.emitter_row, *beam.target_rows))) == ["SAM", "JET"]


def test_drawing_changes_nothing_in_the_world(harness):
    before = harness.node.snapshot()
    harness.view_state.toggles |= {"reckoning", "network"}
    harness.view_state.select_entity(harness.keys["ALPHA"])
    for mode in ("chase", "cockpit", "map"):
        harness.view_state.set_mode(mode)
        harness.flush_frames()
    assert harness.node.snapshot() == before


@pytest.mark.parametrize(("lat", "lon"), [(40, -84), (-17, 180), (75, 10), (0, 0)])
def test_the_projection_is_the_ellipsoids_orthographic(lat, lon):
    from pygame import Rect

    from disworld.node.window.maps.chart import Chart

    chart = Chart(500)
    chart.rect = Rect(100, 50, 1000, 600)
    chart.set_centre(geodetic_to_ecef(lat, lon, 3000))
    lats = lat + np.linspace(-1, 1, 9)
    lons = lon + np.linspace(2, -2, 9)
    east, north = require_module("pyproj").Proj(proj="ortho", ellps="WGS84", lat_0=lat, lon_0=lon)(lons, lats)
    screen, near_side = chart.project(geodetic_to_ecef(lats, lons))
    assert near_side.all()
    assert screen == pytest.approx(np.array([600 + east / 500, 350 - north / 500]).T, abs=1e-6)
    assert chart.to_ground_ecef(screen)[0] == pytest.approx(geodetic_to_ecef(lats, lons), abs=1e-3)
    assert not chart.project(geodetic_to_ecef([-lat], [lon + 180]))[1].any()


def test_fit_spans_the_antimeridian_and_a_drag_crosses_the_pole():
    from pygame import Rect

    from disworld.node.window.maps.chart import Chart

    chart = Chart()
    chart.rect = Rect(0, 0, 1000, 600)
    chart.fit_locations(np.append(geodetic_to_ecef([0, 0], [179.9, -179.9]), [[1e14], [0], [0]], axis=1))
    assert abs(chart.lon_deg) == pytest.approx(180)
    assert 22 < chart.metres_a_point < 40
    chart.set_centre(geodetic_to_ecef(89.99, 0))
    pole, _ = chart.project(geodetic_to_ecef([90], [0]))
    chart.drag(pole[0], (500, 550))
    assert chart.project(geodetic_to_ecef([90], [0]))[0][0] == pytest.approx((500, 550), abs=0.01)
    assert ecef_to_geodetic(chart.centre_ecef_m)[0] > 89.9
