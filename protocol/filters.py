"""The PDU and entity filters that every command shares: by exercise, PDU type, sender, id, force, type and area."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from . import PduTypes
from .appearance import DEACTIVATED
from .arrays import Array, Floats, Rows, to_row_selector
from .bulk.datagrams import Datagrams, pack_address
from .bulk.field_reader import BatchFieldReader
from .bulk.keys import extract_exercise
from .bulk.record_cache import RecordCache
from .bulk.rewriter import PduRewriter
from .bulk.splitting import SplitResult
from .bulk.states import ENTITY_STATE_DTYPE, STATE_PDU_TYPE, EntityStates, unpack_type_numbers
from .constants import EARTH_RADIUS_M
from .enums import Force
from .spatial import ecef_to_geodetic, geodetic_to_ecef
from .spatial.vectors import norm

T = TypeVar("T")
FilterArgument = str | int | Iterable[str | int] | None
Pattern = tuple[int | None, ...]  # None matches any number

_ID_LIMITS = (0xFFFF, 0xFFFF, 0xFFFF)
_TYPE_LIMITS = (255, 255, 0xFFFF, 255, 255, 255, 255)
_TYPE_FIELDS = ("aggregate_type", "minefield_type")
_LOCATION_FIELDS = ("location_ecef_m", "centre_ecef_m", "antenna_ecef_m", "spot_ecef_m")
_SENDER_SYNTAX = "SITE:APPLICATION, such as 1:*, or an IP address with or without a port"
_MAX_ENTITIES = 2_000_000
_NO_KEYS = np.zeros(0, np.int64)


class FilterableColumns(Protocol):
    """The entity columns that a filter reads, which both `Columns` and `EntityStates` provide."""

    @property
    def key(self) -> Array:
        """The exercise and entity id, packed as by `to_entity_key`."""

    @property
    def force(self) -> Array:
        """The force id."""

    @property
    def type(self) -> Array:
        """The seven numbers of the entity type, in shape (7, n)."""

    @property
    def geodetic(self) -> Floats:
        """Latitude and longitude in degrees, and height above the ellipsoid in metres, in shape (3, n)."""


class CircleArea(NamedTuple):
    """The area within `radius_m` of a point."""

    lat_deg: float
    lon_deg: float
    radius_m: float

    @property
    def chord_m(self) -> float:
        """The straight distance from the centre to the edge, which is infinite if the area covers the earth."""
        half_angle_rad = self.radius_m / (2 * EARTH_RADIUS_M)
        return 2 * EARTH_RADIUS_M * math.sin(half_angle_rad) if half_angle_rad < math.pi / 2 else math.inf

    def contains(self, lat_deg: Floats, lon_deg: Floats) -> Array:
        """Return a mask of the points inside, by great-circle distance and regardless of height."""
        chord_m = norm(geodetic_to_ecef(lat_deg, lon_deg) - geodetic_to_ecef([self.lat_deg], [self.lon_deg]))
        return chord_m <= self.chord_m


class BoxArea(NamedTuple):
    """A latitude and longitude box. It extends east from `west_deg` to `east_deg`, and may cross the date line."""

    south_deg: float
    west_deg: float
    north_deg: float
    east_deg: float

    @property
    def width_deg(self) -> float:
        """The extent in longitude."""
        width_deg = self.east_deg - self.west_deg
        return width_deg + 360 if width_deg < 0 else width_deg

    def contains(self, lat_deg: Floats, lon_deg: Floats) -> Array:
        """Return a mask of the points inside or on the edge."""
        is_in_latitude_range = (self.south_deg <= lat_deg) & (lat_deg <= self.north_deg)
        return is_in_latitude_range & ((lon_deg - self.west_deg) % 360 <= self.width_deg)


class Filter(NamedTuple):
    """Conditions on PDUs and entities. A match meets every non-empty condition, by any one of its values."""

    exercises: tuple[int, ...] = ()
    pdu_types: tuple[int, ...] = ()
    applications: tuple[Pattern, ...] = ()
    hosts: tuple[Pattern, ...] = ()  # as the fields of `ADDRESS_DTYPE`; a sender may match these or `applications`
    ids: tuple[Pattern, ...] = ()
    forces: tuple[int, ...] = ()
    types: tuple[Pattern, ...] = ()
    areas: tuple[CircleArea | BoxArea, ...] = ()

    @classmethod
    def of(
        cls,
        pdu_types: PduTypes | None = None,
        /,
        *,
        exercise: FilterArgument = None,
        pdu: FilterArgument = None,
        sender: FilterArgument = None,
        entity: FilterArgument = None,
        force: FilterArgument = None,
        type: FilterArgument = None,
        area: str | Iterable[str] | None = None,
    ) -> Self:
        """Parse a filter from values in the syntax of the command line. Raise ValueError for an invalid value."""
        senders = _parse_values(sender, str)
        hosts = [text for text in senders if "." in text or text.count(":") > 1]
        applications = [text for text in senders if text not in hosts]
        area_texts = [area] if isinstance(area, str) else area or ()
        return cls(
            exercises=_parse_values(exercise, lambda text: _parse_byte("exercise", text)),
            pdu_types=() if pdu is None else _parse_values(pdu, (pdu_types or PduTypes()).resolve_type_number),
            applications=_parse_values(applications, _parse_application),
            hosts=_parse_values(hosts, _parse_host),
            ids=_parse_values(entity, _parse_entity_id),
            forces=_parse_values(force, Force.parse),
            types=_parse_values(type, _parse_entity_type),
            areas=tuple(map(_parse_area, area_texts)),
        )

    def __bool__(self) -> bool:
        return any(self)

    def strip_state_conditions(self) -> Self:
        """Return a copy without the force, type and area conditions, which an entity can stop meeting."""
        return self._replace(forces=(), types=(), areas=())

    def match_entities(self, columns: FilterableColumns) -> Array:
        """Return a mask of the matching entities. They have no PDU type or host, so those conditions are ignored."""
        key = columns.key
        matches = _match_values(extract_exercise(key), self.exercises) & _match_ids(key, self.ids)
        if not self.hosts:
            matches &= _match_ids(key, self.applications)
        return matches & self.match_state_conditions(columns)

    def match_state_conditions(self, columns: FilterableColumns) -> Array:
        """Return a mask of the entities that meet the force, type and area conditions."""
        matches = _match_values(columns.force, self.forces)
        if self.types:
            matches &= _match_patterns(columns.type, self.types)
        if self.areas:
            matches &= self.match_areas(columns.geodetic)
        return matches

    def match_areas(self, geodetic: Floats) -> Array:
        """Return a mask of the `geodetic` positions, in shape (3, n), that are inside any of `areas`."""
        with np.errstate(invalid="ignore"):
            is_inside: Array = np.any([area.contains(geodetic[0], geodetic[1]) for area in self.areas], axis=0)
        is_inside &= is_plausible_altitude(geodetic[2])
        return is_inside


class Sieve:
    """Applies a `Filter` to a stream of datagrams, remembering which entities match.

    Most PDUs have no force, type or location of their own. They match if they refer to an entity whose last Entity
    State did.
    """

    def __init__(self, pdu_filter: Filter, pdu_types: PduTypes | None = None) -> None:
        self.filter = pdu_filter
        self.exempt_type_numbers: Sequence[int] = ()
        """The PDU types that pass every condition except the exercise."""
        self._pdu_types = pdu_types or PduTypes()
        # The keys and rows of the Entity States with which entities stopped matching, in the latest batch.
        self._unmatched_keys = _NO_KEYS
        self._unmatched_rows = _NO_KEYS
        self._match_cache = RecordCache(np.dtype(bool), _MAX_ENTITIES)

    def __call__(self, datagrams: Datagrams) -> Datagrams:
        """Return the matching PDUs. A datagram stays intact if all of its PDUs match; any other is unbundled."""
        if not self.filter:
            return datagrams
        split = SplitResult.from_datagrams(datagrams)
        return split.filter_datagrams(datagrams, self.match_pdus(split.pdus))

    def match_pdus(self, pdus: Datagrams) -> Array:
        """Return a mask of the single `pdus` that match. A malformed PDU is tested on the fields that it has."""
        pdu_filter = self.filter
        reader = BatchFieldReader(pdus, self._pdu_types)
        matches = _match_values(reader.pdu_type, pdu_filter.pdu_types)
        if pdu_filter.applications or pdu_filter.hosts:
            matches &= self._match_senders(reader)
        if pdu_filter.ids or self._has_state_conditions:
            matches &= self._match_entities(reader)
        if self.exempt_type_numbers:
            matches |= np.isin(reader.pdu_type, self.exempt_type_numbers)
        matches &= _match_values(reader.exercise, pdu_filter.exercises)
        return matches

    def select_still_matching(self, pdus: Datagrams) -> Datagrams:
        """Return the `pdus` whose entities still match. They must have matched before, and not be Entity States."""
        if not pdus.size or not self._has_state_conditions:
            return pdus
        return pdus.select(self._match_entities(BatchFieldReader(pdus, self._pdu_types)))

    def filter_with_deactivations(self, datagrams: Datagrams) -> Datagrams:
        """Return the matching PDUs, and each Entity State with which an entity stops matching, marked deactivated."""
        if not self._has_state_conditions:
            return self(datagrams)
        split = SplitResult.from_datagrams(datagrams)
        keep_mask = self.match_pdus(split.pdus)
        rewriter = PduRewriter(split.pdus)
        if not self.filter.pdu_types or STATE_PDU_TYPE in self.filter.pdu_types:
            keep_mask[self._unmatched_rows] = True
            rewriter.deactivate(self._unmatched_rows)
        return split.filter_datagrams(datagrams, keep_mask)._replace(data=rewriter.data)

    def pop_unmatched_keys(self) -> Array:
        """Return and clear the keys of the entities whose force, type or area stopped matching in the latest batch."""
        keys = self._unmatched_keys
        self._unmatched_keys = _NO_KEYS
        if len(keys):
            keys = np.unique(keys)
            indices, is_known = self._match_cache.find_keys(keys)
            keys = keys[is_known & ~self._match_cache.records[indices]]
        return keys

    @property
    def _has_state_conditions(self) -> bool:
        return bool(self.filter.forces or self.filter.types or self.filter.areas)

    def _match_senders(self, reader: BatchFieldReader) -> Array:
        matches = np.zeros(reader.pdus.size, bool)
        if self.filter.applications:
            senders = reader.read_senders()
            matches |= (senders >= 0) & _match_ids(senders << 16, self.filter.applications)
        if self.filter.hosts:
            source = reader.pdus.get_metadata()["source"]
            matches |= _match_patterns([source["high"], source["low"], source["port"]], self.filter.hosts)
        return matches

    def _match_entities(self, reader: BatchFieldReader) -> Array:
        """Return a mask of the PDUs that refer to at least one matching entity."""
        rows, keys = self._find_entity_references(reader)
        if self._has_state_conditions:
            rows = rows[self._match_references(reader, rows, keys)]
        matches = np.zeros(reader.pdus.size, bool)
        matches[rows] = True
        return matches

    def _find_entity_references(self, reader: BatchFieldReader) -> tuple[Rows, Array]:
        """Return the PDU row and entity key of each id field that matches `filter.ids`, sorted by row."""
        fields = list(reader.iter_id_fields())
        if not fields:
            return np.zeros(0, np.intp), _NO_KEYS
        rows = np.concatenate([field.rows for field in fields])
        keys = np.concatenate([field.values for field in fields])
        id_rows = to_row_selector(_match_ids(keys, self.filter.ids))
        order = rows[id_rows].argsort(kind="stable")
        return rows[id_rows][order], keys[id_rows][order]

    def _match_references(self, reader: BatchFieldReader, rows: Rows, keys: Array) -> Array:
        """Return a mask of the entity references that meet the force, type and area conditions; update the cache."""
        pdus = reader.pdus
        is_state = (reader.pdu_type[rows] == STATE_PDU_TYPE) & (pdus.lengths[rows] >= ENTITY_STATE_DTYPE.itemsize)
        state_pdus = pdus._replace(metadata=None).select(rows[is_state])
        states = EntityStates(state_pdus.read_records(ENTITY_STATE_DTYPE), np.zeros(0), state_pdus.times)
        matches = np.zeros(len(rows), bool)
        matches[is_state] = self.filter.match_state_conditions(states)
        is_deactivation = np.zeros(len(rows), bool)
        is_deactivation[is_state] = states.appearance & DEACTIVATED
        matched_before, _ = self._match_cache.swap_records(keys, matches, is_state)
        stopped_matching = matched_before & is_state & ~matches
        self._unmatched_keys = keys[stopped_matching]
        self._unmatched_rows = rows[stopped_matching]
        # Some senders fill in only the id of a deactivation, so it also matches if the previous state did.
        matches |= matched_before & (~is_state | is_deactivation)
        if not is_state.all():
            matches |= ~is_state & self._match_own_fields(reader)[rows]
        return matches

    def _match_own_fields(self, reader: BatchFieldReader) -> Array:
        """Return a mask of the PDUs that match by their own fields: a detonation's location, an aggregate's force."""
        pdu_filter = self.filter
        condition_count = 0
        match_counts = np.zeros(reader.pdus.size, np.intp)
        if pdu_filter.forces:
            condition_count += 1
            for field in reader.iter_fields("force"):
                match_counts[field.rows] += _match_values(field.values, pdu_filter.forces)
        if pdu_filter.types:
            condition_count += 1
            for field in reader.iter_fields(*_TYPE_FIELDS):
                match_counts[field.rows] += _match_patterns(unpack_type_numbers(field.values), pdu_filter.types)
        if pdu_filter.areas:
            condition_count += 1
            for field in reader.iter_fields(*_LOCATION_FIELDS):
                is_other_type = reader.pdu_type[field.rows] != STATE_PDU_TYPE
                with np.errstate(all="ignore"):
                    geodetic = ecef_to_geodetic(field.values[is_other_type].T)
                    match_counts[field.rows[is_other_type]] += pdu_filter.match_areas(geodetic)
        matches: Array = match_counts == condition_count
        return matches


def is_plausible_altitude(alt_m: Any) -> Any:
    """Return whether `alt_m`, a scalar or an array, is a real height, and not that of a local or zero ECEF location."""
    return (alt_m > -100_000) & (alt_m < math.inf)


def _match_values(values: Array, allowed: tuple[int, ...]) -> Array:
    if len(allowed) == 1:
        matches: Array = values == allowed[0]
        return matches
    return np.isin(values, allowed, kind="sort") if allowed else np.ones(len(values), bool)


def _match_patterns(numbers: Array | Sequence[Array], patterns: tuple[Pattern, ...]) -> Array:
    matches = np.full(len(numbers[0]), not patterns)
    for pattern in patterns:
        field_matches = [
            column == number for column, number in zip(numbers, pattern, strict=False) if number is not None
        ]
        matches |= np.all(field_matches, axis=0)
    return matches


def _match_ids(keys: Array, patterns: tuple[Pattern, ...]) -> Array:
    """Return a mask of the `keys` whose id matches a pattern. By binary search, 1,000 ids cost little more than one."""
    matches = np.full(len(keys), not patterns)
    for mask, values in _group_patterns_by_mask(patterns):
        masked_keys = keys & mask
        matches |= values.take(values.searchsorted(masked_keys), mode="clip") == masked_keys
    return matches


@lru_cache(maxsize=64)
def _group_patterns_by_mask(patterns: tuple[Pattern, ...]) -> list[tuple[int, Array]]:
    """Group `patterns` by the key bits that they constrain. Return each bit mask with its sorted, allowed values."""
    groups: dict[int, list[int]] = {}
    for pattern in patterns:
        fixed_fields = [(number, 32 - 16 * index) for index, number in enumerate(pattern) if number is not None]
        mask = sum(0xFFFF << shift for _, shift in fixed_fields)
        value = sum(number << shift for number, shift in fixed_fields)
        groups.setdefault(mask, []).append(value)
    return [(mask, np.sort(values)) for mask, values in groups.items()]


def _parse_values(values: FilterArgument, parse: Callable[[str], T]) -> tuple[T, ...]:
    items = [values] if isinstance(values, str | int) else values or ()
    return tuple(parse(text.strip()) for item in items for text in str(item).split(","))


def _parse_byte(name: str, text: str, expected: str = "a number from 0 to 255") -> int:
    if not (text.isdecimal() and int(text) <= 255):
        raise ValueError(f"{name} must be {expected}, not {text!r}")
    return int(text)


def _parse_pattern(name: str, text: str, limits: tuple[int, ...], expected: str) -> Pattern:
    parts = re.split("[.:]", text)
    is_valid = all(
        part == "*" or (part.isdecimal() and int(part) <= limit) for part, limit in zip(parts, limits, strict=False)
    )
    if not is_valid or len(parts) > len(limits):
        raise ValueError(f"{name} must be {expected}, not {text!r}")
    return tuple(None if part == "*" else int(part) for part in parts)


def _parse_entity_id(text: str) -> Pattern:
    return _parse_pattern("entity", text, _ID_LIMITS, "SITE:APPLICATION:NUMBER, such as 1:2:*")


def _parse_entity_type(text: str) -> Pattern:
    return _parse_pattern("type", text, _TYPE_LIMITS, "up to seven numbers, such as 1.2.*.1")


def _parse_application(text: str) -> Pattern:
    return _parse_pattern("sender", text, _ID_LIMITS[:2], _SENDER_SYNTAX)


def _parse_host(text: str) -> Pattern:
    port_match = re.fullmatch(r"\[(.+)\]:(\d{1,5})|([\d.]+):(\d{1,5})", text)
    host, port = filter(None, port_match.groups()) if port_match else (text, "")
    try:
        high, low, _ = pack_address((str(ip_address(host)), 0))
    except ValueError:
        raise ValueError(f"sender must be {_SENDER_SYNTAX}, not {text!r}") from None
    return high, low, int(port) if port else None


def _parse_area(text: str) -> CircleArea | BoxArea:
    normalized = text.strip().lower()
    try:
        numbers = [float(part) for part in normalized.removesuffix("m").removesuffix("k").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) == 3 and abs(numbers[0]) <= 90 and abs(numbers[1]) <= 360 and 0 < numbers[2] < math.inf:
        lat_deg, lon_deg, radius = numbers
        metres_per_unit = 1000 if normalized.endswith(("km", "k")) else 1
        return CircleArea(lat_deg, lon_deg, radius * metres_per_unit)
    if len(numbers) == 4 and -90 <= numbers[0] <= numbers[2] <= 90 and all(abs(lon) <= 360 for lon in numbers[1::2]):
        return BoxArea(*numbers)
    raise ValueError(f"area must be LAT,LON,RADIUS (in metres, or as 5km) or SOUTH,WEST,NORTH,EAST, not {text!r}")
