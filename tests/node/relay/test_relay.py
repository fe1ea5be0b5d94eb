"""The relay: on networks in memory, on loopback, and between sites in namespaces."""

import json
import random
import socket
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import chain

import pytest

from disworld.components import Transport
from disworld.node import MemoryNetwork
from disworld.node.relay.relay import Relay
from disworld.protocol import (
    AttributePdu,
    DecodeError,
    EncodeError,
    EntityId,
    PduTypes,
    SetRecordRPdu,
    decode,
    encode,
)
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.bulk.version_conversion import convert_pdus
from disworld.protocol.capture import read_datagrams
from disworld.protocol.filters import Filter
from support.commands import run_disworld, start_command, terminate_command
from support.namespaces import create_hosts
from support.nats import start_nats_server
from support.nodes import build_entity_state, pack_header
from support.ports import allocate_port
from support.prerequisites import get_data_path
from support.waiting import TIMEOUT_S, read_until_line


class RelayHarness:
    """A relay between two memory networks, with an endpoint on each."""

    def __init__(self, filter_options=None, **options):
        near_network = MemoryNetwork()
        far_network = MemoryNetwork()
        pdu_filter = Filter.of(**filter_options or {})
        self.relay = Relay(near_network.transport(), far_network.transport(), pdu_filter, PduTypes(), **options)
        self.near_endpoint = near_network.transport()
        self.far_endpoint = far_network.transport()
        self.now = 0

    def forward(self, *datagrams, reverse=False):
        """Send `datagrams` on the near side, or the far side if `reverse`, and return what the other receives."""
        sender = self.far_endpoint if reverse else self.near_endpoint
        receiver = self.near_endpoint if reverse else self.far_endpoint
        self.now += 5
        sender.send(datagrams)
        self.relay.step(self.now)
        return receiver.receive(self.now).to_payloads()


def test_real_traffic_and_junk_pass_byte_for_byte_both_ways():
    capture = get_data_path("captures/exercises/vrforces-v7-turn.pcap")
    datagrams = [datagram.payload for datagram in read_datagrams(capture)] + [b"", b"junk"]
    harness = RelayHarness()
    assert harness.forward(*datagrams) == datagrams
    assert harness.forward(*datagrams, reverse=True) == datagrams


def test_an_exercise_is_renumbered_in_both_directions():
    harness = RelayHarness({"exercise": 3}, as_exercise=9)

    def build_bundle(exercise):
        return build_entity_state(exercise=exercise) + pack_header(200, 16, exercise=exercise) + b"datajunk"

    assert harness.forward(build_bundle(3)[:-4], build_entity_state(exercise=4)) == [build_bundle(9)[:-4]]
    assert harness.forward(build_bundle(9)[:-4], build_entity_state(exercise=3), reverse=True) == [build_bundle(3)[:-4]]
    assert RelayHarness(as_exercise=9).forward(build_bundle(3)) == [build_bundle(9)]


def test_versions_are_converted_and_what_cannot_be_is_counted():
    harness = RelayHarness(version=6)
    version_6_state = build_entity_state(version=6, status=0xAA)
    record = SetRecordRPdu(originating_id=EntityId(1, 2, 3), request_id=7)
    forwarded = harness.forward(
        build_entity_state(status=4) * 2, version_6_state, encode(AttributePdu()), encode(record)
    )
    assert forwarded == [build_entity_state(version=6) * 2, version_6_state, encode(record, 6)]
    assert next(decode(forwarded[-1])).request_id == 7
    assert harness.relay.get_stats()["rejected"] == {"unconvertible": 1}


@pytest.mark.parametrize("version", [5, 6, 7])
@pytest.mark.parametrize("per_datagram", [1, 4])
def test_real_pdus_are_converted_as_the_codec_converts_each(version, per_datagram):
    pdus = [path.read_bytes() for path in sorted(get_data_path("captures/pdus").glob("*.raw"))]
    pdus += [encode(pdu_class()) for pdu_class in PduTypes()]
    sent = []
    expected = []
    for payload in pdus:
        with suppress(DecodeError):
            if len(payload) % 8 == 0 and len(payload) == int.from_bytes(payload[8:10]):
                (pdu,) = decode(payload)
                sent.append(payload)
                if version != 7 and pdu.family != 11:
                    pdu.status = 0
                with suppress(EncodeError):
                    expected += decode(payload if pdu.version == version else encode(pdu, version))
    harness = RelayHarness(version=version)
    forwarded = harness.forward(
        *(b"".join(sent[index : index + per_datagram]) for index in range(0, len(sent), per_datagram))
    )
    assert list(map(repr, chain(*map(decode, forwarded)))) == list(map(repr, expected))
    stats = harness.relay.get_stats()
    assert (stats["pdus_in"], stats["pdus_out"]) == (len(sent), len(expected))
    assert stats["rejected"].get("unconvertible", 0) == len(sent) - len(expected) < len(sent) - 20


@pytest.mark.parametrize(("old", "new"), [(4, 7), (5, 6), (6, 7), (7, 5), (7, 6)])
def test_what_is_converted_by_its_header_alone_is_what_the_codec_would_give(old, new):
    """Each type as recorded and blank, with random bytes changed to exercise lists, unions and decode errors."""
    rng = random.Random(old)
    pdu_types = PduTypes()
    changed_count = 0
    samples = [path.read_bytes() for path in sorted(get_data_path("captures/pdus").glob("*.raw"))]
    sent = []
    for sample in (samples + [encode(pdu_class()) + bytes(16) for pdu_class in pdu_types]) * 8:
        payload = bytearray(sample)
        sent.append(payload)
        payload[0] = old
        payload[8:10] = len(payload).to_bytes(2)
        payload[rng.randrange(10, len(payload))] = rng.choice((1, 2, 255))
    pdus = Datagrams.from_payloads(sent)
    data, _ = convert_pdus(pdus, new, pdu_types, [])
    for before, after in zip(sent, pdus._replace(data=data).to_payloads(), strict=True):
        if after != before:
            pdu = pdu_types.decode_one(before)
            changed_count = changed_count + 1
            if pdu.family != 11:  # Live Entity PDUs have their subprotocol in this field
                pdu.status = 0
            assert encode(pdu, new) in (after, encode(pdu_types.decode_one(after)))
    assert changed_count > len(sent) / 5


def test_a_pdu_that_changes_size_keeps_its_order():
    record = SetRecordRPdu(version=6)
    assert len(encode(record)) != len(encode(record, 7))
    before = build_entity_state((1, 1, 1))
    after = build_entity_state((1, 1, 2))
    assert RelayHarness(version=7).forward(before + encode(record), after) == [before, encode(record, 7), after]


def test_filters_apply_both_ways():
    harness = RelayHarness({"area": "0,0,5km"})
    near = build_entity_state()
    far = build_entity_state((1, 1, 1), at=(0, 9000, 0))
    assert harness.forward(near + far) == harness.forward(far, near, reverse=True) == [near]


@pytest.mark.parametrize("seed", range(20))
def test_no_ring_of_relays_makes_a_loop(seed):
    """Relays join three networks at random, some renumbering, and a sender repeats the same bytes."""
    rng = random.Random(seed)
    in_flight = []

    class SimulatedTransport(Transport):
        def __init__(self, network):
            super().__init__()
            self.network = network
            self.address = ("127.0.0.1", len(transports) + 1)
            transports.append(self)

        def transmit(self, datagrams):
            for transport in transports:
                if transport.network == self.network and transport is not self:
                    in_flight.extend(
                        (self.now + rng.uniform(0, 0.05), transport, self, payload) for payload in datagrams
                    )

        def collect(self, now):
            for entry in [entry for entry in in_flight if entry[1] is self and entry[0] <= now]:
                in_flight.remove(entry)
                yield Datagrams.from_payloads([entry[3]], now, build_metadata(entry[2].address, self.address, 1))

    transports = []
    pairs = [(0, 1), (0, 1), (1, 2), (2, 0)][: rng.randrange(2, 5)]
    relays = [
        Relay(
            SimulatedTransport(a), SimulatedTransport(b), Filter(), PduTypes(), as_exercise=rng.choice((None, None, 2))
        )
        for a, b in pairs
    ]
    sender = SimulatedTransport(0)
    receiver = SimulatedTransport(1)
    received_counts = Counter()
    for tick in range(200):
        now = tick / 100
        sender.receive(now)
        if tick in (0, 30, 60):
            sender.send([build_entity_state()])
        for relay in relays:
            relay.step(now)
        received_counts[tick // 30] += receiver.receive(now).size
        for entry in [entry for entry in in_flight if entry[1] is sender]:
            in_flight.remove(entry)
    assert all(1 <= received_counts[turn] <= 2 * len(relays) for turn in range(3))
    assert not in_flight
    assert received_counts[4] == received_counts[5] == 0


def test_two_relays_side_by_side_on_loopback(tmp_path):
    near = allocate_port()
    far = allocate_port()
    relay = ("relay", "--listen", near, "--to", f"127.255.255.255:{far}", "--stats")
    with (
        start_command(*relay, tmp_path / "0") as first,
        start_command(*relay, tmp_path / "1") as second,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        receiver.bind(("127.255.255.255", far))
        receiver.settimeout(TIMEOUT_S)
        run_disworld("fly", "--headless", "--listen", near, "--duration", 0.5)
        relay_addresses = set()
        while len(relay_addresses) < 2:
            payload, source = receiver.recvfrom(999)
            assert next(decode(payload)).marking == "N172"
            relay_addresses.add(source)
        terminate_command(first)
        terminate_command(second)
    assert all(json.loads((tmp_path / name).read_text())["datagrams_out"] in (1, 2) for name in "01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--listen", 3999), "name one with --listen"),
        (("--listen", 3999, "--to", "127.0.0.1:3999"), "both sides would receive"),
    ],
)
def test_missing_or_overlapping_sides_are_refused(options, message):
    assert message in run_disworld("relay", *options, status=2).stderr


def test_two_subnets_on_one_port():
    with create_hosts(3) as (west, middle, east):
        west.add_link("10.1.0.2", middle, "10.1.0.1", "west")
        east.add_link("10.2.0.2", middle, "10.2.0.1", "east")
        fly = ("fly", "--headless", "--heartbeat", 0.2, "--marking")
        with (
            start_command("relay", "--listen", "10.1.0.255", "--to", "10.2.0.255", prefix=middle.prefix, fork=False),
            start_command(*fly, "WEST", "--to", "10.1.0.255", prefix=west.prefix),
            start_command(*fly, "EAST", "--to", "10.2.0.255", prefix=east.prefix),
            start_command("listen", prefix=west.prefix) as in_west,
            start_command("listen", prefix=east.prefix) as in_east,
        ):
            read_until_line(in_west.stdout, "EAST")
            read_until_line(in_east.stdout, "WEST")


def test_two_multicast_sites_agree_through_nats_and_again_after_it_restarts():
    with create_hosts(3) as (west, cloud, east), ExitStack() as stack:
        server = stack.enter_context(start_nats_server(4222, host="0.0.0.0", prefix=cloud.prefix))
        relays = []
        listeners = []
        for number, site in enumerate((west, east), 1):
            site.add_link(f"10.{number}.0.2", cloud, f"10.{number}.0.1", f"wan{number}")
            group = ("--listen", "239.1.2.3:3000", "--interface", "127.0.0.1")
            commands = [
                ("relay", *group, "--to", f"nats://10.{number}.0.1/dis"),
                ("listen", *group, "--timeout", 2.4),
                ("fly", "--headless", *group, "--speed", 50, "--heartbeat", 1, "--marking", f"SITE{number}"),
            ]
            relay, listener, _ = (
                stack.enter_context(start_command(*command, prefix=site.prefix)) for command in commands
            )
            relays.append(relay)
            listeners.append(listener)

        def read_event_time(listener, event_name, marking):
            return float(read_until_line(listener.stdout, event_name, marking).split()[0])

        others = list(zip(listeners, ("SITE2", "SITE1"), strict=True))
        first = [read_event_time(listener, "joined", marking) for listener, marking in others]
        server.kill()
        server.wait()
        lost = [read_event_time(listener, "timeout", marking) for listener, marking in others]
        stack.enter_context(start_nats_server(4222, host="0.0.0.0", prefix=cloud.prefix))
        again = [read_event_time(listener, "joined", marking) for listener, marking in others]
        assert all(a < b < c for a, b, c in zip(first, lost, again, strict=True))
        for relay in relays:
            read_until_line(relay.stderr, "is back")
            terminate_command(relay)
