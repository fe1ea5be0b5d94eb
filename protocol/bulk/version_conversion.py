"""Converts batches of relayed or replayed PDUs to another DIS version."""

import numpy as np

from .. import EntityStatePdu, Pdu, PduTypes, encode
from ..arrays import Array
from ..pdus.parameters import VARIABLE_PARAMETER_SIZE
from ..wire.header import check_exists_in_version
from ..wire.version_compatibility import has_same_layout
from .datagrams import Datagrams, gather
from .rewriter import PduRewriter, locate_parts
from .splitting import HEADER_DTYPE
from .states import ENTITY_STATE_DTYPE, STATE_PDU_TYPE

_LIVE_ENTITY_FAMILY = 11  # whose header has a subprotocol instead of the status
_ATTACHED_PART = 1  # the last kind of variable parameter that every version has


def drop_status(pdu: Pdu, version: int) -> None:
    """Clear `pdu.status` if `version` is before 7. Most senders set it, and an older peer has no use for it."""
    if version < 7 and pdu.family != _LIVE_ENTITY_FAMILY:
        pdu.status = 0


def convert_pdus(
    pdus: Datagrams, version: int, pdu_types: PduTypes, errors: list[ValueError]
) -> tuple[bytes, dict[int, bytes]]:
    """Convert `pdus` to `version`.

    Return a copy of the buffer with each PDU converted at its offset, and, by row, the PDUs whose size changed.
    A PDU that cannot be converted becomes empty, and its error is appended to `errors`.
    """
    needs_conversion = pdus.read_records(HEADER_DTYPE)["version"] != version
    families = _get_compatible_families(pdus, version, pdu_types)
    families[needs_conversion & _is_version_independent(pdus)] = EntityStatePdu.family
    is_compatible = families >= 0
    rewriter = PduRewriter(pdus.select(is_compatible))
    rewriter.set_header_field("version", version)
    rewriter.set_header_field("family", families[is_compatible])
    rewriter.set_header_field("status", 0)
    data = bytearray(rewriter.data)
    resized = {}
    rows = (needs_conversion & ~is_compatible).nonzero()[0]
    payloads = pdus.select(rows).to_payloads()
    for row, start, payload in zip(rows.tolist(), pdus.starts[rows].tolist(), payloads, strict=True):
        try:
            check_exists_in_version(pdu_types[payload[2]], version)
            pdu = pdu_types.decode_one(payload)
            drop_status(pdu, version)
            converted = encode(pdu, version)
        except ValueError as error:
            errors.append(error.with_traceback(None))
            converted = b""
        if len(converted) == len(payload):
            data[start : start + len(converted)] = converted
        else:
            resized[row] = converted
    return bytes(data), resized


def _get_compatible_families(pdus: Datagrams, version: int, pdu_types: PduTypes) -> Array:
    """Return the family of each valid PDU of another version that needs only a new header, and -1 for the others."""
    headers = pdus.read_records(HEADER_DTYPE)
    families = np.full(pdus.size, -1)
    layout_ids = headers["pdu_type"].astype(np.intp) << 8 | headers["version"]
    for layout_id in np.unique(layout_ids[headers["version"] != version]).tolist():
        type_number, source_version = divmod(layout_id, 256)
        pdu_class = pdu_types[type_number]
        if has_same_layout(pdu_class, source_version, version):
            families[layout_ids == layout_id] = pdu_class.family
    rows = (families >= 0).nonzero()[0]
    errors = pdu_types.find_errors(pdus.data, pdus.starts[rows].tolist(), (pdus.starts + pdus.lengths)[rows].tolist())
    families[rows[list(errors)]] = -1
    return families


def _is_version_independent(pdus: Datagrams) -> Array:
    """Return a mask of the complete Entity State PDUs that have only articulated and attached parts, or none.

    The change counter of an attached part must be 0, since version 7 would read any other as "detached".
    """
    records = pdus.read_records(ENTITY_STATE_DTYPE)
    part_counts = records["variable_parameters_count"].astype(np.intp)
    mask: Array = (records["pdu_type"] == STATE_PDU_TYPE) & (records["length"] == pdus.lengths)
    mask &= pdus.lengths == ENTITY_STATE_DTYPE.itemsize + part_counts * VARIABLE_PARAMETER_SIZE
    part_rows, part_offsets = locate_parts(pdus.starts + ENTITY_STATE_DTYPE.itemsize, part_counts * mask)
    record_types = gather(pdus.data, part_offsets, "u1")
    has_change_count = (records["version"][part_rows] < 7) & (gather(pdus.data, part_offsets + 1, "u1") != 0)
    mask[part_rows[(record_types > _ATTACHED_PART) | (record_types == _ATTACHED_PART) & has_change_count]] = False
    return mask
