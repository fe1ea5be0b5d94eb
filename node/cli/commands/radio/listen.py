"""`disworld radio listen`: plays one frequency on the speaker, or writes it to a WAV file."""

from contextlib import ExitStack, closing
from io import BufferedWriter
from pathlib import Path
from typing import Annotated

from .....systems.radio import Airwaves, radio_systems
from ....audio.files import WAV_HEADER_BYTES
from ....audio.listening import RadioAudioPlayer, TransmissionPrinter, WavRecorder
from ....output_files import check_overwrite, create_output_file
from ....transports.capture import CaptureTransport
from ...command_wrapper import wrap_command
from ...messages import UsageError, convert_usage_errors, log
from ...options import NodeOptions, make_option
from ...position import parse_position
from ...session import open_node, run_node
from .options import DelayOption, FrequencyOption, ModulationOption, build_radio, spawn_radio


@wrap_command()
def monitor_frequency(
    frequency: FrequencyOption,
    options: NodeOptions,
    wav: Annotated[Path | None, make_option("FILE", "Write the voice to a WAV file, instead of playing it.")] = None,
    source: Annotated[
        Path | None, make_option("FILE", "Read a capture instead of the network; needs --wav.", "--from")
    ] = None,
    at: Annotated[
        str | None, make_option("LAT,LON[,ALT]", "Simulate a radio there, which sends Receiver PDUs.")
    ] = None,
    modulation: ModulationOption = "fm",
    delay: DelayOption = 0.15,
) -> None:
    """Play or record one frequency, and print a line for each transmission."""
    radio = build_radio(frequency, modulation)
    position = None if at is None else parse_position(at)
    if source and not wav:
        raise UsageError("--from reads a capture faster than speech, so it needs --wav; to play one, use `replay`")
    with convert_usage_errors():
        airwaves = Airwaves([radio.frequency_hz], delay)
    if wav:
        check_overwrite(wav, overwrite=options.overwrite)
    with ExitStack() as stack:
        transport = stack.enter_context(closing(CaptureTransport(source))) if source else None
        file_stack = stack.enter_context(ExitStack())  # exits after the node, which writes as it closes
        node = stack.enter_context(open_node(options, transmits=position is not None, transport=transport))
        recorder = None
        if wav:
            file = create_output_file(wav, overwrite=options.overwrite, header_bytes=WAV_HEADER_BYTES)
            # Without a buffer, a short write would raise no error.
            recorder = WavRecorder(airwaves, file_stack.enter_context(BufferedWriter(file)))
        if position:
            spawn_radio(node, radio, position)
        for system in (*radio_systems(airwaves), TransmissionPrinter(airwaves), recorder or RadioAudioPlayer(airwaves)):
            node.add(system, critical=True)
        run_node(node, options)
    if recorder:
        writer = recorder.wav_writer
        log.info("%s: transmissions: %d, in %.2f s", wav, writer.transmission_count, writer.duration_s)
