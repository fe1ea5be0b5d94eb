"""Converts a capture to batches of table rows: Entity State with the snapshot's column names, or any PDU's fields."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain, islice
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from ...components import Pose
from ...components.transforms import decode_type_code
from ...protocol import Pdu, decode_marking, encode
from ...protocol.appearance import extract_damage_bits
from ...protocol.arrays import Array
from ...protocol.bulk.keys import unpack_entity_id
from ...protocol.bulk.states import STATE_PDU_TYPE, EntityStates
from ...protocol.enums import DAMAGE_NAMES
from ...protocol.spatial import ecef_to_geodetic, rotations
from ...protocol.spatial.geoid import SeaLevel
from ...protocol.timestamps import to_seconds_past_hour
from ...protocol.wire.jsonlines import encode_json, to_json_fields
from .labels import build_label_columns, get_type_name
from .source import Source

ColumnTable = dict[str, "Array | CategoricalColumn | list[Any]"]
"""Columns by name. An array holds numbers. A list may also hold text, and None where a row lacks the column."""

_RowLayout = tuple[tuple[str, ...], tuple[type, ...]]  # the names and types of a row's values

TEXT_CACHE_SIZE = 1 << 17
_ROWS_PER_BATCH = 1000
_GEODETIC_COLUMNS = ("lat_deg", "lon_deg", "alt_m")
_CONTAINER_TYPES = {dict, list, tuple}


class CategoricalColumn:
    """A column of text that repeats often, stored as `keys` and the function that gives the text of a key."""

    def __init__(self, keys: Array, format_key: Callable[[Any], str]) -> None:
        self.keys = keys
        self.format_key = format_key

    def __iter__(self) -> Iterator[str]:
        return map(self.format_key, self.keys.tolist())


@lru_cache(TEXT_CACHE_SIZE)
def format_entity_key(key: int) -> str:
    """Return the entity id in `key` as text."""
    return str(unpack_entity_id(key))


@lru_cache(TEXT_CACHE_SIZE)
def format_type_code(key: int) -> str:
    """Return as text the entity type whose eight wire bytes are the integer `key`."""
    return str(decode_type_code(key))


@lru_cache(TEXT_CACHE_SIZE)
def _format_type_name(key: int) -> str:
    return get_type_name(decode_type_code(key))


format_marking = lru_cache(TEXT_CACHE_SIZE)(decode_marking)


def read_tables(source: Source) -> tuple[dict[str, Any], Iterator[ColumnTable]]:
    """Return the type of each column, as a numpy dtype or `str`, and an iterator over batches of rows."""
    if set(source.filter.pdu_types) - {STATE_PDU_TYPE}:
        return _read_pdu_tables(source)
    sea_level = source.settings.sea_level
    empty_table = build_state_table(EntityStates.join([]), sea_level)
    column_types = {
        name: column.dtype if isinstance(column, np.ndarray) else str for name, column in empty_table.items()
    }
    return column_types, (build_state_table(states, sea_level) for states in source.read_states())


def build_state_table(states: EntityStates, sea_level: SeaLevel) -> ColumnTable:
    """Return a table with a row for each of `states`. `alt_msl_m` is measured from `sea_level`."""
    records = states.records
    kinematics = states.kinematics
    with np.errstate(all="ignore"):  # non-finite input gives non-finite output
        pose = Pose(
            kinematics.location_ecef_m, states.velocity_ecef_mps, rotations.from_euler(kinematics.orientation_ecef_rad)
        )
        local_columns = {
            name: getattr(pose, name) for name in (*_GEODETIC_COLUMNS, "heading_deg", "pitch_deg", "roll_deg")
        }
        local_columns["alt_msl_m"] = pose.alt_m - sea_level(pose.lat_deg, pose.lon_deg)
        speed_mps = pose.speed_mps
    damage = extract_damage_bits(states.appearance).astype(np.int16)
    type_keys = records["entity_type"].view(">u8").astype(np.uint64)
    return {
        "time": states.times,
        "id": CategoricalColumn(states.key, format_entity_key),
        "exercise": records["exercise"].astype(np.int16),
        "marking": CategoricalColumn(records["marking"], format_marking),
        "type": CategoricalColumn(type_keys, format_type_code),
        "alt_type": CategoricalColumn(records["alt_type"].view(">u8").astype(np.uint64), format_type_code),
        "force": states.force.astype(np.int16),
        "appearance": states.appearance.astype(np.int64),
        **_split_axes("location_ecef_m", kinematics.location_ecef_m),
        **_split_axes("velocity_ecef_mps", pose.velocity_ecef_mps),
        **_split_axes("orientation_ecef_rad", kinematics.orientation_ecef_rad),
        **local_columns,
        "timestamp": states.timestamp.astype(np.int64),
        "timestamp_s": states.timestamp_s,
        "speed_mps": speed_mps,
        "damage": damage,
        "damage_name": CategoricalColumn(damage, DAMAGE_NAMES.__getitem__),
        "type_name": CategoricalColumn(type_keys, _format_type_name),
    }


@cache
def _get_axis_names(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "xyz"]


def _split_axes(name: str, vector: Any) -> dict[str, Any]:
    return dict(zip(_get_axis_names(name), vector, strict=True))


def _read_pdu_tables(source: Source) -> tuple[dict[str, Any], Iterator[ColumnTable]]:
    """Read every PDU into a temporary file first, since the columns depend on the records that the PDUs contain."""
    sea_level = source.settings.sea_level
    layouts: dict[_RowLayout, int] = {}
    derived_columns: set[str] = set()
    temp_file = TemporaryFile()  # noqa: SIM115 (closed by `_load_tables`)
    batch_count = 0
    try:
        timed_pdus = chain.from_iterable(map(source.decode_pdus, source.read_pdus()))
        while batch := list(islice(timed_pdus, _ROWS_PER_BATCH)):
            pickle.dump(_pack_rows(_build_rows(batch, sea_level, derived_columns), layouts), temp_file)
            batch_count += 1
    except BaseException:
        temp_file.close()
        raise
    if not layouts:  # an empty table has the columns of each requested type's default PDU
        for type_number in source.filter.pdu_types:
            with suppress(TypeError, ValueError):  # a plug-in's type may have no defaults
                default_pdu = source.pdu_types.decode_one(encode(source.pdu_types[type_number]()))
                _pack_rows(_build_rows([(0.0, default_pdu)], sea_level, derived_columns), layouts)
    value_types: dict[str, set[type]] = {"time": {float}}
    for layout in layouts:
        for name, value_type in zip(*layout, strict=True):
            value_types.setdefault(name, set()).add(value_type)
    column_names = sorted(value_types, key=derived_columns.__contains__)  # stable, so it only moves those to the end
    column_types = {name: _find_common_type(value_types[name]) for name in column_names}
    mixed_columns = [name for name, types in value_types.items() if column_types[name] is str and types != {str}]
    return column_types, _load_tables(temp_file, batch_count, list(layouts), column_names, mixed_columns)


def _pack_rows(rows: list[dict[str, Any]], layouts: dict[_RowLayout, int]) -> list[tuple[int, tuple[Any, ...]]]:
    """Return each row as the index of its layout and its values. New layouts are added to `layouts`."""
    packed_rows = []
    for row in rows:
        values = tuple(row.values())
        layout = (tuple(row), tuple(map(type, values)))
        packed_rows.append((layouts.setdefault(layout, len(layouts)), values))
    return packed_rows


def _load_tables(
    file: IO[bytes], batch_count: int, layouts: list[_RowLayout], column_names: list[str], mixed_columns: list[str]
) -> Iterator[ColumnTable]:
    """Yield the pickled batches in `file` as tables, and close it. The values of `mixed_columns` become text."""
    # A None is appended to each row's values, and index -1 selects it for every column that the row lacks.
    getters = []
    for names, _ in layouts:
        indices = [names.index(name) if name in names else -1 for name in column_names]
        getters.append(itemgetter(*indices))
    with file:
        file.seek(0)
        for _ in range(batch_count):
            rows = (getters[layout_index]((*values, None)) for layout_index, values in pickle.load(file))
            columns = map(list, zip(*rows, strict=True))
            table: ColumnTable = dict(zip(column_names, columns, strict=True))
            for name in mixed_columns:
                table[name] = [None if value is None else str(value) for value in table[name]]
            yield table


def _find_common_type(value_types: set[type]) -> Any:
    if value_types <= {int}:
        return np.dtype(np.int64)
    if value_types <= {int, float}:
        return np.dtype(float)
    return str


def _build_rows(
    timed_pdus: list[tuple[float, Pdu]], sea_level: SeaLevel, derived_columns: set[str]
) -> list[dict[str, Any]]:
    """Return a row for each PDU, and add the names of its labels and of `timestamp_s` to `derived_columns`."""
    pdus = [pdu for _, pdu in timed_pdus]
    positions = compute_geodetic_positions(pdus, sea_level)
    timestamps_s = to_seconds_past_hour(np.array([pdu.timestamp for pdu in pdus], np.int64)).tolist()
    rows = []
    for (time, pdu), position, timestamp_s in zip(timed_pdus, positions, timestamps_s, strict=True):
        row: dict[str, Any] = {"time": time}
        _flatten_fields(row, to_json_fields(pdu), "")
        if position:
            row.update(zip((*_GEODETIC_COLUMNS, "alt_msl_m"), position, strict=True))
        for name, value in {"timestamp_s": timestamp_s, **build_label_columns(pdu)}.items():
            if name not in row:  # a field of that name takes precedence
                row[name] = value
                derived_columns.add(name)
        rows.append(row)
    return rows


def compute_geodetic_positions(pdus: list[Pdu], sea_level: SeaLevel) -> list[list[float] | None]:
    """Return the `lat_deg`, `lon_deg`, `alt_m` and `alt_msl_m` of each PDU, or None if it has no location."""
    locations = [getattr(pdu, "location_ecef_m", None) for pdu in pdus]
    with np.errstate(all="ignore"):
        location_rows = np.reshape([location for location in locations if isinstance(location, tuple)], (-1, 3))
        lat_deg, lon_deg, alt_m = ecef_to_geodetic(location_rows.T)
        alt_msl_m = alt_m - sea_level(lat_deg, lon_deg)
    positions = iter(np.transpose([lat_deg, lon_deg, alt_m, alt_msl_m]).tolist())
    return [next(positions) if isinstance(location, tuple) else None for location in locations]


def _flatten_fields(row: dict[str, Any], fields: dict[str, Any], prefix: str) -> None:
    """Add `fields` to `row`: a column for each record field and each vector axis, and JSON for any other list."""
    for name, value in fields.items():
        column = prefix + name
        value_type = type(value)
        if value_type not in _CONTAINER_TYPES:
            row["pdu_time" if column == "time" else column] = value
        elif value_type is dict:
            _flatten_fields(row, value, column + "_")
        elif value_type is tuple and len(value) == 3:
            x, y, z = _get_axis_names(column)
            row[x], row[y], row[z] = value
        else:
            row[column] = encode_json(value).decode()
