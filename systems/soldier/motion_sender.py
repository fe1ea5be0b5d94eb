"""Sends local soldiers' motion in Data PDUs, limited by each `MotionLink`'s rate and change threshold."""

import math
from dataclasses import dataclass, field

import esper
import numpy as np

from ...components import Entity, Frame
from ...components.soldier import MotionLink
from ...protocol import EntityId
from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import (
    ROTATION_CONSTANT,
    TRANSLATION_CONSTANT,
    BodyMotion,
    build_motion_pdus,
    build_transmit_mask,
)
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import norm
from ..system import Phase, System
from .pose_publisher import get_latest_motions, get_local_soldiers

_LEVER_ARM_M = 1.0  # a displacement of the waist or the weapon counts as the angle it subtends at this distance
_DEFAULT_LINK = MotionLink()


@dataclass
class _MotionSendState:
    last_motion: BodyMotion | None = None  # the last that was sent with the current link
    link: MotionLink = _DEFAULT_LINK
    angle_mask: Array = field(default_factory=build_transmit_mask)
    due_at: float = -math.inf


class MotionSender(System):
    """Sends the motion PDUs of local soldiers."""

    phase = Phase.PUBLISH

    def process(self, frame: Frame) -> None:
        """Send a motion PDU for each soldier that is due, and whose pose has changed by more than its threshold."""
        due_soldiers = []
        due_states = []
        for entity, soldier in get_local_soldiers():
            state = _get_send_state(entity)
            if frame.now >= state.due_at - 1e-6:
                due_soldiers.append((entity, soldier))
                due_states.append(state)
        if not due_soldiers:
            return

        entity_ids = []
        states = []
        motions = []
        latest_motions = get_latest_motions(frame.world.local, due_soldiers)
        for (entity, _), state, motion in zip(due_soldiers, due_states, latest_motions, strict=True):
            if motion:
                entity_ids.append(entity.id)
                states.append(state)
                motions.append(motion)
        if motions:
            _send_changed_motions(frame, entity_ids, states, motions)


def _send_changed_motions(
    frame: Frame, entity_ids: list[EntityId], states: list[_MotionSendState], motions: list[BodyMotion]
) -> None:
    """Send each of `motions` that differs enough from the last one sent, or that is the first for its link."""
    current = BodyMotion.from_motions(motions)
    previous = BodyMotion.from_motions(
        state.last_motion or motion for state, motion in zip(states, motions, strict=True)
    )
    angle_mask = np.array([state.angle_mask for state in states]).T
    threshold_deg = np.array([state.link.threshold_deg for state in states])
    is_first = [not state.last_motion for state in states]
    indices = np.flatnonzero(_get_changed_mask(current, previous, angle_mask, threshold_deg) | is_first)
    if not len(indices):
        return

    mirror = np.array([state.link.mirror for state in states])
    changed = BodyMotion(*(values[..., indices] for values in current))
    pdus = build_motion_pdus([entity_ids[index] for index in indices], changed, angle_mask[:, indices], mirror[indices])
    for index, pdu in zip(indices.tolist(), pdus, strict=True):
        frame.send(pdu)
        state = states[index]
        state.last_motion = motions[index]
        # Within a frame of the deadline, keep the schedule, so that the mean rate does not drift.
        is_on_time = frame.now - state.due_at < 0.999 / frame.settings.rate
        interval_start = state.due_at if is_on_time else frame.now
        state.due_at = interval_start + 1 / state.link.rate_hz


def _get_send_state(entity: Entity) -> _MotionSendState:
    """Return the send state of `entity`. Create it if there is none, and reset it if the `MotionLink` has changed."""
    state = esper.try_component(entity.esper_id, _MotionSendState)
    if state is None:
        state = _MotionSendState()
        entity.add(state)
    link = esper.try_component(entity.esper_id, MotionLink) or _DEFAULT_LINK
    if link != state.link:
        state.last_motion = None
        state.link = link
        state.angle_mask = build_transmit_mask(link.parts, mirror=link.mirror)
    return state


def _get_changed_mask(current: BodyMotion, previous: BodyMotion, angle_mask: Array, threshold_deg: Floats) -> Array:
    """Return a mask of the soldiers whose state changed, or who moved by more than threshold and PDU resolution."""
    threshold_rad = np.radians(threshold_deg)
    angle_changes_rad = np.abs(rotations.wrap_angle(current.angles_rad - previous.angles_rad))
    max_angle_change_rad = (angle_changes_rad * angle_mask).max(axis=0)
    waist_change_m = norm(current.waist_ecef_m - previous.waist_ecef_m)
    weapon_change_m = norm(current.weapon_ecef_m - previous.weapon_ecef_m)
    max_position_change_m = np.maximum(waist_change_m, weapon_change_m)
    has_changed: Array = (
        (max_angle_change_rad > np.maximum(threshold_rad, 0.5 / ROTATION_CONSTANT))
        | (max_position_change_m > np.maximum(threshold_rad * _LEVER_ARM_M, 0.5 / TRANSLATION_CONSTANT))
        | (current.posture != previous.posture)
        | (current.weapon != previous.weapon)
    )
    return has_changed
