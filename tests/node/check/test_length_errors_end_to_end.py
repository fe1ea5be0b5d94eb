"""Every command reads PDUs with the length errors of real senders, and `check` names the error."""

import json
import math
import struct
import wave

import pytest

from disworld.node.check import check_capture
from disworld.protocol import SignalPdu, TransmitterPdu, encode
from support.captures import pack_entity_state, to_dis_timestamp, write_capture
from support.commands import run_disworld
from support.nodes import NodeHarness
from support.prerequisites import get_data_path

TONE = [round(8000 * math.sin(2 * math.pi * 440 * index / 8000)) for index in range(1600)]
TRANSMITTER = encode(TransmitterPdu(reference_id="1:2:3", radio_number=1, transmit_state=2, frequency_hz=30_000_000))
SIGNAL_ERRORS = {
    "data_length_in_bytes": (352, 320, "SignalPdu: data length is 320, and its data has 2560 bits"),
    "wrong_length": (351, 2560, "SignalPdu: length is 351, and its fields take 352 bytes"),
}


def build_signal(index, length, data_length):
    header = struct.pack(">4BIH2x", 7, 1, 26, 4, to_dis_timestamp(index * 0.02), length)
    samples = TONE[index * 160 : (index + 1) * 160]
    return header + struct.pack(">4HHHIHH160h", 1, 2, 3, 1, 4, 0, 8000, data_length, 160, *samples)


def get_findings(capture):
    return [
        (finding.code, finding.count, finding.example)
        for sender in check_capture(capture).senders
        for finding in sender.findings
    ]


@pytest.mark.parametrize("code", SIGNAL_ERRORS)
def test_signals_are_received_exported_and_reported(code, tmp_path):
    length, data_length, example = SIGNAL_ERRORS[code]
    signals = [(index * 0.02, build_signal(index, length, data_length)) for index in range(10)]
    capture = write_capture(tmp_path / "in.pcap", [(0, TRANSMITTER), *signals])
    assert get_findings(capture) == [(code, 10, example)]

    run_disworld("export", capture, tmp_path / "out.wav")
    with wave.open(str(tmp_path / "out.wav")) as wav:
        assert wav.getnframes() / wav.getframerate() == pytest.approx(0.2, abs=0.001)

    frame = NodeHarness().step(0, *(signal for _, signal in signals))
    assert b"".join(pdu.data for pdu in frame.received(SignalPdu)) == struct.pack(">1600h", *TONE)


def test_zero_length_bundle_is_dumped_received_and_reported(tmp_path):
    datagram = b"".join(pack_entity_state(number, length=0) for number in (1, 2, 3))
    (tmp_path / "in.bin").write_bytes(datagram)
    lines = run_disworld("dump", tmp_path / "in.bin").stdout.splitlines()
    assert [json.loads(line)["entity_id"] for line in lines] == ["1:2:1", "1:2:2", "1:2:3"]
    assert len(NodeHarness().step(0, datagram).world) == 3
    capture = write_capture(tmp_path / "in.pcap", [(0, datagram)])
    assert get_findings(capture) == [("zero_length", 3, "EntityStatePdu of 144 bytes")]


def test_jcats_datum_length_is_reported(tmp_path):
    aggregate = get_data_path("captures/pdus/dis_AggregateStatePduJCATS.raw").read_bytes()
    example = "AggregateStatePdu: a datum's length is 512, and its value has 448 bits"
    assert get_findings(write_capture(tmp_path / "in.pcap", [(0, aggregate)])) == [
        ("datum_length_with_header", 1, example)
    ]
