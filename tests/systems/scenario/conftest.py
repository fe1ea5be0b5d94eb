import pytest

from disworld.node import MemoryNetwork, Node
from disworld.systems import Phase
from disworld.systems.exercise import take_part
from disworld.systems.scenario import Scenario, deploy
from support.nodes import EventRecorder


class ScenarioHarness(EventRecorder):
    """An offline node that runs a scenario, and records its events and sent datagrams."""

    phase = Phase.PUBLISH

    def __init__(self, scenario, ground=None):
        super().__init__()
        self.node = Node(transport=MemoryNetwork().transport(), id="1:1")
        self.now = 0.0
        self.sent_datagrams = []
        deploy(self.node, scenario, ground=ground)
        take_part(self.node)
        self.node.add(self)
        self.members = list(self.node.world)
        self.node.step(0)

    def process(self, frame):
        super().process(frame)
        self.sent_datagrams += frame.outbox

    def run(self, seconds, dt=0.5):
        for _ in range(round(seconds / dt)):
            self.now += dt
            self.node.step(self.now)
        return self.node.world.local.columns()


@pytest.fixture
def load_scenario(tmp_path):
    def load_text(text):
        (tmp_path / "forces.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Scenario.load(tmp_path / "forces.toml")

    return load_text


@pytest.fixture
def start_scenario(load_scenario):
    """A function that returns a `ScenarioHarness` for a `Scenario`, or for the text of one."""

    def create_harness(scenario, **options):
        if isinstance(scenario, str):
            scenario = load_scenario(scenario)
        return ScenarioHarness(scenario, **options)

    return create_harness
