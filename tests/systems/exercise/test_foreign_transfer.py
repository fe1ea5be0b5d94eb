"""Transfers of ownership with a peer of another implementation, whose PDUs are built and read as raw bytes."""

import io
import random
import struct

import pytest

from disworld.components.exercise import Pull, Push
from disworld.protocol import EventReportPdu
from disworld.systems.exercise import Requests, Transfer
from support.nodes import build_entity_state, pack_header
from support.prerequisites import require_module
from support.tshark import run_dissector

NODE_ID = (1, 1, 0)
PEER_ID = (5, 5, 0)
ENTITY_ID = (5, 5, 7)
ENTITY_NAME = "5:5:7"
PUSH = 1
PULL = 2
NEW_OWNER = 1
ACKNOWLEDGE_TYPE = 15
EVENT_REPORT_TYPE = 21
TRANSFER_TYPE = 35
FRAME_S = 0.5


def build_pdu(pdu_type, body, receiving_id=NODE_ID):
    return pack_header(pdu_type, 24 + len(body)) + struct.pack(">6H", *PEER_ID, *receiving_id) + body


def build_transfer(transfer_type, request_id):
    return build_pdu(TRANSFER_TYPE, struct.pack(">IBB3HI", request_id, 0, transfer_type, *ENTITY_ID, 0))


def build_status_record(entity_id=ENTITY_ID, status=NEW_OWNER):
    return struct.pack(">3HBx", *entity_id, status)


def build_report(*records):
    body = struct.pack(">I4xII", 17, 0, len(records))
    for record in records:
        body += struct.pack(">II", 15800, 8 * len(record)) + record + bytes(-len(record) % 8)
    return build_pdu(EVENT_REPORT_TYPE, body, (0xFFFF,) * 3)


class ForeignPeer:
    """Publishes one entity while it owns it. It gives the entity up on any ownership report that names it."""

    def __init__(self, harness, *, sends_reports, loss=0.0, seed=0):
        self.harness = harness
        self.is_owner = True
        self._sends_reports = sends_reports
        self._loss = loss
        self._rng = random.Random(seed)
        self._read_count = 0
        self._state_due_at = 0.0
        self._pull_id = None

    def send(self, datagram):
        if self._rng.random() >= self._loss:
            self.harness.send_pdus(datagram)

    def pull(self):
        self._pull_id = 2
        self.send(build_transfer(PULL, self._pull_id))

    def run(self, duration_s):
        for _ in range(round(duration_s / FRAME_S)):
            for _, datagram in self.harness.sent_datagrams[self._read_count :]:
                if self._rng.random() >= self._loss:
                    self._receive(datagram)
            self._read_count = len(self.harness.sent_datagrams)
            if self.is_owner and self.harness.now >= self._state_due_at:
                self._state_due_at = self.harness.now + 5
                self.send(build_entity_state(ENTITY_ID, stamp_s=self.harness.now))
            self.harness.run(FRAME_S, dt=FRAME_S)

    def _receive(self, datagram):
        if datagram[2] == EVENT_REPORT_TYPE:
            if datagram.endswith(struct.pack(">II", 15800, 64) + build_status_record()):
                self.is_owner = False
        elif datagram[2] == ACKNOWLEDGE_TYPE:
            if struct.unpack_from(">HHI", datagram, 24) == (5, 1, self._pull_id):
                self._pull_id = None
                self._take_entity()
        elif datagram[2] == TRANSFER_TYPE:
            self.send(build_pdu(ACKNOWLEDGE_TYPE, struct.pack(">HH", 5, 1) + datagram[24:28]))
            if datagram[29] == PUSH:
                self._take_entity()

    def _take_entity(self):
        self.is_owner = True
        self._state_due_at = self.harness.now
        if self._sends_reports:
            self.send(build_report(build_status_record()))


def is_published(node):
    entity = node.world.get(ENTITY_NAME)
    return entity is not None and entity.local


def push_to_node(harness, peer, version=7):
    """Return a node that has been given the peer's entity."""
    node = harness.add_node(Requests, Transfer, manager="5:5", dis_version=version)
    peer.run(1)
    while not is_published(node):
        peer.send(build_transfer(PUSH, int(harness.now) + 100))
        peer.run(1)
    return node


@pytest.mark.parametrize("version", [6, 7])
def test_the_report_holds_an_ownership_status_record(harness, version):
    push_to_node(harness, ForeignPeer(harness, sends_reports=True), version)
    (datagram,) = [data for _, data in harness.sent_datagrams if data[2] == EVENT_REPORT_TYPE]
    (dissection,) = run_dissector([datagram])
    assert not dissection.is_malformed
    assert dissection.get_values("dis.event_type") == ["17"]
    assert dissection.get_values("dis.datum_id") == ["2000015800", "15800"]
    assert dissection.get_values("dis.datum_length") == ["64"]
    assert dissection.get_values("dis.variable_datum_value") == ["00:05:00:05:00:07:01:00"]


def test_opendis_reads_the_record(harness):
    push_to_node(harness, ForeignPeer(harness, sends_reports=True))
    (datum,) = harness.get_sent_pdus(EventReportPdu)[0].variable_datums
    record = require_module("opendis.dis7").OwnershipStatus()
    record.parse(require_module("opendis.DataInputStream").DataInputStream(io.BytesIO(datum.value)))
    assert record.ownershipStatus == NEW_OWNER
    assert record.entityId.entityID == ENTITY_ID[2]


@pytest.mark.parametrize("is_pulled", [True, False])
@pytest.mark.parametrize(
    ("sends_reports", "held_s", "delay_s"),
    [(True, 1, 1.5), (True, 8, 1.5), (True, 30, 1.5), (False, 1, 16), (False, 8, 11), (False, 30, 2), (False, 400, 2)],
)
def test_a_peer_gets_back_what_it_pushed(harness, is_pulled, sends_reports, held_s, delay_s):
    peer = ForeignPeer(harness, sends_reports=sends_reports)
    node = push_to_node(harness, peer)
    peer.run(held_s)
    assert is_published(node)
    assert not peer.is_owner
    if is_pulled:
        peer.pull()
    else:
        node.frame.emit(Push(node.world[ENTITY_NAME], "5:5"))
    if not is_pulled and not sends_reports:
        delay_s += 5
    peer.run(delay_s)
    assert not is_published(node)
    assert peer.is_owner
    harness.sent_datagrams.clear()
    peer.run(20)
    assert harness.sent_datagrams == []
    assert not node.world[ENTITY_NAME].local


def test_a_peer_gives_up_an_entity_that_the_node_pulls(harness):
    peer = ForeignPeer(harness, sends_reports=True)
    node = harness.add_node(Requests, Transfer)
    peer.run(1)
    node.frame.emit(Pull(node.world[ENTITY_NAME]))
    peer.run(3)
    assert is_published(node)
    assert not peer.is_owner


@pytest.mark.parametrize("sends_reports", [True, False])
def test_under_loss_the_entity_always_has_an_owner_and_ends_with_one(harness, sends_reports):
    harness_class = type(harness)
    returned_count = 0
    for seed in range(15):
        harness = harness_class()
        peer = ForeignPeer(harness, sends_reports=sends_reports, loss=0.2, seed=seed)
        node = push_to_node(harness, peer)
        peer.run(30)
        if not peer.is_owner:
            peer.pull()
        for _ in range(80):
            peer.run(FRAME_S)
            assert is_published(node) or peer.is_owner, seed
        assert is_published(node) != peer.is_owner, seed
        returned_count += peer.is_owner
    assert returned_count >= 5


@pytest.mark.parametrize(
    ("records", "is_released"),
    [
        ([build_status_record((5, 5, 8)), build_status_record()], True),
        ([build_status_record((5, 5, 8))], False),
        ([build_status_record(status=2)], False),
        ([build_status_record()[:6]], False),
        ([], False),
    ],
)
def test_only_a_new_owner_record_for_the_entity_completes_a_transfer(harness, records, is_released):
    node = push_to_node(harness, ForeignPeer(harness, sends_reports=False))
    harness.send_pdus(build_transfer(PULL, 2))
    harness.run(1)
    harness.send_pdus(build_report(*records))
    harness.run(1)
    assert is_published(node) != is_released
