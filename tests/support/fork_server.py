"""Starts commands as forks of a server that has imported them, which saves most of the cost of a start.

A fork has its own descriptors, signals and exit status, joins its threads and runs its `atexit` handlers. It shares the
server's modules, kernels and hash seed. This file is also the server's program, so it imports no other support module.
"""

import atexit
import ctypes
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_MAX_MESSAGE_BYTES = 1 << 20
_POLL_INTERVAL_S = 0.002


class ForkServer:
    """The client's handle on a server process with the environment `env`. Any thread may use it."""

    def __init__(self, env):
        self._env = env
        self._lock = threading.Lock()
        self._connection, self._server_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._process = None

    def _start_process(self):
        # Forks keep the server's stream objects, so those must have been opened on pipes too.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self._server_end:
            descriptor = self._server_end.fileno()
            command = [sys.executable, "-P", __file__, str(descriptor)]
            self._process = subprocess.Popen(command, env=self._env, pass_fds=[descriptor], text=True, **pipes)

    def send_request(self, request, descriptors=()):
        """Send the JSON object `request` with `descriptors`, and return the reply. The first call starts the server."""
        reply = b""
        with self._lock, suppress(ConnectionError):
            if self._process is None:
                self._start_process()
            socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
            reply = self._connection.recv(_MAX_MESSAGE_BYTES)
        assert reply, f"the fork server has exited:\n{self._process.stderr.read()}"
        return json.loads(reply)

    def close(self):
        self._connection.close()
        self._server_end.close()
        if self._process is not None:
            self._process.communicate()


class ForkedProcess:
    """A `disworld` command with the interface of a `subprocess.Popen` that has three text pipes."""

    def __init__(self, server, arguments, env, namespace=None, cwd=".", encoding=None):
        self._server = server
        self._lock = threading.Lock()
        self.returncode = None
        stdin_reader, stdin_writer = os.pipe()
        stdout_reader, stdout_writer = os.pipe()
        stderr_reader, stderr_writer = os.pipe()
        self.stdin = os.fdopen(stdin_writer, "w", encoding=encoding)
        self.stdout = os.fdopen(stdout_reader, encoding=encoding)
        self.stderr = os.fdopen(stderr_reader, encoding=encoding)
        child_descriptors = (stdin_reader, stdout_writer, stderr_writer)
        request = {"arguments": arguments, "env": env, "namespace": namespace, "cwd": str(Path(cwd).resolve())}
        try:
            self.pid = server.send_request(request, child_descriptors)
        finally:
            for descriptor in child_descriptors:
                os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.stderr.close()
        with suppress(BrokenPipeError):
            self.stdin.close()
        self.wait()

    def poll(self):
        with self._lock:
            if self.returncode is None:
                self.returncode = self._server.send_request({"pid": self.pid})
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("disworld", timeout)
            time.sleep(_POLL_INTERVAL_S)
        return self.returncode

    def send_signal(self, signal_number):
        with self._lock:  # only `poll` reaps the process, so its id cannot have been reused
            if self.returncode is None:
                os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _preload_commands():
    """Import what every command and its options need, and load the kernels."""
    from disworld.node.cli.application import LazyGroup
    from disworld.node.kernels import load_node_kernels

    groups = [LazyGroup()]
    for group in groups:
        commands = [group.get_command(None, name) for name in group.list_commands(None)]
        groups += [command for command in commands if isinstance(command, LazyGroup)]
    LazyGroup().get_command(None, "dump").make_context("dump", [__file__])  # typer imports more when it first parses
    load_node_kernels()


def _serve_requests(connection):
    """Answer requests to fork, and to poll a fork. Return only in a fork, with its request."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, _MAX_MESSAGE_BYTES, 3)
        if not message:
            sys.exit()
        request = json.loads(message)
        if "pid" in request:
            exited_pid, wait_status = os.waitpid(request["pid"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(wait_status) if exited_pid else None
        else:
            reply = os.fork()
            for standard_descriptor, descriptor in enumerate(descriptors):
                if reply == 0:
                    os.dup2(descriptor, standard_descriptor)
                os.close(descriptor)
            if reply == 0:
                return request
        connection.send(json.dumps(reply).encode())


def _enter_network_namespace(name):
    """Move this process into the namespace that `ip netns` calls `name`. `os.setns` needs Python 3.12."""
    with Path("/var/run/netns", name).open("rb") as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter the network namespace {name}")


def _run_server():
    exit_status = None

    @atexit.register  # first, so that it runs after the command's own handlers
    def skip_module_teardown():
        """Exit now, since freeing the modules would copy the server's pages and take longer than most commands."""
        if isinstance(exit_status, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_status)

    _preload_commands()
    gc.freeze()  # a collection in a fork would copy every page of the server
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        request = _serve_requests(connection)
    if request["namespace"] is not None:
        _enter_network_namespace(request["namespace"])
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path.insert(0, request["cwd"])  # as `python -m` does
    sys.argv[1:] = request["arguments"]
    try:
        runpy.run_module("disworld.node", run_name="__main__", alter_sys=True)
    except SystemExit as exit_request:
        exit_status = exit_request.code
        raise


if __name__ == "__main__":
    _run_server()
