"""The clock times in the Start/Resume and Stop/Freeze PDUs that a manager sends."""

import struct
import time

import pytest

from disworld.components import EntityInfo
from disworld.components.exercise import Request
from disworld.protocol import Clock, StartResumePdu, StartResumeRPdu, StopFreezePdu, StopFreezeRPdu
from disworld.protocol.capture import read_batches
from support.commands import run_disworld
from support.tshark import run_dissector


def read_utc_s(datagram, offset):
    hour, timestamp = struct.unpack_from(">iI", datagram, offset)
    return 3600 * (hour + timestamp / 2**32)


def send_request(harness, pdu):
    """Return the datagram that a node sends for `pdu`, and the UTC time of the frame that sent it."""
    node = harness.add_node()
    node.frame.emit(Request(pdu))
    harness.run(0.05)
    ((_, datagram),) = harness.sent_datagrams
    return datagram, node.frame.utc


@pytest.mark.parametrize(
    ("pdu_class", "offsets"),
    [(StartResumePdu, [24, 32]), (StartResumeRPdu, [24, 32]), (StopFreezePdu, [24]), (StopFreezeRPdu, [24])],
)
def test_times_that_are_left_out_are_the_time_of_sending(harness, pdu_class, offsets):
    datagram, utc_s = send_request(harness, pdu_class(receiving_id="5:5:0"))
    for offset in offsets:
        assert read_utc_s(datagram, offset) == pytest.approx(utc_s, abs=1e-5)


@pytest.mark.parametrize(("simulation_time", "expected_s"), [(Clock(), 500_000.5 * 3600), (Clock(0, 2**31), 1800)])
def test_given_times_are_kept(harness, simulation_time, expected_s):
    pdu = StartResumePdu(receiving_id="5:5:0", real_world_time=Clock(500_000, 2**31), simulation_time=simulation_time)
    datagram, _ = send_request(harness, pdu)
    assert read_utc_s(datagram, 24) == 500_000.5 * 3600
    assert read_utc_s(datagram, 32) == expected_s


def test_a_stop_at_the_time_of_sending_takes_effect_at_once(harness):
    manager = harness.add_node()
    tank = harness.spawn(harness.add_node())
    manager.frame.emit(Request(StopFreezePdu(receiving_id="1:2:65535")))
    harness.run(0.1)
    assert tank[EntityInfo].frozen


def test_control_start_sends_the_time_of_day(tmp_path):
    capture = tmp_path / "start.pcapng"
    earliest_s = time.time()
    run_disworld("control", "start", "--offline", "--duration", 0.1, "--record", capture, status=1)
    latest_s = time.time()
    (datagram,) = [payload for batch in read_batches(capture) for payload in batch.to_payloads()]
    assert earliest_s <= read_utc_s(datagram, 24) == read_utc_s(datagram, 32) <= latest_s
    (dissection,) = run_dissector([datagram])
    assert not dissection.is_malformed
    clock_times_s = [float(value) for value in dissection.get_values("dis.clocktime")]
    assert clock_times_s == pytest.approx([read_utc_s(datagram, 24)] * 2, abs=1)
