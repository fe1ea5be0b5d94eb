"""The table of commands, and the modules that each command imports."""

import subprocess
import sys

import pytest
import typer.main

from disworld.node.cli import app
from disworld.node.cli.application import COMMANDS, GroupSpec
from support.captures import pack_eastward_state, write_capture
from support.commands import HEADLESS_ENV
from support.ports import allocate_port


def list_command_paths():
    paths = []
    for name, spec in COMMANDS.items():
        if isinstance(spec, GroupSpec):
            paths += [(name, subcommand_name) for subcommand_name in spec.commands]
        else:
            paths.append((name,))
    return paths


def find_imported_modules(*command_lines):
    """Run `command_lines` in one new process, and return the names of the modules that it has then imported."""
    script = f"""
import sys
from disworld.node.cli import app
for arguments in {command_lines!r}:
    app(list(arguments), standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=HEADLESS_ENV)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


@pytest.mark.parametrize("path", list_command_paths(), ids=" ".join)
def test_the_summary_in_the_table_starts_the_help_of_the_command(path):
    spec = COMMANDS[path[0]]
    command = typer.main.get_command(app).get_command(None, path[0])
    if len(path) == 2:
        spec = spec.commands[path[1]]
        command = command.get_command(None, path[1])
    assert command.help.startswith(spec.summary)


def test_an_unknown_command_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        app(["radio", "sned"])
    assert "No such command 'sned'" in capsys.readouterr().err


def test_group_help_version_and_types_import_no_numpy():
    assert "numpy" not in find_imported_modules(["--help"], ["radio", "--help"], ["--version"], ["types", "F-16"])


def test_commands_without_a_node_import_neither_numba_nor_llvm(tmp_path):
    capture = str(tmp_path / "exercise.pcap")
    write_capture(tmp_path / "exercise.pcap", [(0, pack_eastward_state(1, 0))])
    (tmp_path / "pdu.json").write_text('{"pdu": "entity_state"}')
    modules = find_imported_modules(
        *[(*path, "--help") for path in list_command_paths()],
        ["dump", capture],
        ["send", str(tmp_path / "pdu.json"), "--to", f"127.0.0.1:{allocate_port()}"],
        ["types", "F-16"],
        ["check", capture],
        ["report", capture],
        ["export", capture, str(tmp_path / "states.csv")],
    )
    assert not modules & {"llvmlite", "numba"}


def test_cut_and_merge_import_no_components():
    assert "disworld.components" not in find_imported_modules(["cut", "--help"], ["merge", "--help"])


def test_loading_a_command_imports_no_device_library_and_only_radio_send_imports_soundfile():
    help_requests = [(*path, "--help") for path in list_command_paths() if path != ("radio", "send")]
    assert not find_imported_modules(*help_requests) & {"pygame", "sounddevice", "soundfile"}
