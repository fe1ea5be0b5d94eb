"""Loads every kernel that a node can need, so that none is compiled during a run.

A node's sockets are open while it compiles, and its duration counts from the end of that. Its first frame reads the
datagrams that the sockets have buffered. On Linux, a recording has their true arrival times.
"""

from importlib import import_module

from ..components.compiler import load_kernels
from .signals import signal_guard

KERNEL_PACKAGES = ("systems", "systems.exercise", "systems.gateways.interpolation", "systems.scenario")
"""Importing these declares every kernel, which a test checks."""


def load_node_kernels(*, require_cache: bool = False) -> None:
    """Load the kernels of all built-in systems, as `load_kernels` does. Ctrl-C and SIGTERM interrupt a compilation."""
    for name in KERNEL_PACKAGES:
        import_module(f"disworld.{name}")
    signal_guard.acquire()
    try:
        load_kernels(require_cache=require_cache)
    finally:
        signal_guard.release()
