"""A node and `check` report entities that keep sending as deactivated, but not a repeated last PDU."""

import pytest

from disworld.node.check import check_capture
from support.captures import DEACTIVATED, pack_entity_state, write_capture
from support.commands import run_disworld
from support.nodes import NodeHarness
from support.prerequisites import get_data_path

ACTIVE = 0

# For each case: the time and appearance of each state of an entity, and whether it is reported.
CASES = {
    "every second": ([(time, DEACTIVATED) for time in range(12)], True),
    "every heartbeat": ([(time, DEACTIVATED) for time in range(0, 20, 5)], True),
    "at rest": ([(time, DEACTIVATED) for time in range(0, 240, 60)], True),
    "burst of repeats": ([(0, ACTIVE), *((1 + index / 10, DEACTIVATED) for index in range(10))], False),
    "repeats at the heartbeat": ([(0, ACTIVE), *((time, DEACTIVATED) for time in (5, 10, 15, 20))], False),
    "only the repeats": ([(time, DEACTIVATED) for time in range(5)], False),
    "reused id": ([(time, DEACTIVATED if time % 4 else ACTIVE) for time in range(60)], False),
    "long intervals": ([(time, DEACTIVATED) for time in range(0, 1000, 200)], False),
}


@pytest.mark.parametrize("name", CASES)
def test_node_and_check_report_the_same_entities(name, tmp_path, caplog):
    states, is_reported = CASES[name]
    datagrams = [
        (time + number / 100, pack_entity_state(number, time, appearance=appearance))
        for time, appearance in states
        for number in (1, 2, 3)
    ]
    expected = ["3 entities keep sending as deactivated, such as 1:2:1"] if is_reported else []

    report = check_capture(write_capture(tmp_path / "in.pcap", datagrams))
    findings = [finding for sender in report.senders for finding in sender.findings]
    assert [finding.example for finding in findings if finding.code == "always_deactivated"] == expected

    harness = NodeHarness()
    for time, datagram in datagrams:
        harness.step(time, datagram)
    harness.node.close()
    assert [message.partition(". ")[0] for message in caplog.messages] == expected


def test_running_node_warns_once(caplog):
    harness = NodeHarness()
    for time in range(60):
        harness.step(time, pack_entity_state(1, time, appearance=DEACTIVATED))
    assert caplog.text.count("1 entity keeps sending as deactivated: 1:2:1") == 1
    harness.node.close()
    assert len(caplog.messages) == 1


def test_disco_capture_is_reported_by_listen_and_check():
    capture = get_data_path("cases/captures/disco-v6-always-deactivated.pcap")
    assert "25 entities keep sending as deactivated" in run_disworld("listen", "--from", capture).stderr
    assert "25 entities keep sending as deactivated" in run_disworld("check", capture).stdout
