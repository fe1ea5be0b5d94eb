"""JSBSim's F-16 raises its gear, lights its afterburner, fires a missile and turns at 8 g. Run: python f16.py"""

import math

import jsbsim

from disworld.components import EntityInfo, Frame, State
from disworld.components.exercise import Iff, Shoot
from disworld.node import Node
from disworld.systems import System
from disworld.systems.exercise import take_part

FOOT_M = 0.3048
MODEL_RATE_HZ = 120
INITIAL_CONDITIONS = {"lat-geod-deg": 36.2, "long-gc-deg": -115, "h-sl-ft": 10_000, "vc-kts": 300}


class F16(System):
    def start(self, frame: Frame) -> None:
        jsbsim.FGJSBBase().debug_lvl = 0
        self.model = jsbsim.FGFDMExec(jsbsim.__path__[0])
        self.model.load_model("f16")
        for name, value in INITIAL_CONDITIONS.items():
            self.model[f"ic/{name}"] = value
        self.model["propulsion/set-running"] = -1  # all engines
        self.model.run_ic()
        self.plane = frame.world.spawn(Iff(mode_3="4521", mode_c=True), type="F-16C (USA)", marking="VIPER1")
        self.has_missile = True

    def process(self, frame: Frame) -> None:
        if self.plane[EntityInfo].frozen or self.plane[EntityInfo].damage == "destroyed":
            return
        step_count = math.ceil(round(frame.dt * MODEL_RATE_HZ, 6))
        for _ in range(step_count):
            self.model.set_dt(frame.dt / step_count)  # so that the model's time equals frame.now at any frame rate
            self.set_controls(self.model.get_sim_time())
            self.model.run()
        self.publish_state()
        if self.has_missile and self.model.get_sim_time() > 6:
            targets = frame.world.select(force="opposing", domain="air")
            if targets:
                nearest_index = targets.compute_relative(self.plane).range_m.argmin()
                frame.emit(Shoot(self.plane, "AIM-120C", target=targets.entities[nearest_index]))
                self.has_missile = False

    def set_controls(self, time_s: float) -> None:
        bank_deg = 82 if time_s > 8 else 0
        self.model["gear/gear-cmd-norm"] = 0
        self.model["fcs/throttle-cmd-norm"] = 1 if time_s > 2 else 0.4
        self.model["fcs/aileron-cmd-norm"] = 0.02 * (bank_deg - self.model["attitude/phi-deg"])
        self.model["fcs/elevator-cmd-norm"] = -0.9 if time_s > 9 else -0.05

    def publish_state(self) -> None:
        model = self.model
        self.plane[State].set(
            lat_deg=model["position/lat-geod-deg"],
            lon_deg=model["position/long-gc-deg"],
            alt_m=model["position/geod-alt-ft"] * FOOT_M,  # JSBSim's sea level is the ellipsoid
            heading_deg=model["attitude/psi-deg"],
            pitch_deg=model["attitude/theta-deg"],
            roll_deg=model["attitude/phi-deg"],
            velocity_ned_mps=[model[f"velocities/v-{axis}-fps"] * FOOT_M for axis in ("north", "east", "down")],
        )
        self.plane[State].set_part("landing gear", position=model["gear/gear-pos-norm"])
        self.plane[EntityInfo].set_appearance(
            power_plant_on=True,
            afterburner_on=model["fcs/throttle-pos-norm"] > 1,
            landing_gear_extended=model["gear/gear-pos-norm"] > 0,
        )


if __name__ == "__main__":
    with Node() as node:
        take_part(node)  # publishes the IFF, and flies the missile
        node.spawn(type="MiG-29 Fulcrum", force="opposing", lat_deg=36.3, lon_deg=-115, alt_m=3000, speed_mps=200)
        node.add(F16())
        node.run(duration_s=30)
