"""The voice-operated switch (VOX): keys a radio while the microphone's level is above a threshold."""

import numpy as np

from ...components.radio import Radio
from ...protocol.arrays import Array
from ...protocol.audio import FULL_SCALE, NO_SAMPLES

THRESHOLD_DB = -36.0
_PRE_ROLL_S = 0.1
_HANG_TIME_S = 0.6
_WINDOW_S = 0.02


class VoiceSwitch:
    """Transmits on `radio` from `_PRE_ROLL_S` before the level exceeds the threshold until `_HANG_TIME_S` after.

    `threshold_db` is an RMS level relative to full scale. ValueError is raised unless it is from -90 to 0.
    """

    def __init__(self, radio: Radio, threshold_db: float = THRESHOLD_DB) -> None:
        if not -90 <= threshold_db <= 0:
            raise ValueError(f"the voice threshold must be from -90 to 0 dB of full scale, not {threshold_db}")
        self._radio = radio
        self._threshold = FULL_SCALE * 10 ** (threshold_db / 20)
        self._pre_roll = NO_SAMPLES
        self._pending_samples = NO_SAMPLES
        self._hang_s = 0.0

    def process_samples(self, samples: Array) -> None:
        """Key or unkey the radio for the microphone's next `samples`, which must be at the radio's sample rate."""
        radio = self._radio
        self._pending_samples = np.concatenate([self._pending_samples, samples])
        window_size = round(_WINDOW_S * radio.sample_rate_hz)
        pre_roll_size = round(_PRE_ROLL_S * radio.sample_rate_hz)
        while len(self._pending_samples) >= window_size:
            window = self._pending_samples[:window_size]
            self._pending_samples = self._pending_samples[window_size:]
            if window.std() > self._threshold:
                self._hang_s = _HANG_TIME_S
            else:
                self._hang_s -= _WINDOW_S
            self._pre_roll = np.concatenate([self._pre_roll[-pre_roll_size:], window])
            radio.keyed = self._hang_s > 0
            if radio.keyed:
                radio.say(self._pre_roll)
                self._pre_roll = NO_SAMPLES
