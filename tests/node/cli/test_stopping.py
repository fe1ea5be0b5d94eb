"""How a command ends: on a signal straight after its start-up line."""

import json
import signal

import pytest

from support.commands import run_disworld, start_command
from support.ports import allocate_port
from support.prerequisites import posix_only

# A plug-in is loaded before the start-up line, so it can make the signal come at the very moment of that line.
SIGNALLING_PLUGIN = """
import logging, signal
from disworld.systems import System

class Idle(System):
    def process(self, frame): ...

class _Signaller(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("listening"):
            signal.raise_signal({number})

logging.getLogger("disworld").addHandler(_Signaller())
"""


@pytest.mark.parametrize(
    ("command", "signal_number", "printed", "status"),
    [(["demo", "--headless"], signal.SIGINT, "PDUs sent: 1", 0), (["check", "--json"], signal.SIGTERM, "{", 1)],
)
def test_a_signal_at_the_start_up_line_waits_for_the_first_frame(command, signal_number, printed, status, tmp_path):
    plugin = tmp_path / "signalling.py"
    plugin.write_text(SIGNALLING_PLUGIN.format(number=int(signal_number)))
    options = ("--listen", allocate_port(), "--plugin", plugin, "--stats", tmp_path / "stats")
    result = run_disworld(*command, *options, status=status)
    assert printed in result.stdout
    assert json.loads((tmp_path / "stats").read_text())["frames"] == 1


@posix_only
def test_send_ends_as_other_commands_do():
    with start_command("send", "-", "--to", f"127.0.0.1:{allocate_port()}") as sender:
        sender.terminate()
        assert (sender.wait(60), sender.stderr.read()) == (0, "disworld: PDUs sent: 0\n")
