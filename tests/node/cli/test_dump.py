"""`dump`, and `listen --from`, on files."""

import json

from support.captures import EPOCH, pack_entity_state, write_capture
from support.commands import run_disworld
from support.prerequisites import get_data_path


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_bad_pdu_is_named_by_its_packet_and_the_rest_is_printed():
    result = run_disworld("dump", get_data_path("captures/exercises/vrforces-v7-turn.pcap"), status=1)
    assert len(parse_json_lines(result)) == 278
    assert "datagram 155" in result.stderr and "14064" in result.stderr


def test_filters_times_and_hostile_text(tmp_path):
    bundle = pack_entity_state(1) + pack_entity_state(2, force=2, marking=b"\x1b[2J\x9b")
    path = write_capture(tmp_path / "it.pcap", [(0, pack_entity_state(3)), (1.5, bundle)])
    result = run_disworld("dump", path, "--force", "opposing", "--times")
    (line,) = parse_json_lines(result)
    assert line.pop("pdu")["marking"] == "\x1b[2J\x9b" and result.stdout.strip().isprintable()
    assert line == {"packet": 2, "time": EPOCH + 1.5, "source": "192.0.2.1:4000", "destination": "192.0.2.255:3000"}


def test_a_file_may_hold_one_raw_datagram(tmp_path):
    path = tmp_path / "it.raw"
    path.write_bytes(pack_entity_state(5))
    assert [line["entity_id"] for line in parse_json_lines(run_disworld("dump", path))] == ["1:2:5"]


def test_a_short_text_is_not_taken_for_a_datagram(tmp_path):
    path = tmp_path / "it.csv"
    path.write_text("time,id\n")
    assert "not a pcap" in run_disworld("dump", path, status=1).stderr


def test_an_invalid_filter_is_a_usage_error(tmp_path):
    assert "force must be" in run_disworld("dump", tmp_path / "none", "--force", "blue", status=2).stderr


def test_listen_takes_the_same_filters():
    path = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    filters = ("--type", "1.2", "--pdu", "fire,1")
    received = parse_json_lines(run_disworld("listen", "--from", path, "--json", *filters))
    assert received == parse_json_lines(run_disworld("dump", path, *filters))
    assert {line["pdu"] for line in received} == {"fire", "entity_state"}
