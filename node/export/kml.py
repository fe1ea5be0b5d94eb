"""KML export: a timed track for each entity, in a `Folder` for each force, and a placemark for each detonation."""

import html
import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from ...components.exercise.warfare import IMPACT_RESULTS, DetonationResult
from ...protocol import DetonationPdu, EntityType, siso
from ...protocol.constants import LAND, LIFE_FORM, PLATFORM, SURFACE, get_side_index
from ..escaping import escape_unprintable
from .source import Source
from .temporary_database import open_temporary_database
from .track_events import TrackEventStream, TrackPoint, WarfareEvent, format_iso_time

# Alpha, blue, green and red, of the other, friendly, opposing and neutral forces.
_COLOURS = ("ff00ffff", "ffffa040", "ff4040ff", "ff40d040")
_AIR_RESULTS = (17, 25)  # the detonation results "air hit" and "air burst"
_DOCUMENT_HEADER = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2">\n<Document>\n'
)
DOCUMENT_FOOTER = "</Document>\n</kml>\n"
_SCHEMA_SQL = """
    create table tracks (track_number integer primary key, force, marking, id, exercise, type);
    create table points (track_number, time, coord, angles);
    create table detonations (time, result, altitude_mode, coordinates);
"""
_SORTED_POINTS_SQL = (
    "select points.* from points join tracks using (track_number) order by force, track_number, points.rowid"
)


def write(source: Source, out: BinaryIO) -> int:
    """Write `source` to `out` as KML, and return the number of tracks. Raise OSError if the temporary file fails."""
    with open_temporary_database(_SCHEMA_SQL) as database:
        database.executemany("insert into points values (?, ?, ?, ?)", _iter_point_rows(database, source))
        out.writelines(map(str.encode, _iter_document(database, Path(source.path).name)))
        track_count: int = database.execute("select count(*) from tracks").fetchone()[0]
        return track_count


def _iter_point_rows(database: sqlite3.Connection, source: Source) -> Iterator[tuple[int, str, str, str]]:
    """Yield the rows of the `points` table, while inserting those of `tracks` and `detonations`."""
    max_track_number = 0
    for event in TrackEventStream(source):
        if isinstance(event, TrackPoint):
            track = event.track
            if track.number > max_track_number:
                max_track_number = track.number
                track_row = (track.number, event.force, event.marking, track.id, track.exercise, event.type)
                database.execute("insert into tracks values (?, ?, ?, ?, ?, ?)", track_row)
            coordinates = f"{event.lon_deg:.8f} {event.lat_deg:.8f} {event.alt_msl_m:z.3f}"
            # In KML a positive tilt is nose down, and a positive roll is to the left.
            angles = f"{event.heading_deg:.2f} {-event.pitch_deg:z.2f} {-event.roll_deg:z.2f}"
            yield track.number, format_iso_time(event.time), coordinates, angles
        elif isinstance(event, WarfareEvent) and isinstance(event.pdu, DetonationPdu) and event.position:
            result = siso.label("DetonationResult", event.pdu.result) or "Detonation"
            coordinates = "{:.8f},{:.8f},{:.3f}".format(*event.position)
            detonation_row = (
                format_iso_time(event.time),
                result,
                _get_detonation_mode(database, event, event.pdu),
                coordinates,
            )
            database.execute("insert into detonations values (?, ?, ?, ?)", detonation_row)


def _get_detonation_mode(database: sqlite3.Connection, event: WarfareEvent, pdu: DetonationPdu) -> str:
    """Return the `altitudeMode` of a detonation. Unless it is in the air, the viewer's terrain could hide it."""
    if pdu.result in _AIR_RESULTS:
        return "absolute"
    if event.target and (pdu.result in IMPACT_RESULTS or pdu.result == DetonationResult.NEAR_ENTITY):
        query = "select type from tracks where track_number = ?"
        return get_altitude_mode(database.execute(query, (event.target.number,)).fetchone()[0])
    return "clampToGround"


def _iter_document(database: sqlite3.Connection, name: str) -> Iterator[str]:
    yield format_document_start(name)
    track_rows = database.execute("select * from tracks order by force, track_number")
    point_groups = groupby(database.execute(_SORTED_POINTS_SQL), itemgetter(0))
    for force, tracks in groupby(track_rows, itemgetter(1)):
        yield format_folder_start(force)
        for _, *track_fields in tracks:
            _, point_rows = next(point_groups)
            yield _format_placemark(point_rows, *track_fields)
        yield "</Folder>\n"
    if database.execute("select count(*) from detonations").fetchone()[0]:
        yield "<Folder><name>Detonations</name>\n"
        for time, result, altitude_mode, coordinates in database.execute("select * from detonations"):
            yield f"<Placemark><name>{_escape_text(result)}</name><TimeStamp><when>{time}</when></TimeStamp>"
            yield f"<Point><altitudeMode>{altitude_mode}</altitudeMode>"
            yield f"<coordinates>{coordinates}</coordinates></Point></Placemark>\n"
        yield "</Folder>\n"
    yield DOCUMENT_FOOTER


def _format_placemark(
    point_rows: Iterable[tuple[Any, ...]],
    force: int,
    marking: str,
    entity_id: str,
    exercise: int,
    type_text: str,
) -> str:
    _, *columns = zip(*point_rows, strict=True)
    point_elements = "".join(map(_format_elements, ("when", "gx:coord", "gx:angles"), columns))
    return (
        f"<Placemark>{format_entity_elements(exercise, entity_id, marking, force, type_text)}</ExtendedData>\n"
        f"<gx:Track><altitudeMode>{get_altitude_mode(type_text)}</altitudeMode>\n"
        f"{point_elements}</gx:Track></Placemark>\n"
    )


def format_document_start(name: str) -> str:
    """Return a document up to its first feature, with a style for each side."""
    styles = "".join(
        f'<Style id="side{side}"><IconStyle><color>{colour}</color></IconStyle>'
        f"<LineStyle><color>{colour}</color><width>2</width></LineStyle></Style>\n"
        for side, colour in enumerate(_COLOURS)
    )
    return f"{_DOCUMENT_HEADER}<name>{_escape_text(name)}</name>\n{styles}"


def format_folder_start(force: int) -> str:
    """Return the start tag and the name of the `Folder` of `force`."""
    return f"<Folder><name>{_escape_text(siso.label('ForceID', force) or f'Force {force}')}</name>\n"


def format_entity_elements(exercise: int, entity_id: str, marking: str, force: int, type_text: str) -> str:
    """Return the name, style and `ExtendedData` of a placemark. The caller may add data, and closes that element."""
    type_data, _ = _describe_type(type_text)
    return (
        f"<name>{_escape_text(marking.strip() or entity_id)}</name><styleUrl>#side{get_side_index(force)}</styleUrl>\n"
        f"<ExtendedData>{_format_extended_data(id=entity_id, exercise=exercise)}"
        f"{type_data}{_format_extended_data(force=force)}"
    )


def get_altitude_mode(type_text: str) -> str:
    """Return the `altitudeMode` of an entity type."""
    return _describe_type(type_text)[1]


def _format_elements(tag: str, values: tuple[str, ...]) -> str:
    """Return a `tag` element for each of `values`, one on each line."""
    return f"<{tag}>" + f"</{tag}>\n<{tag}>".join(values) + f"</{tag}>\n"


@lru_cache(maxsize=4096)
def _describe_type(type_text: str) -> tuple[str, str]:
    """Return the extended data and the altitude mode of an entity type."""
    entity_type = EntityType.parse(type_text)
    type_data = _format_extended_data(type=type_text, type_name=_escape_text(siso.type_name(entity_type)))
    if entity_type.kind in (PLATFORM, LIFE_FORM) and entity_type.domain in (LAND, SURFACE):
        return type_data, "clampToGround"
    return type_data, "absolute"


def _format_extended_data(**fields: object) -> str:
    return "".join([f'<Data name="{name}"><value>{value}</value></Data>' for name, value in fields.items()])


def _escape_text(text: str) -> str:
    # `xml.sax.saxutils.escape` does the same, but importing it loads all of urllib.
    return html.escape(escape_unprintable(text), quote=False)
