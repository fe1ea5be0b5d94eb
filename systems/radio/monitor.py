"""Radio reception: emits a `Heard` event for the audio on each frequency that the node listens to."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from ...components import Frame
from ...components.radio import Heard, RadioId, is_same_channel
from ...protocol import SignalPdu, TransmitterPdu
from ..system import Phase, System
from .frequency_index import FrequencyIndex
from .local_radios import LocalRadioCache
from .scanner import JITTER_DELAY_S, Scanner
from .transmitters import RadioPduSent


class Airwaves(System):
    """Decodes the audio on the frequencies of local radios, and on the `monitored` frequencies (Hz; None is all).

    `delay_s` is the delay of the jitter buffer. ValueError is raised unless it is from 0 to 2 seconds.

    Loss at either end of a transmission is filled for up to four packets, if the timestamps are exact and that end's
    Transmitter PDU has arrived. The last 400 Signal PDUs that precede any Transmitter PDU are held until one gives
    their frequency, or their sender is silent for 6 s.
    """

    phase = Phase.RECEIVE

    def __init__(self, monitored: Iterable[float] | None = (), delay_s: float = JITTER_DELAY_S) -> None:
        if not 0 <= delay_s <= 2:
            raise ValueError(f"the jitter buffer's delay must be from 0 to 2 seconds, not {delay_s}")
        self.monitored = None if monitored is None else list(monitored)
        self._delay_s = delay_s
        self._drained_audio: list[Heard] = []
        self._cache = LocalRadioCache()

    def start(self, frame: Frame) -> None:
        """Create the scanner."""
        self.scanner = Scanner(frame.stats, self._has_listener, self._delay_s)

    def process(self, frame: Frame) -> None:
        """Pass the received and local radio PDUs to the scanner, and emit the audio that is due."""
        pdus: list[TransmitterPdu | SignalPdu] = [*frame.received(TransmitterPdu)]
        for event in frame.events(RadioPduSent):
            pdus.append(event.pdu)
        pdus += frame.received(SignalPdu)
        if not pdus and self.scanner.is_idle(frame.now):
            return

        self._cache.refresh()
        self._frequency_index = FrequencyIndex(self._cache.radios)
        for pdu in pdus:
            self.scanner.handle_pdu(pdu, frame.now)
        events = self._attach_receivers(self.scanner.pop_due_audio(frame.now))
        if events:
            frame.emit_many(Heard, lambda: events)

    def drain_audio(self) -> list[Heard]:
        """Return the audio left in the jitter buffers. Each closing system that calls this gets the same events."""
        self._drained_audio += self._attach_receivers(self.scanner.pop_due_audio(math.inf))
        return self._drained_audio

    def _attach_receivers(self, events: list[Heard]) -> list[Heard]:
        if not events or not self._cache.radios:
            return events
        updated_events = []
        for event in events:
            receivers = self._frequency_index.find_receivers(event.sender, event.frequency_hz)
            updated_events.append(replace(event, receivers=tuple(receivers.values())))
        return updated_events

    def is_monitored(self, frequency_hz: int) -> bool:
        """Return whether `frequency_hz` is on the channel of a `monitored` frequency."""
        return self.monitored is None or any(is_same_channel(monitored, frequency_hz) for monitored in self.monitored)

    def _has_listener(self, sender: RadioId, frequency_hz: int) -> bool:
        return self.is_monitored(frequency_hz) or bool(self._frequency_index.find_receivers(sender, frequency_hz))
