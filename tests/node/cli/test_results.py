"""Where `--snapshot` and `--stats` go, and what they may not replace."""

import json
import shlex

import pytest

from disworld.components.snapshot import iter_snapshot_json
from disworld.node.cli import app
from disworld.node.cli.messages import UsageError
from support.captures import pack_eastward_state, write_capture
from support.commands import limit_file_size, run_disworld
from support.nodes import NodeHarness, build_entity_state
from support.prerequisites import posix_only

FLY = ("fly", "--offline", "--duration", 0)
EARLIER = "[ ]\n"


@posix_only
def test_a_dash_is_standard_output_which_then_holds_nothing_else(tmp_path):
    result = run_disworld(*FLY, "--snapshot", "-", "--stats", "/dev/stdout", cwd=tmp_path)
    (aircraft,), stats = map(json.loads, result.stdout.splitlines())
    assert (aircraft["marking"], stats["frames"]) == ("N172", 1)
    assert "airspeed" in result.stderr and not list(tmp_path.iterdir())


def test_stats_follow_lines_of_json(tmp_path):
    capture = write_capture(tmp_path / "in", [(0, pack_eastward_state(1, 0))])
    pdu, stats = map(
        json.loads, run_disworld("listen", "--from", capture, "--json", "--stats", "-").stdout.splitlines()
    )
    assert (pdu["pdu"], stats["pdus_in"]) == ("entity_state", 1)


@posix_only
def test_a_full_disk_keeps_the_earlier_result_and_a_good_run_replaces_it(tmp_path):
    path = tmp_path / "end.json"
    path.write_text(EARLIER)
    result = run_disworld(*FLY, "--snapshot", path, "--stats", "-", status=1, **limit_file_size(100))
    assert f"{path}: File too large" in result.stderr and json.loads(result.stdout)["frames"] == 1
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], EARLIER)
    run_disworld(*FLY, "--snapshot", path)
    assert json.loads(path.read_text())[0]["marking"] == "N172"


def test_a_failed_run_writes_only_where_nothing_is_lost(tmp_path):
    old = tmp_path / "old"
    old.write_text(EARLIER)
    unanswered = ("control", "stop", "--offline", "--duration", 1)
    result = run_disworld(*unanswered, "--snapshot", old, "--stats", tmp_path / "new", status=1)
    assert old.read_text() == EARLIER and f"{old} is left as it was" in result.stderr
    assert json.loads((tmp_path / "new").read_text())["pdus_out"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run mine --snapshot mine", "as SCENARIO"),
        ("run naval --damage mine --stats link", "as --damage"),
        ("fly --aircraft link --stats mine", "as --aircraft"),
        ("fly --plugin mine.py:Mine --stats mine.py", "as --plugin"),
        ("fly --config settings.toml --stats settings.toml", "as --config"),
        ("fly --config settings.toml --snapshot mine", "as --config"),
        ("fly --snapshot new --stats ./new", "as --stats"),
        ("fly --record new --stats new", "as --record"),
        ("record new --stats new", "as FILE"),
        ("listen --from mine --snapshot mine", "as --from"),
        ("gateway tracks mine --record mine --overwrite", "as FILE"),
        ("soldier --motion mine --stats mine", "as --motion"),
        ("radio send mine --frequency 30MHz --stats mine", "as WAV"),
        ("radio listen --frequency 30MHz --from mine --wav mine --overwrite", "as --from"),
        ("fly --record -", "--record needs the name of a file"),
    ],
)
def test_no_other_file_of_the_command_is_replaced(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("mine", "mine.py", "settings.toml"):
        (tmp_path / name).write_text('terrain = "mine"')
    (tmp_path / "link").hardlink_to("mine")
    with pytest.raises(UsageError, match=message):
        app([*shlex.split(line), "--offline", "--duration", "0"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ['terrain = "mine"'] * 4


def test_the_snapshot_file_equals_node_snapshot():
    harness = NodeHarness(id="1:5")
    assert b"".join(iter_snapshot_json(harness.world)) == b"[]"
    harness.node.spawn_many(4500, lat_deg=10, type=["1.2.225.1.3.0.0", "3.1.300.11.5.41.255"] * 2250)
    harness.step(0, *(build_entity_state((1, application, 1)) for application in (9, 2)))
    entities = json.loads(b"".join(iter_snapshot_json(harness.world)))
    assert entities == harness.node.snapshot()
    assert [entity["id"] for entity in entities] == ["1:2:1", *(f"1:5:{number}" for number in range(1, 4501)), "1:9:1"]
    assert [entity["type"] for entity in entities[:3]] == [
        "1.2.225.85.11.1.0",
        "1.2.225.1.3.0.0",
        "3.1.300.11.5.41.255",
    ]
