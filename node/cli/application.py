"""The table of commands, and the lazy loader that imports a command's module only when the command is selected.

This module must import neither numpy nor a command, so that `disworld --help` and `--version` start quickly.
"""

import gc
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from .messages import report_errors
from .streams import install_standard_streams


class CommandSpec(NamedTuple):
    """A command. `target` is "module:function" under `commands/`, and `summary` is its line in the group's help."""

    target: str
    summary: str


class GroupSpec(NamedTuple):
    """A command that only groups the sub-commands in `commands`."""

    summary: str
    commands: Mapping[str, CommandSpec]


CommandTable = Mapping[str, CommandSpec | GroupSpec]

COMMANDS: CommandTable = {
    "demo": CommandSpec("demo:run_demo", "Show an aircraft on autopilot and a receiver, talking over real sockets."),
    "fly": CommandSpec("fly:fly_aircraft", "Fly an aircraft from the keyboard."),
    "listen": CommandSpec("listen:watch_exercise", "Watch an exercise: its entities, or each PDU."),
    "view": CommandSpec("view:view_exercise", "Watch an exercise or a capture on a map, and ride with any entity."),
    "serve": CommandSpec("serve:serve_exercise", "Serve an exercise to TAK, Tacview, Google Earth and GIS programs."),
    "run": CommandSpec("run:run_scenario", "Run the forces of a scenario, and print what happens to them."),
    "dump": CommandSpec("dump:dump_pdus", "Print the PDUs of a file as JSON Lines."),
    "send": CommandSpec("send:send_pdus", "Send PDUs that are written as JSON."),
    "types": CommandSpec("types:find_entity_types", "Find entity types in SISO-REF-010."),
    "record": CommandSpec("record:record_exercise", "Record an exercise, as pcapng."),
    "replay": CommandSpec("replay:replay_capture", "Send a capture again, with its timing."),
    "cut": CommandSpec("cut:cut_file", "Copy the packets within a time range that pass the filters."),
    "merge": CommandSpec("merge:merge_files", "Merge captures in order of time, without duplicate datagrams."),
    "export": CommandSpec("export:export_capture", "Write a capture as .csv, .parquet, .geojson, .kml or .acmi."),
    "report": CommandSpec("report:report_capture", "Report the forces, shots, kills and events of a capture."),
    "check": CommandSpec("check:check_exercise", "Find faults in an exercise, and say what to change."),
    "relay": CommandSpec(
        "relay:run_relay", "Join the network that --listen names to the one that --to names, both ways."
    ),
    "soldier": CommandSpec(
        "soldier:run_soldier", "Be a dismounted soldier, moved by the keyboard or by a motion-capture file."
    ),
    "precompile": CommandSpec("precompile:precompile_kernels", "Compile now, so that no later start has to."),
    "control": GroupSpec(
        "Start, stop and query other nodes, and print their replies.",
        {
            "start": CommandSpec("control:start_entities", "Start or resume entities."),
            "stop": CommandSpec("control:stop_entities", "Freeze entities."),
            "remove": CommandSpec("control:remove_entity", "Remove an entity."),
            "query": CommandSpec("control:query_data", "Ask nodes how they are, or an entity for its state."),
            "comment": CommandSpec("control:send_comment", "Send a line of text."),
        },
    ),
    "gateway": GroupSpec(
        "Bring a constructive simulation, tracks or TAK users into the exercise.",
        {
            "cot": CommandSpec("gateway.cot:run_cot_gateway", "Publish the positions of TAK users as entities."),
            "janus": CommandSpec("gateway.janus:serve_janus", "Serve the Janus link protocol over TCP."),
            "janus-client": CommandSpec(
                "gateway.janus:run_janus_client", "Run the example simulation against a gateway."
            ),
            "tracks": CommandSpec(
                "gateway.tracks:play_tracks", "Play position reports, such as ADS-B, AIS or GPS logs, as entities."
            ),
        },
    ),
    "radio": GroupSpec(
        "Send and receive voice radio.",
        {
            "send": CommandSpec("radio.send:send_sound_file", "Transmit a sound file, at the pace of speech."),
            "listen": CommandSpec(
                "radio.listen:monitor_frequency",
                "Play or record one frequency, and print a line for each transmission.",
            ),
            "talk": CommandSpec(
                "radio.talk:run_transceiver", "Open the microphone, and talk and listen on one frequency."
            ),
        },
    ),
}


class LazyGroup(TyperGroup):
    """A group that lists its commands from `table`, and imports only the one that is selected.

    Click's classes are annotated as `Any`, since newer versions of typer have a private copy of click.
    """

    def __init__(self, *, table: CommandTable = COMMANDS, **attributes: Any) -> None:
        super().__init__(**attributes)
        self._table = table
        for name in table:
            # Typer lists these placeholders, and suggests one for a misspelled command.
            self.add_command(TyperCommand(name))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Load and return the command or group `cmd_name`, or return None if the table has no such entry."""
        spec = self._table.get(cmd_name)
        if spec is None:
            return None
        if isinstance(spec, GroupSpec):
            return LazyGroup(
                table=spec.commands, name=cmd_name, help=spec.summary, no_args_is_help=True, rich_markup_mode=None
            )
        return _load_command(cmd_name, spec)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write the list of commands in the help, without loading any."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, spec.summary) for name, spec in self._table.items()])


def _load_command(name: str, spec: CommandSpec) -> Any:
    """Import the function that `spec.target` names, and return it as a click command."""
    module_name, function_name = spec.target.split(":")
    # Modules live until exit, so scanning their objects for garbage, now and at exit, would only take time.
    gc.disable()
    try:
        module = import_module(f".commands.{module_name}", __package__)
    finally:
        gc.freeze()
        gc.enable()
    single_command_app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    single_command_app.command(name)(getattr(module, function_name))
    return typer.main.get_command(single_command_app)


app = typer.Typer(
    cls=LazyGroup,
    help="A node on a DIS (IEEE 1278.1) network.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version  # at the top, this would slow `--help` and `types`

        print("disworld", version("disworld"))
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_application() -> None:
    """Run the command that `sys.argv` names, and turn its errors into messages and an exit status."""
    install_standard_streams()
    with report_errors():
        app(prog_name="disworld")
