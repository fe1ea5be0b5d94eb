"""The entries of an event log, and their text."""

from enum import IntEnum

from msgspec import Struct

from ...protocol import CollisionElasticPdu, CollisionPdu, CommentPdu, CommentRPdu, siso
from ...protocol.bulk.keys import ID_MASK, unpack_entity_id
from .attribution import Attribution
from .lifetimes import Destruction
from .model import Evidence, ShotKind
from .naming import EntityDirectory, EntityName, describe_type
from .shots import Location, ShotRecord
from .timeline import EventRecord

MAX_TEXT_LENGTH = 400
_ALL_ENTITIES_ID = ID_MASK  # 65535:65535:65535


class EventKind(IntEnum):
    """The categories of events, in the order in which simultaneous ones are listed. `SHOT` includes collisions."""

    MANAGEMENT = 0
    JOIN = 1
    COMMENT = 2
    SHOT = 3
    KILL = 4
    DEPARTURE = 5


class LogEvent(Struct, eq=False, gc=False):
    """A row of the log, which stands for `count` occurrences from `time_s` on.

    `key` and `side` are those of the entity that it is about. `text` and `detail` may hold any text from the network.
    """

    time_s: float
    kind: EventKind
    text: str
    detail: str = ""
    key: int | None = None
    side: str | None = None
    location_ecef_m: Location | None = None
    count: int = 1


def format_name(name: EntityName) -> str:
    """Return the marking of `name`, or else its id."""
    return name.marking or name.id or "Unknown"


def build_kill_event(
    destruction: Destruction, victim: EntityName, attribution: Attribution, directory: EntityDirectory
) -> LogEvent:
    """Return the event of a kill. It names a killer only if `attribution` does."""
    time_s = destruction.time_s
    text = f"{format_name(victim)} destroyed"
    if attribution.killer_key:
        text += f" by {format_name(directory.find_name(attribution.killer_key, time_s))}"
    if attribution.shot:
        detail = f"{describe_type(attribution.shot.munition_type)[1]}, {attribution.evidence}"
    elif attribution.candidate_keys:
        candidates = (format_name(directory.find_name(key, time_s)) for key in attribution.candidate_keys)
        detail = f"Possibly by {' or '.join(candidates)}"[:MAX_TEXT_LENGTH]
    else:
        detail = "Collision" if attribution.evidence is Evidence.COLLISION else "Cause unknown"
    location = to_location(destruction.location_ecef_m)
    return LogEvent(time_s, EventKind.KILL, text, detail, destruction.key, victim.side, location)


def build_shot_event(shot: ShotRecord, shooter: EntityName, directory: EntityDirectory) -> LogEvent:
    """Return the event of `shot`, which is located where it was fired, or else where it detonated."""
    if shot.kind is ShotKind.EXPENDABLE:
        text = f"{format_name(shooter)} releases an expendable"
    elif shot.has_fire:
        text = f"{format_name(shooter)} fires"
    else:
        text = "Explosion" if shot.kind is ShotKind.EXPLOSION else "Detonation"
        text += f" from {format_name(shooter)}" if shot.shooter_key else ""
    if shot.target_key:
        target = directory.find_name(shot.target_key, shot.time_s)
        text += f" at {format_name(target)}" if target.side else f" at unknown entity {target.id}"
    location = shot.fire_location_ecef_m or (shot.detonations[0].location_ecef_m if shot.detonations else None)
    detail = describe_type(shot.munition_type)[1]
    return LogEvent(shot.time_s, EventKind.SHOT, text, detail, shot.shooter_key, shooter.side, location)


def build_timeline_event(record: EventRecord, directory: EntityDirectory) -> LogEvent:
    """Return the event of a comment, a collision or a management PDU. Its `key` is the sender's or the receiver's."""
    sender = directory.find_name(record.sender_key, record.time_s)
    receiver = directory.find_name(record.receiver_key, record.time_s)
    has_receiver = record.receiver_key & ID_MASK not in (0, _ALL_ENTITIES_ID)
    addresses = f"from {format_name(sender)}" + (f" to {format_name(receiver)}" if has_receiver else "")
    content = record.text[:MAX_TEXT_LENGTH]
    if record.pdu_type in (CollisionPdu.pdu_type, CollisionElasticPdu.pdu_type):
        other = f" with {format_name(receiver)}" if unpack_entity_id(record.receiver_key).number else ""
        event = LogEvent(record.time_s, EventKind.SHOT, f"{format_name(sender)} collides{other}", "Collision")
    elif record.pdu_type in (CommentPdu.pdu_type, CommentRPdu.pdu_type):
        event = LogEvent(record.time_s, EventKind.COMMENT, content, f"Comment {addresses}")
    else:
        label = siso.label("DisPduType", record.pdu_type) or f"PDU type {record.pdu_type}"
        event = LogEvent(record.time_s, EventKind.MANAGEMENT, f"{label} {addresses}", content, count=record.count)
    if sender.side or receiver.side:
        event.key = record.sender_key if sender.side else record.receiver_key
        event.side = sender.side or receiver.side
    return event


def to_location(coordinates_m: list[float] | None) -> Location | None:
    """Convert a list of three ECEF coordinates to a tuple."""
    return (coordinates_m[0], coordinates_m[1], coordinates_m[2]) if coordinates_m else None
