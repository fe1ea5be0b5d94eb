"""Serves 10,000 received entities once a second to CoT, Tacview and HTTP clients, with the node's threads on one core.

The sender and the clients run in other processes. The same node is first measured without feeds.
"""

import http.client
import multiprocessing
import os
import socket
import threading
import time
from contextlib import closing, suppress

import numpy as np
from async_run import ENTITY_COUNT, send_traffic
from report import run_rows

from disworld.node import Node
from disworld.node.cli.gc_freeze import GcFreezer
from disworld.node.serve import CotFeed, HttpFeed, TacviewFeed
from disworld.systems import Phase, System

WARM_UP_S = 3
MEASURED_S = 10
OUTPUT_NAMES = ("CoT", "Tacview", "GeoJSON", "KML")


class FrameTimer(System):
    """Records when each frame ends, relative to its deadline."""

    phase = Phase.PRESENT

    def __init__(self, transport):
        self.delays_s = []
        self._transport = transport

    def process(self, frame):
        self.delays_s.append(self._transport.read_clock() - frame.now)


def count_in_stream(connection, pattern, counter):
    tail = b""
    with connection, suppress(ConnectionError):
        while data := connection.recv(1 << 20):
            data = tail + data
            counter.value += data.count(pattern)
            tail = data[1 - len(pattern) :]


def poll_document(address, path, pattern, counter):
    deadline = time.perf_counter()
    with closing(http.client.HTTPConnection(*address)) as connection, suppress(OSError, http.client.HTTPException):
        while True:
            connection.request("GET", path)
            counter.value += connection.getresponse().read().count(pattern)
            deadline += 1
            time.sleep(max(0, deadline - time.perf_counter()))


def run_clients(cot_socket, tacview_address, http_address, counters):
    tacview_connection = socket.create_connection(tacview_address)
    tacview_connection.sendall(b"XtraLib.Stream.0\nTacview.RealTimeTelemetry.0\nbenchmark\n0\0")
    cot_connection = cot_socket.accept()[0] if cot_socket.type == socket.SOCK_STREAM else cot_socket
    for function, *arguments in (
        (count_in_stream, cot_connection, b"</event>", counters["CoT"]),
        (count_in_stream, tacview_connection, b",T=", counters["Tacview"]),
        (poll_document, http_address, "/entities.geojson", b'"Point"', counters["GeoJSON"]),
        (poll_document, http_address, "/entities.kml", b"<Point>", counters["KML"]),
    ):
        threading.Thread(target=function, args=arguments).start()
    threading.Event().wait()


def measure_frames(node, timer):
    """Return the frame rate, the share of a core that the process used, and each frame's delay in ms."""
    timer.delays_s.clear()
    start_s = time.process_time()
    node.run(MEASURED_S)
    cpu_fraction = (time.process_time() - start_s) / MEASURED_S
    return len(timer.delays_s) / MEASURED_S, cpu_fraction, 1000 * np.array(timer.delays_s)


def print_frames(report, label, frame_rate_hz, cpu_fraction, delays_ms):
    report.print_value(f"{label}: frame rate", frame_rate_hz, "Hz")
    report.print_value("  CPU, all threads", 100 * cpu_fraction, "%")
    for percentile in (50, 99, 100):
        report.print_value(
            f"  deadline to end of frame, percentile {percentile}", np.percentile(delays_ms, percentile), "ms"
        )


def open_cot_socket(scheme):
    if scheme == "tcp":
        return socket.create_server(("127.0.0.1", 0))
    receiver = socket.socket(type=socket.SOCK_DGRAM)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
    receiver.bind(("127.0.0.1", 0))
    return receiver


def measure_serving(report, cot_scheme, is_pinned=True):
    if not hasattr(os, "sched_setaffinity"):
        report.print_skipped("all outputs", "needs sched_setaffinity")
        return
    cores = os.sched_getaffinity(0)
    node_cores = {max(cores)} if is_pinned else cores
    context = multiprocessing.get_context("spawn")
    counters = {name: context.RawValue("q") for name in OUTPUT_NAMES}
    processes = []

    def start_process(function, *arguments):
        processes.append(context.Process(target=function, args=arguments, daemon=True))
        processes[-1].start()
        os.sched_setaffinity(processes[-1].pid, cores - node_cores or cores)

    with open_cot_socket(cot_scheme) as cot_socket, Node(listen="127.0.0.1:0") as node:
        os.sched_setaffinity(0, node_cores)  # the feeds' threads inherit it
        try:
            node.add(GcFreezer())
            timer = node.add(FrameTimer(node.transport))
            start_process(send_traffic, node.transport.port)
            while len(node.world) < ENTITY_COUNT:
                node.run(1)
            print_frames(report, "no feeds", *measure_frames(node, timer))

            cot_url = f"{cot_scheme}://127.0.0.1:{cot_socket.getsockname()[1]}"
            node.add(CotFeed(cot_url), critical=True)
            tacview_feed = node.add(TacviewFeed(0), critical=True)
            http_feed = node.add(HttpFeed(0), critical=True)
            node.run(0)
            start_process(run_clients, cot_socket, tacview_feed.address, http_feed.address, counters)
            while not all(counter.value for counter in counters.values()):
                node.run(1)
            node.run(WARM_UP_S)
            start_counts = {name: counter.value for name, counter in counters.items()}
            frame_rate_hz, cpu_fraction, delays_ms = measure_frames(node, timer)
            print_frames(report, "all outputs", frame_rate_hz, cpu_fraction, delays_ms)
            report.check_at_least("  frames a second", frame_rate_hz, 59.5, "Hz")
            report.check_at_most("  dropped datagrams", node.stats()["dropped"], 0)
            for name, counter in counters.items():
                # The measurement may cut one update in two.
                entities_per_s = (counter.value - start_counts[name]) / MEASURED_S
                report.check_at_least(
                    f"  {name}, entities a second", entities_per_s, ENTITY_COUNT * (1 - 1 / MEASURED_S)
                )
        finally:
            node.close()  # before its clients end
            os.sched_setaffinity(0, cores)
            for process in processes:
                process.terminate()


ROWS = {
    "tcp": lambda report: measure_serving(report, "tcp"),
    "udp": lambda report: measure_serving(report, "udp"),
    "unpinned": lambda report: measure_serving(report, "tcp", is_pinned=False),
}

if __name__ == "__main__":
    run_rows(ROWS)
