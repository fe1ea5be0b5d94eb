"""Checks the encoding: malformed PDUs, wrong length fields, trailing bytes and unknown PDU types."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from ...protocol import (
    AggregateStatePdu,
    DecodeError,
    EncodeError,
    IntercomSignalPdu,
    Pdu,
    PduTypes,
    SignalPdu,
    Unknown,
    encode,
)
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import BatchFieldReader
from ...protocol.bulk.splitting import SplitResult
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE
from ...protocol.pdus.parameters import VARIABLE_PARAMETER_SIZE
from .finding_types import FindingType
from .senders import PduOrigins, SenderRegistry

_ALIGNMENT = 8  # a PDU may be padded to a multiple of this


class FramingCheck:
    """Checks the encoding of one batch of PDUs, and adds its findings to `senders`."""

    def __init__(
        self,
        split_result: SplitResult,
        field_reader: BatchFieldReader,
        origins: PduOrigins,
        senders: SenderRegistry,
        pdu_types: PduTypes,
    ) -> None:
        self._split_result = split_result
        self._field_reader = field_reader
        self._origins = origins
        self._senders = senders
        self._pdu_types = pdu_types
        self._valid_mask = split_result.valid_mask
        self._header_lengths = field_reader.headers["length"]

    def check_lengths(self, datagrams: Datagrams) -> None:
        """Report splitting errors, length fields that are 0 or too small, and trailing bytes in `datagrams`."""
        pdus = self._split_result.pdus
        for row, error in self._split_result.errors.items():
            self._report_decode_error(row, error)
        has_zero_length = self._valid_mask & (self._header_lengths == 0)
        self._senders.add_findings(
            FindingType.ZERO_LENGTH,
            self._origins,
            has_zero_length,
            lambda row: f"{self._get_pdu_name(row)} of {pdus.lengths[row]} bytes",
        )
        is_too_short = self._valid_mask & ~has_zero_length & (self._header_lengths < pdus.lengths)
        format_example = partial(self._describe_wrong_length, sizes=pdus.lengths)
        self._senders.add_findings(FindingType.WRONG_LENGTH, self._origins, is_too_short, format_example)
        self._check_trailing_bytes(datagrams)

    def _check_trailing_bytes(self, datagrams: Datagrams) -> None:
        pdus = self._split_result.pdus
        datagram_indices = self._split_result.datagram_indices
        end_offsets = pdus.starts + pdus.lengths - datagrams.starts[datagram_indices]
        remaining_bytes = datagrams.lengths[datagram_indices] - end_offsets
        padding_bytes = -end_offsets % _ALIGNMENT
        is_last_pdu = np.diff(datagram_indices, append=-1) != 0
        self._senders.add_findings(
            FindingType.TRAILING_BYTES,
            self._origins,
            is_last_pdu & (remaining_bytes > padding_bytes),
            lambda row: f"{remaining_bytes[row]} after {self._get_pdu_name(row)}",
        )

    def find_complete_states(self) -> Array:
        """Return a mask of the Entity State and Entity State Update PDUs that hold all their variable parameters.

        Those whose length field is too large are also reported.
        """
        pdus = self._split_result.pdus
        is_complete = np.zeros(self._split_result.pdus.size, bool)
        for pdu_type, layout in DTYPES_BY_PDU_TYPE.items():
            rows = (self._valid_mask & (self._field_reader.pdu_type == pdu_type)).nonzero()[0]
            sizes = np.zeros(pdus.size, np.intp)
            sizes[rows] = pdus.select(rows).read_records(layout)["variable_parameters_count"]
            sizes[rows] = layout.itemsize + sizes[rows] * VARIABLE_PARAMETER_SIZE
            is_complete[rows] = sizes[rows] <= pdus.lengths[rows]
            is_too_long = (sizes > 0) & (self._header_lengths > sizes)
            self._senders.add_findings(
                FindingType.WRONG_LENGTH, self._origins, is_too_long, partial(self._describe_wrong_length, sizes=sizes)
            )
        return is_complete

    def decode_pdus(self, mask: Array) -> Iterator[tuple[int, Pdu]]:
        """Decode and check the PDUs in `mask`, and yield (row, PDU) for each that could be decoded."""
        rows = (mask & self._valid_mask).nonzero()[0]
        known_types = {pdu_class.pdu_type for pdu_class in self._pdu_types}
        for row, payload in zip(rows.tolist(), self._split_result.pdus.select(rows).to_payloads(), strict=True):
            try:
                pdu = self._pdu_types.decode_one(payload)
            except DecodeError as error:
                self._report_decode_error(row, error)
                continue
            if pdu.pdu_type not in known_types:
                self._add_finding(FindingType.UNKNOWN_PDU_TYPE, row, f"type {pdu.pdu_type}, family {pdu.family}")
            elif pdu.version not in pdu.ambiguous_layout_versions:
                with suppress(EncodeError):
                    size = len(encode(pdu))
                    if self._header_lengths.item(row) > size + -size % _ALIGNMENT:
                        self._add_finding(FindingType.WRONG_LENGTH, row, self._describe_wrong_length(row, {row: size}))
            if pdu.correct_data_lengths(payload, 0, len(payload)) is not None:
                self._report_corrected_lengths(row, pdu)
            yield row, pdu

    def _report_corrected_lengths(self, row: int, pdu: Pdu) -> None:
        """Report the error that `pdu.correct_data_lengths` corrected during decoding."""
        if isinstance(pdu, SignalPdu | IntercomSignalPdu):
            example = f"{self._get_pdu_name(row)}: data length is {len(pdu.data)}, and its data has {pdu.bits} bits"
            self._add_finding(FindingType.DATA_LENGTH_IN_BYTES, row, example)
        elif isinstance(pdu, AggregateStatePdu):
            value_bits = pdu.variable_datums[0].bits
            example = (
                f"{self._get_pdu_name(row)}: a datum's length is {value_bits + 64}, and its value has {value_bits} bits"
            )
            self._add_finding(FindingType.DATUM_LENGTH_WITH_HEADER, row, example)

    def _report_decode_error(self, row: int, error: DecodeError) -> None:
        if self._split_result.pdus.get_metadata()["snapped"][row]:
            finding_type = FindingType.SNAPPED
        elif error.field == "length":
            finding_type = FindingType.WRONG_LENGTH
        else:
            finding_type = FindingType.MALFORMED
        self._add_finding(finding_type, row, str(error))

    def _add_finding(self, finding_type: FindingType, row: int, example: str) -> None:
        self._senders.add_finding(
            finding_type, self._origins.sender.item(row), self._origins.packet.item(row), lambda: example
        )

    def _describe_wrong_length(self, row: int, sizes: Array | dict[int, int]) -> str:
        return (
            f"{self._get_pdu_name(row)}: length is {self._header_lengths[row]}, and its fields take {sizes[row]} bytes"
        )

    def _get_pdu_name(self, row: int) -> str:
        pdu_type = self._field_reader.pdu_type.item(row)
        pdu_class = self._pdu_types[pdu_type]
        return f"PDU of type {pdu_type}" if pdu_class is Unknown else pdu_class.__name__
