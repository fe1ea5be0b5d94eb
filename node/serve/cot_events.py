"""Encodes entities as Cursor on Target events, in XML."""

import html
from collections.abc import Iterable
from functools import lru_cache

from ...protocol import EntityType, siso
from ...protocol.bulk.keys import extract_exercise, unpack_entity_id
from ...protocol.cot import DELETE_TYPE, UID_PREFIX, Perspective
from ..escaping import escape_unprintable
from ..export.track_events import format_iso_time
from .snapshot import EntityRow

_EVENT_START = '<?xml version="1.0" encoding="UTF-8"?>\n<event version="2.0"'
_UID_FORMAT = f"{UID_PREFIX}%d-%s"  # the exercise and the entity id
_UNKNOWN_ERRORS = 'ce="9999999" le="9999999"'
_MAX_COURSE_DEG = 359.95  # a higher one would be rounded to 360, which the schema excludes


class CotEncoder:
    """Encodes events from `perspective`. Each is valid for `stale_after_s` seconds, and is marked as simulated."""

    def __init__(self, perspective: Perspective, stale_after_s: float) -> None:
        self._perspective = perspective
        self._stale_after_s = stale_after_s
        self._get_type_texts = lru_cache(maxsize=4096)(self._format_type_texts)

    def encode_entities(self, rows: Iterable[EntityRow], utc: float) -> list[bytes]:
        """Return an event for each of `rows`, at `utc` in seconds since 1970."""
        template = (
            f'{_EVENT_START} uid="{_UID_FORMAT}" type="%s" {self._format_common_attributes(utc)}>'
            f'<point lat="%.7f" lon="%.7f" hae="%.2f" {_UNKNOWN_ERRORS}/>'
            '<detail><contact callsign="%s"/><track course="%.1f" speed="%.2f"/><remarks>%s</remarks></detail></event>'
        ).encode()
        events = []
        for row in rows:
            cot_type, remarks = self._get_type_texts(row.type, row.force, row.is_destroyed)
            callsign = _encode_text(row.marking.strip() or row.id)
            course_deg = row.course_deg if row.course_deg < _MAX_COURSE_DEG else 0.0
            identity = (row.exercise, row.id.encode(), cot_type)
            values = (row.lat_deg, row.lon_deg, row.alt_m, callsign, course_deg, row.speed_mps, remarks)
            events.append(template % (identity + values))
        return events

    def encode_deletions(self, keys: Iterable[int], utc: float) -> list[bytes]:
        """Return an event that removes the entity of each of `keys` from the map."""
        attributes = self._format_common_attributes(utc)
        uids = (_UID_FORMAT % (extract_exercise(key), unpack_entity_id(key)) for key in keys)
        return [
            (
                f'{_EVENT_START} uid="{uid}" type="{DELETE_TYPE}" {attributes}>'
                f'<point lat="0" lon="0" hae="0" {_UNKNOWN_ERRORS}/>'
                f'<detail><link uid="{uid}" relation="none" type="none"/><__forcedelete/></detail></event>'
            ).encode()
            for uid in uids
        ]

    def _format_common_attributes(self, utc: float) -> str:
        time = format_iso_time(utc)
        return f'how="m-s" opex="s" time="{time}" start="{time}" stale="{format_iso_time(utc + self._stale_after_s)}"'

    def _format_type_texts(self, type_text: str, force: int, is_destroyed: bool) -> tuple[bytes, bytes]:
        """Return the CoT type and the remarks. They too say "Simulated", since some servers drop `opex`."""
        entity_type = EntityType.parse(type_text)
        remarks = f"Simulated: {siso.type_name(entity_type) or type_text}"
        if is_destroyed:
            remarks += ", destroyed"
        return self._perspective.format_cot_type(entity_type, force).encode(), _encode_text(remarks)


def _encode_text(text: str) -> bytes:
    """Return `text` as the content of an element or an attribute."""
    if text.isalnum():
        return text.encode()
    return html.escape(escape_unprintable(text)).encode()
