"""Two nodes, with entities coming and going: `soak.py simulated` (25 hours) or `soak.py real` (20 min)."""

import math
import random
import sys
import time

import numpy as np
from footprint import read_resident_bytes
from report import BenchmarkReport

from disworld.components import Autopilot, Controls, DeadReckonData, Properties, State
from disworld.node import MemoryNetwork, Node
from disworld.systems import Phase, System

ENTITY_COUNT = 200


class WatcherStepper(System):
    """Runs the watcher as soon as the owner has sent."""

    phase = Phase.PRESENT

    def __init__(self, watcher):
        self.watcher = watcher

    def process(self, frame):
        self.watcher.step(frame.now)


def run_soak(owner, watcher, seconds):
    """Each second one entity leaves and one joins.

    Gives memory over time, the worst error, the count of frames, and the machine's clock less the node's each second.
    """
    rng = random.Random(1)
    sizes = []
    clock_offsets_s = []
    worst_m = 0.0
    next_turn = 0
    frames = 0
    autopilot = Autopilot(900, 48, 0)
    plane = owner.spawn(Properties.load(), Controls(), autopilot, alt_m=900, speed_mps=48)
    force = []
    owner.add(WatcherStepper(watcher), critical=True)
    for frame in owner.frames(seconds):
        frames += 1
        if frame.now >= next_turn:
            next_turn += 1
            if owner.transport.is_live:
                clock_offsets_s.append(time.monotonic() - frame.now)
            autopilot.heading_deg = frame.now / 2
            if len(force) == ENTITY_COUNT:
                oldest = force.pop(0)
                watcher.step(frame.now)
                predicted = watcher.world[oldest.id][DeadReckonData].predicted_ecef_m
                worst_m = max(worst_m, math.dist(predicted, oldest[State].location_ecef_m))
                assert plane.id in watcher.world
                assert abs(len(watcher.world) - ENTITY_COUNT) <= 3
                oldest.remove()
            force.append(owner.spawn(lat_deg=rng.uniform(-90, 90), heading_deg=rng.uniform(0, 360), speed_mps=100))
            if next_turn % (seconds // 100) == 0:
                sizes.append(read_resident_bytes())
    assert not watcher.stats()["rejected"] and "overtaken" not in watcher.stats()["ignored"]
    return sizes, worst_m, frames, clock_offsets_s


def main():
    report = BenchmarkReport()
    if sys.argv[1:] == ["real"]:
        with Node(listen="127.0.0.1:0") as watcher, Node(to=f"127.0.0.1:{watcher.transport.port}") as owner:
            sizes, worst_m, frames, clock_offsets_s = run_soak(owner, watcher, 1200)
            drift_s = np.median(clock_offsets_s[-10:]) - np.median(clock_offsets_s[:10])
            report.check_at_most("the drift of the node's clock from the machine's", 1e3 * abs(drift_s), 17, "ms")
            report.print_value("frames missed, of 72,001", 72_001 - frames)
    else:
        network = MemoryNetwork()
        owner, watcher = (Node(transport=network.transport(), rate=1) for _ in range(2))
        sizes, worst_m, *_ = run_soak(owner, watcher, 25 * 3600)
    report.check_at_most(
        "memory in the last tenth, of that in the third", np.mean(sizes[-10:]) / np.mean(sizes[20:30]), 1.02
    )
    report.print_value("the receiver's worst error, just before a frame's updates are sent", worst_m, "m")
    report.exit_with_status()


if __name__ == "__main__":
    main()
