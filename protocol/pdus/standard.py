"""The standard's PDU types as a registry, which a node extends with its own."""

from ..wire.framing import STANDARD_PDU_TYPES
from ..wire.header import Pdu
from ..wire.registry import PduRegistry
from . import (
    emissions,
    entity_information,
    entity_management,
    environment,
    iff,
    information_operations,
    live_entity,
    logistics,
    management,
    minefield,
    radio,
    reliable_management,
    warfare,
)

_FAMILY_MODULES = (
    emissions,
    entity_information,
    entity_management,
    environment,
    iff,
    information_operations,
    live_entity,
    logistics,
    management,
    minefield,
    radio,
    reliable_management,
    warfare,
)
STANDARD_PDU_TYPES.update(
    (cls.pdu_type, cls)
    for family in _FAMILY_MODULES
    for cls in vars(family).values()
    if isinstance(cls, type) and issubclass(cls, Pdu) and cls.pdu_type
)


class PduTypes(PduRegistry):
    """A registry of the standard's PDU types and the `extra` classes. Adding a class affects no other registry."""

    def __init__(self, *extra: type[Pdu]) -> None:
        super().__init__(STANDARD_PDU_TYPES.values())
        for cls in extra:
            self.add(cls)


_standard_registry = PduTypes()
decode = _standard_registry.decode
from_json = _standard_registry.from_json
