"""A real Aggregate State whose length field says 496 of its 508 bytes is the same PDU to every command."""

import pytest

from disworld.node.check import check_capture
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.bulk.splitting import split_datagrams
from support.captures import pack_entity_state, write_capture
from support.commands import run_disworld
from support.prerequisites import get_data_path


@pytest.fixture
def aggregate():
    [path] = get_data_path("captures").rglob("dis7_AggregateStatePdu.raw")
    return path.read_bytes()


@pytest.mark.parametrize("copies", [1, 40])
def test_aggregate_is_split_whole_from_a_bundle(aggregate, copies):
    errors = []
    pdus = split_datagrams(Datagrams.from_payloads([pack_entity_state() + aggregate] * copies), errors)
    assert (pdus.to_payloads(), errors) == ([pack_entity_state(), aggregate] * copies, [])


def test_aggregate_is_exported(aggregate, tmp_path):
    capture = write_capture(tmp_path / "in.pcap", [(0, aggregate)])
    table = tmp_path / "out.csv"
    run_disworld("export", capture, table, "--pdu", "aggregate_state")
    assert "Demo-Aggregate" in table.read_text()


def test_check_names_the_length(aggregate, tmp_path):
    report = check_capture(write_capture(tmp_path / "in.pcap", [(0, aggregate)]))
    [finding] = [finding for sender in report.senders for finding in sender.findings]
    assert finding.example == "AggregateStatePdu: length is 496, and its fields take 508 bytes"
