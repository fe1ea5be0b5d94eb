"""The autopilot key holds the altitude that the altimeter shows, which is above sea level."""

import pytest

from disworld.components import Controls, Properties, State
from disworld.node import Node
from disworld.node.window.snapshot.flight_controls import FlightController


def test_the_autopilot_key_holds_the_altitude_above_sea_level():
    # Southward from the Puerto Rico Trench, the geoid rises by over 0.6 m in the 4 km of this flight.
    with Node(offline=True, rate=2) as node:
        plane = node.spawn(Properties.load(), Controls(0.6), lat_deg=19, lon_deg=-66, alt_msl_m=500, speed_mps=45)
        plane[State].heading_deg = 180
        controller = FlightController(plane)
        node.run(duration_s=0)
        initial_alt_m = plane[State].alt_m
        initial_alt_msl_m = plane[State].alt_msl_m
        controller.toggle_autopilot()
        node.run(duration_s=90)
        assert plane[State].alt_msl_m == pytest.approx(initial_alt_msl_m, abs=0.2)
        assert abs(plane[State].alt_m - initial_alt_m) > 0.6
