"""Joins each Detonation PDU to its Fire PDU."""

from msgspec import Struct

from ...components.exercise.warfare import DUD_RESULTS, IMPACT_RESULTS, INERT_WARHEADS, DetonationResult
from ...protocol import (
    DetonationPdu,
    EntityType,
    ExpendableDescriptor,
    ExplosionDescriptor,
    FirePdu,
    MunitionDescriptor,
)
from ...protocol.enums import Kind
from ...protocol.wire import NO_TYPE
from ...systems.exercise.warfare.event_receiver import MAX_FLIGHT_S
from ...systems.remote_entities.ordering import REORDER_WINDOW_S
from .model import ShotKind
from .naming import to_optional_key

Location = tuple[float, float, float]

_EXPENDABLE_KIND = Kind.EXPENDABLE.value  # comparing with the member is slower
_MAX_SHOTS_PER_EVENT = 256  # in flight at once, from one shooter with one event id


class DetonationRecord(Struct, gc=False):
    """A Detonation PDU. `location_ecef_m` is None if it is not on earth."""

    time_s: float
    target_key: int | None
    result: int
    location_ecef_m: Location | None
    is_harmless: bool

    @property
    def is_hit(self) -> bool:
        """Whether the result is an impact on an entity, or a detonation in proximity to one."""
        return self.result in IMPACT_RESULTS or self.result == DetonationResult.NEAR_ENTITY


class ShotRecord(Struct, gc=False):
    """A Fire PDU, or a Detonation PDU that has none, with its detonations so far."""

    time_s: float
    exercise: int
    shooter_key: int | None
    target_key: int | None
    munition_key: int | None
    event_key: int | None
    kind: ShotKind
    munition_type: EntityType
    quantity: int
    is_inert: bool
    is_selected: bool
    has_fire: bool = False
    fire_location_ecef_m: Location | None = None
    fire_range_m: float = 0.0
    detonations: list[DetonationRecord] = []


class ShotLog:
    """The shots so far, in `shots`. Add Fire and Detonation PDUs in order of time, without duplicates."""

    def __init__(self) -> None:
        self.shots: list[ShotRecord] = []
        # An event id alone is no identity: MIXR counts events for each entity, and some senders never set it.
        self._by_shooter_and_event: dict[tuple[int | None, int | None], list[ShotRecord]] = {}
        self._by_munition: dict[int | None, ShotRecord] = {}
        self._by_event: dict[int | None, ShotRecord] = {}

    def add_fire(self, time_s: float, pdu: FirePdu, *, is_on_earth: bool, is_selected: bool) -> None:
        """Start a shot, or complete the one whose Detonation has overtaken this Fire."""
        shot = _build_shot(time_s, pdu, is_selected=is_selected)
        earlier = self._by_shooter_and_event.get((shot.shooter_key, shot.event_key))
        if earlier and shot.event_key and not earlier[-1].has_fire and time_s - earlier[-1].time_s <= REORDER_WINDOW_S:
            target_key = shot.target_key
            shot = earlier[-1]
            shot.target_key = target_key
            shot.is_selected |= is_selected
        else:
            self._add_shot(shot)
        shot.has_fire = True
        shot.fire_location_ecef_m = pdu.location_ecef_m if is_on_earth else None
        shot.fire_range_m = pdu.range_m

    def add_detonation(self, time_s: float, pdu: DetonationPdu, *, is_on_earth: bool, is_selected: bool) -> None:
        """Add a detonation to its shot, or as a shot of its own if no Fire matches."""
        own_shot = _build_shot(time_s, pdu, is_selected=is_selected)
        shot = self._find_shot(own_shot)
        if shot is None:
            shot = own_shot
            self._add_shot(shot)
        shot.is_selected |= is_selected
        shot.shooter_key = shot.shooter_key or own_shot.shooter_key
        is_harmless = pdu.result in DUD_RESULTS or own_shot.is_inert
        location = pdu.location_ecef_m if is_on_earth else None
        shot.detonations.append(DetonationRecord(time_s, own_shot.target_key, pdu.result, location, is_harmless))

    def discard_oldest(self, count: int) -> None:
        """Forget the first `count` of `shots`, so that no later detonation is matched to them."""
        if count:
            retained = self.shots[count:]
            for index in (self.shots, self._by_shooter_and_event, self._by_munition, self._by_event):
                index.clear()
            for shot in retained:
                self._add_shot(shot)

    def _add_shot(self, shot: ShotRecord) -> None:
        self.shots.append(shot)
        key = (shot.shooter_key, shot.event_key)
        earlier = self._by_shooter_and_event.get(key, [])
        in_flight = [other for other in earlier[-_MAX_SHOTS_PER_EVENT:] if not other.detonations]
        self._by_shooter_and_event[key] = [*in_flight, shot]
        if shot.munition_key:
            self._by_munition[shot.munition_key] = shot
        if shot.event_key:
            self._by_event[shot.event_key] = shot

    def _find_shot(self, detonation: ShotRecord) -> ShotRecord | None:
        """Return the shot that the ids of `detonation` refer to, preferring the oldest in flight at the same target."""
        same_event = self._by_shooter_and_event.get((detonation.shooter_key, detonation.event_key), [])
        candidates = [shot for shot in same_event if _is_compatible(shot, detonation)]
        in_flight = [shot for shot in candidates if not shot.detonations]
        if in_flight:
            return min(in_flight, key=lambda shot: shot.target_key != detonation.target_key)
        for index, key in ((self._by_munition, detonation.munition_key), (self._by_event, detonation.event_key)):
            shot = index.get(key)
            if shot and not shot.detonations and _is_compatible(shot, detonation):
                return shot
        # The rounds of a burst, and submunitions, repeat the event id of one Fire.
        if candidates and detonation.event_key and candidates[-1].has_fire:
            return candidates[-1]
        return None


def _is_compatible(shot: ShotRecord, detonation: ShotRecord) -> bool:
    """Return whether no id contradicts that `detonation` belongs to `shot`. With no ids, the munition type decides."""
    if detonation.time_s - shot.time_s > MAX_FLIGHT_S:
        return False
    if shot.shooter_key and detonation.shooter_key and shot.shooter_key != detonation.shooter_key:
        return False
    if shot.munition_key and detonation.munition_key:
        return shot.munition_key == detonation.munition_key
    return detonation.event_key is not None or shot.munition_type == detonation.munition_type


def _build_shot(time_s: float, pdu: FirePdu | DetonationPdu, *, is_selected: bool) -> ShotRecord:
    exercise = pdu.exercise
    return ShotRecord(
        time_s,
        exercise,
        to_optional_key(exercise, pdu.firing_id),
        to_optional_key(exercise, pdu.target_id),
        to_optional_key(exercise, pdu.munition_id),
        to_optional_key(exercise, pdu.event_id),
        *_read_descriptor(pdu),
        is_selected=is_selected,
    )


def _read_descriptor(pdu: FirePdu | DetonationPdu) -> tuple[ShotKind, EntityType, int, bool]:
    """Return the kind, type and quantity of what `pdu` describes, and whether it is inert."""
    descriptor = pdu.descriptor
    if isinstance(descriptor, MunitionDescriptor):
        munition_type = descriptor.munition_type
        if munition_type.kind == _EXPENDABLE_KIND:  # before version 7, an expendable has no descriptor of its own
            return ShotKind.EXPENDABLE, munition_type, descriptor.quantity, True
        return ShotKind.MUNITION, munition_type, descriptor.quantity, descriptor.warhead in INERT_WARHEADS
    if isinstance(descriptor, ExpendableDescriptor):
        return ShotKind.EXPENDABLE, descriptor.expendable_type, 1, True
    if isinstance(descriptor, ExplosionDescriptor):
        return ShotKind.EXPLOSION, descriptor.exploding_type, 1, False
    return ShotKind.MUNITION, NO_TYPE, 1, False
