"""The overwrite rule, for every output."""

import json
import socket
import stat

import pytest

from disworld.node import Node
from disworld.node.cli.result_kinds import is_snapshot_file, is_stats_file
from disworld.node.output_files import create_output_file, open_atomic_output, restore_on_failure
from disworld.node.recording import recording
from disworld.protocol.capture import read_datagrams
from support.captures import pack_eastward_state, pack_entity_state, write_capture
from support.commands import run_disworld, start_command
from support.ports import allocate_port
from support.prerequisites import posix_only
from support.waiting import wait_until

OFFLINE = ("--offline", "--duration", 0)
ORIGINAL = b"the user's data"
# As version 0.1.0 wrote them.
SNAPSHOT = (
    '[{"id":"1:1:1","exercise":1,"local":true,"marking":"N172","type":"1.2.225.85.11.1.0","alt_type":"0.0.0.0.0.0.0",'
    '"force":1,"appearance":0,"location_ecef_m":[6378137.0,0.0,0.0],"velocity_ecef_mps":[0.0,0.0,0.0],'
    '"orientation_ecef_rad":[0.0,0.0,0.0],"lat_deg":0.0,"lon_deg":0.0,"alt_m":0.0,"heading_deg":0.0,"pitch_deg":0.0,'
    '"roll_deg":0.0}]\n'
)
STATS = (
    '{"datagrams_in":0,"bytes_in":0,"pdus_in":0,"datagrams_out":1,"bytes_out":144,"pdus_out":1,"send_errors":0,'
    '"entities":1,"dropped":0,"frames":1,"overruns":0,"rejected":{},"ignored":{}}\n'
)


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "outputs" / "target.csv"
    path.parent.mkdir()
    path.write_bytes(ORIGINAL)
    return path


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("content", "is_snapshot", "is_stats"),
    [
        ("", True, True),
        ("[]\n", True, False),
        (SNAPSHOT, True, False),
        (SNAPSHOT.replace("}", ',"alt_msl_m":1.0}'), True, False),
        (json.dumps(json.loads(SNAPSHOT) * 2000, indent=2), True, False),
        (STATS, False, True),
        (SNAPSHOT + STATS, False, False),
        (STATS + STATS, False, False),
        ('[{"id": "A1", "time": 0, "lat_deg": 50, "lon_deg": 8}]', False, False),
        ('{"pdu": "fire"}', False, False),
        ("[[group]]\nat = [1, 2]", False, False),
        ("[" * 5000 + "]" * 5000, False, False),
    ],
    ids=range(12),
)
def test_an_earlier_result_is_recognised_by_its_content(target, content, is_snapshot, is_stats):
    target.write_text(content)
    assert (is_snapshot_file(target), is_stats_file(target)) == (is_snapshot, is_stats)


@posix_only
@pytest.mark.parametrize(
    "command",
    [
        "listen --offline --duration 0 --snapshot TARGET",
        "replay CAPTURE --offline --stats TARGET",
        "relay --listen LISTEN --to TO --duration 0 --stats TARGET",
        "fly --offline --duration 0 --record TARGET",
        "export CAPTURE TARGET",
        "radio listen --frequency 30MHz --from CAPTURE --wav TARGET",
    ],
)
def test_another_file_is_replaced_only_with_overwrite_and_keeps_its_mode(command, target, tmp_path):
    values = {"TARGET": target, "CAPTURE": write_capture(tmp_path / "in", [(0, pack_eastward_state(1, 0))])}
    values |= {name: f"127.0.0.1:{allocate_port()}" for name in ("LISTEN", "TO")}
    arguments = [values.get(word, word) for word in command.split()]
    target.chmod(0o660)
    assert "--overwrite replaces it" in run_disworld(*arguments, status=1).stderr
    assert read_directory(target.parent) == {target.name: ORIGINAL}
    run_disworld(*arguments, "--overwrite")
    assert list(target.parent.iterdir()) == [target]
    assert target.read_bytes() != ORIGINAL
    assert stat.S_IMODE(target.stat().st_mode) == 0o660


def test_results_replace_their_own_kind_only(tmp_path):
    options = ("--snapshot", "snapshot", "--stats", "stats")
    run_disworld("fly", *OFFLINE, *options, cwd=tmp_path)
    run_disworld("listen", *OFFLINE, *options, cwd=tmp_path)
    assert (tmp_path / "snapshot").read_text() == "[]\n"
    assert "--overwrite" in run_disworld("fly", *OFFLINE, "--snapshot", "stats", status=1, cwd=tmp_path).stderr
    assert json.loads((tmp_path / "stats").read_text())["pdus_out"] == 0


def test_a_file_that_appears_during_the_run_is_not_replaced(tmp_path):
    path = tmp_path / "snapshot"
    with pytest.raises(FileExistsError), open_atomic_output(path, overwrite=False, is_same_kind=is_snapshot_file):
        path.write_bytes(ORIGINAL)
    assert read_directory(tmp_path) == {"snapshot": ORIGINAL}


def test_a_replay_that_fails_leaves_no_trace(target, tmp_path):
    source = tmp_path / "notes.txt"
    source.write_text("this is not a capture")
    run_disworld("replay", source, "--offline", "--record", target, "--overwrite", status=1)
    run_disworld("replay", source, "--offline", "--record", target.with_name("new"), status=1)
    assert read_directory(target.parent) == {target.name: ORIGINAL}


def test_a_late_failure_keeps_both_the_earlier_file_and_the_new_recording(target):
    unanswered = ("control", "stop", "--offline", "--duration", 1)
    messages = run_disworld(*unanswered, "--record", target, "--overwrite", status=1).stderr
    (partial,) = target.parent.glob("target.partial-*.csv")
    assert target.read_bytes() == ORIGINAL
    assert len(list(read_datagrams(partial))) == 1
    assert partial.name in messages


def test_a_program_that_fails_while_recording_keeps_the_earlier_file(target):
    with pytest.raises(KeyError), Node(offline=True) as node, recording(node, target, overwrite=True):
        raise KeyError
    assert read_directory(target.parent) == {target.name: ORIGINAL}


def test_an_interrupt_is_not_a_failure(target):
    with pytest.raises(KeyboardInterrupt), restore_on_failure(), create_output_file(target, overwrite=True) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert read_directory(target.parent) == {target.name: b"new"}


@posix_only
def test_a_symbolic_link_is_followed(target, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(target)
    with create_output_file(link, overwrite=True) as file:
        file.write(b"first")
    assert target.read_bytes() == b"first"
    with open_atomic_output(link, overwrite=True) as file:
        file.write(b"second")
    assert read_directory(target.parent) == {target.name: b"second"}


def test_a_recorder_that_is_killed_while_overwriting_leaves_its_recording(target):
    port = allocate_port()
    with (
        start_command("record", target, "--overwrite", "--listen", f"127.0.0.1:{port}") as process,
        socket.socket(type=socket.SOCK_DGRAM) as peer,
    ):
        peer.sendto(pack_entity_state(), ("127.0.0.1", port))
        wait_until(lambda: any(pack_entity_state() in path.read_bytes() for path in target.parent.glob(target.name)))
        process.kill()
    assert [datagram.payload for datagram in read_datagrams(target)] == [pack_entity_state()]
