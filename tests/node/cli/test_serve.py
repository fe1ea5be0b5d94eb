"""`disworld serve`, and the manual's plug-in examples."""

import json
import re
import socket
import tomllib
from contextlib import closing

import pytest

from disworld.components import Transport
from disworld.node import node as node_module
from disworld.node.cli.application import app
from disworld.node.cli.messages import UsageError
from disworld.node.serve import HttpFeed, TacviewFeed
from support.captures import pack_entity_state, write_capture
from support.commands import start_command, terminate_command
from support.feeds import TacviewClient, request_path
from support.nodes import NodeHarness
from support.ports import allocate_port
from support.prerequisites import ROOT
from support.waiting import read_until_line


def run_serve(*arguments):
    app(["serve", "--offline", "--duration", "0", *map(str, arguments)], standalone_mode=False)


def read_manual_block(language):
    """Return the manual's code block in `language`, with free ports."""
    page = (ROOT / "docs/reference/serve.md").read_text(encoding="utf-8")
    (block,) = re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return re.sub("42674|8080", lambda _: str(allocate_port()), block)


def test_a_filtered_capture_is_served_to_both_outputs(tmp_path):
    states = [(time, pack_entity_state(force, time, force=force)) for time in range(0, 600, 5) for force in (1, 2)]
    path = write_capture(tmp_path / "in.pcap", states)
    with start_command(
        "serve", "--from", path, "--force", "opposing", "--tacview", 0, "--http", 0, fork=False
    ) as process:
        tacview_address, http_address = (
            ("127.0.0.1", int(read_until_line(process.stderr, f"serving {name} on 127.0.0.1:").rpartition(":")[2]))
            for name in ("Tacview", "HTTP")
        )
        with closing(TacviewClient(tacview_address)) as client:
            client.read_until(lambda: client.objects)
            features = json.loads(request_path(http_address, "/entities.geojson").body)["features"]
            assert terminate_command(process) == ("", "")
            client.read_to_end()
    assert [feature["properties"]["id"] for feature in features] == list(client.get_entities()) == ["1:2:2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "at least one output"),
        (["--http", "localhost"], "'localhost' has no port"),
        (["--tacview", "70000"], "port up to 65535"),
        (["--http", "0", "--every", "0"], "update interval"),
        (["--http", "0", "--allow-origin", "example.org"], "SCHEME://HOST"),
        (["--tacview", "0", "--allow-origin", "*"], "needs --http"),
        (["--tacview", "0", "--speed", "2"], "for a capture"),
    ],
)
def test_invalid_options_are_usage_errors(arguments, message):
    with pytest.raises(UsageError, match=message):
        run_serve(*arguments)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(OSError, match=f"cannot serve HTTP on 127.0.0.1:{port}: "):
            run_serve("--tacview", 0, "--http", port)


def test_the_manuals_python_example_runs(monkeypatch):
    monkeypatch.setattr(node_module, "open_transport", lambda settings: Transport())
    names = {}
    exec(read_manual_block("python").replace("duration_s=60", "duration_s=0"), names)
    system_stats = names["node"].stats()["systems"]
    assert not system_stats["TacviewFeed"]["switched_off"] and not system_stats["HttpFeed"]["switched_off"]


def test_the_manuals_config_loads_the_feeds():
    harness = NodeHarness(**tomllib.loads(read_manual_block("toml")))
    with harness.node as node:
        feeds = {type(system): system for system in node.systems}
        node.spawn(marking="OWN")
        harness.step(0)
        assert b'"OWN"' in request_path(feeds[HttpFeed].address, "/entities.geojson").body
        assert feeds[TacviewFeed].interval_s == 0.2
