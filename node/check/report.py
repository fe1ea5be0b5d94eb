"""The report of `check`: the structs that are also its JSON format, and its text format."""

from collections.abc import Iterator
from textwrap import fill

from msgspec import Struct

from ..escaping import escape_unprintable

_LINE_WIDTH = 110
_MAX_CLEAN_SENDERS = 20


class Finding(Struct):
    """All occurrences of one `FindingType` for one sender. `example` describes the one in `first_packet`."""

    code: str
    severity: str
    title: str
    count: int
    first_packet: int
    example: str
    advice: str


class SenderReport(Struct):
    """One application on one host. `application` is None for PDUs that name none."""

    host: str
    application: str | None
    ports: list[int]
    versions: list[int]
    pdus: int
    pdus_per_s: float | None
    entities: int
    findings: list[Finding]


class PduTypeCount(Struct):
    """The count and mean rate of one PDU type. `pdu` is the type's name."""

    pdu_type: int
    pdu: str
    count: int
    per_s: float | None


class TrafficSummary(Struct):
    """Totals and rates of the traffic. Rates are None if the duration is 0. Bandwidth counts UDP payloads."""

    duration_s: float
    datagrams: int
    pdus: int
    bytes: int
    senders: int
    entities: int
    exercises: list[int]
    pdus_per_s: float | None
    bits_per_s: float | None
    peak_pdus_per_s: int
    peak_bits_per_s: int
    pdu_types: list[PduTypeCount]


class CheckReport(Struct):
    """The result of a check. `errors` and `warnings` count findings. `notes` concern the capture or the check."""

    errors: int
    warnings: int
    summary: TrafficSummary
    senders: list[SenderReport]
    notes: list[str]


def as_text(report: CheckReport) -> str:
    """Format `report` as the text that `disworld check` prints."""
    return "\n".join(_iter_report_lines(report))


def _iter_report_lines(report: CheckReport) -> Iterator[str]:
    if report.summary.datagrams:
        yield from _iter_summary_lines(report.summary)
    else:
        yield "No DIS was found."
    clean = [sender for sender in report.senders if not sender.findings]
    for sender in report.senders:
        if sender.findings:
            yield from ("", _format_sender_heading(sender))
            for finding in sender.findings:
                yield from _iter_finding_lines(finding)
    if clean:
        yield ""
        yield from (f"{_format_sender_heading(sender)}: no findings" for sender in clean[:_MAX_CLEAN_SENDERS])
        if len(clean) > _MAX_CLEAN_SENDERS:
            yield f"and {len(clean) - _MAX_CLEAN_SENDERS:,} more senders with no findings"
    for note in report.notes:
        yield from ("", f"Note: {escape_unprintable(note)}")
    yield from ("", f"{_format_count(report.errors, 'error')}, {_format_count(report.warnings, 'warning')}")


def _iter_summary_lines(summary: TrafficSummary) -> Iterator[str]:
    totals = f"{_format_count(summary.pdus, 'PDU')} in {_format_count(summary.datagrams, 'datagram')}"
    yield f"{totals} over {summary.duration_s:,.1f} s, from {_format_count(summary.senders, 'sender')}"
    exercises = "exercise" if len(summary.exercises) == 1 else "exercises"
    yield (
        f"{_format_count(summary.entities, 'entity')};"
        f" {exercises} {', '.join(map(str, summary.exercises)) or 'unknown'}"
    )
    if summary.pdus_per_s is not None and summary.bits_per_s is not None:
        mean = f"{summary.pdus_per_s:,.1f} PDUs a second and {_format_bandwidth(summary.bits_per_s)}"
        yield (
            f"{mean}; in the busiest second {summary.peak_pdus_per_s:,}"
            f" and {_format_bandwidth(summary.peak_bits_per_s)}"
        )
    yield from ("", f"  {'PDU type':<34}{'count':>11}{'a second':>12}")
    for type_count in summary.pdu_types:
        rate = "" if type_count.per_s is None else f"{type_count.per_s:>12,.2f}"
        yield f"  {type_count.pdu_type:>3} {type_count.pdu:<30}{type_count.count:>11,}{rate}"


def _format_sender_heading(sender: SenderReport) -> str:
    name = f"Application {sender.application} at {sender.host}" if sender.application else f"From {sender.host}"
    details = []
    if sender.ports:
        details.append(f"port {'/'.join(map(str, sender.ports))}")
    if sender.versions:
        details.append(f"version {'/'.join(map(str, sender.versions))}")
    details.append(_format_count(sender.pdus, "PDU"))
    details.append(_format_count(sender.entities, "entity"))
    return f"{name} ({', '.join(details)})"


def _iter_finding_lines(finding: Finding) -> Iterator[str]:
    occurrences = "once, in" if finding.count == 1 else f"{finding.count:,} times, first in"
    yield f"  {finding.severity:<8}{finding.title} [{finding.code}]: {occurrences} packet {finding.first_packet}"
    for text in (escape_unprintable(finding.example), finding.advice):
        yield fill(text, _LINE_WIDTH, initial_indent=" " * 10, subsequent_indent=" " * 10, break_on_hyphens=False)


def _format_count(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    plural = "entities" if noun == "entity" else f"{noun}s"
    return f"{count:,} {plural}"


def _format_bandwidth(bits_per_s: float) -> str:
    return f"{bits_per_s / 1e6:,.1f} Mbit/s" if bits_per_s >= 1e6 else f"{bits_per_s / 1e3:,.1f} kbit/s"
