"""The window's worker threads, and the `WorkerGroup` that stops them when the window closes."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

log = logging.getLogger("disworld")

_P = ParamSpec("_P")
_T = TypeVar("_T")
_STOP_TIMEOUT_S = 0.25


class Worker(threading.Thread):
    """Runs jobs in order. The thread starts with the first job.

    It is a daemon thread, because the interpreter would wait at exit for a `ThreadPoolExecutor` that is reading a file.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.is_stopped = False
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._logged_error_types: set[type[Exception]] = set()

    def submit(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Future[_T | None]:
        """Queue a call of `function`. The result is None if the worker is stopped, or if the call raises.

        The first exception of each type is logged, so a failed job neither ends the node nor floods the terminal.
        """
        future: Future[_T | None] = Future()
        if self.is_stopped:
            future.set_result(None)
            return future
        job = partial(function, *args, **kwargs)
        self._jobs.put(lambda: future.set_result(self._call_job(job)))
        if self.ident is None:
            self.start()
        return future

    def stop(self) -> None:
        """Skip the queued jobs, and end the running one at its next `raise_if_stopped`. This does not wait."""
        self.is_stopped = True
        self._jobs.put(None)

    def run(self) -> None:
        """Run the jobs until `stop`."""
        for run_job in iter(self._jobs.get, None):
            run_job()

    def _call_job(self, job: Callable[[], _T]) -> _T | None:
        try:
            raise_if_stopped()
            return job()
        except Exception as error:
            if not self.is_stopped and type(error) not in self._logged_error_types:
                self._logged_error_types.add(type(error))
                log.exception("the window's %s thread failed", self.name)
            return None


class WorkerGroup:
    """Owns the workers of one window."""

    def __init__(self) -> None:
        self._workers: list[Worker] = []

    def create_worker(self, name: str) -> Worker:
        """Return a new worker, whose thread has `name`."""
        worker = Worker(name)
        self._workers.append(worker)
        return worker

    def close(self) -> None:
        """Stop the workers, and wait up to `_STOP_TIMEOUT_S`. A thread that is still blocked ends when it returns."""
        deadline_s = time.monotonic() + _STOP_TIMEOUT_S
        for worker in self._workers:
            worker.stop()
        for worker in filter(Worker.is_alive, self._workers):
            worker.join(max(deadline_s - time.monotonic(), 0))


def raise_if_stopped() -> None:
    """Raise CancelledError if the calling thread is a stopped `Worker`. A long job calls this between its steps."""
    thread = threading.current_thread()
    if isinstance(thread, Worker) and thread.is_stopped:
        raise CancelledError
