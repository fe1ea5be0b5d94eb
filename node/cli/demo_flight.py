"""The demonstration flight, and the receiver that shows how well dead reckoning follows it."""

import math

from msgspec.structs import replace

from ...components import Autopilot, Controls, Entity, Frame, Properties, State, Stats
from ...components.settings import to_string_list
from ...protocol.appearance import POWER_PLANT_ON
from ...systems import Phase, System
from ..node import Node
from ..transports.memory import MemoryNetwork
from ..transports.nats.addresses import is_url
from ..transports.udp.addresses import UdpRoutes, is_multicast

_FIRST_TURN_TIME_S = 3.0
_LEG_DURATION_S = 24.0
_LEGS = [(45.0, 420.0), (135.0, 480.0), (225.0, 420.0), (315.0, 380.0)]  # heading in degrees and altitude in metres


def spawn_demo_aircraft(node: Node) -> Entity:
    """Spawn a Cessna 172 in level flight, with its autopilot engaged."""
    cessna = Properties.load()
    return node.spawn(
        cessna,
        Controls(throttle=0.65),
        Autopilot(alt_m=400, speed_mps=48, heading_deg=0),
        marking=cessna.marking,
        type=cessna.type,
        appearance=POWER_PLANT_ON,
        lat_deg=39.83,
        lon_deg=-84.05,
        alt_m=400,
        speed_mps=48,
    )


def create_receiver_node(sender_node: Node, network: MemoryNetwork | None) -> Node:
    """Return a node that listens on the destinations of `sender_node`, or on `network` if that is given."""
    settings = sender_node.settings
    listen: list[str | int] = [text for text in to_string_list(settings.to or settings.listen) if is_url(text)]
    if not (listen or network):
        listen = [
            f"{host}:{port}" if is_multicast(host) else port for host, port in UdpRoutes.from_settings(settings).to
        ]
    receiver = Node(
        replace(settings, listen=listen, exercise=settings.sending_exercise, plugin=[], plugins={}),
        transport=network.transport() if network else None,
    )
    receiver.transport.restrict_to_localhost()
    return receiver


class DemoFlightPlan(System):
    """Gives the autopilot a new heading and altitude for each leg, while it is engaged."""

    def __init__(self, aircraft: Entity) -> None:
        self._aircraft = aircraft

    def process(self, frame: Frame) -> None:
        """Set the autopilot's set points to those of the current leg."""
        if frame.now <= _FIRST_TURN_TIME_S or not self._aircraft.alive:
            return
        autopilot = self._aircraft.get(Autopilot)
        if autopilot:
            leg_index = int(frame.now / _LEG_DURATION_S) % len(_LEGS)
            autopilot.heading_deg, autopilot.alt_m = _LEGS[leg_index]


class ReceiverErrorMonitor(System):
    """Steps `receiver` after each frame of the sender, and measures its position error for `aircraft`."""

    phase = Phase.PRESENT

    def __init__(self, aircraft: Entity, receiver: Node, *, print_lines: bool) -> None:
        self.has_received = False
        self._aircraft = aircraft
        self._state = aircraft[State]
        self._receiver = receiver
        self._remote_state: State | None = None
        self._next_print_time = 0.0 if print_lines else math.inf
        self._max_error_m = 0.0

    def process(self, frame: Frame) -> None:
        """Step the receiver, update the maximum error, and print a line once a second if `print_lines` was true."""
        self._receiver.step(frame.now)
        if not self._aircraft.alive:
            return
        remote_state = self._find_remote_state()
        if remote_state is None:
            return
        error_m = math.dist(self._state.location_ecef_m, remote_state.location_ecef_m)
        if frame.now + 1e-6 >= self._next_print_time:
            if not self.has_received:
                print("The aircraft, as the receiver has it:\n  time  heading    bank  height    error  PDUs so far")
            self._next_print_time = math.floor(frame.now + 1e-6) + 1
            print(
                f"{frame.now:4.0f} s {remote_state.heading_deg:7.1f}° {remote_state.roll_deg:z6.1f}°"
                f" {remote_state.alt_m:5.0f} m {error_m:6.2f} m {frame.stats.pdus_out:12}",
                flush=True,
            )
        self._max_error_m = max(self._max_error_m, error_m)
        self.has_received = True

    def _find_remote_state(self) -> State | None:
        """Return the state of the receiver's copy of the aircraft, which is cached while that is in its world."""
        if self._remote_state is None or not self._remote_state.entity.alive:
            remote_aircraft = self._receiver.world.get(self._aircraft.id)
            self._remote_state = remote_aircraft[State] if remote_aircraft else None
        return self._remote_state

    def format_summary(self, stats: Stats) -> str:
        """Return the final report: the PDUs sent and saved according to the sender's `stats`, and the maximum error."""
        saved_count = max(0, stats.frames - stats.pdus_out)
        saved_fraction = saved_count / max(stats.frames, 1)
        max_error = f"{self._max_error_m:.2f} m" if self.has_received else "unknown"
        return (
            f"\nPDUs sent: {stats.pdus_out}\n"
            f"PDUs saved by dead reckoning: {saved_count} ({saved_fraction:.0%} of one a frame)\n"
            f"The receiver's worst error: {max_error}"
        )
