"""`disworld record`: the network, to a pcapng file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ....components.settings import to_string_list
from ...filtering import skip_decoding
from ...output_files import check_overwrite
from ...plugin_types import load_pdu_types
from ...recording import recording
from ..command_wrapper import wrap_command
from ..console.progress import show_status_line
from ..filters import FilterOptions
from ..messages import UsageError, log
from ..options import NodeOptions
from ..session import open_node, run_node


@wrap_command()
def record_exercise(
    file: Annotated[Path, Argument(metavar="FILE", help="The pcapng file to write.")],
    filters: FilterOptions,
    options: NodeOptions,
) -> None:
    """Record an exercise, as pcapng."""
    if options.record:
        raise UsageError("record takes its file by itself, without --record")
    if file.suffix == ".gz":
        raise UsageError(f"{file}: a recording is not compressed; record to {file.stem}, and gzip that afterwards")
    check_overwrite(file, overwrite=options.overwrite)
    settings = options.load_settings()
    sieve = filters.build_sieve(load_pdu_types(to_string_list(settings.plugin)), settings.exercise)
    started_recorder = None  # stays None if Ctrl-C arrives before the block starts
    with (
        open_node(options, transmits=False) as node,
        recording(node, file, overwrite=options.overwrite, sieve=sieve) as recorder,
        show_status_line(
            lambda: f"recording: {recorder.datagram_count:,} datagrams, {recorder.byte_count / 1e6:,.1f} MB"
        ),
        skip_decoding(node, track_entities=bool(options.snapshot or options.stats or options.window)),
    ):
        started_recorder = recorder
        run_node(node, options)
    if started_recorder:
        log.info("%s: datagrams recorded: %s", file, f"{started_recorder.datagram_count:,}")
