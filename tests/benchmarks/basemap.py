"""The CPU time of the base map alone at 1280×720: panning and zooming over Denmark, and `is_sea` along a coast."""

import time

import numpy as np
import pygame
from report import run_rows

from disworld.components import Settings
from disworld.node.window.basemap import BaseMap, BaseMapView
from disworld.node.window.drawing.canvas import Canvas
from disworld.node.window.drawing.labels import LabelLayout
from disworld.node.window.maps.chart import Chart
from disworld.node.window.workers import WorkerGroup
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.terrain import Terrain

CALL_COUNT = 100


def measure_mean_ms(function):
    function()
    start_s = time.thread_time()
    for _ in range(CALL_COUNT):
        function()
    return (time.thread_time() - start_s) / CALL_COUNT * 1000


def open_indexed_base_map():
    base_map = BaseMap(Settings(), Terrain(), WorkerGroup())
    base_map.start_indexing()
    base_map.worker.submit(int).result()
    return base_map


def measure_frame_ms(metres_a_point, move_chart):
    canvas = Canvas(pygame.Surface((1280, 720), 0, 32))
    view = BaseMapView(open_indexed_base_map())
    chart = Chart(metres_a_point)
    chart.rect = canvas.rect
    chart.set_centre(geodetic_to_ecef(55.5, 11))

    def draw_frame():
        move_chart(chart)
        view.draw(canvas, chart, LabelLayout(chart.rect))

    return measure_mean_ms(draw_frame)


def measure_drawing(report):
    pygame.font.init()
    for metres_a_point in (10, 100, 400, 3000, 20_000):
        pan_ms = measure_frame_ms(metres_a_point, lambda chart: chart.pan(5, 0))
        zoom_ms = measure_frame_ms(metres_a_point, lambda chart: chart.zoom(1.003))
        report.print_value(f"At {metres_a_point:,} m a point, a frame while panning", pan_ms, "ms")
        report.print_value("  while zooming", zoom_ms, "ms")
        if metres_a_point <= 100:
            report.check_at_most("  panning over zooming", pan_ms / zoom_ms, 0.5)


def measure_is_sea(report):
    is_sea = open_indexed_base_map().is_sea
    lat_deg, lon_deg = np.random.default_rng(0).uniform((60, 4.5), (61, 6), (50_000, 2)).T
    report.print_value("is_sea, 50,000 points among fjords", measure_mean_ms(lambda: is_sea(lat_deg, lon_deg)), "ms")
    report.print_value("is_sea, one point on a coast", measure_mean_ms(lambda: is_sea(37.8, -122.4)), "ms")


if __name__ == "__main__":
    run_rows({"drawing": measure_drawing, "is_sea": measure_is_sea})
