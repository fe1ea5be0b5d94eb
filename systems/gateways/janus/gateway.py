"""The Janus gateway system: a TCP server that runs one session at a time, with stall detection and reconnection.

Ghost updates are sent on every heartbeat, whether or not 1004 has arrived. Beyond 1,000 ghosts they take several
frames, at 50,000 a second or more. If the gateway exits first, it sends 1009 itself. Faults are handled as follows:

- A message with an unknown number, a wrong length or an impossible value, or in the wrong phase, is logged once,
  counted under `rejected` and skipped. A length outside 4 to 8,188 closes the connection.
- After 1.5 heartbeats of silence there is a warning, and another client may take over. Objects are extrapolated for
  three heartbeats, and then stop.
- After a disconnection the objects stay until the next GO, or for the `timeout` setting. A client that reconnects
  starts with its handshake.
- If the client does not read, heartbeats are skipped, and the connection is closed at 32 MB of queued output.
"""

import copy
import logging
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from ....components import Frame
from ....components.exercise.damage_table import DamageTable
from ...exercise.warfare.wrecks import Wrecks
from ...system import System
from ...terrain import Terrain
from ..interpolation import Modeler
from . import messages as janus
from .external_adjudication import JanusWarfare, RemoteAssessment
from .grid import UtmGrid
from .link import JanusListener
from .session import JanusSession, SessionState
from .type_mapping import TypeMapping

log = logging.getLogger("disworld")

_MAX_BYTES_PER_SECOND = 2_000_000  # 55,000 updates; the excess stays in the socket buffer, to bound the frame time
_STALL_HEARTBEATS = 1.5  # without data for this long, the session is stalled
_COAST_HEARTBEATS = 3  # without an update for this long, an object stops
_HANDSHAKE_TIMEOUT_S = 1.0  # after this, another client may replace an idle one that is not yet running


class ToJanus(Struct, frozen=True):
    """An event for `frame.emit` that sends `message`, such as a `GroundPlan` or a `FixPosition`, to Janus."""

    message: janus.JanusMessage


class JanusGateway(System):
    """Serves the Janus link protocol on `host` and `port`. Add all of its `systems` to a node, in order.

    `heartbeat_s` is the interval between ghost updates. `type_mapping` defaults to the bundled table. `on_done` is
    called when Janus sends `Done`.
    """

    def __init__(
        self,
        grid: UtmGrid,
        terrain: Terrain,
        *,
        host: str = "127.0.0.1",
        port: int = 3001,
        heartbeat_s: float = 4.0,
        type_mapping: TypeMapping | None = None,
        damage_table: DamageTable | None = None,
        on_done: Callable[[], object] = lambda: None,
    ) -> None:
        self.on_done = on_done
        self._grid = grid
        self._bind_address = (host, port)
        self._heartbeat_s = heartbeat_s
        self._type_mapping = type_mapping or TypeMapping.load()
        self._modeler = Modeler(terrain, _COAST_HEARTBEATS * heartbeat_s)
        self._warfare = JanusWarfare(damage_table, terrain)
        # The gateway runs after the assessment, so that a hit is sent to Janus in the frame in which it arrives.
        self.systems = (self._warfare, RemoteAssessment(damage_table), self, Wrecks(terrain), self._modeler)
        self._listener: JanusListener | None = None
        self._session: JanusSession | None = None
        self._closed_session: JanusSession | None = None  # disconnected, but its entities are still published
        self._closed_session_expires_at = 0.0
        self._received_at = 0.0
        self._is_stalled = False

    def open_listener(self) -> JanusListener:
        """Return the listener, binding its port on the first call. Raise `OSError` if the port cannot be bound."""
        if self._listener is None:
            self._listener = JanusListener(*self._bind_address)
        return self._listener

    def start(self, frame: Frame) -> None:
        """Open the listener if it is not open yet, and log its address."""
        host, port = self.open_listener().address
        log.info("waiting for Janus on %s:%d, in UTM zone %s", host, port, self._grid.zone)

    def process(self, frame: Frame) -> None:
        """Serve the current session, accept a new client, and advance or expire the closed session."""
        if self._session:
            self._serve_session(frame, self._session)
        self._accept_connection(frame)
        if self._closed_session:
            is_replaced = self._session and self._session.state == SessionState.RUNNING
            if is_replaced or frame.now > self._closed_session_expires_at:
                self._remove_closed_session(frame)
            else:
                self._closed_session.apply_due_events(frame)

    def close(self, frame: Frame) -> None:
        """Send `Done` to a connected client, and close the sockets."""
        if self._session:
            connection = self._session.connection
            with suppress(OSError):
                connection.send_messages(janus.Done())
                connection.flush()
                connection.read_bytes()  # closing with unread bytes would reset the connection, and lose `Done`
            connection.close()
        if self._listener:
            self._listener.close()

    def _serve_session(self, frame: Frame, session: JanusSession) -> None:
        """Exchange one frame's messages with the client, and disconnect it on a framing or socket error."""
        connection = session.connection
        max_bytes = int(_MAX_BYTES_PER_SECOND * min(max(frame.dt, 1 / 60), 1))
        try:
            data = connection.read_bytes(max_bytes)
            if data:
                self._received_at = frame.now
                self._is_stalled = False
                session.handle_messages(frame, connection.reader.split_messages(data))
            session.apply_due_events(frame)
            session.send_updates(frame)
            for event in frame.events(ToJanus):
                connection.send_messages(event.message)
            connection.flush()
        except janus.JanusFramingError as error:
            frame.stats.rejected["janus_out_of_step"] = frame.stats.rejected.get("janus_out_of_step", 0) + 1
            self._disconnect_session(frame, session, str(error))
        except OSError as error:
            reason = str(error.strerror or error)
            if connection.reader.buffer:
                reason += f", {len(connection.reader.buffer)} bytes into a message"
            self._disconnect_session(frame, session, reason)
        else:
            self._check_session(frame, session)

    def _check_session(self, frame: Frame, session: JanusSession) -> None:
        """Close the session if it is done, or warn once if it has stalled."""
        idle_s = frame.now - self._received_at
        if session.state == SessionState.DONE:
            log.info("Janus is done")
            self._close_session(frame, session, linger_s=0.0)  # so that a snapshot of this frame still has its objects
            self.on_done()
        elif not self._is_stalled and idle_s > _STALL_HEARTBEATS * self._heartbeat_s:
            self._is_stalled = True
            expected = "the rest of a message" if session.connection.reader.buffer else session.state.value
            log.warning("Janus has stalled: no data received for %.1f s; still waiting for %s", idle_s, expected)

    def _accept_connection(self, frame: Frame) -> None:
        """Accept a pending client if there is no session, or if the current one has stalled or timed out."""
        previous = self._session
        if previous:
            idle_s = frame.now - self._received_at
            has_handshake_timed_out = previous.state != SessionState.RUNNING and idle_s > _HANDSHAKE_TIMEOUT_S
            if not has_handshake_timed_out and not self._is_stalled:
                return
        accepted = self.open_listener().accept()
        if not accepted:
            return

        if previous:
            self._disconnect_session(frame, previous, "it is idle, and another client has connected")
        connection, address = accepted
        log.info("Janus has connected from %s", address)
        self._session = JanusSession(
            connection, self._type_mapping, copy.copy(self._grid), self._modeler, self._warfare, self._heartbeat_s
        )
        self._received_at = frame.now
        self._is_stalled = False

    def _disconnect_session(self, frame: Frame, session: JanusSession, reason: str) -> None:
        log.warning("the link to Janus is down: %s; it may connect again", reason)
        self._close_session(frame, session, linger_s=frame.settings.timeout)

    def _close_session(self, frame: Frame, session: JanusSession, linger_s: float) -> None:
        """Close the connection, and keep the session's entities for `linger_s` seconds."""
        session.connection.close()
        self._session = None
        if session.state in (SessionState.RUNNING, SessionState.DONE):
            self._remove_closed_session(frame)
            self._closed_session = session
            self._closed_session_expires_at = frame.now + linger_s

    def _remove_closed_session(self, frame: Frame) -> None:
        if self._closed_session:
            self._closed_session.objects.remove_entities(frame)
        self._closed_session = None
