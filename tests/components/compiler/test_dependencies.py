"""The cache key of a kernel, which must change with whatever changes its machine code."""

from types import ModuleType

import pytest

from disworld.components.compiler import target

FORMULAS_SOURCE = """
import numpy as np
GAIN = 2.0
TABLE = np.arange(2000.0)
def look_up(index, offset=1):
    return TABLE[index + offset]
def amplify(index):
    return GAIN * look_up(index)
"""
KERNEL_SOURCE = """
import enum
from math import sin as wave
from typing import Annotated
import numpy as np
from disworld.components.compiler import ArraySpec
from disworld.components.compiler.records import make_record_dtype
class Mode(enum.IntEnum):
    MOVING = 3
LIMITS = (4.0, 5.0)
ROW_DTYPE = make_record_dtype(mode="i1", speed="f8")
def update(rows: Annotated[np.ndarray, ArraySpec(ROW_DTYPE)], index: int):
    if rows[index].mode == Mode.MOVING:
        rows[index].speed = min(wave(formulas.amplify(index)), LIMITS[1])
"""


def compute_key(old="", new=""):
    formulas = ModuleType("formulas")
    exec(FORMULAS_SOURCE.replace(old, new), vars(formulas))
    namespace = {"formulas": formulas, "__name__": "kernels"}
    exec(KERNEL_SOURCE.replace(old, new), namespace)
    return target.compute_cache_key(namespace["update"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("min(", "max("),
        ("index + offset", "index - offset"),
        ("offset=1", "offset=2"),
        ("GAIN = 2.0", "GAIN = 2"),
        ("np.arange(2000.0)", "np.arange(2000.0); TABLE[1000] = 0"),
        ("sin as", "cos as"),
        ("MOVING = 3", "MOVING = 4"),
        ("5.0)", "6.0)"),
        ('speed="f8"', 'speed="f4"'),
        ("ArraySpec(ROW_DTYPE)", "ArraySpec(ROW_DTYPE, is_contiguous=False)"),
        ("index: int", "index: bool"),
    ],
)
def test_the_key_changes_with_the_source(old, new):
    assert compute_key(old, new) != compute_key()


def test_the_key_ignores_comments_and_unused_constants():
    assert compute_key("import numpy as np", "import numpy as np\n# A comment.\nUNUSED = 1") == compute_key()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("IS_BOUNDS_CHECKED", not target.IS_BOUNDS_CHECKED),
        ("_get_cpu", lambda: ("other", "")),
        ("metadata.version", lambda name: "0.1"),
        ("np.__version__", "0.1"),
    ],
)
def test_the_key_changes_with_the_toolchain(monkeypatch, name, value):
    original_key = compute_key()
    monkeypatch.setattr(target, "_hash_toolchain", target._hash_toolchain.__wrapped__)
    monkeypatch.setattr(f"{target.__name__}.{name}", value)
    assert compute_key() != original_key
