"""The state machine of a Janus session, from the handshake to `Done`, and its message handlers."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, ClassVar

from ....components import Frame
from ..interpolation import Modeler
from . import messages as janus
from .external_adjudication import JanusWarfare
from .ghosts import GhostRegistry
from .grid import UtmGrid
from .incoming_fire import IncomingFire
from .link import JanusConnection
from .messages import InvalidMessage, JanusMessage
from .objects import DOMAIN_BY_MESSAGE, UPDATE_MESSAGES, ObjectRegistry
from .outgoing_fire import OutgoingFire, ShotMessage
from .type_mapping import TypeMapping

log = logging.getLogger("disworld")


class SessionState(Enum):
    """The protocol phase. Each value describes the expected input, for log messages."""

    HANDSHAKE = "the handshake"
    REGISTERING = "objects, or their end"
    READY = "GO"
    RUNNING = "updates"
    DONE = "nothing more"


_SHOT_MESSAGES = (janus.DirectFire, janus.IndirectFire, janus.Impact, janus.ProximityImpact, janus.KillImpact)
_RUNNING_MESSAGES = (*UPDATE_MESSAGES, *_SHOT_MESSAGES, janus.GroundPlan, janus.FixPosition, janus.JanusUpdatesSent)
_TRANSITIONS: Mapping[SessionState, Mapping[type[JanusMessage], SessionState]] = {
    SessionState.HANDSHAKE: {janus.Handshake: SessionState.REGISTERING, janus.Done: SessionState.DONE},
    SessionState.REGISTERING: {
        **dict.fromkeys((*DOMAIN_BY_MESSAGE, janus.GroundPlan), SessionState.REGISTERING),
        janus.JanusObjectsSent: SessionState.READY,
        janus.Done: SessionState.DONE,
    },
    SessionState.READY: {
        janus.GroundPlan: SessionState.READY,
        janus.Go: SessionState.RUNNING,
        janus.Done: SessionState.DONE,
    },
    SessionState.RUNNING: {**dict.fromkeys(_RUNNING_MESSAGES, SessionState.RUNNING), janus.Done: SessionState.DONE},
    SessionState.DONE: {},
}


class JanusSession:
    """One client's connection, protocol state and objects. `heartbeat_s` is the interval between ghost updates."""

    def __init__(
        self,
        connection: JanusConnection,
        type_mapping: TypeMapping,
        grid: UtmGrid,
        modeler: Modeler,
        warfare: JanusWarfare,
        heartbeat_s: float,
    ) -> None:
        self.connection = connection
        self.state = SessionState.HANDSHAKE
        self.objects = ObjectRegistry(type_mapping, grid, modeler)
        self._type_mapping = type_mapping
        self._grid = grid
        self._terrain = modeler.terrain
        self._warfare = warfare
        self._heartbeat_s = heartbeat_s
        self._heartbeat_count = 0
        self._ghost_batches: Iterator[list[bytes]] = iter(())
        self._batches: dict[type[JanusMessage], list[bytes]] = defaultdict(list)

    def handle_messages(self, frame: Frame, items: Iterable[tuple[type[JanusMessage], bytes] | InvalidMessage]) -> None:
        """Handle `items` from `JanusStreamReader.split_messages`, rejecting those that the state does not allow.

        Objects and updates are decoded in batches. Other messages are also emitted as events, for plug-ins. Raise
        `ConnectionError` if the handshake's map corner is outside the UTM zone.
        """
        try:
            for item in items:
                if isinstance(item, InvalidMessage):
                    frame.stats.count_rejected(f"janus_{item.reason}", f"Janus sent {item.text}")
                    continue
                message_class, data = item
                next_state = _TRANSITIONS[self.state].get(message_class)
                if next_state is None:
                    name = message_class.format_name()
                    reason = f"Janus sent {name} while the gateway was waiting for {self.state.value}"
                    frame.stats.count_rejected("janus_out_of_turn", reason)
                elif message_class in DOMAIN_BY_MESSAGE or message_class in UPDATE_MESSAGES:
                    self._batches[message_class].append(data)
                else:
                    if next_state != self.state:
                        self._flush_batches(frame)
                    self.state = next_state
                    message = message_class.decode(data)
                    frame.emit(message)
                    handler = self._HANDLERS.get(message_class)
                    if handler:
                        handler(self, frame, message)
        finally:
            self._flush_batches(frame)

    def apply_due_events(self, frame: Frame) -> None:
        """Apply the queued shots and updates that are due."""
        if self.state == SessionState.RUNNING:
            self._outgoing.execute_due_shots(frame)
            self.objects.apply_due_updates(frame)

    def send_updates(self, frame: Frame) -> None:
        """Send this frame's DIS shots and its part of the ghost updates. No cycle starts while there is a backlog."""
        if self.state != SessionState.RUNNING:
            return
        has_backlog = bool(self.connection.send_buffer)
        self.connection.send_messages(*self._incoming.iter_messages(frame))

        ghost_messages = next(self._ghost_batches, None)
        if ghost_messages is None:
            clock_s = frame.now - self.objects.start_time
            heartbeat_count = int(clock_s / self._heartbeat_s + 1e-9)
            if heartbeat_count <= self._heartbeat_count or has_backlog:
                return
            self._heartbeat_count = heartbeat_count
            self._ghost_batches = self._ghosts.iter_update_batches(frame, self.objects.start_time)
            ghost_messages = next(self._ghost_batches)
        self.connection.send_messages(*ghost_messages)

    def _flush_batches(self, frame: Frame) -> None:
        """Decode the batched object and update messages, and pass them to the registry."""
        while self._batches:
            message_class = next(iter(self._batches))
            records = message_class.decode_many(self._batches.pop(message_class))
            if message_class in DOMAIN_BY_MESSAGE:
                self.objects.register_objects(frame, message_class, records)
            else:
                self.objects.queue_updates(frame, message_class, records)

    def _on_handshake(self, frame: Frame, handshake: janus.Handshake) -> None:
        grid = self._grid
        corner = (handshake.easting_m, handshake.northing_m)
        grid.corner_m = corner
        if not grid.contains_points(0, 0):
            raise ConnectionError(f"its map's corner, {corner[0]} m east and {corner[1]} m north, is not in a UTM zone")
        log.info("Janus's map starts at %s %d %d, which is %.4f, %.4f", grid.zone, *corner, *grid.to_geodetic(0, 0))

    def _on_objects_sent(self, frame: Frame, _: JanusMessage) -> None:
        self._ghosts = GhostRegistry(self._type_mapping, self._grid, self._terrain, self.objects.next_index)
        self._incoming = IncomingFire(self._type_mapping, self._grid, self.objects, self._ghosts)
        self._outgoing = OutgoingFire(
            self._type_mapping, self._grid, self._terrain, self._warfare, self.objects, self._ghosts
        )
        self.connection.send_messages(*self._ghosts.register_ghosts(frame), janus.GhostsSent())

    def _on_go(self, frame: Frame, _: JanusMessage) -> None:
        self.objects.start_clock(frame)
        log.info("Janus is running, with %s objects", f"{len(self.objects):,}")

    def _on_shot(self, frame: Frame, event: ShotMessage) -> None:
        self._outgoing.queue_shot(frame, event)

    def _on_fix_position(self, frame: Frame, fix: janus.FixPosition) -> None:
        self.objects.correct_position(frame, fix)

    _HANDLERS: ClassVar[Mapping[type[JanusMessage], Callable[["JanusSession", Frame, Any], None]]] = {
        janus.Handshake: _on_handshake,
        janus.JanusObjectsSent: _on_objects_sent,
        janus.Go: _on_go,
        janus.FixPosition: _on_fix_position,
        **dict.fromkeys(_SHOT_MESSAGES, _on_shot),
    }
