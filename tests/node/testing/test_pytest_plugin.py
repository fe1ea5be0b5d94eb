"""The `dis_probe` fixture, loaded by its entry point, and the conformance example."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.commands import start_command
from support.ports import allocate_port
from support.prerequisites import ROOT


@pytest.fixture
def run_pytest(tmp_path):
    """Return a function that runs pytest in `tmp_path`, with the entry point of pyproject.toml installed."""
    entry_points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]
    ((name, module),) = entry_points.items()
    metadata_directory = tmp_path / "site" / "entry_point-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: entry-point\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(f"[pytest11]\n{name} = {module}\n")

    def run_in_directory():
        env = os.environ | {"PYTHONPATH": str(metadata_directory.parent)}
        command = [sys.executable, "-m", "pytest", "-qx"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)

    return run_in_directory


def test_a_run_without_the_fixture_imports_only_the_plugin(tmp_path, run_pytest):
    (tmp_path / "test_modules.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    names = {name for name in sys.modules if name.startswith(('disworld.', 'numpy', 'msgspec'))}\n"
        "    assert names == {'disworld.node', 'disworld.node.pytest_plugin'}\n"
    )
    result = run_pytest()
    assert "1 passed" in result.stdout, result.stdout


def test_the_examples_pass_against_the_fly_command(tmp_path, run_pytest):
    address = f"127.0.0.1:{allocate_port()}"
    shutil.copy(ROOT / "docs/examples/test_conformance.py", tmp_path)
    (tmp_path / "conftest.py").write_text(
        f"import pytest\n@pytest.fixture\ndef dis_probe_settings():\n    return {{'listen': '{address}'}}\n"
    )
    manual_source = (ROOT / "docs/reference/testing.md").read_text().split("```")[1].removeprefix("python")
    (tmp_path / "test_manual.py").write_text(manual_source.replace("3000", address))
    with start_command("fly", "--headless", "--listen", address, "--heartbeat", "0.2"):
        result = run_pytest()
    assert "5 passed" in result.stdout, result.stdout
