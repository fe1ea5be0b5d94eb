"""Warfare: the order to shoot, the fire and detonation events, and the gun component."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import cast

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from ...protocol import DetonationPdu, EntityId, EntityType, FirePdu, decode
from ..entities.handles import Entity


class DetonationResult(IntEnum):
    """The most common detonation results. Any other SISO number is accepted wherever one of these is."""

    OTHER = 0
    ENTITY_IMPACT = 1
    NEAR_ENTITY = 2
    GROUND_IMPACT = 3
    NEAR_GROUND = 4
    DETONATION = 5
    NONE = 6


# The numbers are SISO's other detonation results for hits and kills, and for misses.
IMPACT_RESULTS = frozenset({DetonationResult.ENTITY_IMPACT, 7, 8, 9, 10, 17, 26, 27, 28, 29, 30})
DUD_RESULTS = frozenset({DetonationResult.NONE, 31, 32, 33})
INERT_WARHEADS = range(2000, 5000)  # smoke, illumination and practice


def to_entity_type(value: EntityType | str) -> EntityType:
    """Return `value` as an EntityType. Text is seven dotted numbers or a SISO name."""
    return EntityType.parse(str(value))


def to_entity_id(value: Entity | EntityId | str) -> EntityId:
    """Return the id of an entity, or `value` parsed as an id. Raises ValueError if it is invalid."""
    return value.id if isinstance(value, Entity) else EntityId.parse(str(value))


class Shoot(Struct):
    """An order to fire, passed to `frame.emit`. It needs a `target`, an `impact_ecef_m` or a `direction_ecef`.

    A round flies to the impact point if there is one, else along the direction, else to intercept the target. A guided
    round homes on its target whatever its direction. A field that is None takes its value from the damage table.

    A round without a blast, a `target` or a `result` that flies to an impact point hits the first body on its line. Any
    other round that flies to a target or a point hits nothing on the way. Rounds wait while their shooter is frozen,
    and end as duds when the node closes.

    A miss lands beside the target. Its Detonation has the target id 0:0:0, as have those of a ground impact, a dud, and
    a round whose target has left. A hit has its offset in the target's body axes.
    """

    shooter: Entity
    munition: EntityType | str
    target: Entity | EntityId | str | None = None
    impact_ecef_m: ArrayLike | None = None
    direction_ecef: ArrayLike | None = None
    muzzle_ecef_m: ArrayLike | None = None  # by default the centre of the shooter's body
    guided: bool | None = None
    speed_mps: float | None = None
    flight_s: float | None = None  # sets the speed, for a round with a target or an impact point; 0 is at once
    result: DetonationResult | int | None = None  # the outcome, if the caller decides it
    warhead: int = 0
    fuse: int = 0
    quantity: int = 1
    rate_per_minute: int = 0
    reach_m: float = 0.0  # the maximum range, if it exceeds that of the damage table

    def __post_init__(self) -> None:
        self.shooter.require_local()
        self.munition = to_entity_type(self.munition)
        self.target = None if self.target is None else to_entity_id(self.target)
        if self.target is None and self.impact_ecef_m is None and self.direction_ecef is None:
            raise ValueError("a shot needs a target, an impact_ecef_m or a direction_ecef")
        for name in ("impact_ecef_m", "direction_ecef", "muzzle_ecef_m"):
            value = getattr(self, name)
            if value is not None:
                vector = np.array(value, np.float64)
                if vector.shape != (3,) or not (np.abs(vector) < 1e9).all() or not vector.any():
                    raise ValueError(f"{name} must be three finite numbers that are not all 0, not {value!r}")
                setattr(self, name, vector)
        for name, minimum, maximum in _SHOOT_FIELD_RANGES:
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                raise ValueError(f"{name} must be from {minimum:g} to {maximum:g}, not {value}")


_SHOOT_FIELD_RANGES = (
    ("speed_mps", 0.1, 1e9),
    ("reach_m", 0, math.inf),
    ("flight_s", 0, 86_400),
    ("result", 0, 255),
    *((name, 0, 0xFFFF) for name in ("warhead", "fuse", "quantity", "rate_per_minute")),
)


class Fired(Struct, frozen=True):
    """Event: any entity in the exercise fired. It is emitted once per shot; `order` is set for local shots."""

    pdu: FirePdu
    order: Shoot | None = None


@dataclass(slots=True)
class Detonated:
    """Event: a munition of any entity detonated. It is emitted once per detonation; `order` is set for local shots."""

    pdu: DetonationPdu
    _fire: FirePdu | bytes | None = None  # kept encoded, since few systems read it
    order: Shoot | None = None

    __match_args__ = ("pdu", "fire", "order")

    @property
    def fire(self) -> FirePdu | None:
        """The Fire PDU with the same event id, or None if none was seen."""
        return cast(FirePdu, next(decode(self._fire))) if isinstance(self._fire, bytes) else self._fire


class Gun(Struct):
    """The weapon that fires along the nose while `Controls.trigger` is true. An entity with none gets this default."""

    munition: EntityType | str = "2.1.225.2.3.0.0"
    interval_s: float = 0.125
    ready_at: float = -math.inf
