"""External data, programs and modules that tests need. A test skips if one is missing, or fails if CI is set."""

import importlib
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = Path(os.environ.get("DISWORLD_TEST_DATA", ROOT.parent / "shared")).absolute()
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs the signals, limits or devices of POSIX")


def skip_or_fail(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def get_data_path(name):
    path = DATA_DIRECTORY / name
    if not DATA_DIRECTORY.exists():
        skip_or_fail(f"needs the test data in {DATA_DIRECTORY} (set DISWORLD_TEST_DATA)")
    if not path.exists():
        skip_or_fail(f"needs {path}")
    return path


def require_program(name):
    return shutil.which(name) or skip_or_fail(f"needs the program {name}")


def require_bvh_reader():
    """From Python 3.14, bvhio is an extra. It is not imported here, since that gives warnings."""
    if not find_spec("bvhio"):
        skip_or_fail("needs the module bvhio")


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return skip_or_fail(f"needs the module {name}")
