"""A fake `sounddevice` for commands. It records the raw samples of $FAKE_MICROPHONE_FILE, or else has no device."""

import os
import threading
from pathlib import Path

_BLOCK_S = 0.02


class PortAudioError(Exception):
    pass


def query_devices(kind):
    raise PortAudioError("Error querying device -1")


class RawInputStream:
    def __init__(self, samplerate, *, channels, dtype, callback):
        if "FAKE_MICROPHONE_FILE" not in os.environ:
            raise PortAudioError("Error querying device -1")
        self._frame_count = round(samplerate * _BLOCK_S)
        self._callback = callback
        self._closed = threading.Event()

    def start(self):
        threading.Thread(target=self._deliver_blocks, daemon=True).start()

    def close(self):
        self._closed.set()

    def _deliver_blocks(self):
        with Path(os.environ["FAKE_MICROPHONE_FILE"]).open("rb") as file:
            while not self._closed.wait(_BLOCK_S):
                block = file.read(2 * self._frame_count)
                self._callback(block, len(block) // 2, None, None)
