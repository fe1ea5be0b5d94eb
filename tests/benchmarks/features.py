"""Times the tools and the geometry, appearance and table calls at 10, 1,000 and 100,000 entities, by each interface.

The `commands-` rows are whole processes, start-up included, on a capture or a track file with three reports of each
entity. The `python-` rows do the same work in this process. The `calls-` rows time each call from a program and from a
plug-in.
"""

import csv
import io
import random
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from interfaces import CallbackSystem, PreloadedTransport, iter_mixed_frames, measure_cpu_ms
from report import run_rows
from traffic import FRAME_RATE_HZ

from disworld.components import EntityInfo, Force, State
from disworld.node import MemoryNetwork, Node
from disworld.node.export import read_table
from disworld.node.report import read_report, write_html
from disworld.node.testing import Probe
from disworld.protocol import CommentPdu
from disworld.protocol.capture.writer import build_file_header, build_packet_blocks

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.ports import allocate_port

ENTITY_COUNTS = (10, 1000, 100_000)
REPORT_COUNT = 3
MAX_CALLED_ENTITIES = 1000  # for calls that take one entity at a time
COMMANDS = (
    "cut in.pcapng cut.pcapng --force friendly",
    "merge in.pcapng in.pcapng --output merged.pcapng",
    "report in.pcapng",
    "report in.pcapng --json",
    "report in.pcapng --html out.html",
    "export in.pcapng out.csv",
    "export in.pcapng out.parquet",
    "export in.pcapng out.geojson",
    "export in.pcapng out.kml",
    "export in.pcapng out.acmi",
    "check in.pcapng",
    "gateway tracks tracks.csv --offline --duration 2",
    "serve --from in.pcapng --duration 2 --cot udp://127.0.0.1:{port}",
)


@contextmanager
def create_input_directory(count):
    """Yield a directory that has in.pcapng and tracks.csv."""
    random.seed(1)
    with tempfile.TemporaryDirectory() as directory:
        with Path(directory, "in.pcapng").open("wb") as file:
            file.write(build_file_header())
            for datagrams in islice(iter_mixed_frames(count), REPORT_COUNT * FRAME_RATE_HZ):
                file.write(build_packet_blocks(datagrams)[0] if datagrams.size else b"")
        with Path(directory, "tracks.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["time", "id", "lat", "lon", "alt_m"])
            for time_s in range(REPORT_COUNT):
                writer.writerows((time_s, f"T{i}", 40 + i * 1e-4, time_s * 1e-3, 3000) for i in range(count))
        yield Path(directory)


def measure_commands(report, count):
    with create_input_directory(count) as directory:
        for template in COMMANDS:
            command = [sys.executable, "-m", "disworld.node", *template.format(port=allocate_port()).split()]
            before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            result = subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            if result.returncode and not template.startswith("check"):  # which finds faults in this traffic
                sys.exit(result.stderr.decode())
            spent_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
            report.print_value(f"  {template.partition(' udp')[0]}", spent_s, "s")


def measure_python_tools(report, count):
    with create_input_directory(count) as directory:
        capture = directory / "in.pcapng"
        calls = {
            "read_table": lambda: read_table(capture),
            "read_table of Fire PDUs": lambda: read_table(capture, pdu="fire"),
            "read_report": lambda: read_report(capture),
            "read_report and write_html": lambda: write_html(read_report(capture), io.BytesIO()),
        }
        for name, call in calls.items():
            report.print_value(f"  {name}", min(measure_cpu_ms(call) for _ in range(2)), "ms")

    network = MemoryNetwork()
    with Probe(transport=network.transport()) as probe, Node(transport=network.transport(), id="9:9") as peer:
        peer.spawn_many(count - 1, lat_deg=np.linspace(-60, 60, count - 1))
        peer.spawn(marking="LAST")
        peer.send(CommentPdu.of("done"))
        peer.step(0)
        calls = {
            "Probe.expect_entity, by marking": lambda: probe.expect_entity(marking="LAST", timeout_s=60),
            "Probe.expect_pdu, of another type": lambda: probe.expect_pdu(CommentPdu, timeout_s=60),
            "Probe.build_check_report": probe.build_check_report,
        }
        for name, call in calls.items():
            report.print_value(f"  {name}", measure_cpu_ms(call), "ms")


def build_calls(world, count):
    """Each call by name. Those for one entity visit up to `MAX_CALLED_ENTITIES`."""
    observer = world.spawn(lat_deg=40, lon_deg=-84, alt_m=3000)
    local_count = min(count, MAX_CALLED_ENTITIES)
    aircraft = list(world.spawn_many(local_count, type="1.2.225.1.3.0.0", lat_deg=np.linspace(30, 50, local_count)))

    def call_each(function):
        return lambda frame: [function(entity, frame.stats.frames % 2) for entity in aircraft]

    return {
        "select by force": lambda _: world.select(force=Force.FRIENDLY).lat_deg,
        "select by type and area": lambda _: world.select(type="1.2", area="40,-84,100000").lat_deg,
        "compute_relative of all": lambda _: world.select().compute_relative(observer).range_m,
        "set_appearance, each": call_each(
            lambda entity, on: entity[EntityInfo].set_appearance(afterburner_on=bool(on))
        ),
        "get_appearance, each": call_each(lambda entity, _: entity[EntityInfo].get_appearance()),
        "set_part, each": call_each(lambda entity, on: entity[State].set_part("landing gear", position=on)),
        "get_part, each": call_each(lambda entity, _: entity[State].get_part("landing gear")),
        "set velocity_ned_mps, each": call_each(lambda entity, on: entity[State].set(velocity_ned_mps=(on, 200, 0))),
    }


def measure_calls(report, count):
    random.seed(1)
    frames = iter_mixed_frames(count)
    transport = PreloadedTransport()
    with Node(transport=transport) as node:
        plugin = node.add(CallbackSystem())

        def step(call=None):
            plugin.call = call
            transport.datagrams = next(frames)
            return measure_cpu_ms(node.step, node.frame.stats.frames / FRAME_RATE_HZ)

        for _ in range(FRAME_RATE_HZ):
            step()
        for name, call in build_calls(node.world, count).items():
            program_ms = []
            plugin_ms = []
            frame_ms = []
            for _ in range(7):
                program_ms.append(measure_cpu_ms(call, node.frame))
                frame_ms.append(step())
                step(call)
                plugin_ms.append(plugin.spent_ms)
                step()
            note = f"ms; {np.median(plugin_ms):,.2f} from a plug-in; the next frame takes {np.median(frame_ms):,.2f}"
            report.print_value(f"  {name}", np.median(program_ms), note)


if __name__ == "__main__":
    measures = {"calls": measure_calls, "python": measure_python_tools, "commands": measure_commands}
    run_rows(
        {
            f"{name}-{count}": partial(measure, count=count)
            for name, measure in measures.items()
            for count in ENTITY_COUNTS
        }
    )
