"""Formats the traffic that a Probe has received, for the message of a failed expectation."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ...components import Entity, EntityInfo
from ...protocol import DecodeError, Pdu, PduTypes, to_json
from ...protocol.bulk.datagrams import format_address
from ..escaping import escape_unprintable
from .buffer import Chunk

_MAX_LISTED_COUNT = 8
_MAX_SUMMARY_LENGTH = 200
_MAX_DETAIL_LENGTH = 1500


def join_lines(lines: Iterable[str]) -> str:
    """Join `lines`, each of which is escaped and truncated since it may hold text from the network."""
    return "\n".join(_truncate_text(escape_unprintable(line), _MAX_DETAIL_LENGTH) for line in lines)


def format_pdu(pdu: Pdu | DecodeError) -> str:
    """Format `pdu` as JSON, or describe its error."""
    return f"malformed: {pdu}" if isinstance(pdu, DecodeError) else to_json(pdu).decode()


def format_entity(entity: Entity) -> str:
    """Format the id, marking and type of `entity`."""
    info = entity[EntityInfo]
    return f"{info.id} {info.marking!r} of type {info.type}"


def format_row(chunk: Chunk, row: int, utc_at_zero: float) -> str:
    """Format the arrival time, source address and content of a buffered PDU."""
    source = format_address(chunk.pdus.get_metadata()["source"][row].item())
    return f"{chunk.pdus.times[row] - utc_at_zero:.3f} s from {source}: {format_pdu(chunk.decode_row(row))}"


def iter_entity_lines(entities: Sequence[Entity]) -> Iterator[str]:
    """Yield the number of `entities`, and the first few."""
    yield f"Remote entities: {len(entities):,}"
    for entity in entities[:_MAX_LISTED_COUNT]:
        yield f"  {format_entity(entity)}"


def iter_traffic_lines(chunks: Sequence[Chunk], pdu_types: PduTypes, utc_at_zero: float) -> Iterator[str]:
    """Yield the number of PDUs of each type in `chunks`, and the latest few PDUs."""
    if not chunks:
        yield "The buffer is empty."
        return
    type_numbers = np.concatenate([chunk.type_numbers for chunk in chunks])
    is_valid = np.concatenate([chunk.is_valid for chunk in chunks])
    is_unread = np.concatenate([chunk.is_unread for chunk in chunks])
    names = {pdu_class.pdu_type: pdu_class.__name__ for pdu_class in pdu_types}
    yield "Received:"
    for number in np.unique(type_numbers[is_valid]).tolist():
        is_of_type = is_valid & (type_numbers == number)
        read_count = np.count_nonzero(is_of_type & ~is_unread)
        suffix = f" ({read_count:,} already matched or cleared)" if read_count else ""
        yield f"  {np.count_nonzero(is_of_type):,} {names.get(number, f'of type {number}')}{suffix}"
    if not is_valid.all():
        yield f"  {np.count_nonzero(~is_valid):,} malformed"
    yield "Latest:"
    newest_first = ((chunk, row) for chunk in reversed(chunks) for row in reversed(range(chunk.pdus.size)))
    for chunk, row in reversed(list(islice(newest_first, _MAX_LISTED_COUNT))):
        yield f"  {_truncate_text(format_row(chunk, row, utc_at_zero), _MAX_SUMMARY_LENGTH)}"


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."
