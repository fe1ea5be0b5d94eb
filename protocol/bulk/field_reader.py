"""Reads fixed fields, such as ids and locations, from a batch of PDUs of mixed types without decoding them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import EntityId, Pdu, PduTypes, SimulationAddress, wire_dtype
from ..arrays import Array, Rows, list_distinct
from .datagrams import Datagrams, gather
from .splitting import HEADER_DTYPE, has_supported_version

_ENTITY_ID_DTYPE = np.dtype((">u2", len(EntityId.__struct_fields__)))
_SIMULATION_ADDRESS_DTYPE = np.dtype((">u2", len(SimulationAddress.__struct_fields__)))
_SENDER_FIELDS = ("supplying_id", "repairing_id")  # in every other PDU the sender's id comes first
_TYPES_SENT_BY_RECEIVER = (7, 8, 10)  # Resupply Received and Cancel, and Repair Response
MISSING = -1


class FieldColumn(NamedTuple):
    """The values of one field, and the rows of the PDUs that are long enough to contain it."""

    name: str
    rows: Rows
    values: Array


class BatchFieldReader:
    """Reads fields by name from a batch that has one PDU in each row.

    `pdu_type` and `exercise` are columns, which hold `MISSING` for a PDU with no complete header of a known version.
    """

    def __init__(self, pdus: Datagrams, pdu_types: PduTypes) -> None:
        self.pdus = pdus
        self.headers = pdus.read_records(HEADER_DTYPE)
        has_header = (pdus.lengths >= HEADER_DTYPE.itemsize) & has_supported_version(self.headers)
        self.pdu_type: Array = np.where(has_header, self.headers["pdu_type"].astype(np.intp), MISSING)
        self.exercise: Array = np.where(has_header, self.headers["exercise"].astype(np.int64), MISSING)
        self._rows_by_class = [
            (pdu_types[type_number], (self.pdu_type == type_number).nonzero()[0])
            for type_number in list_distinct(self.pdu_type[has_header])
        ]

    def iter_fields(self, *names: str) -> Iterator[FieldColumn]:
        """Yield a column for each of `names` and each PDU type that has that field at a fixed offset."""
        for pdu_class, rows in self._rows_by_class:
            for name in names:
                if name in _get_fixed_fields(pdu_class):
                    yield self._read_field(pdu_class, rows, name)

    def iter_id_fields(self) -> Iterator[FieldColumn]:
        """Yield a column of entity keys, which include the exercise, for each entity id field of each PDU type."""
        for pdu_class, rows in self._rows_by_class:
            for name in _get_id_field_names(pdu_class):
                if _get_fixed_fields(pdu_class)[name][0] == _ENTITY_ID_DTYPE:
                    yield self._read_keys(pdu_class, rows, name)

    def read_senders(self) -> Array:
        """Return `site << 16 | application` of the id that each PDU gives as its sender's, or `MISSING`."""
        senders = np.full(self.pdus.size, MISSING)
        for pdu_class, rows in self._rows_by_class:
            names = _get_id_field_names(pdu_class)
            if not names:
                continue
            sender_name = names[0]
            if pdu_class.pdu_type not in _TYPES_SENT_BY_RECEIVER and names[-1] in _SENDER_FIELDS:
                sender_name = names[-1]
            field = self._read_keys(pdu_class, rows, sender_name)
            senders[field.rows] = field.values >> 16 & 0xFFFFFFFF
        return senders

    def _read_field(self, pdu_class: type[Pdu], rows: Rows, name: str) -> FieldColumn:
        dtype, offset = _get_fixed_fields(pdu_class)[name]
        rows = rows[self.pdus.lengths[rows] >= offset + dtype.itemsize]
        values = gather(self.pdus.data, self.pdus.starts[rows] + offset, np.dtype([(name, dtype)]))[name]
        return FieldColumn(name, rows, values)

    def _read_keys(self, pdu_class: type[Pdu], rows: Rows, name: str) -> FieldColumn:
        _, rows, values = self._read_field(pdu_class, rows, name)
        site, application, *number = values.T.astype(np.int64)  # a simulation address has no number
        return FieldColumn(name, rows, self.exercise[rows] << 48 | site << 32 | application << 16 | sum(number))


@cache
def _get_fixed_fields(pdu_class: type[Pdu]) -> dict[str, tuple[np.dtype[np.generic], int]]:
    """Return the dtype and byte offset of each field in the fixed part of `pdu_class`."""
    return {name: (field[0], field[1]) for name, field in (wire_dtype(pdu_class).fields or {}).items()}


@cache
def _get_id_field_names(pdu_class: type[Pdu]) -> list[str]:
    fields = _get_fixed_fields(pdu_class).items()
    return [
        name
        for name, (dtype, _) in fields
        if name != "event_id" and dtype in (_ENTITY_ID_DTYPE, _SIMULATION_ADDRESS_DTYPE)
    ]
