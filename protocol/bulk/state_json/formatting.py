"""Formats a batch of Entity States as JSON, by filling cached templates from numpy columns."""

from binascii import hexlify
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from operator import mod
from typing import Any

import msgspec
import numpy as np
import orjson

from ... import decode
from ...arrays import Array
from ...pdus.parameters import VARIABLE_PARAMETER_SIZE, decode_variable_parameters
from ...wire.field_types import VectorType
from ...wire.jsonlines import encode_json, to_json_fields
from ...wire.markings import ASCII_CHARSET
from ...wire.records import IDENTIFIER_CACHE_SIZE
from ..datagrams import Datagrams, as_bytes, select_records
from ..splitting import is_single_pdu, read_pdu_type_numbers
from ..states import ENTITY_STATE_DTYPE, MAX_MAGNITUDE, STATE_PDU_TYPE
from .fields import FIELD_TYPES, FIXED_SIZE, LIST_KEY, PARAMETER_TYPE

_VECTOR_FIELDS = [name for name, field_type in FIELD_TYPES.items() if isinstance(field_type, VectorType)]
_FORMATS = dict.fromkeys(_VECTOR_FIELDS, b"[%b]") | {
    "timestamp": b"%d",
    "entity_id": b'"%d:%d:%d"',
    "dr_parameters": b'"%b"',
    "marking": b'"%b"',
}
_PLACEHOLDERS = {name: _FORMATS[name] for name in FIELD_TYPES if name in _FORMATS}  # in the order of a line
_MARKING_DTYPE = np.dtype(
    {"names": ["charset", "text", "characters"], "formats": ["u1", "S11", ("u1", 11)], "offsets": [0, 1, 1]}
)
_IS_PLAIN_BYTE = np.array([0x20 <= byte < 0x7F and byte not in b'"\\' for byte in range(256)])


def format_state_lines(datagrams: Datagrams) -> list[bytes | None]:
    """Return the JSON of each datagram that is one plain Entity State, with no newline, and None for the others."""
    lines: list[bytes | None] = [None] * datagrams.size
    rows = (is_single_pdu(datagrams) & (read_pdu_type_numbers(datagrams) == STATE_PDU_TYPE)).nonzero()[0]
    records = datagrams.select(rows).read_records(ENTITY_STATE_DTYPE)
    is_plain = _match_plain_states(records)
    if is_plain.any():
        rows = rows[is_plain]
        formatted = _format_states(select_records(records, is_plain), datagrams.select(rows))
        for row, line in zip(rows.tolist(), formatted, strict=True):
            lines[row] = line
    return lines


def _match_plain_states(records: Array) -> Array:
    """Return a mask of the Entity States that have the right length, and no value with a special form in JSON."""
    parameter_counts = records["variable_parameters_count"].astype(np.intp)
    is_plain: Array = records["length"] == FIXED_SIZE + VARIABLE_PARAMETER_SIZE * parameter_counts
    with np.errstate(invalid="ignore"):  # raised by a signalling NaN
        vectors = np.concatenate([records[name] for name in _VECTOR_FIELDS], axis=1)
        is_plain &= (np.abs(vectors) < MAX_MAGNITUDE).all(axis=1)
    markings = records["marking"].view(_MARKING_DTYPE)
    characters = markings["characters"]
    text_lengths = np.char.str_len(markings["text"])
    is_plain &= (markings["charset"] == ASCII_CHARSET) & (_IS_PLAIN_BYTE.take(characters).sum(axis=1) == text_lengths)
    return is_plain


def _format_states(records: Array, pdus: Datagrams) -> Iterator[bytes]:
    """Return the line of each of `pdus`. Their fixed parts `records` are overwritten with the keys of the templates."""
    columns = []
    for name in _PLACEHOLDERS:
        columns += _format_columns(name, records[name])
        records[name] = np.zeros((), records[name].dtype)
    parameter_texts = [b""] * pdus.size
    for row in records["variable_parameters_count"].nonzero()[0].tolist():
        start = pdus.starts.item(row)
        offsets = range(start + FIXED_SIZE, start + pdus.lengths.item(row), VARIABLE_PARAMETER_SIZE)
        parameters = [pdus.data[offset : offset + VARIABLE_PARAMETER_SIZE] for offset in offsets]
        parameter_texts[row] = b",".join(map(_format_parameter, parameters, repeat(pdus.data[start])))
    records["variable_parameters_count"] = 0
    records["length"] = FIXED_SIZE
    return map(mod, map(_build_template, as_bytes(records).tolist()), zip(*columns, parameter_texts, strict=True))


def _format_columns(name: str, values: Array) -> list[Any]:
    """Return a column for each placeholder of the field `name`."""
    if name in _VECTOR_FIELDS:
        return [orjson.dumps(values.astype(float), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")]
    if name == "marking":
        return [values.view(_MARKING_DTYPE)["text"].tolist()]
    if name == "dr_parameters":
        return [hexlify(values.tobytes(), b",", values.itemsize).split(b",")]
    columns: list[Any] = np.atleast_2d(values.T).tolist()
    return columns


@lru_cache(IDENTIFIER_CACHE_SIZE)
def _build_template(payload: bytes) -> bytes:
    """Return the line of the Entity State `payload`, with `_PLACEHOLDERS` for the fields that differ between states."""
    fields = to_json_fields(next(decode(payload)))
    fields.pop("marking_raw", None)  # which a zeroed character set adds
    fields[LIST_KEY] = msgspec.Raw(b"[%b]")
    return encode_json(fields | {name: msgspec.Raw(text) for name, text in _PLACEHOLDERS.items()})


@lru_cache(IDENTIFIER_CACHE_SIZE)
def _format_parameter(data: bytes, version: int) -> bytes:
    (parameter,) = decode_variable_parameters(data, version)
    assert PARAMETER_TYPE.to_builtins is not None
    return encode_json(PARAMETER_TYPE.to_builtins(parameter))
