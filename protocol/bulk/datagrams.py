"""Datagrams, singly and in batches, with their addresses, and vectorised reads of records from a buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats, Rows

Address = tuple[str, int]
UNSPECIFIED_ADDRESS: Address = ("0.0.0.0", 0)
MAX_DATAGRAM_SIZE = 65_507

IPV4_MAPPED_PREFIX = 0xFFFF << 32  # the low 64 bits of ::ffff:0.0.0.0
ADDRESS_DTYPE = np.dtype([("high", "u8"), ("low", "u8"), ("port", "u2")])
METADATA_DTYPE = np.dtype(
    [("source", ADDRESS_DTYPE), ("destination", ADDRESS_DTYPE), ("packet", "i8"), ("utc", "f8"), ("snapped", "?")]
)
"""A datagram's addresses, its packet number in a capture (from 1, as in Wireshark), its exact UTC timestamp (0 if it
has none), and whether the capture's snap length truncated it."""

_SCALAR_DTYPES = {1: "u1", 2: "u2", 4: "u4", 8: "u8"}  # by size; numpy copies these twice as fast as raw bytes


@lru_cache(maxsize=4096)
def pack_address(address: Address) -> tuple[int, int, int]:
    """Convert a host and port to the fields of `ADDRESS_DTYPE`. Raise ValueError if the host is not an IP address."""
    host = ip_address(address[0])
    host_bits = int(host)
    if host.version == 4:
        host_bits |= IPV4_MAPPED_PREFIX
    high, low = divmod(host_bits, 1 << 64)
    return high, low, address[1]


@lru_cache(maxsize=4096)
def unpack_address(fields: tuple[int, int, int]) -> Address:
    """Convert the fields of `ADDRESS_DTYPE` to a host and port."""
    high, low, port = fields
    host = IPv6Address(high << 64 | low)
    return str(host.ipv4_mapped or host), port


def format_address(fields: tuple[int, int, int]) -> str:
    """Format the fields of `ADDRESS_DTYPE` as `host:port`, with an IPv6 host in brackets."""
    host, port = unpack_address(fields)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def build_metadata(source: Address, destination: Address, count: int) -> Array:
    """Return `count` records of `METADATA_DTYPE` that have these addresses."""
    return np.array([(pack_address(source), pack_address(destination), 0, 0.0, False)], METADATA_DTYPE).repeat(count)


def make_sliding_view(data: bytes | bytearray, size: int) -> Array:
    """Return a view whose item i is `data[i : i + size]`, for reading or writing at many offsets at once."""
    return np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))


def gather(data: bytes | bytearray, starts: Rows, dtype: np.dtype[np.generic] | str) -> Array:
    """Return a copy of the `dtype` value at each byte offset in `starts`. Bytes past the end of `data` read as 0."""
    size = np.dtype(dtype).itemsize
    padding_size = size + int(starts.max(initial=0)) - len(data)
    if padding_size > 0:
        data = data + bytes(padding_size)  # not +=, which would extend the caller's bytearray
    values: Array = make_sliding_view(data, size).view(_SCALAR_DTYPES.get(size, f"V{size}"))[starts].view(dtype)
    return values


def as_bytes(records: Array) -> Array:
    """View each record as raw bytes, padding included. These copy and compare much faster than field by field."""
    return records.view(f"V{records.itemsize}")


def select_records(records: Array, rows: Array | slice) -> Array:
    """Return `records[rows]`, copying each record as raw bytes."""
    selected: Array = as_bytes(records)[rows].view(records.dtype)
    return selected


class Datagram(NamedTuple):
    """One UDP datagram, with its time in seconds and its addresses."""

    payload: bytes
    time: float = 0.0
    source: Address = UNSPECIFIED_ADDRESS
    destination: Address = UNSPECIFIED_ADDRESS


class Datagrams(NamedTuple):
    """A batch of datagrams in one buffer, in order of arrival, with no Python object for each.

    Datagram i is the `lengths[i]` bytes of `data` at offset `starts[i]`, and has the time `times[i]`, in seconds.
    """

    data: bytes
    starts: Rows
    lengths: Rows
    times: Floats
    metadata: Array | None = None  # of METADATA_DTYPE; sockets provide it only for a tap or a `Sieve`

    @classmethod
    def from_payloads(
        cls, payloads: Sequence[bytes], times: Sequence[float] | Floats | float = 0.0, metadata: Array | None = None
    ) -> Datagrams:
        """Copy `payloads` into one buffer. `times` is one time for each, or one for all."""
        lengths = np.fromiter(map(len, payloads), np.intp, len(payloads))
        times = np.full(len(payloads), times, float)
        return cls(b"".join(payloads), lengths.cumsum() - lengths, lengths, times, metadata)

    @classmethod
    def join(cls, batches: Sequence[Datagrams]) -> Datagrams:
        """Concatenate `batches`. The result has metadata if any of them has."""
        if len(batches) <= 1:
            return batches[0] if batches else NO_DATAGRAMS
        buffers, starts, lengths, times, _ = zip(*batches, strict=True)
        buffer_offsets = np.cumsum([0, *map(len, buffers[:-1])])
        joined_starts = np.concatenate(starts) + buffer_offsets.repeat(list(map(len, starts)))
        metadata = None
        if any(batch.metadata is not None for batch in batches):
            metadata = np.frombuffer(bytearray().join(batch.get_metadata().data for batch in batches), METADATA_DTYPE)
        return cls(b"".join(buffers), joined_starts, np.concatenate(lengths), np.concatenate(times), metadata)

    @property
    def size(self) -> int:
        """The number of datagrams."""
        return len(self.starts)

    def select(self, rows: Array | slice) -> Datagrams:
        """Return the datagrams at `rows` (indices, a mask or a slice), which share this batch's buffer."""
        metadata = None if self.metadata is None else select_records(self.metadata, rows)
        return Datagrams(self.data, self.starts[rows], self.lengths[rows], self.times[rows], metadata)

    def trim_buffer(self) -> Datagrams:
        """Return the same datagrams with only the span of the buffer that they occupy, so the rest can be freed."""
        start = self.starts.min(initial=len(self.data))
        end = (self.starts + self.lengths).max(initial=0)
        return self._replace(data=self.data[start:end], starts=self.starts - start)

    def get_metadata(self) -> Array:
        """Return `metadata`, or records with `UNSPECIFIED_ADDRESS` if it is None."""
        if self.metadata is None:
            return build_metadata(UNSPECIFIED_ADDRESS, UNSPECIFIED_ADDRESS, self.size)
        return self.metadata

    def to_payloads(self) -> list[bytes]:
        """Return the bytes of each datagram."""
        data = self.data
        ends = self.starts + self.lengths
        return [data[start:end] for start, end in zip(self.starts.tolist(), ends.tolist(), strict=True)]

    def iter_datagrams(self) -> Iterator[Datagram]:
        """Yield each datagram as a `Datagram`."""
        metadata = self.get_metadata()
        sources = map(unpack_address, metadata["source"].tolist())
        destinations = map(unpack_address, metadata["destination"].tolist())
        return map(Datagram, self.to_payloads(), self.times.tolist(), sources, destinations)

    def read_records(self, dtype: np.dtype[np.void]) -> Array:
        """Read a `dtype` record from the start of each datagram. Fields past a datagram's end are undefined."""
        return gather(self.data, self.starts, dtype)


NO_DATAGRAMS = Datagrams.from_payloads([])
