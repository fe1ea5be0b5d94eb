"""Reads the DIS datagrams of a capture file in batches, on any port and among any other traffic."""

import gzip
import io
import logging
import math
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext, suppress
from itertools import accumulate, chain, repeat
from os import PathLike
from pathlib import Path

from .. import DecodeError, Pdu, PduTypes
from ..bulk.datagrams import Datagram, Datagrams
from ..bulk.states import EntityStates, entity_states
from .containers import CaptureError, CorruptCaptureError, PacketBatch, read_packets
from .dis_detection import DisDetector
from .formats import convert_to_packet_capture
from .ordering import add_lookahead_watermarks, sort_batches
from .packet_decoder import PacketDecoder, PacketObserver
from .packet_times import DateRepair, DisorderCounter, GapReporter

log = logging.getLogger("disworld")

GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2 << 20
_PIPE_LOOKAHEAD_BYTES = 32 << 20
_STREAM_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)

CapturePath = str | PathLike[str]
_BufferedFile = io.BufferedReader | io.BufferedRandom


def read_batches(
    path: CapturePath,
    *,
    progress: Callable[[int], object] | None = None,
    warn: Callable[[str], object] = log.warning,
    file: _BufferedFile | None = None,
    observer: PacketObserver | None = None,
) -> Generator[Datagrams, None, None]:
    """Yield the DIS datagrams of a pcap, pcapng, open-dis or KDIS file, which may be gzipped, in order of time.

    Times are in seconds since 1970. A file is sorted completely; a pipe is sorted within 32 MB of lookahead.

    Args:
        path: The capture, or only its name in messages if `file` is given.
        progress: Called with the number of the file's bytes that have been read.
        warn: Called with a message for each kind of damage. A damaged file yields the datagrams that are whole.
        file: An open copy of the capture, which is read from its current position and left open.
        observer: Called with each batch of packets, DIS or not, in the order of the file.

    Raises:
        CaptureError: The file is not a capture.
    """

    def warn_of_file(message: str) -> None:
        warn(f"{path}: {message}")

    gaps = GapReporter(warn_of_file)
    input_disorder = DisorderCounter()
    output_disorder = DisorderCounter()
    with Path(path).open("rb") if file is None else nullcontext(file) as opened:
        batches = read_in_file_order(opened, path, input_disorder, progress, warn, observer)
        if opened.seekable():
            watermarks = chain(_scan_watermarks(opened), repeat(math.inf))  # a recording may have grown since
            marked_batches: Iterator[tuple[Datagrams, float]] = zip(batches, watermarks, strict=False)
        else:
            marked_batches = add_lookahead_watermarks(batches, _PIPE_LOOKAHEAD_BYTES)
        for batch in sort_batches(marked_batches):
            output_disorder.add(batch.times)
            gaps.add(batch)
            yield batch
    gaps.finish()
    if output_disorder.count:
        warn_of_file(
            f"datagrams too far out of order to be sorted in a pipe: {output_disorder.format_counts()}; "
            "save the capture to a file, and read that"
        )
    elif input_disorder.count:
        warn_of_file(f"datagrams that were out of order and have been sorted by time: {input_disorder.format_counts()}")


def read_datagrams(path: CapturePath) -> Generator[Datagram, None, None]:
    """Yield the DIS datagrams of a capture one at a time, as `read_batches` finds them."""
    for batch in read_batches(path):
        yield from batch.iter_datagrams()


def read_pdus(path: CapturePath, pdu_types: PduTypes | None = None) -> Iterator[tuple[float, Pdu]]:
    """Yield each valid PDU after its time, in seconds since 1970. Malformed PDUs are skipped, with one warning."""
    decode = (pdu_types or PduTypes()).decode
    error_count = 0
    for batch in read_batches(path):
        for time, payload in zip(batch.times.tolist(), batch.to_payloads(), strict=True):
            try:
                for pdu in decode(payload):
                    yield time, pdu
            except DecodeError:
                error_count += 1
    _warn_of_bad_pdus(path, error_count)


def read_entity_states(path: CapturePath) -> Iterator[EntityStates]:
    """Yield the valid Entity State PDUs as batches of columns. Malformed PDUs are skipped, with one warning."""
    error_count = 0
    for batch in read_batches(path):
        errors: list[DecodeError] = []
        states = entity_states(batch, errors)
        if len(states):
            yield states
        error_count += len(errors)
    _warn_of_bad_pdus(path, error_count)


def read_whole_packets(file: _BufferedFile) -> Iterator[PacketBatch]:
    """Yield the packets of `file` in its own order, up to any damage, which only `read_batches` reports."""
    with suppress(CaptureError, CorruptCaptureError, *_STREAM_ERRORS):
        yield from read_packets(convert_to_packet_capture(_read_chunks(file), warn=lambda _: None))


def read_in_file_order(
    file: _BufferedFile,
    path: CapturePath,
    disorder: DisorderCounter,
    progress: Callable[[int], object] | None,
    warn: Callable[[str], object],
    observer: PacketObserver | None,
) -> Iterator[Datagrams]:
    """Yield one batch of DIS datagrams, which may be empty, for each batch of packets.

    `disorder` counts those that are out of order. The other arguments are as for `read_batches`.
    """
    decoder = PacketDecoder(observer)
    detector = DisDetector()
    date_repair = DateRepair()
    snapped_count = 0
    try:
        chunks = convert_to_packet_capture(_read_chunks(file), lambda message: warn(f"{path}: {message}"))
        for batch in read_packets(chunks):
            datagrams, rows = decoder.decode_packets(batch._replace(times=date_repair.repair(batch.times)))
            is_dis = batch.is_own_recording[rows]
            if not is_dis.all():
                is_dis |= detector.detect_dis(datagrams)
            if not is_dis.all():
                datagrams = datagrams.select(is_dis)
            if progress and file.seekable():
                progress(file.tell())
            snapped_count += int(datagrams.get_metadata()["snapped"].sum())
            disorder.add(datagrams.times)
            yield datagrams
    except CaptureError as error:
        raise CaptureError(f"{path}: {error}") from None
    except (CorruptCaptureError, *_STREAM_ERRORS) as error:
        warn(f"{path} {_describe_damage(error)} after packet {decoder.packet_count}; everything before that was read")
    for link_type in sorted(decoder.unsupported_link_types):
        warn(f"{path}: packets of link type {link_type} were skipped, as that link type is not supported")
    if snapped_count:
        warn(
            f"{path}: datagrams of which only the front was captured: {snapped_count:,}; "
            "capture with a snap length of 0"
        )
    incomplete_count = decoder.reassembler.incomplete_count
    if incomplete_count:
        warn(
            f"{path}: datagrams that lack an IP fragment: {incomplete_count:,}; "
            "a capture filter on a port drops fragments"
        )
    if date_repair.repaired_count:
        warn(
            f"{path}: packets dated over ten years from the rest: {date_repair.repaired_count:,}, first packet "
            f"{date_repair.first_repaired_packet}; each was given the time of its neighbour"
        )


def _describe_damage(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "is cut short"
    if isinstance(error, CorruptCaptureError):
        return str(error)
    return "has broken compression"


def _scan_watermarks(file: _BufferedFile) -> list[float]:
    """Return, for each batch of packets, the earliest time in all later batches. The file's position is restored."""
    start_offset = file.tell()
    date_repair = DateRepair()
    earliest_times = []
    for batch in read_whole_packets(file):
        earliest_times.append(float(date_repair.repair(batch.times).min()))
    file.seek(start_offset)
    return list(accumulate(reversed(earliest_times[1:]), min))[::-1]


def _warn_of_bad_pdus(path: CapturePath, count: int) -> None:
    if count:
        log.warning("%s: bad PDUs left out: %d; `disworld check` says what is wrong with them", path, count)


def _read_chunks(file: _BufferedFile) -> Iterator[bytes]:
    """Yield the decompressed contents of `file`. A decompression error is raised after all the data before it."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    parts = []  # joining a single part, which is usual, copies nothing
    size = 0
    try:
        while data := stream.read1(_CHUNK_BYTES - size):
            parts.append(data)
            size += len(data)
            if size == _CHUNK_BYTES:
                yield b"".join(parts)
                parts.clear()
                size = 0
    except _STREAM_ERRORS:
        if parts:
            yield b"".join(parts)
        raise
    yield b"".join(parts)
