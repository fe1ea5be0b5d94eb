"""`disworld listen`: the headless receiver."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from ...filtering import apply_filter
from ...transports.capture import CaptureTransport
from ..command_wrapper import wrap_command
from ..console.lines import EntityLinePrinter, JsonLinePrinter
from ..console.progress import show_file_progress
from ..console.table import LiveTable
from ..filters import FilterOptions
from ..options import NodeOptions, make_flag, make_option
from ..session import open_node, run_node


@wrap_command(prints_only=True)
def watch_exercise(
    filters: FilterOptions,
    options: NodeOptions,
    json: Annotated[bool, make_flag("--json", "Print each PDU as a line of JSON.")] = False,
    source: Annotated[
        Path | None, make_option("FILE", "Read a capture or log instead of the network.", "--from")
    ] = None,
) -> None:
    """Watch an exercise: its entities, or each PDU."""
    with ExitStack() as stack:
        transport = None
        if source:
            progress = stack.enter_context(show_file_progress(source, "reading", enabled=not sys.stdout.isatty()))
            transport = stack.enter_context(closing(CaptureTransport(source, progress=progress)))
        node = stack.enter_context(open_node(options, transmits=False, transport=transport))
        apply_filter(node, filters.build_sieve(node.frame.pdu_types))
        if json:
            node.add(JsonLinePrinter(), critical=True)
        elif sys.stdout.isatty() and node.transport.is_live:
            node.add(LiveTable(), critical=True)
        else:
            node.add(EntityLinePrinter(), critical=True)
        run_node(node, options)
