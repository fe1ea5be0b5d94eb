"""`disworld cut`: a part of a capture, with its packets unchanged."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ...editing import TimeRange, cut_capture
from ...output_files import check_output_path
from ...plugin_types import load_pdu_types
from ...signals import signal_guard
from ..allocator import raise_malloc_thresholds
from ..command_wrapper import wrap_command
from ..console.progress import show_file_progress
from ..filters import FileFilterOptions
from ..messages import convert_usage_errors, log
from ..options import OverwriteOption, PluginOption, make_option, parse_time_s


@wrap_command()
def cut_file(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write: pcapng, or pcap if it ends in .pcap.")],
    filters: FileFilterOptions,
    start: Annotated[str, make_option("TIME", "Where to start, in seconds or [H:]M:S from the first datagram.")] = "0",
    end: Annotated[str, make_option("TIME", "The end time, exclusive. Default: the end of the file.")] = "inf",
    overwrite: OverwriteOption = False,
    plugin: PluginOption = None,
) -> None:
    """Copy the packets within a time range that pass the filters.

    Their bytes, times and addresses are unchanged, so a bundle is copied whole if any of its PDUs passes.
    """
    with convert_usage_errors():
        time_range = TimeRange(parse_time_s("--start", start), parse_time_s("--end", end))
        check_output_path([file], out)
    pdu_types = load_pdu_types(plugin or [])
    pdu_filter = filters.build_sieve(pdu_types).filter
    signal_guard.acquire()  # so that SIGTERM leaves no partial file
    raise_malloc_thresholds()
    with show_file_progress(file, "cutting") as progress:
        result = cut_capture(
            file, out, time_range, pdu_filter, pdu_types=pdu_types, overwrite=overwrite, progress=progress
        )
    if result.unmatched_pdu_count:
        count = f"{result.unmatched_pdu_count:,}"
        log.warning("%s: PDUs that fail the filters, but are bundled with one that passes: %s", out, count)
    log.info("%s: packets: %s of %s", out, f"{result.output_packet_count:,}", f"{result.input_packet_count:,}")
