"""Builds the report of a capture file."""

import logging
from collections.abc import Callable
from contextlib import closing
from os import PathLike
from pathlib import Path

from ...components import Settings
from ...protocol import PduTypes
from ...protocol.filters import Filter
from ..analysis.accumulator import ReportAccumulator
from ..analysis.model import EntityStatus, Report
from ..escaping import escape_unprintable
from ..replay.timed_capture import TimedCapture

log = logging.getLogger("disworld")


def read_report(
    path: str | PathLike[str],
    pdu_filter: Filter | None = None,
    *,
    settings: Settings | None = None,
    pdu_types: PduTypes | None = None,
    progress: Callable[[int], object] | None = None,
    infer_timeouts: bool | None = None,
) -> Report:
    """Return the report of a capture. A damaged file gives all that is whole; its `warnings` are also logged.

    Args:
        path: The capture, which may be a pipe.
        pdu_filter: Selects the entities, shots and events that are listed.
        settings: The timeouts.
        pdu_types: The known PDU types.
        progress: Called with the number of the file's bytes that have been read.
        infer_timeouts: Whether a slow heartbeat lengthens an entity's timeout. Default: if `timeout` is the default.

    Raises:
        CaptureError: The file is not a capture.
    """
    pdu_types = pdu_types or PduTypes()
    with closing(TimedCapture(path, pdu_types, settings or Settings(), infer_timeouts)) as capture:
        timeouts = capture.load_timeouts(progress)
        accumulator = ReportAccumulator(timeouts, pdu_filter, pdu_types)
        for batch in capture.read_batches(progress):
            accumulator.add_datagrams(batch)
    # A file name may have undecodable bytes, which no output can encode.
    report = accumulator.build_report(escape_unprintable(Path(path).name), capture.utc_at_zero)
    for warning in report.warnings:
        log.warning("%s: %s", path, warning)
    timeouts.warn_of_timeouts(sum(entity.status is EntityStatus.TIMED_OUT for entity in report.entities))
    # A report is passed on to others, so it has the file's name and not its directory.
    report.warnings[:0] = [warning.replace(str(path), report.summary.source, 1) for warning in capture.warnings]
    return report
