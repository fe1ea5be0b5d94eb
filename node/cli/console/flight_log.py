"""The output of a headless `disworld fly`: the instruments, once a second."""

import math

from ....components import Entity, FlightData, Frame, State
from ....systems import Phase, System


class FlightLog(System):
    """Prints the position and flight data of `aircraft` once a second."""

    phase = Phase.PRESENT

    def __init__(self, aircraft: Entity) -> None:
        self._aircraft = aircraft
        self._last_second = -1

    def start(self, frame: Frame) -> None:
        """Print the column headings."""
        print("  time       lat        lon   alt m  heading  airspeed  climb  PDUs")

    def process(self, frame: Frame) -> None:
        """Print a line in the first frame of each second."""
        second = math.floor(frame.now + 1e-6)
        if second > self._last_second and self._aircraft.alive:
            self._last_second = second
            state = self._aircraft[State]
            data = self._aircraft[FlightData]
            print(
                f"{second:6} {state.lat_deg:z9.5f} {state.lon_deg:z10.5f} {state.alt_m:z7.1f} {state.heading_deg:8.1f}"
                f" {data.airspeed_mps:9.1f} {data.climb_mps:z6.1f} {frame.stats.pdus_out:5}",
                flush=True,
            )
