"""Sets up a private environment in `.venv`, then runs a disworld command or a development task in it.

python3 start.py demo             any disworld command
python3 start.py test             the tests; further arguments go to pytest
python3 start.py lint             ruff and the import contracts
python3 start.py typecheck        mypy
python3 start.py docs             the manual, as a site in build/manual/site
python3 start.py benchmark NAME   tests/benchmarks/NAME.py
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DISWORLD_COMMAND = [str(PYTHON), "-m", "disworld.node"]
BENCHMARK_DIRECTORY = ROOT / "tests" / "benchmarks"

# Each inner list is the arguments of one `pip install`. opendis pins a numpy that it does not need.
REQUIREMENTS = {
    "disworld": [["--editable", "."]],
    "test": [["--editable", ".[test]"], ["--no-deps", "opendis==1.0"]],
    "lint": [["--editable", ".[lint]"]],
    "docs": [["--editable", ".[docs]"]],
}


def install_requirements(group: str) -> None:
    """Install `REQUIREMENTS[group]` once, and again whenever pyproject.toml has changed or the clone has moved."""
    fingerprint = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    marker_path = VENV_DIRECTORY / f"installed-{group}"
    if marker_path.exists() and marker_path.read_bytes() == fingerprint:
        return
    print(f"Installing into {VENV_DIRECTORY} ...", file=sys.stderr, flush=True)
    if not any(VENV_DIRECTORY.glob("installed-*")):
        venv.create(VENV_DIRECTORY, with_pip=True, symlinks=os.name != "nt")
    for requirement in REQUIREMENTS[group]:
        pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirement]
        if subprocess.run(pip, cwd=ROOT).returncode:
            sys.exit("The installation failed; pip's reasons are above.")
    marker_path.write_bytes(fingerprint)
    if group == "disworld":
        subprocess.run([*DISWORLD_COMMAND, "precompile"], stdin=subprocess.DEVNULL)  # if it fails, a node compiles


def find_benchmark(name: str) -> Path:
    """Return the script of the benchmark `name`, or exit with a list of those that exist."""
    scripts = sorted(BENCHMARK_DIRECTORY.glob("*.py"))
    benchmarks = {path.stem: path for path in scripts if "__main__" in path.read_text(encoding="utf-8")}
    if name not in benchmarks:
        sys.exit(f"usage: start.py benchmark NAME, where NAME is one of {', '.join(benchmarks)}")
    return benchmarks[name]


def prepare_command(arguments: list[str]) -> list[str]:
    """Install what the task or command in `arguments` needs, and return the command line that runs it."""
    task = arguments[0] if arguments else ""
    if task == "test":
        install_requirements("test")
        os.chdir(ROOT)
        worker_count = min((os.cpu_count() or 1) + 1, 8)  # one more than the cores, since some tests wait in real time
        return [str(PYTHON), "-m", "pytest", f"--numprocesses={worker_count}", *arguments[1:]]
    if task == "benchmark":
        script = find_benchmark("".join(arguments[1:2]))
        install_requirements("test")
        return [str(PYTHON), str(script), *arguments[2:]]
    if task in ("lint", "typecheck"):
        install_requirements("lint")
        os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"
        return ["bash", str(ROOT / ".ci" / "lint"), "style" if task == "lint" else "types"]
    if task == "docs":
        install_requirements("docs")
        return [str(PYTHON), str(ROOT / ".ci" / "site" / "build.py")]
    install_requirements("disworld")
    return [*DISWORLD_COMMAND, *arguments]


def main(arguments: list[str]) -> None:
    """Run the task or command in `arguments`, in place of this process."""
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        sys.exit(f"disworld needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    command = prepare_command(arguments)
    if os.name == "nt":  # Windows has no real exec
        for number in (signal.SIGINT, signal.SIGBREAK):  # the command gets these too, and needs time to end
            signal.signal(number, lambda *_: None)
        sys.exit(subprocess.run(command).returncode)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
