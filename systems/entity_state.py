"""Sends an Entity State PDU when a dead reckoning threshold is passed, a heartbeat is due, or an entity leaves."""

import math
import sys
from typing import Annotated, NamedTuple

import numpy as np

from ..components import Frame
from ..components.compiler import ArraySpec, IndexArray, Record, kernel
from ..components.compiler.records import load_quaternion, load_vector, prefetch_record
from ..components.entities import wire_fields
from ..components.entities.departures import Departures
from ..components.entities.dr_model import build_model, predict_attitude, predict_location
from ..components.entities.motion.record import MOTION_HEAD_SIZE, PREFETCH_DISTANCE, Motions
from ..components.entities.sent_model import SentModels, load_sent_model, store_sent_model
from ..components.entities.setters.description import Descriptions
from ..components.entities.wire_fields import STATE_SIZE, StateBytes, read_kinematics, read_uint32
from ..protocol import VariableParameter, encode_variable_parameters
from ..protocol.appearance import DEACTIVATED
from ..protocol.arrays import Array, Rows, split_blocks
from ..protocol.articulation import extrapolate_parts, update_change_indicators
from ..protocol.bulk.states import ENTITY_STATE_DTYPE, to_dr_kinematics
from ..protocol.pdus.parameters import VARIABLE_PARAMETER_SIZE
from ..protocol.spatial.formulas.vectors import ZERO_VECTOR, dot, subtract
from .publishing.packing import PackingOptions, is_moving, pack_state
from .publishing.parts import are_parts_due
from .system import Phase, System

MAX_BURST_DATAGRAMS = 2000  # datagrams at once: about a third of what a receiver's 4 MB buffer holds
_STAGGER_MIN_COUNT = 256  # if more entities are sent in one frame, their next heartbeats are staggered
_STAGGER_FRACTION = 0.8  # of a heartbeat
_SECOND_ORDER_FRACTION = 0.1  # of a threshold, accumulated in one heartbeat


class _Thresholds(NamedTuple):
    distance_squared_m2: float
    half_angle_cosine: float


class EntityState(System):
    """Publishes local entities. With `paced`, the first PDUs of many new entities are spread over several frames."""

    phase = Phase.PUBLISH

    def __init__(self, *, paced: bool = False) -> None:
        self._paced = paced
        self._due_rows = np.empty(0, np.intp)
        self._rows_with_new_parts = np.empty(0, np.intp)

    def start(self, frame: Frame) -> None:
        """Convert the thresholds of the settings."""
        settings = frame.settings
        threshold_rad = math.radians(settings.orientation_threshold)
        self._thresholds = _Thresholds(settings.position_threshold**2, math.cos(min(threshold_rad, math.pi) / 2))
        self._max_acceleration_mps2 = _SECOND_ORDER_FRACTION * 2 * settings.position_threshold / settings.heartbeat**2
        self._max_rate_radps = _SECOND_ORDER_FRACTION * threshold_rad / settings.heartbeat
        # Half a frame early, so that rounding in the frame times never makes a heartbeat a frame late.
        self._heartbeat_s = settings.heartbeat - min(0.5 / settings.rate, settings.heartbeat / 100)

    def process(self, frame: Frame) -> None:
        """Send the deactivations of removed entities, and the states that are due."""
        local = frame.world.local
        if local.departures.keys:
            self._send_deactivations(frame, local.departures)
            local.departures = Departures()
        if not local.size:
            return
        if len(self._due_rows) < local.size:
            self._due_rows = np.empty(len(local.motions), np.intp)
            self._rows_with_new_parts = np.empty_like(self._due_rows)
        max_new_count = int(MAX_BURST_DATAGRAMS * max(1, min(60 * frame.dt, 1e6))) if self._paced else sys.maxsize
        due_count, parts_count = _find_due_rows(
            local.motions,
            local.descriptions,
            local.sent_models,
            local.size,
            frame.now,
            self._thresholds,
            max_new_count,
            self._due_rows,
            self._rows_with_new_parts,
        )
        if parts_count:
            for row in self._rows_with_new_parts[:parts_count].tolist():
                if are_parts_due(frame, row):
                    self._due_rows[due_count] = row
                    due_count += 1
            self._due_rows[:due_count].sort()
        if due_count:
            self._send_states(frame, self._due_rows[:due_count])

    def _get_packing_options(self, frame: Frame) -> PackingOptions:
        version = frame.settings.dis_version
        return PackingOptions(version, frame.timestamp, self._max_acceleration_mps2, self._max_rate_radps)

    def _send_states(self, frame: Frame, rows: Rows) -> None:
        local = frame.world.local
        options = self._get_packing_options(frame)
        _pack_states(local.motions, local.descriptions, local.key, local.state_bytes, rows, options)
        stagger_s = 0.0
        if len(rows) > max(_STAGGER_MIN_COUNT, 2 * local.size * frame.dt / frame.settings.heartbeat):
            stagger_s = _STAGGER_FRACTION * frame.settings.heartbeat / (len(rows) - 1)
        has_parts = _record_sent_states(
            local.descriptions, local.state_bytes, local.sent_models, rows, frame.now, self._heartbeat_s, stagger_s
        )
        pdus = _to_payloads(local.state_bytes, rows)
        if has_parts:
            for index in local.descriptions["parts_revision"][rows].nonzero()[0].tolist():
                row = rows.item(index)
                state = local.state_bytes[row]
                parts = _pack_parts(state, local.compute_parts(row), local.last_state_parts[row], options.version)
                local.last_state_parts[row] = parts
                pdus[index] = state.tobytes() + parts
        frame.outbox += pdus

    def _send_deactivations(self, frame: Frame, departures: Departures) -> None:
        """Send a final Entity State PDU, with the deactivated bit set, for each entity that has been published."""
        motions, descriptions, states = departures.get_arrays()
        options = self._get_packing_options(frame)
        rows = states[:, wire_fields.VERSION].nonzero()[0].copy()  # it is 0 until the first PDU
        states.view(ENTITY_STATE_DTYPE)["appearance"] |= DEACTIVATED
        _pack_states(motions, descriptions, np.array(departures.keys, np.int64), states, rows, options)
        pdus = _to_payloads(states, rows)
        for index, row in enumerate(rows.tolist() if departures.parts else ()):
            if row in departures.parts:
                parts, last_parts = departures.parts[row]
                parts = extrapolate_parts(parts, motions["parts_age_s"].item(row))
                encoded_parts = _pack_parts(states[row], parts, last_parts, options.version)
                pdus[index] = states[row].tobytes() + encoded_parts
        frame.outbox += pdus
        frame.world.id_allocator.release_keys(departures.keys, frame.now + frame.settings.timeout)


def _to_payloads(states: Array, rows: Rows) -> list[bytes]:
    records = states.view(f"V{STATE_SIZE}").ravel()
    payloads: list[bytes] = []
    for block in split_blocks(len(rows)):  # the allocator would keep the memory of one large copy
        payloads += records.take(rows[block]).tolist()
    return payloads


def _pack_parts(state: Array, parts: list[VariableParameter], last_parts: bytes, version: int) -> bytes:
    """Return `parts` encoded, with change indicators that follow `last_parts`, and count them in the bytes `state`."""
    encoded = update_change_indicators(encode_variable_parameters(parts, version), last_parts)
    wire_fields.write_unsigned(state, wire_fields.LENGTH, 2, STATE_SIZE + len(encoded))
    state[wire_fields.PART_COUNT] = len(encoded) // VARIABLE_PARAMETER_SIZE
    return encoded


@kernel
def _find_due_rows(
    motions: Motions,
    descriptions: Descriptions,
    sent_models: SentModels,
    row_count: int,
    now: float,
    thresholds: _Thresholds,
    max_new_count: int,
    due_rows: IndexArray,
    rows_with_new_parts: IndexArray,
) -> tuple[int, int]:
    """List the rows that must be sent, and the others whose parts were set since they were. Return both counts."""
    due_count = 0
    parts_count = 0
    new_count = 0
    for row in range(row_count):
        prefetch_record(motions, row + PREFETCH_DISTANCE, MOTION_HEAD_SIZE)
        prefetch_record(sent_models, row + PREFETCH_DISTANCE, sent_models.itemsize)
        sent = sent_models[row]
        if sent.is_published:
            is_due = sent.next_send_time <= now or sent.revision != descriptions[row].revision
            is_due = is_due or _exceeds_threshold(motions[row], sent, now, thresholds)
        else:
            new_count += 1
            is_due = new_count <= max_new_count
        if is_due:
            due_rows[due_count] = row
            due_count += 1
        elif sent.is_published and sent.parts_revision != descriptions[row].parts_revision:
            rows_with_new_parts[parts_count] = row
            parts_count += 1
    return due_count, parts_count


def _exceeds_threshold(motion: Record, sent: Record, now: float, thresholds: _Thresholds) -> bool:
    """Return whether the receivers' prediction is too far from `motion`, or the entity has started or stopped."""
    model = load_sent_model(sent)
    error = subtract(predict_location(model, now), load_vector(motion.location))
    if dot(error, error) > thresholds.distance_squared_m2 or is_moving(load_vector(motion.velocity)) != sent.is_moving:
        return True
    predicted = model.attitude if model.rates == ZERO_VECTOR else predict_attitude(model, now)
    w, x, y, z = load_quaternion(motion.attitude)
    cosine = w * predicted[0] + x * predicted[1] + y * predicted[2] + z * predicted[3]
    return bool(abs(cosine) < thresholds.half_angle_cosine)


@kernel
def _pack_states(
    motions: Motions,
    descriptions: Descriptions,
    keys: Annotated[Array, ArraySpec(np.int64)],
    states: StateBytes,
    rows: IndexArray,
    options: PackingOptions,
) -> None:
    for index in range(len(rows)):
        row = rows[index]
        pack_state(states[row], int(keys[row]), motions[row], descriptions[row], options)


@kernel
def _record_sent_states(
    descriptions: Descriptions,
    states: StateBytes,
    sent_models: SentModels,
    rows: IndexArray,
    now: float,
    heartbeat_s: float,
    stagger_s: float,
) -> bool:
    """Store the models that receivers derive from the bytes of `rows`. Return whether any row was ever given parts."""
    has_parts = False
    for index in range(len(rows)):
        description = descriptions[rows[index]]
        sent = sent_models[rows[index]]
        state = states[rows[index]]
        kinematics = read_kinematics(state)
        store_sent_model(
            sent, build_model(to_dr_kinematics(kinematics, read_uint32(state, wire_fields.APPEARANCE)), now)
        )
        sent.next_send_time = now + heartbeat_s - index * stagger_s
        sent.revision = description.revision
        sent.parts_revision = description.parts_revision
        sent.is_moving = is_moving(kinematics.velocity_mps)
        sent.is_published = True
        has_parts |= description.parts_revision != 0
    return has_parts
