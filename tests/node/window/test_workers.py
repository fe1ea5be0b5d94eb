"""The window's worker threads: failed jobs, and stopping."""

import subprocess
import sys
import threading

from disworld.node.window.workers import WorkerGroup, raise_if_stopped
from support.waiting import TIMEOUT_S, wait_until


def test_a_failed_job_is_logged_once_and_the_next_job_runs(caplog):
    workers = WorkerGroup()
    worker = workers.create_worker("test")
    jobs = [worker.submit(divmod, 7, divisor) for divisor in (0, 0, 2)]
    assert [job.result(TIMEOUT_S) for job in jobs] == [None, None, (3, 1)]
    assert caplog.messages == ["the window's test thread failed"] and "ZeroDivisionError" in caplog.text
    workers.close()


def test_closing_ends_the_running_job_and_skips_the_others(caplog):
    workers = WorkerGroup()
    worker = workers.create_worker("test")
    has_started = threading.Event()
    jobs = [worker.submit(wait_until, lambda: has_started.set() or raise_if_stopped()), worker.submit(int)]
    assert has_started.wait(TIMEOUT_S)
    workers.close()
    jobs.append(worker.submit(int))
    worker.join(TIMEOUT_S)
    assert not worker.is_alive() and not caplog.messages
    assert [job.result(0) for job in jobs] == [None] * 3


def test_a_blocked_job_does_not_prevent_exit():
    code = """
import threading
from disworld.node.window.workers import WorkerGroup
workers = WorkerGroup()
has_started = threading.Event()
workers.create_worker("test").submit(lambda: has_started.set() or threading.Event().wait())
has_started.wait()
workers.close()
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=TIMEOUT_S).returncode == 0
