"""Transmits the microphone on a radio, keyed by push-to-talk (PTT) or by a voice switch.

Voice activation keys the radio from 0.1 s before a word until 0.6 s after it. With push-to-talk, the default input
device is open only during a transmission, and briefly at the start to check that it exists.
"""

from ...components import Frame
from ...components.radio import Radio
from ...systems import System
from ...systems.radio.vox import VoiceSwitch
from .devices import Microphone


class MicrophoneSender(System):
    """Transmits the microphone on `radio` while `is_ptt_pressed`, which any thread may set, is true.

    With a `voice_switch`, the microphone is always open. Without one, it is open only while `is_ptt_pressed` is true.
    """

    def __init__(self, radio: Radio, voice_switch: VoiceSwitch | None = None) -> None:
        self.radio = radio
        self.is_ptt_pressed = False
        self._voice_switch = voice_switch
        self._microphone: Microphone | None = None

    def start(self, frame: Frame) -> None:
        """Open and close the microphone, so that a missing one is an error now and not at the first transmission."""
        Microphone(self.radio.sample_rate_hz).close()

    def process(self, frame: Frame) -> None:
        """Open or close the microphone as required, and pass its samples to the radio or the voice switch."""
        is_ptt_pressed = self.is_ptt_pressed
        should_be_open = is_ptt_pressed or self._voice_switch is not None
        if not self._microphone:
            if not should_be_open:
                return
            self._microphone = Microphone(self.radio.sample_rate_hz)
        samples = self._microphone.read(last=not should_be_open)
        if self._voice_switch and not is_ptt_pressed:
            self._voice_switch.process_samples(samples)
        else:
            self.radio.keyed = True
            self.radio.say(samples)
        if not should_be_open:
            self.close(frame)

    def close(self, frame: Frame) -> None:
        """Close the microphone and unkey the radio, if the microphone is open."""
        if self._microphone:
            self._microphone.close()
            self._microphone = None
            self.radio.keyed = False
