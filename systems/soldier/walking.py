"""The built-in gait: procedural animation of each soldier that has a `Gait` component."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import esper
import numpy as np

from ...components import Frame, State
from ...components.exercise import Damage, extract_damage_bits
from ...components.soldier import CRAWL_MPS, BodyPose, Gait, Soldier
from ...protocol.appearance import FROZEN
from ...protocol.arrays import Floats
from ...protocol.constants import GRAVITY_MPS2
from ...protocol.spatial import rotations
from ..system import System
from . import skeleton
from .postures import PostureModifiers, get_posture_target, get_posture_vector, solve_poses

MIN_RUN_MPS = 2.2
_JUMP_MPS = 2.6
_ROLL_RADPS = 4.5
_ROLL_RADIUS_M = 0.18
_MAX_ROLL_WAIST_M = 0.3  # a roll starts once the waist is below this height
_ACCELERATION_MPS2 = 8.0
_AIM_PER_S = 5.0  # the rate of change of the `aim` and `armed` modifiers
_BLEND_TIME_CONSTANT_S = 0.16
_BLEND_DURATION_S = 1.5  # after this, a blend between postures snaps to its end, so that the pose stops changing
_PICK_UP_RANGE_M = 1.5
_LYING_POSTURES = ("prone", "crawling", "rolling")
_DROPPED_RIFLE_OFFSET_M = np.array([0.85, 0.3, 0.03])
_DROPPED_RIFLE_ROTATION = skeleton.to_quaternion(np.radians([0.0, 90.0, 70.0]))


@dataclass(slots=True)
class _GaitState:
    """One soldier's animation state. Horizontal vectors are complex numbers: right + ahead * 1j."""

    posture: str
    targets: Floats  # a blend of posture vectors
    position_m: complex  # of the ground under the waist, in the capture area
    velocity_mps: complex = 0j  # in the body's axes
    jump_height_m: float = 0.0
    climb_mps: float = 0.0
    yaw_rad: float = 0.0
    posture_age_s: float = 0.0  # since `posture` last changed
    modifiers: PostureModifiers = field(default_factory=PostureModifiers)
    dropped_rifle: tuple[Floats, Floats] | None = None  # its position and attitude, while it is on the ground
    pose: BodyPose | None = None  # the solved pose, or None if the state has changed since it was solved


class Walking(System):
    """Sets the pose and the trigger of each soldier that has a `Gait`."""

    def process(self, frame: Frame) -> None:
        """Advance the gait of each soldier that is not frozen by `frame.dt`. Solve only the poses that change."""
        changed_soldiers = []
        changed_states = []
        for esper_id, (gait, soldier, state) in esper.get_components(Gait, Soldier, State):
            appearance = state.entity.get_appearance()
            if appearance & FROZEN:
                continue
            gait_state = esper.try_component(esper_id, _GaitState)
            if gait_state is None:
                gait_state = _create_gait_state(gait, soldier)
                state.entity.add(gait_state)
            if extract_damage_bits(appearance) == Damage.DESTROYED:
                _advance_gait(gait_state, Gait(stance="prone", armed=gait.armed), frame.dt, is_killed=True)
            else:
                _advance_gait(gait_state, gait, frame.dt, is_killed=False)
            soldier.trigger = gait.firing and gait_state.modifiers.aim == 1
            if gait_state.pose:
                soldier.pose = gait_state.pose
            else:
                changed_soldiers.append(soldier)
                changed_states.append(gait_state)
        if changed_states:
            poses = _compute_poses(changed_states)
            for soldier, gait_state, pose in zip(changed_soldiers, changed_states, poses, strict=True):
                soldier.pose = pose
                gait_state.pose = pose


def _create_gait_state(gait: Gait, soldier: Soldier) -> _GaitState:
    """Return a state that already has the posture and velocity which `gait` requests."""
    state = _GaitState(gait.stance, get_posture_vector(gait.stance), complex(*soldier.pose.waist_m[:2]))
    state.posture, state.velocity_mps = _choose_posture_and_velocity(state, gait)
    state.targets = get_posture_vector(state.posture)
    return state


def _choose_posture_and_velocity(state: _GaitState, gait: Gait) -> tuple[str, complex]:
    """Return the posture name and the target velocity for `gait`. A jump or a roll is finished first."""
    if state.jump_height_m > 0:
        return "jumping", state.velocity_mps
    roll_rad = state.modifiers.roll_rad
    if roll_rad or (gait.stance == "prone" and gait.right_mps and state.posture in _LYING_POSTURES):
        return "rolling", complex(math.copysign(_ROLL_RADPS * _ROLL_RADIUS_M, roll_rad or gait.right_mps), 0.0)
    if gait.stance == "prone" and gait.ahead_mps:
        return "crawling", complex(0.0, max(-CRAWL_MPS, min(gait.ahead_mps, CRAWL_MPS)))
    velocity_mps = complex(gait.right_mps, gait.ahead_mps)
    if gait.stance != "standing" or not velocity_mps:
        return gait.stance, 0j
    posture = "running" if abs(velocity_mps) > MIN_RUN_MPS else "walking"
    return posture, velocity_mps


def _advance_gait(state: _GaitState, gait: Gait, dt: float, *, is_killed: bool) -> None:
    """Advance the posture blend, position, dropped rifle and modifiers of `state` by `dt` seconds."""
    if is_killed:
        posture = "fallen"
        target_mps = 0j
    else:
        posture, target_mps = _choose_posture_and_velocity(state, gait)
    _blend_posture(state, posture, dt)
    _integrate_motion(state, gait, target_mps, dt)
    _update_dropped_rifle(state, gait)

    previous = state.modifiers
    velocity_mps = state.velocity_mps
    stride_m = get_posture_target(state.targets, "stride_m").item()
    is_armed = not state.dropped_rifle
    is_aiming = (gait.aiming or gait.firing) and is_armed and posture not in ("rolling", "crawling")
    roll_rad = previous.roll_rad
    if posture == "rolling" and get_posture_target(state.targets, "waist_m")[2] < _MAX_ROLL_WAIST_M:
        roll_rad += math.copysign(_ROLL_RADPS * dt, target_mps.real)
    state.modifiers = PostureModifiers(
        cycle=(previous.cycle + abs(velocity_mps) * dt / stride_m) % 1,
        course_rad=math.atan2(velocity_mps.real, velocity_mps.imag) if velocity_mps else previous.course_rad,
        aim=_move_towards(previous.aim, 1.0 if is_aiming else 0.0, _AIM_PER_S * dt),
        elevation_rad=math.radians(gait.elevation_deg),
        roll_rad=roll_rad if abs(roll_rad) < math.tau and not is_killed else 0.0,
        armed=_move_towards(previous.armed, 1.0 if is_armed else 0.0, _AIM_PER_S * dt),
    )
    if state.modifiers != previous:
        state.pose = None


def _blend_posture(state: _GaitState, posture: str, dt: float) -> None:
    """Move `state.targets` exponentially towards those of `posture`."""
    if posture != state.posture:
        state.posture = posture
        state.posture_age_s = 0.0
    state.posture_age_s += dt
    final_targets = get_posture_vector(posture)
    if state.targets is final_targets:
        return
    state.pose = None
    if state.posture_age_s > _BLEND_DURATION_S:
        state.targets = final_targets
    else:
        # Not in place, since `targets` can be an array that `get_posture_vector` has cached.
        state.targets = state.targets + (final_targets - state.targets) * -math.expm1(-dt / _BLEND_TIME_CONSTANT_S)


def _integrate_motion(state: _GaitState, gait: Gait, target_mps: complex, dt: float) -> None:
    """Accelerate towards `target_mps`, turn, start any requested jump, and update the position."""
    velocity_error_mps = target_mps - state.velocity_mps
    state.velocity_mps += velocity_error_mps * min(1.0, _ACCELERATION_MPS2 * dt / (abs(velocity_error_mps) + 1e-12))
    if gait.jump and state.posture in ("standing", "walking", "running"):
        state.climb_mps = _JUMP_MPS
    gait.jump = False
    if not (state.velocity_mps or gait.turn_dps or state.climb_mps or state.jump_height_m):
        return

    state.pose = None
    state.yaw_rad -= math.radians(gait.turn_dps) * dt
    state.position_m += state.velocity_mps * cmath.rect(dt, state.yaw_rad)
    state.jump_height_m += (state.climb_mps - GRAVITY_MPS2 * dt / 2) * dt
    state.climb_mps -= GRAVITY_MPS2 * dt
    if state.jump_height_m <= 0 and dt:
        state.jump_height_m = 0.0
        state.climb_mps = 0.0


def _update_dropped_rifle(state: _GaitState, gait: Gait) -> None:
    """Drop or pick up the rifle according to `gait.armed`, which is reset if the rifle is out of reach."""
    if not gait.armed and not state.dropped_rifle:
        heading = skeleton.make_yaw_rotation(state.yaw_rad)
        position_m = rotations.rotate(heading, _DROPPED_RIFLE_OFFSET_M)
        position_m[:2] += (state.position_m.real, state.position_m.imag)
        state.dropped_rifle = (position_m, rotations.compose(heading, _DROPPED_RIFLE_ROTATION))
        state.pose = None
    elif gait.armed and state.dropped_rifle:
        position_m, _ = state.dropped_rifle
        gait.armed = math.dist(position_m, _get_position_m(state)) < _PICK_UP_RANGE_M
        if gait.armed:
            state.dropped_rifle = None
            state.pose = None


def _get_position_m(state: _GaitState) -> tuple[float, float, float]:
    return state.position_m.real, state.position_m.imag, state.jump_height_m


def _move_towards(value: float, target: float, max_step: float) -> float:
    return max(value - max_step, min(target, value + max_step))


def _compute_poses(states: Sequence[_GaitState]) -> list[BodyPose]:
    """Solve the pose of each of `states`, and transform it to the capture area."""
    solved = solve_poses([state.targets for state in states], [state.modifiers for state in states])
    heading = skeleton.make_yaw_rotation(np.array([state.yaw_rad for state in states]))
    joint_rotations = solved.joint_rotations
    joint_rotations[:, skeleton.ROOTS] = rotations.compose(heading, joint_rotations[:, skeleton.ROOTS])
    offsets_m = rotations.rotate(heading, np.stack([solved.waist_m, solved.weapon_m], axis=1)).swapaxes(0, 1)
    waist_m, weapon_m = np.array([_get_position_m(state) for state in states]).T + offsets_m
    for index, state in enumerate(states):
        if state.dropped_rifle:
            weapon_m[:, index], joint_rotations[:, skeleton.WEAPON, index] = state.dropped_rifle
    return list(map(BodyPose, skeleton.to_joint_angles(joint_rotations).T, waist_m.T, weapon_m.T))
