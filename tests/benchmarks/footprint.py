"""Measures memory for each entity and under turnover, an idle listener's share of a core, and start-up. Linux only."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from mixes import TRAFFIC_MIXES
from peers import CHECKOUT, RELEASE, build_commands, report_missing_peer
from receive import MAX_MIX_RATIO
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator, send_datagrams

from disworld.components.compiler import load_kernels
from disworld.node import Node

DISWORLD = [str(Path(sys.executable).with_name("disworld"))]
MILLION_FRAME_RATE_HZ = 30
START_COMMANDS = {
    "fly": "fly --offline --duration 0.1",
    "run": "run engagement --offline --duration 0.1",
    "listen": "listen --listen 127.0.0.1:0 --duration 0.1",
}


def read_resident_bytes(field="VmRSS"):
    return next(1024 * int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith(field))


def measure_bytes_per_remote_entity(count=100_000):
    load_kernels()  # a fixed cost, which is excluded
    traffic = TrafficGenerator(count)
    with Node(listen="127.0.0.1:0") as node:
        before = read_resident_bytes()
        for frame in range(3 * FRAME_RATE_HZ):
            send_datagrams(traffic.build_datagrams(frame), node.transport.port)
            node.step(frame / FRAME_RATE_HZ)
        return (read_resident_bytes() - before) / count


def measure_bytes_per_local_entity(count=100_000):
    load_kernels()  # a fixed cost, which is excluded
    with Node(offline=True) as node:
        before = read_resident_bytes()
        node.spawn_many(count, lat_deg=np.linspace(-60, 60, count), speed_mps=50)
        node.run(6)
        return (read_resident_bytes() - before) / count


def measure_growth_under_turnover(count=10_000):
    """Every second each remote entity is replaced by one with a new id, and so is a tenth of the local ones."""
    traffic = TrafficGenerator(count)
    sizes = []
    with Node(listen="127.0.0.1:0", timeout=1) as node:
        for frame in range(120 * FRAME_RATE_HZ):
            if frame % FRAME_RATE_HZ == 0:
                traffic.records["entity_id"][:, 0] += 1
                node.world.remove(node.world.local.entities[: count // 10])
                node.spawn_many(count // 10, speed_mps=50)
                sizes.append(read_resident_bytes())
            send_datagrams(traffic.build_datagrams(frame), node.transport.port)
            node.step(frame / FRAME_RATE_HZ)
    return max(sizes[-10:]) / max(sizes[70:80])


def measure_million_entities(mix_name=None):
    """Return the median CPU time of a frame and the peak memory, for 1,000,000 entities with 5 s heartbeats."""
    options, transform = TRAFFIC_MIXES[mix_name] if mix_name else ({}, list)
    traffic = TrafficGenerator(1_000_000, period_s=5, **options)
    batches_per_frame = FRAME_RATE_HZ // MILLION_FRAME_RATE_HZ
    times_s = []
    initial_bytes = read_resident_bytes()
    with Node(listen="127.0.0.1:0") as node:
        for batch_index in range(12 * FRAME_RATE_HZ):
            now = batch_index / FRAME_RATE_HZ
            send_datagrams(transform(traffic.build_datagrams(batch_index)), node.transport.port)
            start_s = time.process_time()
            node.transport.drain(now)  # as between real frames, so that the socket buffer does not overflow
            if (batch_index + 1) % batches_per_frame == 0:
                node.step(now)
            times_s.append(time.process_time() - start_s)
        assert node.stats()["entities"] >= (985_000 if mix_name else 1_000_000)
    frame_times_s = np.reshape(times_s[6 * FRAME_RATE_HZ :], (-1, batches_per_frame)).sum(axis=1)
    return np.median(frame_times_s), read_resident_bytes("VmHWM") - initial_bytes


def measure_idle_cpu_fraction(seconds=10):
    with subprocess.Popen([*DISWORLD, "listen", "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as listener:

        def read_cpu_s():
            return int(Path(f"/proc/{listener.pid}/schedstat").read_text().split()[0]) / 1e9

        listener.stdout.readline()
        before = read_cpu_s()
        time.sleep(seconds)
        fraction = (read_cpu_s() - before) / seconds
        listener.terminate()
    return fraction


def measure_wall_s(command, environment=None):
    start_s = time.perf_counter()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start_s


def run_in_subprocess(measure, *arguments):
    with ProcessPoolExecutor(1) as executor:
        return executor.submit(measure, *arguments).result()


def check_memory(report):
    report.check_at_most("  for each remote entity", run_in_subprocess(measure_bytes_per_remote_entity), 1500, "bytes")
    report.check_at_most("  for each local entity", run_in_subprocess(measure_bytes_per_local_entity), 1500, "bytes")


def check_turnover(report):
    growth = run_in_subprocess(measure_growth_under_turnover)
    report.check_at_most("  memory after 400,000 more have joined and left, over that before", growth, 1.02)


def check_million_entities(report):
    frame_s, peak_bytes = run_in_subprocess(measure_million_entities)
    report.check_at_least("  frame rate that the median frame allows", 1 / frame_s, MILLION_FRAME_RATE_HZ, "Hz")
    report.check_at_most("  peak memory", peak_bytes / 1e9, 1.5, "GB")


def check_million_entities_mixed(report):
    frame_s, _ = run_in_subprocess(measure_million_entities)
    mixed_frame_s, peak_bytes = run_in_subprocess(measure_million_entities, "combined")
    report.check_at_most("  the frame, over the plain frame", mixed_frame_s / frame_s, MAX_MIX_RATIO)
    report.print_value("  peak memory", peak_bytes / 1e9, "GB")


def check_idle_listener(report):
    report.check_at_most("  share of a core", 100 * measure_idle_cpu_fraction(), 3, "%")


def check_help(report):
    report.check_at_most("  wall time", np.median([measure_wall_s([*DISWORLD, "--help"]) for _ in range(9)]), 0.3, "s")


def check_start(report, command):
    """Time `command` from start to exit: once with an empty kernel cache, and then in turns with the release."""
    commands = build_commands(dict.fromkeys((CHECKOUT, RELEASE), ("-m", "disworld.node", *command.split())))
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"DISWORLD_CACHE_DIR": cache_directory}
        report.check_at_most("  cold start", measure_wall_s(commands[CHECKOUT], environment), 15, "s")
        turns_s = [[measure_wall_s(line, environment) for line in commands.values()] for _ in range(5)]
    warm_s = dict(zip(commands, np.median(turns_s, axis=0), strict=True))
    for name, wall_s in warm_s.items():
        report.print_value(f"  warm start: {name}", wall_s, "s")
    label = f"  warm start: excess over {RELEASE}"
    if RELEASE in warm_s:
        report.check_at_most(label, warm_s[CHECKOUT] - warm_s[RELEASE], 0.8, "s")
    else:
        report_missing_peer(report, label, RELEASE)


ROWS = {
    "memory": check_memory,
    "turnover": check_turnover,
    "million": check_million_entities,
    "million-combined": check_million_entities_mixed,
    "idle": check_idle_listener,
    "help": check_help,
    **{f"start-{name}": partial(check_start, command=command) for name, command in START_COMMANDS.items()},
}

if __name__ == "__main__":
    run_rows(ROWS)
