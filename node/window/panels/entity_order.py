"""Searches, filters and sorts the rows of the entity list. A large list is sorted in a worker thread."""

import re
from concurrent.futures import Future
from copy import deepcopy
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ....components.exercise import extract_damage_bits
from ....components.transforms import Visibility
from ....protocol import EntityId
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.bulk.keys import ID_MASK, to_entity_key
from ....protocol.spatial import ecef_to_geodetic
from ..snapshot.entity_columns import EntityColumns
from ..snapshot.scene import MAX_DETAILED_ENTITIES
from ..workers import Worker
from .type_names import format_short_type_name

_UPPERCASE_TABLE = np.frombuffer(bytes(range(256)).upper(), np.uint8)


class SortColumn(StrEnum):
    """The columns of the entity list, by their headings."""

    FORCE = "Force"
    MARKING = "Marking"
    TYPE = "Type"
    ID = "Id"
    ALTITUDE = "Alt"
    SPEED = "Speed"
    DAMAGE = "Dmg"


class ListQuery(NamedTuple):
    """What the user has chosen to list, and in which order."""

    visibility: Visibility
    search_text: str
    sort_column: SortColumn
    is_descending: bool


class Listing:
    """The `rows` of `columns` that `query` selects, in its order. `type_code` has the apparent types of all rows."""

    def __init__(self, columns: EntityColumns, query: ListQuery, previous: "Listing | None") -> None:
        self.columns = columns
        self.query = query
        self.type_code, is_listed = _apply_visibility(columns, query.visibility)
        self._sort_values = _get_sort_values(columns, self.type_code, query.sort_column)
        self._order: Rows
        if previous and self._has_same_order(previous):
            self._order = previous._order
        else:
            self._order = _sort_rows(self._sort_values, columns.key, query.sort_column)
        is_match = _match_search(columns, query.search_text)
        self.hidden_count = int(np.count_nonzero(is_match & ~is_listed))
        """The entities that match the search, but that the filters hide."""
        rows = self._order[(is_match & is_listed)[self._order]]
        self.rows: Rows = rows[::-1] if query.is_descending else rows

    def find_index(self, key: int | None) -> int | None:
        """Return the index in `rows` of entity `key`, or None if it is not listed."""
        indices = np.isin(self.rows, (self.columns.key == key).nonzero()[0], kind="sort").nonzero()[0]
        return indices.item(0) if len(indices) else None

    def _has_same_order(self, previous: "Listing") -> bool:
        return (
            previous.query.sort_column is self.query.sort_column
            and np.array_equal(previous.columns.key, self.columns.key)
            and np.array_equal(previous._sort_values, self._sort_values)
        )


class ListingBuilder:
    """Builds a `Listing` whenever the columns or the query change."""

    def __init__(self, worker: Worker) -> None:
        self._listing: Listing | None = None
        self._worker = worker
        self._job: Future[Listing | None] | None = None

    def get_listing(self, columns: EntityColumns, query: ListQuery) -> Listing | None:
        """Return the newest listing. While a large one is being built, that is the previous one, or None."""
        if self._job and self._job.done():
            self._listing = self._job.result()
            self._job = None
        listing = self._listing
        if self._job or (listing and listing.columns is columns and listing.query == query):
            return listing
        query = query._replace(visibility=deepcopy(query.visibility))
        if len(columns.key) <= MAX_DETAILED_ENTITIES:
            self._listing = Listing(columns, query, listing)
        else:
            self._job = self._worker.submit(Listing, columns, query, listing)
        return self._listing


def find_best_match(columns: EntityColumns, visibility: Visibility, search_text: str) -> int | None:
    """Return the key of the match with the shortest marking, preferring those that the filters show, or None."""
    rows = _match_search(columns, search_text).nonzero()[0]
    if not (len(rows) and search_text.strip()):
        return None
    _, is_listed = _apply_visibility(columns, visibility)
    if is_listed[rows].any():
        rows = rows[is_listed[rows]]
    markings = _to_uppercase(columns.raw_marking[rows])
    lengths = np.strings.str_len(markings)
    shortest = (lengths == lengths.min()).nonzero()[0]
    return int(columns.key[rows[shortest[markings[shortest].argmin()]]])


def compute_altitudes_msl_m(columns: EntityColumns, rows: Rows | slice) -> Floats:
    """Return the altitudes of `rows` above sea level."""
    lat_deg, lon_deg, alt_m = ecef_to_geodetic(columns.location_ecef_m[:, rows])
    altitudes_m: Floats = alt_m - columns.sea_level(lat_deg, lon_deg)
    return altitudes_m


def _apply_visibility(columns: EntityColumns, visibility: Visibility) -> tuple[Array, Array]:
    """Return the apparent type codes, and a mask of the rows that are not hidden."""
    type_code = visibility.get_apparent_type_codes(columns.force, columns.type_code, columns.alt_type_code)
    return type_code, visibility.compute_visible_mask(columns.key, columns.force, type_code)


def _get_sort_values(columns: EntityColumns, type_code: Array, column: SortColumn) -> Array:
    match column:
        case SortColumn.FORCE:
            return columns.force
        case SortColumn.MARKING:
            return _get_marking_characters(columns.raw_marking).view("S11")[:, 0]
        case SortColumn.TYPE:
            return type_code
        case SortColumn.ID:
            return columns.key
        case SortColumn.ALTITUDE:
            return compute_altitudes_msl_m(columns, slice(None)).round()  # so that noise does not reorder equal rows
        case SortColumn.SPEED:
            return columns.speed_mps.round(1)
        case SortColumn.DAMAGE:
            return np.asarray(extract_damage_bits(columns.appearance))


def _sort_rows(values: Array, keys: Array, column: SortColumn) -> Rows:
    """Return the rows in order of `values`, and then of `keys`."""
    if column is SortColumn.TYPE:
        codes, indices = np.unique(values, return_inverse=True)
        _, ranks = np.unique([format_short_type_name(code).casefold() for code in codes.tolist()], return_inverse=True)
        return np.lexsort((keys, ranks[indices]))
    if column is SortColumn.MARKING:  # "Tank 2" precedes "Tank 10", and blank markings are last
        markings = np.strings.strip(_UPPERCASE_TABLE.take(values[:, None].view(np.uint8)).view("S11")[:, 0])
        prefixes = np.strings.rstrip(markings, b"0123456789")
        lengths = np.strings.str_len(markings)
        return np.lexsort((keys, *_split_words(markings), lengths, *_split_words(prefixes), lengths == 0))
    return np.lexsort((keys, values))


def _split_words(strings: Array) -> Array:
    """Return each string as two integers, in the order that `np.lexsort` takes. It sorts these faster than strings."""
    words: Array = strings.astype("S16").view(">u8").reshape(-1, 2).T[::-1].astype(np.uint64)
    return words


def _get_marking_characters(raw_marking: Array) -> Array:
    return np.ascontiguousarray(raw_marking.view(np.uint8).reshape(-1, 12)[:, 1:])


def _to_uppercase(raw_marking: Array) -> Array:
    markings: Array = _UPPERCASE_TABLE.take(_get_marking_characters(raw_marking)).view("S11")[:, 0]
    return markings


def _match_search(columns: EntityColumns, search_text: str) -> Array:
    """Return a mask of the rows whose marking contains `search_text`, ignoring case, or whose id it is."""
    text = search_text.strip()
    if not text:
        return np.ones(len(columns.key), bool)
    is_match: Array = (
        np.strings.find(_to_uppercase(columns.raw_marking), text.encode("latin-1", "replace").upper()) >= 0
    )
    id_match = re.fullmatch(r"(\d{1,5}):(\d{1,5}):(\d{1,5})", text, re.ASCII)
    if id_match and all(int(number) <= 0xFFFF for number in id_match.groups()):
        is_match |= columns.key & ID_MASK == to_entity_key(0, EntityId(*map(int, id_match.groups())))
    return is_match
