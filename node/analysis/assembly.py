"""Converts the accumulated records to a `Report`: it names the entities, attributes the kills and adds the totals."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter

import numpy as np

from ...protocol import siso
from ...protocol.arrays import Rows
from ...protocol.bulk.keys import ID_MASK, extract_exercise, unpack_entity_id
from ...protocol.enums import DAMAGE_NAMES
from ...protocol.spatial import ecef_to_geodetic
from .attribution import KillAttributor
from .forces import compute_strength, count_forces
from .lifetimes import LifetimeLog, is_counted_type
from .model import (
    SIDES,
    UNKNOWN,
    EntityLifetime,
    EntityStatus,
    ForceCount,
    Kill,
    Position,
    Report,
    Shot,
    ShotKind,
    SideTotal,
    Summary,
    TimelineEvent,
    TrackPoints,
)
from .naming import EntityDirectory, describe_type, describe_wire_type
from .shots import DetonationRecord, ShotLog, ShotRecord
from .timeline import EventRecord, TimelineLog

_CHUNK_SIZE = 4096


def assemble_report(
    summary: Summary, warnings: list[str], lifetimes: LifetimeLog, shot_log: ShotLog, timeline: TimelineLog
) -> Report:
    """Return the report of the selected records, at the time `summary.duration_s`."""
    now_s = summary.duration_s
    directory = EntityDirectory(lifetimes.records)
    rows = directory.sorted_rows[lifetimes.records["is_selected"][directory.sorted_rows]]
    shot_records = [shot for shot in shot_log.shots if shot.is_selected]
    kills, kill_counts = _build_kills(lifetimes, shot_log, timeline, shot_records, directory)
    shots = list(_iter_shots(shot_records, kill_counts, directory))
    forces = count_forces(lifetimes, now_s)
    return Report(
        summary,
        warnings,
        sides=_sum_sides(forces, shots, kills),
        forces=forces,
        strength=compute_strength(lifetimes, now_s),
        kills=kills,
        shots=shots,
        timeline=[_build_event(event, directory) for event in timeline.events],
        entities=list(_iter_entities(lifetimes, rows, directory, now_s)),
        tracks=_build_tracks(lifetimes, rows),
    )


def _iter_positions(locations_ecef_m: Iterator[Sequence[float] | None]) -> Iterator[Position | None]:
    """Yield each location as a geodetic position, converting many in one call."""
    while chunk := list(islice(locations_ecef_m, _CHUNK_SIZE)):
        geodetic = ecef_to_geodetic(np.array([location for location in chunk if location]).reshape(-1, 3).T)
        positions = map(Position, *geodetic[:2].round(7).tolist(), geodetic[2].round(2).tolist())
        for location in chunk:
            yield next(positions) if location else None


def _get_decisive_detonation(shot: ShotRecord) -> DetonationRecord | None:
    """Return the shot's first hit, or else its first detonation."""
    return max(shot.detonations, key=attrgetter("is_hit"), default=None)


def _iter_shots(records: list[ShotRecord], kill_counts: list[int], directory: EntityDirectory) -> Iterator[Shot]:
    detonations = list(map(_get_decisive_detonation, records))
    fire_positions = _iter_positions(record.fire_location_ecef_m for record in records)
    end_positions = _iter_positions(detonation.location_ecef_m if detonation else None for detonation in detonations)
    for record, detonation, kill_count in zip(records, detonations, kill_counts, strict=True):
        target_key = record.target_key
        result = None
        flight_s = None
        distance_m = None
        if detonation:
            if detonation.target_key and (detonation.is_hit or not target_key):
                target_key = detonation.target_key
            result = siso.label("DetonationResult", detonation.result) or f"Result {detonation.result}"
            if record.has_fire:
                flight_s = round(detonation.time_s - record.time_s, 6)
            if record.fire_location_ecef_m and detonation.location_ecef_m:
                distance_m = round(math.dist(record.fire_location_ecef_m, detonation.location_ecef_m), 2)
        yield Shot(
            record.time_s,
            record.exercise,
            str(unpack_entity_id(record.event_key)) if record.event_key else None,
            record.kind,
            *directory.find_name(record.shooter_key, record.time_s),
            *directory.find_name(target_key, record.time_s),
            *describe_type(record.munition_type),
            quantity=record.quantity,
            range_m=round(record.fire_range_m, 2) if 0 < record.fire_range_m < math.inf else distance_m,
            flight_distance_m=distance_m,
            flight_s=flight_s,
            result=result,
            is_hit=detonation is not None and detonation.is_hit,
            has_fire=record.has_fire,
            detonations=len(record.detonations),
            fire_position=next(fire_positions),
            detonation_position=next(end_positions),
            kills=kill_count,
        )


def _build_kills(
    lifetimes: LifetimeLog,
    shot_log: ShotLog,
    timeline: TimelineLog,
    listed_shots: list[ShotRecord],
    directory: EntityDirectory,
) -> tuple[list[Kill], list[int]]:
    """Return the kills of the selected entities, and the number of any entities that each of `listed_shots` killed."""
    kills: list[Kill] = []
    kill_counts = [0] * len(listed_shots)
    if not lifetimes.destructions:
        return kills, kill_counts
    attributor = KillAttributor(shot_log.shots, timeline.collisions)
    indices_by_shot = {id(shot): index for index, shot in enumerate(listed_shots)}
    destructions = sorted(lifetimes.destructions, key=attrgetter("time_s", "key"))
    positions = _iter_positions(destruction.location_ecef_m for destruction in destructions)
    for destruction, position in zip(destructions, positions, strict=True):
        attribution = attributor.attribute_kill(destruction)
        shot_index = indices_by_shot.get(id(attribution.shot))
        if shot_index is not None:
            kill_counts[shot_index] += 1
        if not lifetimes.records["is_selected"][destruction.row]:
            continue
        killer = directory.find_name(attribution.killer_key, destruction.time_s)
        kill = Kill(
            destruction.time_s,
            extract_exercise(destruction.key),
            *directory.names_by_row[destruction.row],
            *describe_wire_type(lifetimes.records["entity_type"].item(destruction.row)),
            killer=killer.id or UNKNOWN,
            killer_marking=killer.marking,
            killer_side=killer.side,
            evidence=attribution.evidence,
            candidates=[str(unpack_entity_id(key)) for key in attribution.candidate_keys],
            shot_index=shot_index,
            munition_name=describe_type(attribution.shot.munition_type)[1] if attribution.shot else None,
            position=position,
        )
        kills.append(kill)
    return kills, kill_counts


def _build_event(event: EventRecord, directory: EntityDirectory) -> TimelineEvent:
    sender = directory.find_name(event.sender_key if event.sender_key & ID_MASK else None, event.time_s)
    receiver = directory.find_name(event.receiver_key if event.receiver_key & ID_MASK else None, event.time_s)
    return TimelineEvent(
        event.time_s,
        event.end_s,
        event.count,
        exercise=extract_exercise(event.sender_key),
        event=siso.label("DisPduType", event.pdu_type) or str(event.pdu_type),
        sender=sender.id,
        sender_marking=sender.marking,
        receiver=receiver.id,
        receiver_marking=receiver.marking,
        text=event.text,
    )


def _iter_entities(log: LifetimeLog, rows: Rows, directory: EntityDirectory, now_s: float) -> Iterator[EntityLifetime]:
    fields = ["key", "entity_type", "start_s", "last_state_s", "expiry_s", "has_location", "distance_m", "damage"]
    is_counted = is_counted_type(log.records["entity_type"])
    records = log.records[fields]
    for row in rows.tolist():
        key, entity_type, start_s, last_state_s, expiry_s, has_location, distance_m, damage = records.item(row)
        if expiry_s == -math.inf:
            status = EntityStatus.DEACTIVATED
            end_s = last_state_s
        elif expiry_s < now_s:
            status = EntityStatus.TIMED_OUT
            end_s = round(expiry_s, 6)
        else:
            status = EntityStatus.ACTIVE
            end_s = now_s
        entity_id, marking, side = directory.names_by_row[row]
        type_text, type_name = describe_wire_type(entity_type)
        yield EntityLifetime(
            extract_exercise(key),
            entity_id,
            marking,
            side,
            type_text,
            type_name,
            is_counted=is_counted.item(row),
            start_s=start_s,
            end_s=end_s,
            lifetime_s=round(end_s - start_s, 6),
            distance_m=round(distance_m, 2) if has_location else None,
            damage=DAMAGE_NAMES[damage],
            status=status,
        )


def _build_tracks(log: LifetimeLog, rows: Rows) -> TrackPoints:
    """Return the sampled points and the last location of the lifetimes in `rows`."""
    indices_by_row = np.full(len(log.records), -1)
    indices_by_row[rows] = np.arange(len(rows))
    points = log.tracks.get_points()
    located_rows = rows[log.records["has_location"][rows]]
    lat_deg, lon_deg, _ = ecef_to_geodetic(log.records["location_ecef_m"][located_rows].T)
    indices = indices_by_row[np.append(points["row"], located_rows)]
    order = indices.argsort(kind="stable")
    order = order[indices[order] >= 0]
    return TrackPoints(
        indices[order], np.append(points["lat_deg"], lat_deg)[order], np.append(points["lon_deg"], lon_deg)[order]
    )


def _sum_sides(forces: list[ForceCount], shots: list[Shot], kills: list[Kill]) -> list[SideTotal]:
    totals = {side: SideTotal(side) for side in SIDES}
    for force in forces:
        totals[force.side].entities += force.entities
        totals[force.side].losses += force.losses
        totals[force.side].survivors += force.survivors
    for shot in shots:
        if shot.shooter_side and shot.kind is ShotKind.MUNITION:
            totals[shot.shooter_side].shots += 1
            totals[shot.shooter_side].hits += shot.is_hit
    for kill in kills:
        if kill.killer_side:
            totals[kill.killer_side].kills += 1
    return [total for total in totals.values() if total != SideTotal(total.side)]
