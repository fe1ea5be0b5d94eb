"""An input of `cut` or `merge`, which is scanned to select packets, and then read again to copy them."""

import logging
import shutil
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Floats, Rows, list_distinct
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.capture import read_batches
from ...protocol.capture.containers import CaptureInterface, PacketBatch
from ...protocol.capture.packet_decoder import FRAGMENT_LINK_DTYPE, DecodedPackets, PacketObserver
from ...protocol.capture.packet_times import DateRepair, DisorderCounter
from ...protocol.capture.reader import read_in_file_order, read_whole_packets
from ..output_files import is_special_file
from .storage import PacketSet, RecordFile

log = logging.getLogger("disworld")

ProgressCallback = Callable[[int], object]


class NumberedPackets(NamedTuple):
    """A batch of packets, with the number of each and the time that readers give it."""

    packets: PacketBatch
    numbers: Rows
    times: Floats  # the same as `packets.times`, except for a date that `DateRepair` replaced


class InputCapture:
    """The capture at `path`. Its temporary files, and its copy if it is a pipe, go in the new `temporary_directory`.

    Attributes, which are complete after `scan_datagrams`:
        packet_count: the number of whole packets.
        earliest_time: the earliest time of a packet, in seconds since 1970.
        disorder: the DIS datagrams that are out of order.
        interfaces: those that have packets, as the keys of a dict, in order of appearance.
        fragment_links: the `FRAGMENT_LINK_DTYPE` record of each IP fragment of a complete UDP datagram.
        leading_fragments: those fragments, without the one that completes each datagram and represents it.
    """

    def __init__(self, path: Path, temporary_directory: Path) -> None:
        temporary_directory.mkdir()
        self.path = path
        self.temporary_directory = temporary_directory
        self.packet_count = 0
        self.earliest_time = np.inf
        self.disorder = DisorderCounter()
        self.interfaces: dict[CaptureInterface, None] = {}
        self.fragment_links = RecordFile(temporary_directory / "fragment-links", FRAGMENT_LINK_DTYPE)
        self.leading_fragments = PacketSet()
        self._seekable_path = path
        if is_special_file(path):
            self._seekable_path = temporary_directory / "pipe-copy"
            with path.open("rb") as pipe, self._seekable_path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)

    def scan_datagrams(
        self, progress: ProgressCallback | None, observer: PacketObserver | None = None
    ) -> Iterator[Datagrams]:
        """Yield the DIS datagrams in file order, and log any damage. The arguments are as for `read_batches`."""

        def observe_packets(decoded: DecodedPackets) -> None:
            self._add_packets(decoded)
            if observer:
                observer(decoded)

        with self._open_file() as file:
            yield from read_in_file_order(file, self.path, self.disorder, progress, log.warning, observe_packets)

    def read_sorted_datagrams(self) -> Iterator[Datagrams]:
        """Yield the DIS datagrams in order of time, without repeating the warnings of the scan."""
        with self._open_file() as file:
            yield from read_batches(self.path, warn=lambda message: None, file=file)

    def read_packets(self) -> Iterator[NumberedPackets]:
        """Yield the packets that were scanned, in file order. Those that a recorder has added since are left out."""
        date_repair = DateRepair()
        read_count = 0
        with self._open_file() as file:
            for packets in read_whole_packets(file):
                times = date_repair.repair(packets.times)[: self.packet_count - read_count]
                if not len(times):
                    return
                yield NumberedPackets(packets, read_count + 1 + np.arange(len(times)), times)
                read_count += len(times)
        if read_count < self.packet_count:
            raise ValueError(
                f"{self.path} shrank from {self.packet_count:,} to {read_count:,} packets while it was read"
            )

    def add_fragments(self, selection: PacketSet) -> None:
        """Add to `selection` every fragment of the datagrams whose completing packets are in it."""
        for links in self.fragment_links.iter_chunks():
            selection.add_packets(links["packet"][selection.match_packets(links["final_packet"])])

    def _open_file(self) -> BufferedReader:
        file = self._seekable_path.open("rb")
        file.seek(0)  # on macOS, every opening of /dev/stdin shares one position
        return file

    def _add_packets(self, decoded: DecodedPackets) -> None:
        packets = decoded.packets
        self.packet_count += len(packets.times)
        self.earliest_time = min(self.earliest_time, float(packets.times.min()))
        for index in list_distinct(packets.headers.interface_indices):
            self.interfaces[packets.headers.interfaces[index]] = None
        links = decoded.fragment_links
        self.fragment_links.append_records(links)
        self.leading_fragments.add_packets(links["packet"][links["packet"] != links["final_packet"]])
