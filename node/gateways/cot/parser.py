"""Parses a Cursor on Target message, which is XML, or on a mesh network TAK Protocol version 1."""

import math
from datetime import UTC, datetime
from xml.parsers import expat

from ....components.input_limits import MAX_NESTING_DEPTH
from ....protocol.cot import ATOM_TYPE_PREFIX, DELETE_TYPE
from ....systems.gateways.cot import CotDeletion, CotPosition
from .framing import MAX_MESSAGE_BYTES

_MESH_HEADER = b"\xbf\x01\xbf"
_MAX_TEXT_LENGTH = 256  # of a uid, a type or a callsign
_MAX_ELEMENT_COUNT = 2000
_UNKNOWN_HEIGHTS_M = (9_999_999.0, 999_999.0)  # the convention, and a common misspelling of it
_HEIGHT_RANGE_M = (-12_000.0, 1e8)
_MAX_SPEED_MPS = 12_000.0

_Attributes = dict[str, str]


def parse_message(message: bytes) -> CotPosition | CotDeletion | None:
    """Return the position or the deletion in `message`, or None for any other event, such as chat or a drawing.

    Raises ValueError if the message is malformed, exceeds a limit, or has a DTD, which could define entities.
    """
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_MESSAGE_BYTES:,} bytes")
    elements = _read_protobuf(message) if message.startswith(_MESH_HEADER) else _read_xml(message)
    if "event" not in elements:
        return None
    cot_type = _get_text(elements["event"], "type").partition(";")[0]
    if cot_type == DELETE_TYPE:
        uid = elements.get("event/detail/link", {}).get("uid")
        return CotDeletion(uid) if uid else None  # pytak greets a server with such an event, which has no link
    if cot_type.startswith(ATOM_TYPE_PREFIX):
        return _build_position(elements, cot_type)
    return None


def _build_position(elements: dict[str, _Attributes], cot_type: str) -> CotPosition | None:
    event = elements["event"]
    point = elements.get("event/point", {})
    track = elements.get("event/detail/track", {})
    lat_deg = _parse_number(point, "lat", -90, 90)
    lon_deg = _parse_number(point, "lon", -180, 180)
    if math.isnan(lat_deg) or math.isnan(lon_deg):
        raise ValueError(f"lat={point.get('lat')!r:.40} and lon={point.get('lon')!r:.40} are not a position")
    alt_m = _parse_number(point, "hae", *_HEIGHT_RANGE_M)
    if alt_m in _UNKNOWN_HEIGHTS_M:
        alt_m = math.nan
    if lat_deg == 0 and lon_deg == 0 and math.isnan(alt_m):  # a device with no GPS fix
        return None
    return CotPosition(
        uid=_get_text(event, "uid"),
        type=cot_type,
        callsign=elements.get("event/detail/contact", {}).get("callsign", "")[:_MAX_TEXT_LENGTH],
        utc=_parse_time(event, "time"),
        stale_utc=_parse_time(event, "stale"),
        lat_deg=lat_deg,
        lon_deg=lon_deg,
        alt_m=alt_m,
        course_deg=_parse_number(track, "course", -360, 360),
        speed_mps=_parse_number(track, "speed", 0, _MAX_SPEED_MPS),
    )


def _get_text(attributes: _Attributes, name: str) -> str:
    text = attributes.get(name, "")
    if not 0 < len(text) <= _MAX_TEXT_LENGTH:
        raise ValueError(f"{name} must have from 1 to {_MAX_TEXT_LENGTH} characters, not {len(text):,}")
    return text


def _parse_number(attributes: _Attributes, name: str, minimum: float, maximum: float) -> float:
    """Return the attribute `name`, or NaN if it is absent, is not a number, or is out of range."""
    try:
        value = float(attributes.get(name, ""))
    except ValueError:
        return math.nan
    return value if minimum <= value <= maximum else math.nan


def _parse_time(attributes: _Attributes, name: str) -> float:
    text = attributes.get(name, "")
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{name} must be an ISO 8601 time, not {text!r:.40}") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _read_xml(document: bytes) -> dict[str, _Attributes]:
    """Return the attributes of the first element at each path, such as `event/point`, down to the third level."""
    elements: dict[str, _Attributes] = {}
    path: list[str] = []
    element_count = 0

    def start_element(name: str, attributes: _Attributes) -> None:
        nonlocal element_count
        element_count += 1
        path.append(name)
        if len(path) > MAX_NESTING_DEPTH or element_count > _MAX_ELEMENT_COUNT:
            raise ValueError(f"it exceeds the limit of {MAX_NESTING_DEPTH} levels or {_MAX_ELEMENT_COUNT:,} elements")
        if len(path) <= 3:
            elements.setdefault("/".join(path), attributes)

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DTD")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    parser.EndElementHandler = lambda _: path.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(document.strip(b"\0 \t\r\n"), True)
    except (expat.ExpatError, LookupError) as error:  # the latter is for an unknown encoding
        raise ValueError(f"it is not valid XML: {error}") from None
    return elements


def _read_protobuf(message: bytes) -> dict[str, _Attributes]:
    """Return the fields of a mesh message, as `_read_xml` does for the same event."""
    import takproto  # needs the extra
    from google.protobuf.message import DecodeError

    try:
        tak_message = takproto.parse_mesh(message)
    except DecodeError:
        raise ValueError("it is not a valid TAK Protocol message") from None
    if not tak_message.HasField("cotEvent"):
        return {}
    event = tak_message.cotEvent
    detail = event.detail
    # The details that have no field of their own are XML, and take precedence.
    elements = _read_xml(f"<event><detail>{detail.xmlDetail}</detail></event>".encode())
    elements["event"] = {
        "uid": event.uid,
        "type": event.type,
        "time": _format_time(event.sendTime),
        "stale": _format_time(event.staleTime),
    }
    elements["event/point"] = {"lat": str(event.lat), "lon": str(event.lon), "hae": str(event.hae)}
    elements.setdefault("event/detail/contact", {"callsign": detail.contact.callsign})
    if detail.HasField("track"):  # an absent one reads as a course of 0
        track = {"course": str(detail.track.course), "speed": str(detail.track.speed)}
        elements.setdefault("event/detail/track", track)
    return elements


def _format_time(utc_ms: int) -> str:
    try:
        return datetime.fromtimestamp(utc_ms / 1000, UTC).isoformat()
    except (OverflowError, OSError, ValueError):
        raise ValueError(f"the time {utc_ms} ms is out of range") from None
