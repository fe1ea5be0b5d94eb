import pytest

from support.prerequisites import require_module

from .hills import write_hills
from .janus_harness import JanusHarness


@pytest.fixture(scope="session")
def hills(tmp_path_factory):
    require_module("rasterio")
    return write_hills(tmp_path_factory.mktemp("terrain") / "hills.tif")


@pytest.fixture
def make_harness():
    """A factory of `JanusHarness` objects, which are closed after the test."""
    harnesses = []

    def create_harness(**settings):
        harness = JanusHarness(**settings)
        harnesses.append(harness)
        return harness

    yield create_harness
    for harness in harnesses:
        harness.close()


@pytest.fixture
def harness(make_harness):
    return make_harness()
