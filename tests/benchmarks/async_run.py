"""Compares the CPU time of a frame of 10,000 entities under `run_async` and under `run`, in alternating turns."""

import asyncio
import multiprocessing
import socket
import statistics
import time

import numpy as np
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator

from disworld.node import Node

ENTITY_COUNT = 10_000
BURST_INTERVAL_S = 0.001


def measure_frame_ms(node, run_node):
    """Return the CPU time of all threads for each frame of `run_node`."""
    start_count = node.frame.stats.frames
    start_s = time.process_time()
    run_node()
    return 1000 * (time.process_time() - start_s) / (node.frame.stats.frames - start_count)


def compare_runs(report, node, turn_s, turn_count):
    with asyncio.Runner() as runner:
        runner.run(node.run_async(2 * turn_s))
        pairs_ms = [
            (
                measure_frame_ms(node, lambda: node.run(turn_s)),
                measure_frame_ms(node, lambda: runner.run(node.run_async(turn_s))),
            )
            for _ in range(turn_count)
        ]
    assert len(node.world) == ENTITY_COUNT
    sync_ms, async_ms = np.median(pairs_ms, axis=0)
    report.print_value("run, a frame", sync_ms, "ms")
    report.print_value("run_async, a frame", async_ms, "ms")
    added_fraction = statistics.median(second / first - 1 for first, second in pairs_ms)
    report.check_at_most("  added by run_async", 100 * added_fraction, 10, "%")


def send_traffic(port):
    """Send a state of each entity every second, spread evenly, until the process is terminated."""
    traffic = TrafficGenerator(ENTITY_COUNT)
    datagrams = [datagram for index in range(FRAME_RATE_HZ) for datagram in traffic.build_datagrams(index)]
    records = np.frombuffer(bytearray().join(datagrams), traffic.records.dtype)
    burst_size = round(ENTITY_COUNT * BURST_INTERVAL_S)
    deadline = time.perf_counter()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        while True:
            for burst in records.view("V144").reshape(-1, burst_size):
                for datagram in burst.tolist():
                    sender.sendto(datagram, ("127.0.0.1", port))
                deadline += BURST_INTERVAL_S
                time.sleep(max(0, deadline - time.perf_counter()))
            records["timestamp"] += round(2**31 / 3600) << 1
            records["location_ecef_m"] += records["velocity_mps"]


def compare_receiving(report):
    with Node(listen="127.0.0.1:0") as node:
        sender = multiprocessing.Process(target=send_traffic, args=(node.transport.port,), daemon=True)
        sender.start()
        try:
            compare_runs(report, node, turn_s=1, turn_count=6)
        finally:
            sender.terminate()


def compare_publishing(report, turn_s, turn_count, **settings):
    with Node(**settings) as node:
        node.spawn_many(ENTITY_COUNT, lat_deg=np.linspace(50, 51, ENTITY_COUNT), speed_mps=100)
        compare_runs(report, node, turn_s, turn_count)


ROWS = {
    "receive": compare_receiving,
    "publish": lambda report: compare_publishing(report, 1, 6, listen="127.0.0.1:0", to="127.0.0.1"),
    "offline": lambda report: compare_publishing(report, 5, 20, offline=True),
}

if __name__ == "__main__":
    run_rows(ROWS)
