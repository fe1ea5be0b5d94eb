"""The CPU time of the relay, the filters and the transports for a PDU, by size; then losses through the command."""

import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from report import BenchmarkReport
from traffic import TrafficGenerator, send_datagrams

from disworld.components import Settings, Transport
from disworld.node import Node
from disworld.node.filtering import apply_filter
from disworld.node.relay.relay import Relay
from disworld.node.transports import open_transport
from disworld.protocol import ArticulatedPart, PduTypes, encode_variable_parameters
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.capture import read_datagrams
from disworld.protocol.filters import Filter, Sieve
from disworld.systems.sender import bundle_pdus

sys.path.append(str(Path(__file__).parents[1]))
from support.commands import start_command
from support.nats import start_nats_server
from support.ports import allocate_port
from support.prerequisites import DATA_DIRECTORY

SIZES = (10, 1000, 100_000, 1_000_000)
FRAMES = 30
SECONDS = 10
TICK_S = 0.002
CAPTURES = DATA_DIRECTORY / "captures/exercises"
TURRET = encode_variable_parameters([ArticulatedPart(parameter_type=kind, value=1) for kind in (4107, 4429)])
AREA = {"area": "40,-85,300km", "force": "friendly"}


class PreloadedTransport(Transport):
    pending_batches = ()

    def collect(self, now):
        waiting = self.pending_batches
        self.pending_batches = ()
        return waiting


class TrafficStream:
    """Frames at 60 Hz of entities that send every 5 s, after all have been heard once. 1% a second are new.

    Mixed, a third are in version 6, a quarter have turrets, and a third of all PDUs are of other types, as recorded.
    """

    def __init__(self, count, *, mixed, bundled=False):
        self.count = count
        self.mixed = mixed
        self.bundled = bundled
        traffic = TrafficGenerator(count, algorithms=range(1, 10), senders=min(count, 300))
        self.records = traffic.records
        self.rng = traffic.rng
        self.records["force"] = self.rng.integers(1, 3, count)
        if mixed:
            self.records["version"][::3] = 6
        self.joining = Datagrams.from_payloads(self.records.view("V144").tolist())
        found = (datagram.payload for path in sorted(CAPTURES.glob("vrforces-*")) for datagram in read_datagrams(path))
        self.others = [payload for payload in found if payload[2] != 1] if mixed else []
        self.frames = [self._build_frame(number) for number in range(FRAMES)]
        self.pdus = FRAMES * (self._states_per_frame + self._states_per_frame // 2 * bool(self.others))

    @property
    def _states_per_frame(self):
        return max(1, self.count // 300)

    def _build_frame(self, number):
        batch = self.records[self.rng.choice(self.count, self._states_per_frame, replace=False)]
        batch["timestamp"] = 20_000 * (number + 1)
        batch["entity_id"][::20, 0] += number + 1
        batch["force"][1::20] ^= 3  # so that some cease to pass a filter
        if self.mixed:
            batch["length"][::4] = 144 + len(TURRET)
            batch["variable_parameters_count"][::4] = 2
        pdus = [pdu + TURRET * bool(pdu[19]) for pdu in batch.view("V144").tolist()]
        if self.others:
            pdus += [self.others[at] for at in self.rng.integers(len(self.others), size=len(pdus) // 2)]
            self.rng.shuffle(pdus)
        payloads = bundle_pdus(pdus) if self.bundled else pdus
        return Datagrams.from_payloads(payloads, 0, build_metadata(*Transport.send_addresses, len(payloads)))

    def measure_frame_ms(self, feed, step):
        for now, batch in enumerate([self.joining, *self.frames]):
            if now == 1:
                start_time = time.process_time()
            feed.pending_batches = [batch._replace(times=np.full(batch.size, now / 60))]
            step(now / 60)
        return (time.process_time() - start_time) / FRAMES * 1e3


def measure_relay_ms(stream, fields=None, **options):
    feed = PreloadedTransport()
    return stream.measure_frame_ms(
        feed, Relay(feed, PreloadedTransport(), Filter.of(**fields or {}), PduTypes(), **options).step
    )


def measure_node_ms(stream, fields=None):
    with Node(transport=PreloadedTransport()) as node:
        apply_filter(node, Sieve(Filter.of(**fields or {})))
        return stream.measure_frame_ms(node.transport, node.step)


def measure_transport_ms(stream, address):
    """Both ends, without a NATS server's own share."""
    frames = [frame.to_payloads() for frame in stream.frames]
    with (
        closing(open_transport(Settings(listen=address))) as receiver,
        closing(open_transport(Settings(to=address), listening=False)) as sender,
    ):
        start_time = time.process_time()
        for payloads in frames:
            sender.send(payloads)
            received = 0
            while received < len(payloads) and receiver.wait_for_data(1):
                received += receiver.receive(0).size
        return (time.process_time() - start_time) / FRAMES * 1e3


def run_sweep(report, nats):
    rows = {}
    ids = {"entity": [f"7:{1 + number % 300}:{1 + number // 300}" for number in range(1000)]}
    for size in SIZES:
        plain = TrafficStream(size, mixed=False)
        mixed = TrafficStream(size, mixed=True)
        bundled = TrafficStream(size, mixed=True, bundled=True)
        for name, figure in {
            "relay, Entity State alone": measure_relay_ms(plain),
            "relay, mixed": measure_relay_ms(mixed),
            "relay, mixed and bundled": measure_relay_ms(bundled),
            "relay --as-exercise, mixed": measure_relay_ms(mixed, as_exercise=2),
            "relay --dis-version 6, mixed": measure_relay_ms(mixed, version=6),
            "relay --area --force, mixed": measure_relay_ms(mixed, AREA),
            "relay --entity with 1,000 ids, mixed": measure_relay_ms(mixed, ids),
            "a node, mixed": measure_node_ms(mixed),
            "a node with --area --force, mixed": measure_node_ms(mixed, AREA),
            "UDP, sent and received, mixed": measure_transport_ms(mixed, f"127.0.0.1:{allocate_port()}"),
            "NATS, sent and received, mixed": measure_transport_ms(mixed, nats),
        }.items():
            rows.setdefault(name, []).append(figure)
    print(f"{'ms of CPU a frame, at so many entities':<40}", *(f"{size:>10,}" for size in SIZES))
    for name, figures in rows.items():
        print(f"{name:<40}", *(f"{figure:>10.2f}" for figure in figures))
    for name, base, target in (
        ("relay, mixed", "relay, Entity State alone", 3),
        ("relay, mixed and bundled", "relay, Entity State alone", 3),
        ("a node with --area --force, mixed", "a node, mixed", 1.5),
    ):
        report.check_at_most(f"{name}, against {base}", rows[name][-1] / rows[base][-1], target, "times")


def measure_loss(per_second, far):
    """Every PDU is different, so that the relay has each one to remember."""
    near = allocate_port()
    records = TrafficGenerator(int(per_second * TICK_S)).records
    with (
        closing(open_transport(Settings(listen=far))) as receiver,
        start_command("relay", "--listen", f"127.0.0.1:{near}", "--to", far),
    ):
        start_time = time.monotonic()
        sent = 0
        received = 0
        for tick in range(int(SECONDS / TICK_S)):
            records["timestamp"] = tick
            send_datagrams(records.view("V144").tolist(), near)
            sent += len(records)
            received += receiver.receive(0).size
            time.sleep(max(0, start_time + tick * TICK_S - time.monotonic()))
        rate = sent / (time.monotonic() - start_time)
        while receiver.wait_for_data(1):
            received += receiver.receive(0).size
    return rate / per_second, sent - received


def main():
    report = BenchmarkReport()
    with ExitStack() as running:
        port = allocate_port()
        nats = f"nats://127.0.0.1:{port}/dis"
        running.enter_context(start_nats_server(port))
        run_sweep(report, nats)
        for name, per_second, far in (("UDP", 100_000, f"127.0.0.1:{allocate_port()}"), ("NATS", 50_000, nats)):
            fraction, missing = measure_loss(per_second, far)
            report.check_at_least(f"{name}: the rate offered, of {per_second:,} PDUs a second", fraction, 0.99)
            report.check_at_most(f"{name}: PDUs lost in {SECONDS} s", missing, 0)
    report.exit_with_status()


if __name__ == "__main__":
    main()
