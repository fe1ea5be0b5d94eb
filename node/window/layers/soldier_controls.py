"""Layers for controlling a soldier: keys for the gait, the trigger and push-to-talk, and the crosshair."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from ....components import Entity, Frame
from ....components.exercise import Damage
from ....components.exercise.damage import damage_of, set_damage
from ....components.radio import Radio, RadioState
from ....components.soldier import RUN_MPS, WALK_MPS, Gait, Soldier, Stance
from ....protocol.arrays import Floats
from ....protocol.body_motion import WeaponStatus
from ....systems import Phase
from ....systems.soldier.rifle import compute_line_of_fire
from ...audio.talking import MicrophoneSender
from ..drawing import theme
from ..drawing.units import format_frequency
from ..layer import Layer, View

_AIM_POINT_RANGE_M = 100.0
_MIN_TURN_DPS = 2.0
_TURN_DPS = 110.0
_AIMING_TURN_DPS = 25.0
_TURN_RAMP_S = 0.5
_SIDESTEP_MPS = 0.9
_MAX_ELEVATION_DEG = 60.0
_TRIGGER_LATCH_S = 0.4
_STANCE_BY_KEY: dict[str, Stance] = {"c": "kneeling", "z": "prone"}


class GaitKeyLayer(Layer[None]):
    """Sets the `Gait` of `soldier` from the keyboard."""

    phase = Phase.RECEIVE
    keys: ClassVar[Mapping[str, str]] = {
        "w/s": "Walk",
        "a/d": "Step, roll",
        "left/right": "Turn",
        "up/down": "Look",
        "left shift": "Run",
        "c/z": "Kneel, lie",
        "j": "Jump",
        "e": "Aim",
        "space": "Fire",
        "g": "Drop, pick up",
        "r": "Revive",
    }

    def __init__(self, soldier: Entity) -> None:
        self._soldier = soldier
        self._key_press_times: dict[str, float] = {}  # of the keys that are held
        self._trigger_press_time: float | None = None  # a press is latched until the rifle fires, however short it is
        self._has_user_input = False  # until a key is pressed, the soldier keeps its initial `Gait`

    def on_key(self, frame: Frame, name: str, down: bool) -> None:
        """Record which keys are held, and perform the action of a new press."""
        if not down:
            self._key_press_times.pop(name, None)
        elif self._soldier.alive and name not in self._key_press_times:
            self._key_press_times[name] = frame.now
            self._has_user_input = True
            self._on_key_down(frame, name, self._soldier[Gait])

    def process(self, frame: Frame) -> None:
        """Set the speeds, the turn rate, the elevation and the trigger from the keys that are held."""
        if not (self._has_user_input and self._soldier.alive):
            return
        gait = self._soldier[Gait]
        pressed_keys = self._key_press_times
        gait.ahead_mps = 0.0
        if "w" in pressed_keys:
            gait.ahead_mps += RUN_MPS if "left shift" in pressed_keys else WALK_MPS
        if "s" in pressed_keys:
            gait.ahead_mps -= WALK_MPS
        gait.right_mps = 0.0
        if "d" in pressed_keys:
            gait.right_mps += _SIDESTEP_MPS
        if "a" in pressed_keys:
            gait.right_mps -= _SIDESTEP_MPS

        gait.turn_dps = self._compute_rate_dps(frame, "right", gait) - self._compute_rate_dps(frame, "left", gait)
        elevation_dps = self._compute_rate_dps(frame, "up", gait) - self._compute_rate_dps(frame, "down", gait)
        elevation_deg = gait.elevation_deg + elevation_dps * frame.dt / 2
        gait.elevation_deg = max(-_MAX_ELEVATION_DEG, min(elevation_deg, _MAX_ELEVATION_DEG))
        gait.firing = "space" in pressed_keys or self._is_trigger_latched(frame)

    def _is_trigger_latched(self, frame: Frame) -> bool:
        """Return whether the trigger was pressed within `_TRIGGER_LATCH_S`, and the rifle has not fired since."""
        press_time = self._trigger_press_time
        if press_time is None:
            return False
        return self._soldier[Soldier].fired_at < press_time and press_time > frame.now - _TRIGGER_LATCH_S

    def _on_key_down(self, frame: Frame, name: str, gait: Gait) -> None:
        match name:
            case "c" | "z":
                gait.stance = "standing" if gait.stance == _STANCE_BY_KEY[name] else _STANCE_BY_KEY[name]
            case "j":
                gait.jump = True
                gait.stance = "standing"
            case "e":
                gait.aiming = not gait.aiming
            case "space":
                self._trigger_press_time = frame.now
            case "g":
                gait.armed = not gait.armed
            case "r":
                set_damage(frame.world, self._soldier, Damage.NONE)

    def _compute_rate_dps(self, frame: Frame, key: str, gait: Gait) -> float:
        """Return the turn rate for `key`. It ramps up while the key is held, so a tap is a fine adjustment."""
        if key not in self._key_press_times:
            return 0.0
        ramp_fraction = min(1.0, (frame.now - self._key_press_times[key]) / _TURN_RAMP_S)
        return _MIN_TURN_DPS + ramp_fraction**2 * (_AIMING_TURN_DPS if gait.aiming else _TURN_DPS)


class TriggerKeyLayer(Layer[None]):
    """Binds only the trigger key, for a soldier whose pose comes from another source."""

    keys: ClassVar[Mapping[str, str]] = {"space": "Fire"}

    def __init__(self, soldier: Entity) -> None:
        self._soldier = soldier[Soldier]
        self._is_pressed = self._soldier.trigger

    def on_key(self, frame: Frame, name: str, down: bool) -> None:
        """Pull the trigger on a press. `process` releases it."""
        self._is_pressed = down
        if down:
            self._soldier.trigger = True

    def process(self, frame: Frame) -> None:
        """Release the trigger once the key is up and the rifle has fired, so that a short press still fires."""
        is_ready_to_fire = frame.now > self._soldier.fired_at + self._soldier.interval_s
        if not (self._is_pressed or is_ready_to_fire):
            self._soldier.trigger = False


class PushToTalkLayer(Layer[None]):
    """Binds the push-to-talk key of `microphone_sender`."""

    keys: ClassVar[Mapping[str, str]] = {"t": "Talk"}

    def __init__(self, microphone_sender: MicrophoneSender) -> None:
        self._microphone_sender = microphone_sender

    def on_key(self, frame: Frame, name: str, down: bool) -> None:
        """Transmit while the key is held."""
        self._microphone_sender.is_ptt_pressed = down


class SoldierHudData(NamedTuple):
    """The soldier's entity key, its aim point (None without a rifle) and its status line."""

    key: int
    aim_ecef_m: Floats | None
    text: str


class SoldierHudLayer(Layer[SoldierHudData]):
    """Draws a crosshair where the rifle points, and the status of the soldier and the radio."""

    def __init__(self, soldier: Entity) -> None:
        self._soldier = soldier

    def copy(self, frame: Frame) -> SoldierHudData | None:
        """Return the aim point and the status line, or None if the soldier is removed or has no motion yet."""
        entity = self._soldier
        if not entity.alive:
            return None
        soldier = entity[Soldier]
        motion = soldier.motion
        if not motion:
            return None
        state = "killed" if damage_of(entity) == Damage.DESTROYED else soldier.posture.name
        status_parts = [state.capitalize(), f"rifle {soldier.weapon.name.lower()}"]
        radio = entity.get(Radio)
        if radio:
            radio_status = format_frequency(radio.frequency_hz)
            if radio.transmitter == RadioState.ACTIVE:
                radio_status += " sending"
            elif radio.hearing:
                radio_status += " receiving"
            status_parts.append(radio_status)
        muzzle, axis = compute_line_of_fire(motion)
        aim_ecef_m = None if soldier.weapon == WeaponStatus.DROPPED else muzzle + axis * _AIM_POINT_RANGE_M
        return SoldierHudData(entity.key, aim_ecef_m, "  ·  ".join(status_parts))

    def present(self, view: View, copied: SoldierHudData | None) -> None:
        """Draw the status line and the crosshair, in a 3D view of this soldier."""
        if not copied or view.mode == "map" or view.subject != copied.key:
            return
        x, y = view.camera.rect.midbottom
        view.canvas.draw_text(copied.text, (x, y - 18), theme.WHITE, 14, "center", shadow=True)
        if copied.aim_ecef_m is not None:
            (centre,), (is_visible,) = view.camera.project(copied.aim_ecef_m[:, None])
            directions = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
            if is_visible:
                view.canvas.draw_segments(centre + 4 * directions, centre + 12 * directions, theme.DANGER)
