"""Times what users call, by size: from a program, from a plug-in, and through `listen`."""

import gc
import io
import os
import random
import resource
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from mixes import TURRET
from peers import RELEASE, build_workload_commands, compare_mean_times
from report import run_rows
from traffic import FRAME_RATE_HZ, TrafficGenerator
from workloads import measure_cpu_s

from disworld.components import EntityUpdated, State, Transport
from disworld.components.snapshot import iter_snapshot_json
from disworld.node import Node
from disworld.node.cli.console.lines import EntityLinePrinter, JsonLinePrinter
from disworld.node.cli.console.table import LiveTable
from disworld.protocol import CommentPdu, EntityStatePdu, FirePdu, SignalPdu, TransmitterPdu, encode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.capture.writer import build_file_header, build_packet_blocks
from disworld.systems import Phase, System

OTHERS = list(map(encode, (FirePdu(), SignalPdu(data=bytes(160)), TransmitterPdu(), CommentPdu.of("hi"))))
PLAIN = "the frame alone"
MIN_RELEASE_SPEEDUP = 3
# The most that each output of `listen` may add to a frame of 100,000 entities, in plain frames.
MAX_LISTEN_RATIOS = {"listen: piped lines, a frame": 1, "listen: the table, a frame": 1, "listen --json, a frame": 5}


def iter_mixed_frames(count):
    """The datagrams of each frame: nine algorithms, 500 senders, tanks, two versions, churn and other types."""
    traffic = TrafficGenerator(count, algorithms=range(1, 10), senders=min(count, 500))
    for frame in range(sys.maxsize):
        datagrams = []
        for pdu in traffic.build_datagrams(frame):
            if pdu[15] % 2:
                pdu = b"\6" + pdu[1:8] + b"\0\xd0" + pdu[10:19] + b"\4" + pdu[20:] + TURRET
            datagrams.append(
                pdu[:85] + b"\x80" + pdu[86:] if frame >= FRAME_RATE_HZ and random.random() < 0.01 else pdu
            )
            datagrams += random.choices(OTHERS, k=random.getrandbits(1))
        yield Datagrams.from_payloads(datagrams, [frame / FRAME_RATE_HZ] * len(datagrams))


class PreloadedTransport(Transport):
    def collect(self, now):
        yield self.datagrams


class CallbackSystem(System):
    phase = Phase.PRESENT
    call = None

    def process(self, frame):
        self.spent_ms = self.call and measure_cpu_ms(self.call, frame)


def measure_cpu_ms(call, *arguments):
    return 1e3 * measure_cpu_s(call, *arguments)


def read_columns(frame):
    columns = frame.world.columns()
    return columns.id, columns.lat_deg, columns.lon_deg, columns.heading_deg


def read_updated_latitudes(frame):
    return [event.entity[State].lat_deg for event in frame.events(EntityUpdated) if event.entity.alive]


def build_read_cases(node):
    """Each call, and whether it visits every entity."""
    sample_entities = random.choices(list(node.world), k=100)
    ids = [str(entity.id) for entity in sample_entities]
    location = sample_entities[0][State].location_ecef_m

    def look_up(frame):
        return [entity[State].lat_deg for entity in map(frame.world.get, ids) if entity]

    return {
        "columns: ids, positions and headings": (read_columns, True),
        "near, within 20 km": (lambda frame: frame.world.near(location, 20_000), False),
        "100 look-ups by id, reading a latitude": (look_up, False),
        "events(EntityUpdated)": (lambda frame: frame.events(EntityUpdated), False),
        "the same, reading each one's latitude": (read_updated_latitudes, False),
        "received(FirePdu)": (lambda frame: frame.received(FirePdu), False),
        "received(EntityStatePdu)": (lambda frame: frame.received(EntityStatePdu), False),
        "snapshot()": (lambda frame: frame.world.snapshot(), True),
        "what --snapshot writes": (lambda frame: sum(map(len, iter_snapshot_json(frame.world))), True),
        "stats()": (lambda frame: node.stats(), False),
    }


def measure_remote_calls(count):
    """Milliseconds, from a program and from a plug-in."""
    frames = iter_mixed_frames(count)
    transport = PreloadedTransport()
    node = Node(transport=transport)
    plugin = node.add(CallbackSystem())

    def step():
        transport.datagrams = next(frames)
        return measure_cpu_ms(node.step, node.frame.stats.frames / FRAME_RATE_HZ)

    for _ in range(FRAME_RATE_HZ):
        step()
    gc.collect()
    yield PLAIN, np.mean([step() for _ in range(FRAME_RATE_HZ // 2)]), None
    for name, (call, slow) in build_read_cases(node).items():
        outside = []
        inside = []
        for _ in range(1 if slow and count > 10_000 else 12):
            plugin.call = None
            step()
            outside.append(measure_cpu_ms(call, node.frame))
            plugin.call = call
            step()
            inside.append(plugin.spent_ms)
        yield name, np.mean(outside), np.mean(inside)
    os.environ["FORCE_COLOR"] = "1"  # for which the table is drawn as on a terminal
    with redirect_stdout(io.TextIOWrapper(Path(os.devnull).open("wb"))):
        shown = {
            "listen: piped lines": EntityLinePrinter(),
            "listen: the table": LiveTable(),
            "listen --json": JsonLinePrinter(),
        }
        for name, system in shown.items():
            system.start(node.frame)
            plugin.call = system.process
            step()
            spent_ms = np.mean([step() and plugin.spent_ms for _ in range(FRAME_RATE_HZ)])
            system.close(node.frame)
            yield f"{name}, a frame", spent_ms, None


def steer_entities(world):
    for _, (state,) in world.get_components(State)[:1000]:
        state.heading_deg += 1


def measure_local_calls(count):
    """Each with the frame that carries it out."""
    latitudes = np.linspace(-60, 60, count)
    calls = {
        "spawn_many": lambda world: world.spawn_many(count, lat_deg=latitudes, speed_mps=9, type="T-80"),
        "heading_deg += 1, for up to 1,000": steer_entities,
        "world.remove of all": lambda world: world.remove(world),
    }
    Node(offline=True).spawn(type="T-80")  # which loads the names
    program = Node(offline=True)
    host = Node(offline=True)
    plugin = host.add(CallbackSystem())
    for second, (name, call) in enumerate(calls.items()):
        outside_ms = measure_cpu_ms(call, program.world) + measure_cpu_ms(program.step, second)
        plugin.call = lambda frame, call=call: call(frame.world)
        yield f"{name}, and its frame", outside_ms, measure_cpu_ms(host.step, second)


def measure_commands(count):
    """Whole runs on two seconds of a capture, from start to exit."""
    with tempfile.TemporaryDirectory() as directory:
        with (capture := Path(directory, "in.pcapng")).open("wb") as file:
            file.write(build_file_header())
            for _, datagrams in zip(range(2 * FRAME_RATE_HZ), iter_mixed_frames(count), strict=False):
                file.write(build_packet_blocks(datagrams)[0] if datagrams.size else b"")
        for options in ("", " --json", " --snapshot end.json --stats stats.json"):
            command = [sys.executable, "-m", "disworld.node", "listen", "--from", capture, *options.split()]
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
            spent_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            yield (
                f"2 s through listen --from{options.replace(' end.json', '').replace(' stats.json', '')}",
                1e3 * spent_s,
                None,
            )


def measure_calls(report, count):
    random.seed(1)
    measures = [measure_remote_calls]
    if count <= 100_000:
        measures += [measure_local_calls, measure_commands]
    times_ms = {}
    for measure in measures:
        for name, program_ms, plugin_ms in measure(count):
            times_ms[name] = program_ms
            report.print_value(f"  {name}", program_ms, f"ms; {plugin_ms:,.2f} from a plug-in" if plugin_ms else "ms")
        gc.collect()
    if count == 100_000:
        for name, max_ratio in MAX_LISTEN_RATIOS.items():
            report.check_at_most(f"  {name}, in plain frames", times_ms[name] / times_ms[PLAIN], max_ratio)


def compare_with_release(report, workload, variant, count):
    commands = build_workload_commands(workload, variant, count)
    turn_count = 3 if count > 1000 else 20
    compare_mean_times(report, commands, turn_count, targets={RELEASE: MIN_RELEASE_SPEEDUP})


def build_rows():
    rows = {}
    for name, workload, variant in (
        ("read-remote", "serve_attribute_reader", "remote"),
        ("read-local", "serve_attribute_reader", "local"),
        ("spawn", "serve_spawner", "spawn"),
        ("remove", "serve_spawner", "remove"),
    ):
        for count in (1000, 100_000):
            rows[f"{name}-{count}"] = partial(compare_with_release, workload=workload, variant=variant, count=count)
    for count in (10, 1000, 100_000, 1_000_000):
        rows[f"calls-{count}"] = partial(measure_calls, count=count)
    return rows


if __name__ == "__main__":
    run_rows(build_rows())
