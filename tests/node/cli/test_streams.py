"""Closed standard streams, control characters on a terminal, and Ctrl-C during imports."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disworld.node.escaping import escape_json
from disworld.protocol.capture import read_datagrams
from support.captures import pack_eastward_state, write_capture
from support.commands import DISWORLD_COMMAND, HEADLESS_ENV, run_disworld, start_command
from support.nodes import build_entity_state
from support.ports import allocate_port
from support.prerequisites import posix_only

pytestmark = posix_only

INTERRUPTED_IMPORT = """
import runpy, signal, sys

class InterruptingFinder:
    def find_spec(name, *arguments):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise RuntimeError from error  # as a class body or an extension module may

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptingFinder)
runpy.run_module("disworld.node", run_name="__main__")
"""


@pytest.fixture
def closed_pipe():
    """The writing end of a pipe whose reader has exited."""
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def run_redirected(redirection, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *DISWORLD_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=HEADLESS_ENV, timeout=60)


def test_check_keeps_its_exit_status(tmp_path, closed_pipe):
    capture = write_capture(tmp_path / "in", [(0, pack_eastward_state(1, 0)[:50])])
    assert run_disworld("check", capture, status=1, stdout=closed_pipe).stderr == ""


def test_a_simulation_records_to_its_end(tmp_path, closed_pipe):
    path = tmp_path / "out.pcapng"
    options = ("--offline", "--duration", 6, "--rate", 5, "--record", path)
    run_disworld("fly", *options, stdout=closed_pipe, stderr=closed_pipe)
    times = [datagram.time for datagram in read_datagrams(path)]
    assert times[-1] - times[0] == pytest.approx(6, abs=0.01)


def test_listen_continues_for_its_results_and_says_so(tmp_path, closed_pipe):
    options = ("--offline", "--duration", 2, "--rate", 5, "--stats", tmp_path / "stats")
    assert run_disworld("listen", *options, stdout=closed_pipe).stderr.count("standard output was closed") == 1
    assert json.loads((tmp_path / "stats").read_text())["frames"] == 11


def test_listen_ends_if_it_only_prints(closed_pipe):
    messages = run_disworld("listen", "--listen", f"127.0.0.1:{allocate_port()}", stdout=closed_pipe).stderr
    assert len(messages.splitlines()) == 1


def test_a_recording_whose_reader_exits_is_a_failure(tmp_path):
    path = tmp_path / "fifo"
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with start_command(
        "fly", "--headless", "--listen", "127.0.0.1:0", "--heartbeat", 0.05, "--record", path
    ) as process:
        os.close(reader)
        assert process.wait(60) == 1
        assert f"{path}: Broken pipe; the recording ends here" in process.stderr.read()


def test_a_recording_on_standard_output_has_no_text_in_it(tmp_path):
    path = tmp_path / "out.pcapng"
    result = run_redirected(f"| cat > '{path}'", "fly", "--offline", "--duration", 0, "--record", "/dev/stdout")
    assert "airspeed" in result.stderr
    assert len(list(read_datagrams(path))) == 2


def test_an_output_does_not_replace_standard_input(tmp_path):
    path = tmp_path / "tracks.csv"
    content = "time,lat,lon\n0,50,8\n"
    path.write_text(content)
    options = ["--offline", "--duration", 0, "--stats", path, "--overwrite"]
    result = run_redirected(f"< '{path}'", "gateway", "tracks", "-", *options)
    assert (result.returncode, path.read_text()) == (2, content)
    assert "as standard input" in result.stderr


def test_a_recording_is_intact_without_any_standard_stream(tmp_path):
    path = tmp_path / "out.pcapng"
    assert run_redirected("<&- >&- 2>&-", "fly", "--offline", "--duration", 0, "--record", path).returncode == 0
    assert len(list(read_datagrams(path))) == 2


@pytest.mark.parametrize(
    ("redirection", "arguments", "status", "message"),
    [
        (">&-", ["types", "F-16"], 1, "standard output is closed"),
        (">&-", ["fly", "--offline", "--duration", 0, "--snapshot", "-"], 1, "standard output is closed"),
        (">&-", ["fly", "--offline", "--duration", 0, "--stats", os.devnull], 0, "offline"),
        (">/dev/full", ["types", "F-16"], 1, "standard output: No space left on device"),
        ("<&-", ["send", "-", "--offline"], 0, "PDUs sent: 0"),
    ],
)
def test_an_unusable_stream_gives_a_message(redirection, arguments, status, message):
    result = run_redirected(redirection, *arguments)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (status, f"disworld: {message}")


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    command = [sys.executable, "-c", INTERRUPTED_IMPORT.format(module=module), "listen", "--offline", "--duration", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.mark.parametrize(
    "command", ["listen --snapshot - --from", "listen --json --from", "dump", "view --headless --speed 1000"]
)
def test_no_control_character_of_a_marking_is_printed(command, tmp_path):
    capture = write_capture(tmp_path / "in", [(0, build_entity_state(marking=b"\1A\x9b2J\x7f\x1b"))])
    result = run_disworld(*command.split(), capture)
    assert "2J" in result.stdout or "9b324a" in result.stdout
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()


@given(st.text())
def test_escaped_json_is_printable_and_has_the_same_value(text):
    escaped = escape_json(json.dumps(text, ensure_ascii=False).encode()).decode("ascii")
    assert escaped.isprintable()
    assert json.loads(escaped) == text


def test_dump_keeps_its_exit_status_for_what_it_has_read(tmp_path, closed_pipe):
    capture = write_capture(
        tmp_path / "in", [(0, pack_eastward_state(1, 0)[:50]), *[(0, pack_eastward_state(1, 0))] * 100]
    )
    assert "bad PDUs left out: 1" in run_disworld("dump", capture, status=1, stdout=closed_pipe).stderr
