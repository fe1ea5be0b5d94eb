"""`disworld run`, in one process and in several."""

import json
import subprocess

from support.commands import HEADLESS_ENV, run_disworld, start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import require_program
from support.waiting import read_until_line

DUEL = """
[[group]]
name = "Hunter"
type = "M1A2 SEP"
at = [48, 11]
weapon = [{ munition = "2.2.225.1.3.0.0", range_m = 500, interval_s = 600 }]

[[group]]
name = "Prey"
type = "1.1.222.1.2.6.0"
force = "opposing"
at = [48.001, 11]
"""


def test_one_process_shoots_another_is_destroyed_and_a_third_agrees(tmp_path):
    port = allocate_port()
    scenario = tmp_path / "duel.toml"
    scenario.write_text(DUEL)
    network = ("--to", f"127.255.255.255:{port}")
    snapshot = tmp_path / "seen.json"
    capture = tmp_path / "all.pcapng"
    with (
        start_command("listen", "--listen", port, "--snapshot", snapshot, "--record", capture) as listener,
        start_command("run", scenario, "--only", "prey", "--id", "1:2", "--heartbeat", 0.3, *network) as prey,
        start_command("run", scenario, "--only", "friendly", "--id", "1:1", *network) as hunter,
    ):
        assert prey.stdout.readline().endswith("PREY is destroyed by HUNTER\n")
        assert "damage=3" in run_disworld("control", "query", "1:2:1", "--wait", 20, *network).stdout
        # Having answered, it has sent its state, so the listener has read that when it shows what is sent now.
        run_disworld("send", "-", *network, input='{"pdu": "entity_state", "entity_id": "1:3:1", "marking": "LAST"}')
        read_until_line(listener.stdout, "joined", "LAST")
        terminate_command(listener)
        assert "HUNTER fires AGM-114 Hellfire at PREY" in terminate_command(hunter)[0]
    damage = {entity["marking"]: entity["appearance"] >> 3 & 3 for entity in json.loads(snapshot.read_text())}
    assert damage == {"HUNTER": 0, "PREY": 3, "LAST": 0}

    def run_tshark(display_filter, *fields):
        command = [
            require_program("tshark"),
            "-r",
            capture,
            "-d",
            f"udp.port=={port},dis",
            "-Y",
            display_filter,
            "-T",
            "fields",
        ]
        return subprocess.run([*command, *(f"-e{name}" for name in fields)], capture_output=True, text=True).stdout

    shot = run_tshark(
        "dis.pdu_type in {2, 3} || _ws.malformed", "dis.pdu_type", "dis.event_number", "dis.detonation.result"
    )
    assert shot.split() == ["2", "1", "3", "1", "1"]
    assert "PREY" in run_tshark("dis.appearance.landform.damage == 3", "dis.entity_marking")


def test_two_offline_runs_are_identical(tmp_path):
    runs = []
    for seed in "12":
        path = tmp_path / seed
        options = "--offline", "--duration", 40, "--rate", 2, "--snapshot", (path)
        output = run_disworld("run", "engagement", *options, env=HEADLESS_ENV | {"PYTHONHASHSEED": seed}).stdout
        runs.append((output, path.read_text()))
    assert runs[0] == runs[1]
    assert "is destroyed by" in runs[0][0]


def test_an_unknown_name_lists_the_valid_ones():
    assert "crowd, engagement, naval" in run_disworld("run", "navel", status=1).stderr
    assert "it has friendly, opposing, Blue" in run_disworld("run", "engagement", "--only", "green", status=2).stderr
