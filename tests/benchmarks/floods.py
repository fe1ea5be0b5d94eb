"""Floods `disworld fly` as fast as another process can send, and watches its heartbeats. Linux only."""

import json
import resource
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from report import BenchmarkReport
from traffic import TrafficGenerator

from disworld.protocol import ActionRequestPdu, DataQueryPdu, EntityId, encode

sys.path.append(str(Path(__file__).parents[1]))
from support import commands
from support.ports import allocate_port

SECONDS = 8
HEARTBEAT_S = 0.5
_UDP_SEGMENT = 103  # the kernel cuts one write into datagrams, which is how one process can outrun the node
STOCK_BUFFER = "import disworld.node.transports.udp.sockets as module; module._BUFFER_BYTES = 212_992"


def iter_update_batches():
    records = TrafficGenerator(100_000).records
    while True:
        records["timestamp"] += 1000
        yield from np.array_split(records, 1600)


def iter_new_id_batches():
    records = TrafficGenerator(64).records
    for number in range(1, 1 << 30):
        records["entity_id"][:, :2] = divmod(number + 65_536 * 9, 65_536)
        yield records


def iter_bad_pdu_batches():
    records = TrafficGenerator(64).records
    records["variable_parameters_count"] = 9
    while True:
        yield records


def iter_request_batches():
    everyone = EntityId(0xFFFF, 0xFFFF, 0xFFFF)
    for number in range(1 << 30):
        kind = DataQueryPdu if number % 2 else ActionRequestPdu
        request_pdus = [
            kind(originating_id=EntityId(9, 9, 0), receiving_id=everyone, request_id=64 * number + index)
            for index in range(64)
        ]
        yield np.array([np.void(encode(pdu)) for pdu in request_pdus])


def run_flood(batches, *, setup="pass", memory_cap=None):
    """The longest silence of the aircraft, how many datagrams were offered, and the node's stats."""
    port = allocate_port()
    received = []
    commands.DISWORLD_COMMAND[:] = [sys.executable, "-c", f"{setup}; from disworld.node.cli import main; main()"]
    cap = memory_cap and (lambda: resource.setrlimit(resource.RLIMIT_AS, (memory_cap, memory_cap)))
    with (
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as flood_socket,
        tempfile.NamedTemporaryFile() as stats,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        receiver.bind(("127.0.0.1", 0))

        def listen():
            while (pdu := receiver.recv(999))[2] != 1 or not pdu[85] & 0x80:
                if pdu[2] == 1:
                    received.append(time.monotonic())

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        options = (
            "--listen",
            f"127.0.0.1:{port}",
            "--to",
            f"127.0.0.1:{receiver.getsockname()[1]}",
            "--stats",
            stats.name,
        )
        with commands.start_command("fly", "--headless", "--heartbeat", HEARTBEAT_S, *options, preexec_fn=cap) as node:
            end = time.monotonic() + SECONDS
            offered = 0
            for batch in batches:
                flood_socket.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, batch.itemsize)
                flood_socket.sendto(batch.tobytes(), ("127.0.0.1", port))
                offered += len(batch)
                if time.monotonic() > end:
                    break
            time.sleep(2)
            commands.terminate_command(node)
        listener.join(5)
        return np.diff(received).max(), offered, json.loads(Path(stats.name).read_bytes())


def main():
    report = BenchmarkReport()
    for name, batches, options in (
        ("updates", iter_update_batches(), {}),
        ("updates, with Linux's stock buffer", iter_update_batches(), {"setup": STOCK_BUFFER}),
        ("new ids", iter_new_id_batches(), {}),
        ("new ids, under a cap of 700 MB", iter_new_id_batches(), {"memory_cap": 700 << 20}),
        ("bad PDUs", iter_bad_pdu_batches(), {}),
        ("requests", iter_request_batches(), {}),
    ):
        silence_s, offered, stats = run_flood(batches, **options)
        report.print_value(
            f"{name}: offered",
            offered / SECONDS / 1e3,
            f"thousand a second; {stats['datagrams_in'] / offered:.0%} read",
        )
        report.check_at_most(f"{name}: the latest heartbeat was late by", silence_s - HEARTBEAT_S, 0.5, "s")
        report.check_at_most(f"{name}: neither read nor counted", offered - stats["datagrams_in"] - stats["dropped"], 0)
    report.exit_with_status()


if __name__ == "__main__":
    main()
