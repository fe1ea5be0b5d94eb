"""`disworld radio send`: transmits a sound file. No other command imports soundfile."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .....systems.radio import radio_systems
from ....audio.reading import open_sound
from ....audio.sending import StreamSender
from ...command_wrapper import wrap_command
from ...messages import log
from ...options import NodeOptions
from ...position import DEFAULT_POSITION, parse_position
from ...session import open_node, run_node
from ...stop_condition import StopCondition
from .options import (
    EncodingOption,
    FrequencyOption,
    ModulationOption,
    PositionOption,
    SampleRateOption,
    build_radio,
    spawn_radio,
)


@wrap_command()
def send_sound_file(
    wav: Annotated[Path, Argument(metavar="WAV", help="A sound file, of any rate and any number of channels.")],
    frequency: FrequencyOption,
    options: NodeOptions,
    encoding: EncodingOption = "mulaw",
    sample_rate: SampleRateOption = 8000,
    modulation: ModulationOption = "fm",
    at: PositionOption = DEFAULT_POSITION,
) -> None:
    """Transmit a sound file, at the pace of speech."""
    radio = build_radio(frequency, modulation, encoding, sample_rate)
    position = parse_position(at)
    with open_sound(wav) as sound:
        sender = StreamSender(radio, sound.blocks, sound.rate_hz)
        if options.duration is None:
            options.duration = sound.duration_s + 60  # --offline requires a duration; the sound ends first
        with open_node(options, transmits=True) as node:
            spawn_radio(node, radio, position)
            for system in (sender, *radio_systems(), StopCondition(node, sender.is_finished)):
                node.add(system, critical=True)
            log.info("sending %.2f s of %s on %s Hz", sound.duration_s, wav, f"{radio.frequency_hz:,}")
            run_node(node, options)
