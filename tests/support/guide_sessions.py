"""Runs a guide's command lines, and prints their outputs as a JSON list. One process runs all, to save start-up."""

import json
import logging
import runpy
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from disworld.components import Transport
from disworld.node.cli import main

OUTPUT_PATH = Path("session-output.txt")


def run_program(words):
    """Run a `python`, `pytest` or `disworld` command line in this process."""
    sys.argv = words
    if words[0] == "python":
        with patch("disworld.node.node.open_transport", lambda settings: Transport()):  # faster than real time
            runpy.run_path(words[1], run_name="__main__")
    elif words[0] == "pytest":
        sys.argv.append("--assert=plain")  # or pytest warns that disworld was imported before it
        runpy.run_module("pytest", run_name="__main__")
    else:
        logging.getLogger("disworld").handlers.clear()  # each command adds one
        main()


def capture_output(line):
    """Return the standard output and error of `line`, interleaved. Exit with them if it fails."""
    status = 0
    with OUTPUT_PATH.open("w", buffering=1, encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        try:
            run_program(shlex.split(line))
        except SystemExit as exit_request:
            status = exit_request.code
    output = OUTPUT_PATH.read_text(encoding="utf-8")
    if status:
        sys.exit(f"{line}\n{output}")
    return output


if __name__ == "__main__":
    print(json.dumps([capture_output(line) for line in sys.argv[1:]]))
