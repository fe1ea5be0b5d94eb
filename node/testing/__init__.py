"""Tools for testing another DIS application from Python. The pytest fixture is in `disworld.node.pytest_plugin`."""

from .probe import Probe

__all__ = ["Probe"]
