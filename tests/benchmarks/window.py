"""The window's cost for each picture, its frame rates, drawn in software at 1280×720, and the time that a seek takes.

Usage: python tests/benchmarks/window.py [ROW ...], where a row is a name in ROWS or a glob pattern.

Each `rate-` row is a real `show` on an X display of its own, with the node in its thread at 60 Hz. The entities are
remote and turning, and another process updates each of them once a second over a loopback socket. The map has its base
map and default panels, and the mouse drags it throughout.
"""

import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pygame
from mixes import add_tank_parts
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator, send_datagrams

sys.path.insert(0, str(Path(__file__).parents[1]))

from disworld.components import Autopilot, Controls, Properties, Transport
from disworld.components.transforms import compute_enu_axes, encode_type_code
from disworld.node import Node
from disworld.node.cli.gc_freeze import GcFreezer
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.seekable_transport import SeekableTransport
from disworld.node.window import Layer, require_display, show
from disworld.node.window.layers.soldier_renderer import SoldierLayer
from disworld.node.window.layers.sound import BattlefieldSound
from disworld.node.window.view3d.terrain_raycaster import TerrainRaycaster
from disworld.node.window.view3d.view import PerspectiveView
from disworld.protocol import (
    DetonationPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    FirePdu,
    TrackJam,
    encode,
)
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.capture.writer import build_file_header, build_packet_blocks
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.exercise import EmissionTracker
from disworld.systems.terrain import Terrain
from support.display import open_window_harness, start_xvfb
from support.ports import allocate_port

TYPES = ["1.2.225.1.3.0.0", "1.2.225.20.1.0.0", "1.2.225.85.11.1.0", "1.2.225.4.1.0.0", "1.1.225.1.1.0.0"]
POSITION = {"lat_deg": 40, "lon_deg": -84, "alt_m": 400}
SPEED_MPS = 48
SETTLING_S = 2.0
MEASURED_S = 5.0
DRAG_RADIUS_PX = 150
DRAG_SPEED_PXPS = 400
LOCKED_FPS = 59  # the window draws the node's 60 frames a second, and cannot draw more


def build_traffic(count, *, in_formation=False, **options):
    """Spread over several states, or else flying along 150 to 1,500 m ahead of the aircraft."""
    traffic = TrafficGenerator(count, **options)
    records = traffic.records
    rng = traffic.rng
    records["force"] = rng.integers(1, 4, count)
    records["entity_type"] = np.resize(list(map(encode_type_code, TYPES)), count).astype(">u8").view("V8")
    if in_formation:
        axes = compute_enu_axes(POSITION["lat_deg"], POSITION["lon_deg"])
        ahead_m = rng.uniform(150, 1500, (count, 1))
        offsets = ahead_m * rng.uniform((-0.7, 1, -0.15), (0.7, 1, 0.35), (count, 3))
        records["location_ecef_m"] = geodetic_to_ecef(**POSITION) + offsets @ axes
        records["velocity_mps"] = SPEED_MPS * axes[1]
        records["acceleration_mps2"] = 0
    return traffic


def send_traffic(count, in_formation, port, is_built, is_node_running):
    """Starts with the node's first frame, or the aircraft would overtake the formation while this process loads."""
    traffic = build_traffic(count, in_formation=in_formation)
    is_built.set()
    is_node_running.wait()
    start_time = time.monotonic()
    for frame in range(10**9):
        time.sleep(max(0, start_time + frame / FRAME_RATE_HZ - time.monotonic()))
        send_datagrams(traffic.build_datagrams(frame), port)


class FrameRecorder(Layer):
    """Samples each picture once all entities have joined, and drags the map round a circle."""

    def __init__(self, node, count, is_node_running):
        self.node = node
        self.is_node_running = is_node_running
        self.count = count
        self.full_at = None
        self.frame_samples = []
        self.drag_start_time = None
        self.map_centres_px = []

    def copy(self, frame):
        if not self.full_at:
            self.is_node_running.set()
        return frame.stats.frames, frame.stats.dropped

    def draw_map(self, view, chart, copied):
        now = time.monotonic()
        if view.mode != "map" or not self.full_at or now < self.full_at + SETTLING_S / 2:
            return  # until the map has been fitted to all entities
        if self.drag_start_time is None:
            self.drag_start_time = now
            pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=chart.rect.center, button=1))
        angle_rad = (now - self.drag_start_time) * DRAG_SPEED_PXPS / DRAG_RADIUS_PX
        offset = DRAG_RADIUS_PX * np.array([math.cos(angle_rad), math.sin(angle_rad)])
        pygame.event.post(pygame.event.Event(pygame.MOUSEMOTION, pos=tuple(offset + chart.rect.center)))
        self.map_centres_px.append((now, *chart.centre_ecef_m / chart.metres_a_point))

    def present(self, view, copied):
        now = time.monotonic()
        if self.full_at is None and len(view.scene) >= self.count:
            self.full_at = now
        if self.full_at and now > self.full_at + SETTLING_S:
            in_sight = view.camera.project(view.scene.location_ecef_m)[1].sum() if view.mode != "map" else self.count
            self.frame_samples.append((now, time.thread_time(), time.process_time(), view.scene.now, in_sight, *copied))
            if now > self.full_at + SETTLING_S + MEASURED_S:
                self.node.stop()


def measure_frame_rate(report, label, count, target_fps, *, flying=False):
    port = allocate_port()
    require_display()
    context = multiprocessing.get_context("spawn")
    is_built = context.Event()
    is_node_running = context.Event()
    sender = context.Process(target=send_traffic, args=(count, flying, port, is_built, is_node_running), daemon=True)
    with Node(listen=f"127.0.0.1:{port}", to=f"127.0.0.1:{allocate_port()}") as node:
        craft = Properties.load()
        stopwatch = node.add(FrameRecorder(node, count, is_node_running))
        node.add(GcFreezer())  # as every command has
        flight = craft, Controls(0.55), Autopilot(POSITION["alt_m"], SPEED_MPS, 0)
        plane = node.spawn(*flight, type=craft.type, speed_mps=SPEED_MPS, **POSITION) if flying else None
        sender.start()
        try:
            if not is_built.wait(60):
                raise TimeoutError("the sender did not start within 60 s")
            show(node, 60, piloted=plane)
        finally:
            sender.kill()
        dropped = node.stats()["dropped"]
    wall, drawing, both, scenes, in_sight, frames, lost = np.array(stopwatch.frame_samples).T
    report.check_at_least(label, (len(set(scenes)) - 1) / np.ptp(wall), target_fps, "fps")
    if flying:
        report.check_at_least("  the fewest entities in sight", in_sight.min(), count)
    else:
        times_s, *centres_px = np.array(stopwatch.map_centres_px).T
        speed_pxps = np.linalg.norm(np.diff(centres_px), axis=0).sum() / np.ptp(times_s)
        report.check_at_least("  the speed of the pan", speed_pxps, 0.8 * DRAG_SPEED_PXPS, "px/s")
    report.print_value("  the interval between pictures, 99th percentile", 1e3 * np.percentile(np.diff(wall), 99), "ms")
    report.print_value("  processor time of the window's thread, a picture", 1e3 * np.diff(drawing).mean(), "ms")
    report.print_value("  processor time of both threads, a second", np.ptp(both) / np.ptp(wall), "s")
    report.print_value("  the node's frames", np.ptp(frames) / np.ptp(wall), "Hz")
    report.check_at_most("  datagrams dropped", np.ptp(lost), 0)
    report.print_value("  and while the window opened and the entities joined", dropped - np.ptp(lost))


def measure_seek(report, entities, seconds):
    """Each is timed, by its CPU, until its picture is drawn."""
    traffic = build_traffic(entities)
    with tempfile.TemporaryDirectory() as directory:
        with (path := Path(directory) / "exercise.pcapng").open("wb") as file:
            file.write(build_file_header())
            for frame in range(seconds * FRAME_RATE_HZ):
                file.write(
                    build_packet_blocks(
                        Datagrams.from_payloads(traffic.build_datagrams(frame), 1.7e9 + frame / FRAME_RATE_HZ)
                    )[0]
                )
        start_time = time.process_time()
        playback = SeekableTransport(CaptureIndex(path), path.name)
        opening_s = time.process_time() - start_time
    playback.attach(node := Node(transport=playback))
    node.add(GcFreezer())
    elapsed_s = []
    with open_window_harness(node, playback=playback) as harness:
        for fraction in (0.9, 0.2, 1, 0.5, 0.35, 0, 0.8):
            start_time = time.process_time()
            playback.seek(fraction * playback.capture_index.duration_s)
            harness.draw()
            elapsed_s.append(time.process_time() - start_time)
            assert len(harness.window.scene) == entities or fraction == 0
    label = f"{len(playback.capture_index.times_s):,} PDUs of {entities:,} entities"
    report.check_at_most(f"A seek in {label}: the worst", max(elapsed_s[1:5]), 0.3, "s")
    report.print_value(
        "  from the very start, when all the entities have to be made", max(elapsed_s[0], elapsed_s[-1]), "s"
    )
    report.print_value("  opening the capture", opening_s, "s")


class ExerciseTransport(Transport):
    """In a `battle` each entity has parts and an emitter, and ten shots are fired and land in every frame."""

    def __init__(self, count, battle):
        super().__init__()
        self.traffic = build_traffic(count, in_formation=True, algorithms=range(1, 10) if battle else [4])
        self.battle = battle

    def collect(self, now):
        pdus = self.traffic.build_datagrams(round(now * FRAME_RATE_HZ))
        if self.battle:
            ids = [":".join(map(str, np.frombuffer(pdu[12:18], ">u2"))) for pdu in pdus[:100]]
            beams = [[EmitterBeam(targets=[TrackJam(entity_id=entity_id)])] for entity_id in ids[::-1]]
            others = [
                ElectromagneticEmissionPdu(emitting_id=entity_id, systems=[EmitterSystem(beams=beam)])
                for entity_id, beam in zip(ids, beams, strict=True)
            ]
            for at in self.traffic.rng.choice(self.traffic.records["location_ecef_m"][:1000], 10).tolist():
                others += FirePdu(location_ecef_m=at, velocity_ecef_mps=(300, 0, 0)), DetonationPdu(location_ecef_m=at)
            pdus = add_tank_parts(pdus) + [pdu[:1] + pdus[0][1:2] + pdu[2:] for pdu in map(encode, others) if pdus]
        yield Datagrams.from_payloads(pdus, now)


def iter_views(harness):
    """Sets up each kind of picture in turn."""
    view_state = harness.view_state
    yield "map"
    view_state.select_and_follow(harness.window.scene.key.item(0))
    view_state.chart.metres_a_point = min(1, 50 / len(harness.window.scene) ** 0.5)
    view_state.toggles |= {"reckoning", "network"}
    yield "map, zoomed in, with every panel"
    view_state.search_field.text = "ben"
    view_state.set_seen_as(1)
    view_state.visibility.hidden_domains.add("land")
    yield "the same, searching and hiding"
    view_state.toggles -= {"reckoning", "network"}
    view_state.show_all()
    view_state.attach_to_selected()
    yield "chase"
    hills = Terrain([lambda lat_deg, lon_deg: 100 + 60 * np.sin(600 * lat_deg) * np.cos(500 * lon_deg)])
    harness.window.renderer.view_3d = PerspectiveView(
        harness.window.layers, TerrainRaycaster(hills), harness.window.renderer.base_map
    )
    yield "chase, over terrain"


def run_sweep(report, entity_counts):
    """Milliseconds of CPU to copy and draw a picture, without the node's own frame."""
    table = defaultdict(list)
    columns = list(product(entity_counts, (False, True)))
    for count, battle in columns:
        node = Node(transport=ExerciseTransport(count, battle))
        for system in (GcFreezer(), EmissionTracker(), SoldierLayer(), BattlefieldSound()):
            node.add(system)
        with open_window_harness(node) as harness:
            for _ in range(FRAME_RATE_HZ):
                harness.step()
            harness.flush_frames()
            producer = harness.window._scene_producer
            copying_s = []
            producer.process = lambda frame, process=producer.process, times_s=copying_s: times_s.append(
                measure_cpu_s(process, frame)
            )
            for name in iter_views(harness):
                harness.flush_frames()
                elapsed_s = [
                    harness.step() or copying_s[-1] + measure_cpu_s(harness.window.run_frame, 0) for _ in range(12)
                ]
                table[name].append(1e3 * np.median(elapsed_s))
    print(f"{'ms of CPU a picture; entities:':<34}", *(f"{f'{n:,}' + ' at war' * war:>16}" for n, war in columns))
    for name, row in table.items():
        print(f"{name:<34}", *(f"{cost:>16.1f}" for cost in row), flush=True)


def measure_cpu_s(call, *arguments):
    start_time = time.process_time()
    call(*arguments)
    return time.process_time() - start_time


def measure_on_display(report, **options):
    with start_xvfb() as screen:
        os.environ |= {"DISPLAY": screen.name, "SDL_VIDEODRIVER": "x11"}
        measure_frame_rate(report, **options)


ROWS = {
    "rate-cockpit": partial(
        measure_on_display, label="The cockpit with 200 entities", count=200, target_fps=LOCKED_FPS, flying=True
    ),
    "rate-map-10k": partial(
        measure_on_display, label="The map with 10,000 entities, panning", count=10_000, target_fps=LOCKED_FPS
    ),
    "rate-map-100k": partial(
        measure_on_display, label="The map with 100,000 entities, panning", count=100_000, target_fps=30
    ),
    "sweep": partial(run_sweep, entity_counts=(10, 1000, 100_000)),
    "seek-10k": partial(measure_seek, entities=10_000, seconds=100),
    "seek-100k": partial(measure_seek, entities=100_000, seconds=10),
}

if __name__ == "__main__":
    run_rows(ROWS)
