"""The content of a report. Field names are the keys of its JSON, and times are in seconds from the first datagram."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from ...protocol.arrays import Array, Floats

UNKNOWN = "unknown"
SIDES = ("friendly", "opposing", "neutral", "other")
"""The sides, in the order in which a report lists them."""


class ShotKind(StrEnum):
    """What the descriptor of a Fire or Detonation PDU describes."""

    MUNITION = "munition"
    EXPENDABLE = "expendable"
    EXPLOSION = "explosion"


class Evidence(StrEnum):
    """What the traffic shows about the cause of a kill."""

    HIT = "hit"
    NEARBY_DETONATION = "nearby detonation"
    COLLISION = "collision"
    AMBIGUOUS = "ambiguous"
    NONE = "none"


class EntityStatus(StrEnum):
    """How a lifetime ended, or `ACTIVE` if it has not."""

    ACTIVE = "active"
    DEACTIVATED = "deactivated"
    TIMED_OUT = "timed out"


class Summary(Struct):
    """The extent of the traffic. `start_utc` is in seconds since 1970, and `pdus` counts the selected PDUs."""

    source: str
    start_utc: float
    duration_s: float
    pdus: int
    exercises: list[int]


class ForceCount(Struct):
    """The entities of one side and type. `entities` is the sum of `destroyed` and `survivors`.

    `losses` counts kills, and `destroyed` the entities whose last state is destroyed, even if they were first seen so.
    `active` counts the survivors that have not been deactivated or timed out at the end.
    """

    side: str
    type: str
    type_name: str
    entities: int = 0
    losses: int = 0  # kills; unlike `destroyed`, it includes a repaired entity, and not one first seen as a wreck
    destroyed: int = 0
    survivors: int = 0
    damaged: int = 0  # of the survivors
    active: int = 0  # the survivors that have not been deactivated or timed out


class SideTotal(Struct):
    """The totals of one side. `shots` and `hits` count munitions, and `kills` the kills by this side's entities."""

    side: str
    entities: int = 0
    losses: int = 0
    survivors: int = 0
    shots: int = 0
    hits: int = 0
    kills: int = 0


class StrengthSample(Struct):
    """The number of each side's entities that are active and not destroyed, from `time_s` until the next sample."""

    time_s: float
    friendly: int
    opposing: int
    neutral: int
    other: int


class Position(Struct, gc=False):
    """A geodetic position, with its height above the ellipsoid."""

    lat_deg: float
    lon_deg: float
    alt_m: float


class Shot(Struct, gc=False):
    """A Fire PDU with its detonations, or a detonation whose Fire was not seen. What the traffic lacks is None.

    `target` is the entity that was hit, or else the one that was fired at. `flight_distance_m` and `flight_s` are from
    the Fire to the Detonation, or to the first hit of several. A duplicate PDU within 10 s is ignored.
    """

    time_s: float
    exercise: int
    event_id: str | None
    kind: ShotKind
    shooter: str | None
    shooter_marking: str | None
    shooter_side: str | None
    target: str | None
    target_marking: str | None
    target_side: str | None
    munition: str
    munition_name: str
    quantity: int
    range_m: float | None
    flight_distance_m: float | None
    flight_s: float | None
    result: str | None
    is_hit: bool
    has_fire: bool
    detonations: int
    fire_position: Position | None
    detonation_position: Position | None
    kills: int = 0


class Kill(Struct, gc=False):
    """An entity's change to the damage level destroyed. `killer` is an entity id or `UNKNOWN`."""

    time_s: float
    exercise: int
    victim: str
    victim_marking: str
    victim_side: str
    victim_type: str
    victim_type_name: str
    killer: str
    killer_marking: str | None
    killer_side: str | None
    evidence: Evidence
    candidates: list[str]  # the possible killers, if the evidence is ambiguous
    shot_index: int | None  # in `Report.shots`
    munition_name: str | None
    position: Position | None


class EntityLifetime(Struct, gc=False):
    """An entity from its first state until its deactivation or timeout, as it last described itself.

    `distance_m` is along the reported positions that are on earth.
    """

    exercise: int
    id: str
    marking: str
    side: str
    type: str
    type_name: str
    is_counted: bool  # whether it is part of the forces, which a munition is not
    start_s: float
    end_s: float
    lifetime_s: float
    distance_m: float | None  # None if it was never on earth
    damage: str
    status: EntityStatus


class TimelineEvent(Struct, gc=False):
    """A management PDU, comment or collision. It stands for `count` PDUs, the last of them at `end_s`.

    A series of data or record PDUs between two ids is one event, until a gap of a minute.
    """

    time_s: float
    end_s: float
    count: int
    exercise: int
    event: str
    sender: str | None
    sender_marking: str | None
    receiver: str | None
    receiver_marking: str | None
    text: str


class TrackPoints(NamedTuple):
    """Positions of entities, sorted by their index in `Report.entities` and then by time."""

    entity_indices: Array
    lat_deg: Floats
    lon_deg: Floats


class Report(Struct):
    """An after-action report. `tracks` is for plots, and is not part of the JSON."""

    summary: Summary
    warnings: list[str]
    sides: list[SideTotal]
    forces: list[ForceCount]
    strength: list[StrengthSample]
    kills: list[Kill]
    shots: list[Shot]
    timeline: list[TimelineEvent]
    entities: list[EntityLifetime]
    tracks: TrackPoints
