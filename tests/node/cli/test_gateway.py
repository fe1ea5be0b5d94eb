"""`disworld gateway`, as a user runs it."""

import json

import pytest

from support.commands import run_disworld, start_command, wait_for_exit
from support.ports import allocate_port

ROWS = "time,id,lat,lon,alt\n10,N172,50.01,8,1100\n0,N172,50,8,1000\n"


def make_isolated_network_options():
    return "--listen", f"127.0.0.1:{allocate_port()}", "--to", f"127.0.0.1:{allocate_port()}"


def test_the_demo_fights_offline(tmp_path):
    snapshot = tmp_path / "end.json"
    options = ("--offline", "--rate", 4, "--duration", 10, "--snapshot", snapshot)
    assert "running, with 36 objects" in run_disworld("gateway", "janus", "--demo", *options, fork=False).stderr
    assert (
        sum(
            entity["force"] == 2 and entity["type"].startswith("1.1.222") for entity in json.loads(snapshot.read_text())
        )
        == 19
    )


def test_the_example_client_runs_and_its_end_ends_the_gateway(tmp_path):
    with start_command("gateway", "janus", "--port", 0, *make_isolated_network_options()) as gateway:
        port = gateway.stderr.readline().split(":")[-1].split(",")[0]
        client = run_disworld(
            "gateway", "janus-client", "--port", port, "--scenario", "b", "--duration", 0.5, fork=False
        )
        _, messages = wait_for_exit(gateway)
    assert client.stdout == "alive: 14 of 14 blue, 1 of 1 red, 0 of 0 ghosts\n"
    assert "Janus is done" in messages


def test_a_file_plays_to_its_end(tmp_path):
    path = tmp_path / "flight.csv"
    path.write_text(ROWS)
    run_disworld(
        "gateway", "tracks", path, "--offline", "--rate", 4, "--alt-unit", "FT", "--snapshot", tmp_path / "end.json"
    )
    (plane,) = json.loads((tmp_path / "end.json").read_text())
    assert (plane["marking"], plane["lat_deg"], plane["alt_msl_m"]) == pytest.approx(("N172", 50.01, 335.28))


def test_a_live_feed_survives_a_bad_row_and_ends_with_its_pipe(tmp_path):
    feed = "mmsi,time,lat,lon\n1,0,\x1b[2J,8\n2,0,50,8\n"
    messages = run_disworld(
        "gateway", "tracks", "-", *make_isolated_network_options(), "--snapshot", tmp_path / "end.json", input=feed
    ).stderr
    assert "line 2: lat is" in messages and "\x1b" not in messages
    assert [(entity["marking"], entity["type"]) for entity in json.loads((tmp_path / "end.json").read_text())] == [
        ("2", "1.3.0.0.0.0.0")
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("janus", "--utm-zone", "32U"), 2, "N or S for the hemisphere"),
        (("tracks", "absent.csv"), 1, "absent.csv: No such file"),
    ],
)
def test_an_error_is_one_line(arguments, status, message):
    (line,) = run_disworld("gateway", *arguments, status=status).stderr.splitlines()
    assert message in line
