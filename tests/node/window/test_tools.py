"""The ruler, the units, the clock, the screenshot key, the free camera and the panels' layout."""

import itertools
import math
import random

import numpy as np
import pytest
from pyproj import Geod

from disworld.components import Controls, Properties, State
from disworld.node import Node
from disworld.protocol.spatial import ecef_to_geodetic, geodetic_to_ecef
from disworld.systems.scenario import Scenario, deploy
from support.display import open_window_harness, record_texts

TANK = "1.1.225.1.1.0.0"
WGS84 = Geod(ellps="WGS84")


@pytest.fixture
def harness(screen):
    node = Node(offline=True)
    west = node.spawn(marking="WEST", type=TANK, lat_deg=0, lon_deg=179.5)
    east = node.spawn(marking="EAST", type=TANK, lat_deg=0, lon_deg=-179.5)
    with open_window_harness(node, screen) as harness:
        harness.west = west
        harness.east = east
        yield harness


def spawn_aircraft(node):
    return node.spawn(Properties.load(), Controls(), type="1.2.225.84.11.0.0", lat_deg=40, lon_deg=-84, alt_m=1000)


def get_ground_position(harness, pixel):
    ground_ecef_m, _ = harness.view_state.chart.to_ground_ecef(np.array([pixel], float))
    return ecef_to_geodetic(ground_ecef_m[:, 0])[:2]


def test_the_ruler_measures_a_degree_of_the_equator_across_the_date_line_and_follows_its_entities(screen, harness):
    ruler = harness.view_state.ruler
    screen.press_keys("d")
    harness.run_until(lambda: ruler.is_active)
    screen.click(harness.get_entity_pixel(harness.west.key) + 2)
    harness.run_until(lambda: ruler.is_measuring)
    screen.click(harness.get_entity_pixel(harness.east.key) - 2)
    harness.run_until(lambda: not ruler.is_measuring)
    assert ruler.measurement.range_m == pytest.approx(6_378_137 * math.pi / 180)
    assert harness.view_state.selected_key is None
    assert "111.3 km   090.0°T" in record_texts(harness)

    screen.click(harness.get_region_rect("Units").center)
    harness.run_until(lambda: harness.window.view.units.name == "nautical")
    assert "60.11 NM   090.0°T" in record_texts(harness)

    harness.east[State].set(lat_deg=0.01, lon_deg=179.5, alt_m=3000)
    assert "3,627.8 ft   000.0°T   slant 1.73 NM" in record_texts(harness)
    screen.press_keys("Escape")
    harness.run_until(lambda: ruler.measurement is None)
    assert not ruler.is_active


def test_a_right_drag_measures_between_ground_points_and_a_right_click_removes_the_ruler(screen, harness):
    ruler = harness.view_state.ruler
    start, end = (900, 150), (600, 560)
    screen.move_pointer(start, "mousedown", 3)
    screen.move_pointer(end, "mouseup", 3)
    harness.run_until(lambda: ruler.measurement and not ruler.is_measuring)
    (start_lat, start_lon), (end_lat, end_lon) = get_ground_position(harness, start), get_ground_position(harness, end)
    bearing_deg, _, range_m = WGS84.inv(start_lon, start_lat, end_lon, end_lat)
    assert ruler.measurement[:2] == pytest.approx((range_m, bearing_deg % 360))
    screen.click(end, button=3)
    harness.run_until(lambda: ruler.measurement is None)


def test_the_map_shows_mgrs_or_utm_beside_latitude_and_longitude(screen, harness):
    harness.view_state.show_location(geodetic_to_ecef(0.001, 3.001))
    screen.move_pointer((5, 5))
    harness.run_until(lambda: "0.00100°N  3.00100°E" in record_texts(harness))
    # 0.001° is 111.3 m along the equator and 110.6 m along a meridian, and UTM scales both by 0.9996.
    assert "31N EA 00111 00110" in record_texts(harness)
    screen.press_keys("F9")
    harness.run_until(lambda: "31N 500111 110" in record_texts(harness))


def test_the_instruments_follow_the_units_setting_and_its_key(screen):
    node = Node(offline=True, units="nautical", terrain_offset=0)
    jet = node.spawn(type="1.2.225.1.3.0.0", lat_deg=40, lon_deg=-84, alt_m=3048, speed_mps=250 * 1852 / 3600)
    with open_window_harness(node, screen, piloted=jet) as harness:
        assert {"250", "kt", "10000", "ft MSL"} <= record_texts(harness)
        screen.press_keys("y")
        harness.run_until(lambda: {"129", "m/s", "3048", "m MSL"} <= record_texts(harness))


def test_the_clock_shows_the_frames_utc(harness):
    from disworld.node.window.panels.bars import format_clock

    assert format_clock(1_000_000_000.9) == ("2001-09-09", "01:46:40 UTC")
    assert format_clock(math.nan) == format_clock(1e18) == ("", "")
    texts = record_texts(harness)
    assert set(format_clock(harness.node.frame.utc)) <= texts


def test_f12_saves_each_picture_in_a_new_png_file(screen, harness, tmp_path, monkeypatch):
    import pygame

    monkeypatch.chdir(tmp_path)
    for count in (1, 2):
        screen.press_keys("F12")
        harness.run_until(lambda: any(text.startswith("Saved disworld-") for text in record_texts(harness)))
        harness.window.renderer.show_notice("")
        assert len(list(tmp_path.iterdir())) == count
    saved = pygame.surfarray.array3d(pygame.image.load(min(tmp_path.iterdir())))
    assert saved.shape == (1280, 720, 3)
    assert (saved == harness.read_pixels()).mean() > 0.97  # the clock and the notice differ


def test_a_screenshot_that_cannot_be_saved_is_reported(harness, tmp_path, monkeypatch):
    (tmp_path / "removed").mkdir()
    monkeypatch.chdir(tmp_path / "removed")
    (tmp_path / "removed").rmdir()
    harness.window.request_screenshot()
    harness.run_until(lambda: any("was not saved: No such file" in text for text in record_texts(harness)))
    assert harness.window.is_open


def test_the_free_camera_flies_by_keys_and_mouse_and_stays_above_the_ground(screen, harness):
    camera = harness.view_state.free_camera
    harness.view_state.select_entity(harness.west.key)
    screen.press_keys("c")
    harness.run_until(lambda: harness.window.view.mode == "free")
    (pixel,), _ = harness.window.view.camera.project(geodetic_to_ecef([0], 179.5, harness.west[State].alt_m))
    assert pixel == pytest.approx(harness.window.view.camera.rect.center, abs=1)

    start_lat_deg, _, start_alt_m = ecef_to_geodetic(camera.location_ecef_m)
    with screen.press_and_hold("w"):
        harness.run_until(lambda: ecef_to_geodetic(camera.location_ecef_m)[0] > start_lat_deg + 1e-5)
    assert ecef_to_geodetic(camera.location_ecef_m)[1:] == pytest.approx((179.5, start_alt_m), abs=1e-4)
    screen.drag((700, 300), (500, 300))
    harness.run_until(lambda: camera.heading_deg == pytest.approx(20, abs=0.01))
    with screen.press_and_hold("q"), screen.press_and_hold("Shift_L"):
        harness.run_until(lambda: camera.height_m < 1.6)
    assert harness.window.is_open
    assert camera.height_m == pytest.approx(1.5)

    screen.press_keys("bracketright")
    harness.run_until(lambda: ecef_to_geodetic(camera.location_ecef_m)[1] == pytest.approx(-179.5))
    screen.press_keys("Escape")
    harness.run_until(lambda: harness.window.view.mode == "map")
    assert harness.view_state.chart.lon_deg == pytest.approx(-179.5)


def test_the_free_camera_needs_no_entity():
    with open_window_harness(Node(offline=True)) as harness:
        harness.view_state.set_mode("free")
        harness.flush_frames()
        assert harness.window.view.mode == "free"


def test_the_free_camera_crosses_a_pole_on_a_great_circle():
    from disworld.node.window.view3d.free_camera import FreeCamera

    camera = FreeCamera()
    camera.location_ecef_m = geodetic_to_ecef(89.9, 10, 1000)
    camera.set_input("forward", 1, True)
    for _ in range(200):
        camera.clamp_altitude(0)
        camera.advance(0.1)
    lon_deg, lat_deg, _ = WGS84.fwd(10, 89.9, 0, 200 * 0.1 * 1200)
    assert ecef_to_geodetic(camera.location_ecef_m) == pytest.approx((lat_deg, lon_deg, 1000), abs=1e-3)
    assert camera.heading_deg == pytest.approx(180)


@pytest.mark.parametrize("mode", ["cockpit", "free", "map"])
@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080)])
def test_open_panels_do_not_overlap(mode, size):
    node = Node(offline=True)
    aircraft = spawn_aircraft(node)
    with open_window_harness(node, size=size, piloted=aircraft) as harness:
        harness.view_state.set_mode(mode)
        harness.view_state.select_entity(aircraft.key)
        harness.view_state.toggles |= {"network", "reckoning"}
        harness.run(1)
        names = ["", "Network", "Dead reckoning", "dashboard", "Ruler" if mode == "map" else "inset"]
        regions = reversed(harness.window.canvas.hit_regions)
        rects = [region.rect for region in regions if region.name in names and region.rect.top > 38]
        assert len(rects) >= len(names)
        assert not any(first.colliderect(second) for first, second in itertools.combinations(rects, 2))


def test_panels_beside_a_tall_card_cover_neither_the_instruments_nor_the_inset():
    from disworld.node.window.panels.hud import compute_instrument_rects

    node = Node(offline=True)
    deploy(node, Scenario.load("naval"))
    with open_window_harness(node) as harness:
        harness.window.cycle_selection(1)  # a destroyer, whose card lists equipment
        harness.view_state.toggles |= {"network", "reckoning"}
        harness.view_state.attach_to_selected()
        harness.flush_frames()
        renderer = harness.window.renderer
        assert len(renderer.panel_rects) == 3
        inset_rect = renderer.inset_view.chart.rect
        assert inset_rect.left > 290
        for rect in (inset_rect, *compute_instrument_rects(harness.window.canvas.rect)):
            assert rect.collidelist(renderer.panel_rects) == -1


def test_no_two_panels_of_a_layout_overlap():
    from pygame import Rect

    from disworld.node.window.drawing.layout import PanelLayout

    rng = random.Random(20)
    for _ in range(200):
        area = Rect(0, 38, rng.randint(1260, 1900), rng.randint(540, 1000))
        layout = PanelLayout(area, 290, rng.choice([0, area.height - 200]))
        rects = [layout.allocate_rect(rng.randint(200, 500), rng.choice([None, 200])) for _ in range(3)]
        assert all(map(area.contains, rects))
        assert not any(first.colliderect(second) for first, second in itertools.combinations(rects, 2))
