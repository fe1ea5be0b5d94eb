"""Starts a private nats-server."""

import subprocess
from contextlib import contextmanager

from .prerequisites import require_module, require_program


@contextmanager
def start_nats_server(port, *options, host="127.0.0.1", prefix=()):
    require_module("nats")
    command = [*prefix, require_program("nats-server"), "--addr", host, "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Server is ready" in line for line in server.stderr)
            yield server
        finally:
            server.kill()
