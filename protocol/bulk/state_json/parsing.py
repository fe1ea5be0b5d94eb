"""Encodes a line of JSON that has every field of an Entity State."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal

import msgspec

from ... import EntityStatePdu
from ...pdus.parameters import (
    VARIABLE_PARAMETER_SIZE,
    encode_variable_parameters,
)
from ...wire.codec import compile_encoder
from ...wire.codegen import CodeBuilder
from ...wire.field_types import FieldType
from ...wire.header import VERSIONS
from ...wire.records import IDENTIFIER_CACHE_SIZE
from ...wire.typed_json import build_schema
from ..states import ENTITY_STATE_DTYPE, STATE_PDU_TYPE
from .fields import FIELD_TYPES, FIXED_SIZE, LAYOUT, LIST_KEY, PARAMETER_TYPE

_STATUS_VERSION = 7  # earlier versions have padding there
_TEXT_CACHE_SIZE = 1 << 16
_TEXT_FIELDS = [name for name, field_type in FIELD_TYPES.items() if build_schema(field_type).convert]
_COMPUTED_FIELDS = {  # the expressions of the fields that are not in a line
    "family": str(EntityStatePdu.family),
    "length": f"{FIXED_SIZE} + {VARIABLE_PARAMETER_SIZE} * len(state.{LIST_KEY})",
    "variable_parameters_count": f"len(state.{LIST_KEY})",
}
_StateLine: Any = msgspec.defstruct(
    "StateLine",
    [
        ("pdu_type", Literal[STATE_PDU_TYPE]),
        *((name, build_schema(field_type).annotation) for name, field_type in FIELD_TYPES.items()),
        (LIST_KEY, tuple[msgspec.Raw, ...]),
    ],
    tag_field="pdu",
    tag=LAYOUT.name,
    forbid_unknown_fields=True,
)
_LINE_START = f'{{"pdu":"{LAYOUT.name}",'.encode()
_decode_line = msgspec.json.Decoder(_StateLine).decode


def try_encode_state_line(line: bytes) -> bytes | None:
    """Return the PDU of `line` if it is a valid plain Entity State as `dump` prints it, and otherwise None."""
    if not line.startswith(_LINE_START):
        return None
    try:
        state = _decode_line(line)
        if state.status and state.version < _STATUS_VERSION:
            return None
        fixed_part = _compile_packer()(state)
        if not state.variable_parameters:
            return fixed_part
        parameters = [_encode_parameter(bytes(text), state.version) for text in state.variable_parameters]
        return fixed_part + b"".join(parameters)
    except (KeyError, TypeError, ValueError, struct.error, msgspec.MsgspecError, RecursionError):
        return None


@lru_cache(IDENTIFIER_CACHE_SIZE)
def _encode_parameter(text: bytes, version: int) -> bytes:
    decode_text, convert = _build_parameter_decoder()
    return encode_variable_parameters([convert(decode_text(text))], version)


@cache
def _build_parameter_decoder() -> tuple[Callable[[bytes], Any], Callable[[Any], Any]]:
    annotation, convert = build_schema(PARAMETER_TYPE)
    assert convert is not None
    return msgspec.json.Decoder(annotation).decode, convert


def _build_text_encoder(field_type: FieldType) -> Callable[[str], bytes]:
    encode_field = compile_encoder(field_type, LAYOUT.name, VERSIONS[-1])
    convert = build_schema(field_type).convert
    assert convert is not None

    @lru_cache(_TEXT_CACHE_SIZE)
    def encode_text(text: str) -> bytes:
        return encode_field(convert(text))

    return encode_text


@cache
def _compile_packer() -> Callable[[Any], bytes]:
    """Return a function that packs the fixed part of a `_StateLine` with one call to `struct`."""
    builder = CodeBuilder(LAYOUT.name, VERSIONS[-1])
    codes = ">"
    arguments = []
    for name, (dtype, offset, *_) in (ENTITY_STATE_DTYPE.fields or {}).items():
        codes += "x" * (offset - struct.calcsize(codes))
        if name in _TEXT_FIELDS:
            codes += f"{dtype.itemsize}s"
            arguments.append(f"{builder.add_constant(_build_text_encoder(FIELD_TYPES[name]))}(state.{name})")
        elif dtype.shape:
            codes += dtype.base.char * dtype.shape[0]
            arguments += (f"state.{name}[{index}]" for index in range(dtype.shape[0]))
        else:
            codes += {1: "B", 2: "H", 4: "I"}[dtype.itemsize]
            arguments.append(_COMPUTED_FIELDS.get(name, f"state.{name}"))
    builder.emit_line(f"return {builder.add_constant(struct.Struct(codes).pack)}({', '.join(arguments)})")
    return builder.compile_function("state")
