"""GeoJSON (RFC 7946) export: a feature for each track and each detonation, with heights above the WGS 84 ellipsoid.

A track has the marking, force and type of its first state, and a detonation has its munition's type. A track is cut at
the antimeridian. Beyond 80° of latitude, positions are added along the shortest route, so that a line passes a pole
instead of circling it.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from msgspec import Raw, json
from msgspec.structs import astuple

from ...protocol import DetonationPdu, EntityType, siso
from ...protocol.arrays import Floats
from ..escaping import escape_json, escape_unprintable
from .labels import get_type_name
from .map_lines import build_map_lines, round_positions
from .source import Source
from .temporary_database import open_temporary_database
from .track_events import EntityTrack, TrackEnd, TrackEventStream, TrackPoint, WarfareEvent, format_iso_time

_SCHEMA_SQL = """
    create table tracks (track_number integer primary key, point_count, properties);
    create table points (track_number, lon_deg, lat_deg, alt_m);
    create table detonations (geometry, properties);
"""
_POSITIONS_PER_CHUNK = 4096
COLLECTION_START = b'{"type":"FeatureCollection","features":['
COLLECTION_END = b"\n]}\n"


@dataclass(slots=True)
class _TrackSummary:
    first_point: TrackPoint
    end_time: float
    destroyed_time: float | None = None
    point_count: int = 0


def write(source: Source, out: BinaryIO) -> int:
    """Write `source` to `out` as a FeatureCollection with one feature a line, and return the number of features."""
    with open_temporary_database(_SCHEMA_SQL) as database:
        database.executemany("insert into points values (?, ?, ?, ?)", _iter_point_rows(database, source))
        database.execute("create index by_track on points (track_number)")
        out.write(COLLECTION_START)
        feature_count = 0
        for geometry, properties in _iter_features(database):
            out.write(b",\n" if feature_count else b"\n")
            feature_count += 1
            feature = {"type": "Feature", "id": feature_count, "properties": Raw(properties), "geometry": Raw(geometry)}
            out.write(json.encode(feature))
        out.write(COLLECTION_END)
    return feature_count


def build_entity_properties(exercise: int, entity_id: str, marking: str, force: int, type_text: str) -> dict[str, Any]:
    """Return the properties that identify an entity."""
    return {
        "exercise": exercise,
        "id": entity_id,
        "marking": escape_unprintable(marking),
        "force": force,
        "type": type_text,
        "type_name": get_type_name(type_text),
    }


def _iter_point_rows(database: sqlite3.Connection, source: Source) -> Iterator[tuple[int, float, float, float]]:
    """Yield the rows of the `points` table, while inserting those of `tracks` and `detonations`."""
    summaries: dict[EntityTrack, _TrackSummary] = {}
    for event in TrackEventStream(source):
        if isinstance(event, TrackPoint):
            summary = summaries.get(event.track)
            if summary is None:
                summary = _TrackSummary(event, event.time)
                summaries[event.track] = summary
            summary.end_time = event.time
            summary.point_count += 1
            if event.is_destroyed and summary.destroyed_time is None:
                summary.destroyed_time = event.time
            yield event.track.number, event.lon_deg, event.lat_deg, event.alt_m
        elif isinstance(event, TrackEnd):
            _insert_track(database, summaries.pop(event.track))
        elif isinstance(event.pdu, DetonationPdu):
            _insert_detonation(database, event, event.pdu)
    for summary in summaries.values():
        _insert_track(database, summary)


def _insert_track(database: sqlite3.Connection, summary: _TrackSummary) -> None:
    point = summary.first_point
    properties = {
        "feature": "track",
        **build_entity_properties(point.track.exercise, point.track.id, point.marking, point.force, point.type),
        "start_time": format_iso_time(point.time),
        "end_time": format_iso_time(summary.end_time),
        "destroyed_time": None if summary.destroyed_time is None else format_iso_time(summary.destroyed_time),
    }
    row = (point.track.number, summary.point_count, escape_json(json.encode(properties)))
    database.execute("insert into tracks values (?, ?, ?)", row)


def _insert_detonation(database: sqlite3.Connection, event: WarfareEvent, pdu: DetonationPdu) -> None:
    geometry = None
    if event.position:
        lon_deg, lat_deg, _ = event.position
        geometry = _build_point(np.array([lon_deg, lat_deg, event.alt_m]))
    descriptor_type = next((value for value in astuple(pdu.descriptor) if isinstance(value, EntityType)), EntityType())
    time = format_iso_time(event.time)
    properties = {
        "feature": "detonation",
        "exercise": pdu.exercise,
        "type": str(descriptor_type),
        "type_name": get_type_name(descriptor_type),
        "start_time": time,
        "end_time": time,
        "event_id": str(pdu.event_id),
        "firing_id": str(pdu.firing_id),
        "target_id": str(pdu.target_id),
        "result": pdu.result,
        "result_name": siso.field_label(pdu, "result"),
    }
    row = (json.encode(geometry), escape_json(json.encode(properties)))
    database.execute("insert into detonations values (?, ?)", row)


def _iter_features(database: sqlite3.Connection) -> Iterator[tuple[bytes, bytes]]:
    """Yield the geometry and the properties of each feature, as JSON."""
    query = "select * from points where track_number between ? and ? order by track_number, rowid"
    for properties_by_track in _iter_track_batches(database):
        point_rows = database.execute(query, (min(properties_by_track), max(properties_by_track)))
        points = np.fromiter(chain.from_iterable(point_rows), float).reshape(-1, 4)
        paths = points[:, 1:]
        is_path_start = np.diff(points[:, 0], prepend=0) != 0
        geometries = map(_build_track_geometry, paths[is_path_start], build_map_lines(paths, is_path_start))
        yield from zip(map(json.encode, geometries), properties_by_track.values(), strict=True)
    yield from database.execute("select * from detonations")


def _iter_track_batches(database: sqlite3.Connection) -> Iterator[dict[int, bytes]]:
    """Yield the properties of consecutive tracks by track number. Converting short tracks one by one is slow."""
    batch = {}
    batch_point_count = 0
    for track_number, point_count, properties in database.execute("select * from tracks order by track_number"):
        batch[track_number] = properties
        batch_point_count += point_count
        if batch_point_count >= _POSITIONS_PER_CHUNK:
            yield batch
            batch = {}
            batch_point_count = 0
    if batch:
        yield batch


def _build_point(position: Floats) -> dict[str, Any]:
    return {"type": "Point", "coordinates": round_positions(position).tolist()}


def _build_track_geometry(first_position: Floats, lines: list[Floats]) -> dict[str, Any]:
    if not lines:
        return _build_point(first_position)
    if len(lines) == 1:
        return {"type": "LineString", "coordinates": _encode_line(lines[0])}
    return {"type": "MultiLineString", "coordinates": list(map(_encode_line, lines))}


def _encode_line(line: Floats) -> Raw:
    """Encode `line` in chunks, since Python lists of all its positions would need several times the memory."""
    starts = range(0, len(line), _POSITIONS_PER_CHUNK)
    chunks = [json.encode(line[start : start + _POSITIONS_PER_CHUNK].tolist())[1:-1] for start in starts]
    return Raw(b"[%b]" % b",".join(chunks))
