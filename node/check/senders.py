"""The senders of an exercise, with the findings of each. A sender is one application on one host."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array, Rows
from ...protocol.bulk.datagrams import unpack_address
from ...protocol.bulk.field_reader import MISSING, BatchFieldReader
from .finding_types import FindingType
from .report import Finding

MAX_SENDERS = 4096
_MAX_PORTS = 4
_OVERFLOW_KEY = ("further hosts", MISSING)


class PduOrigins(NamedTuple):
    """For each PDU of a batch, the index of its sender in `SenderRegistry.records`, and its packet number."""

    sender: Rows
    packet: Array

    def select(self, selection: Array) -> "PduOrigins":
        """Return the rows in `selection`, which is a mask or an array of indices."""
        return PduOrigins(self.sender[selection], self.packet[selection])


@dataclass
class SenderRecord:
    """The counters and findings of one sender. `application` is `site << 16 | application`, or `MISSING`."""

    host: str
    application: int
    pdu_count: int = 0
    ports: set[int] = field(default_factory=set)
    versions: set[int] = field(default_factory=set)
    findings: dict[FindingType, Finding] = field(default_factory=dict)


class SenderRegistry:
    """Assigns PDUs to senders, and accumulates their findings. It has at most `MAX_SENDERS` records."""

    def __init__(self) -> None:
        self.records: list[SenderRecord] = []
        self._index_by_key: dict[tuple[str, int], int] = {}
        self._index_by_port: dict[tuple[str, int], int] = {}

    @property
    def has_overflowed(self) -> bool:
        """Whether there were too many senders, so that the further ones share one record."""
        return _OVERFLOW_KEY in self._index_by_key

    def identify_senders(self, field_reader: BatchFieldReader, valid_mask: Array) -> PduOrigins:
        """Return the origin of each PDU of a batch, and add those in `valid_mask` to their senders' PDU counts."""
        metadata = field_reader.pdus.get_metadata()
        sources = metadata["source"]
        versions = field_reader.headers["version"] * (field_reader.pdu_type != MISSING)
        applications = field_reader.read_senders()
        columns = (sources["high"], sources["low"], sources["port"], applications, versions)
        first_rows, group_indices = _group_rows(columns)
        group_values = list(zip(*(column[first_rows].tolist() for column in columns), strict=True))
        pdu_counts = np.bincount(group_indices, valid_mask).tolist()
        sender_indices = np.zeros(len(first_rows), np.intp)
        # The groups that name an application come first, since the others are identified by their ports.
        for group_index in (applications[first_rows] <= 0).argsort(kind="stable").tolist():
            host_high, host_low, port, application, version = group_values[group_index]
            host = unpack_address((host_high, host_low, 0))[0]
            sender_index = self._identify_sender(host, port, application)
            sender_indices[group_index] = sender_index
            sender = self.records[sender_index]
            sender.pdu_count += int(pdu_counts[group_index])
            if version:
                sender.versions.add(version)
            if len(sender.ports) < _MAX_PORTS:
                sender.ports.add(port)
                if application > 0:
                    self._index_by_port.setdefault((host, port), sender_index)
        return PduOrigins(sender_indices[group_indices], metadata["packet"])

    def add_finding(
        self, finding_type: FindingType, sender: int, packet: int, format_example: Callable[[], str], count: int = 1
    ) -> None:
        """Add `count` occurrences to the sender at index `sender`.

        `format_example` is called only if `packet` is the earliest so far for this sender and `finding_type`.
        """
        findings = self.records[sender].findings
        finding = findings.get(finding_type)
        if finding is None or packet < finding.first_packet:
            finding = Finding(
                code=finding_type.name.lower(),
                severity=finding_type.severity,
                title=finding_type.title,
                count=finding.count if finding else 0,
                first_packet=packet,
                example=format_example(),
                advice=finding_type.advice,
            )
            findings[finding_type] = finding
        finding.count += count

    def add_findings(
        self, finding_type: FindingType, origins: PduOrigins, mask: Array, format_example: Callable[[int], str]
    ) -> None:
        """Add an occurrence for each row in `mask`. `format_example` is given the earliest row of a sender."""
        rows = mask.nonzero()[0]
        if len(rows):
            rows = rows[origins.packet[rows].argsort(kind="stable")]
            senders, first_indices, counts = np.unique(origins.sender[rows], return_index=True, return_counts=True)
            for sender, row, count in zip(senders.tolist(), rows[first_indices].tolist(), counts.tolist(), strict=True):
                self.add_finding(finding_type, sender, origins.packet.item(row), partial(format_example, row), count)

    def _identify_sender(self, host: str, port: int, application: int) -> int:
        """Return a sender's index. A PDU that names no application belongs to the one that has used its port."""
        if application > 0:
            return self._get_or_add_sender(host, application)
        if (host, port) in self._index_by_port:
            return self._index_by_port[host, port]
        return self._get_or_add_sender(host, MISSING)

    def _get_or_add_sender(self, host: str, application: int) -> int:
        key = (host, application)
        if key not in self._index_by_key and len(self.records) >= MAX_SENDERS - 1:
            key = _OVERFLOW_KEY
        if key not in self._index_by_key:
            self._index_by_key[key] = len(self.records)
            self.records.append(SenderRecord(*key))
        return self._index_by_key[key]


def _group_rows(columns: tuple[Array, ...]) -> tuple[Rows, Rows]:
    """Group the rows by their values in `columns`. Return each group's first row, and each row's group index."""
    order = np.lexsort(columns)
    sorted_columns = (column[order] for column in columns)
    has_changed = np.any([values[1:] != values[:-1] for values in sorted_columns], axis=0)
    is_group_start = np.append(True, has_changed)
    group_indices = np.empty(len(order), np.intp)
    group_indices[order] = is_group_start.cumsum() - 1
    return order[is_group_start], group_indices
