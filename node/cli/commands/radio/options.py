"""The options of the commands that have a radio, and the radio entity that they describe."""

import re
from typing import Annotated

from .....components.radio import Radio
from .....protocol.audio import Encoding
from ....node import Node
from ...messages import UsageError, convert_usage_errors
from ...options import make_option
from ...position import DEFAULT_POSITION, Position, choose_ground

_HZ_BY_PREFIX = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}

FrequencyOption = Annotated[str, make_option("HZ", "Such as 30000000, 30e6 or 30MHz.")]
PositionOption = Annotated[str, make_option("LAT,LON[,ALT]", f"The radio's position. Default: {DEFAULT_POSITION}.")]
EncodingOption = Annotated[str, make_option("NAME", "mulaw (the default), pcm8, pcm16-be or pcm16-le.")]
ModulationOption = Annotated[str, make_option("NAME", "fm (the default) or am, as Transmitter PDUs announce it.")]
SampleRateOption = Annotated[int, make_option("HZ", "Of what is sent. Default: 8000.")]
VoiceThresholdOption = Annotated[
    float, make_option("DB", "The level that keys the radio, below full scale. Default: -36.")
]
DelayOption = Annotated[
    float, make_option("SECONDS", "How long the jitter buffer waits for a late packet. Default: 0.15.")
]


def parse_frequency_hz(text: str) -> float:
    """Parse the value of `--frequency` into hertz. Raise UsageError if it is invalid, or seems to lack its "MHz"."""
    match = re.fullmatch(r"\s*(\d[\d_]*\.?\d*(?:e\+?\d+)?)\s*([kmg]?)(?:hz)?\s*", text, re.IGNORECASE | re.ASCII)
    if not match:
        raise UsageError(f"--frequency must be hertz, such as 30000000, 30e6 or 30MHz, not {text!r}")
    number, prefix = match.groups()
    frequency_hz = float(number.replace("_", "")) * _HZ_BY_PREFIX[prefix.lower()]
    if frequency_hz < 1e4 and not frequency_hz.is_integer() and not prefix:
        raise UsageError(f"--frequency is in hertz; for megahertz, write {number}MHz")
    return frequency_hz


def build_radio(frequency: str, modulation: str, encoding: str = "mulaw", sample_rate_hz: int = 8000) -> Radio:
    """Return the radio for these option values. Raise UsageError if one is invalid."""
    with convert_usage_errors():
        return Radio(
            parse_frequency_hz(frequency),
            encoding=Encoding.from_name(encoding),
            sample_rate_hz=sample_rate_hz,
            modulation=modulation,
        )


def spawn_radio(node: Node, radio: Radio, position: Position) -> None:
    """Spawn a stationary entity that carries `radio`. Raise UsageError if `position` is out of range."""
    _, alt_m = choose_ground(node.settings, position, is_airborne=False)
    with convert_usage_errors():
        node.spawn(
            radio, type=radio.type, marking="RADIO", lat_deg=position.lat_deg, lon_deg=position.lon_deg, alt_m=alt_m
        )
