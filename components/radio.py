"""The radio components of an entity, and the event that carries received audio."""

from collections import deque
from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike

from ..protocol import EntityId, EntityType
from ..protocol.arrays import Array
from ..protocol.audio import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ, NO_SAMPLES, Encoding, Resampler, to_samples
from .entities.handles import Vector

VOICE_RADIO = EntityType(7, 1, 225, 1)
MAX_FREQUENCY_HZ = 10**13
MAX_FREQUENCY_OFFSET_HZ = 1000

_RELATIVE_FREQUENCY_TOLERANCE = 2e-5


class RadioState(IntEnum):
    """The state of a transmitter or a receiver. `ACTIVE` means transmitting, or receiving."""

    OFF = 0
    IDLE = 1
    ACTIVE = 2


class Modulation(StrEnum):
    """The modulation that a radio announces in its Transmitter PDUs. It does not limit what the radio receives.

    The radio system is generic (1), with major modulation 3 and detail 1 for FM, or 1 and 2 for AM.
    """

    FM = "fm"
    AM = "am"

    @classmethod
    def parse(cls, name: str) -> "Modulation":
        """Return the modulation called `name`, in either case. Raise ValueError if there is none."""
        try:
            return cls(str(name).lower())
        except ValueError:
            raise ValueError(f"modulation must be one of {', '.join(cls)}, not {name!r}") from None


class RadioId(NamedTuple):
    """Identifies a radio by its exercise, its entity's id and its number on that entity."""

    exercise: int
    entity: EntityId
    number: int

    def __str__(self) -> str:
        return f"radio {self.number} of {self.entity}"


def is_same_channel(frequency_hz: float, other_hz: float) -> bool:
    """Return whether two frequencies match, within a tolerance for rounding that excludes the adjacent channel."""
    return abs(frequency_hz - other_hz) <= min(frequency_hz * _RELATIVE_FREQUENCY_TOLERANCE, MAX_FREQUENCY_OFFSET_HZ)


class Radio(Struct, eq=False):
    """A half-duplex transceiver on one frequency: it does not receive while it transmits.

    The settings, from `frequency_hz` to `modulation`, can be changed at any time. The radio systems write `transmitter`
    and `receiver`, each of which is `OFF`, `IDLE` or `ACTIVE`, and `hearing`, the transmitter that is being received.
    """

    frequency_hz: float
    on: bool = True
    keyed: bool = False  # keeps it transmitting while it waits for more to `say`
    encoding: Encoding = Encoding.MULAW
    sample_rate_hz: int = 8000
    bandwidth_hz: float = 25_000.0
    power_dbm: float = 37.0
    type: EntityType = VOICE_RADIO
    antenna_on_entity_m: Vector = (0.0, 0.0, 0.0)
    modulation: Modulation | str = Modulation.FM

    transmitter: RadioState = RadioState.OFF
    receiver: RadioState = RadioState.OFF
    hearing: RadioId | None = None
    unsent: deque[Array] = field(default_factory=deque)

    def __post_init__(self) -> None:
        for name, minimum, maximum in (
            ("frequency_hz", 1, MAX_FREQUENCY_HZ),
            ("sample_rate_hz", MIN_SAMPLE_RATE_HZ, MAX_SAMPLE_RATE_HZ),
        ):
            value = getattr(self, name)
            if not minimum <= value <= maximum:
                raise ValueError(f"{name} must be from {minimum} to {maximum:,}, not {value}")
            setattr(self, name, round(value))
        if isinstance(self.encoding, str):
            self.encoding = Encoding.from_name(self.encoding)
        else:
            self.encoding = Encoding(self.encoding)
        self.modulation = Modulation.parse(self.modulation)

    @property
    def talking(self) -> bool:
        """Whether the radio is transmitting or has queued samples."""
        return self.on and (bool(self.unsent) or self.keyed or self.transmitter == RadioState.ACTIVE)

    def say(self, sound: ArrayLike, rate_hz: int | None = None) -> None:
        """Queue `sound`, as 16-bit integers or floats from -1 to 1, for transmission in real time.

        `rate_hz` is its sample rate, by default the radio's. Raises ValueError if that is below `MIN_SAMPLE_RATE_HZ`.
        """
        if rate_hz is not None and rate_hz < MIN_SAMPLE_RATE_HZ:
            raise ValueError(f"the sample rate must be {MIN_SAMPLE_RATE_HZ} Hz or more, not {rate_hz}")
        resample = Resampler(rate_hz or self.sample_rate_hz, self.sample_rate_hz)
        samples = resample(to_samples(sound), last=True)
        if len(samples):
            self.unsent.append(samples)

    def dequeue_samples(self, count: int) -> Array:
        """Remove and return the next `count` queued samples.

        If fewer are queued, return those, unless the radio is `keyed`: then they stay queued and none is returned.
        """
        chunks = [NO_SAMPLES]
        remaining_count = count
        while remaining_count and self.unsent:
            chunk = self.unsent.popleft()
            if len(chunk) > remaining_count:
                self.unsent.appendleft(chunk[remaining_count:])
            chunks.append(chunk[:remaining_count])
            remaining_count -= len(chunks[-1])
        if remaining_count and self.keyed:
            self.unsent.extend(chunks[1:])
            return NO_SAMPLES
        return np.concatenate(chunks)

    def can_receive(self, frequency_hz: float) -> bool:
        """Return whether the radio is on, is not transmitting, and is tuned to `frequency_hz`."""
        return self.on and self.transmitter != RadioState.ACTIVE and is_same_channel(self.frequency_hz, frequency_hz)


class Radios(list[Radio]):
    """The component of an entity with several radios. They are numbered from 1, or from 2 if it also has a `Radio`."""


class Heard(Struct, frozen=True):
    """Event: the next chunk of a transmission, in order and contiguous with the previous one. Lost audio is silence."""

    sender: RadioId
    frequency_hz: int
    samples: Array
    rate_hz: int
    time: float
    """When its first sample was due, on the node's clock."""
    last: bool
    receivers: tuple[Radio, ...] = ()
    """The local radios that receive it."""
