"""The schema of a scenario file: groups of semi-automated forces. See docs/reference/scenarios.md."""

import re
from collections.abc import Iterable
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from ..protocol import EntityType, encode_marking, siso
from ..protocol.constants import AIR, FORCES, LAND, SUBSURFACE, SURFACE
from .aircraft import Properties
from .config_loader import load_toml_struct, normalize_key
from .entities.setters.fields import parse_force
from .exercise.emissions import Iff
from .markings import MAX_MARKING_LENGTH, transliterate_marking
from .settings import to_string_list

NonNegativeAmount = Annotated[float, Meta(ge=0, le=1e9)]
Positive = Annotated[float, Meta(gt=0, le=1e7)]
HeightM = Annotated[float, Meta(ge=-12_000, le=1e6)]
AngleDeg = Annotated[float, Meta(ge=-360, le=360)]
WidthDeg = Annotated[float, Meta(ge=0, le=360)]
GeodeticPoint: TypeAlias = list[float] | str

DOMAINS = {"land": LAND, "air": AIR, "surface": SURFACE, "subsurface": SUBSURFACE}
MAX_ENTITIES = 2_000_000
_POINT_RANGES = (("latitude", -90, 90), ("longitude", -180, 360), ("height", -12_000, 1_000_000))


def parse_point(key: str, value: GeodeticPoint) -> list[float]:
    """Return latitude and longitude in degrees, and a height in metres if given, from a list or from text.

    Text is separated by commas or spaces. Raises a ValueError that names `key` if `value` is malformed or out of range.
    """
    parts = re.split(r"\s*,\s*|\s+", value.strip()) if isinstance(value, str) else value
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3):
        raise ValueError(f"{key} must be [latitude, longitude] or [latitude, longitude, height], not {value!r}")
    for number, (name, minimum, maximum) in zip(numbers, _POINT_RANGES, strict=False):
        if not minimum <= number <= maximum:
            raise ValueError(f"the {name} in {key} must be from {minimum} to {maximum}, not {number}")
    return numbers


def _parse_entity_type(key: str, text: str) -> str:
    try:
        return str(EntityType.parse(text))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _parse_siso_number(key: str, enumeration: str, value: int | str, maximum: int) -> int:
    """Return the number in a SISO `enumeration` that `value` gives as a number or as a label."""
    try:
        number = int(value) if str(value).isdecimal() else siso.value_of(enumeration, str(value))
    except ValueError:
        number = -1
    if not 0 <= number <= maximum:
        examples = ", ".join(map(repr, list(siso.get_labels(enumeration).values())[1:4]))
        raise ValueError(f"{key} must be a number up to {maximum}, or a SISO name such as {examples}, not {value!r}")
    return number


class Weapon(Struct, kw_only=True):
    """A `[[group.weapon]]` table: a munition with its range, firing interval and hit probability.

    A guided round can fly twice `range_m`, or the damage table's range if that is more.
    """

    munition: str
    range_m: Positive
    interval_s: Annotated[float, Meta(ge=0.5, le=1e6)] = 8.0
    rounds: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None  # None is unlimited
    hit_chance: Annotated[float, Meta(ge=0, le=1)] = 1.0
    against: list[str] | str = []  # the target domains; empty means all
    needs_line_of_sight: bool = True  # applies only if the node has a terrain

    def __post_init__(self) -> None:
        self.munition = _parse_entity_type("munition", self.munition)
        self.against = [name.lower() for name in to_string_list(self.against)] or list(DOMAINS)
        unknown = [name for name in self.against if name not in DOMAINS]
        if unknown:
            raise ValueError(f"against may name {', '.join(DOMAINS)}, not {unknown[0]!r}")


class Turret(Struct, kw_only=True):
    """A group's `turret` table: the turret's slew rate."""

    slew_degps: Annotated[float, Meta(gt=0, le=720)] = 40.0


class Emitter(Struct, kw_only=True):
    """A `[[group.emitter]]` table: a radar with one beam."""

    name: int | str = 0
    function: int | str = 2
    frequency_hz: Annotated[float, Meta(gt=0, le=1e15)]
    power_dbm: Annotated[float, Meta(ge=-200, le=300)] = 70.0
    azimuth_deg: AngleDeg = 0.0
    width_deg: WidthDeg = 360.0
    elevation_deg: AngleDeg = 0.0
    height_deg: WidthDeg = 30.0

    def __post_init__(self) -> None:
        self.name = _parse_siso_number("name", "EmitterName", self.name, 0xFFFF)
        self.function = _parse_siso_number("function", "EmitterSystemFunction", self.function, 0xFF)


class Transponder(Struct, kw_only=True):
    """A group's `iff` table: octal IFF codes, whose leading zeros may be omitted."""

    mode_1: str | int | None = None
    mode_2: str | int | None = None
    mode_3: str | int | None = None
    mode_c: bool = False

    def __post_init__(self) -> None:
        self.to_component()

    def to_component(self) -> Iff:
        """Return a new `Iff` component with these codes. Raises ValueError if a code is invalid."""
        return Iff(
            mode_1=_format_iff_code(self.mode_1, 2),
            mode_2=_format_iff_code(self.mode_2, 4),
            mode_3=_format_iff_code(self.mode_3, 4),
            mode_c=self.mode_c,
        )


def _format_iff_code(code: str | int | None, digit_count: int) -> str | None:
    return None if code is None else str(code).zfill(digit_count)


class Depot(Struct, kw_only=True):
    """A group's `supplier` table, from which its `Supplier` components are built."""

    reach_m: Positive = 200.0
    repair_s: NonNegativeAmount | None = None


class Stock(Struct, kw_only=True):
    """A `[[group.supply]]` table: the quantity of one supply type that each member carries."""

    type: str
    quantity: NonNegativeAmount

    def __post_init__(self) -> None:
        self.type = _parse_entity_type("type", self.type)


class Group(Struct, kw_only=True):
    """A `[[group]]` table: `count` entities of one type, with their route, formation and equipment."""

    name: str
    type: str = ""
    aircraft: str | None = None
    force: int | str = "friendly"
    count: Annotated[int, Meta(ge=1, le=MAX_ENTITIES)] = 1
    marking: str | None = None

    at: GeodeticPoint | None = None
    route: list[GeodeticPoint] = []
    at_end: Literal["stop", "loop"] | None = None
    height_m: HeightM | None = None
    heading_deg: AngleDeg = 0.0
    speed_mps: Annotated[float, Meta(ge=0, le=3000)] = 0.0
    turn_degps: Annotated[float, Meta(ge=0.1, le=180)] | None = None
    formation: Literal["column", "line", "wedge", "echelon", "grid", "scatter"] = "column"
    spacing_m: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    radius_m: Annotated[float, Meta(gt=0, le=2e6)] | None = None

    damageable: bool = True
    turret: Turret | bool = False
    weapon: list[Weapon] = []
    engage: Literal["free", "return", "hold"] = "free"
    halt_to_fire: bool = False
    supply: list[Stock] = []
    supplier: Depot | bool = False
    emitter: Annotated[list[Emitter], Meta(max_length=16)] = []
    iff: Transponder | None = None
    laser_code: Annotated[int, Meta(ge=0, le=0xFFFF)] | None = None

    def __post_init__(self) -> None:
        if not (self.type or self.aircraft):
            raise ValueError("type is missing; give seven numbers such as 1.1.225.1.1.3.0, or a SISO name")
        if self.type:
            self.type = _parse_entity_type("type", self.type)
        self.force = parse_force(self.force)
        if self.at is None and not self.route:
            raise ValueError("at is missing; give at = [latitude, longitude], or a route")
        if self.route and not self.speed_mps:
            raise ValueError("speed_mps is missing; a group with a route needs a speed above 0")
        if self.aircraft and not (self.speed_mps and self.path[0][2] > 0):
            raise ValueError("an aircraft starts in flight, so it needs a speed_mps and a height_m above 0")
        if (self.formation == "scatter") != (self.radius_m is not None):
            raise ValueError('radius_m and formation = "scatter" go together')
        encode_marking(self.marking or "")
        if len(self.path) < 2 and self.route:
            raise ValueError("a route needs a start and a different destination")

    @property
    def path(self) -> list[tuple[float, float, float]]:
        """The start and the waypoints as (latitude, longitude, height above the ground), without consecutive repeats.

        A point with no height has that of the previous point.
        """
        points = [("route", point) for point in self.route]
        if self.at is not None:
            points.insert(0, ("at", self.at))
        path: list[tuple[float, float, float]] = []
        height = self.height_m or 0.0
        for key, point in points:
            lat, lon, *given_height = parse_point(key, point)
            if given_height:
                height = given_height[0]
            if not path or path[-1][:2] != (lat, lon):
                path.append((lat, lon, height))
        return path

    def build_markings(self) -> list[str]:
        """Return each member's marking: `marking` or else `name`, truncated so that the member's number fits."""
        stem = self.marking if self.marking is not None else transliterate_marking(self.name).upper()
        if self.count == 1:
            return [stem[:MAX_MARKING_LENGTH]]
        stem = stem[: MAX_MARKING_LENGTH - 1 - len(str(self.count))].rstrip()
        return [f"{stem} {number}".lstrip() for number in range(1, self.count + 1)]

    def load_aircraft_properties(self) -> Properties | None:
        """Return the properties of the Palmer aircraft that the group flies, or None if it has no `aircraft`."""
        if self.aircraft is None:
            return None
        if self.aircraft.endswith(".toml"):
            return Properties.load(self.aircraft)
        return Properties.load(_find_bundled_file("aircraft", self.aircraft))


class Scenario(Struct, kw_only=True):
    """The top-level table of a scenario file."""

    name: str = ""
    seed: Annotated[int, Meta(ge=0)] = 1
    ground_m: HeightM | None = None  # above the ellipsoid; None is sea level
    group: list[Group] = []

    def __post_init__(self) -> None:
        if not self.group:
            raise ValueError("there is no [[group]], so there is nothing to run")
        names = [normalize_key(group.name) for group in self.group]
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"two groups have the name {duplicate!r}")
        total = sum(group.count for group in self.group)
        if total > MAX_ENTITIES:
            raise ValueError(f"the counts add up to {total:,}, and a node holds at most {MAX_ENTITIES:,}")

    @classmethod
    def load(cls, source: str | PathLike[str]) -> Self:
        """Read the file at `source`, or the bundled scenario of that name. Raises ValueError if it is invalid."""
        path = Path(source)
        if not path.is_file() and path.name == str(source):
            path = _find_bundled_file("scenarios", path.name)
        try:
            scenario = load_toml_struct(path, cls)
        except ValueError as error:
            raise ValueError(_reformat_error_message(str(error))) from None
        for number, group in enumerate(scenario.group, 1):
            if group.aircraft and group.aircraft.endswith(".toml"):
                group.aircraft = str(path.parent / group.aircraft)
            try:
                group.load_aircraft_properties()
            except (ValueError, OSError) as error:
                raise ValueError(f"{path}: group {number}, aircraft: {error}") from None
        return scenario

    def select_groups(self, names: Iterable[str]) -> Self:
        """Return a scenario with only the groups whose name or force is in `names`, or all if `names` is empty.

        Raises ValueError if a name matches no group.
        """
        selected_names: set[str] = set()
        for name in map(normalize_key, names):
            matches = {
                group.name for group in self.group if name in (normalize_key(group.name), *_get_force_names(group))
            }
            if not matches:
                force_names = [_get_force_names(group)[-1] for group in self.group]
                known = dict.fromkeys(force_names + [group.name for group in self.group])
                raise ValueError(f"the scenario has no force or group {name!r}; it has {', '.join(known)}")
            selected_names |= matches
        if not selected_names:
            return self
        return replace(self, group=[group for group in self.group if group.name in selected_names])

    def scale_to_count(self, total: int) -> Self:
        """Return a scenario of `total` entities, with about the same proportions and at least one in each group."""
        if not len(self.group) <= total <= MAX_ENTITIES:
            raise ValueError(f"the count must be from {len(self.group)}, one a group, to {MAX_ENTITIES}, not {total}")
        unassigned_count = total - len(self.group)
        remaining_weight = sum(group.count for group in self.group)
        groups = []
        for group in self.group:
            extra_count = round(unassigned_count * group.count / remaining_weight)
            unassigned_count -= extra_count
            remaining_weight -= group.count
            groups.append(replace(group, count=1 + extra_count))
        return replace(self, group=groups)


def _get_force_names(group: Group) -> list[str]:
    """Return the group's force id as text, followed by its name if it has one."""
    force = int(group.force)
    return [str(force), FORCES[force]] if force < len(FORCES) else [str(force)]


def _reformat_error_message(message: str) -> str:
    """Rewrite `group[0].weapon[1].range_m` as `group 1, weapon 2, range_m`, and add a hint on double brackets."""
    single_table = re.search(r"(group\[\d+\]\.)?(\w+): expected array, got object$", message)
    if single_table:
        prefix = "group." if single_table[1] else ""
        message += f"; write [[{prefix}{single_table[2]}]], with two brackets"
    return re.sub(r"\b([a-z_]+)\[(\d+)\](\.?)", _format_path_element, message)


def _format_path_element(match: re.Match[str]) -> str:
    key, index, dot = match.groups()
    separator = ", " if dot else ""
    return f"{key} {int(index) + 1}{separator}"


def _find_bundled_file(directory: str, name: str) -> Path:
    files = {path.stem: path for path in Path(str(resources.files("disworld.assets") / directory)).glob("*.toml")}
    path = files.get(name.lower().removesuffix(".toml"))
    if path is None:
        raise ValueError(
            f"there is no file {name}, and the {directory} that are shipped are {', '.join(sorted(files))}"
        )
    return path
