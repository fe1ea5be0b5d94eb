"""`disworld serve`: live feeds of an exercise to TAK, Tacview, Google Earth and GIS programs."""

from pathlib import Path
from typing import Annotated

from ...filtering import apply_filter
from ...serve import CotFeed, Feed, HttpFeed, TacviewFeed
from ...serve.feed import DEFAULT_INTERVAL_S
from ..command_wrapper import wrap_command
from ..filters import FilterOptions
from ..messages import UsageError, convert_usage_errors
from ..options import NodeOptions, make_option
from ..playback import SpeedOption, StartOption, open_playback
from ..session import open_node, run_node


@wrap_command()
def serve_exercise(
    options: NodeOptions,
    filters: FilterOptions,
    cot: Annotated[
        str | None, make_option("URL", "Send Cursor on Target to TAK: udp://, tcp:// or tls://HOST:PORT.")
    ] = None,
    seen_as: Annotated[
        str | None, make_option("FORCE", "The force that --cot shows as friendly. Default: friendly.")
    ] = None,
    tacview: Annotated[
        str | None, make_option("[HOST:]PORT", "Serve Tacview's real-time telemetry. Default host: 127.0.0.1.")
    ] = None,
    http: Annotated[
        str | None,
        make_option("[HOST:]PORT", "Serve /live.kml, /entities.geojson, /stats. Default host: 127.0.0.1."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, make_option("ORIGIN", "Let web pages of this SCHEME://HOST[:PORT] read --http; repeatable.")
    ] = None,
    every: Annotated[float, make_option("SECONDS", "The interval between updates. Default: 1.")] = DEFAULT_INTERVAL_S,
    source: Annotated[
        Path | None, make_option("FILE", "Play a capture or log in real time, instead of the network.", "--from")
    ] = None,
    start: StartOption = None,
    speed: SpeedOption = None,
) -> None:
    """Serve an exercise to TAK, Tacview, Google Earth and GIS programs."""
    feeds: list[Feed] = []
    if seen_as is not None and cot is None:
        raise UsageError("--seen-as applies only to --cot")
    if allow_origin and http is None:
        raise UsageError("--allow-origin needs --http")
    with convert_usage_errors():
        if cot is not None:
            feeds.append(CotFeed(cot, seen_as or "friendly", every))
        if tacview is not None:
            feeds.append(TacviewFeed(tacview, every))
        if http is not None:
            feeds.append(HttpFeed(http, every, allow_origin or ()))
    if not feeds:
        raise UsageError("name at least one output: --cot, --tacview or --http")
    if source and options.window:
        raise UsageError("--window cannot be used with --from; `disworld view FILE` shows a capture")
    playback, sieve = open_playback(source, options, filters, start, speed)
    with open_node(options, transmits=False, transport=playback) as node:
        for feed in feeds:
            node.add(feed, critical=True)
        if playback:
            playback.attach(node)
            playback.run(options.duration, wait_at_end=False)
        else:
            apply_filter(node, sieve)
            run_node(node, options)
