"""`disworld soldier`, as a user runs it."""

import json
from collections import Counter

import pytest

from disworld.protocol.capture import read_batches
from support.commands import run_disworld


def test_it_walks_fires_and_sends_its_motion(tmp_path):
    capture = tmp_path / "walk.pcapng"
    snapshot = tmp_path / "last.json"
    soldier_options = ("--at", "50,10,100", "--heading", 90, "--frequency", "30MHz", "--rate", 20)
    result_options = ("--offline", "--duration", 1.95, "--record", capture, "--snapshot", snapshot)
    result = run_disworld(
        "soldier", "--walk", "--fire", "--motion-rate", 10, *soldier_options, *result_options, fork=False
    )
    assert result.stdout.splitlines()[-1].endswith("walking, rifle fired")
    (final_state,) = json.loads(snapshot.read_text())
    assert (final_state["type"], final_state["appearance"]) == ("3.1.225.11.5.41.0", 2 << 16 | 3 << 24)
    assert ((final_state["lon_deg"] - 10) * 71_697, final_state["alt_m"]) == pytest.approx((1.5 * 1.95, 100), abs=0.01)
    sent = Counter((pdu[2], len(pdu)) for batch in read_batches(capture) for pdu in batch.to_payloads())
    assert sent[20, 288] == 20 and sent[2, 96] == sent[3, 104] == 9 and sent[25, 104] == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--motion-rate", 60, "--headless"), 2, "1 to 30"),
        (("--motion", __file__, "--headless"), 1, "not a BVH file"),
        ((), 1, "--headless"),
    ],
)
def test_an_error_is_reported(arguments, status, message):
    assert message in run_disworld("soldier", *arguments, status=status).stderr
