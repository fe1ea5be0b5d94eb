"""Starting a program that has a kernel, with each state of the cache."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import HEADLESS_ENV
from support.waiting import TIMEOUT_S

KERNEL_SOURCE = """
from disworld.components.compiler import kernel
import formula

@kernel
def evaluate(x: float):
    return formula.apply_gain(x)
"""
# Unlike `load_kernels`, this leaves out disworld's own kernels, which the test's cache does not have.
PROGRAM = """
import sys
from disworld.components.compiler.loader import load_functions
import sample
{setup}
(evaluate,) = load_functions([sample.evaluate.function], require_cache=False)
print(evaluate(3.0), "numba" in sys.modules)
{teardown}
"""


@pytest.fixture
def run_program(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL_SOURCE)
    (tmp_path / "formula.py").write_text("def apply_gain(x): return 2 * x")

    def run(setup="", teardown="", status=0, **variables):
        """Return the words on standard output, and the lines on standard error."""
        environment = HEADLESS_ENV | {"DISWORLD_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "0"} | variables
        command = [sys.executable, "-c", PROGRAM.format(setup=setup, teardown=teardown)]
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S
        )
        assert result.returncode == status, result.stderr
        return result.stdout.split(), result.stderr.splitlines()

    return run


def test_two_first_runs_at_once_fill_the_cache_and_a_changed_formula_is_compiled_again(run_program, tmp_path):
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(run_program, ["", ""]))
    assert [output for output, _ in results] == [["6.0", "False"]] * 2
    assert len(list((tmp_path / "kernels").glob("*.kernel"))) == 1
    assert run_program() == (["6.0", "False"], [])

    (tmp_path / "formula.py").write_text("def apply_gain(x): return 20 * x")
    output, (message,) = run_program()
    assert output == ["60.0", "False"]
    assert message.startswith("compiling kernels")


def test_without_a_writable_cache_a_program_compiles_and_says_why(run_program, tmp_path):
    output, (message,) = run_program(DISWORLD_CACHE_DIR=str(tmp_path / "sample.py"), DISWORLD_CPU="generic")
    assert output == ["6.0", "False"]
    assert "at every start; set DISWORLD_CACHE_DIR" in message


def test_a_formula_that_changes_after_its_import_is_compiled_as_imported(run_program):
    output, _ = run_program("open('formula.py', 'w').write('def apply_gain(x): return 20 * x')")
    assert output == ["6.0", "True"]


def test_without_workers_a_program_compiles_itself_and_its_own_numba_code_works(run_program):
    user_code = "import numba, numpy; print(numba.njit(lambda n: numpy.ones(n).size + 2**n)(4))"
    output, _ = run_program("sys.executable = 'missing-python'", user_code)
    assert output == ["6.0", "True", "20"]


def test_an_unknown_cpu_is_an_error(run_program):
    _, messages = run_program(status=1, DISWORLD_CPU="z80")
    assert "DISWORLD_CPU must be one of generic" in messages[-1]
