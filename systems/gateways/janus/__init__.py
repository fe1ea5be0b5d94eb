"""The gateway to a constructive simulation that uses the Janus link protocol."""

from .gateway import JanusGateway, ToJanus
from .grid import UtmGrid
from .type_mapping import TypeMapping

__all__ = ["JanusGateway", "ToJanus", "TypeMapping", "UtmGrid"]
