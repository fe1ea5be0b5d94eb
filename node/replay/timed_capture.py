"""A capture on the time axis that export, replay and view share, with its entities' timeouts."""

import io
import logging
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

from ...components import Settings
from ...protocol import PduTypes
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.splitting import split_datagrams
from ...protocol.capture import Timeline, read_batches
from .coarse_times import TimeRefiner
from .timeouts import EntityTimeouts, HeartbeatEstimator

log = logging.getLogger("disworld")


class TimedCapture:
    """Reads a capture as often as needed, and logs each of its warnings once. Call `close` afterwards.

    Args:
        path: The capture, which may be a pipe.
        pdu_types: The known PDU types.
        settings: The timeouts and `max_entities`.
        infer_timeouts: Whether a slow heartbeat lengthens an entity's timeout. Default: if `timeout` is the default.
    """

    def __init__(
        self, path: str | PathLike[str], pdu_types: PduTypes, settings: Settings, infer_timeouts: bool | None = None
    ) -> None:
        self.path = path
        self.utc_at_zero = 0.0
        """The time of the first datagram, in seconds since 1970, once that has been read."""
        self.warnings: list[str] = []
        """The distinct warnings about the file that have been logged so far."""
        self._pdu_types = pdu_types
        self._settings = settings
        if infer_timeouts is None:
            infer_timeouts = settings.timeout == Settings().timeout
        self._infer_timeouts = infer_timeouts
        self._timeouts: EntityTimeouts | None = None
        self._first_pass_size = 0  # the bytes that `load_timeouts` has reported
        self._pipe_copy: io.BufferedRandom | None = None

    def load_timeouts(self, progress: Callable[[int], object] | None = None) -> EntityTimeouts:
        """Return the entities' timeouts. Call it before `read_batches`, or after `read_and_infer_timeouts`.

        To infer them it reads the capture, for which a pipe is copied to a temporary file. That pass is then the first
        half of `progress`, and `read_batches` is the second.
        """
        if not self._infer_timeouts:
            return EntityTimeouts(self._settings)
        if self._timeouts is None:
            if not Path(self.path).is_file():
                self._copy_pipe()

            def report_progress(byte_count: int) -> None:
                if progress:
                    self._first_pass_size = byte_count
                    progress(byte_count // 2)

            for _ in self._estimate_heartbeats(self._read_elapsed_times(report_progress)):
                pass
        assert self._timeouts is not None
        return self._timeouts

    def read_batches(self, progress: Callable[[int], object] | None = None) -> Generator[Datagrams, None, None]:
        """Yield the datagrams, with times in seconds from the first, refined if the capture's are coarse."""

        def report_progress(byte_count: int) -> None:
            if progress:
                progress((self._first_pass_size + byte_count) // 2 if self._first_pass_size else byte_count)

        refiner = TimeRefiner(self._pdu_types)
        with closing(self._read_elapsed_times(report_progress)) as batches:
            yield from map(refiner.adjust_times, batches)

    def read_and_infer_timeouts(self, progress: Callable[[int], object] | None = None) -> Iterator[Datagrams]:
        """Yield what `read_batches` does. After the last batch, `load_timeouts` needs no pass of its own."""
        refiner = TimeRefiner(self._pdu_types)
        with closing(self._read_elapsed_times(progress)) as batches:
            if self._infer_timeouts:
                yield from map(refiner.adjust_times, self._estimate_heartbeats(batches))
            else:
                yield from map(refiner.adjust_times, batches)

    def close(self) -> None:
        """Delete the temporary copy of a pipe, if there is one."""
        if self._pipe_copy is not None:
            self._pipe_copy.close()

    def _estimate_heartbeats(self, batches: Iterator[Datagrams]) -> Iterator[Datagrams]:
        """Yield `batches` unchanged, and store the timeouts after the last."""
        estimator = HeartbeatEstimator(self._settings)
        for batch in batches:
            estimator.add_pdus(split_datagrams(batch, []))
            yield batch
        self._timeouts = estimator.compute_timeouts()

    def _copy_pipe(self) -> None:
        with Path(self.path).open("rb") as pipe:
            self._pipe_copy = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
            shutil.copyfileobj(pipe, self._pipe_copy)

    def _read_elapsed_times(self, progress: Callable[[int], object] | None) -> Generator[Datagrams, None, None]:
        timeline = Timeline()
        if self._pipe_copy is not None:
            self._pipe_copy.seek(0)
        with closing(read_batches(self.path, progress=progress, warn=self._warn_once, file=self._pipe_copy)) as batches:
            for batch in batches:
                elapsed_s = timeline.compute_elapsed_s(batch.times).round(6)
                self.utc_at_zero = timeline.start_utc or 0.0
                yield batch._replace(times=elapsed_s)

    def _warn_once(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)
