"""Line-oriented output of `listen`, `dump` and `view --headless`: JSON Lines, and entity events as text."""

import sys
from collections.abc import Callable, Sequence

import msgspec

from ....components import EntityFrozen, EntityJoined, EntityLeft, Frame
from ....protocol import DecodeError, Pdu, PduTypes, to_json
from ....protocol.bulk.datagrams import Datagrams, format_address
from ....protocol.bulk.state_json.formatting import format_state_lines
from ....systems import Phase, System
from ...escaping import escape_unprintable
from .rows import HEADING_LINE, format_rows, format_totals

_MAX_UPDATE_LINES = 50

_Line = tuple[str, str]  # the event column, and the rest of the line


def format_json_lines(
    datagrams: Datagrams, pdu_types: PduTypes, *, with_metadata: bool = False
) -> tuple[bytes, list[tuple[int, DecodeError]]]:
    """Return a line of JSON for each valid PDU, and each decode error with its packet number.

    `with_metadata` wraps each PDU in an object that has its packet's number, time and addresses.
    """
    chunks: list[bytes] = []
    errors = []
    metadata = datagrams.get_metadata()
    prefix = b""
    suffix = b"}\n" if with_metadata else b"\n"
    state_lines = format_state_lines(datagrams)
    for row, payload in enumerate(datagrams.to_payloads()):
        if with_metadata:
            source, destination, packet_number, *_ = metadata.item(row)
            wrapper = {
                "packet": packet_number,
                "time": datagrams.times.item(row),
                "source": format_address(source),
                "destination": format_address(destination),
            }
            prefix = msgspec.json.encode(wrapper)[:-1] + b',"pdu":'
        state_line = state_lines[row]
        if state_line:
            chunks += prefix, state_line, suffix
            continue
        try:
            for pdu in pdu_types.decode(payload):
                chunks += prefix, to_json(pdu), suffix
        except DecodeError as error:
            errors.append((metadata["packet"].item(row), error.with_traceback(None)))
    return b"".join(chunks), errors


class JsonLinePrinter(System):
    """Prints each received PDU as a line of JSON."""

    phase = Phase.PRESENT

    def process(self, frame: Frame) -> None:
        """Print the frame's PDUs, and flush standard output."""
        if frame.inbox.pdus.size:
            sys.stdout.buffer.write(b"\n".join(map(to_json, frame.received(Pdu))) + b"\n")
            sys.stdout.buffer.flush()


class EntityLinePrinter(System):
    """Prints a line when an entity joins, freezes or leaves, and once a second for each updated remote entity.

    `get_time` returns the value of the time column, in seconds.
    """

    phase = Phase.PRESENT

    def __init__(self, get_time: Callable[[Frame], float] = lambda frame: frame.now) -> None:
        self._get_time = get_time
        self._last_summary_time = 0.0

    def start(self, frame: Frame) -> None:
        """Print the column headings."""
        print(f"{'time':>8} {'event':<11} {HEADING_LINE}", flush=True)

    def process(self, frame: Frame) -> None:
        """Print the frame's events, and the updated entities if a second has passed."""
        lines: list[_Line] = []
        changes: list[EntityJoined | EntityFrozen] = [*frame.events(EntityJoined), *frame.events(EntityFrozen)]
        if changes:
            lines += _format_changes(frame, changes)
        for event in frame.events(EntityLeft):
            text = f"{event.entity.exercise:>3} {event.entity.id!s:<15} {escape_unprintable(event.marking)}"
            lines.append((event.reason, text))
        if frame.now >= self._last_summary_time + 1:
            lines += _format_updates(frame, self._last_summary_time)
            self._last_summary_time = frame.now
        if lines:
            time_s = self._get_time(frame)
            print("\n".join(f"{time_s:8.2f} {label:<11} {text}" for label, text in lines), flush=True)


def _format_updates(frame: Frame, since_time: float) -> list[_Line]:
    """Return lines for the remote entities that have sent a PDU, other than their first, after `since_time`."""
    remote = frame.world.remote
    received_times = remote.get_received_times()
    updated_rows = ((received_times > since_time) & (received_times > remote.get_join_times())).nonzero()[0]
    if not len(updated_rows):
        return []
    texts = format_rows(remote.columns(updated_rows[:_MAX_UPDATE_LINES]))
    omitted_count = len(updated_rows) - _MAX_UPDATE_LINES
    if omitted_count > 0:
        texts.append(f"and {omitted_count:,} more; {format_totals(len(remote), frame.stats)}")
    return [("update", text) for text in texts]


def _format_changes(frame: Frame, events: Sequence[EntityJoined | EntityFrozen]) -> list[_Line]:
    """Return a full line for each event of a remote entity, and a short one if the entity has already left."""
    remote = frame.world.remote
    remote_events = [event for event in events if event.entity.alive and not event.entity.local]
    columns = remote.columns(remote.get_rows([event.entity for event in remote_events]))
    lines = list(zip(map(_get_event_label, remote_events), format_rows(columns), strict=True))
    for event in events:
        if not event.entity.alive:
            lines.append((_get_event_label(event), f"{event.entity.exercise:>3} {event.entity.id}"))
    return lines


def _get_event_label(event: EntityJoined | EntityFrozen) -> str:
    if isinstance(event, EntityJoined):
        return "joined"
    return "frozen" if event.frozen else "thawed"
