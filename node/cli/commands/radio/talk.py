"""`disworld radio talk`: transmits the microphone, and plays the frequency on the speaker."""

import sys
import threading
from typing import Annotated

from .....systems.radio import Airwaves, radio_systems
from .....systems.radio.vox import VoiceSwitch
from ....audio.listening import RadioAudioPlayer, TransmissionPrinter
from ....audio.talking import MicrophoneSender
from ...command_wrapper import wrap_command
from ...messages import convert_usage_errors, log
from ...options import NodeOptions, make_flag
from ...position import DEFAULT_POSITION, parse_position
from ...session import open_node, run_node
from .options import (
    DelayOption,
    EncodingOption,
    FrequencyOption,
    ModulationOption,
    PositionOption,
    SampleRateOption,
    VoiceThresholdOption,
    build_radio,
    spawn_radio,
)


@wrap_command()
def run_transceiver(
    frequency: FrequencyOption,
    options: NodeOptions,
    voice: Annotated[bool, make_flag("--voice", "Key the radio by speaking, instead of with Enter.")] = False,
    voice_threshold: VoiceThresholdOption = -36.0,
    encoding: EncodingOption = "mulaw",
    sample_rate: SampleRateOption = 8000,
    modulation: ModulationOption = "fm",
    at: PositionOption = DEFAULT_POSITION,
    delay: DelayOption = 0.15,
) -> None:
    """Open the microphone, and talk and listen on one frequency."""
    radio = build_radio(frequency, modulation, encoding, sample_rate)
    position = parse_position(at)
    with convert_usage_errors():
        airwaves = Airwaves((), delay)
        voice_switch = VoiceSwitch(radio, voice_threshold) if voice else None
    sender = MicrophoneSender(radio, voice_switch)
    with open_node(options, transmits=True) as node:
        spawn_radio(node, radio, position)
        for system in (sender, *radio_systems(airwaves), TransmissionPrinter(airwaves), RadioAudioPlayer(airwaves)):
            node.add(system, critical=True)
        if voice:
            log.info("the microphone is open, and keyed by your voice")
        else:
            log.info("press Enter to talk")
            threading.Thread(target=_toggle_ptt_on_enter, args=[sender], daemon=True).start()
        run_node(node, options)


def _toggle_ptt_on_enter(sender: MicrophoneSender) -> None:
    """Toggle push-to-talk for each line of standard input, and release it at the end of input."""
    for _ in sys.stdin:
        sender.is_ptt_pressed = not sender.is_ptt_pressed
        log.info("sending; Enter ends it" if sender.is_ptt_pressed else "listening")
    sender.is_ptt_pressed = False
