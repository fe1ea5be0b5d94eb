"""The pytest plug-in with the `dis_probe` fixture. Every pytest run loads it, so it imports only pytest."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .testing import Probe


@pytest.fixture
def dis_probe_settings() -> dict[str, Any]:
    """Return the keywords of the `Probe` in `dis_probe`. Override this fixture to set `listen`, `to` and others."""
    return {}


@pytest.fixture
def dis_probe(dis_probe_settings: dict[str, Any]) -> Iterator["Probe"]:
    """Yield a `disworld.node.testing.Probe`, which buffers DIS traffic from the start of the test to its end."""
    from .testing import Probe

    with Probe(**dis_probe_settings) as probe:
        yield probe
