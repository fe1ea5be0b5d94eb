"""A ground radar that lists the aircraft in view in its Emission PDU. Run: disworld run engagement --plugin radar.py

It has no model of signal strength. `--terrain FILE` adds hills, and `[plugins.radar]` in the `--config` file sets the
parameters of `Radar`. In your own `Node`, call `take_part` to publish the beam.
"""

import math

from disworld.components import EntityInfo, Frame
from disworld.components.exercise import Emitters
from disworld.protocol import BeamSweep, EmitterBeam, EmitterSystem, TrackJam, siso
from disworld.systems import Phase, System
from disworld.systems.terrain import compute_line_of_sight

SCAN_PERIOD_S = 2
ANTENNA_HEIGHT_M = 4
MAX_TRACK_COUNT = 10


class Radar(System):
    phase = Phase.PREDICT  # where remote entities have their locations for this frame

    def __init__(self, lat_deg: float = 39.8, lon_deg: float = -84, alt_msl_m: float = 0, range_m: float = 75e3):
        self.position = {"lat_deg": lat_deg, "lon_deg": lon_deg, "alt_msl_m": alt_msl_m}
        self.range_m = range_m
        self.next_scan_time_s = -math.inf

    def start(self, frame: Frame) -> None:
        self.beam = EmitterBeam(
            number=1,
            function=siso.value_of("ElectromagneticEmissionBeamFunction", "Acquisition and tracking"),
            frequency_hz=9.3e9,
            radiated_power_dbm=90,
            sweep=BeamSweep(azimuth_sweep_rad=math.pi, elevation_sweep_rad=math.pi / 2),
        )
        emitter = EmitterSystem(number=1, name=siso.value_of("EmitterName", "AN/MPQ-64"), beams=[self.beam])
        self.site = frame.world.spawn(Emitters([emitter]), type="1.1.225.28.6.4.0", marking="RADAR", **self.position)

    def process(self, frame: Frame) -> None:
        if frame.now < self.next_scan_time_s or self.site[EntityInfo].damage == "destroyed":
            return
        self.next_scan_time_s = frame.now + SCAN_PERIOD_S
        aircraft = frame.world.select(kind="platform", domain="air")
        relative = aircraft.compute_relative(self.site)
        is_visible = compute_line_of_sight(frame.world, self.site, aircraft, eye_height_m=ANTENNA_HEIGHT_M)
        detected_rows = (is_visible & (relative.range_m <= self.range_m)).nonzero()[0]
        nearest_rows = sorted(detected_rows, key=lambda row: relative.range_m[row])[:MAX_TRACK_COUNT]
        self.beam.targets = [TrackJam(entity_id=aircraft.entities[row].id) for row in nearest_rows]
        for row, track in zip(nearest_rows, self.beam.targets, strict=True):
            print(
                f"{frame.now:.0f} s  {track.entity_id}  {relative.range_m[row] / 1000:.1f} km"
                f"  bearing {relative.bearing_deg[row]:03.0f}  closure {relative.closure_mps[row]:.0f} m/s"
            )
