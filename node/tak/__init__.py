"""Connections to TAK servers and networks through `pytak`, for the CoT feed and the CoT gateway."""

from .client import TakClient
from .connections import Connection
from .url import CotUrl

__all__ = ["Connection", "CotUrl", "TakClient"]
