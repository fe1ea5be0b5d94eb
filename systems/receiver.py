"""Receiver: validates received datagrams, fills the inbox, and applies Entity State PDUs to the remote entities."""

import math
from collections import Counter
from operator import add

import numpy as np

from ..components import Frame, Transport
from ..components.frame import Inbox
from ..protocol import DecodeError
from ..protocol.arrays import Array
from ..protocol.bulk.datagrams import Datagrams
from ..protocol.bulk.states import find_truncation_errors
from .remote_entities.timeouts import TimeoutMonitor
from .remote_entities.tracker import RemoteEntityTracker
from .remote_entities.unpacking import PduClass, unpack_datagrams
from .system import Phase, System

_OTHER_TYPE = PduClass.OTHER_TYPE.value


class Receiver(System):
    """The first system of a frame: it reads the transport, and creates, updates and times out remote entities."""

    phase = Phase.RECEIVE

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def start(self, frame: Frame) -> None:
        """Create the tracker and the timeout monitor from the frame's settings."""
        self._tracker = RemoteEntityTracker(frame.settings)
        self._deactivation_warning = self._tracker.admission.deactivation_warning
        self._timeout_monitor = TimeoutMonitor(self._transport, frame.settings)

    def process(self, frame: Frame) -> None:
        """Fill `frame.inbox`, apply its Entity States, and remove the entities that have timed out."""
        world = frame.world
        if world.is_simulating:
            self._transport.restrict_to_localhost()
        world.remote.now = frame.now
        datagrams = self._transport.receive(frame.now)
        frame.inbox = frame.empty_inbox
        if len(datagrams.starts):
            self._process_datagrams(frame, datagrams)
        self._timeout_monitor.expire_entities(frame)
        self._deactivation_warning.log_if_due(frame.now)

    def close(self, frame: Frame) -> None:
        """Log any pending warning about entities that keep sending as deactivated."""
        self._deactivation_warning.log_if_due(math.inf)

    def _process_datagrams(self, frame: Frame, datagrams: Datagrams) -> None:
        errors: list[DecodeError] = []
        data = np.frombuffer(datagrams.data, np.uint8)
        pdus, classes, states, byte_count = unpack_datagrams(datagrams, data, frame.world.exercise, errors)
        stats = frame.stats
        stats.datagrams_in += len(datagrams.starts)
        stats.bytes_in += byte_count
        if len(states) < len(classes):
            pdus = _select_valid_pdus(frame, pdus, classes, len(states), errors)
        if len(states):
            self._tracker.apply_states(frame, datagrams.data, data, states)
        frame.inbox = Inbox(pdus, frame.pdu_types)
        stats.pdus_in += len(pdus.starts)
        if errors:
            _count_decode_errors(frame, errors)


def _select_valid_pdus(
    frame: Frame, pdus: Datagrams, classes: Array, state_count: int, errors: list[DecodeError]
) -> Datagrams:
    """Return the PDUs that are valid and of the node's exercise. The errors of invalid ones are added to `errors`."""
    indices = (classes == _OTHER_TYPE).nonzero()[0]
    starts = pdus.starts[indices].tolist()
    errors_by_index = frame.pdu_types.find_errors(pdus.data, starts, map(add, starts, pdus.lengths[indices].tolist()))
    if not errors_by_index and state_count + len(indices) == len(classes):
        return pdus

    errors += errors_by_index.values()
    is_truncated = classes == PduClass.TRUNCATED_STATE.value
    if np.count_nonzero(is_truncated):
        errors += find_truncation_errors(pdus.select(is_truncated))
    is_other_exercise = classes == PduClass.OTHER_EXERCISE.value
    frame.stats.count_ignored("other_exercise", int(np.count_nonzero(is_other_exercise)))
    is_valid = ~(is_truncated | is_other_exercise)
    is_valid[indices[np.array(list(errors_by_index), np.intp)]] = False
    return pdus.select(is_valid)


def _count_decode_errors(frame: Frame, errors: list[DecodeError]) -> None:
    first_errors = {error.reason: error for error in reversed(errors)}
    for reason, count in Counter(error.reason for error in errors).items():
        frame.stats.count_rejected(reason, f"a bad PDU arrived: {first_errors[reason]}", count)
