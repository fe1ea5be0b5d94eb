"""Compiles the kernels, makes every test deterministic, and summarizes the skipped tests."""

import gc
import itertools
import os
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from disworld.node.kernels import load_node_kernels
from support import commands

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

sys.dont_write_bytecode = False
for env in (os.environ, commands.HEADLESS_ENV):
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker and each command would compile every module again
    env.setdefault("OPENBLAS_NUM_THREADS", "1")  # the others would spin on the cores of other workers
    env.setdefault("DISWORLD_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "disworld"))

# A run in the background or under nohup ignores these, and its commands would too. A handler is not inherited.
for number in (signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGINT)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart():
    """Fill the cache before xdist starts its workers, so that neither they nor the tests' commands compile."""
    load_node_kernels()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Exempt modules and test items from garbage collection, which would scan them again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def use_sequential_application_ids(first_id):
    """Replace random application ids, which sometimes equal another node's or that of the test's own PDUs."""
    numbers = itertools.count(first_id, 20)
    with patch("disworld.components.settings.secrets", SimpleNamespace(randbelow=lambda end: next(numbers) % end)):
        yield


@pytest.fixture(scope="module", autouse=True)
def distinct_shared_nodes():
    with use_sequential_application_ids(50_000):
        yield


@pytest.fixture(autouse=True)
def distinct_nodes():
    with use_sequential_application_ids(20_000):
        yield


@pytest.fixture(scope="session", autouse=True)
def forked_commands():
    with commands.use_fork_server():
        yield


def pytest_terminal_summary(terminalreporter):
    """Print one line with the number of skipped tests for each missing prerequisite."""
    reports = terminalreporter.stats.get("skipped", [])
    reason_counts = Counter(report.longrepr[-1].removeprefix("Skipped: ") for report in reports)
    if reason_counts:
        reasons = ", ".join(f"{reason} ({count})" for reason, count in reason_counts.most_common())
        terminalreporter.write_line(f"{len(reports)} skipped: {reasons}; see CONTRIBUTING.md")
