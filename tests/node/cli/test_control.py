"""`disworld control`, against a running node."""

import pytest

from disworld.node.cli import app
from disworld.node.cli.messages import UsageError
from support.commands import run_disworld, start_command, terminate_command
from support.ports import allocate_port


def test_a_manager_stops_queries_starts_comments_and_removes():
    network = "--to", f"127.255.255.255:{allocate_port()}"

    def run_control(*arguments, status=0, wait=20):
        wait_options = () if arguments[0] == "comment" else ("--wait", wait)
        result = run_disworld("control", *arguments, *wait_options, *network, status=status, fork=False)
        return " ".join(result.stdout.split())

    with start_command(
        "run", "engagement", "--only", "blue", "--id", "1:2", "--manager", "1:9", "--rate", 20, *network
    ) as node:
        assert run_control("stop", "1:2") == "1:2:0 able"
        assert run_control("query", "1:2", "--reliable") == "1:2:0 entities=4 running=0"
        assert run_control("start", "1:2:1") == "1:2:1 able"
        assert run_control("remove", "1:2:3", "--id", "1:8", status=1) == "1:2:3 unable"
        assert run_control("comment", "lunch\x1b[2J") == ""
        assert run_control("remove", "1:2:3", "--id", "1:9") == "1:2:3 able"
        output, messages = terminate_command(node)
    assert "says: lunch\\x1b[2J" in output
    assert "--manager 1:8 allows it" in messages


def test_a_request_without_a_reply_fails():
    assert "no reply was received" in run_disworld("control", "start", "--offline", "--duration", 9, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("stop", "1:x"), "is not a recipient"),
        (("remove", "1:2"), "name an entity"),
        (("query", "--datum", "hue"), "marking"),
    ],
)
def test_a_usage_error_lists_the_valid_values(arguments, message):
    with pytest.raises(UsageError, match=message):
        app(["control", *arguments, "--offline", "--duration", "1"], standalone_mode=False)
