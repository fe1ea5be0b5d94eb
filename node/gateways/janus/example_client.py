"""An example Janus client, which connects an `ExampleSimulation` to the gateway."""

import socket
import time
from contextlib import suppress

from ....components import Frame
from ....systems import System
from ....systems.gateways.janus import messages as janus
from ....systems.gateways.janus.link import JanusConnection
from .example_simulation import ExampleSimulation


class ExampleJanusClient(System):
    """The Janus end of the link. Call `run` in a separate process, or add it as a system to the gateway's node.

    The simulation runs `cycle_s` seconds ahead. The constructor raises `OSError` if it cannot connect to `address`.
    """

    def __init__(self, simulation: ExampleSimulation, address: tuple[str, int], cycle_s: float = 4.0) -> None:
        self._simulation = simulation
        self._cycle_s = cycle_s
        try:
            self._connection = JanusConnection(socket.create_connection(address, timeout=5))
        except OSError as error:
            raise OSError(error.errno, f"no gateway at {address[0]}:{address[1]}: {error.strerror or error}") from None
        self._connection.send_messages(*simulation.build_initial_messages())

    def poll_messages(self) -> bool:
        """Handle the received messages and send the replies. Return False if the gateway has sent `Done`."""
        for message in self._connection.receive_messages():
            match message:
                case janus.GhostsSent():
                    self._connection.send_messages(janus.Go(), *self._simulation.run_cycle(self._cycle_s))
                case janus.GhostUpdatesSent(clock_s):
                    self._connection.send_messages(*self._simulation.run_cycle(clock_s + self._cycle_s))
                case janus.Done():
                    return False
                case _:
                    self._simulation.handle_message(message)
        self._connection.flush()
        return True

    def run(self, duration_s: float) -> None:
        """Poll until `duration_s` elapses or the gateway is done, then close. Raise `OSError` on disconnection."""
        deadline = time.monotonic() + duration_s
        try:
            while time.monotonic() < deadline and self.poll_messages():
                time.sleep(0.01)
        except ConnectionError as error:
            raise OSError(error.errno, f"the link to the gateway is down: {error.strerror or error}") from None
        finally:
            self.close()

    def process(self, frame: Frame) -> None:
        """Poll the connection once."""
        self.poll_messages()

    def close(self, frame: Frame | None = None) -> None:
        """Send `Done`, and close the connection."""
        with suppress(OSError):
            self._connection.send_messages(janus.Done())
            self._connection.flush()
        self._connection.close()
