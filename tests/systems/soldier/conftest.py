import pytest

from disworld.components.soldier import RIFLEMAN, Soldier
from disworld.node import MemoryNetwork, Node
from disworld.protocol import decode
from disworld.systems.exercise import take_part
from disworld.systems.soldier import Skeletons, soldier_systems


class SoldierHarness:
    """A node with one soldier, and an observer node that receives its PDUs."""

    def __init__(self, *components, rate=30, **fields):
        self.network = MemoryNetwork()
        self.rate = rate
        self.tick = 0
        self.node = Node(transport=self.network.transport(), rate=rate, terrain_offset=0)
        self.observer = Node(transport=self.network.transport(), rate=rate, terrain_offset=0)
        self._peer_transport = self.network.transport()
        self.skeletons = self.observer.add(Skeletons())
        self.entity = self.node.spawn(Soldier(), *components, type=RIFLEMAN, **{"lat_deg": 50, "lon_deg": 10} | fields)
        self.soldier = self.entity[Soldier]
        self.postures = []
        for system in soldier_systems():
            self.node.add(system)
        take_part(self.node)

    def run(self, seconds, before_frame=lambda now: None):
        for _ in range(max(1, round(seconds * self.rate))):
            now = self.tick / self.rate
            before_frame(now)
            self.node.step(now)
            self.observer.step(now)
            self.postures.append(self.soldier.posture)
            self.tick += 1
        return self

    @property
    def remote(self):
        return self.observer.world[self.entity.id]

    def take_datagrams(self):
        return self._peer_transport.receive(float("inf")).to_payloads()

    def get_sent_pdus(self, pdu_class):
        return [pdu for datagram in self.take_datagrams() for pdu in decode(datagram) if isinstance(pdu, pdu_class)]


@pytest.fixture(scope="session")
def make_harness():
    return SoldierHarness
