"""Times relative geometry and line of sight, as ratios to a frame that receives 100,000 entities in the same run."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from peers import WORKLOADS_SCRIPT
from receive import ReceiverCase, measure_median_frames_ms
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator

from disworld.node import MemoryNetwork, Node
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.terrain import compute_line_of_sight, get_world_terrain

sys.path.append(str(Path(__file__).parents[2]))
from tests.systems.gateways.hills import compute_height_m, to_geodetic, to_map, write_hills, write_raster

ENTITY_COUNT = 100_000
LINE_COUNT = 10_000
LINE_LENGTH_M = 5000
ARC_SECOND_DEG = 1 / 3600


def measure_receive_frame_ms():
    command = [sys.executable, WORKLOADS_SCRIPT, "serve_receiver", "none"]
    return measure_median_frames_ms({"plain": ReceiverCase(command, TrafficGenerator(ENTITY_COUNT))}, 2)["plain"]


def report_ratio(report, label, function, frame_ms, max_ratio):
    times_ms = []
    for _ in range(30):
        start_s = time.process_time()
        function()
        times_ms.append(1e3 * (time.process_time() - start_s))
    median_ms = np.median(times_ms)
    report.check_at_most(f"  {label}: {median_ms:.2f} ms, over {frame_ms:.2f} ms", median_ms / frame_ms, max_ratio)


def measure_relative(report):
    frame_ms = measure_receive_frame_ms()
    network = MemoryNetwork()
    rng = np.random.default_rng(1)
    with Node(transport=network.transport(), id="1:1") as node, Node(transport=network.transport(), id="2:1") as peer:
        observer = node.spawn(lat_deg=36, lon_deg=-115, alt_m=3000, speed_mps=200)
        peer.spawn_many(
            ENTITY_COUNT,
            lat_deg=rng.uniform(35, 37, ENTITY_COUNT),
            lon_deg=rng.uniform(-116, -114, ENTITY_COUNT),
            speed_mps=200,
            force=rng.integers(1, 3, ENTITY_COUNT).tolist(),
            type="1.2.225.1.3.3.0",
        )
        for index in range(FRAME_RATE_HZ):
            peer.step(index / FRAME_RATE_HZ)
            node.step(index / FRAME_RATE_HZ)
        assert len(node.world.remote) == ENTITY_COUNT

        def select_and_compute(**criteria):
            return node.world.select(**criteria).compute_relative(observer)

        report_ratio(report, "half match", partial(select_and_compute, force="opposing", domain="air"), frame_ms, 1)
        report_ratio(report, "all match", partial(select_and_compute, domain="air"), frame_ms, 1)
        report_ratio(report, "by type", partial(select_and_compute, type="F-16C (USA)"), frame_ms, 1)
        report_ratio(report, "half in a circle", partial(select_and_compute, area=(36, -115, 80_000)), frame_ms, 1)
        report_ratio(report, "half in a box", partial(select_and_compute, area=(35, -115, 37, -114)), frame_ms, 1)


def write_hills_in_degrees(path):
    north_deg, west_deg = to_geodetic(-1000, 12_000)
    steps_deg = (np.arange(540) + 0.5) * ARC_SECOND_DEG
    heights_m = compute_height_m(*to_map(*np.meshgrid(north_deg - steps_deg, west_deg + steps_deg, indexing="ij")))
    return write_raster(path, heights_m.astype(np.float32), west_deg, north_deg, ARC_SECOND_DEG)


def measure_line_of_sight(report):
    frame_ms = measure_receive_frame_ms()
    angles_rad = np.random.default_rng(1).uniform(0, 2 * np.pi, LINE_COUNT)
    east_m = np.append(5500, 5500 + LINE_LENGTH_M * np.sin(angles_rad))
    north_m = np.append(5500, 5500 + LINE_LENGTH_M * np.cos(angles_rad))
    lat_deg, lon_deg = to_geodetic(east_m, north_m)
    for name, write_terrain in (("degrees", write_hills_in_degrees), ("UTM", write_hills)):
        with (
            tempfile.TemporaryDirectory() as directory,
            Node(offline=True, terrain=write_terrain(Path(directory) / "hills.tif")) as node,
        ):
            locations = geodetic_to_ecef(lat_deg, lon_deg, get_world_terrain(node.world)(lat_deg, lon_deg))
            observer = node.spawn(location_ecef_m=locations[:, 0])
            node.spawn_many(LINE_COUNT, location_ecef_m=locations[:, 1:])

            def compute_visibility(height_m, world=node.world, observer=observer):
                targets = world.local.columns(slice(1, None))
                return compute_line_of_sight(world, observer, targets, eye_height_m=height_m, target_height_m=height_m)

            for height_m in (2, 200):  # a clear line has no early exit
                label = f"{name}, {compute_visibility(height_m).mean():.0%} clear"
                report_ratio(report, label, partial(compute_visibility, height_m), frame_ms, 2)


if __name__ == "__main__":
    run_rows({"relative": measure_relative, "line-of-sight": measure_line_of_sight})
