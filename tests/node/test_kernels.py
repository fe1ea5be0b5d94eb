"""The start of a node: which kernels it loads, and how it behaves while it compiles them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from disworld.components.compiler.cache import get_cache_directory
from disworld.protocol import FirePdu, encode
from support.captures import pack_eastward_state, write_capture
from support.commands import HEADLESS_ENV, run_disworld, start_command, wait_for_exit
from support.ports import allocate_port
from support.prerequisites import ROOT
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(os.environ.get("NUMBA_DISABLE_JIT") == "1", reason="needs numba to be enabled")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def cold_env(tmp_path):
    """An environment with an empty cache."""
    return HEADLESS_ENV | {"DISWORLD_CACHE_DIR": str(tmp_path)}


@pytest.fixture
def almost_warm_env(cold_env, tmp_path):
    """An environment whose cache lacks only one small kernel."""
    directory = shutil.copytree(get_cache_directory(), tmp_path / "kernels")
    for path in directory.glob("_find_row-*"):
        path.unlink()
    return cold_env


def find_child_ids(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def is_running(process_id):
    try:
        return ") Z " not in Path(f"/proc/{process_id}/stat").read_text()
    except OSError:
        return False


def test_a_node_loads_every_kernel_and_does_not_import_numba():
    script = """
import sys
from disworld.components.compiler import kernels
from disworld.node import Node
Node(offline=True).step(0)
assert not kernels._unloaded_kernels
print(*sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=HEADLESS_ENV)
    assert result.stderr == ""
    kernel_modules = {
        ".".join(("disworld", *path.relative_to(ROOT).with_suffix("").parts))
        for package in ("components", "systems", "node")
        for path in (ROOT / package).rglob("*.py")
        if re.search(rb"^@kernel", path.read_bytes(), re.MULTILINE)
    }
    imported_modules = set(result.stdout.split())
    assert kernel_modules
    assert kernel_modules <= imported_modules
    assert "numba" not in imported_modules


def test_precompile_leaves_nothing_to_compile(almost_warm_env):
    (message,) = run_disworld("precompile", env=almost_warm_env).stderr.splitlines()
    assert message.startswith("disworld: compiling kernels")
    assert "compiling" not in run_disworld("fly", "--offline", "--duration", 0, env=almost_warm_env).stderr


def test_replay_compiles_before_it_starts(almost_warm_env, tmp_path):
    write_capture(tmp_path / "exercise.pcap", [(0, pack_eastward_state(1, 0))])
    result = run_disworld("replay", tmp_path / "exercise.pcap", "--offline", env=almost_warm_env)
    assert result.stderr.startswith("disworld: compiling kernels")
    assert result.stderr.count("compiling") == 1


def test_precompile_fails_if_it_cannot_write_the_cache(cold_env, tmp_path):
    (tmp_path / "kernels").touch()
    assert str(tmp_path) in run_disworld("precompile", env=cold_env, status=1).stderr


def test_nothing_is_compiled_if_jit_is_disabled(cold_env, tmp_path):
    result = run_disworld("demo", "--offline", "--duration", 1, env=cold_env | {"NUMBA_DISABLE_JIT": "1"})
    assert "Warning" not in result.stderr
    assert not any(tmp_path.iterdir())


@linux_only
def test_a_datagram_that_arrives_during_compilation_is_recorded_with_its_arrival_time(almost_warm_env, tmp_path):
    port = allocate_port()
    capture = tmp_path / "start.pcapng"
    options = ("--listen", f"127.0.0.1:{port}", "--duration", 0.2, "--stats", "-")
    with start_command("record", capture, *options, env=almost_warm_env) as process:
        assert "compiling" in process.startup_line
        wait_until(lambda: find_child_ids(process))
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(encode(FirePdu()), ("127.0.0.1", port))
        sent_time = time.time()
        output, _ = wait_for_exit(process)
    assert json.loads(output)["frames"] > 1
    assert json.loads(run_disworld("dump", capture, "--times").stdout)["time"] <= sent_time


@linux_only
@pytest.mark.parametrize(("signal_name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_during_compilation_ends_the_command_and_its_workers(cold_env, signal_name, status):
    with start_command("listen", "--listen", f"127.0.0.1:{allocate_port()}", env=cold_env) as process:
        worker_ids = wait_until(lambda: find_child_ids(process))
        process.send_signal(getattr(signal, signal_name))
        assert wait_for_exit(process, status) == ("", "")
    wait_until(lambda: not any(map(is_running, worker_ids)))
