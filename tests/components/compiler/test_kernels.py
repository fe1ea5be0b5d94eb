"""The `kernel` decorator."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from disworld.components.compiler import kernel, kernels, loader


def double(value: int):
    return 2 * value


@pytest.fixture(autouse=True)
def enabled_jit(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "0")
    monkeypatch.setattr(kernels, "_unloaded_kernels", [])


def test_first_calls_from_several_threads_load_a_kernel_once(monkeypatch):
    barrier = threading.Barrier(4)
    loaded_functions = []

    def load_functions(functions, require_cache):
        loaded_functions.extend(functions)
        time.sleep(0.05)  # lets the other threads arrive
        return functions

    def call_kernel(value):
        barrier.wait()
        return declared(value)

    monkeypatch.setattr(loader, "load_functions", load_functions)
    declared = kernel(double)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call_kernel, range(4))) == [0, 2, 4, 6]
    assert loaded_functions == [double]


def test_an_interrupted_load_is_repeated_by_the_next_call(monkeypatch):
    def interrupt(functions, require_cache):
        raise KeyboardInterrupt

    declared = kernel(double)
    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(loader, "load_functions", interrupt)
        declared(1)
    assert declared(2) == 4
