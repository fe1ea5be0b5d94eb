"""The means to declare a layout once, as an annotated class, and have its reader, writer, dtype and JSON derived."""

from .declarations import empty
from .header import Pdu
from .identifiers import (
    NO_ADDRESS,
    NO_ID,
    NO_TYPE,
    ORIGIN,
    ORIGIN_ADDRESS,
    EntityId,
    EntityType,
    Identifier,
    SimulationAddress,
)
from .items import Align, Bits, Count, Flags, Length, Pad, Size, Tag
from .kinds import F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, ZERO, Bytes, Location, Vector2, Vector3
from .markings import Marking
from .marks import Before, Chosen, Items, Labels, Selected, Share, UntilEnd, Versions, When
from .records import Record

__all__ = [
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "NO_ADDRESS",
    "NO_ID",
    "NO_TYPE",
    "ORIGIN",
    "ORIGIN_ADDRESS",
    "U8",
    "U16",
    "U32",
    "U64",
    "ZERO",
    "Align",
    "Before",
    "Bits",
    "Bytes",
    "Chosen",
    "Count",
    "EntityId",
    "EntityType",
    "Flags",
    "Identifier",
    "Items",
    "Labels",
    "Length",
    "Location",
    "Marking",
    "Pad",
    "Pdu",
    "Record",
    "Selected",
    "Share",
    "SimulationAddress",
    "Size",
    "Tag",
    "UntilEnd",
    "Vector2",
    "Vector3",
    "Versions",
    "When",
    "empty",
]
