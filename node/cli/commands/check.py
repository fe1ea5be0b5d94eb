"""`disworld check`: finds the faults in an exercise, and the applications that cause them."""

from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
from typer import Argument, Exit

from ....components.settings import to_string_list
from ...check import CheckReport, as_text, check_capture
from ...check.live import LiveCheck
from ...escaping import escape_json
from ...filtering import skip_decoding
from ...plugin_types import load_pdu_types
from ..command_wrapper import wrap_command
from ..console.progress import show_file_progress, show_status_line
from ..messages import UsageError, log
from ..options import NodeOptions, make_flag
from ..session import open_node, run_node

_LIVE_ONLY_OPTIONS = ("listen", "to", "duration", "snapshot", "stats", "record", "window")


@wrap_command()
def check_exercise(
    options: NodeOptions,
    file: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]",
            help="A capture: pcap, pcapng, or an open-dis or KDIS log. Default: the network, until stopped.",
        ),
    ] = None,
    json: Annotated[bool, make_flag("--json", "Print the report as JSON.")] = False,
) -> None:
    """Find faults in an exercise, and say what to change.

    --heartbeat, --timeout and the thresholds say what the exercise has agreed on. The exit status is 1 if there
    are errors or no DIS at all, and 0 if there are only warnings.
    """
    report = _check_file(file, options) if file else _check_network(options)
    if json:
        print(escape_json(msgspec.json.format(msgspec.json.encode(report))).decode())
    else:
        print(as_text(report))
    if report.errors:
        raise Exit(1)
    if not report.summary.pdus:
        _fail_without_pdus()


def _fail_without_pdus() -> NoReturn:
    log.error("no DIS PDU of the exercise was found, so nothing was checked")
    raise Exit(1)  # any other exception would discard the files of --record and --stats


def _check_file(file: Path, options: NodeOptions) -> CheckReport:

    for name in _LIVE_ONLY_OPTIONS:
        if getattr(options, name):
            raise UsageError(f"--{name} is for checking the network, and does not go with a FILE")
    settings = options.load_settings()
    with show_file_progress(file, "checking") as progress:
        return check_capture(file, settings, load_pdu_types(to_string_list(settings.plugin)), progress=progress)


def _check_network(options: NodeOptions) -> CheckReport:

    live_check = None
    with open_node(options, transmits=False) as node:
        live_check = node.add(LiveCheck(node), critical=True)
        traffic = live_check.checker.traffic
        with (
            show_status_line(lambda: f"checking: {traffic.datagram_count:,} datagrams so far; Ctrl-C gives the report"),
            skip_decoding(node, track_entities=bool(options.snapshot or options.stats or options.window)),
        ):
            run_node(node, options)
    if live_check is None:  # interrupted before the check was added
        _fail_without_pdus()
    return live_check.finish_report()
