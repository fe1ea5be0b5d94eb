"""The PDU types of a command that runs no node."""

from collections.abc import Iterable

from ..protocol import PduTypes


def load_pdu_types(specs: Iterable[str] | None) -> PduTypes:
    """Return the standard PDU types and those of the plug-ins in `specs`."""
    if not specs:
        return PduTypes()
    from .plugins import find_plugins  # it imports the systems, which would lengthen every start

    return PduTypes(*find_plugins(specs).pdu_types)
