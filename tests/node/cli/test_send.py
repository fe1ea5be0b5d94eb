"""`send`, `listen --json`, `types` and `demo`."""

import json
import re
import socket
import subprocess
import sys
from itertools import islice

import pytest

from disworld.protocol import decode, encode
from disworld.protocol.capture import read_datagrams
from support.commands import HEADLESS_ENV, run_disworld, start_command, terminate_command
from support.nodes import build_entity_state
from support.ports import allocate_port
from support.prerequisites import get_data_path

FIRE = {"pdu": "fire", "firing_id": "1:2:3"}


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(10)
        yield receiver


def get_destination_options(receiver):
    return "--to", f"127.0.0.1:{receiver.getsockname()[1]}"


@pytest.mark.parametrize(
    "reformat",
    [
        lambda line: line * 2,
        lambda line: "\ufeff\r\n" + line.replace("\n", "\r\n\r\n") * 2,
        lambda line: (json.dumps(json.loads(line), indent=2) + "\n") * 2,
        lambda line: json.dumps([json.loads(line)] * 2, indent=1),
    ],
    ids=["lines", "windows", "jq", "list"],
)
def test_what_dump_prints_is_sent_as_the_same_bytes(receiver, reformat):
    raw = get_data_path("captures/pdus/dis_SetDataPdu-multi-variable-datums.raw")
    run_disworld("send", "-", *get_destination_options(receiver), input=reformat(run_disworld("dump", raw).stdout))
    assert [receiver.recv(999), receiver.recv(999)] == [raw.read_bytes()] * 2


def test_a_file_that_dump_printed_with_times_is_sent(receiver, tmp_path):
    capture = get_data_path("captures/exercises/vrforces-v7-turn.pcap")
    lines = run_disworld("dump", "--times", capture, status=1).stdout.splitlines()[:20]
    path = tmp_path / "pdus.jsonl"
    path.write_text("\n".join(lines))
    run_disworld("send", path, *get_destination_options(receiver))
    recorded = (pdu for datagram in read_datagrams(capture) for pdu in decode(datagram.payload))
    assert [receiver.recv(9999) for _ in lines] == list(map(encode, islice(recorded, 20)))


def test_a_missing_timestamp_is_set_at_send_time(receiver, tmp_path):
    path = tmp_path / "pdus.jsonl"
    path.write_text(json.dumps([FIRE, FIRE | {"timestamp": 0}, FIRE, FIRE]))
    run_disworld("send", path, *get_destination_options(receiver), "--pace", 10, fork=False)
    first, explicit, _, last = (next(decode(receiver.recv(999))).timestamp * 3600 / 2**32 for _ in range(4))
    assert explicit == 0
    assert last - first > 0.1


@pytest.mark.parametrize("pace", ["1e-300", "nan", "0"])
def test_a_pace_out_of_range_is_a_usage_error(pace):
    assert "--pace must be at least" in run_disworld("send", "-", "--offline", "--pace", pace, status=2).stderr


def test_options_fill_in_the_header_and_convert_the_version(receiver):
    lines = f"{json.dumps(FIRE)}\n{json.dumps(FIRE | {'exercise': 4, 'version': 7, 'status': 4})}\n"
    run_disworld(
        "send", "-", *get_destination_options(receiver), "--exercise", 9, "--dis-version", 6, "--bundle", input=lines
    )
    assert [(pdu.version, pdu.exercise) for _ in range(2) for pdu in decode(receiver.recv(999))] == [(6, 9), (6, 4)]


@pytest.mark.parametrize(
    ("invalid_line", "message"),
    [
        ('{"pdu": "fire", "firing_id": "1:230318:3"}', "firing_id"),
        ('{"pdu": "fire"', "not JSON"),
        ('{"time": 1, "pdu": {"pdu": "fire"}, "exercise": 2}', "'exercise' is beside the PDU"),
    ],
)
def test_an_invalid_line_is_reported_and_nothing_of_its_file_is_sent(receiver, tmp_path, invalid_line, message):
    path = tmp_path / "pdus.jsonl"
    path.write_text(f"{json.dumps(FIRE)}\n\n{invalid_line}\n{json.dumps(FIRE)}\n")
    assert re.search(
        f"pdus.jsonl: line 3: .*{message}",
        run_disworld("send", path, *get_destination_options(receiver), status=1).stderr,
    )
    receiver.setblocking(False)
    with pytest.raises(BlockingIOError):
        receiver.recv(999)


@pytest.mark.parametrize("as_json", [True, False])
def test_listen_prints_what_arrives_as_text(tmp_path, as_json):
    port = allocate_port()
    raw = tmp_path / "pdu.raw"
    raw.write_bytes(build_entity_state(marking=b"\1\x1b[2J\x9b"))
    dumped = run_disworld("dump", raw).stdout
    format_options = ["--json"] if as_json else []
    with start_command("listen", "--listen", port, *format_options) as listener:
        assert f"listening on 0.0.0.0:{port}" in listener.startup_line
        run_disworld("send", "-", "--to", f"127.0.0.1:{port}", input=dumped)
        if not as_json:
            listener.stdout.readline()  # the column headings
        line = listener.stdout.readline()
        terminate_command(listener)
    if as_json:
        assert line == dumped
    else:
        assert re.search(r"joined .* 1:2:3 .* Cessna 172 Skyhawk", line)
    assert line.rstrip("\n").isprintable()


def test_help_imports_no_numpy_and_listen_no_pygame():
    def get_import_log(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "disworld.node", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, env=HEADLESS_ENV).stderr

    assert "numpy" not in get_import_log("--help")
    listen_imports = get_import_log("listen", "--offline", "--duration", "0")
    assert "numpy" in listen_imports
    assert "pygame" not in listen_imports


def test_types_finds_numbers_and_names():
    assert re.search(r"^1\.2\.225\.1\.3\.0\.0 .*F-16", run_disworld("types", "F-16", fork=False).stdout, re.MULTILINE)
    assert "Cessna 172 Skyhawk" in run_disworld("types", "1.2.225.85.11.1.0").stdout
    assert "United States" in run_disworld("types", "A-4 Skyhawk (USA)").stdout
    assert "no entity type" in run_disworld("types", "zzzz", status=1).stderr


def test_the_demo_runs_in_a_terminal_over_real_sockets():
    printed = run_disworld("demo", "--listen", allocate_port(), "--duration", 2).stdout
    assert re.search(r"PDUs sent: \d\nPDUs saved by dead reckoning: \d+", printed)
    assert 0 < float(re.search(r"worst error: ([\d.]+) m", printed)[1]) < 2


def test_the_lines_of_a_pipe_before_an_invalid_one_are_sent(receiver):
    lines = [json.dumps(FIRE | {"timestamp": timestamp}) + "\n" for timestamp in (1, 2, 3, -1, 5)]
    result = run_disworld("send", "-", *get_destination_options(receiver), input="".join(lines), status=1)
    assert "line 4: FirePdu.timestamp" in result.stderr
    assert [next(decode(receiver.recv(999))).timestamp for _ in range(3)] == [1, 2, 3]
