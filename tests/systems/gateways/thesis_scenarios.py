"""Runs the thesis's scenarios through the gateway and the example client, and measures what a receiver gets."""

import math
from typing import NamedTuple

import numpy as np

from disworld.components import State
from disworld.node import MemoryNetwork, Node
from disworld.node.gateways.janus.example_client import ExampleJanusClient
from disworld.node.gateways.janus.example_simulation import ExampleSimulation
from disworld.protocol import ArticulatedPart
from disworld.systems import System
from disworld.systems.gateways.janus import JanusGateway, UtmGrid
from disworld.systems.terrain import terrain_of

WARMUP_S = 5.5  # excluded from the PDU rate, since every entity's first Entity State is sent in it


class TurretSweeper(System):
    """The link carries no turret, so this sweeps that of each land platform over 90° and back every 18 s."""

    sweep_index = None

    def process(self, frame):
        local = frame.world.local
        sweep_index = int(frame.now // 9)
        if len(local) and sweep_index != self.sweep_index:
            self.sweep_index = sweep_index
            rate = math.radians(10) * (-1) ** sweep_index
            parts = [ArticulatedPart(0, 0, 4107, rate * (frame.now % 9 - 4.5)), ArticulatedPart(0, 0, 4108, rate)]
            for entity in local.columns((local.columns().type[:2] == 1).all(axis=0).nonzero()[0]).entities:
                entity[State].set(parts=parts)


class ScenarioResult(NamedTuple):
    entity_count: int
    pdus_per_entity_s: float  # Entity State only, guided rounds' included
    max_clearance_m: float  # of a ground entity over or under the terrain, as the receiver dead-reckons it
    shot_count: int


def run_scenario(scenario, *, seconds=300, rate=30, moving=True, turrets=False, threshold=3, terrain=()):
    network = MemoryNetwork()
    simulation = ExampleSimulation(scenario, moving=moving)
    monitor = network.transport()
    receiver = Node(transport=network.transport())
    with Node(transport=network.transport(), position_threshold=threshold, rate=rate, terrain=list(terrain)) as node:
        ground = terrain_of(node.settings)
        gateway = JanusGateway(UtmGrid("10N"), ground, port=0)
        systems = [*gateway.systems, ExampleJanusClient(simulation, gateway.open_listener().address)]
        if turrets:
            systems.append(TurretSweeper())
        for system in systems:
            node.add(system)
        max_clearance_m = 0.0
        for tick in range(round((WARMUP_S + seconds) * rate) + 1):
            node.step(tick / rate)
            receiver.step(tick / rate)
            if not ground.is_flat:
                columns = receiver.world.columns()
                is_ground_entity = (columns.type[0] != 2) & (columns.type[1] == 1)
                clearance_m = (columns.alt_m - ground(columns.lat_deg, columns.lon_deg))[is_ground_entity]
                max_clearance_m = max(max_clearance_m, np.abs(clearance_m).max(initial=0))
        assert not node.stats()["rejected"]
        monitor.receive(WARMUP_S)
        pdu_types = [datagram[2] for datagram in monitor.receive(math.inf).to_payloads()]
    return ScenarioResult(
        len(simulation.units), pdu_types.count(1) / seconds / len(simulation.units), max_clearance_m, pdu_types.count(2)
    )
