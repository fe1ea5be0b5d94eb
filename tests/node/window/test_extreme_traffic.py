"""Valid PDUs with extreme values must not make any view or tool fail."""

import logging
import math
from itertools import cycle
from unittest.mock import patch

from disworld.components import Transport
from disworld.node import Node
from disworld.node.window.drawing.units import COORDINATE_FORMATS
from disworld.node.window.layers.soldier_renderer import SoldierLayer
from disworld.protocol import (
    CommentPdu,
    DetonationPdu,
    EntityId,
    EntityStatePdu,
    EntityType,
    FirePdu,
    VariableDatum,
    encode,
)
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.spatial import geodetic_to_ecef
from support.display import open_window_harness

GROUND_ECEF_M = tuple(geodetic_to_ecef(40, -84, 10).tolist())
LOCATIONS_ECEF_M = [
    GROUND_ECEF_M,
    (0, 0, 0),
    (1e-300, 0, 0),
    (0, 0, -6_356_752.3),
    (-6_378_137, 0, 0),
    (9e8, -9e8, 9e8),
    (1e11, 0, 0),
    (1e30, 1e30, 0),
    (1e308, -1e308, 1e308),
    (math.nan, 0, math.inf),
]
TYPES = [
    (255,) * 7,
    (1, 2, 225, 1, 0, 0, 0),
    (3, 1, 225, 1, 0, 0, 0),
    (4, 1, 0, 255, 255, 255, 255),
    (5, 1, 0, 1, 0, 0, 0),
]
TEXT = "\x1b[2J\n\t\x7f"


class QueueTransport(Transport):
    def __init__(self):
        super().__init__()
        self.pdus = []

    def collect(self, now):
        yield Datagrams.from_payloads(list(map(encode, self.pdus)), now)
        self.pdus = []


def build_pdus():
    for number, (location_ecef_m, fields) in enumerate(zip(LOCATIONS_ECEF_M, cycle(TYPES)), 1):
        entity_id = EntityId(7, 7, number)
        entity_type = EntityType(*fields)
        velocity_mps = (3e38, -3e38, 0) if number == 2 else (0, 0, 0)
        yield EntityStatePdu(
            entity_id=entity_id,
            force=255 if number == 1 else 1,
            entity_type=entity_type,
            marking=TEXT,
            location_ecef_m=location_ecef_m,
            velocity_mps=velocity_mps,
            appearance=0xFFFFFFFF & ~(1 << 23) if number % 2 else 0,
        )
        yield FirePdu(firing_id=entity_id, location_ecef_m=location_ecef_m, velocity_ecef_mps=velocity_mps)
        yield DetonationPdu(target_id=entity_id, location_ecef_m=location_ecef_m, result=number)
    yield EntityStatePdu(entity_id=EntityId(7, 7, 99), location_ecef_m=GROUND_ECEF_M)
    yield CommentPdu(variable_datums=[VariableDatum(value=(TEXT + "\0\U0001f600").encode())])


def test_every_view_draws_extreme_entities(caplog):
    transport = QueueTransport()
    node = Node(transport=transport)
    node.add(SoldierLayer())
    with open_window_harness(node, size=(320, 180)) as harness:
        window = harness.window
        view_state = harness.view_state
        view_state.toggles |= {"reckoning", "network"}
        transport.pdus = list(build_pdus())
        harness.draw()
        harness.draw(0.3)
        assert len(window.scene) >= 6  # the receiver discards locations that are too far away
        for index, key in enumerate(window.scene.key.tolist()):
            view_state.coordinates = COORDINATE_FORMATS[index % len(COORDINATE_FORMATS)]
            view_state.set_mode("map")
            view_state.select_and_follow(key)
            harness.draw()
            view_state.ruler.is_active = True
            window.handle_click(view_state.chart.uncovered_rect.center)
            window.handle_click(view_state.chart.rect.move(30, 30).center)
            harness.draw()
            for mode in ("cockpit", "chase", "free"):
                view_state.set_mode(mode)
                harness.draw()
                assert window.view.mode == mode
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_only_the_latest_shots_of_a_flood_are_decoded():
    transport = QueueTransport()
    node = Node(transport=transport)
    with open_window_harness(node, size=(320, 180)) as harness:
        transport.pdus = [FirePdu(location_ecef_m=(7e6, 0, number)) for number in range(1000)]
        pdu_types = type(node.frame.pdu_types)
        harness.window.workers.close()  # the analysis decodes every shot, in its own thread
        with patch.object(pdu_types, "decode_many", autospec=True, side_effect=pdu_types.decode_many) as decode_many:
            harness.draw()
        assert harness.window.scene.effects.shots["start_ecef_m"][:, 2].tolist() == list(range(936, 1000))
        assert [len(call.args[1]) for call in decode_many.call_args_list] == [64]
