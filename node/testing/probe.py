"""The Probe: sends PDUs to an application under test, and asserts on what that application sends."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from ...components import Arrival, Entity, Settings
from ...components.frame import Inbox, require_pdu_class
from ...components.transport import MAX_DATAGRAMS_PER_FRAME
from ...protocol import DecodeError, EntityId, Pdu
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ..background_reader import BackgroundReader
from ..check import CheckReport, as_text
from ..clock import END_TOLERANCE_S
from ..node import Node
from ..recording import make_utc_tap
from .buffer import TYPE_NUMBER_COUNT, Chunk, PduBuffer
from .labels import convert_enumerated_fields
from .matching import Matcher, build_entity_matcher, build_pdu_matcher
from .messages import format_entity, format_pdu, format_row, iter_entity_lines, iter_traffic_lines, join_lines

P = TypeVar("P", bound=Pdu)

_DEFAULT_TIMEOUT_S = 6.0  # longer than the default heartbeat interval
_MIN_BUFFER_BYTES = 1 << 20


class Probe:
    """A DIS node for testing another application. Use it as a context manager, or call `close`.

    A background thread buffers every PDU from construction on. The node's frames run only inside the probe's methods,
    so `world` does not change between calls. A failed expectation raises AssertionError, with the traffic received.

    Args:
        settings: the base settings, as for `Node`.
        max_buffer_bytes: the memory for buffered PDUs. Beyond it the oldest are evicted.
        options: the keywords of `Node`.

    Attributes:
        settings, transport, world, spawn: those of the node.

    Raises:
        ValueError: if `max_buffer_bytes` is less than 1 MiB, and as `Node` does.
    """

    def __init__(
        self, settings: Settings | None = None, /, *, max_buffer_bytes: int = 64 << 20, **options: Any
    ) -> None:
        if not max_buffer_bytes >= _MIN_BUFFER_BYTES:
            raise ValueError(f"max_buffer_bytes must be at least {_MIN_BUFFER_BYTES}, not {max_buffer_bytes}")
        node = Node(settings, **options)
        self.settings = node.settings
        self.transport = node.transport
        self.world = node.world
        self.spawn = node.spawn
        self._node = node
        self._pdu_types = node.frame.pdu_types
        self._buffer = PduBuffer(max_buffer_bytes, node.settings, self._pdu_types)
        self._cleared_drop_count = 0
        self._reader = BackgroundReader(node.transport)
        try:
            # The backlog holds what arrives between two calls, and not between two frames.
            self.transport.max_datagrams_per_frame = MAX_DATAGRAMS_PER_FRAME
            self.transport.add_tap(make_utc_tap(node, self._buffer_datagrams))
            node.run(0)  # starts the clock
            self._reader.start()
        except BaseException:
            node.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop receiving, deactivate the probe's own entities, and close the transport."""
        self._reader.stop()
        self._node.close()

    def send(self, pdu: Pdu | bytes | bytearray) -> None:
        """Send `pdu` at once, with its header filled in as by `Node.send`. Bytes are sent unchanged.

        Raises TypeError if `pdu` is neither.
        """
        if isinstance(pdu, bytes | bytearray):
            self._node.frame.outbox.append(bytes(pdu))
        else:
            self._node.send(pdu)
        self._run_node(0)

    def run(self, duration_s: float) -> None:
        """Run the node for `duration_s` seconds, so that `world` is updated and its own entities are published."""
        _require_duration("duration_s", duration_s)
        for _ in self._iter_polls(duration_s):
            pass

    def clear(self) -> None:
        """Exclude the PDUs received so far from `expect_pdu` and `expect_no_pdu`. They are still checked."""
        self._run_node(0)
        with self._reader.lock:
            self._buffer.mark_all_read()
            self._cleared_drop_count = self.transport.collect_stats().dropped

    def expect_pdu(
        self,
        pdu_class: type[P],
        /,
        where: Callable[[P], object] | None = None,
        *,
        timeout_s: float = _DEFAULT_TIMEOUT_S,
        **fields: Any,
    ) -> P:
        """Return the oldest matching PDU that has not been returned or cleared, waiting up to `timeout_s` for one.

        Args:
            pdu_class: the class of the PDU. `Pdu` matches all.
            where: a predicate on the PDU.
            timeout_s: the maximum wait, in seconds.
            fields: by field name, a value in any form that `encode` takes, a `pytest.approx`, or a predicate.

        Raises:
            AssertionError: if none arrives.
            TypeError: if `pdu_class` has no field of one of those names.
            ValueError: if a value is invalid for its field, or `timeout_s` is negative or not finite.
        """
        __tracebackhide__ = True
        matcher = self._build_pdu_matcher(pdu_class, fields, where)
        malformed_lines = []
        for chunk, row, pdu in self._iter_unread(pdu_class, timeout_s):
            if isinstance(pdu, DecodeError):
                malformed_lines = [f"Of that type, but not decoded: {self._format_row(chunk, row)}"]
            elif isinstance(pdu, pdu_class) and matcher.test_candidate(pdu):
                chunk.is_unread[row] = False
                return pdu
        raise self._build_failure(
            f"no {matcher.describe_conditions()} arrived within {timeout_s:g} s",
            *_iter_nearest_lines(matcher, format_pdu),
            *malformed_lines,
            *self._iter_loss_lines(pdu_class),
        )

    def expect_no_pdu(
        self,
        pdu_class: type[P],
        /,
        where: Callable[[P], object] | None = None,
        *,
        timeout_s: float = 1.0,
        **fields: Any,
    ) -> None:
        """Assert that `expect_pdu` with the same arguments would find nothing, which takes `timeout_s` seconds.

        It also fails if a PDU of that type is malformed or may have been lost, since that PDU may have matched.
        """
        __tracebackhide__ = True
        matcher = self._build_pdu_matcher(pdu_class, fields, where)
        heading = f"expected no {matcher.describe_conditions()} since the start or the last clear()"
        for chunk, row, pdu in self._iter_unread(pdu_class, timeout_s):
            if isinstance(pdu, DecodeError) or (isinstance(pdu, pdu_class) and matcher.test_candidate(pdu)):
                raise self._build_failure(f"{heading}, but one arrived", f"  {self._format_row(chunk, row)}")
        loss_lines = list(self._iter_loss_lines(pdu_class))
        if loss_lines:
            raise self._build_failure(f"{heading}, but one may have been lost", *loss_lines)

    def expect_entity(
        self,
        id: EntityId | str | None = None,
        *,
        where: Callable[[Entity], object] | None = None,
        timeout_s: float = _DEFAULT_TIMEOUT_S,
        **fields: Any,
    ) -> Entity:
        """Return a remote entity whose present state matches, waiting up to `timeout_s` for one.

        `fields` are attributes of `State` and `EntityInfo`. Their values and the exceptions are as for `expect_pdu`.
        """
        __tracebackhide__ = True
        _require_duration("timeout_s", timeout_s)
        if id is not None:
            fields = {"id": id} | fields
        for _ in self._iter_polls(timeout_s):
            matcher = build_entity_matcher(fields, where)  # anew, since the last nearest entity may have left
            for entity in self.world.remote.entities:
                if matcher.test_candidate(entity):
                    return entity
        raise self._build_failure(
            f"no {matcher.describe_conditions()} was present within {timeout_s:g} s",
            *_iter_nearest_lines(matcher, format_entity),
            *iter_entity_lines(self.world.remote.entities),
        )

    def expect_no_errors(self) -> CheckReport:
        """Assert that PDUs have arrived and that `build_check_report` has no errors, and return that report."""
        __tracebackhide__ = True
        report = self.build_check_report()
        if report.errors:
            raise AssertionError(f"check found errors in the traffic\n{as_text(report)}")
        if not report.summary.pdus:
            raise self._build_failure("no PDU of the exercise has arrived, so nothing was checked")
        return report

    def build_check_report(self) -> CheckReport:
        """Return the report of `disworld check` on everything received so far. What the probe sent is left out."""
        self._run_node(0)
        with self._reader.lock:
            drop_count = self.transport.collect_stats().dropped
            notes = [f"{drop_count:,} datagrams were dropped before the probe read them"] if drop_count else []
            return self._buffer.build_check_report(self._node.frame.utc, notes)

    def get_arrivals(self, pdu_class: type[P]) -> list[Arrival[P]]:
        """Return every buffered PDU of `pdu_class`, even if matched or cleared, with its source and arrival time."""
        require_pdu_class(pdu_class)
        self._run_node(0)
        utc_at_zero = self._get_utc_at_zero()
        pdus = Datagrams.join([chunk.pdus.select(chunk.is_valid) for chunk in self._get_chunks()])
        inbox = Inbox(pdus._replace(times=pdus.times - utc_at_zero), self._pdu_types)
        arrivals = inbox.get_arrivals(pdu_class, utc_at_zero)
        for arrival in arrivals:
            convert_enumerated_fields(arrival.pdu)
        return [arrival for arrival in arrivals if self.settings.exercise in (None, arrival.pdu.exercise)]

    def _buffer_datagrams(self, datagrams: Datagrams, is_sent: bool) -> None:
        if not is_sent:
            self._buffer.add_datagrams(datagrams)
            if self.transport.is_live:
                self.transport.trim_backlog()

    def _run_node(self, duration_s: float) -> None:
        self._reader.raise_if_failed()
        with self._reader.lock:
            self._node.run(duration_s)

    def _iter_polls(self, duration_s: float) -> Iterator[None]:
        """Run a frame and yield, at once and then at the node's rate, until `duration_s` has passed."""
        frame = self._node.frame
        self._run_node(0)
        end_time = frame.now + duration_s
        yield
        while end_time - frame.now > END_TOLERANCE_S:
            interval_s = min(1 / self.settings.rate, end_time - frame.now)
            if self.transport.read_clock:
                time.sleep(max(0, frame.now + interval_s - self.transport.read_clock()))
                self._run_node(0)
            else:
                self._run_node(interval_s)
            yield

    def _iter_unread(self, pdu_class: type[Pdu], timeout_s: float) -> Iterator[tuple[Chunk, int, Pdu | DecodeError]]:
        """Yield each unread PDU with a type number of `pdu_class` that is buffered or arrives within `timeout_s`."""
        _require_duration("timeout_s", timeout_s)
        type_mask = self._build_type_mask(pdu_class)
        next_index = 0
        for _ in self._iter_polls(timeout_s):
            for chunk in self._get_chunks(next_index):
                next_index = chunk.index + 1
                for row, pdu in chunk.iter_unread(type_mask):
                    yield chunk, row, pdu

    def _get_chunks(self, start_index: int = 0) -> list[Chunk]:
        with self._reader.lock:
            return self._buffer.get_chunks(start_index)

    def _get_utc_at_zero(self) -> float:
        return self._node.frame.utc - self._node.frame.now

    def _build_type_mask(self, pdu_class: type[Pdu]) -> Array:
        type_mask = np.zeros(TYPE_NUMBER_COUNT, bool)
        type_mask[list(self._pdu_types.get_type_numbers((pdu_class,)))] = True
        return type_mask

    def _build_pdu_matcher(
        self, pdu_class: type[Pdu], fields: dict[str, Any], where: Callable[[Any], object] | None
    ) -> Matcher[Pdu]:
        require_pdu_class(pdu_class)
        self._pdu_types.get_type_numbers((pdu_class,))  # raises for an unregistered class
        if self.settings.exercise is not None:
            fields = {"exercise": self.settings.exercise} | fields
        return build_pdu_matcher(pdu_class, fields, where)

    def _format_row(self, chunk: Chunk, row: int) -> str:
        return format_row(chunk, row, self._get_utc_at_zero())

    def _iter_loss_lines(self, pdu_class: type[Pdu]) -> Iterator[str]:
        """Yield a line for each way in which PDUs of `pdu_class` may have been lost since the last `clear`."""
        with self._reader.lock:
            evicted_count = self._buffer.evicted_unread_counts[self._build_type_mask(pdu_class)].sum()
            drop_count = self.transport.collect_stats().dropped - self._cleared_drop_count
        if evicted_count:
            yield f"{evicted_count:,} unread PDUs of that type were evicted; raise max_buffer_bytes, or call clear()"
        if drop_count:
            yield f"{drop_count:,} datagrams were dropped before the probe read them"

    def _build_failure(self, *lines: str) -> AssertionError:
        """Return an error whose message has `lines`, the transport's addresses, and the buffered traffic."""
        traffic_lines = iter_traffic_lines(self._get_chunks(), self._pdu_types, self._get_utc_at_zero())
        return AssertionError(join_lines([*lines, f"Probe: {self.transport.describe()}", *traffic_lines]))


def _iter_nearest_lines(matcher: Matcher[Any], format_candidate: Callable[[Any], str]) -> Iterator[str]:
    if matcher.nearest is not None:
        yield f"Nearest match: {format_candidate(matcher.nearest)}"
        for mismatch in matcher.describe_mismatches():
            yield f"  {mismatch}"


def _require_duration(name: str, duration_s: float) -> None:
    if not 0 <= duration_s < math.inf:
        raise ValueError(f"{name} must be finite and 0 or more, not {duration_s}")
