"""Copies the packets of a capture that are within a time range and pass a filter."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import numpy as np

from ...protocol import PduTypes
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.splitting import SplitResult
from ...protocol.capture.packet_decoder import DecodedPackets
from ...protocol.capture.packet_encoder import PacketEncoder, compute_times_ns
from ...protocol.capture.reader import CapturePath
from ...protocol.filters import Filter, Sieve
from ..output_files import check_output_path
from .input_capture import InputCapture, NumberedPackets, ProgressCallback
from .output_capture import can_truncate_output, create_encoder, open_output_capture
from .storage import PacketSet


@dataclass(frozen=True)
class TimeRange:
    """From `start_s` up to but excluding `end_s`, in seconds from a capture's first DIS datagram.

    A `start_s` of 0 includes the other packets that precede that datagram.

    Raises:
        ValueError: `start_s` is negative or not finite, or `end_s` is not after it.
    """

    start_s: float = 0.0
    end_s: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < math.inf:
            raise ValueError(f"start must be a finite number of seconds from 0, not {self.start_s}")
        if not self.end_s > self.start_s:
            raise ValueError(f"end must be after the start, but {self.end_s} is not after {self.start_s}")

    def match_times(self, times: Floats, origin: float) -> Array:
        """Return a mask of the `times` that are in the range, if it counts from the time `origin`."""
        elapsed_s = np.maximum(times - origin, 0).round(6)  # float64 times since 1970 are inexact below 1 µs
        mask: Array = (elapsed_s >= round(self.start_s, 6)) & (elapsed_s < round(self.end_s, 6))
        return mask


class CutResult(NamedTuple):
    """The counts of a cut. `unmatched_pdu_count` PDUs fail the filter, but are bundled with one that passes."""

    input_packet_count: int
    output_packet_count: int
    unmatched_pdu_count: int


def cut_capture(
    path: CapturePath,
    output_path: CapturePath,
    time_range: TimeRange | None = None,
    pdu_filter: Filter | None = None,
    *,
    pdu_types: PduTypes | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> CutResult:
    """Copy the packets of `path` that are in `time_range` and pass `pdu_filter`, unchanged and in the same order.

    A datagram is copied whole, with all its IP fragments, if any of its PDUs passes. Packets that are not DIS are
    copied only if there is no filter.

    A fragmented datagram is selected by the time of the fragment that completes it. The fragments of an incomplete one
    count as not DIS. A packet that is out of order is selected by its own time, and keeps its position. The datagrams
    of a log get synthetic headers. A piped input is copied to a temporary file.

    A pcapng output keeps each interface's link type, name and description, each packet's options, and times to the
    nanosecond, but no other blocks. A pcap output holds one link type and no options.

    Args:
        path: the capture, in any format that `read_batches` reads.
        output_path: the file to write, as pcap if it ends in .pcap, and otherwise as pcapng.
        time_range: the times to keep; by default all.
        pdu_filter: the PDUs to keep; by default all.
        pdu_types: the PDU types in which the filter finds ids; by default the standard ones.
        overwrite: whether an existing `output_path` may be replaced.
        progress: called with the number of bytes of `path` that have been scanned.

    Raises:
        ValueError: `path` is not a capture or is `output_path`, or the output's format cannot hold the packets.
        OSError: `output_path` exists and `overwrite` is false, or a file cannot be read or written.
    """
    output_path = Path(output_path)
    check_output_path([Path(path)], output_path)
    with open_output_capture(output_path, overwrite=overwrite) as output, TemporaryDirectory() as directory:
        capture = InputCapture(Path(path), Path(directory, "input"))
        selector = _PacketSelector(capture, time_range or TimeRange(), pdu_filter or Filter(), pdu_types)
        writer = _PacketWriter(output, output_path, capture)
        # Writing during the scan saves parsing the capture again, unless a later packet invalidates the selection.
        is_draft_valid = can_truncate_output(output_path)
        for batch in selector.scan_capture(progress):
            is_draft_valid = is_draft_valid and selector.is_selection_final and writer.has_all_interfaces
            if is_draft_valid:
                writer.write_packets(batch, selector.match_packets(batch))
        if not is_draft_valid:
            if writer.packet_count:
                output.seek(0)
                output.truncate()
            writer = _PacketWriter(output, output_path, capture)
            for batch in capture.read_packets():
                writer.write_packets(batch, selector.match_packets(batch))
        writer.write_header()  # if no packet was selected
    return CutResult(capture.packet_count, writer.packet_count, selector.unmatched_pdu_count)


class _PacketWriter:
    """Writes packets of `capture` to `file`, in the format of `output_path`."""

    def __init__(self, file: BinaryIO | BufferedIOBase, output_path: Path, capture: InputCapture) -> None:
        self.packet_count = 0
        self._file = file
        self._output_path = output_path
        self._capture = capture
        self._encoder: PacketEncoder | None = None
        self._interface_count = 0

    @property
    def has_all_interfaces(self) -> bool:
        """Whether no interface has appeared since the header was written."""
        return self._encoder is None or self._interface_count == len(self._capture.interfaces)

    def write_header(self) -> PacketEncoder:
        """Write the header, unless that has been done, and return its encoder."""
        if self._encoder is None:
            self._interface_count = len(self._capture.interfaces)
            self._encoder = create_encoder(self._output_path, list(self._capture.interfaces))
            self._file.write(self._encoder.build_header())
        return self._encoder

    def write_packets(self, batch: NumberedPackets, mask: Array) -> None:
        rows = mask.nonzero()[0]
        if len(rows):
            records, _ = self.write_header().encode_packets(batch.packets, rows, compute_times_ns(batch.packets, rows))
            self._file.write(records)
            self.packet_count += len(rows)


class _PacketSelector:
    """Decides which packets to copy. The filter sees the datagrams in order of time, as in every other command."""

    def __init__(
        self, capture: InputCapture, time_range: TimeRange, pdu_filter: Filter, pdu_types: PduTypes | None
    ) -> None:
        self.unmatched_pdu_count = 0
        self._capture = capture
        self._time_range = time_range
        self._filter = pdu_filter
        self._pdu_types = pdu_types
        self._origin = math.inf
        self._selection = PacketSet()

    @property
    def is_selection_final(self) -> bool:
        """Whether `match_packets` has been right for each batch as soon as it was scanned."""
        capture = self._capture
        return bool(self._filter) and not capture.disorder.max_delay_s and not capture.fragment_links.record_count

    def scan_capture(self, progress: ProgressCallback | None) -> Iterator[NumberedPackets]:
        """Select the packets, and yield each batch after a provisional selection."""
        decoded_batches: list[DecodedPackets] = []
        # Most captures are in order, and sorting would read them once more.
        sieve = Sieve(self._filter, self._pdu_types)
        for datagrams in self._capture.scan_datagrams(progress, decoded_batches.append):
            self._select_datagrams(datagrams, sieve)
            decoded = decoded_batches.pop()
            numbers = decoded.first_packet + np.arange(decoded.payloads.size)
            yield NumberedPackets(decoded.packets, numbers, decoded.packets.times)
        if self._filter and self._capture.disorder.max_delay_s:
            self.unmatched_pdu_count = 0
            self._selection = PacketSet()
            sieve = Sieve(self._filter, self._pdu_types)
            for datagrams in self._capture.read_sorted_datagrams():
                self._select_datagrams(datagrams, sieve)
        if self._origin == math.inf:
            self._origin = self._capture.earliest_time
        if self._filter:
            self._capture.add_fragments(self._selection)
        else:
            for links in self._capture.fragment_links.iter_chunks():
                is_in_range = self._time_range.match_times(links["final_time"], self._origin)
                self._selection.add_packets(links["packet"][is_in_range])

    def match_packets(self, batch: NumberedPackets) -> Array:
        is_selected = self._selection.match_packets(batch.numbers)
        if not self._filter:
            is_in_range = self._time_range.match_times(batch.times, self._origin)
            is_selected |= is_in_range & ~self._capture.leading_fragments.match_packets(batch.numbers)
        return is_selected

    def _select_datagrams(self, datagrams: Datagrams, sieve: Sieve) -> None:
        self._origin = float(datagrams.times.min(initial=self._origin))
        if not (self._filter and datagrams.size):
            return
        split = SplitResult.from_datagrams(datagrams)
        # Datagrams before the range go through the sieve too, which learns each entity's force, type and location.
        is_match = sieve.match_pdus(split.pdus)
        is_selected = np.zeros(datagrams.size, bool)
        is_selected[split.datagram_indices[is_match]] = True
        is_selected &= self._time_range.match_times(datagrams.times, self._origin)
        self.unmatched_pdu_count += int((is_selected[split.datagram_indices] & ~is_match & split.valid_mask).sum())
        self._selection.add_packets(datagrams.get_metadata()["packet"][is_selected])
