"""Source profiles, which describe the tables of one origin. The bundled ones are in assets/tracks/profiles/."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, defstruct, field
from msgspec.structs import asdict, replace

from ....components.config_loader import load_toml_struct
from ....systems.gateways.tracks.track_entities import parse_type_or_force
from .units import HHMMSS, UNITS_BY_ROLE

GENERIC = "generic"
ROLES = (
    *("time", "date", "utc_offset", "position_time", "age", "id"),
    *("lat", "lon", "position", "lat_hemisphere", "lon_hemisphere", "alt", "baro"),
    *("type", "force", "marking", "speed", "course", "climb", "squawk", "adsb_category", "ais_ship_type"),
)


class ColumnSpec(Struct, frozen=True):
    """What a profile states about a column. The unit and datum apply unless the table itself gives them."""

    column: str | tuple[str, ...] | None = None  # alternative names; None for the generic names of the role
    unit: str = ""
    datum: Literal["msl", "ellipsoid"] = "msl"
    missing: tuple[float, ...] = ()  # the numbers that mean "not available"
    modulus: float = 0.0  # added to a negative altitude, speed or course, which an unsigned field read as signed gives
    ground: tuple[float, ...] = ()  # the altitudes that mean "on the ground"
    type: str = ""  # the entity type that a table with this id or altitude column implies


class NamedSpec(NamedTuple):
    """One name that a role's column may have, and its description."""

    name: str
    spec: ColumnSpec


_ColumnEntries = str | ColumnSpec | list[str | ColumnSpec]
if TYPE_CHECKING:
    _ColumnsTable = Struct
else:
    _ColumnsTable = defstruct("_ColumnsTable", [(role, _ColumnEntries | None, None) for role in ROLES])


class _ProfileFile(Struct):
    match: list[list[str]] = []
    type: str = ""
    interval_s: Annotated[float, Meta(ge=0, le=1e7)] = 0.0
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    columns: _ColumnsTable = field(default_factory=_ColumnsTable)
    skip: dict[str, list[str | int]] = {}
    types: dict[str, dict[str, str]] = {}


@dataclass(frozen=True, eq=False)
class SourceProfile:
    """The description of a source's tables."""

    name: str
    is_bundled: bool  # a user's profile requires each column that it names
    match: list[list[str]]  # a table is from this source if it has all the columns of any one list
    type: str  # the implied entity type, or empty
    interval_s: float  # the longest regular interval between a track's reports, or 0
    dates: str | None  # the order of the parts of a date
    columns: Mapping[str, list[NamedSpec]]  # by role; an empty list means that no column has the role
    skip: Mapping[str, Mapping[str, str]]  # for each column, the patterns of the rows to skip, as keys
    types: Mapping[str, Mapping[str, str]]  # for each column, the entity type that each pattern implies


@cache
def load_bundled_profiles() -> dict[str, SourceProfile]:
    """Return the bundled profiles by name."""
    directory = Path(str(resources.files("disworld.assets") / "tracks" / "profiles"))
    return {path.stem: _read_profile(path, path.stem, is_bundled=True) for path in sorted(directory.glob("*.toml"))}


def load_profile(name_or_path: str) -> SourceProfile:
    """Return the bundled profile of that name, or else read the file. Raise `ValueError` if it is absent or invalid."""
    bundled_profiles = load_bundled_profiles()
    if name_or_path.lower() in bundled_profiles:
        return bundled_profiles[name_or_path.lower()]
    if not Path(name_or_path).exists():
        raise ValueError(f"there is no file {name_or_path}, and the bundled profiles are {', '.join(bundled_profiles)}")
    return _read_profile(Path(name_or_path), name_or_path, is_bundled=False)


def _read_profile(path: Path, name: str, *, is_bundled: bool) -> SourceProfile:
    content = load_toml_struct(path, _ProfileFile)
    try:
        entries_by_role = asdict(content.columns)
        columns = {role: _list_specs(role, entries) for role, entries in entries_by_role.items() if entries is not None}
        _check_type("type", content.type)
        for column, types_by_pattern in content.types.items():
            for pattern, type_text in types_by_pattern.items():
                _check_type(f"types.{column}.{pattern}", type_text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    skip = {column: dict.fromkeys(map(str, patterns), "skip") for column, patterns in content.skip.items()}
    return SourceProfile(
        name, is_bundled, content.match, content.type, content.interval_s, content.dates, columns, skip, content.types
    )


def _list_specs(role: str, entries: _ColumnEntries) -> list[NamedSpec]:
    """Validate the `entries` of `role`, and return an item for each name."""
    named_specs = []
    for entry in entries if isinstance(entries, list) else [entries]:
        spec = ColumnSpec(entry) if isinstance(entry, str) else replace(entry, unit=entry.unit.strip().lower())
        _check_unit(role, spec.unit)
        _check_type(f"columns.{role}.type", spec.type)
        if spec.column is None:
            names = [name for name, _ in load_bundled_profiles()[GENERIC].columns.get(role, [])]
        else:
            names = [spec.column] if isinstance(spec.column, str) else list(spec.column)
        named_specs += [NamedSpec(name, spec) for name in names if name]
    return named_specs


def _check_unit(role: str, unit: str) -> None:
    units = list(UNITS_BY_ROLE.get(role, ()))
    if role == "time":
        units.append(HHMMSS)
    if unit and not units:
        raise ValueError(f"columns.{role} takes no unit, but has {unit!r:.50}")
    if unit and unit not in units:
        raise ValueError(f"columns.{role}.unit must be one of {', '.join(units)}, not {unit!r:.50}")


def _check_type(key: str, text: str) -> None:
    try:
        parse_type_or_force("type", text or "vehicle")
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
