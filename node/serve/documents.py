"""Encodes a snapshot as GeoJSON or KML. Each encoder yields small parts, so that its caller can pause between them."""

import html
from collections.abc import Iterator
from functools import lru_cache

from msgspec import json

from ..escaping import escape_json
from ..export import geojson, kml
from ..export.track_events import format_iso_time
from .snapshot import Snapshot

_DOCUMENT_NAME = "DIS exercise"
_ENTITY_CACHE_SIZE = 32_768

_format_kml_identity = lru_cache(_ENTITY_CACHE_SIZE)(kml.format_entity_elements)


@lru_cache(_ENTITY_CACHE_SIZE)
def _encode_identity_members(exercise: int, entity_id: str, marking: str, force: int, type_text: str) -> bytes:
    """Return the properties that rarely change, as a JSON object without its braces."""
    return escape_json(json.encode(geojson.build_entity_properties(exercise, entity_id, marking, force, type_text)))[
        1:-1
    ]


def iter_geojson_parts(snapshot: Snapshot) -> Iterator[bytes]:
    """Yield a FeatureCollection with a Point for each entity. Heights are above the ellipsoid, as RFC 7946 requires."""
    yield geojson.COLLECTION_START
    time = format_iso_time(snapshot.utc)
    separator = b"\n"
    for row in snapshot.iter_rows():
        properties = {
            "damage": row.damage,
            "alt_msl_m": row.alt_msl_m,
            "heading_deg": row.heading_deg,
            "speed_mps": row.speed_mps,
            "time": time,
        }
        yield b'%b{"type":"Feature","properties":{%b,%b,"geometry":{"type":"Point","coordinates":%b}}' % (
            separator,
            _encode_identity_members(row.exercise, row.id, row.marking, row.force, row.type),
            json.encode(properties).removeprefix(b"{"),
            json.encode((row.lon_deg, row.lat_deg, row.alt_m)),
        )
        separator = b",\n"
    yield geojson.COLLECTION_END


def iter_kml_parts(snapshot: Snapshot) -> Iterator[bytes]:
    """Yield a KML document with a placemark for each entity, in a `Folder` for each force."""
    yield kml.format_document_start(_DOCUMENT_NAME).encode()
    for force in snapshot.list_forces():
        yield kml.format_folder_start(force).encode()
        for row in snapshot.iter_rows(force):
            elements = _format_kml_identity(row.exercise, row.id, row.marking, force, row.type)
            yield (
                f'<Placemark id="entity{row.key}">{elements}<Data name="damage"><value>{row.damage}</value></Data>'
                f'<Data name="heading_deg"><value>{round(row.heading_deg) % 360}</value></Data>'
                f'<Data name="speed_mps"><value>{row.speed_mps:.1f}</value></Data></ExtendedData>'
                f"<Point><altitudeMode>{kml.get_altitude_mode(row.type)}</altitudeMode>"
                f"<coordinates>{row.lon_deg:.8f},{row.lat_deg:.8f},{row.viewer_alt_msl_m:z.3f}</coordinates>"
                "</Point></Placemark>\n"
            ).encode()
        yield b"</Folder>\n"
    yield kml.DOCUMENT_FOOTER.encode()


def encode_network_link(url: str, interval_s: float) -> bytes:
    """Return a KML document that makes a viewer load `url` every `interval_s` seconds."""
    return (
        f"{kml.format_document_start(_DOCUMENT_NAME)}<NetworkLink><name>Entities</name><Link>"
        f"<href>{html.escape(url)}</href><refreshMode>onInterval</refreshMode>"
        f"<refreshInterval>{interval_s:g}</refreshInterval></Link></NetworkLink>\n{kml.DOCUMENT_FOOTER}"
    ).encode()
