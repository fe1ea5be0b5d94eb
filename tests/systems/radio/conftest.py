import struct

import numpy as np
import pytest

from disworld.components.radio import Heard
from disworld.systems.radio import Airwaves
from support.nodes import NodeHarness, list_frame_times, pack_header


class RadioHarness(NodeHarness):
    """A node that monitors 30 MHz, and radio PDUs for it that are packed without our own codec."""

    def __init__(self):
        super().__init__()
        self.airwaves = self.node.add(Airwaves([30_000_000]))

    @staticmethod
    def pack_transmitter(state=2, hz=30_000_000, number=1, **header_fields):
        return pack_header(25, 104, **header_fields) + struct.pack(">4H8xB43xQ24x", 1, 2, 3, number, state, hz)

    @staticmethod
    def pack_signal(data, encoding=4, rate=8000, number=1, **header_fields):
        body = struct.pack(">4HHHIHH", 1, 2, 3, number, encoding, 0, rate, 8 * len(data), len(data) // 2)
        body += data + bytes(-len(data) % 4)
        return pack_header(26, 12 + len(body), **header_fields) + body

    def receive_audio(self, timed_datagrams, end_s=None):
        """Deliver each datagram at its arrival time, and return the decoded samples."""
        sorted_datagrams = sorted(timed_datagrams, key=lambda pair: pair[0])
        for now in list_frame_times(0, end_s or sorted_datagrams[-1][0] + 1.5, rate=50):
            self.step(
                now,
                *(
                    datagram
                    for arrival_time, datagram in sorted_datagrams
                    if now - 0.02 + 1e-9 < arrival_time <= now + 1e-9
                ),
            )
        return np.concatenate([np.zeros(0, np.int16), *(event.samples for event in self.recorder.get_events(Heard))])


@pytest.fixture(scope="session")
def make_harness():
    return RadioHarness


@pytest.fixture
def harness():
    return RadioHarness()
