"""What the logistics PDUs show of remote entities' supplies. DIS has no PDU that gives an entity's stock."""

import math
from bisect import bisect_right
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ....protocol import DecodeError, EntityId, PduTypes, ResupplyOfferPdu, ResupplyReceivedPdu, ServiceRequestPdu
from ....protocol.bulk.datagrams import Datagrams
from ....protocol.bulk.keys import to_entity_key
from ....protocol.bulk.splitting import read_pdu_type_numbers
from ....protocol.pdus.logistics import Supply
from ....systems.common.ttl_cache import TtlCache

_PDU_TYPES = [pdu_class.pdu_type for pdu_class in (ServiceRequestPdu, ResupplyOfferPdu, ResupplyReceivedPdu)]
_MAX_ENTITIES = 2000
_MAX_REPORTS_PER_ENTITY = 32
_MAX_SUPPLIES_PER_REPORT = 16


class SupplyReport(NamedTuple):
    """The `supplies` that an entity requested, offered, received or delivered, as `verb` says."""

    time_s: float
    verb: str
    supplies: list[Supply]


class SupplyLog:
    """The latest supply reports of each entity. One thread may add PDUs while another reads."""

    def __init__(self) -> None:
        self._reports = TtlCache[tuple[SupplyReport, ...]](math.inf, _MAX_ENTITIES)
        self._pdu_types = PduTypes()

    def add_pdus(self, pdus: Datagrams) -> None:
        """Add the logistics PDUs among the next single `pdus`."""
        pdus = pdus.select(np.isin(read_pdu_type_numbers(pdus), _PDU_TYPES))
        for time_s, payload in zip(pdus.times.tolist(), pdus.to_payloads(), strict=True):
            with suppress(DecodeError):
                pdu = self._pdu_types.decode_one(payload)
                subjects: list[tuple[EntityId, str]]
                match pdu:
                    case ServiceRequestPdu():
                        subjects = [(pdu.requesting_id, "requested")]
                    case ResupplyOfferPdu():
                        subjects = [(pdu.supplying_id, "offered")]
                    case ResupplyReceivedPdu():
                        subjects = [(pdu.receiving_id, "received"), (pdu.supplying_id, "delivered")]
                    case _:
                        continue
                for entity_id, verb in subjects:
                    report = SupplyReport(time_s, verb, pdu.supplies[:_MAX_SUPPLIES_PER_REPORT])
                    self._add_report(to_entity_key(pdu.exercise, entity_id), report)

    def find_report(self, key: int, time_s: float) -> SupplyReport | None:
        """Return the last report of entity `key` until `time_s`, or None."""
        reports = self._reports.get(key, time_s) or ()
        count = bisect_right(reports, time_s, key=attrgetter("time_s"))
        return reports[count - 1] if count else None

    def _add_report(self, key: int, report: SupplyReport) -> None:
        reports = self._reports.get(key, report.time_s) or ()
        is_repeated = bool(reports) and (reports[-1].verb, reports[-1].supplies) == (report.verb, report.supplies)
        if report.supplies and not is_repeated:
            self._reports.put(key, (*reports, report)[-_MAX_REPORTS_PER_ENTITY:], report.time_s)
