"""Runs the manual's shell lines briefly, and reports those that fail. One process runs all, to save start-up time."""

import shlex
import subprocess
import sys
from contextlib import redirect_stderr
from io import StringIO

from disworld.node.cli import main
from support.commands import DISWORLD_COMMAND, start_command

COMMANDS_WITHOUT_DURATION = ("dump", "send", "types", "cut", "merge", "export", "report", "check", "precompile")
SHELL_PRELUDE = f"""set -o pipefail
disworld() {{ {shlex.join(DISWORLD_COMMAND)} "$@"; }}
my-receiver() {{ echo '{{"id": "A1", "time": 0, "lat": 50, "lon": 8}}'; }}
"""


def run_doc_command(line):
    """Run one shell line, and return its standard error if it fails, or else None."""
    words = shlex.split(line, comments=True)
    if "|" in words:
        result = subprocess.run(["bash", "-c", SHELL_PRELUDE + line], capture_output=True, text=True)
        return result.stderr if result.returncode else None
    if "--record" in words or words[1] == "record":
        words.append("--overwrite")
    if words[1] not in COMMANDS_WITHOUT_DURATION:
        words += "--duration", "0.02"
    sys.argv = words
    try:
        with redirect_stderr(StringIO()) as stderr:
            if "janus-client" in words:
                with start_command("gateway", "janus"):
                    main()
            else:
                main()
    except SystemExit as exit_request:
        return stderr.getvalue() if exit_request.code else None


if __name__ == "__main__":
    failures = []
    for line in sys.argv[1:]:
        error = run_doc_command(line)
        if error is not None:
            failures.append(f"{line}\n{error}")
    sys.exit("\n".join(failures) or None)
