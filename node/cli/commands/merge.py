"""`disworld merge`: several captures as one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument

from ...editing import ClockOffset, MergedInput, merge_captures
from ...output_files import check_output_path
from ...signals import signal_guard
from ..command_wrapper import wrap_command
from ..console.progress import show_status_line
from ..messages import convert_usage_errors, log
from ..options import OverwriteOption, make_option

_MAX_REPORTED_STEPS = 5


@wrap_command()
def merge_files(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="The captures. The first has the reference clock.")],
    output: Annotated[Path, make_option("OUT", "The file to write: pcapng, or pcap if it ends in .pcap.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Merge captures in order of time, without duplicate datagrams.

    The offsets between the recorders' clocks are estimated from the datagrams that they share, and corrected.
    """
    with convert_usage_errors():
        check_output_path(files, output)
    signal_guard.acquire()  # so that SIGTERM leaves no partial file
    scanned_bytes: dict[Path, int] = dict.fromkeys(files, 0)
    with show_status_line(lambda: f"merging: {sum(scanned_bytes.values()) / 1e6:,.0f} MB scanned"):
        inputs = merge_captures(files, output, overwrite=overwrite, progress=scanned_bytes.__setitem__)
    for position, merged in enumerate(inputs):
        log.info(
            "%s: packets: %s, duplicates: %s", merged.path, f"{merged.packet_count:,}", f"{merged.duplicate_count:,}"
        )
        if position:
            for line in _describe_clock(merged):
                log.info("%s: %s", merged.path, line)
    packet_count = sum(merged.packet_count - merged.duplicate_count for merged in inputs)
    log.info("%s: packets: %s", output, f"{packet_count:,}")


def _describe_clock(merged: MergedInput) -> Iterator[str]:
    clock = merged.clock
    if clock is None:
        yield "clock offset unknown, as it shares too few datagrams with earlier files; times unchanged"
        return
    action = "times corrected" if clock.segments else "times unchanged"
    evidence = f"by {clock.shared_count:,} shared datagrams"
    yield f"clock offset {_format_offset(clock)} from {merged.reference_path}, {evidence}; {action}"
    for packet, step_s in clock.steps[:_MAX_REPORTED_STEPS]:
        yield f"the offset steps by {step_s:+.3f} s at packet {packet}"
    if len(clock.steps) > _MAX_REPORTED_STEPS:
        yield f"further steps: {len(clock.steps) - _MAX_REPORTED_STEPS:,}"


def _format_offset(clock: ClockOffset) -> str:
    text = f"{clock.offset_s:+z.6f} s"
    if round(clock.drift_ppm, 1):
        text += f" and drift {clock.drift_ppm:+.1f} ppm"
    return text
