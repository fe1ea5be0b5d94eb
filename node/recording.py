"""Records what a node receives and sends, as pcapng."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ..components import Frame
from ..components.transport import DatagramTap
from ..protocol.arrays import Rows
from ..protocol.bulk.datagrams import Datagrams, build_metadata
from ..protocol.capture.writer import build_file_header, build_packet_blocks
from ..systems import Phase, System
from .output_files import create_output_file, restore_on_failure

if TYPE_CHECKING:
    from .node import Node

_WRITE_INTERVAL_S = 0.1
_FLUSH_THRESHOLD_BYTES = 4 << 20
_MAX_PENDING_BYTES = 64 << 20
_CLOCK_RESET_THRESHOLD_S = 1.0


class CaptureRecorder:
    """Writes datagrams to a new pcapng file, in a thread so that a slow disk does not delay the sockets.

    Args:
        path: the file to create.
        overwrite: whether an existing file may be replaced.
        sieve: returns the datagrams to record from each batch. It is called in the writer thread.

    Attributes:
        datagram_count: the number of datagrams in the file.
        byte_count: the size of the file.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        overwrite: bool = False,
        sieve: Callable[[Datagrams], Datagrams] | None = None,
    ) -> None:
        self.datagram_count = 0
        self.byte_count = 0
        self._path = path
        self._sieve = sieve
        self._pending_batches: list[tuple[Datagrams, bool]] = []
        self._pending_bytes = 0
        self._latest_time = 0.0
        self._condition = threading.Condition()
        self._is_closing = False
        self._error: Exception | None = None
        header = build_file_header()
        self._file = create_output_file(path, overwrite=overwrite, header_bytes=len(header))
        try:
            self._write_blocks(header, np.array([len(header)]))
        except OSError:
            self._file.close()
            raise
        self._thread = threading.Thread(target=self._run_writer, name="recorder", daemon=True)
        self._thread.start()

    def add_datagrams(self, datagrams: Datagrams, sent: bool = False) -> None:
        """Queue `datagrams`, whose times are seconds since 1970. Blocks only if the write queue is full."""
        with self._condition:
            while self._pending_bytes > _MAX_PENDING_BYTES and not self._is_closing:
                self._condition.wait()
            if not self._is_closing:
                self._pending_batches.append((datagrams, sent))
                self._pending_bytes += len(datagrams.data) + datagrams.get_metadata().nbytes
                if self._pending_bytes > _FLUSH_THRESHOLD_BYTES:
                    self._condition.notify_all()

    def raise_if_failed(self) -> None:
        """Raise the error that stopped the writer thread, if there is one. Each error is raised only once."""
        error = self._error
        if error:
            self._error = None
            raise error

    def close(self) -> None:
        """Write the queued datagrams, close the file, and raise any error of the writer thread."""
        self._request_stop()
        self._thread.join()
        self._file.close()
        self.raise_if_failed()

    def _request_stop(self) -> None:
        with self._condition:
            self._is_closing = True
            self._condition.notify_all()

    def _run_writer(self) -> None:
        is_last_write = False
        while not is_last_write:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_closing or self._pending_bytes > _FLUSH_THRESHOLD_BYTES, _WRITE_INTERVAL_S
                )
                batches = self._pending_batches
                self._pending_batches = []
                self._pending_bytes = 0
                is_last_write = self._is_closing
                self._condition.notify_all()
            try:
                self._write_batches(batches)
            except Exception as error:
                self._error = error
                is_last_write = True
                self._request_stop()

    def _write_batches(self, batches: list[tuple[Datagrams, bool]]) -> None:
        runs = []
        for sent, run in groupby(batches, key=itemgetter(1)):
            joined = Datagrams.join([datagrams for datagrams, _ in run])
            runs.append((self._sieve(joined) if self._sieve else joined, sent))
        datagrams = Datagrams.join([run for run, _ in runs])
        if datagrams.size:
            # What arrives while a frame runs is written after what that frame sends, and must not look older.
            latest = np.maximum.accumulate(np.maximum(datagrams.times, self._latest_time))
            times = np.where(latest - datagrams.times < _CLOCK_RESET_THRESHOLD_S, latest, datagrams.times)
            self._latest_time = times[-1]
            directions = np.repeat([sent for _, sent in runs], [run.size for run, _ in runs])
            self._write_blocks(*build_packet_blocks(datagrams._replace(times=times), directions))
            self.datagram_count += datagrams.size

    def _write_blocks(self, blocks: bytes | bytearray, ends: Rows) -> None:
        """Write `blocks`, which end at the offsets `ends`. After an error, truncate the file to a complete block."""
        written_bytes = 0
        try:
            while written_bytes < len(blocks):
                written_bytes += self._file.write(memoryview(blocks)[written_bytes:])
        except OSError as error:
            written_ends = ends[ends <= written_bytes]
            self.datagram_count += len(written_ends)
            with suppress(OSError):
                self._file.truncate(self.byte_count + int(written_ends.max(initial=0)))
            message = f"{error.strerror}; the recording ends here, and holds {self.datagram_count:,} datagrams"
            raise OSError(error.errno, message, str(self._path)) from None
        self.byte_count += written_bytes


class _RecorderErrorCheck(System):
    """Stops the node when its recording fails."""

    phase = Phase.PRESENT

    def __init__(self, recorder: CaptureRecorder) -> None:
        self._recorder = recorder

    def process(self, frame: Frame) -> None:
        self._recorder.raise_if_failed()


def make_utc_tap(node: "Node", callback: Callable[[Datagrams, bool], None]) -> DatagramTap:
    """Return a tap that calls `callback(datagrams, is_sent)` with times in seconds since 1970.

    The kernel's receive timestamps are used where they are available.
    """

    def convert_times(datagrams: Datagrams, sent: bool) -> None:
        if datagrams.metadata is None:  # the transport has no UDP addresses
            datagrams = datagrams._replace(metadata=build_metadata(*node.transport.send_addresses, datagrams.size))
        frame = node.frame
        kernel_times = datagrams.get_metadata()["utc"]
        if not frame.stats.frames or (sent and node.transport.is_live):
            times = np.full(datagrams.size, time.time())
        else:
            times = datagrams.times + (frame.utc - frame.now)
        callback(datagrams._replace(times=np.where(kernel_times > 0, kernel_times, times)), sent)

    return convert_times


@contextmanager
def recording(
    node: "Node",
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    sieve: Callable[[Datagrams], Datagrams] | None = None,
) -> Iterator[CaptureRecorder]:
    """Record every datagram that `node` receives or sends in the block, with a `CaptureRecorder`.

    Close the node inside the block to record the deactivations of its entities.

    Raises:
        OSError: if `path` exists and `overwrite` is false, or if the file cannot be written.
    """
    with restore_on_failure(), closing(CaptureRecorder(path, overwrite=overwrite, sieve=sieve)) as recorder:
        node.add(_RecorderErrorCheck(recorder), critical=True)
        tap = make_utc_tap(node, recorder.add_datagrams)
        node.transport.add_tap(tap)
        try:
            yield recorder
        finally:
            node.transport.taps.remove(tap)
