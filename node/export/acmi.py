"""Tacview's ACMI 2.2 text format, with shots, explosions and kills."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from ...protocol import DetonationPdu, EntityId, EntityType, FirePdu, siso
from ...protocol.constants import AIR, LAND, LIFE_FORM, MUNITION, PLATFORM, SUBSURFACE, SURFACE, get_side_index
from ...protocol.symbols import find_symbol
from ..escaping import escape_unprintable
from .labels import get_type_name
from .source import Source
from .track_events import EntityTrack, TrackEnd, TrackEventStream, TrackPoint, WarfareEvent, format_iso_time

_COALITIONS = (("Other", "Violet"), ("Allies", "Blue"), ("Enemies", "Red"), ("Neutrals", "Green"))
_MUNITION_TYPE_PREFIX = f"{MUNITION}."  # a destroyed munition is not reported as a kill
# By the first three letters of the MIL-STD-2525C symbol code.
_TAGS_BY_SYMBOL = {"AMH": "Air+Rotorcraft", "ACH": "Air+Rotorcraft", "UWT": "Weapon+Torpedo", "AW": "Weapon+Projectile"}
# For the other symbols: by kind and domain, and by kind alone.
_TAGS = {
    (PLATFORM, LAND): "Ground+Vehicle",
    (PLATFORM, AIR): "Air+FixedWing",
    (PLATFORM, SURFACE): "Sea+Watercraft",
    (PLATFORM, SUBSURFACE): "Sea+Watercraft+Submarine",
    (PLATFORM, 5): "Air",  # space
    (MUNITION,): "Weapon+Missile",
    (LIFE_FORM,): "Ground+Light+Human+Infantry",
    (5,): "Ground+Static+Building",  # cultural feature
    (8,): "Misc+Decoy",  # expendable
    (9,): "Sensor",
}
_FIRST_EFFECT_ID = 1 << 32  # projectiles and explosions are numbered from here, and entities from 1
_EXPLOSION_S = 1.0
_EXPLOSION_RADIUS_M = 10
_MAX_FLIGHT_S = 120.0
_MAX_EFFECTS = 100_000

_EventKey = tuple[int, EntityId]


def write(source: Source, out: BinaryIO) -> int:
    """Write `source` to `out` as ACMI, and return the number of entities."""
    out.write(f"\ufeff{format_header(Path(source.path).name)}".encode())
    formatter = AcmiFormatter()
    reference_time = None
    previous_time_line = ""
    for time, line in formatter.iter_lines(TrackEventStream(source)):
        if reference_time is None:
            reference_time = time // 1
            out.write(format_reference_time(reference_time).encode())
        time_line = format_time_line(time - reference_time)
        if time_line != previous_time_line:
            out.write(time_line.encode())
            previous_time_line = time_line
        out.write(f"{line}\n".encode())
    return formatter.entity_count


def format_header(title: str) -> str:
    """Return the first lines of a file or stream."""
    return f"FileType=text/acmi/tacview\nFileVersion=2.2\n0,DataRecorder=disworld\n0,Title={_escape_text(title)}\n"


def format_reference_time(utc: float) -> str:
    """Return the line that sets the origin of times to `utc`, a whole number of seconds since 1970."""
    return f"0,ReferenceTime={format_iso_time(utc).replace('.000', '')}\n"


def format_time_line(offset_s: float) -> str:
    """Return the line that starts the time frame at `offset_s` from the reference time."""
    return f"#{offset_s:.3f}\n"


class AcmiFormatter:
    """Converts track events to ACMI lines. An effect is an object that is not an entity: a projectile or explosion."""

    def __init__(self) -> None:
        self.entity_count = 0
        self._last_points: dict[EntityTrack, TrackPoint] = {}
        self._projectile_ids: dict[_EventKey, int] = {}
        # The shooter of each munition entity that has not appeared yet, by exercise and munition id.
        self._parents: dict[tuple[int, str], EntityTrack] = {}
        self._effects: list[tuple[float, int, _EventKey | None]] = []  # a heap of removal time, object id and event
        self._effect_lines: dict[int, str] = {}  # by object id
        self._effect_ids = itertools.count(_FIRST_EFFECT_ID)

    def iter_lines(self, events: Iterable[TrackPoint | TrackEnd | WarfareEvent]) -> Iterator[tuple[float, str]]:
        """Yield the time and text of each line."""
        for event in events:
            if self._effects:
                yield from self.expire_effects(event.time)
            if isinstance(event, TrackEnd):
                del self._last_points[event.track]
                yield event.time, f"-{event.track.number:x}"
                continue
            if isinstance(event, TrackPoint):
                lines = self._format_track_point(event)
            elif isinstance(event.pdu, FirePdu):
                lines = self._format_fire(event, event.pdu)
            else:
                lines = self._format_detonation(event, event.pdu)
            for line in lines:
                yield event.time, line

    def expire_effects(self, now: float) -> Iterator[tuple[float, str]]:
        """Yield the time and text of the removal of each effect that has ended by `now`."""
        while self._effects and (self._effects[0][0] <= now or len(self._effects) > _MAX_EFFECTS):
            yield from self._end_effect(now)

    def iter_state_lines(self) -> Iterator[str]:
        """Yield a line for each object that exists, for a reader that has missed the earlier lines."""
        for point in self._last_points.values():
            yield _format_pose(point) + _format_identity(point) + (",Health=0" if point.is_destroyed else "")
        yield from self._effect_lines.values()

    def get_last_point(self, track: EntityTrack) -> TrackPoint:
        """Return the last point of `track`, which must not have ended."""
        return self._last_points[track]

    def _end_effect(self, now: float) -> Iterator[tuple[float, str]]:
        time, object_id, event_key = heapq.heappop(self._effects)
        if event_key is not None:
            if self._projectile_ids.get(event_key) != object_id:  # its detonation has already removed it
                return
            del self._projectile_ids[event_key]
        del self._effect_lines[object_id]
        yield min(time, now), f"-{object_id:x}"

    def _format_track_point(self, point: TrackPoint) -> Iterator[str]:
        track = point.track
        last = self._last_points.get(track)
        self._last_points[track] = point
        if last is None:
            self.entity_count += 1
        line = _format_pose(point)
        if last is None or (last.marking, last.type, last.force) != (point.marking, point.type, point.force):
            line += _format_identity(point)
        parent = self._parents.pop((track.exercise, track.id), None)
        if parent:
            line += f",Parent={parent.number:x}"
        was_destroyed = last is not None and last.is_destroyed
        if point.is_destroyed != was_destroyed:
            line += ",Health=0" if point.is_destroyed else ",Health=1"
        yield line
        if point.is_destroyed and last and not was_destroyed and not point.type.startswith(_MUNITION_TYPE_PREFIX):
            yield f"0,Event=Destroyed|{track.number:x}|"

    def _format_fire(self, event: WarfareEvent, pdu: FirePdu) -> Iterator[str]:
        munition_name = get_type_name(getattr(pdu.descriptor, "munition_type", EntityType()))
        message = f"{pdu.firing_id} fired"
        if any(pdu.target_id):
            message += f" at {pdu.target_id}"
        if munition_name:
            message += f" ({munition_name})"
        yield _format_message(event, message)
        event_key = (pdu.exercise, pdu.event_id)
        if any(pdu.munition_id) and event.shooter and len(self._parents) < _MAX_EFFECTS:
            self._parents[pdu.exercise, str(pdu.munition_id)] = event.shooter
        elif event.position and event_key not in self._projectile_ids:
            name = _escape_text(munition_name or "Round")
            properties = f"T={_format_position(*event.position)},Type=Weapon+Projectile,Name={name}"
            parent = f",Parent={event.shooter.number:x}" if event.shooter else ""
            yield self._begin_effect(event.time + _MAX_FLIGHT_S, event_key, properties) + parent

    def _format_detonation(self, event: WarfareEvent, pdu: DetonationPdu) -> Iterator[str]:
        self._parents.pop((pdu.exercise, str(pdu.munition_id)), None)
        projectile_id = self._projectile_ids.pop((pdu.exercise, pdu.event_id), None)
        if projectile_id:
            if event.position:
                yield f"{projectile_id:x},T={_format_position(*event.position)}"
            del self._effect_lines[projectile_id]
            yield f"-{projectile_id:x}"
        if event.position:
            properties = f"T={_format_position(*event.position)},Type=Misc+Explosion,Radius={_EXPLOSION_RADIUS_M}"
            yield self._begin_effect(event.time + _EXPLOSION_S, None, properties)
        result = siso.label("DetonationResult", pdu.result) or pdu.result
        yield _format_message(event, f"Detonation: {result}")

    def _begin_effect(self, end_time: float, event_key: _EventKey | None, properties: str) -> str:
        """Return the line that creates an object with `properties`, and schedule its removal at `end_time`."""
        object_id = next(self._effect_ids)
        heapq.heappush(self._effects, (end_time, object_id, event_key))
        if event_key is not None:
            self._projectile_ids[event_key] = object_id
        self._effect_lines[object_id] = f"{object_id:x},{properties}"
        return self._effect_lines[object_id]


def _format_pose(point: TrackPoint) -> str:
    position = _format_position(point.lon_deg, point.lat_deg, point.alt_msl_m)
    return f"{point.track.number:x},T={position}|{point.roll_deg:z.2f}|{point.pitch_deg:z.2f}|{point.heading_deg:z.2f}"


def _format_identity(point: TrackPoint) -> str:
    coalition, colour = _COALITIONS[get_side_index(point.force)]
    pilot = _escape_text(point.marking.strip() or point.track.id)
    return (
        f",{_format_type(point.type)},Coalition={coalition},Color={colour},Pilot={pilot},Registration={point.track.id}"
    )


def _format_message(event: WarfareEvent, message: str) -> str:
    object_ids = "".join(f"{track.number:x}|" for track in (event.shooter, event.target) if track)
    return f"0,Event=Message|{object_ids}{_escape_text(message)}"


@lru_cache(maxsize=4096)
def _format_type(type_text: str) -> str:
    entity_type = EntityType.parse(type_text)
    kind, domain, *_ = entity_type
    tags = _TAGS_BY_SYMBOL.get(find_symbol(entity_type).code[:3])
    if tags is None:
        tags = _TAGS.get((kind, domain)) or _TAGS.get((kind,), "Misc")
    return f"Type={tags},Name={_escape_text(siso.type_name(entity_type) or type_text)}"


def _format_position(lon_deg: float, lat_deg: float, alt_msl_m: float) -> str:
    return f"{lon_deg:z.8f}|{lat_deg:z.8f}|{alt_msl_m:z.2f}"


def _escape_text(text: str) -> str:
    """Escape commas. ACMI has no escape for a backslash or a bar, so those become similar Unicode characters."""
    return escape_unprintable(text).replace("\\", "\N{SET MINUS}").replace("|", "\N{BROKEN BAR}").replace(",", "\\,")
