"""Every setting of a node, with its default and its range. The command line and `--config` use the same names."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import ArrayLike

from ..protocol import EntityId
from ..protocol.arrays import Floats
from ..protocol.spatial.geoid import SeaLevel
from .config_loader import convert_to_struct

Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]

_DEFAULT_TIMEOUT_S = 12.0
_REST_TIMEOUT_FACTOR = 12  # version 7 lets an entity at rest send every 60 s instead of every 5 s


def _generate_random_id() -> str:
    return f"1:{1 + secrets.randbelow(60_000)}"  # the id allocator overflows into the applications above


def to_string_list(value: str | int | Sequence[str | int]) -> list[str]:
    """Return a repeatable setting, which may be a single value, as a list of stripped strings."""
    items = [value] if isinstance(value, str | int) else value
    return [str(item).strip() for item in items]


def _normalize_setting(value: Any) -> Any:
    """Convert path objects and (host, port) tuples in `value` to strings."""
    match value:
        case os.PathLike():
            return os.fspath(value)
        case tuple([str() as host, int() as port]) if ":" not in host and not host.isdecimal():
            return f"{host}:{port}"
        case list() | tuple():
            return list(map(_normalize_setting, value))
    return value


@lru_cache(maxsize=256)
def _parse_application_id(name: str, text: str) -> EntityId:
    parts = re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", text, re.ASCII)
    if not parts or not all(1 <= int(part) <= 0xFFFE for part in parts.groups()):
        raise ValueError(f"{name} must be SITE:APPLICATION, each from 1 to 65534, not {text!r}")
    return EntityId(int(parts[1]), int(parts[2]), 0)


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The immutable configuration of a node. The page "Settings" of the manual describes each field.

    `rate` is in Hz; `heartbeat`, `timeout`, `rest_timeout` and `convergence_time` are in seconds; `position_threshold`
    and `terrain_offset` are in metres; and `orientation_threshold` is in degrees. `from_mapping` validates the ranges.
    """

    listen: str | int | list[str | int] = []
    to: str | int | list[str | int] = []
    interface: str | None = None
    ttl: Annotated[int, Meta(ge=0, le=255)] = 1
    offline: bool = False

    exercise: Annotated[int, Meta(ge=0, le=255)] | None = None
    id: str = field(default_factory=_generate_random_id)
    dis_version: Literal[5, 6, 7] = 7
    timestamps: Literal["relative", "absolute"] = "relative"
    bundle: bool = False

    rate: Annotated[float, Meta(ge=0.001, le=10_000)] = 60.0
    heartbeat: Positive = 5.0
    timeout: Positive = _DEFAULT_TIMEOUT_S
    rest_timeout: Positive | None = None
    position_threshold: NonNegative = 1.0
    orientation_threshold: NonNegative = 3.0
    convergence_time: NonNegative = 0.5
    max_entities: Annotated[int, Meta(ge=0)] = 2_000_000

    terrain: str | list[str] = []
    terrain_offset: Annotated[float, Meta(ge=-1e4, le=1e4)] | None = None
    basemap: str | None = None
    units: Literal["metric", "nautical"] = "metric"
    credentials: str | None = None
    manager: str | list[str] = []
    plugin: str | list[str] = []
    plugins: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        _parse_application_id("id", self.id)
        for manager in to_string_list(self.manager):
            _parse_application_id("manager", manager)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build settings from `values`, where None means the default. Raises a ValueError that names a bad key."""
        normalized = {name: _normalize_setting(value) for name, value in values.items() if value is not None}
        return convert_to_struct(normalized, cls)

    @property
    def origin(self) -> EntityId:
        """The id of the application itself."""
        return _parse_application_id("id", self.id)

    @property
    def managers(self) -> list[EntityId]:
        """The applications that may create, remove, change and take over this node's entities."""
        return [_parse_application_id("manager", manager) for manager in to_string_list(self.manager)]

    @property
    def sea_level(self) -> SeaLevel:
        """Sea level above the ellipsoid, by latitude and longitude: the EGM96 geoid, or else `terrain_offset`."""
        return SeaLevel(self.terrain_offset)

    @property
    def sending_exercise(self) -> int:
        """The exercise id of the PDUs that the node sends: `exercise`, or 1 if that is unset."""
        return 1 if self.exercise is None else self.exercise

    @property
    def timeout_at_rest(self) -> float:
        """The timeout in seconds of a version 7 entity at rest: `rest_timeout`, or else derived from `timeout`."""
        if self.rest_timeout:
            return self.rest_timeout
        if self.timeout < _DEFAULT_TIMEOUT_S:
            # A user who shortens the timeout expects it to apply to entities at rest too.
            return self.timeout
        return self.timeout * _REST_TIMEOUT_FACTOR

    def get_timeouts_s(self, may_rest: ArrayLike) -> Floats:
        """Return the timeout in seconds of each entity; `may_rest` is true for a version 7 entity at rest."""
        return np.where(may_rest, self.timeout_at_rest, self.timeout)
