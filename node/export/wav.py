"""The voice in a capture, as a WAV file: the format of `disworld export FILE OUT.wav`."""

import math
from contextlib import closing
from typing import BinaryIO

from ...protocol import SignalPdu, TransmitterPdu
from ...systems.radio.scanner import Scanner
from ..audio.files import WavWriter
from .source import Source

_TICK_S = 0.05


def write(source: Source, out: BinaryIO) -> int:
    """Mix the voice on every frequency into `out` as WAV, and return the number of transmissions.

    Raises:
        ValueError: The capture has no voice in a supported encoding.
    """
    scanner = Scanner(source.stats, lambda sender, frequency_hz: True)
    last_write_time = -math.inf
    with closing(WavWriter(out)) as wav:
        for batch in source.read_pdus(monotonic=True):
            for time, pdu in source.decode_pdus(batch, TransmitterPdu, SignalPdu):
                if time >= last_write_time + _TICK_S:
                    last_write_time = time
                    wav.write(scanner.pop_due_audio(time))
                if isinstance(pdu, TransmitterPdu | SignalPdu):
                    scanner.handle_pdu(pdu, time)
        wav.write(scanner.pop_due_audio(math.inf))
    if not wav.transmission_count:
        raise ValueError(f"{source.path}: there is no voice in it that can be played")
    return wav.transmission_count
