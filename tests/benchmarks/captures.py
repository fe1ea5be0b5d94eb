"""What each feature costs, by size; export, check and dump against tshark; recording under load; a replay's timing.

Usage: python tests/benchmarks/captures.py [export] [files] [cut] [pipe] [record] [replay] [sweep] [options: see --help]
"""

import argparse
import os
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from mixes import ENGAGEMENT_CAPTURE, OTHER_PDUS, add_deactivations, add_tank_parts, mix_versions
from report import BenchmarkReport
from traffic import TrafficGenerator

from disworld.components import Settings, Transport
from disworld.node.check import check_capture
from disworld.node.cli.console.lines import format_json_lines
from disworld.node.cli.json_sender import send_json
from disworld.node.export import Source, export
from disworld.node.recording import CaptureRecorder
from disworld.node.replay import Playback, Player
from disworld.node.replay.capture_index import CaptureIndex
from disworld.protocol import PduTypes
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.bulk.rewriter import extrapolate_states
from disworld.protocol.bulk.states import ENTITY_STATE_DTYPE, EntityStates
from disworld.protocol.capture import read_batches, read_entity_states, read_pdus
from disworld.protocol.capture.writer import build_file_header, build_packet_blocks
from disworld.protocol.filters import Filter
from disworld.protocol.timestamps import to_timestamp
from support.captures import EPOCH, FIGHTER, pack_entity_state
from support.commands import DISWORLD_COMMAND, run_disworld, start_command, terminate_command
from support.ports import allocate_port

UDP_SEGMENT = 103
SEGMENTS = 50  # Linux cuts one send into so many datagrams, which leaves the cores to the recorder
WIRE_FIELDS = [
    *("frame.time_epoch", "dis.exer_id", "dis.entity_id_site", "dis.entity_id_application", "dis.entity_id_entity"),
    *("dis.entity_marking", "dis.force_id", "dis.entityKind", "dis.entityDomain", "dis.country", "dis.appearance"),
    *("dis.category.land", "dis.subcategory", "dis.specific", "dis.extra"),
    *(f"dis.entity_{vector}.{axis}" for vector in ("location", "linear_velocity") for axis in "xyz"),
    *(f"dis.entity_orientation.{angle}" for angle in ("psi", "theta", "phi")),
]


def write_exercise(path, pdus, entities=10_000, rate=None, *, mixed=False):
    """Entities that keep to their dead reckoning, sent in turn: each once a second, unless `rate` is all their PDUs'.

    `mixed` has nine algorithms, 500 senders, and all that `receive` does to its traffic at once.
    """
    fleet = TrafficGenerator(entities, **({"algorithms": range(1, 10), "senders": 500} if mixed else {})).records
    fleet["acceleration_mps2"] = 0
    fleet["force"] = 1 + np.arange(entities) % 3
    fleet["velocity_mps"] /= 20
    fleet["entity_type"] = struct.pack(">BBHBBBB", *FIGHTER)  # a listed type, so that its name is looked up
    fleet["marking"] = [b"\1E%-10d" % number for number in range(entities)]
    random.seed(1)
    with path.open("wb") as file:
        file.write(build_file_header())
        for first in range(0, pdus, 10_000):
            numbers = np.arange(first, min(first + 10_000, pdus))
            times = numbers / (rate or entities)
            states = EntityStates(fleet.take(numbers % entities), np.full(len(numbers), b"", object), times)
            states = extrapolate_states(states, times, times)
            states.records["timestamp"] = list(map(to_timestamp, times))
            payloads = states.to_datagrams().to_payloads()
            if mixed:
                payloads = add_tank_parts(add_deactivations(mix_versions(payloads)))
                others = iter(random.choices(OTHER_PDUS, k=len(payloads)))
                payloads = [pdu + next(others) if number % 2 else pdu for number, pdu in enumerate(payloads)]
            metadata = build_metadata(("192.0.2.1", 4000), ("192.0.2.255", 3000), len(payloads))
            file.write(build_packet_blocks(Datagrams.from_payloads(payloads, EPOCH + times, metadata))[0])
    return path


def write_multiplied(path, pdus):
    """Copies of a real engagement at once, each in an exercise or at a site of its own."""
    real = Datagrams.join(list(read_batches(ENGAGEMENT_CAPTURE)))
    copies = pdus // real.size
    payloads = []
    for pdu in real.to_payloads():
        payloads += [pdu[:1] + bytes([1 + n % 250]) + pdu[2:12] + bytes([n // 250]) + pdu[13:] for n in range(copies)]
    batch = Datagrams.from_payloads(payloads, real.times.repeat(copies), real.get_metadata().repeat(copies))
    path.write_bytes(build_file_header() + build_packet_blocks(batch)[0])
    return path


def build_jobs(path, directory, duration_s):
    """Each feature as its Python call, which is all that its command adds to starting Python."""

    def make_export_job(suffix, pdu_filter=None, **options):
        return lambda: export(Source(path, pdu_filter, **options), directory / f"out.{suffix}", overwrite=True)

    def make_replay_job(**options):
        return lambda: Player(path, Transport(), Playback(**options)).run()

    def make_dump_job(**options):
        return lambda: [len(format_json_lines(batch, PduTypes(), **options)[0]) for batch in read_batches(path)]

    def dump_and_send():
        with (lines := directory / "out.jsonl").open("wb") as file:
            file.writelines(format_json_lines(batch, PduTypes())[0] for batch in read_batches(path))
        send_json(str(lines), Transport(), Settings(), version=None, pace=1)  # offline, which keeps no pace

    def record_capture():
        with closing(CaptureRecorder(directory / "copy.pcapng", overwrite=True)) as recorder:
            for batch in read_batches(path):
                recorder.add_datagrams(batch)

    return {
        "read_batches": lambda: deque(read_batches(path), 0),
        "read_entity_states": lambda: deque(read_entity_states(path), 0),
        "read_pdus": lambda: deque(read_pdus(path), 0),
        "record": record_capture,
        "dump": make_dump_job(),
        "dump --times": make_dump_job(with_metadata=True),
        "dump, then send": dump_and_send,
        "check": lambda: check_capture(path),
        "export CSV": make_export_job("csv"),
        "export CSV --force": make_export_job("csv", Filter.of(force=1)),
        "export CSV --every 5": make_export_job("csv", every_s=min(5, duration_s)),
        "export CSV --pdu, all types": make_export_job("csv", Filter.of(pdu=range(1, 73))),
        "export Parquet": make_export_job("parquet"),
        "export GeoJSON": make_export_job("geojson"),
        "export KML": make_export_job("kml"),
        "export ACMI": make_export_job("acmi"),
        "replay": make_replay_job(),
        "replay --speed 4": make_replay_job(speed=4),
        "replay --speed 0.5": make_replay_job(speed=0.5),
        "replay --start": make_replay_job(start_s=0.9 * duration_s),
        "view: opening": lambda: CaptureIndex(path).close(),
    }


def run_sweep(report, directory, arguments):
    """Microseconds of CPU for each PDU of the file."""
    captures = {}
    for count, mixed in product(arguments.entities, (False, True)):
        name = f"{count:,}" + " mixed" * mixed
        captures[name] = write_exercise(
            directory / name, max(2 * count, min(20 * count, 20_000), 5000), count, mixed=mixed
        )
    if ENGAGEMENT_CAPTURE.exists():
        captures["VR-Forces"] = write_multiplied(directory / "real", 20_000)
    table = defaultdict(list)
    for path in captures.values():
        summary = check_capture(path).summary
        for name, job in build_jobs(path, directory, summary.duration_s).items():
            if re.search(arguments.only, name):
                start_time = time.process_time()
                job()
                table[name].append(1e6 * (time.process_time() - start_time) / summary.pdus)
    print(f"{'µs of CPU a PDU; entities:':<28}", *(f"{name:>14}" for name in captures))
    for name, row in table.items():
        print(f"{name:<28}", *(f"{cost:>14.2f}" for cost in row), flush=True)


def measure_command(*command):
    """CPU seconds, and the most memory in MB."""
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare_with_tshark(report, directory, arguments):
    capture = write_exercise(directory / "large.pcapng", arguments.pdus)
    tshark = ("tshark", "-n", "-r", capture, "-T")
    fields_s, _ = measure_command(*tshark, "fields", *(word for field in WIRE_FIELDS for word in ("-e", field)))
    report.print_value(f"tshark -T fields on {arguments.pdus:,} PDUs", fields_s, "s of CPU")
    ek_s, _ = measure_command(*tshark, "ek")
    report.print_value("tshark -T ek", ek_s, "s of CPU")
    for name, command, rival, rival_s in (
        ("export to CSV", ("export", capture, directory / "large.csv"), "fields", fields_s),
        ("check", ("check", capture), "fields", fields_s),
        ("dump", ("dump", capture), "ek", ek_s),
    ):
        seconds, megabytes = measure_command(*DISWORLD_COMMAND, *command)
        report.print_value(name, seconds, "s of CPU")
        report.check_at_least(f"{name}, against tshark -T {rival}", rival_s / seconds, 5, "times")
        report.check_at_most(f"{name}, memory", megabytes, 300, "MB")


def compare_editing_with_tshark(report, directory, arguments):
    capture = write_exercise(directory / "whole.pcapng", arguments.pdus)
    expected = directory / "tshark.pcapng"
    output = directory / "cut.pcapng"
    tshark_s, _ = measure_command("tshark", "-n", "-r", capture, "-Y", "dis.force_id == 2", "-w", expected)
    report.print_value(f"tshark -Y -w on {arguments.pdus:,} PDUs", tshark_s, "s of CPU")
    seconds, megabytes = measure_command(*DISWORLD_COMMAND, "cut", capture, output, "--force", "opposing")
    report.print_value("cut --force", seconds, "s of CPU")
    report.check_at_least("cut --force, against tshark -Y -w", tshark_s / seconds, 10, "times")
    report.check_at_most("cut --force, memory", megabytes, 300, "MB")

    delayed = directory / "delayed.pcapng"
    merged = directory / "merged.pcapng"
    measure_command("editcap", "-t", "3600.25", capture, delayed)
    seconds, megabytes = measure_command(*DISWORLD_COMMAND, "merge", capture, delayed, "--output", merged)
    report.print_value("merge with a copy whose clock is an hour ahead", seconds, "s of CPU")
    report.check_at_most("merge, memory", megabytes, 300, "MB")
    expected_count, cut_count, merged_count = (
        sum(batch.size for batch in read_batches(path)) for path in (expected, output, merged)
    )
    report.check_at_most("cut --force, PDUs more or fewer than tshark's", abs(cut_count - expected_count), 0)
    report.check_at_most("merge, PDUs more or fewer than were sent", abs(merged_count - arguments.pdus), 0)


def compare_export_wall_time(report, directory, arguments, pdu_count=300_000):
    """The best of three alternating runs of each whole process, so start-up is included."""
    capture = write_exercise(directory / "medium.pcapng", pdu_count)
    output_path = directory / "medium.csv"
    commands = {
        "tshark -T fields": ("tshark", "-n", "-r", capture, "-T", "fields", *(f"-e{field}" for field in WIRE_FIELDS)),
        "export to CSV": (*DISWORLD_COMMAND, "export", capture, output_path),
    }
    durations_s = defaultdict(list)
    for _, (name, command) in product(range(3), commands.items()):
        output_path.unlink(missing_ok=True)
        start_time = time.perf_counter()
        measure_command(*command)
        durations_s[name].append(time.perf_counter() - start_time)
    for name in commands:
        report.print_value(f"{name} on {pdu_count:,} PDUs", min(durations_s[name]), "s of wall time")
    tshark_s, export_s = map(min, durations_s.values())
    report.check_at_least("export to CSV, against tshark -T fields, by wall time", tshark_s / export_s, 5, "times")


def measure_dump_and_send(report, directory, arguments):
    """`dump FILE | send -` to a bound socket, in CPU time of both processes, with their start-up."""
    capture = write_exercise(directory / "piped.pcapng", arguments.pdus)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        send_options = ("--to", f"127.0.0.1:{receiver.getsockname()[1]}", "--pace", "1e6")
        before = os.times()
        with subprocess.Popen([*DISWORLD_COMMAND, "dump", capture], stdout=subprocess.PIPE) as dump:
            send_command = [*DISWORLD_COMMAND, "send", "-", *send_options]
            result = subprocess.run(send_command, stdin=dump.stdout, capture_output=True, text=True, check=True)
        cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    sent_count = int(re.search(r"PDUs sent: (\d+)", result.stderr)[1])
    report.check_at_most("dump | send: PDUs not sent", arguments.pdus - sent_count, 0)
    report.check_at_most("dump | send: CPU time a PDU", 1e6 * cpu_s / arguments.pdus, 20, "µs")


def measure_recording(report, directory, arguments, rate=100_000):
    port = allocate_port()
    path = directory / "flood.pcapng"
    burst = b"".join(pack_entity_state(number + 1) for number in range(SEGMENTS))
    with (
        start_command("record", path, "--listen", f"127.0.0.1:{port}") as recorder,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
    ):
        sender.connect(("127.0.0.1", port))
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, ENTITY_STATE_DTYPE.itemsize)
        time.sleep(0.5)
        start_time = time.monotonic()
        sent = 0
        for tick in range(arguments.seconds * 1000):
            time.sleep(max(0, start_time + tick / 1000 - time.monotonic()))
            sent += sum(sender.send(burst) for _ in range(rate // 1000 // SEGMENTS)) // ENTITY_STATE_DTYPE.itemsize
        elapsed_s = time.monotonic() - start_time
        time.sleep(0.5)
        before = os.times()
        terminate_command(recorder)
        cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    report.check_at_least(f"record: PDUs a second sent for {arguments.seconds} s", sent / elapsed_s, 0.99 * rate)
    report.check_at_most("record: PDUs lost", sent - sum(batch.size for batch in read_batches(path)), 0)
    report.print_value("record: share of one core", 100 * cpu_s / elapsed_s, "%")


def measure_replay_timing(report, directory, arguments, rate=1000):
    capture = write_exercise(directory / "steady.pcapng", rate * arguments.seconds, rate=rate)
    port = allocate_port()
    path = directory / "heard.pcapng"
    with start_command("record", path, "--listen", f"127.0.0.1:{port}") as recorder:
        run_disworld("replay", capture, "--to", f"127.0.0.1:{port}")
        terminate_command(recorder)
    arrivals = np.concatenate([batch.times for batch in read_batches(path)])  # as the kernel stamped them
    report.check_at_most("replay: PDUs lost", rate * arguments.seconds - len(arrivals), 0)
    errors_ms = 1e3 * (arrivals - np.arange(len(arrivals)) / rate)
    errors_ms = np.abs(errors_ms - np.median(errors_ms))
    report.check_at_least("replay at 1,000 PDUs a second: within 2 ms", 100 * (errors_ms <= 2).mean(), 99, "%")


if __name__ == "__main__":
    # The sweep comes last, since a child's peak memory counts what its parent had.
    parts = {
        "export": compare_export_wall_time,
        "files": compare_with_tshark,
        "cut": compare_editing_with_tshark,
        "pipe": measure_dump_and_send,
        "record": measure_recording,
        "replay": measure_replay_timing,
        "sweep": run_sweep,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--pdus", type=int, default=1_000_000)
    parser.add_argument("--entities", type=int, nargs="+", default=[10, 1000, 100_000], help="for the sweep")
    parser.add_argument("--only", default="", help="a pattern for the rows of the sweep")
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    report = BenchmarkReport()
    with tempfile.TemporaryDirectory() as directory:
        for name in sorted(arguments.parts or parts, key=list(parts).index):
            parts[name](report, Path(directory), arguments)
    report.exit_with_status()
