"""Times a frame of remote entities that are read from a loopback socket, in turns with the peers and the mixes."""

import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
from mixes import ENGAGEMENT_CAPTURE, TRAFFIC_MIXES
from peers import (
    CHECKOUT,
    KDIS_ARRAY,
    KDIS_OBJECTS,
    OPENDIS,
    RELEASE,
    WORKLOADS_SCRIPT,
    build_commands,
    report_speedups,
    start_workers,
)
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator, send_datagrams

sys.path.append(str(Path(__file__).parents[1]))
from support.ports import allocate_port

WARM_UP_S = 2  # in which every entity joins and is corrected once
MAX_MIX_RATIO = 2
SPEEDUP_TARGETS = {
    10: {},
    100: {},
    1000: {KDIS_OBJECTS: 0.5},
    10_000: {KDIS_OBJECTS: 1.5},
    100_000: {KDIS_OBJECTS: 3, KDIS_ARRAY: 2},
}


class ReceiverCase:
    """A receiver's command line, without the port, and the traffic that is sent to it."""

    def __init__(self, command, traffic, transform=list):
        self.port = allocate_port()
        self.command = [*command, str(self.port)]
        self.frame_times_s = []
        self._traffic = traffic
        self._transform = transform
        self._sent_count = 0

    def run_turn(self, worker, second):
        """Send one simulated second of traffic to `worker`, and record the frames in which something arrives."""
        frame_indices = range(second * FRAME_RATE_HZ, (second + 1) * FRAME_RATE_HZ)
        frames = [self._traffic.build_datagrams(index) for index in frame_indices]
        if second > 0:
            frames = list(map(self._transform, frames))
        for index, datagrams in zip(frame_indices, frames, strict=True):
            send_datagrams(datagrams, self.port)
            self._sent_count += len(datagrams)
            reply = worker.send_request(index / FRAME_RATE_HZ)
            if datagrams and second >= WARM_UP_S:
                self.frame_times_s.append(reply["cpu_s"])
        assert reply["datagram_count"] == self._sent_count, (self.command, reply, self._sent_count)
        assert reply["entity_count"] >= 0.97 * len(self._traffic.records) - 1, (self.command, reply)


def measure_median_frames_ms(cases, turn_count):
    """Run `cases` in turns of one simulated second, and return the median CPU time of each one's frames."""
    random.seed(1)
    with start_workers({name: case.command for name, case in cases.items()}) as workers:
        for second in range(WARM_UP_S + turn_count):
            for name, case in cases.items():
                case.run_turn(workers[name], second)
    return {name: 1e3 * np.median(case.frame_times_s) for name, case in cases.items()}


def choose_turn_count(entity_count):
    return 2 if entity_count > 10_000 else 8


def compare_receivers(report, count, peers, targets, *, read_mode="none", period_s=1, turn_count=None):
    node_arguments = (WORKLOADS_SCRIPT, "serve_receiver", read_mode)
    arguments = {
        CHECKOUT: node_arguments,
        RELEASE: node_arguments,
        KDIS_OBJECTS: ["objects"],
        KDIS_ARRAY: ["array"],
        OPENDIS: (WORKLOADS_SCRIPT, "serve_opendis_receiver"),
    }
    commands = build_commands({peer: arguments[peer] for peer in (CHECKOUT, *peers)})
    cases = {
        peer: ReceiverCase(command, TrafficGenerator(count, period_s=period_s)) for peer, command in commands.items()
    }
    report_speedups(report, measure_median_frames_ms(cases, turn_count or choose_turn_count(count)), targets)


def compare_mix(report, count, mix_name):
    options, transform = TRAFFIC_MIXES[mix_name]
    command = [sys.executable, WORKLOADS_SCRIPT, "serve_receiver", "none"]
    cases = {
        "plain": ReceiverCase(command, TrafficGenerator(count)),
        "mix": ReceiverCase(command, TrafficGenerator(count, **options), transform),
    }
    times_ms = measure_median_frames_ms(cases, choose_turn_count(count))
    label = f"  {times_ms['mix']:.3f} ms, over the plain frame's {times_ms['plain']:.3f} ms"
    report.check_at_most(label, times_ms["mix"] / times_ms["plain"], MAX_MIX_RATIO)


def build_rows():
    rows = {}
    for count, targets in SPEEDUP_TARGETS.items():
        rows[f"plain-{count}"] = partial(
            compare_receivers, count=count, peers=(KDIS_OBJECTS, KDIS_ARRAY, RELEASE), targets=targets
        )
    compare_variant = partial(compare_receivers, peers=(KDIS_OBJECTS, RELEASE), targets={})
    rows["headings-100000"] = partial(compare_variant, count=100_000, read_mode="headings", targets={KDIS_OBJECTS: 1})
    rows["pdus-100000"] = partial(compare_variant, count=100_000, read_mode="pdus")
    rows["10hz-10000"] = partial(compare_variant, count=10_000, period_s=0.1, turn_count=2)
    for count, target in ((10_000, 8), (100_000, 12)):
        rows[f"opendis-{count}"] = partial(
            compare_receivers, count=count, peers=[OPENDIS], targets={OPENDIS: target}, turn_count=1
        )
    for count in (10, 1000, 100_000):
        for mix_name in TRAFFIC_MIXES:
            rows[f"mix-{mix_name}-{count}"] = partial(compare_mix, count=count, mix_name=mix_name)
    if not ENGAGEMENT_CAPTURE.exists():
        rows["mix-vr-forces"] = lambda report: report.print_skipped("  all sizes", f"needs {ENGAGEMENT_CAPTURE}")
    return rows


if __name__ == "__main__":
    run_rows(build_rows())
