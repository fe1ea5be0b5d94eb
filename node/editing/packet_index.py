"""The time and fingerprint of every packet of a capture, by which `merge` recognises it in another capture."""

from collections import deque
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import numpy as np

from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams, gather
from ...protocol.bulk.splitting import HEADER_DTYPE, has_supported_version
from ...protocol.capture.packet_decoder import ENDPOINT_FIELDS, DecodedPackets
from .input_capture import InputCapture, ProgressCallback
from .storage import RecordFile

INDEX_DTYPE = np.dtype([("packet", "i8"), ("time", "f8"), ("fingerprint", "u8"), ("stream", "u8"), ("timestamp", "u4")])
"""`stream` is the type and first id of a datagram's first PDU, or 0 if it is not DIS. `timestamp` is that PDU's."""

ENTITY_ID_BITS = 48


class PacketIndex:
    """Scans `capture`, and holds an `INDEX_DTYPE` record for each of its packets in a temporary file.

    The fingerprint of a DIS datagram is a hash of its UDP payload alone, since link layers, TTLs, fragmentation, NAT
    and relays change the rest, and a log has no addresses. That of another packet also covers its addresses.
    """

    def __init__(self, capture: InputCapture, progress: ProgressCallback | None) -> None:
        self.capture = capture
        self.records = RecordFile(capture.temporary_directory / "index", INDEX_DTYPE)
        self._batch_sizes: list[int] = []
        deque(capture.scan_datagrams(progress, self._add_packets), maxlen=0)

    def iter_batches(self) -> Iterator[Array]:
        """Yield the records in file order, in the same batches as `InputCapture.read_packets`."""
        start = 0
        for size in self._batch_sizes:
            yield self.records.read_records(start, size)
            start += size

    def _add_packets(self, decoded: DecodedPackets) -> None:
        records = np.zeros(decoded.payloads.size, INDEX_DTYPE)
        records["packet"] = decoded.first_packet + np.arange(len(records))
        records["time"] = decoded.packets.times

        datagrams = decoded.datagrams
        udp_rows = datagrams.get_metadata()["packet"] - decoded.first_packet
        headers = datagrams.read_records(HEADER_DTYPE)
        is_dis = has_supported_version(headers) & (datagrams.lengths >= HEADER_DTYPE.itemsize)
        dis_rows = udp_rows[is_dis]
        dis_datagrams = datagrams.select(is_dis)
        records["fingerprint"][dis_rows] = _compute_hashes(dis_datagrams.to_payloads())
        records["stream"][dis_rows] = _read_streams(dis_datagrams, headers["pdu_type"][is_dis])
        records["timestamp"][dis_rows] = headers["timestamp"][is_dis]
        records["fingerprint"][udp_rows[~is_dis]] = _compute_hashes(_iter_addressed_payloads(datagrams.select(~is_dis)))

        other_rows = np.delete(np.arange(len(records)), udp_rows)
        other_payloads = _iter_addressed_payloads(decoded.payloads.select(other_rows))
        # Ethernet pads a short frame with zeros, which its sender's own capture does not have.
        records["fingerprint"][other_rows] = _compute_hashes(payload.rstrip(b"\0") for payload in other_payloads)
        self.records.append_records(records)
        self._batch_sizes.append(len(records))


def _read_streams(datagrams: Datagrams, pdu_types: Array) -> Array:
    ids = gather(datagrams.data, datagrams.starts + HEADER_DTYPE.itemsize, ">u8") >> (64 - ENTITY_ID_BITS)
    streams: Array = pdu_types.astype(np.uint64) << ENTITY_ID_BITS | ids
    return streams


def _iter_addressed_payloads(datagrams: Datagrams) -> Iterator[bytes]:
    metadata = datagrams.get_metadata()
    endpoints = np.column_stack([metadata[name] for name in ENDPOINT_FIELDS])
    for addresses, payload in zip(endpoints, datagrams.to_payloads(), strict=True):
        yield addresses.tobytes() + payload


def _compute_hashes(payloads: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join([blake2b(payload, digest_size=8).digest() for payload in payloads]), "<u8")
