"""Compiles kernels in worker processes: in parallel, interruptibly, and without numba in the calling process."""

import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from types import FunctionType
from typing import IO, NamedTuple

from .dependencies import Dependencies
from .target import compute_cache_key

_MAX_WORKER_COUNT = 4  # each needs up to 350 MB, and repeats the compilation of the shared formulas
_MIN_KERNELS_PER_WORKER = 3
# `multiprocessing` would either fork a process that may have threads, or import the user's main module again.
_WORKER_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_requests; serve_requests()"


class _Request(NamedTuple):
    key: str
    module_name: str
    function_name: str


class _RequestQueue:
    """The kernels that no worker has taken. Any thread may use it."""

    def __init__(self, functions: Mapping[str, FunctionType]) -> None:
        self._lock = threading.Lock()
        self._taken_functions: set[FunctionType] = set()
        self._functions_by_request = {
            _Request(key, function.__module__, function.__name__): {function, *Dependencies(function).callees}
            for key, function in functions.items()
        }

    def take_request(self, compiled_functions: set[FunctionType]) -> _Request | None:
        """Return the next request for the worker that has `compiled_functions`, and add its functions to those.

        The largest go first, so that the workers finish together. A kernel whose callees only another worker has
        compiled is left for that worker, if possible.
        """
        with self._lock:
            foreign_functions = self._taken_functions - compiled_functions
            scores = {
                request: _measure_bytecode(functions) - 2 * _measure_bytecode(functions & foreign_functions)
                for request, functions in self._functions_by_request.items()
            }
            request = max(scores, key=scores.__getitem__, default=None)
            if request:
                compiled_functions |= self._functions_by_request.pop(request)
                self._taken_functions |= compiled_functions
            return request


def compile_in_workers(functions: Mapping[str, FunctionType], on_compiled: Callable[[str, bytes], None]) -> None:
    """Compile `functions`, which are kernels by cache key, and call `on_compiled(key, object_code)` in other threads.

    A kernel is skipped if no worker can be started, or a worker cannot import or compile it.
    """
    if not functions:
        return
    if not sys.executable or getattr(sys, "frozen", False):  # there is no interpreter to start
        return
    requests = _RequestQueue(functions)
    worker_count = min(_count_cpus(), _MAX_WORKER_COUNT, max(1, len(functions) // _MIN_KERNELS_PER_WORKER))
    # The workers are killed first, which ends any thread that is waiting for one.
    with ThreadPoolExecutor(worker_count) as threads, ExitStack() as workers:
        futures = []
        with suppress(OSError):
            for _ in range(worker_count):
                worker = _start_worker()
                workers.callback(_stop_worker, worker)
                futures.append(threads.submit(_send_requests, worker, requests, on_compiled))
        for future in futures:
            future.result()


def _measure_bytecode(functions: Iterable[FunctionType]) -> int:
    return sum(len(function.__code__.co_code) for function in functions)


def _count_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _start_worker() -> subprocess.Popen[bytes]:
    # Of numba's settings only the one that is in the cache key may affect the code.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["NUMBA_BOUNDSCHECK"] = os.environ.get("NUMBA_BOUNDSCHECK") or "0"
    environment["OPENBLAS_NUM_THREADS"] = "1"
    return subprocess.Popen(
        [sys.executable, "-c", _WORKER_PROGRAM, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,  # so that Ctrl-C is for the calling process to handle
    )


def _stop_worker(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    worker.wait()


def _send_requests(
    worker: subprocess.Popen[bytes], requests: _RequestQueue, on_compiled: Callable[[str, bytes], None]
) -> None:
    """Pass `requests` to `worker` one at a time, until there are none left or it has exited."""
    assert worker.stdin
    assert worker.stdout
    compiled_functions: set[FunctionType] = set()
    with suppress(OSError, EOFError, pickle.UnpicklingError), worker.stdin, worker.stdout:
        while request := requests.take_request(compiled_functions):
            _write_message(worker.stdin, request)
            object_code = pickle.load(worker.stdout)
            if object_code:
                on_compiled(request.key, object_code)


def _write_message(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve_requests() -> None:
    """Run a worker: answer each request on standard input with object code, or with None if that fails."""
    gc.disable()  # numba frees little, so collections would only take time
    replies = sys.stdout.buffer
    sys.stdout = sys.stderr
    requests: SimpleQueue[_Request] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()

    from . import backend, numba_tuning

    numba_tuning.patch_numba()
    while True:
        request = requests.get()
        object_code = None
        with suppress(Exception):  # the calling process then compiles the kernel itself, and raises any error
            function = getattr(importlib.import_module(request.module_name), request.function_name).function
            if compute_cache_key(function) == request.key:  # or else its source has changed since the caller's import
                object_code = backend.compile_kernel(function, request.key)
        _write_message(replies, object_code)


def _read_requests(requests: SimpleQueue[_Request]) -> None:
    """Queue the requests on standard input. Exit as soon as that closes, since the caller may have been killed."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
