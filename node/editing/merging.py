"""Merges captures in order of time, on one clock, without duplicate datagrams."""

import logging
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from ...protocol.bulk.datagrams import METADATA_DTYPE, NO_DATAGRAMS, Datagrams
from ...protocol.capture.ordering import sort_batches
from ...protocol.capture.packet_encoder import NANOSECONDS_PER_SECOND, PacketEncoder, compute_times_ns
from ...protocol.capture.reader import CapturePath
from ..output_files import check_output_path
from .alignment import align_clocks
from .clock_offset import ClockOffset
from .duplicates import find_duplicates
from .input_capture import InputCapture, NumberedPackets
from .output_capture import create_encoder, open_output_capture
from .packet_index import PacketIndex
from .storage import PacketSet

log = logging.getLogger("disworld")

_WATERMARK_MARGIN_S = 1e-5  # the index has float64 times since 1970, and the sort uses exact ones
_PACKET_NUMBER_BITS = 40


class MergedInput(NamedTuple):
    """What `merge_captures` found in one input.

    `clock` is its clock against that of the input `reference_path`. Both are None if it is not compared with an earlier
    input, because it is the first or they share too few datagrams.
    """

    path: Path
    packet_count: int
    duplicate_count: int
    reference_path: Path | None
    clock: ClockOffset | None


def merge_captures(
    paths: Sequence[CapturePath],
    output_path: CapturePath,
    *,
    overwrite: bool = False,
    progress: Callable[[Path, int], object] | None = None,
) -> list[MergedInput]:
    """Write the packets of all `paths` in order of time, and return what was found in each.

    A packet that several captures have is written once. The times of a capture that shares datagrams with an earlier
    one are converted to that one's clock; nothing else is changed.

    DIS datagrams are duplicates if their UDP payloads are equal and their corrected times are within 50 ms, or 1.5
    times the largest jitter between the recorders if that is more. Other packets must also have the same addresses.
    Copies are paired one to one, and the earliest input's copy is kept. A datagram that was snapped, rebundled or
    rewritten is a different datagram.

    An offset of any size and a drift are corrected, and extrapolated beyond the shared period. An offset that stays
    under 1 ms is not. A step of over 0.5 s (2.5 s if the jitter is over 0.25 s) is reported and corrected; if the
    reference clock steps, the others follow it. An input that shares datagrams only with a later one is converted
    through that one. One round of repeated heartbeats is not evidence of an offset. A positive offset means that the
    input's clock is ahead, and includes any difference in network latency.

    Each input is read twice, with about 70 bytes of temporary file for each packet. Over 1,000,000 copies of one
    payload with the same time are refused.

    Args:
        paths: one or more captures, in any format that `read_batches` reads.
        output_path: the file to write, as pcap if it ends in .pcap, and otherwise as pcapng.
        overwrite: whether an existing `output_path` may be replaced.
        progress: called with an input's path and the number of its bytes that have been scanned.

    Raises:
        ValueError: an input is not a capture or is `output_path`, or the output's format cannot hold the packets.
        OSError: `output_path` exists and `overwrite` is false, or a file cannot be read or written.
    """
    if isinstance(paths, str) or not paths:
        raise ValueError(f"paths must be a list of one or more captures, not {paths!r}")
    input_paths = [Path(path) for path in paths]
    output_path = Path(output_path)
    check_output_path(input_paths, output_path)
    with open_output_capture(output_path, overwrite=overwrite) as output, TemporaryDirectory() as directory:
        captures = [InputCapture(path, Path(directory, str(number))) for number, path in enumerate(input_paths)]
        indexes = [PacketIndex(capture, partial(progress, capture.path) if progress else None) for capture in captures]
        for capture in captures:
            _warn_of_disorder(capture)
        encoder = create_encoder(output_path, [interface for capture in captures for interface in capture.interfaces])
        alignments = align_clocks(indexes)
        duplicates = find_duplicates(indexes, alignments, Path(directory))
        alignments.sort(key=lambda alignment: alignment.position)
        readers = [
            _RecordReader(indexes[position], position, clock, duplicates[position], encoder)
            for position, _, clock in alignments
        ]
        output.write(encoder.build_header())
        with closing(_interleave_batches(readers)) as batches:
            for records in sort_batches(batches):
                output.write(b"".join(records.to_payloads()))
    results = []
    for capture, reader, (position, reference_position, clock) in zip(captures, readers, alignments, strict=True):
        result = MergedInput(capture.path, capture.packet_count, reader.duplicate_count, None, None)
        if reference_position != position:
            result = result._replace(reference_path=input_paths[reference_position], clock=clock)
        results.append(result)
    return results


def _warn_of_disorder(capture: InputCapture) -> None:
    if capture.disorder.count:
        log.warning("%s: datagrams that were out of order: %s", capture.path, capture.disorder.format_counts())


class _RecordReader:
    """Reads the packets of one input that are not duplicates, as encoded records with corrected times."""

    def __init__(
        self, index: PacketIndex, position: int, clock: ClockOffset, duplicates: PacketSet, encoder: PacketEncoder
    ) -> None:
        self.duplicate_count = 0
        self._capture = index.capture
        self._position = position
        self._clock = clock
        self._duplicates = duplicates
        self._encoder = encoder
        earliest_times = [
            float((records["time"] - clock.compute_offsets_s(records["packet"], records["time"])).min())
            for records in index.iter_batches()
        ]
        self._watermarks = list(accumulate(reversed(earliest_times), min, initial=math.inf))

    @property
    def watermark(self) -> float:
        """The earliest corrected time in the batches that have not been read; infinite at the end."""
        return self._watermarks[-1]

    def read_records(self, origin_s: int) -> Generator[Datagrams, None, None]:
        """Yield each batch, whose payloads are records of the output file, with times in seconds from `origin_s`."""
        for batch in self._capture.read_packets():
            self._watermarks.pop()
            yield self._encode_batch(batch, origin_s)

    def _encode_batch(self, batch: NumberedPackets, origin_s: int) -> Datagrams:
        rows = (~self._duplicates.match_packets(batch.numbers)).nonzero()[0]
        self.duplicate_count += len(batch.numbers) - len(rows)
        if not len(rows):
            return NO_DATAGRAMS
        times = batch.times[rows]
        offsets_s = self._clock.compute_offsets_s(batch.numbers[rows], times)
        times_ns = compute_times_ns(batch.packets, rows) - np.rint(offsets_s * 1e6).astype(np.int64) * 1000
        records, sizes = self._encoder.encode_packets(batch.packets, rows, times_ns)

        # A packet with an invalid date keeps it, and is sorted by the time that readers give it.
        sort_times = times - offsets_s - origin_s
        exact_times = times_ns // NANOSECONDS_PER_SECOND - float(origin_s) + times_ns % NANOSECONDS_PER_SECOND / 1e9
        sort_times = np.where(np.abs(exact_times - sort_times) < _WATERMARK_MARGIN_S, exact_times, sort_times)
        metadata = np.zeros(len(rows), METADATA_DTYPE)
        metadata["packet"] = self._position << _PACKET_NUMBER_BITS | batch.numbers[rows]  # the order of equal times
        return Datagrams(bytes(records), sizes.cumsum() - sizes, sizes, sort_times, metadata)


def _interleave_batches(readers: Sequence[_RecordReader]) -> Generator[tuple[Datagrams, float], None, None]:
    """Yield each batch with its watermark, for `sort_batches`. An input is open only while its times are due."""
    unfinished = [reader for reader in readers if reader.watermark < math.inf]
    origin_s = int(min((reader.watermark for reader in unfinished), default=0))
    with ExitStack() as stack:
        batches = {reader: stack.enter_context(closing(reader.read_records(origin_s))) for reader in unfinished}
        while batches:
            reader = min(batches, key=lambda reader: reader.watermark)
            records = next(batches[reader])
            if reader.watermark == math.inf:
                batches.pop(reader).close()
            watermark = min((reader.watermark for reader in batches), default=math.inf)
            yield records, watermark - origin_s - _WATERMARK_MARGIN_S
