"""The Node and its I/O: clocks, sockets, files, the command line and the window."""

TYPE_CHECKING = False  # importing typing would delay the command's handling of Ctrl-C
if TYPE_CHECKING:
    from .node import Node
    from .transports.capture import CaptureTransport
    from .transports.memory import MemoryNetwork

__all__ = ["CaptureTransport", "MemoryNetwork", "Node"]


def __getattr__(name: str) -> object:
    """Import an exported class on first use, so that `disworld --help` does not load numpy."""
    if name == "Node":
        from .node import Node

        return Node
    if name == "CaptureTransport":
        from .transports.capture import CaptureTransport

        return CaptureTransport
    if name == "MemoryNetwork":
        from .transports.memory import MemoryNetwork

        return MemoryNetwork
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
