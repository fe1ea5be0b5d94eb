"""`--damage` in the commands that shoot with a trigger."""

import pytest

from disworld.protocol import EntityStatePdu, FirePdu, decode
from disworld.protocol.capture import read_batches
from support.commands import run_disworld

GUIDED_TABLE = """
harmless_collision_mps = 5
fatal_collision_mps = 30
target = [{ name = "other", types = ["*"], radius_m = 3, mass_kg = 2000 }]
munition = [{ name = "other", types = ["*"], guided = true, speed_mps = 700, range_m = 9000, harm = { other = 1 } }]
"""
TRIGGER_PLUGIN = """
from disworld.components import Controls
from disworld.systems import System

class HoldTrigger(System):
    def process(self, frame):
        for _, (controls,) in frame.world.get_components(Controls):
            controls.trigger = True
"""


@pytest.mark.parametrize("line", ["fly --speed 50 --plugin trigger.py", "soldier --fire"])
def test_a_guided_munition_of_the_table_is_published_as_an_entity(tmp_path, line):
    (tmp_path / "guided.toml").write_text(GUIDED_TABLE)
    (tmp_path / "trigger.py").write_text(TRIGGER_PLUGIN)
    options = ("--damage", "guided.toml", "--offline", "--duration", 0.5, "--record", "shots.pcapng")
    run_disworld(*line.split(), *options, cwd=tmp_path)
    payloads = [payload for batch in read_batches(tmp_path / "shots.pcapng") for payload in batch.to_payloads()]
    pdus = [pdu for payload in payloads for pdu in decode(payload)]
    fire = next(pdu for pdu in pdus if isinstance(pdu, FirePdu))
    assert fire.munition_id in {pdu.entity_id for pdu in pdus if isinstance(pdu, EntityStatePdu)}
