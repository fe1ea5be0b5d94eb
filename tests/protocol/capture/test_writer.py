"""The pcapng writer, checked with tshark and dpkt."""

import io

import numpy as np

from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.capture import read_datagrams
from disworld.protocol.capture.writer import build_file_header, build_packet_blocks
from support.captures import EPOCH, pack_entity_state, read_tshark_fields
from support.prerequisites import require_module

PAYLOADS = [pack_entity_state(7), b"", b"x", b"ab", b"abc", bytes(range(256)) * 255, pack_entity_state(8)]
IPV4 = (("10.255.255.254", 65_535), ("239.1.2.3", 3000))
IPV6 = (("2001:db8::1", 1), ("ff02::1", 9))
TIMES = EPOCH + np.arange(7) * 0.000125


def build_recording():
    batches = [Datagrams.from_payloads(PAYLOADS, TIMES, build_metadata(*route, 7)) for route in (IPV4, IPV6)]
    return build_file_header() + build_packet_blocks(Datagrams.join(batches), np.arange(14) == 6)[0]


def test_tshark_reads_every_field(tmp_path):
    path = tmp_path / "recording.pcapng"
    path.write_bytes(build_recording())
    fields = ("frame.time_epoch", "udp.payload", "ip.src", "ipv6.src", "udp.dstport", "ip.checksum.status")
    options = ["-o", "ip.check_checksum:TRUE"]
    rows = read_tshark_fields(path, *fields, "frame.packet_flags_direction", "dis.entity_id_entity", options=options)
    assert [row[0] for row in rows] == [f"{time:.6f}000" for time in TIMES] * 2
    assert [bytes.fromhex(row[1]) for row in rows] == PAYLOADS * 2
    assert {tuple(row[2:6]) for row in rows} == {(IPV4[0][0], "", "3000", "1"), ("", IPV6[0][0], "9", "")}
    assert [int(row[6], 16) for row in rows] == [1] * 6 + [2] + [1] * 7
    assert (rows[0][7], rows[6][7]) == ("7", "8")


def test_dpkt_reads_the_payloads():
    dpkt = require_module("dpkt")
    packets = dpkt.pcapng.Reader(io.BytesIO(build_recording()))
    assert [bytes(dpkt.ethernet.Ethernet(packet).data.data.data) for _, packet in packets] == PAYLOADS * 2


def test_own_recordings_are_read_without_dis_detection(tmp_path):
    batch = Datagrams.from_payloads([b"junk"], 0, build_metadata(*IPV6, 1))
    path = tmp_path / "recording.pcapng"
    path.write_bytes(build_file_header() + build_packet_blocks(batch)[0])
    assert list(read_datagrams(path)) == [(b"junk", 0, *IPV6)]
