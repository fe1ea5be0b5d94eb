"""DIS itself, with no sockets, clocks or esper."""

from .pdus.entity_information import EntityStatePdu, EntityStateUpdatePdu
from .pdus.parameters import (
    ArticulatedPart,
    AttachedPart,
    EntityAssociation,
    EntityTypeChange,
    RawParameter,
    Separation,
    VariableParameter,
    decode_variable_parameters,
    encode_variable_parameters,
)
from .pdus.standard import PduTypes, decode, from_json
from .wire.codec import encode, wire_dtype
from .wire.errors import DecodeError, EncodeError
from .wire.framing import walk
from .wire.header import VERSIONS, Pdu, Unknown, filled
from .wire.identifiers import EntityId, EntityType, SimulationAddress
from .wire.jsonlines import to_json
from .wire.markings import RawMarking, marking_bytes, marking_text

__all__ = [
    "VERSIONS",
    "ArticulatedPart",
    "AttachedPart",
    "DecodeError",
    "EncodeError",
    "EntityAssociation",
    "EntityId",
    "EntityStatePdu",
    "EntityStateUpdatePdu",
    "EntityType",
    "EntityTypeChange",
    "Pdu",
    "PduTypes",
    "RawMarking",
    "RawParameter",
    "Separation",
    "SimulationAddress",
    "Unknown",
    "VariableParameter",
    "decode",
    "decode_variable_parameters",
    "encode",
    "encode_variable_parameters",
    "filled",
    "from_json",
    "marking_bytes",
    "marking_text",
    "to_json",
    "walk",
    "wire_dtype",
]
