"""Measures the gateways. `thesis` as an argument adds the runs of the World Modeler thesis, which take minutes."""

import itertools
import os
import socket
import struct
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from forces import build_shell_fields, create_node, measure_frames_ms, run_size_sweep
from report import BenchmarkReport
from traffic import TrafficGenerator, send_datagrams

from disworld.node import Node
from disworld.protocol import DetonationPdu, FirePdu, encode
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.gateways.interpolation import Modeler
from disworld.systems.gateways.janus import JanusGateway, UtmGrid
from disworld.systems.gateways.janus import messages as janus
from disworld.systems.gateways.tracks import LiveTracks, RecordedTracks, TrackEntityMap, TrackReports
from disworld.systems.terrain import terrain_of

sys.path[:0] = [str(Path(__file__).parents[1] / directory) for directory in ("", "systems/gateways")]
from hills import CORNER_M, to_geodetic, write_hills  # noqa: E402
from thesis_scenarios import run_scenario  # noqa: E402

from support.commands import run_disworld  # noqa: E402
from support.ports import allocate_port  # noqa: E402

RATE = 30
TURRET = struct.pack(">4xIf4x", 4096 + 11, 0.5)
RUNS = {  # the number in Table 2: the scenario, how it is run, and the thesis's PDUs a second for each entity
    1: ("A", {"moving": False}, 0.197),
    2: ("A", {"moving": False, "turrets": True}, 0.640),
    3: ("A", {}, 3.033),
    4: ("A", {"threshold": 1}, 8.850),
    5: ("A", {"turrets": True}, 3.080),
    6: ("B", {"moving": False, "turrets": True}, 0.543),
    7: ("B", {"turrets": True}, 5.920),
    9: ("C", {"turrets": True}, 2.223),
    10: ("D", {"turrets": True}, 0.816),
}


def connect_gateway(node):
    gateway = JanusGateway(UtmGrid("10N"), terrain_of(node.settings), port=0)
    for system in gateway.systems:
        node.add(system, critical=True)
    return socket.create_connection(gateway.open_listener().address)


@contextmanager
def open_janus_link(hills, opening):
    """A node whose Janus has said GO, and a function that sends it more and reads what it has sent."""
    with create_node(RATE, terrain=hills) as node, connect_gateway(node) as link:
        link.setblocking(False)
        unsent = bytearray(janus.Handshake(*CORNER_M).encode() + opening + struct.pack(">4i", 4, 1001, 4, 1003))

        def exchange(data=b""):
            unsent.extend(data)
            with suppress(BlockingIOError):
                del unsent[: link.send(unsent)]
            received = 0
            with suppress(BlockingIOError):
                while data := link.recv(1 << 20):
                    received += len(data)
            return received

        yield node, exchange


def encode_circling_objects(count, kind, at_s):
    """Objects that drive in circles over the hills."""
    east, north, phase = np.random.default_rng(1).uniform(1, 10, (3, count))
    angle = phase + at_s / 50
    location = east + 1j * north + 0.5 * np.exp(1j * angle)
    fields = {"east_km": location.real, "north_km": location.imag, "heading_rad": angle + np.pi / 2, "speed_kmh": 36}
    fields |= {"type_index": 1} if kind is janus.GroundObject else {"time_min": at_s / 60}
    return kind.encode_many(count, index=np.arange(count), **fields)


def measure_objects(count, hills, shots=0):
    """Each is updated every 4 s. `shots` in each frame land a second later."""
    with open_janus_link(hills, encode_circling_objects(count, janus.GroundObject, 0)) as (node, exchange):
        start_time = []
        rng = np.random.default_rng(1)

        def send(frame):
            if len(node.world) and not start_time:
                start_time.append(frame)
            exchange()
            if start_time and (frames := frame - start_time[0]) % (4 * RATE) == 0:
                exchange(encode_circling_objects(count, janus.GroundUpdate, frames / RATE + 4))
            if start_time and shots:
                fields = dict(zip(("firer", "target"), rng.integers(count, size=(2, shots)), strict=True))
                fields |= {"munition_type": 1, "status": janus.ObjectStatus.ALIVE}
                for kind, after_s in ((janus.DirectFire, 0), (janus.Impact, 1)):
                    exchange(kind.encode_many(shots, time_min=(frames / RATE + after_s) / 60, **fields))

        times = measure_frames_ms(node, 4, 4, send)
        assert len(node.world) >= count
    return times


def measure_ghosts(count, hills):
    """Tanks with turrets, each updated every 5 s, and a tenth as many shots that do not concern Janus."""
    traffic = TrafficGenerator(count, period_s=5)
    locations = geodetic_to_ecef(*to_geodetic(*traffic.rng.uniform(2e4, 2e5, (2, count))))
    traffic.records["location_ecef_m"] = locations.T
    traffic.records["entity_type"] = bytes([1, 1, 0, 225, 1, 1, 3, 0])
    for name in ("velocity_mps", "acceleration_mps2"):
        traffic.records[name] /= 20
    with open_janus_link(hills, encode_circling_objects(10, janus.GroundObject, 0)) as (node, exchange):
        received = []
        numbers = itertools.count()

        def send(frame):
            states = traffic.build_datagrams(2 * frame) + traffic.build_datagrams(2 * frame + 1)
            bursts = [build_shell_fields(next(numbers), locations[:, row].tolist()) for row in range(len(states) // 10)]
            tanks = [pdu[:8] + b"\0\xa0" + pdu[10:19] + b"\1" + pdu[20:] + TURRET for pdu in states]
            send_datagrams(tanks + [encode(DetonationPdu(**fields)) for fields in bursts], node.transport.port)
            received.append(exchange(janus.JanusUpdatesSent().encode()))

        times = measure_frames_ms(node, 9, 4, send)
        assert sum(received[9 * RATE :]) >= count * janus.GroundUpdate.valid_sizes[1]
    return times


def build_reports(count, from_s, to_s):
    """Those of aircraft in a stretch of time, each of which reports every 10 s."""
    order = np.arange(round(from_s * count / 10), round(to_s * count / 10))
    step, track = np.divmod(order, count)
    lat = 30 + track % 317 / 20 + step / 99
    lon = track // 317 / 20 + step / 77
    id = np.array([f"T{number}" for number in track.tolist()], object)
    return TrackReports.from_columns(time_s=order * 10 / count, lat_deg=lat, lon_deg=lon, alt_m=9000.0 + step, id=id)


class Feed:
    ended = False
    reports = None

    def poll_reports(self, frame):
        return self.reports if len(self.reports.id) else None


def measure_tracks(count, live):
    with create_node(RATE) as node:
        modeler = Modeler(terrain_of(node.settings))
        feed = Feed()
        entity_map = TrackEntityMap(modeler, "aircraft", "neutral")
        node.add(
            LiveTracks(feed, entity_map, 120) if live else RecordedTracks(build_reports(count, 0, 30), entity_map, 120)
        )
        node.add(modeler)
        times = measure_frames_ms(
            node, 11, 3, lambda n: setattr(feed, "reports", build_reports(count, n / RATE, (n + 1) / RATE))
        )
        assert len(node.world) == count
    return times


def build_cases(hills):
    return {
        "Janus objects on hills, 30 Hz": lambda count: measure_objects(count, hills),
        "  which fire 300 rounds a second": lambda count: measure_objects(count, hills, shots=10),
        "tanks mirrored to Janus, 30 Hz": lambda count: measure_ghosts(count, hills),
        "tracks from a file, 30 Hz": lambda count: measure_tracks(count, live=False),
        "tracks from a feed, 30 Hz": lambda count: measure_tracks(count, live=True),
    }


def measure_shot_delays_s(shots=50):
    """From a Fire PDU leaving a UDP socket to the message arriving over TCP, with the node running in real time."""
    port = allocate_port()
    delays = []
    with Node(listen=f"127.0.0.1:{port}", to=f"127.0.0.1:{allocate_port()}") as node, connect_gateway(node) as link:
        opening = (
            janus.Handshake(*CORNER_M),
            janus.GroundObject(1, 1, 1, 1, 0, 0),
            janus.JanusObjectsSent(),
            janus.Go(),
        )
        link.sendall(b"".join(message.encode() for message in opening))
        node.run(0.2)
        link.recv(8)
        (tank,) = node.world
        reader = janus.JanusStreamReader()
        runner = threading.Thread(target=node.run)
        runner.start()
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as gun:
            for shot in range(shots):
                time.sleep(0.023)
                fire = FirePdu(exercise=1, version=7, timestamp=2 * shot, target_id=tank.id)
                start_time = time.perf_counter()
                gun.sendto(encode(fire), ("127.0.0.1", port))
                while janus.DirectFire not in [kind for kind, _ in reader.split_messages(link.recv(4096))]:
                    pass
                delays.append(time.perf_counter() - start_time)
        node.stop()
        runner.join()
    return delays


def measure_startup_s(path, heading, row, rows=1_000_000, tracks=2000):
    """The CPU time that the command takes to read shuffled rows, play its first frame and end."""
    rng = np.random.default_rng(1)
    steps = rows // tracks
    stamps = [datetime.fromtimestamp(1.7e9 + second, UTC).isoformat() for second in range(10 * steps)]
    with path.open("w") as file:
        file.write(heading)
        for number in rng.permutation(rows).tolist():
            track, step = divmod(number, steps)
            second = 10 * step + track % 10
            fields = (stamps[second], 1.7e9 + second, track, 40 + track / 200 + step / 999, step / 777, 9000 + step)
            file.write(row.format(*fields))
    start_time = sum(os.times()[2:4])
    run_disworld("gateway", "tracks", path, "--offline", "--duration", 0)
    return sum(os.times()[2:4]) - start_time


def run_thesis_scenarios(report, hills):
    for number, (scenario, options, theirs) in RUNS.items():
        for ground, terrain in (("flat", []), ("hills", [hills])):
            outcome = run_scenario(scenario, terrain=terrain, **options)
            title = f"run {number}, {scenario}, {ground}"
            label = f"{title}: PDUs a second for each entity (thesis {theirs})"
            if target := {1: 0.201, 3: 0.6}.get(number):
                report.check_at_most(label, outcome.pdus_per_entity_s, target)
            else:
                report.print_value(label, outcome.pdus_per_entity_s)
        report.check_at_most(
            f"{title}: farthest from the ground", outcome.max_clearance_m, options.get("threshold", 3), "m"
        )


def main():
    report = BenchmarkReport()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        hills = write_hills(directory / "hills.tif")
        if "thesis" in sys.argv[1:]:
            run_thesis_scenarios(report, hills)
        objects_ms, firing_ms, _, recorded_ms, live_ms = run_size_sweep(build_cases(hills))
        report.check_at_most("100,000 objects: firing, over not firing", firing_ms / objects_ms, 3, "times")
        report.check_at_most("100,000 tracks: a feed, over a file", live_ms / recorded_ms, 3, "times")
        report.check_at_most(
            "a DIS shot reaches the client: worst of 50", 1e3 * max(measure_shot_delays_s()), 100, "ms"
        )
        for title, heading, row in (
            ("CSV, ISO times", "time,id,lat,lon,alt\n", "{0},T{2},{3:.6f},{4:.6f},{5}\n"),
            ("JSON Lines", "", '{{"time":{1},"id":"T{2}","lat":{3:.6f},"lon":{4:.6f},"alt":{5}}}\n'),
        ):
            report.check_at_most(
                f"1,000,000 rows start playing: {title}", measure_startup_s(directory / "rows", heading, row), 5, "s"
            )
    report.exit_with_status()


if __name__ == "__main__":
    main()
