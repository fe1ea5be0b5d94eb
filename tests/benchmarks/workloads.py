"""The Python workers of peers.py: `workloads.py FUNCTION ARGUMENT...` runs one of the `serve_` functions.

The release's interpreter runs this file too, so it uses only the names in tests/released_names.toml.
"""

import itertools
import json
import math
import socket
import sys
import time
from contextlib import contextmanager

import numpy as np

from disworld.components import EntityInfo, State
from disworld.node import MemoryNetwork, Node
from disworld.protocol import Pdu
from disworld.systems import System

FRAME_RATE_HZ = 60
ANNOUNCEMENT_FRAME_COUNT = 2 * FRAME_RATE_HZ  # until every new local entity has sent its first Entity State


def write_reply(**fields):
    print(json.dumps(fields), flush=True)


def measure_cpu_s(function, *arguments):
    start_s = time.process_time()
    function(*arguments)
    return time.process_time() - start_s


def serve_turns(measure_turn):
    """Answer each request with the list of CPU times that `measure_turn` returns."""
    write_reply()
    for _ in sys.stdin:
        write_reply(samples_s=measure_turn())


def serve_frames(run_frame, get_counts):
    """Answer each request, which is a time, with the CPU time of `run_frame` and the results of `get_counts`."""
    write_reply()
    for request in sys.stdin:
        cpu_s = measure_cpu_s(run_frame, float(request))
        entity_count, datagram_count = get_counts()
        write_reply(cpu_s=cpu_s, entity_count=entity_count, datagram_count=datagram_count)


class PduReader(System):
    def process(self, frame):
        frame.received(Pdu)


def serve_receiver(read_mode, port):
    """Receive on `port`. In every frame also read the "headings" or the "pdus" if `read_mode` says so."""
    with Node(listen=f"127.0.0.1:{port}") as node:
        if read_mode == "pdus":
            node.add(PduReader())

        def step_and_read_headings(now):
            node.step(now)
            return node.world.columns().heading_deg

        def get_counts():
            stats = node.stats()
            assert not stats["rejected"], stats
            return stats["entities"], stats["datagrams_in"]

        serve_frames(step_and_read_headings if read_mode == "headings" else node.step, get_counts)


def serve_opendis_receiver(port):
    from baseline import BaselineReceiver  # not at the top, because the release need not have opendis

    receiver = BaselineReceiver(port)
    serve_frames(receiver.step, lambda: (len(receiver.tracks), receiver.datagram_count))


@contextmanager
def open_publisher():
    """Yield a node that sends to a loopback socket, which is never read."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        with Node(listen="127.0.0.1:0", to=f"127.0.0.1:{sink.getsockname()[1]}") as node:
            yield node


def compute_pose(now):
    """Return the pose at `now` of an aircraft in a climbing turn, at 100 m/s on a radius of 2 km."""
    turn_rad = 0.05 * now
    return {
        "lat_deg": 39.83 + 0.018 * math.sin(turn_rad),
        "lon_deg": -84.05 - 0.0234 * math.cos(turn_rad),
        "alt_m": 900 + 2 * now,
        "heading_deg": math.degrees(turn_rad) % 360,
        "pitch_deg": 2 + math.sin(0.3 * now),
        "roll_deg": 27 + 5 * math.sin(0.5 * now),
    }


def serve_poses(process_pose, turn_frame_count=300):
    """Call `process_pose(now, pose)` for consecutive frames. The sample of a turn is its mean time for a call."""
    frame_indices = itertools.count()

    def measure_turn():
        times_s = [index / FRAME_RATE_HZ for index in itertools.islice(frame_indices, turn_frame_count)]
        poses = [compute_pose(now) for now in times_s]
        return [measure_cpu_s(list, map(process_pose, times_s, poses)) / turn_frame_count]

    measure_turn()
    serve_turns(measure_turn)


def serve_pose_publisher():
    with open_publisher() as node:
        entity = node.spawn(**compute_pose(0))

        def publish_pose(now, pose):
            entity[State].set(**pose)
            node.step(now)
            return entity[State].lat_deg, entity[State].heading_deg

        serve_poses(publish_pose)


def serve_opendis_publisher():
    from baseline import BaselineSender  # not at the top, because the release need not have opendis

    sender = BaselineSender()
    serve_poses(lambda now, pose: sender.serialize_pose(**pose))


def spawn_moving_entities(node, count):
    """Spawn `count` entities on random steady courses, and return them with their latitudes and longitudes."""
    rng = np.random.default_rng(1)
    lat_deg, lon_deg, heading_deg, speed_mps = rng.uniform((-70, -180, 0, 5), (70, 180, 360, 300), (count, 4)).T
    entities = node.spawn_many(
        count, lat_deg=lat_deg, lon_deg=lon_deg, alt_m=900, heading_deg=heading_deg, speed_mps=speed_mps
    )
    return entities, lat_deg, lon_deg


def serve_publisher(set_mode, count, turn_frame_count):
    """Publish `count` entities. `set_mode` is "steady" for no sets, or "arrays" or "each" for sets in every frame."""
    with open_publisher() as node:
        entities, start_lat_deg, lon_deg = spawn_moving_entities(node, count)
        frame_indices = itertools.count()

        def run_frame():
            now = next(frame_indices) / FRAME_RATE_HZ
            if set_mode == "arrays":
                node.world.local.set(lat_deg=start_lat_deg + 1e-4 * now, lon_deg=lon_deg, heading_deg=0)
            elif set_mode == "each":
                for entity, lat, lon in zip(entities, start_lat_deg.tolist(), lon_deg.tolist(), strict=True):
                    entity[State].set(lat_deg=lat + 1e-4 * now, lon_deg=lon, heading_deg=0)
            node.step(now)

        for _ in range(ANNOUNCEMENT_FRAME_COUNT):
            run_frame()
        assert node.stats()["pdus_out"] >= count
        serve_turns(lambda: [measure_cpu_s(run_frame) for _ in range(turn_frame_count)])


def read_attributes(node):
    for _, (state, info) in node.get_components(State, EntityInfo):
        _ = info.id, info.marking, state.lat_deg, state.lon_deg


def serve_attribute_reader(table_name, count):
    """After each frame, read four attributes of `count` moving entities, which are "local" or "remote"."""
    network = MemoryNetwork()
    with Node(transport=network.transport()) as publisher, Node(transport=network.transport()) as receiver:
        spawn_moving_entities(publisher, count)
        reader = publisher if table_name == "local" else receiver
        frame_indices = itertools.count()

        def run_frame():
            now = next(frame_indices) / FRAME_RATE_HZ
            publisher.step(now)
            receiver.step(now)

        def measure_turn():
            run_frame()
            return [measure_cpu_s(read_attributes, reader)]

        for _ in range(ANNOUNCEMENT_FRAME_COUNT):
            run_frame()
        assert len(reader.world) == count
        read_attributes(reader)  # the first call creates the component objects
        serve_turns(measure_turn)


def serve_spawner(timed_call, count):
    """Spawn `count` entities one by one and remove them. Time the `timed_call`, "spawn" or "remove", with its frame."""
    latitudes_deg = np.linspace(-60, 60, count).tolist()
    with Node(offline=True) as node:
        frame_times_s = itertools.count()

        def spawn_entities():
            for lat_deg in latitudes_deg:
                node.spawn(lat_deg=lat_deg, speed_mps=9, type="T-80")
            node.step(next(frame_times_s))

        def remove_entities():
            for entity in list(node.world):
                entity.remove()
            node.step(next(frame_times_s))

        def measure_turn():
            times_s = {"spawn": measure_cpu_s(spawn_entities), "remove": measure_cpu_s(remove_entities)}
            return [times_s[timed_call]]

        measure_turn()
        serve_turns(measure_turn)


class TurnTimer(System):
    """A plug-in that makes a command a worker. A turn is one second, and its sample is the mean time of a frame."""

    def __init__(self):
        self._frame_count = 0
        self._turn_start_s = 0.0

    def process(self, frame):
        if self._frame_count % FRAME_RATE_HZ == 0:
            if self._frame_count == 0:
                write_reply()
            else:
                write_reply(samples_s=[(time.process_time() - self._turn_start_s) / FRAME_RATE_HZ])
            sys.stdin.readline()
            self._turn_start_s = time.process_time()
        self._frame_count += 1


if __name__ == "__main__":
    globals()[sys.argv[1]](*(int(argument) if argument.isdigit() else argument for argument in sys.argv[2:]))
