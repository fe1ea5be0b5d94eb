"""The gateway from Cursor on Target: `node.add(CotGateway("tcp://127.0.0.1:8087"))`."""

from .gateway import CotGateway

__all__ = ["CotGateway"]
