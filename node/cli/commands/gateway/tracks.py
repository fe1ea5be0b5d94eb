"""`disworld gateway tracks`: plays position reports from a file or a live feed as entities."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

from typer import Argument

from .....systems.exercise import Emissions
from .....systems.gateways.interpolation import Modeler
from .....systems.gateways.tracks import LiveTracks, RecordedTracks, TrackEntityMap
from .....systems.gateways.tracks.track_entities import parse_type_or_force
from .....systems.terrain import terrain_of
from ....gateways.tracks.decoding import FormatOptions
from ....gateways.tracks.line_feed import LineFeed, PipeFeed
from ....gateways.tracks.network_feed import NetworkFeed
from ....gateways.tracks.network_lines import FeedUrl
from ....gateways.tracks.profiles import ROLES, load_profile
from ....gateways.tracks.sources import TrackFile, is_live_source
from ....gateways.tracks.time_parser import DATE_ORDERS
from ....gateways.tracks.units import ALT_UNITS, HHMMSS, TIME_UNITS
from ...command_wrapper import wrap_command
from ...messages import UsageError, convert_usage_errors, log
from ...options import NodeOptions, make_flag, make_option
from ...session import open_node, run_node


@wrap_command()
def play_tracks(
    options: NodeOptions,
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A track file, or a live feed: -, tcp://HOST:PORT or udp://[HOST:]PORT.",
            show_default=False,
        ),
    ],
    profile: Annotated[
        str | None, make_option("NAME|FILE", "The source's profile, or your own in TOML. Default: by the headers.")
    ] = None,
    gap: Annotated[
        float | None,
        make_option("SECONDS", "A longer gap in its reports ends a track. Default: by the reporting interval."),
    ] = None,
    type: Annotated[
        str | None,
        make_option("TYPE", "For rows with none: aircraft, ship, vehicle, person, satellite or a DIS type."),
    ] = None,
    force: Annotated[str, make_option("FORCE", "For rows with none. Default: neutral.")] = "neutral",
    column: Annotated[
        list[str] | None, make_option("ROLE=NAME", "Which column is the time, id, lat...; repeatable.")
    ] = None,
    alt_unit: Annotated[
        str | None, make_option("m|ft|km", "Default: as the file or its profile says, or else metres.")
    ] = None,
    time_unit: Annotated[
        str | None, make_option("s|ms|min|days|hhmmss", "Of times that are numbers. Default: by size.")
    ] = None,
    dates: Annotated[str | None, make_option("dmy|mdy|ymd", "For dates such as 01/02/2024.")] = None,
    skip_bad: Annotated[bool, make_flag("--skip-bad", "Skip a file's bad rows, instead of stopping.")] = False,
) -> None:
    """Play position reports, such as ADS-B, AIS or GPS logs, as entities."""
    settings = options.load_settings()
    if gap is not None and not gap > 0:
        raise UsageError(f"--gap must be more than 0 seconds, not {gap}")
    with convert_usage_errors():
        parse_type_or_force("type", type or "vehicle")
        parse_type_or_force("force", force)
    format_options = FormatOptions(
        _parse_column_names(column or []),
        alt_unit and _parse_choice("--alt-unit", alt_unit, ALT_UNITS),
        time_unit and _parse_choice("--time-unit", time_unit, [*TIME_UNITS, HHMMSS]),
        dates and _parse_choice("--dates", dates, DATE_ORDERS),
        settings.sea_level,
        None if profile is None else load_profile(profile),
        type,
        gap,
        terrain=terrain_of(settings),
    )
    modeler = Modeler(format_options.terrain)
    source: LineFeed | TrackFile
    if "://" in file:
        if settings.offline:
            raise UsageError(f"--offline runs as fast as it can, so it cannot follow {file}")
        with convert_usage_errors():
            url = FeedUrl.parse(file)
        source = NetworkFeed(url, format_options, settings.interface)
    elif is_live_source(file) and not settings.offline:
        source = PipeFeed(file, format_options)
    else:
        source = TrackFile(file, format_options, skip_bad=skip_bad)
    entity_map = TrackEntityMap(modeler, type, force)
    stops_at_end = options.duration is None
    player: LiveTracks | RecordedTracks
    if isinstance(source, LineFeed):
        player = LiveTracks(source, entity_map, gap)
        summary = f"following {source.name}"
    else:
        player = RecordedTracks(source.reports, entity_map, source.gap_s)
        duration_s = round(player.duration_s, 2)
        summary = f"tracks: {player.track_count:,}, over {duration_s:,.12g} s,"
        summary += f" split at gaps over {source.gap_s:,g} s, from {source.describe_format()}"
        if stops_at_end:
            options = replace(options, duration=player.duration_s)
    with ExitStack() as stack:
        if isinstance(source, NetworkFeed):
            stack.callback(source.close)
        node = stack.enter_context(open_node(options, transmits=True))
        log.info("%s", summary)
        if stops_at_end and isinstance(player, LiveTracks):
            player.on_done = node.stop
        for system in (player, modeler, Emissions()):
            node.add(system, critical=True)
        run_node(node, options)
    if isinstance(source, LineFeed):
        source.require_reports()


def _parse_column_names(assignments: list[str]) -> dict[str, str]:
    """Parse the ROLE=NAME values of `--column` into a column name for each role."""
    names_by_role = {}
    for assignment in assignments:
        role, _, name = assignment.partition("=")
        names_by_role[_parse_choice("the role in --column", role, ROLES)] = name
    return names_by_role


def _parse_choice(option_name: str, text: str, choices: Collection[str]) -> str:
    choice = text.strip().lower()
    if choice not in choices:
        raise UsageError(f"{option_name} must be one of {', '.join(choices)}, not {text!r}")
    return choice
