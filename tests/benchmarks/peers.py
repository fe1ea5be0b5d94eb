"""Runs a workload in this checkout and in its peers, each in a worker process, and compares their CPU times.

A worker writes `{}` when it is ready, and then answers each line of its standard input with one line of JSON. The
workers take turns, so that a change in the machine's speed affects all alike. See docs/performance.md, "Peers".
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

CHECKOUT = "disworld"
RELEASE = "release f7d12e8"
OPENDIS = "opendis"
KDIS_OBJECTS = "KDIS with PDU objects"
KDIS_ARRAY = "KDIS with an array"
# The environment variable that names the executable of each optional peer.
PEER_VARIABLES = {
    RELEASE: "DISWORLD_RELEASE_PYTHON",
    KDIS_OBJECTS: "DISWORLD_KDIS_RECEIVER",
    KDIS_ARRAY: "DISWORLD_KDIS_RECEIVER",
}
WORKLOADS_SCRIPT = Path(__file__).absolute().with_name("workloads.py")


def get_executable(peer):
    """Return the program that runs the workers of `peer`, or None if its environment variable is not set."""
    if peer in PEER_VARIABLES:
        return os.environ.get(PEER_VARIABLES[peer]) or None
    return sys.executable


def build_commands(peer_arguments):
    """Return a command line for each available peer in `peer_arguments`, which maps peers to argument lists."""
    return {
        peer: [executable, *map(str, arguments)]
        for peer, arguments in peer_arguments.items()
        if (executable := get_executable(peer))
    }


def build_workload_commands(*arguments):
    """Return the command lines that run workloads.py with `arguments` in the checkout and in the release."""
    return build_commands(dict.fromkeys((CHECKOUT, RELEASE), (WORKLOADS_SCRIPT, *arguments)))


class Worker:
    """A worker process, as a context manager that waits until it is ready and terminates it on exit."""

    def __init__(self, command):
        self._command = command

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process_id = self._process.pid
        self._read_reply()
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()

    def send_request(self, request=""):
        """Write `request` as one line, and return the decoded reply."""
        print(request, file=self._process.stdin, flush=True)
        return self._read_reply()

    def _read_reply(self):
        for line in self._process.stdout:
            if line.startswith("{"):  # other lines are the output of the command under test
                return json.loads(line)
        raise RuntimeError(f"worker {self._command} exited with status {self._process.wait()} before it replied")


@contextmanager
def start_workers(commands):
    """Yield a `Worker` for each of `commands`. On Linux they share one core with this process, for equal caches."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(command)) for name, command in commands.items()}
        if sys.platform == "linux":
            cores = os.sched_getaffinity(0)
            stack.callback(os.sched_setaffinity, 0, cores)
            core = sorted(cores)[os.getpid() % len(cores)]
            for process_id in (0, *(worker.process_id for worker in workers.values())):
                os.sched_setaffinity(process_id, {core})
        yield workers


def measure_in_turns(commands, turn_count):
    """Run `turn_count` turns of each worker of `commands`, and return an array of each one's samples in ms."""
    samples_s = {name: [] for name in commands}
    with start_workers(commands) as workers:
        for _ in range(turn_count):
            for name, worker in workers.items():
                samples_s[name] += worker.send_request()["samples_s"]
    return {name: 1e3 * np.array(samples) for name, samples in samples_s.items()}


def report_missing_peer(report, label, peer):
    report.print_skipped(label, f"{PEER_VARIABLES[peer]} is not set")


def report_speedups(report, times_ms, targets):
    """Print `times_ms`, and check the checkout's speed-up over each peer in `targets` against its minimum."""
    for name, time_ms in times_ms.items():
        report.print_value(f"  {name}", time_ms, "ms")
    for peer, target in targets.items():
        label = f"  speed-up over {peer}"
        if peer in times_ms:
            report.check_at_least(label, times_ms[peer] / times_ms[CHECKOUT], target)
        else:
            report_missing_peer(report, label, peer)


def compare_mean_times(report, commands, turn_count, targets):
    """Measure `commands` in turns, report the mean of each one's samples, and return the samples in ms."""
    samples_ms = measure_in_turns(commands, turn_count)
    report_speedups(report, {name: samples.mean() for name, samples in samples_ms.items()}, targets)
    return samples_ms
