"""Records the last few seconds of shots and detonations, and takes snapshots of emitter beams."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple, TypeVar

import esper
import numpy as np

from ....components import Entity, Frame
from ....components.exercise import Detonated, Emitters, Fired
from ....protocol import DetonationPdu, FirePdu
from ....protocol.arrays import Array, Rows
from ....systems.common.entity_queries import is_finite_vector
from .weapon_effects import classify_detonation, compute_muzzle_radius_m

_P = TypeVar("_P", FirePdu, DetonationPdu)

SHOT_DURATION_S = 2.0
DETONATION_DURATION_S = 3.0
_MAX_STORED = 4096
_MAX_PER_FRAME = 64
_MAX_DRAWN = 40
_MAX_BEAMS = 48
_MAX_TARGETS = 4
_GOLDEN_RATIO_CONJUGATE = 0.6180339887  # whose multiples spread evenly between 0 and 1

# A shot ends at its target, or else after one second of flight. If there are too many, the lowest `rank`s are drawn.
_SHOT_DTYPE = np.dtype(
    [("time", float), ("rank", float), ("start_ecef_m", float, 3), ("end_ecef_m", float, 3), ("muzzle_radius_m", float)]
)
# `kind` and `radius_m` are those of a `DetonationEffect`. A detonation that has no visible effect is not recorded.
_DETONATION_DTYPE = np.dtype(
    [
        ("time", float),
        ("rank", float),
        ("location_ecef_m", float, 3),
        ("kind", np.uint8),
        ("radius_m", float),
    ]
)


class BeamSnapshot(NamedTuple):
    """One active emitter beam. `emitter_row` and `target_rows` index the scene."""

    emitter_row: int
    azimuth_rad: float
    """The azimuth of the beam's centre, relative to the emitter's x axis."""
    half_width_rad: float
    target_rows: tuple[int, ...]


class EffectsSnapshot(NamedTuple):
    """The effects of one scene. `shots` has `_SHOT_DTYPE`, and `detonations` has `_DETONATION_DTYPE`."""

    shots: Array
    detonations: Array
    beams: list[BeamSnapshot]


def select_drawn_rows(effects: Array, visible_mask: Array) -> Rows:
    """Return the sorted rows of `effects` to draw. Above `_MAX_DRAWN`, they are a sample that is stable over frames."""
    rows = visible_mask.nonzero()[0]
    return np.sort(rows[effects["rank"][rows].argsort()[:_MAX_DRAWN]])


def list_latest_fires(frame: Frame) -> list[FirePdu]:
    """Return the last `_MAX_PER_FRAME` Fire PDUs that the node received or issued in `frame`."""
    return _list_latest_pdus(frame, FirePdu, [event.pdu for event in frame.events(Fired) if event.order])


def list_latest_detonations(frame: Frame) -> list[DetonationPdu]:
    """Return the last `_MAX_PER_FRAME` Detonation PDUs that the node received or issued in `frame`."""
    return _list_latest_pdus(frame, DetonationPdu, [event.pdu for event in frame.events(Detonated) if event.order])


def _list_latest_pdus(frame: Frame, pdu_class: type[_P], issued_pdus: list[_P]) -> list[_P]:
    encoded = frame.inbox.get_encoded_pdus(pdu_class.pdu_type)
    if encoded.size > _MAX_PER_FRAME:  # decoding all of a flood would delay the node
        decoded = frame.pdu_types.decode_many(encoded.select(slice(-_MAX_PER_FRAME, None)).to_payloads())
        received_pdus = [pdu for pdu in decoded if isinstance(pdu, pdu_class)]
    else:
        received_pdus = frame.received(pdu_class)
    return (received_pdus + issued_pdus)[-_MAX_PER_FRAME:]


class EffectsHistory:
    """The recent shots and detonations, both local and remote."""

    def __init__(self) -> None:
        self._shots = np.zeros(0, _SHOT_DTYPE)
        self._detonations = np.zeros(0, _DETONATION_DTYPE)
        self._ranks = (number * _GOLDEN_RATIO_CONJUGATE % 1 for number in count())

    def record_frame(self, frame: Frame) -> None:
        """Append the Fire and Detonation PDUs of `frame`, and drop the expired effects."""
        new_shots = []
        for fire in list_latest_fires(frame):
            start = fire.location_ecef_m
            target = frame.world.get(fire.target_id, fire.exercise or None)
            if is_finite_vector(start) and (target or is_finite_vector(fire.velocity_ecef_mps)):
                end = target.get_location() if target else np.add(start, fire.velocity_ecef_mps)
                new_shots.append((frame.now, next(self._ranks), start, end, compute_muzzle_radius_m(fire)))
        new_detonations = []
        for detonation in list_latest_detonations(frame):
            location = detonation.location_ecef_m
            effect = classify_detonation(detonation)
            if effect and is_finite_vector(location):
                new_detonations.append((frame.now, next(self._ranks), location, *effect))
        self._shots = _append_and_expire(self._shots, new_shots, frame.now - SHOT_DURATION_S)
        self._detonations = _append_and_expire(self._detonations, new_detonations, frame.now - DETONATION_DURATION_S)

    def take_snapshot(self, frame: Frame, visible_keys: list[int]) -> EffectsSnapshot:
        """Return the current effects, with the beams of the entities in `visible_keys`."""
        return EffectsSnapshot(
            self._shots, self._detonations, list(islice(_iter_beams(frame, visible_keys), _MAX_BEAMS))
        )


def _append_and_expire(effects: Array, new_rows: Sequence[tuple[object, ...]], expiry_time: float) -> Array:
    """Return `effects` plus `new_rows`, less those up to `expiry_time`.

    A scene may hold `effects`, so it is not modified.
    """
    if new_rows:
        effects = np.concatenate([effects, np.array(new_rows, effects.dtype)])[-_MAX_STORED:]
    return effects[effects["time"].searchsorted(expiry_time, "right") :] if len(effects) else effects


def _iter_beams(frame: Frame, visible_keys: list[int]) -> Iterator[BeamSnapshot]:
    world = frame.world
    local_count = len(world.local)

    def get_scene_row(entity: Entity) -> int:
        row = entity.get_row()
        return row if entity.local else row + local_count

    for entity in filter(None, map(world.find_entity, reversed(visible_keys))):
        emitters = esper.try_component(entity.esper_id, Emitters)
        if not emitters:
            continue
        active_beams = (beam for system in emitters.systems for beam in system.beams if not beam.beam_status & 1)
        for beam in active_beams:
            azimuth = beam.sweep.azimuth_centre_rad
            half_width = abs(beam.sweep.azimuth_sweep_rad)
            if math.isfinite(azimuth + half_width):
                targets = (world.get(target.entity_id, entity.exercise) for target in beam.targets[:_MAX_TARGETS])
                target_rows = tuple(map(get_scene_row, filter(None, targets)))
                yield BeamSnapshot(
                    get_scene_row(entity), math.remainder(azimuth, math.tau), min(half_width, math.pi), target_rows
                )
