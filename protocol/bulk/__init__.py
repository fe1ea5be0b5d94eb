"""Batches of datagrams and PDUs, as numpy columns."""

from ..wire.codec import wire_dtype
from .states import EntityStates, entity_states

__all__ = ["EntityStates", "entity_states", "wire_dtype"]
