"""Runs the `disworld` command as a user does, in a process of its own.

In tests on Linux, that process is usually a fork of a server that has imported the commands. Pass `fork=False` to start
a new interpreter, as one test of each command does, and as any test of the start itself must.
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from .fork_server import ForkedProcess, ForkServer
from .namespaces import NETNS_EXEC
from .prerequisites import require_module
from .waiting import TIMEOUT_S

DISWORLD_COMMAND = [sys.executable, "-m", "disworld.node"]
HEADLESS_ENV = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and "SDL_" not in name}
# The fork server has read these variables before it forks.
_STARTUP_VARIABLE_PREFIXES = ("PYTHON", "NUMBA_", "DISWORLD_CACHE_DIR", "DISWORLD_CPU", "LANG", "LC_", "TZ")
_fork_server = None


@contextmanager
def use_fork_server():
    """Let commands be forked in the block. Benchmarks do without, since they measure whole processes."""
    global _fork_server
    if sys.platform != "linux" or "COVERAGE_PROCESS_CONFIG" in HEADLESS_ENV:  # a fork would not save its coverage
        yield
        return
    with closing(ForkServer(HEADLESS_ENV)) as _fork_server:
        yield
    _fork_server = None


def _can_fork(prefix, env, options):
    """Return whether a fork would behave as a new interpreter after `prefix`, with `env` and `Popen`'s `options`."""
    changed_names = {name for name, _ in env.items() ^ HEADLESS_ENV.items()}
    return (
        _fork_server is not None
        and (not prefix or prefix[:-1] == NETNS_EXEC)
        and options.keys() <= {"cwd", "encoding"}
        and not any(name.startswith(_STARTUP_VARIABLE_PREFIXES) for name in changed_names)
    )


def _create_process(arguments, *, prefix=(), env=HEADLESS_ENV, fork=True, **options):
    arguments = [str(argument) for argument in arguments]
    if fork and _can_fork(prefix, env, options):
        return ForkedProcess(_fork_server, arguments, env, namespace=prefix[-1] if prefix else None, **options)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*prefix, *DISWORLD_COMMAND, *arguments], env=env, text=True, **pipes | options)


@contextmanager
def _open_process(arguments, **options):
    """Start a command, and kill it when the block ends or after a timeout, so that no test hangs on its output."""
    with _create_process(arguments, **options) as process:
        watchdog = threading.Timer(5 * TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            watchdog.join()
            process.kill()


def run_disworld(*arguments, status=0, input="", **options):
    """Run a command to completion, and check its exit status."""
    with _open_process(arguments, **options) as process:
        return subprocess.CompletedProcess(arguments, status, *wait_for_exit(process, status, input))


@contextmanager
def start_command(*arguments, **options):
    """Yield a process that has opened its sockets and reported that in `startup_line`. Kill it when the block ends."""
    with _open_process(arguments, **options) as process:
        process.startup_line = process.stderr.readline()
        yield process


def wait_for_exit(process, status=0, input=""):
    """Write `input` to a command, check its exit status, and return the rest of its standard output and error.

    `communicate` would lose text that earlier `readline` calls have buffered.
    """
    with ThreadPoolExecutor() as threads:
        texts = threads.map(lambda pipe: pipe and pipe.read(), (process.stdout, process.stderr))
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(input)
        output, messages = texts
    assert process.wait() == status, messages
    return output, messages


def terminate_command(process):
    """Send SIGTERM to a command, and return the result of `wait_for_exit`."""
    if sys.platform == "win32":
        pytest.skip("Windows has no SIGTERM")
    process.terminate()
    return wait_for_exit(process)


def limit_file_size(max_bytes):
    """Return options that limit a command's files to `max_bytes`. Bytecode is disabled, as it would be truncated."""
    resource = require_module("resource")
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        "env": HEADLESS_ENV | {"PYTHONDONTWRITEBYTECODE": "1"},
    }
