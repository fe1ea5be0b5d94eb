"""Local soldiers, aircraft and radios by number; 1,500 soldiers and 100 voices received; a pose's way to a peer."""

import io
import multiprocessing
import socket
import time

import numpy as np
from report import BenchmarkReport

from disworld.components import Autopilot, Controls, Properties
from disworld.components.radio import Radio
from disworld.components.soldier import RIFLEMAN, BodyPose, Gait, MotionLink, Soldier
from disworld.node import MemoryNetwork, Node
from disworld.node.audio.listening import WavRecorder
from disworld.protocol.body_motion import ANGLES
from disworld.systems.radio import Airwaves, Transmitters, radio_systems
from disworld.systems.soldier import Skeletons, soldier_systems

SOLDIERS = 1500
RADIOS = 100
SECONDS = 3
RATE = 60
HEAD_PITCH_INDEX = ANGLES.index(("head", "x"))


def allocate_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def iter_sent_frames(prepare):
    """The datagrams of each frame of a node."""
    network = MemoryNetwork()
    node = Node(transport=network.transport(), id="1:1")
    receiver = network.transport()
    prepare(node)
    for tick in range((SECONDS + 1) * RATE):
        node.step(tick / RATE)
        yield receiver.receive(np.inf).to_payloads()


def measure_cpu_percent(frames, prepare):
    """The CPU time of a node that takes these frames from a real socket, after a second to warm up, and its stats."""
    port = allocate_port()
    spent_s = 0.0
    with Node(listen=f"127.0.0.1:{port}") as node, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as out:
        after_each = prepare(node)
        for tick, datagrams in enumerate(frames):
            for datagram in datagrams:
                out.sendto(datagram, ("127.0.0.1", port))
            start_time = time.thread_time()
            node.step(tick / RATE)
            after_each()
            spent_s += (time.thread_time() - start_time) * (tick >= RATE)
        return 100 * spent_s / SECONDS, node.stats()


def iter_crowd_frames():
    """One runner's traffic under every number, with every other one a frame later."""

    def spawn_runner(node):
        node.spawn(Soldier(), Gait(ahead_mps=3), type=RIFLEMAN)
        for system in soldier_systems():
            node.add(system)

    earlier = []
    for datagrams in iter_sent_frames(spawn_runner):
        yield [
            pdu[:16] + number.to_bytes(2) + pdu[18:]
            for number in range(1, SOLDIERS + 1)
            for pdu in (earlier if number % 2 else datagrams)
        ]
        earlier = datagrams


def measure_remote_soldiers(report):
    rebuilt = []

    def prepare(node):
        skeletons = node.add(Skeletons())
        return lambda: rebuilt.append(skeletons.rebuild().from_motion.sum())

    fraction, stats = measure_cpu_percent(iter_crowd_frames(), prepare)
    report.check_at_most("1,500 soldiers at 30 Hz, all rebuilt in each of 60 frames a second", fraction, 100, "% CPU")
    report.print_value("  of which the Receiver, in each frame", stats["systems"]["Receiver"]["mean_ms"], "ms")
    report.check_at_least("  the fewest rebuilt from motion in a frame", min(rebuilt[RATE:]), SOLDIERS)
    report.check_at_most("  datagrams dropped", stats["dropped"], 0)


def measure_remote_radios(report):
    def spawn_talkers(node):
        node.add(Transmitters())
        for number in range(RADIOS):
            node.spawn(radio := Radio(30_000_000 + 25_000 * number))
            radio.say(np.random.default_rng(number).normal(0, 0.01, 8000 * (SECONDS + 1)))

    recorders = []

    def prepare(node):
        airwaves = node.add(Airwaves(monitored=None))
        recorders.append(node.add(WavRecorder(airwaves, io.BytesIO())))
        return lambda: None

    fraction, _ = measure_cpu_percent(list(iter_sent_frames(spawn_talkers)), prepare)
    report.check_at_most("100 radios decoded and mixed", fraction, 20, "% CPU")
    report.check_at_least("  transmissions heard", recorders[0].wav_writer.transmission_count, RADIOS)


def measure_frame_ms(count, spawn, systems):
    """The CPU time of a frame, with so many local entities."""
    node = Node(offline=True)
    for number in range(count):
        spawn(node, number)
    for system in systems:
        node.add(system)
    frames = RATE if count < 1000 else RATE // 4
    for tick in range(2 * frames):
        if tick == frames:
            start_time = time.process_time()
        node.step(tick / RATE)
    return 1e3 * (time.process_time() - start_time) / frames


def measure_local_entities(report):
    cessna = Properties.load()

    def spawn_soldier(node, number):
        gait = Gait(ahead_mps=number % 4 + 1, turn_dps=number % 7, stance=("standing", "prone")[number % 3 // 2])
        node.spawn(Soldier(), gait, type=RIFLEMAN, lat_deg=number / 1000)

    def spawn_aircraft(node, number):
        node.spawn(cessna, Controls(), Autopilot(500, 45, 90), lat_deg=number / 100, alt_m=400, speed_mps=45)

    def spawn_radio(node, number):
        """Nets of ten, with one talker each."""
        node.spawn(carried := Radio(30_000_000 + 25_000 * (number // 10)), lat_deg=number / 1000)
        if number % 10 == 0:
            carried.say(np.zeros(8000 * SECONDS))

    for name, spawn, systems in (
        ("soldiers who walk, run and crawl", spawn_soldier, soldier_systems),
        ("aircraft on autopilot", spawn_aircraft, list),
        ("radios, a tenth of them talking", spawn_radio, radio_systems),
    ):
        elapsed_ms = {count: measure_frame_ms(count, spawn, systems()) for count in (1, 10, 100, 1000)}
        print(f"local {name}, a frame:", "; ".join(f"{count:,} in {ms:.2f} ms" for count, ms in elapsed_ms.items()))
        report.check_at_most("  1,000, in frames of 100", elapsed_ms[1000] / elapsed_ms[100], 15)


def send_numbered_poses(port, results):
    """Sets a new pose 30 times a second, whose angle is its number."""
    with Node(to=f"127.0.0.1:{port}", listen=f"127.0.0.1:{allocate_port()}") as node:
        node.spawn(soldier := Soldier(), MotionLink(threshold_deg=0), type=RIFLEMAN)
        for system in soldier_systems():
            node.add(system)
        set_at = {}
        for frame in node.frames(1 + SECONDS * 2):
            if (number := int(frame.now * 30 + 1e-6)) > 30 and number not in set_at:
                set_at[number] = time.monotonic()
                soldier.pose = BodyPose.of(head=(number / 10, 0, 0))
    results.put(set_at)


def measure_pose_latency(report):
    context = multiprocessing.get_context("spawn")
    port = allocate_port()
    seen_at = {}
    results = context.Queue()
    sender = context.Process(target=send_numbered_poses, args=(port, results))
    with Node(listen=f"127.0.0.1:{port}") as node:
        skeletons = node.add(Skeletons())
        sender.start()
        for frame in node.frames(60):
            for motion in filter(None, map(skeletons.reported, frame.world)):
                seen_at.setdefault(round(np.degrees(motion.angles_rad[HEAD_PITCH_INDEX]) * 10), time.monotonic())
            if seen_at and not len(frame.world):
                break
    set_at = results.get(timeout=10)
    sender.join()
    delays_ms = [1000 * (seen_at[number] - at) for number, at in set_at.items() if number in seen_at]
    report.print_value(
        "a pose, from being set to being read in another process: the median", np.median(delays_ms), "ms"
    )
    report.check_at_most("  the 95th percentile", np.percentile(delays_ms, 95), 33, "ms")
    report.check_at_least("  poses that were read", 100 * len(delays_ms) / len(set_at), 90, "%")


if __name__ == "__main__":
    report = BenchmarkReport()
    for measure in (measure_local_entities, measure_remote_soldiers, measure_remote_radios, measure_pose_latency):
        measure(report)
    report.exit_with_status()
