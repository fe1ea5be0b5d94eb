"""Finds what destroyed an entity. DIS has no PDU that says so, and so a killer is named only on clear evidence."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from math import dist
from operator import attrgetter
from typing import NamedTuple, TypeVar

from ...components.exercise import DamageTable
from ...protocol.bulk.keys import extract_exercise
from .lifetimes import Destruction
from .model import Evidence, ShotKind
from .shots import DetonationRecord, ShotRecord
from .timeline import CollisionRecord

MAX_DELAY_S = 5.5  # a sender may report the damage only with its next heartbeat
_MAX_ASSESSMENT_S = 2.0  # an entity that reports itself undestroyed this long after a cause has survived it
MAX_LEAD_S = 0.25  # the destroyed state may be recorded before its cause
_SIMULTANEOUS_S = 0.5  # the order of causes this close does not show which was fatal
_MIN_RADIUS_M = 10.0
_AIMED_RADIUS_M = 50.0
_MAX_RADIUS_M = 250.0
_CELL_SIZE_M = 2 * _MAX_RADIUS_M

_get_time = attrgetter("time_s")


class Attribution(NamedTuple):
    """The cause of a kill. `candidate_keys` has the possible killers if `evidence` is ambiguous."""

    evidence: Evidence
    killer_key: int | None = None
    shot: ShotRecord | None = None
    candidate_keys: tuple[int, ...] = ()


class _Cause(NamedTuple):
    time_s: float
    evidence: Evidence
    killer_key: int | None
    shot: ShotRecord | None = None


class _Burst(NamedTuple):
    time_s: float
    shot: ShotRecord
    detonation: DetonationRecord


_Entry = TypeVar("_Entry", _Cause, _Burst)


class KillAttributor:
    """Indexes `shots` and `collisions` by the entities that they name and by location, to attribute kills."""

    def __init__(self, shots: Iterable[ShotRecord], collisions: Iterable[CollisionRecord]) -> None:
        self._damage_table = DamageTable.load_default()
        self._causes_by_victim: dict[int, list[_Cause]] = defaultdict(list)
        self._bursts_by_cell: dict[tuple[float, ...], list[_Burst]] = defaultdict(list)
        for shot in shots:
            for detonation in shot.detonations:
                if not detonation.is_harmless:
                    self._index_detonation(shot, detonation)
        for time_s, key, other_key in collisions:
            self._causes_by_victim[key].append(_Cause(time_s, Evidence.COLLISION, other_key))
        for causes in self._causes_by_victim.values():
            causes.sort(key=_get_time)
        for bursts in self._bursts_by_cell.values():
            bursts.sort(key=_get_time)

    def attribute_kill(self, destruction: Destruction) -> Attribution:
        """Return the last cause before `destruction`, unless another entity's could equally have been fatal."""
        start_s = max(destruction.time_s - MAX_DELAY_S, destruction.previous_state_s - _MAX_ASSESSMENT_S)
        end_s = destruction.time_s + MAX_LEAD_S
        causes = _slice_by_time(self._causes_by_victim.get(destruction.key, []), start_s, end_s)
        causes += self._iter_nearby_causes(destruction, start_s, end_s)
        causes = [cause for cause in causes if not _is_own_explosion(cause, destruction.key)]
        causes = [cause for cause in causes if cause.time_s <= destruction.time_s] or causes
        # Lesser damage shows that the causes before it have been assessed.
        causes = [cause for cause in causes if cause.time_s > destruction.damaged_s] or causes
        if not causes:
            return Attribution(Evidence.NONE)

        # A later detonation that was only nearby does not rule out a hit.
        direct_causes = [cause for cause in causes if cause.evidence is not Evidence.NEARBY_DETONATION]
        last_cause = max(direct_causes or causes, key=_get_time)
        rivals = [cause for cause in direct_causes or causes if cause.time_s >= last_cause.time_s - _SIMULTANEOUS_S]
        rivals += [cause for cause in causes if cause.time_s > last_cause.time_s + _SIMULTANEOUS_S]
        killer_keys = {cause.killer_key for cause in rivals}
        if len(killer_keys) > 1:
            return Attribution(Evidence.AMBIGUOUS, candidate_keys=tuple(sorted(filter(None, killer_keys))))
        return Attribution(last_cause.evidence, last_cause.killer_key, last_cause.shot)

    def _index_detonation(self, shot: ShotRecord, detonation: DetonationRecord) -> None:
        if detonation.is_hit and detonation.target_key:
            cause = _Cause(detonation.time_s, Evidence.HIT, shot.shooter_key, shot)
            self._causes_by_victim[detonation.target_key].append(cause)
        if detonation.location_ecef_m:
            cell = (shot.exercise, *(coordinate // _CELL_SIZE_M for coordinate in detonation.location_ecef_m))
            self._bursts_by_cell[cell].append(_Burst(detonation.time_s, shot, detonation))

    def _iter_nearby_causes(self, destruction: Destruction, start_s: float, end_s: float) -> Iterator[_Cause]:
        location = destruction.location_ecef_m
        if location is None:
            return
        # Proximity is weaker evidence than a hit, so it must also be closer in time.
        start_s = max(start_s, destruction.time_s - _MAX_ASSESSMENT_S)
        cell_ranges = [{(value + sign * _MAX_RADIUS_M) // _CELL_SIZE_M for sign in (-1, 1)} for value in location]
        for cell in product([extract_exercise(destruction.key)], *cell_ranges):
            for time_s, shot, detonation in _slice_by_time(self._bursts_by_cell.get(cell, []), start_s, end_s):
                assert detonation.location_ecef_m is not None
                distance_m = dist(location, detonation.location_ecef_m)
                if distance_m <= _MAX_RADIUS_M and distance_m < self._get_radius_m(shot, detonation, destruction.key):
                    yield _Cause(time_s, Evidence.NEARBY_DETONATION, shot.shooter_key, shot)

    def _get_radius_m(self, shot: ShotRecord, detonation: DetonationRecord, victim_key: int) -> float:
        """Return the distance within which `detonation` is evidence for the destruction of `victim_key`."""
        blast_m = self._damage_table.get_munition_class(shot.munition_type).blast_m
        if detonation.is_hit and detonation.target_key:
            return blast_m
        if victim_key in (shot.target_key, detonation.target_key):
            return max(blast_m, _AIMED_RADIUS_M)
        return max(blast_m, _MIN_RADIUS_M)


def _is_own_explosion(cause: _Cause, victim_key: int) -> bool:
    """Return whether `cause` is the victim exploding, which is an effect of its destruction."""
    return cause.shot is not None and cause.shot.kind is ShotKind.EXPLOSION and cause.killer_key == victim_key


def _slice_by_time(entries: list[_Entry], start_s: float, end_s: float) -> list[_Entry]:
    return entries[bisect_left(entries, start_s, key=_get_time) : bisect_right(entries, end_s, key=_get_time)]
