"""`disworld soldier`: the dismounted soldier."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast

from ....components import SpawnFields, validate_fields
from ....components.exercise import DamageTable
from ....components.radio import Radio
from ....components.soldier import RIFLEMAN, RUN_MPS, WALK_MPS, Gait, MotionLink, Soldier, Stance
from ....systems import System
from ....systems.exercise import take_part
from ....systems.radio import Airwaves, radio_systems
from ....systems.radio.vox import VoiceSwitch
from ....systems.soldier import Performance, load_clip, soldier_systems
from ....systems.soldier.retargeting import parse_up_axis
from ...audio.listening import RadioAudioPlayer
from ...audio.talking import MicrophoneSender
from ...window import require_display
from ...window.layers.soldier_controls import GaitKeyLayer, PushToTalkLayer, SoldierHudLayer, TriggerKeyLayer
from ..command_wrapper import wrap_command
from ..console.soldier_log import SoldierLog
from ..messages import UsageError, convert_usage_errors
from ..options import DamageOption, ForceOption, HeadingOption, HeadlessOption, NodeOptions, make_flag, make_option
from ..position import DEFAULT_POSITION, choose_ground, parse_position
from ..session import open_node, run_node
from ..stop_condition import StopCondition
from .radio.options import ModulationOption, VoiceThresholdOption, parse_frequency_hz


@dataclass
class PoseOptions:
    """The options that choose between the built-in gait and a motion-capture file."""

    motion: Annotated[Path | None, make_option("FILE", "A BVH file to take the pose from, in a loop.")] = None
    once: Annotated[bool, make_flag("--once", "End when the file has been played once.")] = False
    up: Annotated[str | None, make_option("x|y|z", "The file's up axis, or with a minus. Default: found from it.")] = (
        None
    )
    zones: Annotated[bool, make_flag("--zones", "Force a walk 4 ft from the file's origin, and a run at 5 ft.")] = False
    walk: Annotated[bool, make_flag("--walk", "Walk ahead at 1.5 m/s; when prone, crawl.")] = False
    run: Annotated[bool, make_flag("--run", "Run ahead at 3 m/s.")] = False
    stance: Annotated[str | None, make_option("STANCE", "standing (the default), kneeling or prone.")] = None
    fire: Annotated[bool, make_flag("--fire", "Hold the trigger.")] = False

    def build_pose_source(self) -> Gait | Performance:
        """Return the component that poses the soldier. Raise UsageError for conflicting options."""

        if self.motion and (self.walk or self.run or self.stance):
            raise UsageError("--walk, --run and --stance order the built-in gait, which --motion replaces")
        if self.motion:
            with convert_usage_errors():
                parse_up_axis(self.up)
            return Performance(load_clip(self.motion, self.up), loop=not self.once)
        if self.once or self.up or self.zones:
            raise UsageError("--once, --up and --zones are for a --motion file")
        if self.stance == "kneeling" and (self.walk or self.run):
            raise UsageError("a soldier who kneels cannot walk or run")
        if self.run:
            speed_mps = RUN_MPS
        elif self.walk:
            speed_mps = WALK_MPS
        else:
            speed_mps = 0.0
        stance = cast(Stance, self.stance or "standing")
        with convert_usage_errors():
            return Gait(speed_mps, stance=stance, firing=self.fire)


@dataclass
class MotionLinkOptions:
    """The options that control which joint angles are sent, and how often."""

    motion_rate: Annotated[float, make_option("1..30", "Motion PDUs a second. Default: 30.")] = 30.0
    joint_threshold: Annotated[float, make_option("DEGREES", "The least change that is sent. Default: 0.5.")] = 0.5
    transmit: Annotated[str, make_option("PARTS", "all (the default), upper, lower, arms or joints, with commas.")] = (
        "all"
    )
    mirror: Annotated[bool, make_flag("--mirror", "Send only the left side, which receivers reflect.")] = False

    def build_motion_link(self) -> MotionLink:
        """Return the component for these options. Raise UsageError for an invalid value."""

        with convert_usage_errors():
            return MotionLink(self.motion_rate, self.joint_threshold, tuple(self.transmit.split(",")), self.mirror)


@dataclass
class RadioOptions:
    """The options of the soldier's radio and microphone."""

    frequency: Annotated[str | None, make_option("HZ", "Carry a radio, and play what it receives. Such as 30MHz.")] = (
        None
    )
    microphone: Annotated[str | None, make_option("key|voice", "Open the microphone, keyed by T or by speaking.")] = (
        None
    )
    voice_threshold: VoiceThresholdOption = -36.0
    modulation: ModulationOption = "fm"

    def build_radio(self, *, has_window: bool) -> tuple[list[Radio], list[System]]:
        """Return the radio component and its systems, or two empty lists without `--frequency`."""

        if self.microphone not in (None, "voice", "key") or (self.microphone and not self.frequency):
            raise UsageError("--microphone must be key or voice, and needs a --frequency")
        if self.microphone == "key" and not has_window:
            raise UsageError("--microphone key needs the window for its key; with none, use --microphone voice")
        if not self.frequency:
            return [], []
        with convert_usage_errors():
            radio = Radio(parse_frequency_hz(self.frequency), modulation=self.modulation)
            voice_switch = VoiceSwitch(radio, self.voice_threshold) if self.microphone == "voice" else None
        systems: list[System] = []
        if self.microphone:
            microphone_sender = MicrophoneSender(radio, voice_switch)
            systems += [microphone_sender, PushToTalkLayer(microphone_sender)]
        airwaves = Airwaves()
        systems += [*radio_systems(airwaves), RadioAudioPlayer(airwaves)]
        return [radio], systems


@wrap_command()
def run_soldier(
    pose_options: PoseOptions,
    link_options: MotionLinkOptions,
    radio_options: RadioOptions,
    options: NodeOptions,
    at: Annotated[
        str, make_option("LAT,LON[,ALT]", f"Degrees, and the height of the ground. Default: {DEFAULT_POSITION}.")
    ] = DEFAULT_POSITION,
    heading: HeadingOption = 0.0,
    marking: Annotated[str, make_option("TEXT", "Up to 11 characters. Default: SOLDIER.")] = "SOLDIER",
    type: Annotated[
        str | None, make_option("TYPE", "Seven numbers, or a SISO name. Default: a US Army rifleman.")
    ] = None,
    force: ForceOption = "friendly",
    algorithm: Annotated[int | None, make_option("1..9", "Dead reckoning. Default: 2, or 1 at rest.")] = None,
    damage: DamageOption = None,
    headless: HeadlessOption = False,
) -> None:
    """Be a dismounted soldier, moved by the keyboard or by a motion-capture file."""
    position = parse_position(at)
    has_window = not (headless or options.load_settings().offline)
    fields = SpawnFields(
        marking=marking,
        type=type or RIFLEMAN,
        force=force,
        algorithm=algorithm,
        lat_deg=position.lat_deg,
        lon_deg=position.lon_deg,
        alt_m=position.alt_m or 0.0,
        heading_deg=heading,
    )
    with convert_usage_errors():
        validate_fields(fields)
    motion_link = link_options.build_motion_link()
    radios, voice_systems = radio_options.build_radio(has_window=has_window)
    pose_source = pose_options.build_pose_source()
    damage_table = DamageTable.load(damage) if damage else None
    if has_window:
        require_display()
    if pose_options.once and options.duration is None and not isinstance(pose_source, Gait):
        options.duration = pose_source.clip.duration_s + 3600  # --offline requires a duration; the clip ends first
    with open_node(options, transmits=True) as node:
        ground, fields["alt_m"] = choose_ground(node.settings, position, is_airborne=False)
        entity = node.spawn(
            Soldier(zones=pose_options.zones, trigger=pose_options.fire), pose_source, motion_link, *radios, **fields
        )
        for system in (*soldier_systems(ground), *voice_systems):
            node.add(system, critical=True)
        take_part(node, table=damage_table, ground=ground)
        if has_window:
            key_layer = GaitKeyLayer(entity) if isinstance(pose_source, Gait) else TriggerKeyLayer(entity)
            node.add(key_layer, critical=True)
            node.add(SoldierHudLayer(entity), critical=True)
        else:
            node.add(SoldierLog(entity), critical=True)
        if not isinstance(pose_source, Gait):
            node.add(StopCondition(node, lambda: pose_source.finished), critical=True)
        run_node(node, options, window=has_window, piloted=entity)
