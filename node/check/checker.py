"""Runs every check on a stream of datagrams, and builds the report."""

from collections.abc import Callable
from os import PathLike

import numpy as np

from ...components import Settings
from ...protocol import PduTypes, TransferOwnershipPdu
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import MISSING, BatchFieldReader
from ...protocol.bulk.keys import to_entity_key
from ...protocol.bulk.splitting import SplitResult
from ...protocol.capture import Timeline, read_batches
from ...protocol.filters import Filter, Sieve
from .entities import EntityChecks
from .framing import FramingCheck
from .report import CheckReport, SenderReport
from .request_matching import RequestMatcher
from .senders import MAX_SENDERS, SenderRecord, SenderRegistry
from .traffic import TrafficCounter, compute_rate


class ExerciseChecker:
    """Accumulates findings from `add_datagrams` until `finish_report`.

    `settings` gives the exercise to check, and the heartbeat, timeouts and thresholds that senders should keep to.
    Strings that are appended to `notes` appear in the report.

    Beyond 200,000 entities it may skip Entity State Updates, as the GeoJSON, KML and ACMI exports may.
    """

    def __init__(self, settings: Settings | None = None, pdu_types: PduTypes | None = None) -> None:
        settings = settings or Settings()
        self._pdu_types = pdu_types or PduTypes()
        self.notes: list[str] = []
        self.traffic = TrafficCounter()
        self._sieve = Sieve(Filter.of(exercise=settings.exercise), self._pdu_types)
        self._timeline = Timeline()
        self._senders = SenderRegistry()
        self._entity_checks = EntityChecks(self._senders, settings)
        self._request_matcher = RequestMatcher(self._senders)
        self._packet_count = 0
        self._end_s = 0.0

    def add_datagrams(self, datagrams: Datagrams) -> None:
        """Check a batch, whose times are seconds since 1970. Without packet numbers, it is numbered consecutively."""
        if not datagrams.size:
            return
        metadata = datagrams.get_metadata().copy()
        if not metadata["packet"].any():
            metadata["packet"] = self._packet_count + 1 + np.arange(datagrams.size)
        elapsed_s = self._timeline.compute_elapsed_s(datagrams.times)
        self._packet_count = self._packet_count + datagrams.size
        self._end_s = elapsed_s.item(-1)
        datagrams = self._sieve(datagrams._replace(times=elapsed_s, metadata=metadata))
        if datagrams.size:
            self._check_batch(datagrams)

    def finish_report(self, end_utc: float | None = None) -> CheckReport:
        """Run the final checks, as of the last datagram or of `end_utc`, and return the report. Call it once."""
        if end_utc is not None and self._timeline.start_utc is not None:
            self._end_s = max(self._end_s, end_utc - self._timeline.start_utc)
        active_keys = self._entity_checks.report_findings(self._end_s)
        self._request_matcher.report_findings(self._end_s, active_keys)
        last_states = self._entity_checks.last_states
        entity_counts = np.bincount(last_states.records["sender"], minlength=MAX_SENDERS).tolist()
        senders = list(map(self._build_sender_report, self._senders.records, entity_counts))
        senders.sort(key=lambda sender: (not _has_errors(sender), -sender.pdus))
        severities = [finding.severity for sender in senders for finding in sender.findings]
        entity_count = len(last_states) + last_states.evicted_count
        summary = self.traffic.build_summary(self._end_s, len(senders), entity_count, self._pdu_types)
        return CheckReport(
            severities.count("error"), severities.count("warning"), summary, senders, self._collect_notes()
        )

    def _check_batch(self, datagrams: Datagrams) -> None:
        split_result = SplitResult.from_datagrams(datagrams)
        field_reader = BatchFieldReader(split_result.pdus, self._pdu_types)
        valid_mask = split_result.valid_mask
        origins = self._senders.identify_senders(field_reader, valid_mask)
        self.traffic.count_batch(datagrams, field_reader, valid_mask)
        framing = FramingCheck(split_result, field_reader, origins, self._senders, self._pdu_types)
        framing.check_lengths(datagrams)
        state_mask = framing.find_complete_states()
        for row, pdu in framing.decode_pdus(~state_mask):
            time = split_result.pdus.times.item(row)
            self._request_matcher.process_pdu(pdu, origins.sender.item(row), origins.packet.item(row), time)
            if isinstance(pdu, TransferOwnershipPdu):
                self._entity_checks.ownership.expect_transfer(to_entity_key(pdu.exercise, pdu.entity_id), time)
        if state_mask.any():
            state_pdus = split_result.pdus.select(state_mask)
            self._entity_checks.check_pdus(state_pdus, origins.select(state_mask), has_times=self._end_s > 0)

    def _build_sender_report(self, sender: SenderRecord, entity_count: int) -> SenderReport:
        application = None
        if sender.application != MISSING:
            site_number, application_number = divmod(sender.application, 1 << 16)
            application = f"{site_number}:{application_number}"
        findings = sorted(
            sender.findings.values(), key=lambda finding: (finding.severity, finding.first_packet, finding.code)
        )
        return SenderReport(
            host=sender.host,
            application=application,
            ports=sorted(sender.ports),
            versions=sorted(sender.versions),
            pdus=sender.pdu_count,
            pdus_per_s=compute_rate(sender.pdu_count, self._end_s),
            entities=entity_count,
            findings=findings,
        )

    def _collect_notes(self) -> list[str]:
        notes = self.notes.copy()
        if self._packet_count > 1 and not self._end_s:
            notes.append("all datagrams have the same time, so heartbeats, clocks and motion were not checked")
        if self._senders.has_overflowed:
            notes.append(f"senders beyond the first {MAX_SENDERS - 1:,} are counted as one")
        if self._entity_checks.last_states.evicted_count:
            notes.append("there were more entities than --max-entities, so some are counted twice and checked less")
        return notes


def _has_errors(sender: SenderReport) -> bool:
    return any(finding.severity == "error" for finding in sender.findings)


def check_capture(
    path: str | PathLike[str],
    settings: Settings | None = None,
    pdu_types: PduTypes | None = None,
    *,
    progress: Callable[[int], object] | None = None,
) -> CheckReport:
    """Check the capture at `path` with an `ExerciseChecker`. `progress` is passed to `read_batches`."""
    checker = ExerciseChecker(settings, pdu_types)
    for batch in read_batches(path, progress=progress, warn=checker.notes.append):
        checker.add_datagrams(batch)
    return checker.finish_report()
