"""Draws the base map alone, without a display."""

import numpy as np
import pygame

from disworld.components import Settings
from disworld.node.window.basemap import BaseMap, BaseMapView
from disworld.node.window.drawing.canvas import Canvas
from disworld.node.window.drawing.labels import LabelLayout
from disworld.node.window.maps.chart import Chart
from disworld.node.window.workers import WorkerGroup
from disworld.protocol.spatial import ecef_to_geodetic, geodetic_to_ecef
from disworld.systems.terrain import terrain_of


def open_base_map(**settings_fields):
    settings = Settings(**settings_fields)
    return BaseMap(settings, terrain_of(settings), WorkerGroup())


class BaseMapHarness:
    """A base map on a surface of `size` pixels. `texts` has the strings that the last frame drew."""

    def __init__(self, size=(480, 320), scale=1.0, is_inset=False, **settings_fields):
        pygame.font.init()
        self.base_map = open_base_map(**settings_fields)
        self.view = BaseMapView(self.base_map, is_inset=is_inset)
        self.canvas = Canvas(pygame.Surface(size, 0, 32))
        self.canvas.scale = scale
        self.chart = Chart()
        self.chart.rect = pygame.Rect(0, 0, size[0] / scale, size[1] / scale)
        self.texts = []
        self.canvas.draw_text = lambda text, *_, **__: self.texts.append(text)

    def draw(self):
        self.texts.clear()
        self.view.draw(self.canvas, self.chart, LabelLayout(self.chart.rect))

    def show_position(self, lat_deg, lon_deg, metres_a_point):
        """Draw the map around a position, until the worker thread has rendered it."""
        self.chart.metres_a_point = metres_a_point
        self.chart.set_centre(geodetic_to_ecef(lat_deg, lon_deg))
        self.draw()
        while self.view.overlay.is_rendering:
            self.base_map.worker.submit(int).result()
            self.draw()

    def sample_pixels(self, count=3000):
        """Return the latitudes, longitudes and colours (n, 3) of random pixels on the globe."""
        pixels = np.random.default_rng(1).integers(4, np.subtract(self.canvas.surface.get_size(), 4), (count, 2))
        ground_ecef_m, on_globe = self.chart.to_ground_ecef(pixels / self.canvas.scale)
        lat_deg, lon_deg, _ = ecef_to_geodetic(ground_ecef_m[:, on_globe])
        colours = pygame.surfarray.array3d(self.canvas.surface)[*pixels[on_globe].T]
        return lat_deg, lon_deg, colours.astype(int)

    def read_colour(self, lat_deg, lon_deg):
        """Return the median colour around a position, which ignores thin lines."""
        points, _ = self.chart.project(geodetic_to_ecef([lat_deg], [lon_deg]))
        x, y = (points[0] * self.canvas.scale).round().astype(int)
        pixels = pygame.surfarray.array3d(self.canvas.surface)[x - 4 : x + 5, y - 4 : y + 5]
        return tuple(np.median(pixels, axis=(0, 1)).astype(int).tolist())
