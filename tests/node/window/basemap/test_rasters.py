"""`--basemap` and the hillshade: georeferencing against pyproj, and files as GDAL and other tools write them."""

import gzip
import io
import re
import sqlite3
import sys
import threading
from contextlib import closing

import numpy as np
import pygame
import pytest
from pyproj import Transformer

from disworld.node import Node
from disworld.node.window import running
from disworld.node.window.basemap.earth_image import LAND, SEA
from support.base_maps import BaseMapHarness, open_base_map
from support.prerequisites import require_module

BRIGHTNESS = 0.5
MERCATOR_HALF_WIDTH_M = 20_037_508.342789244
RED = (255, 0, 0)
GREEN = (0, 255, 0)
BLUE = (0, 0, 255)
KANSAS = (38.4, -98.4)
KANSAS_TRANSFORM = (0.01, 0, -98.72, 0, -0.01, 38.72)  # 64 pixels on a side, centred on KANSAS


def dim(colour):
    return pytest.approx(np.multiply(colour, BRIGHTNESS).tolist(), abs=4)


def write_geotiff(path, bands, crs="EPSG:4326", transform=KANSAS_TRANSFORM, colormap=None, **options):
    rasterio = require_module("rasterio")
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, rasterio.Affine(*transform), bands.dtype, **options
    ) as dataset:
        dataset.write(bands)
        if colormap:
            dataset.write_colormap(1, colormap)
    return str(path)


def encode_tile(colour, size=256, extension="png"):
    surface = pygame.Surface((size, size), pygame.SRCALPHA if len(colour) == 4 else 0, 32)
    surface.fill(colour)
    file = io.BytesIO()
    pygame.image.save(surface, file, f"tile.{extension}")
    return file.getvalue()


def write_mbtiles(path, tiles, **metadata):
    """Write `tiles`, which maps (zoom, column, row from the south) to bytes."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE metadata (name, value)")
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        database.executemany("INSERT INTO metadata VALUES (?, ?)", metadata.items())
        database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", [(*key, tile) for key, tile in tiles.items()])
    return str(path)


def build_checkerboard(size):
    """Return RGB bands with squares of 32 pixels. Red alternates by column, and green by row."""
    rows, columns = np.mgrid[:size, :size] // 32 % 2
    return (np.array([columns, rows, np.ones_like(rows)]) * 255).astype(np.uint8)


def assert_checkerboard_is_registered(harness, crs, transform, size):
    lat_deg, lon_deg, colours = harness.sample_pixels()
    x, y = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(lon_deg, lat_deg)
    if crs == "EPSG:4326":
        x = (x - transform[2]) % 360 + transform[2]
    pixels = np.linalg.solve(np.reshape([*transform, 0, 0, 1], (3, 3)), [x, y, np.ones_like(x)])[:2]
    is_tested = ((pixels > 0) & (pixels < size) & (np.abs(pixels % 32 - 16) < 14)).all(axis=0)
    assert is_tested.sum() > 200
    is_correct = ((colours[:, :2].T > 64) == pixels // 32 % 2).all(axis=0) & (colours[:, 2] > 110)
    assert is_correct[is_tested].mean() > 0.99


@pytest.mark.parametrize(
    ("crs", "transform", "view"),
    [
        ("EPSG:32611", (30, 0, 650_000, 0, -30, 4_020_000), (36.245, -115.245, 35)),
        ("EPSG:27700", (8, 6, 400_000, 6, -8, 300_000), (52.593, -1.948, 12)),  # rotated, and on another datum
        ("EPSG:2229", (100, 0, 6_450_000, 0, -100, 1_860_000), (34.03, -118.28, 30)),  # in feet
        ("EPSG:3031", (2000, 0, -512_000, 0, -2000, 512_000), (-90, 0, 2500)),
        ("EPSG:4326", (0.01, 0, 177.5, 0, 0.01, -20), (-17.5, 180, 1000)),  # south up, across the antimeridian
        ("EPSG:4326", (360 / 512, 0, -180, 0, -180 / 512, 90), (75, 170, 25_000)),
    ],
)
def test_a_geotiff_is_drawn_where_pyproj_puts_it(tmp_path, crs, transform, view):
    harness = BaseMapHarness(basemap=write_geotiff(tmp_path / "map.tif", build_checkerboard(512), crs, transform))
    harness.show_position(*view)
    assert_checkerboard_is_registered(harness, crs, transform, 512)


@pytest.mark.parametrize(("tile_format", "block_size"), [("PNG", 256), ("PNG8", 256), ("JPEG", 512), ("WEBP", 256)])
def test_mbtiles_from_gdal_are_drawn_where_pyproj_puts_them(tmp_path, tile_format, block_size):
    pixel_size_m = 2 * MERCATOR_HALF_WIDTH_M / 2**18
    transform = (pixel_size_m, 0, 12_900 * pixel_size_m, 0, -pixel_size_m, 45_300 * pixel_size_m)
    source = write_geotiff(tmp_path / "map.tif", build_checkerboard(512), "EPSG:3857", transform)
    path = tmp_path / "my #1 map?.mbtiles"
    require_module("rasterio.shutil").copy(source, path, "MBTiles", tile_format=tile_format, blocksize=block_size)
    harness = BaseMapHarness(basemap=str(path))
    for metres_a_point in (40, 100, 190):  # the file has only the middle one's zoom level
        harness.show_position(52.43, 18.07, metres_a_point)
        assert_checkerboard_is_registered(harness, "EPSG:3857", transform, 512)


def test_a_missing_tile_comes_from_a_coarser_level_or_else_from_natural_earth(tmp_path):
    tiles = {
        (1, 0, 1): encode_tile(RED, extension="jpg"),
        (3, 3, 4): encode_tile(GREEN),
        (3, 3, 5): encode_tile((0, 0, 0, 0)),
    }
    attribution = '<a href="x">&copy; Surveyors</a>'
    harness = BaseMapHarness(basemap=write_mbtiles(tmp_path / "map.mbtiles", tiles, attribution=attribution))
    harness.show_position(20, -22, 20_000)
    assert harness.read_colour(20, -22) == dim(GREEN)
    assert harness.read_colour(20, -52) == dim(RED)
    assert harness.read_colour(45, -22) == SEA
    assert harness.read_colour(-5, -22) == SEA
    assert "© Surveyors" in harness.texts
    harness.show_position(14.7, -17.4, 500)
    assert "Dakar" not in harness.texts


def fill_halves(west, east, dtype):
    return np.repeat(np.array([west, east], dtype).T[:, None], 32, axis=2).repeat(64, axis=1)


@pytest.mark.parametrize(
    ("bands", "options", "expected_west", "expected_east"),
    [
        (fill_halves(RED, (0, 0, 0), "uint8"), {"nodata": 0}, RED, None),
        (fill_halves((*GREEN, 255), (*RED, 0), "uint8"), {}, GREEN, None),
        (fill_halves([100], [200], "uint8"), {}, (100,) * 3, (200,) * 3),
        (fill_halves([200, 255], [200, 0], "uint8"), {"alpha": "YES"}, (200,) * 3, None),
        (fill_halves([0], [1], "uint8"), {"nbits": 1}, (0, 0, 0), (255,) * 3),
        (fill_halves([1], [2], "uint8"), {"colormap": {1: BLUE, 2: RED}, "nodata": 2}, BLUE, None),
        (fill_halves((4000, 300, 300), (300, 300, 4000), "uint16"), {}, RED, BLUE),
        (fill_halves((9, 9, 900, 255), (9, 9, 9, 0), "uint16"), {"photometric": "RGB", "alpha": "YES"}, BLUE, None),
        (fill_halves((0.5, 0, 0), (np.nan,) * 3, "float32"), {}, RED, None),
        (fill_halves(RED, BLUE, "uint8"), {"compress": "JPEG", "photometric": "YCbCr"}, RED, BLUE),
    ],
)
def test_geotiff_colour_models(tmp_path, bands, options, expected_west, expected_east):
    harness = BaseMapHarness(size=(160, 160), basemap=write_geotiff(tmp_path / "map.tif", bands, **options))
    harness.show_position(*KANSAS, 700)
    assert harness.read_colour(38.4, -98.56) == dim(expected_west)
    assert harness.read_colour(38.4, -98.24) == (dim(expected_east) if expected_east else LAND)
    assert harness.read_colour(38.4, -98.9) == LAND


def test_a_huge_geotiff_is_read_by_window_and_from_its_overviews(tmp_path):
    rasterio = require_module("rasterio")
    path = tmp_path / "huge.tif"
    size = 65_536
    transform = rasterio.Affine(1e-5, 0, -98.72, 0, -1e-5, 38.72)
    options = {"tiled": True, "sparse_ok": True, "nodata": 0, "bigtiff": "YES"}
    with rasterio.open(path, "w", "GTiff", size, size, 1, "EPSG:4326", transform, "uint8", **options) as dataset:
        dataset.write(np.full((1, 512, 512), 200, np.uint8), window=((31_744, 32_256), (31_744, 32_256)))
    # GDAL finds overviews in a file beside the image.
    write_geotiff(tmp_path / "huge.tif.ovr", np.full((1, 256, 256), 100, np.uint8))
    harness = BaseMapHarness(basemap=str(path))
    harness.show_position(*KANSAS, 1)
    assert harness.read_colour(38.4003, -98.4003) == dim((200,) * 3)
    harness.show_position(*KANSAS, 500)
    assert harness.read_colour(38.3, -98.3) == dim((100,) * 3)


@pytest.mark.parametrize("metres_a_point", [300, 30_000])
def test_drawing_does_not_wait_for_a_slow_file(tmp_path, metres_a_point):
    harness = BaseMapHarness(basemap=write_mbtiles(tmp_path / "map.mbtiles", {(1, 0, 1): encode_tile(RED)}))
    harness.show_position(*KANSAS, metres_a_point)
    is_released = threading.Event()
    harness.base_map.worker.submit(is_released.wait, 30)
    harness.chart.drag((200, 100), (230, 120), 1.3)
    harness.draw()
    harness.draw()
    assert harness.view.overlay.is_rendering
    is_released.set()
    assert harness.read_colour(*KANSAS) == dim(RED)


def test_bad_tiles_are_logged_once_and_the_rest_is_drawn(tmp_path, caplog):
    tiles = {(1, 0, 0): encode_tile(RED)[:60], (1, 0, 1): encode_tile(GREEN), (1, 1, 0): None, (1, 1, 1): "text"}
    harness = BaseMapHarness(basemap=write_mbtiles(tmp_path / "map.mbtiles", tiles))
    harness.show_position(0, 0, 20_000)
    assert harness.read_colour(10, -25) == dim(GREEN)
    assert harness.read_colour(-10, -10) == SEA
    (message,) = caplog.messages
    assert "map.mbtiles cannot be read" in message


def test_a_truncated_geotiff_is_logged_once_and_the_rest_is_drawn(tmp_path, caplog, capfd):
    path = tmp_path / "map.tif"
    write_geotiff(path, np.full((1, 768, 512), 200, np.uint8), transform=(0.001, 0, -98.7, 0, -0.001, 38.7))
    path.write_bytes(path.read_bytes()[:200_000])
    harness = BaseMapHarness(basemap=str(path))
    harness.show_position(*KANSAS, 125)
    assert harness.read_colour(38.52, -98.45) == dim((200,) * 3)
    assert harness.read_colour(38.25, -98.45) == LAND
    assert sum(record.name == "disworld" for record in caplog.records) == 1
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("write_file", "cause"),
    [
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(encode_tile(RED)), "neither MBTiles nor a GeoTIFF"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(200)), "not a database"),
        (lambda path: path.write_bytes(b"II*\0" + b"\xff" * 200), "TIFF"),
        (lambda path: write_mbtiles(path, {}), "no tiles"),
        (lambda path: write_mbtiles(path, {(0, 0, 0): b"?"}, format="pbf"), "vector tiles"),
        (lambda path: write_mbtiles(path, {(0, 0, 0): gzip.compress(b"\x1a")}), "vector tiles"),
        (lambda path: write_mbtiles(path, {(0, 0, 0): b"not an image"}), "cannot be decoded"),
        (lambda path: write_geotiff(path, build_checkerboard(8), crs=None), "no coordinate system"),
        (lambda path: write_geotiff(path, build_checkerboard(8), crs='LOCAL_CS["site"]'), "converted to WGS 84"),
    ],
)
def test_an_unreadable_file_is_one_line_that_names_it(tmp_path, write_file, cause):
    path = tmp_path / "map"
    write_file(path)
    with pytest.raises(ValueError, match=rf"\A{re.escape(str(path))} cannot be read as a base map: .*{cause}.*\Z"):
        open_base_map(basemap=str(path))


def test_an_unreadable_file_is_reported_before_the_display_opens(tmp_path, monkeypatch):
    path = write_mbtiles(tmp_path / "map.mbtiles", {})
    monkeypatch.setattr(running, "open_display", lambda: pytest.fail("the display was opened"))
    with Node(offline=True, basemap=path) as node, pytest.raises(ValueError, match="no tiles"):
        running.open_window(node, piloted=None, visibility=None, playback=None).__enter__()


def test_only_a_geotiff_needs_the_terrain_extra(tmp_path, monkeypatch):
    path = write_geotiff(tmp_path / "map.tif", build_checkerboard(8))
    monkeypatch.setitem(sys.modules, "rasterio", None)
    monkeypatch.delitem(sys.modules, "disworld.node.window.basemap.geotiff", raising=False)
    with pytest.raises(ImportError, match=r'map\.tif needs the "terrain" extra'):
        open_base_map(basemap=path)
    assert open_base_map(basemap=write_mbtiles(tmp_path / "map.mbtiles", {(0, 0, 0): encode_tile(RED)})).user_map


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", KANSAS_TRANSFORM),
        ("EPSG:4326", (0.01, 0, -98.72, 0, 0.01, 38.08)),
        ("EPSG:32614", (1000, 0, 520_400, 0, -1000, 4_282_400)),
    ],
)
def test_a_hill_is_lit_from_the_north_west_within_the_file(tmp_path, crs, transform):
    heights_m = 9000 - 200 * np.hypot(*np.mgrid[-31.5:32, -31.5:32])
    harness = BaseMapHarness(terrain=write_geotiff(tmp_path / "hill.tif", heights_m[None], crs, transform))
    harness.show_position(*KANSAS, 400)
    north_west, north_east, south_east = (
        harness.read_colour(*position)[1] for position in ((38.55, -98.59), (38.55, -98.21), (38.25, -98.21))
    )
    assert north_west - 10 > north_east > south_east + 10
    assert north_east == pytest.approx(LAND[1], abs=8)
    assert harness.read_colour(38.4, -99.1) == LAND
