"""The components of a simulated aircraft."""

from dataclasses import dataclass
from importlib import resources
from os import PathLike
from typing import Annotated, Self

from msgspec import Meta, Struct

from .config_loader import load_toml_struct
from .entities.setters.values import validate_fields

_PositiveFloat = Annotated[float, Meta(gt=0, le=1e9)]
_Coefficient = Annotated[float, Meta(ge=-1e3, le=1e3)]

CONTROL_RANGES = {"throttle": (0.0, 1.0), "alpha_deg": (-16.0, 20.0), "bank_deg": (-60.0, 60.0)}
FLAP_SETTINGS_DEG = (0, 20, 40)


class Properties(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The aerodynamic data of a propeller aircraft, as read from an aircraft file.

    An aircraft that loses this component or its `Controls` keeps its velocity.
    """

    name: str = "Aircraft"
    type: str = "1.2.0.0.0.0.0"
    marking: str = "AIRCRAFT"
    mass_kg: _PositiveFloat
    wing_area_m2: _PositiveFloat
    wing_span_m: _PositiveFloat
    span_efficiency: Annotated[float, Meta(gt=0, le=1.5)]
    parasite_drag: Annotated[float, Meta(ge=0, le=10)]
    lift_slope_per_deg: Annotated[float, Meta(gt=0, le=1)]
    lift_intercept: _Coefficient
    stall_alpha_deg: Annotated[float, Meta(gt=0, le=90)]
    stalled_lift_slope_per_deg: _Coefficient
    stalled_lift_intercept: _Coefficient
    engine_power_w: Annotated[float, Meta(ge=0, le=1e9)]
    engine_speed_rps: _PositiveFloat
    propeller_diameter_m: _PositiveFloat
    propeller_a: _Coefficient
    propeller_b: _Coefficient

    def __post_init__(self) -> None:
        validate_fields({"type": self.type, "marking": self.marking})

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> Self:
        """Read the aircraft file at `path`, by default the bundled Cessna 172. Raises ValueError if it is invalid."""
        if path is not None:
            return load_toml_struct(path, cls)
        with resources.as_file(resources.files("disworld.assets") / "aircraft" / "cessna-172.toml") as default_path:
            return load_toml_struct(default_path, cls)


class Controls(Struct):
    """The positions of an aircraft's controls. A change takes effect without lag.

    `throttle` is from 0 to 1, `alpha_deg` is the angle of attack, and `flaps_deg` is 0, 20 or 40.
    """

    throttle: float = 0.0
    alpha_deg: float = 4.0
    bank_deg: float = 0.0  # positive turns right
    flaps_deg: int = 0
    trigger: bool = False  # true while it is held down

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in CONTROL_RANGES.items():
            if not minimum <= getattr(self, name) <= maximum:
                raise ValueError(f"{name} must be from {minimum:g} to {maximum:g}, not {getattr(self, name)}")
        if self.flaps_deg not in FLAP_SETTINGS_DEG:
            raise ValueError(f"flaps_deg must be 0, 20 or 40, not {self.flaps_deg}")


class FlightData(Struct):
    """An aircraft's instrument readings. FlightIO adds this component and updates it in every frame."""

    airspeed_mps: float = 0.0
    climb_mps: float = 0.0
    height_m: float = 0.0  # above the ground
    on_ground: bool = False
    stalled: bool = False
    touchdown_mps: float | None = None  # the sink rate at the last ground contact


@dataclass(init=False, repr=False, slots=True)
class Autopilot:
    """Sets the controls to hold an altitude and a speed, and to turn to a heading.

    The altitude is either `alt_m`, above the ellipsoid, or `alt_msl_m`, above sea level. The one that was set last is
    held, and the other reads None. Raises `TypeError` unless one altitude, `speed_mps` and `heading_deg` are given.
    """

    altitude_m: float
    is_above_sea_level: bool
    speed_mps: float
    heading_deg: float

    def __init__(
        self,
        alt_m: float | None = None,
        speed_mps: float | None = None,
        heading_deg: float | None = None,
        *,
        alt_msl_m: float | None = None,
    ) -> None:
        if speed_mps is None or heading_deg is None:
            raise TypeError("Autopilot needs both speed_mps and heading_deg")
        self.speed_mps = speed_mps
        self.heading_deg = heading_deg
        if alt_m is not None and alt_msl_m is None:
            self.alt_m = alt_m
        elif alt_msl_m is not None and alt_m is None:
            self.alt_msl_m = alt_msl_m
        else:
            raise TypeError("Autopilot needs exactly one of alt_m and alt_msl_m")

    def __repr__(self) -> str:
        name = "alt_msl_m" if self.is_above_sea_level else "alt_m"
        return f"Autopilot({name}={self.altitude_m}, speed_mps={self.speed_mps}, heading_deg={self.heading_deg})"

    @property
    def alt_m(self) -> float | None:
        """The altitude to hold above the ellipsoid."""
        return None if self.is_above_sea_level else self.altitude_m

    @alt_m.setter
    def alt_m(self, value: float) -> None:
        self.altitude_m = value
        self.is_above_sea_level = False

    @property
    def alt_msl_m(self) -> float | None:
        """The altitude to hold above sea level."""
        return self.altitude_m if self.is_above_sea_level else None

    @alt_msl_m.setter
    def alt_msl_m(self, value: float) -> None:
        self.altitude_m = value
        self.is_above_sea_level = True
