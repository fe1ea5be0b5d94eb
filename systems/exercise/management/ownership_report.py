"""The ownership report: the Event Report in which the new owner of an entity announces itself."""

import struct
from collections.abc import Iterator

from ....protocol import ALL_ENTITIES, EntityId, EventReportPdu, FixedDatum, VariableDatum
from ....protocol.pdus.management import AnyEventReport

OWNERSHIP_REPORT = 17  # the event type
MAX_TRANSFER_COUNT = 2**32 - 1
_STATUS_DATUM_ID = 15800
_STATUS_RECORD = struct.Struct(">3HBx")  # the Ownership Status record: entity id, status and padding
_NEW_OWNER_STATUS = 1
_COUNT_DATUM_ID = 2_000_015_800  # not assigned by SISO, so other implementations ignore it


def build_report(entity_id: EntityId, transfer_count: int) -> EventReportPdu:
    """Return the report that this node owns `entity_id`, which has been transferred `transfer_count` times."""
    record = _STATUS_RECORD.pack(*entity_id, _NEW_OWNER_STATUS)
    return EventReportPdu(
        receiving_id=ALL_ENTITIES,
        event_type=OWNERSHIP_REPORT,
        fixed_datums=[FixedDatum(_COUNT_DATUM_ID, transfer_count)],
        variable_datums=[VariableDatum(_STATUS_DATUM_ID, record)],
    )


def iter_acquired_ids(report: AnyEventReport) -> Iterator[EntityId]:
    """Yield the id of each entity of which the sender of `report` is the new owner. Short records are skipped."""
    for datum in report.variable_datums:
        if datum.datum_id == _STATUS_DATUM_ID and len(datum.value) >= _STATUS_RECORD.size:
            site, application, number, status = _STATUS_RECORD.unpack_from(datum.value)
            if status == _NEW_OWNER_STATUS:
                yield EntityId(site, application, number)


def get_transfer_count(report: AnyEventReport) -> int:
    """Return the transfer count in `report`, or 0 if it has none, as when another implementation sent it."""
    for datum in report.fixed_datums:
        if datum.datum_id == _COUNT_DATUM_ID:
            return datum.value
    return 0
