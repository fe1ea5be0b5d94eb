"""Converts the JSON documents of readsb, dump1090 and OpenSky to flat records, with the keys of their profiles."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

_OPENSKY_STATE_KEYS = [
    "icao24",
    "callsign",
    "origin_country",
    "time_position",
    "last_contact",
    "longitude",
    "latitude",
    "baro_altitude",
    "on_ground",
    "velocity",
    "true_track",
    "vertical_rate",
    "sensors",
    "geo_altitude",
    "squawk",
    "spi",
    "position_source",
    "category",
]
_OPENSKY_PATH_KEYS = ("time_position", "latitude", "longitude", "baro_altitude", "true_track", "on_ground")
_GEOMETRIC_ALT_FLAG = 8
_TRACE_DETAIL_KEYS = ("flight", "category", "squawk")


class _TracePoint(msgspec.Struct, array_like=True):
    """An item of readsb's `trace`. Older files end it earlier, and newer ones have more fields."""

    offset_s: float
    lat: float | None
    lon: float | None
    altitude: Any = None
    gs: Any = None
    track: Any = None
    flags: int = 0
    vertical_rate: Any = None
    details: dict[str, Any] | None = None
    source: Any = None
    alt_geom: Any = None


class _Trace(msgspec.Struct):
    icao: str
    timestamp: float
    trace: list[_TracePoint]


def convert_adsb_document(document: dict[str, Any]) -> Iterator[dict[str, Any]] | None:
    """Return the records of `document`, or None if it is not from one of these sources.

    Raises:
        ValueError: if it is from one, but is malformed.
    """
    match document:
        case {"now": now, "aircraft": list(aircraft)} | {"now": now, "ac": list(aircraft)}:
            return ({"now": now, **record} for record in msgspec.convert(aircraft, list[dict[str, Any]]))
        case {"icao": _, "timestamp": _, "trace": list()}:
            return _iter_trace_records(msgspec.convert(document, _Trace))
        case {"time": time, "states": [list(), *_] as states}:
            return _iter_array_records(states, _OPENSKY_STATE_KEYS, {"time": time})
        case {"icao24": icao24, "path": [list(), *_] as path}:
            shared_fields = dict.fromkeys(_OPENSKY_STATE_KEYS) | {"icao24": icao24}
            return _iter_array_records(path, _OPENSKY_PATH_KEYS, shared_fields | {"callsign": document.get("callsign")})
    return None


def _iter_array_records(
    rows: list[Any], keys: Sequence[str], shared_fields: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    for row in msgspec.convert(rows, list[list[Any]]):
        yield shared_fields | dict(zip(keys, row, strict=False))


def _iter_trace_records(trace: _Trace) -> Iterator[dict[str, Any]]:
    """Yield each point of `trace` as an aircraft of readsb's `aircraft.json`."""
    details = dict.fromkeys(_TRACE_DETAIL_KEYS)
    for point in trace.trace:
        if point.details:
            details = {key: point.details.get(key, value) for key, value in details.items()}
        is_geometric = point.flags & _GEOMETRIC_ALT_FLAG and point.altitude != "ground"
        yield {
            "now": trace.timestamp + point.offset_s,
            "seen_pos": 0,
            "hex": trace.icao,
            "lat": point.lat,
            "lon": point.lon,
            "alt_baro": None if is_geometric else point.altitude,
            "alt_geom": point.altitude if is_geometric else point.alt_geom,
            "gs": point.gs,
            "track": point.track,
            "baro_rate": point.vertical_rate,
            **details,
        }
