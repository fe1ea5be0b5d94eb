"""Chooses the profile of a table, and assigns its columns to roles."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .decoding import FormatOptions
from .headers import MAX_HEADER_CHARS, normalize_name, parse_header, parse_units_cell
from .profiles import GENERIC, ROLES, ColumnSpec, NamedSpec, SourceProfile, load_bundled_profiles
from .units import ALT_UNITS, UNITS_BY_ROLE

MAX_COLUMNS = 5000
SKIP_PREFIX = "skip."  # with a key of `SourceProfile.skip`, the role of that column
TYPES_PREFIX = "types."

# If the user names the column of one of these roles, the roles that would modify or replace it are not detected.
_MODIFYING_ROLES = {"time": ("position_time", "age"), "position": ("lat", "lon")}


class Column(NamedTuple):
    """A column that has a role."""

    column_index: int
    text: str  # the header, as written in the file
    unit: str  # empty if unknown
    is_ellipsoidal: bool  # for an altitude: whether it is above the ellipsoid, and not above sea level
    spec: ColumnSpec


class ColumnLayout(NamedTuple):
    """The profile of a table, and its column for each role that has one."""

    profile: SourceProfile
    columns: Mapping[str, Column]

    @property
    def has_position(self) -> bool:
        """Whether there are columns for both latitude and longitude."""
        return "position" in self.columns or ("lat" in self.columns and "lon" in self.columns)

    def infer_entity_type(self) -> str:
        """Return the entity type that the profile or the column names imply, by default "vehicle"."""
        if self.profile.type or "id" not in self.columns:
            return self.profile.type or "vehicle"
        if self.columns["id"].spec.type:
            return self.columns["id"].spec.type
        if "alt" in self.columns:
            return self.columns["alt"].spec.type or "aircraft"
        return "vehicle"


class _HeaderIndex:
    """Finds a table's columns by name."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = [text[:MAX_HEADER_CHARS].strip() for text in texts[:MAX_COLUMNS]]
        self.headers = list(map(parse_header, self.texts))
        self._index_by_key: dict[str, int] = {}
        self._indices_by_name: dict[str, list[int]] = {}
        for index, header in enumerate(self.headers):
            self._index_by_key.setdefault(header.key, index)
            self._indices_by_name.setdefault(header.name, []).append(index)
            if header.datum:  # it may be a part of the name, as in "hMSL (m)"
                self._indices_by_name.setdefault(header.name + header.datum, []).append(index)

    def has_names(self, names: Iterable[str]) -> bool:
        keys = map(normalize_name, names)
        return all(key in self._index_by_key or key in self._indices_by_name for key in keys)

    def find_name(self, name: str, role: str) -> int | None:
        """Return the index of the column that is `name`, alone or with a unit that suits `role`."""
        key = normalize_name(name)
        if key in self._index_by_key:
            return self._index_by_key[key]
        units = ("", *UNITS_BY_ROLE.get(role, ()))
        return next((index for index in self._indices_by_name.get(key, ()) if self.headers[index].unit in units), None)

    def find_text(self, text: str) -> int | None:
        """Return the index of the column whose header is `text`, in any letter case."""
        folded = text.strip().casefold()
        return next((index for index, header in enumerate(self.texts) if header and header.casefold() == folded), None)


def detect_profile(header_texts: Sequence[str]) -> SourceProfile | None:
    """Return the bundled profile that matches the most of `header_texts`, or None if none matches."""
    return _match_profile(_HeaderIndex(header_texts))


def _match_profile(index: _HeaderIndex) -> SourceProfile | None:
    best_profile = None
    best_count = 0
    for profile in load_bundled_profiles().values():
        for names in profile.match:
            if len(names) > best_count and index.has_names(names):
                best_profile = profile
                best_count = len(names)
    return best_profile


def detect_layout(
    header_texts: Sequence[str], options: FormatOptions, default_profile: SourceProfile | None = None
) -> ColumnLayout:
    """Return the layout of a table. `default_profile` applies if `options` give none and no bundled one matches."""
    generic = load_bundled_profiles()[GENERIC]
    index = _HeaderIndex(header_texts)
    profile = options.profile or _match_profile(index) or default_profile or generic
    columns: dict[str, Column | None] = {}
    for role, text in options.columns.items():
        columns[role] = _find_override(index, role, text, profile)
        if text:
            for modifying_role in _MODIFYING_ROLES.get(role, ()):
                columns.setdefault(modifying_role, None)
    for role, named_specs in profile.columns.items():
        column = _find_column(index, role, named_specs)
        if role not in columns and (column or not named_specs or not profile.is_bundled):
            columns[role] = column
    if "alt" not in columns and columns.get("baro") and profile is not generic:
        columns["alt"] = columns["baro"]
    for role, named_specs in generic.columns.items():
        if role not in columns:
            columns[role] = _find_column(index, role, named_specs)
    if columns["time"] is None and "time" not in options.columns:
        columns["time"] = columns.pop("date")

    found = {role: column for role in ROLES if (column := columns.get(role))}
    _remove_unused_roles(found, options)
    for prefix, names in ((SKIP_PREFIX, profile.skip), (TYPES_PREFIX, profile.types)):
        for name in names:
            column = _find_column(index, "", [NamedSpec(name, ColumnSpec())])
            if column:
                found[prefix + name] = column
    return ColumnLayout(profile, found)


def list_named_columns(options: FormatOptions) -> dict[str, str]:
    """Return the name for each role whose column the user has named, in an option or in a profile of their own."""
    names = {}
    if options.profile and not options.profile.is_bundled:
        for role, named_specs in options.profile.columns.items():
            if named_specs:
                names[role] = named_specs[0].name
        names.update({SKIP_PREFIX + name: name for name in options.profile.skip})
        names.update({TYPES_PREFIX + name: name for name in options.profile.types})
    for role, text in options.columns.items():
        for replaced_role in _MODIFYING_ROLES.get(role, ()):
            names.pop(replaced_role, None)
        names[role] = text
    return {role: name for role, name in names.items() if name}


def apply_units_row(layout: ColumnLayout, cells: Sequence[str], options: FormatOptions) -> ColumnLayout | None:
    """Return `layout` with the units in `cells`, or None if they are not a units row.

    Raise `ValueError` if the altitude's unit is unknown.
    """
    texts = {role: cells[column.column_index].strip() for role, column in layout.columns.items()}
    headers = {role: parse_units_cell(text) for role, text in texts.items()}
    position_texts = [texts[role] for role in ("lat", "lon", "position") if role in texts]
    has_units = any(headers[role].unit in units for role, units in UNITS_BY_ROLE.items() if role in texts)
    is_in_degrees = any("deg" in text.lower() or "°" in text for text in position_texts)
    has_numbers = any(
        character.isdecimal() for role in ("time", "lat", "position") for character in texts.get(role, "")
    )
    if has_numbers or not (has_units or is_in_degrees):
        return None

    columns = dict(layout.columns)
    for role, units in UNITS_BY_ROLE.items():
        if role in columns and headers[role].unit in units:
            columns[role] = columns[role]._replace(unit=headers[role].unit)
        if role in columns and headers[role].datum:
            columns[role] = columns[role]._replace(is_ellipsoidal=headers[role].datum == "ellipsoid")
    if normalize_name(texts.get("alt", "")) and headers["alt"].unit not in ALT_UNITS and not options.alt_unit:
        raise ValueError(
            f"the unit of {columns['alt'].text} is {texts['alt']!r:.50}, which is unknown; give --alt-unit"
        )
    return layout._replace(columns=columns)


def _find_column(index: _HeaderIndex, role: str, named_specs: Iterable[NamedSpec]) -> Column | None:
    for name, spec in named_specs:
        column_index = index.find_name(name, role)
        if column_index is not None and spec == ColumnSpec(name):
            return _build_known_column(index, column_index, role, [load_bundled_profiles()[GENERIC]])
        if column_index is not None:
            return _build_column(index, column_index, role, spec)
    return None


def _find_override(index: _HeaderIndex, role: str, text: str, profile: SourceProfile) -> Column | None:
    """Return the column that the user names for `role`, or None if the table lacks it."""
    column_index = index.find_text(text)
    if column_index is None:
        return None
    return _build_known_column(index, column_index, role, [profile, load_bundled_profiles()[GENERIC]])


def _build_known_column(index: _HeaderIndex, column_index: int, role: str, profiles: list[SourceProfile]) -> Column:
    """Return the column at `column_index`, as the first of `profiles` that has its name describes it."""
    for candidate in profiles:
        for similar_role in ("alt", "baro") if role in ("alt", "baro") else (role,):
            for name, spec in candidate.columns.get(similar_role, ()):
                if index.find_name(name, role) == column_index:
                    return _build_column(index, column_index, role, spec)
    return _build_column(index, column_index, role, ColumnSpec())


def _build_column(index: _HeaderIndex, column_index: int, role: str, spec: ColumnSpec) -> Column:
    header = index.headers[column_index]
    unit = header.unit if header.unit in UNITS_BY_ROLE.get(role, ()) else spec.unit
    return Column(column_index, index.texts[column_index], unit, (header.datum or spec.datum) == "ellipsoid", spec)


def _remove_unused_roles(columns: dict[str, Column], options: FormatOptions) -> None:
    """Remove the roles that another column makes redundant."""
    named_roles = list_named_columns(options)
    if "time" not in columns and "position_time" in columns:
        columns["time"] = columns["position_time"]
    for role, primary_role in (("baro", "alt"), ("position_time", "time")):
        is_duplicate = role in columns and primary_role in columns and columns[role].text == columns[primary_role].text
        if is_duplicate and role not in named_roles:
            del columns[role]
    has_other_alt = "alt" not in columns or ("alt" in options.columns and not columns["alt"].is_ellipsoidal)
    if has_other_alt and "baro" not in named_roles:
        columns.pop("baro", None)
    if "lat" in columns and "lon" in columns and "position" not in named_roles:
        columns.pop("position", None)
