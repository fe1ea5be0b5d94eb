"""The built-in map: land and water against known places and shapely, and what is drawn against both."""

from pathlib import Path

import numpy as np
import pygame
import pytest

from disworld import assets
from disworld.node import Node
from disworld.node.window.basemap import view
from disworld.node.window.basemap.earth_image import LAND, SEA
from disworld.node.window.basemap.natural_earth import UNITS_PER_DEGREE, load_paths, load_places, to_ecef_m
from disworld.node.window.drawing import theme
from disworld.protocol.spatial import geodetic_to_ecef
from support.base_maps import BaseMapHarness, open_base_map
from support.display import open_window_harness
from support.prerequisites import require_module

WATER = {
    "the Atlantic": (30, -40),
    "the Gulf of Guinea": (0, 0),
    "the North Pole": (90, 0),
    "the Pacific at the antimeridian": (0, 180),
    "the Caspian": (42, 51),
    "Lake Superior": (47.7, -87.5),
    "Lake Victoria": (-1, 33),
    "San Francisco Bay": (37.7, -122.3),
    "the Strait of Gibraltar": (35.97, -5.5),
}
DRY_LAND = {
    "Paris": (48.86, 2.35),
    "Cairo, near a seam's corner": (30, 30),
    "Greenwich": (51.48, 0),
    "the South Pole": (-90, 0),
    "Chukotka at 180 east": (67, 180),
    "Chukotka at 180 west": (67, -180),
    "Malta": (35.88, 14.44),
    "Isle Royale, in Lake Superior": (48.0, -88.83),
    "Kansas, by a longitude above 180": (38, 262),
}


def test_the_assets_fit_in_three_megabytes():
    assert sum(path.stat().st_size for path in Path(assets.__file__).with_name("basemap").iterdir()) <= 3_000_000


def test_known_places_are_water_or_land():
    is_sea = open_base_map().is_sea
    assert {name for name, position in (WATER | DRY_LAND).items() if is_sea(*position)} == set(WATER)
    assert is_sea([[30], [38]], [-40, -98, 10]).tolist() == [[True, False, False], [True, False, True]]
    assert not is_sea([np.nan, 0, np.inf], [0, np.inf, np.nan]).any()
    assert is_sea([], []).shape == (0,)


@pytest.mark.parametrize(("lat_deg", "lon_deg"), [(60, 5), (-16.7, 179.2), (0, 104)])
def test_is_sea_agrees_with_shapely_on_intricate_coasts(lat_deg, lon_deg):
    shapely = require_module("shapely")
    land = load_paths("land")
    x, y = np.random.default_rng(2).uniform(-0.8, 0.8, (2, 4000)) + np.array([[lon_deg], [lat_deg]])
    expected = np.ones(len(x), bool)
    for ring in np.split(land.positions / UNITS_PER_DEGREE, land.path_starts[1:], axis=1):
        if abs(ring[0, 0] - lon_deg) < 31 and abs(ring[1, 0] - lat_deg) < 31:
            expected ^= shapely.contains_xy(shapely.Polygon(ring.T), x, y)
    assert 0.05 < expected.mean() < 0.98
    assert (open_base_map().is_sea(y, x) == expected).all()


def assert_pixels_match_is_sea(harness, min_fraction):
    lat_deg, lon_deg, colours = harness.sample_pixels()
    is_drawn_as_sea = (colours == SEA).all(axis=1)
    is_plain = is_drawn_as_sea | (colours == LAND).all(axis=1)
    assert is_plain.mean() > 0.6
    assert (is_drawn_as_sea == harness.base_map.is_sea(lat_deg, lon_deg))[is_plain].mean() >= min_fraction


def test_the_drawn_land_matches_is_sea_anywhere_at_any_scale():
    harness = BaseMapHarness()
    rng = np.random.default_rng(3)
    coast = load_paths("land").positions[::-1, rng.integers(600_000, size=25)].T / UNITS_PER_DEGREE
    views = [(*position, 30 * 1000 ** rng.random()) for position in coast]
    for position in ((90, 0), (-90, 0), (67, 180), (-17, -180), (30, 30), (-40, -80), (-35, -170)):
        views += [(*position, scale) for scale in (0.01, 200, 9000, 30_000)]
    for lat_deg, lon_deg, metres_a_point in views:
        harness.show_position(lat_deg, lon_deg, metres_a_point)
        assert_pixels_match_is_sea(harness, 0.99)  # lakes and islands of a pixel or two are omitted


def test_space_surrounds_the_globe():
    harness = BaseMapHarness(size=(500, 500))
    harness.show_position(20, 80, 30_000)
    x, y = np.mgrid[:500, :500]
    radii_m = np.hypot(x - 250, y - 250) * 30_000
    is_space = (pygame.surfarray.array3d(harness.canvas.surface) == theme.SPACE[:3]).all(axis=2)
    assert is_space[radii_m > 6_500_000].all()
    assert not is_space[radii_m < 6_330_000].any()


@pytest.mark.parametrize("scale", [1.0, 1.355])
def test_panning_reuses_pixels_and_stays_registered(monkeypatch, scale):
    harness = BaseMapHarness(scale=scale)
    harness.show_position(60.3, 5, 150)
    charts = []
    render_earth = view.render_earth
    monkeypatch.setattr(view, "render_earth", lambda chart: charts.append(chart) or render_earth(chart))
    for _ in range(30):
        harness.chart.pan(7.3, -2.6)
        harness.draw()
        assert_pixels_match_is_sea(harness, 0.998)
    assert 1 < len(charts) < 6


@pytest.mark.parametrize("scale", [1.0, 1.355])
def test_panning_a_continent_reuses_blocks_until_the_map_is_still(monkeypatch, scale):
    harness = BaseMapHarness(scale=scale)
    harness.show_position(48, 12, 4000)
    charts = []
    render_earth = view.render_earth
    monkeypatch.setattr(view, "render_earth", lambda chart: charts.append(chart) or render_earth(chart))
    for _ in range(17):
        harness.chart.pan(7.3, -2.6)
        harness.draw()
        assert_pixels_match_is_sea(harness, 0.99)
    assert 1 < len(charts) < 7
    harness.draw()
    assert charts[-1].lon_deg == harness.chart.lon_deg


def test_vertices_are_within_3_m_of_the_exact_conversion():
    positions = np.random.default_rng(0).integers((-1_800_000, -900_000), (1_800_001, 900_001), (20_000, 2)).T
    lon_deg, lat_deg = positions / UNITS_PER_DEGREE
    assert np.linalg.norm(to_ecef_m(positions) - geodetic_to_ecef(lat_deg, lon_deg), axis=0).max() < 3


def test_a_close_zoom_blurs_the_coast_and_says_that_it_is_approximate():
    harness = BaseMapHarness()
    note = "Coastline is approximate at this scale"
    harness.show_position(37.75, -122.505, 10)  # Ocean Beach, which faces west
    assert note in harness.texts
    reds = [harness.read_colour(37.75, lon_deg)[0] for lon_deg in np.linspace(-122.528, -122.482, 40)]
    assert (reds[0], reds[-1]) == pytest.approx((SEA[0], LAND[0]), abs=2)
    assert len(set(reds)) > 6
    for position, metres_a_point in (((37.75, -122.505), 500), ((38, -98), 10)):
        harness.show_position(*position, metres_a_point)
        assert note not in harness.texts


def test_a_border_is_drawn_along_the_49th_parallel():
    harness = BaseMapHarness(is_inset=True)
    harness.show_position(49, -105.5, 300)
    brightest_rows = pygame.surfarray.array3d(harness.canvas.surface)[::20, :, 0].argmax(axis=1)
    assert np.median(brightest_rows) == pytest.approx(160, abs=4)


def test_places_appear_by_rank_and_only_on_the_near_side():
    harness = BaseMapHarness()
    harness.show_position(48.9, 2.3, 25_000)
    assert "Paris" in harness.texts
    assert not {"Rouen", "Sydney", "Auckland"} & set(harness.texts)
    harness.show_position(48.9, 2.3, 600)
    assert {"Paris", "Rouen", "49°N", "2°E"} <= set(harness.texts)


def test_the_font_has_every_character_of_the_place_names():
    freetype = require_module("pygame.freetype")
    freetype.init()
    characters = "".join(set("".join(load_places().names)))
    assert characters.isprintable()
    assert None not in freetype.Font(None, 12).get_metrics(characters)


def test_dragging_the_window_moves_land_and_sea(screen):
    node = Node(offline=True)
    node.spawn(type="1.1.225.1.1.0.0", lat_deg=39.5, lon_deg=-4)
    with open_window_harness(node, screen) as harness:
        chart = harness.view_state.chart
        harness.view_state.stop_map_tracking()
        chart.metres_a_point = 3000

        def find_pixel(lat_deg, lon_deg):
            return chart.project(geodetic_to_ecef([lat_deg], [lon_deg]))[0][0].astype(int)

        def read_colour(x, y):
            return tuple(np.median(harness.read_pixels()[x - 5 : x + 5, y - 5 : y + 5], axis=(0, 1)))

        harness.draw()
        spain = find_pixel(41.5, -4)
        biscay = find_pixel(45, -5)
        assert (read_colour(*spain), read_colour(*biscay)) == (LAND, SEA)
        screen.drag(biscay, spain)
        harness.run_until(lambda: np.abs(find_pixel(45, -5) - spain).max() <= 1)
        assert read_colour(*spain) == SEA
