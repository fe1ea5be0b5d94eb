"""Calling compiled kernels: the conversion and checking of arguments, results and exceptions."""

import math
import os
import sys
import threading
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from disworld.components.compiler import ArraySpec, FloatArray
from disworld.components.compiler.loader import load_functions
from disworld.components.compiler.records import make_record_dtype
from disworld.components.compiler.target import IS_BOUNDS_CHECKED

pytestmark = pytest.mark.skipif(os.environ.get("NUMBA_DISABLE_JIT") == "1", reason="needs numba to be enabled")

ROW_DTYPE = make_record_dtype(count="i4", total="f8")


class Cell(NamedTuple):
    row: int
    column: int


def accumulate(
    rows: Annotated[np.ndarray, ArraySpec(ROW_DTYPE)],
    values: Annotated[np.ndarray, ArraySpec(np.float32, 2, is_contiguous=False, is_read_only=True)],
    cell: Cell,
    gain: float,
    is_counted: bool,
):
    if gain < 0:
        raise ValueError("gain must not be negative")
    rows[0].total += gain * values[cell.row, cell.column]
    if is_counted:
        rows[0].count += 1
    return rows[0].count, (rows[0].total, not is_counted), None


def exchange_flags(flags: FloatArray, row_count: int):
    """Set the first flag, and return whether another thread sets the second within `row_count` iterations."""
    flags[0] = 1
    for index in range(row_count):
        flags[2 + index % 2] += 1  # a store that may alias, so that the load is not moved out of the loop
        if flags[1]:
            return True
    return False


def call_numba_helper(value: float):
    return math.gamma(value)


def return_array(values: FloatArray):
    return values


def take_list(values: list):
    pass


@pytest.fixture(scope="module")
def compiled_accumulate():
    return load_functions([accumulate], require_cache=False)[0]


def build_arguments(**overrides):
    values = np.arange(12, dtype=np.float32).reshape(3, 4).T[::-1]
    values.flags.writeable = False
    arguments = {"rows": np.zeros(2, ROW_DTYPE), "values": values, "cell": Cell(1, 2), "gain": 0.5, "is_counted": True}
    return list((arguments | overrides).values())


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"gain": 2, "is_counted": np.False_, "cell": Cell(np.uint8(0), np.int64(1))},
        {"rows": np.zeros(2, make_record_dtype(count="i4", total="f8"))},
    ],
)
def test_a_kernel_gives_the_results_of_its_python_function(compiled_accumulate, overrides):
    arguments = build_arguments(**overrides)
    expected_arguments = [arguments[0].copy(), *arguments[1:]]
    assert compiled_accumulate(*arguments) == accumulate(*expected_arguments)
    assert arguments[0].tolist() == expected_arguments[0].tolist()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rows": None}, "rows of kernel accumulate must be a writable C-contiguous 1-D array"),
        ({"rows": np.zeros(2)}, "rows of"),
        ({"rows": np.zeros((2, 2), ROW_DTYPE)}, "rows of"),
        ({"rows": np.zeros(4, ROW_DTYPE)[::2]}, "rows of"),
        ({"rows": np.frombuffer(bytes(32), ROW_DTYPE)}, "rows of"),
        ({"values": np.zeros((4, 4), ">f4")}, "values of kernel accumulate must be a 2-D array of float32"),
        ({"cell": (1,)}, "cell of kernel accumulate must be a tuple of 2 items"),
        ({"cell": [1, 2]}, "cell of"),
        ({"cell": (1.0, 2)}, "integer"),
        ({"gain": "1"}, "real number"),
        ({"extra": 1}, "takes 5 arguments"),
    ],
)
def test_a_wrong_argument_raises_type_error(compiled_accumulate, overrides, message):
    with pytest.raises(TypeError, match=message):
        compiled_accumulate(*build_arguments(**overrides))


def test_an_exception_reaches_the_caller(compiled_accumulate):
    with pytest.raises(ValueError, match="gain must not be negative"):
        compiled_accumulate(*build_arguments(gain=-1.0))


@pytest.mark.skipif(not IS_BOUNDS_CHECKED, reason="needs NUMBA_BOUNDSCHECK=1")
def test_an_index_out_of_bounds_raises_index_error(compiled_accumulate):
    with pytest.raises(IndexError):
        compiled_accumulate(*build_arguments(cell=(4, 0)))


def test_calls_leak_no_references(compiled_accumulate):
    arguments = build_arguments()
    rows = arguments[0]
    reference_count = sys.getrefcount(rows)
    block_count = sys.getallocatedblocks()
    for _ in range(10_000):
        compiled_accumulate(*arguments)
    assert sys.getrefcount(rows) == reference_count
    assert sys.getallocatedblocks() - block_count < 1000


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (call_numba_helper, "needs numba at run time"),
        (return_array, "must return None, a number"),
        (take_list, "values of kernel take_list"),
    ],
)
def test_an_unsupported_kernel_raises_an_error(monkeypatch, function, message):
    monkeypatch.setattr(sys, "executable", "")
    with pytest.raises(TypeError, match=message):
        load_functions([function], require_cache=False)


def test_a_call_with_many_rows_lets_other_threads_run():
    (compiled,) = load_functions([exchange_flags], require_cache=False)
    flags = np.zeros(4)

    def set_second_flag():
        while not flags[0]:
            pass
        flags[1] = 1

    thread = threading.Thread(target=set_second_flag)
    thread.start()
    assert compiled(flags, 10**10)
    thread.join()
