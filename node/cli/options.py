"""The options that commands share. A command takes a group of them as one dataclass parameter."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .messages import UsageError, convert_usage_errors

if TYPE_CHECKING:  # a command with no settings, such as `cut`, starts sooner without the components
    from ...components import Settings


def make_option(metavar: str, help: str, *names: str) -> Any:
    """Return the typer annotation of an option with a value. `names` replace the name derived from the parameter."""
    return Option(*names, metavar=metavar, help=help, show_default=False)


def make_flag(name: str, help: str) -> Any:
    """Return the typer annotation of the boolean option `name`."""
    return Option(name, help=help, show_default=False)


HeadlessOption = Annotated[bool, make_flag("--headless", "Open no window.")]
PluginOption = Annotated[
    list[str] | None, make_option("SPEC", "A .py file, a module[:Class] or an installed name; repeatable.")
]
ConfigOption = Annotated[Path | None, make_option("FILE", "Settings from a TOML file. Options override it.")]
TimeoutOption = Annotated[
    float | None, make_option("SECONDS", "Remove a remote entity after this long with no state. Default: 12.")
]
RestTimeoutOption = Annotated[
    float | None,
    make_option("SECONDS", "The same, for a version 7 entity at rest. Default: 144, or a --timeout under 12."),
]
HeadingOption = Annotated[float, make_option("DEGREES", "Clockwise from north. Default: 0.")]
ForceOption = Annotated[str, make_option("FORCE", "A number, or friendly (the default), opposing or neutral.")]
DamageOption = Annotated[Path | None, make_option("FILE", "A damage table. Default: the notional one.")]
TerrainOffsetOption = Annotated[
    float | None, make_option("METRES", "Sea level above the ellipsoid, in place of the EGM96 geoid.")
]
OverwriteOption = Annotated[bool, make_flag("--overwrite", "Replace a file that exists.")]


@dataclass
class NetworkOptions:
    """The options of every command that uses the network. None leaves a value to the config file or the default."""

    listen: Annotated[
        list[str] | None, make_option("[HOST:]PORT", "Where to listen; repeatable. Default: 3000, or as --to says.")
    ] = None
    to: Annotated[
        list[str] | None,
        make_option("HOST[:PORT]", "Where to send; repeatable. Default: localhost, or as --listen says."),
    ] = None
    interface: Annotated[str | None, make_option("ADDRESS", "The interface for multicast.")] = None
    ttl: Annotated[int | None, make_option("N", "The time to live of multicast. Default: 1.")] = None
    exercise: Annotated[list[int] | None, make_option("N", "Default: 1 when simulating, and all when watching.")] = None
    id: Annotated[str | None, make_option("SITE:APPLICATION", "Default: site 1, and a random application.")] = None
    dis_version: Annotated[int | None, make_option("5|6|7", "The version that is sent. Default: 7.")] = None
    timestamps: Annotated[str | None, make_option("relative|absolute", "Default: relative.")] = None
    bundle: Annotated[bool | None, make_flag("--bundle/--no-bundle", "Several PDUs in a datagram. Default: one.")] = (
        None
    )
    offline: Annotated[
        bool | None, make_flag("--offline", "No sockets, and a simulated clock that runs as fast as possible.")
    ] = None
    config: ConfigOption = None
    credentials: Annotated[str | None, make_option("FILE", "For a NATS server.")] = None
    plugin: PluginOption = None

    def has_config_key(self, key: str) -> bool:
        """Return whether there is a config file, and it sets `key`."""
        from ..config_file import has_config_key

        return has_config_key(self.config, key)

    def get_explicit_version(self) -> int | None:
        """Return the DIS version to send if an option or the config file sets one, and otherwise None."""
        if self.dis_version or self.has_config_key("dis_version"):
            return self.load_settings().dis_version
        return None

    def load_settings(self) -> "Settings":
        """Return the settings of the config file, overridden by the options. Plug-ins of both are combined.

        Raises:
            UsageError: if a value is invalid.
            OSError, ValueError: if the config file cannot be read.
        """
        from ...components import Settings
        from ..config_file import load_config_values, merge_settings

        config_values = load_config_values(self.config)
        if len(set(self.exercise or ())) > 1:
            raise UsageError("this command takes one --exercise; only dump, cut, export and report take several")
        option_values = {name: value for name, value in vars(self).items() if name in Settings.__struct_fields__}
        option_values["exercise"] = self.exercise[0] if self.exercise else None
        with convert_usage_errors():
            return merge_settings(config_values, option_values)


@dataclass
class TimeoutOptions(NetworkOptions):
    """The network options, and the timeouts of remote entities."""

    timeout: TimeoutOption = None
    rest_timeout: RestTimeoutOption = None

    def has_explicit_timeout(self) -> bool:
        """Return whether `--timeout` or the config file sets the timeout, which is then not inferred from a capture."""
        return self.timeout is not None or self.has_config_key("timeout")


@dataclass
class NodeOptions(TimeoutOptions):
    """The options of every command that runs a `Node`."""

    heartbeat: Annotated[
        float | None, make_option("SECONDS", "The longest interval between a local entity's states. Default: 5.")
    ] = None
    position_threshold: Annotated[float | None, make_option("METRES", "For sending an update. Default: 1.")] = None
    orientation_threshold: Annotated[float | None, make_option("DEGREES", "For sending an update. Default: 3.")] = None
    convergence_time: Annotated[
        float | None,
        make_option("SECONDS", "The longest fade of a remote entity's correction; 0 for none. Default: 0.5."),
    ] = None
    max_entities: Annotated[int | None, make_option("N", "Further ones are refused. Default: 2000000.")] = None
    rate: Annotated[float | None, make_option("HZ", "Frames a second. Default: 60.")] = None
    duration: Annotated[float | None, make_option("SECONDS", "How long to run. Default: until stopped.")] = None
    snapshot: Annotated[
        Path | None, make_option("FILE", "Write the entities of the last frame, as JSON; - prints them.")
    ] = None
    stats: Annotated[
        Path | None, make_option("FILE", "Write the counts at the last frame, as JSON; - prints them.")
    ] = None
    record: Annotated[Path | None, make_option("FILE", "Record what is received and sent, as pcapng.")] = None
    overwrite: OverwriteOption = False
    manager: Annotated[
        list[str] | None,
        make_option("SITE:APPLICATION", "Who may create, remove, change or take over entities; repeatable."),
    ] = None
    terrain: Annotated[list[str] | None, make_option("FILE", "DTED or GeoTIFF heights; repeatable. Default: flat.")] = (
        None
    )
    terrain_offset: TerrainOffsetOption = None
    window: Annotated[bool, make_flag("--window", "Show the node's world in a window.")] = False
    basemap: Annotated[Path | None, make_option("FILE", "MBTiles or a GeoTIFF to draw on the window's map.")] = None
    units: Annotated[
        str | None, make_option("metric|nautical", "For the window; nautical is feet, knots and nautical miles.")
    ] = None


def check_duration(duration_s: float | None) -> None:
    """Raise UsageError if the value of `--duration` is negative or NaN."""
    if duration_s is not None and not duration_s >= 0:
        raise UsageError(f"--duration must be 0 or more seconds, not {duration_s}")


def parse_time_s(option_name: str, text: str) -> float:
    """Parse seconds, [H:]M:S or "inf" into seconds. Raise a ValueError that names `option_name` for other text."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)|inf", text):
        raise ValueError(f"{option_name} must be seconds or [H:]M:S from the first datagram, not {text!r}")
    return float(sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":")))))
