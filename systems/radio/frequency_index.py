"""An index of a node's radios by frequency, which finds a transmitter's receivers by binary search."""

from bisect import bisect_left, bisect_right

from ...components.radio import MAX_FREQUENCY_OFFSET_HZ, Radio, RadioId
from .local_radios import LocalRadio


class FrequencyIndex:
    """An index of `radios`. It is valid until one of them is retuned."""

    def __init__(self, radios: list[LocalRadio]) -> None:
        self._sorted = sorted(radios, key=lambda entry: entry.radio.frequency_hz)
        self._frequencies_hz = [entry.radio.frequency_hz for entry in self._sorted]

    def find_receivers(self, sender: RadioId, frequency_hz: int) -> dict[RadioId, Radio]:
        """Return the local radios, other than `sender` and in its exercise, that can receive `frequency_hz` now."""
        start = bisect_left(self._frequencies_hz, frequency_hz - MAX_FREQUENCY_OFFSET_HZ)
        end = bisect_right(self._frequencies_hz, frequency_hz + MAX_FREQUENCY_OFFSET_HZ, start)
        return {
            radio_id: radio
            for radio_id, _, radio in self._sorted[start:end]
            if radio.can_receive(frequency_hz) and radio_id != sender and radio_id.exercise == sender.exercise
        }
