"""`disworld replay`: sends a capture again, with its timing."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Exit

from ....components.settings import to_string_list
from ....protocol.filters import Filter
from ...plugin_types import load_pdu_types
from ...recording import CaptureRecorder
from ...replay import Playback, Player, open_monitor_transport
from ...transports import open_transport
from ..command_wrapper import wrap_command
from ..console.progress import show_status_line
from ..filters import FilterOptions
from ..messages import UsageError, convert_usage_errors, log
from ..options import OverwriteOption, TimeoutOptions, check_duration, make_flag, make_option, parse_time_s
from ..session import write_results_on_exit


@dataclass
class PlaybackOptions:
    """The options that select the part of the capture, and how it is sent."""

    speed: Annotated[float, make_option("FACTOR", "2 is twice as fast as it was recorded. Default: 1.")] = 1.0
    start: Annotated[str, make_option("TIME", "Where to start, in seconds or [H:]M:S from the first datagram.")] = "0"
    end: Annotated[str, make_option("TIME", "Where to end, likewise. Default: the end of the file.")] = "inf"
    loop: Annotated[bool, make_flag("--loop", "Restart at the end, until stopped.")] = False
    verbatim: Annotated[bool, make_flag("--verbatim", "Send the bytes as recorded, requests and bad PDUs too.")] = False
    as_exercise: Annotated[int | None, make_option("N", "Send under this exercise number.")] = None
    into_live: Annotated[bool, make_flag("--into-live", "Send even if another application simulates there.")] = False


@wrap_command()
def replay_capture(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture: pcap, pcapng, or an open-dis or KDIS log.")],
    playback_options: PlaybackOptions,
    filters: FilterOptions,
    options: TimeoutOptions,
    duration: Annotated[float | None, make_option("SECONDS", "Stop after this duration, in real time.")] = None,
    stats: Annotated[Path | None, make_option("FILE", "Write the counts, as JSON.")] = None,
    record: Annotated[Path | None, make_option("FILE", "Record what is sent, as pcapng.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Send a capture again, with its timing."""
    settings = options.load_settings()
    if options.dis_version or options.bundle:
        raise UsageError("replay keeps each PDU's version and bundling; send it through `disworld relay` to convert")
    check_duration(duration)
    if settings.offline and playback_options.loop and duration is None:
        raise UsageError("--offline runs as fast as it can, so --loop needs a --duration")
    file.stat()  # reports a missing file before any other error
    if playback_options.loop and not (file.is_file() or file.is_dir()):
        raise UsageError(f"--loop reads its file again and again, and {file} can be read only once; save it first")
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    pdu_filter = filters.build_sieve(pdu_types, settings.exercise).filter
    with convert_usage_errors():
        playback = _build_playback(playback_options, options, pdu_filter)
        transport = open_transport(settings, listening=False)
    transport_stats = transport.stats
    with closing(transport), ExitStack() as stack:
        listener = None
        if transport.is_live and not playback_options.into_live:
            listener = stack.enter_context(closing(open_monitor_transport(settings)))
        player = Player(file, transport, playback, pdu_types, settings, listener=listener)
        if record:
            recorder = stack.enter_context(closing(CaptureRecorder(record, overwrite=overwrite)))
            transport.add_tap(player.make_recording_tap(recorder))
        transport.restrict_to_localhost()
        with (
            write_results_on_exit(lambda: msgspec.to_builtins(transport.collect_stats()), stats),
            show_status_line(
                lambda: f"replaying for {player.elapsed_s:,.0f} s: {transport_stats.pdus_out:,} PDUs sent"
            ),
        ):
            log.info("%s", transport.describe())
            player.run(math.inf if duration is None else duration)
    if transport_stats.ignored:
        skipped_summary = ", ".join(
            f"{reason} left out: {count:,}" for reason, count in transport_stats.ignored.items()
        )
        log.info("%s; --verbatim sends everything", skipped_summary)
    if transport_stats.send_errors:
        raise Exit(1)
    log.info("PDUs sent: %s", f"{transport_stats.pdus_out:,}")


def _build_playback(playback_options: PlaybackOptions, options: TimeoutOptions, pdu_filter: Filter) -> Playback:
    """Convert the options to a `Playback`. Raise ValueError for an invalid value."""
    has_absolute_timestamps = None
    if options.timestamps:
        has_absolute_timestamps = options.timestamps == "absolute"
    return Playback(
        playback_options.speed,
        parse_time_s("--start", playback_options.start),
        parse_time_s("--end", playback_options.end),
        loop=playback_options.loop,
        verbatim=playback_options.verbatim,
        as_exercise=playback_options.as_exercise,
        absolute=has_absolute_timestamps,
        filter=pdu_filter,
        into_live=playback_options.into_live,
        infer_timeouts=not options.has_explicit_timeout(),
    )
