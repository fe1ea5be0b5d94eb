"""`disworld fly`: the Palmer aircraft."""

from pathlib import Path
from typing import Annotated

from ....components import Controls, Properties, SpawnFields, validate_fields
from ....components.exercise import DamageTable
from ....protocol import EntityType
from ....protocol.appearance import get_running_appearance
from ....systems.exercise import take_part
from ...window import require_display
from ..command_wrapper import wrap_command
from ..console.flight_log import FlightLog
from ..messages import UsageError, convert_usage_errors
from ..options import DamageOption, ForceOption, HeadingOption, HeadlessOption, NodeOptions, make_option
from ..position import DEFAULT_POSITION, choose_ground, parse_position
from ..session import open_node, run_node

_AIRBORNE_ALT_M = 250.0  # the starting altitude with a --speed and no --at
_AIRBORNE_THROTTLE = 0.7


@wrap_command()
def fly_aircraft(
    options: NodeOptions,
    at: Annotated[
        str | None,
        make_option(
            "LAT,LON[,ALT]",
            f"Degrees, and metres above the ellipsoid, or else on the ground. Default: {DEFAULT_POSITION}.",
        ),
    ] = None,
    heading: HeadingOption = 0.0,
    speed: Annotated[float, make_option("M/S", "Default: 0, which starts on ground at the starting height.")] = 0.0,
    throttle: Annotated[float | None, make_option("0..1", "Default: 0 at rest, and 0.7 otherwise.")] = None,
    alpha: Annotated[float, make_option("DEGREES", "The angle of attack. Default: 4.")] = 4.0,
    bank: Annotated[float, make_option("DEGREES", "Positive turns right. Default: 0.")] = 0.0,
    flaps: Annotated[int, make_option("0|20|40", "Default: 0.")] = 0,
    aircraft: Annotated[Path | None, make_option("FILE", "An aircraft file. Default: the Cessna 172.")] = None,
    marking: Annotated[str | None, make_option("TEXT", "Up to 11 characters. Default: the aircraft file's.")] = None,
    type: Annotated[
        str | None, make_option("TYPE", "Seven numbers, or a SISO name. Default: the aircraft file's.")
    ] = None,
    force: ForceOption = "friendly",
    algorithm: Annotated[
        int | None, make_option("1..9", "Dead reckoning. Default: 1, 2 or 4, to suit the motion.")
    ] = None,
    damage: DamageOption = None,
    headless: HeadlessOption = False,
) -> None:
    """Fly an aircraft from the keyboard."""
    properties = Properties.load(aircraft)
    damage_table = DamageTable.load(damage) if damage else None
    position = parse_position(at or DEFAULT_POSITION)
    if at is None and speed:
        position = position._replace(alt_m=_AIRBORNE_ALT_M)
    if not 0 <= speed <= 1000:
        raise UsageError(f"--speed must be from 0 to 1000 m/s, not {speed}")
    fields = SpawnFields(
        marking=properties.marking if marking is None else marking,
        type=type or properties.type,
        force=force,
        algorithm=algorithm,
        lat_deg=position.lat_deg,
        lon_deg=position.lon_deg,
        alt_m=position.alt_m or 0.0,
        heading_deg=heading,
        speed_mps=speed,
    )
    if throttle is None:
        throttle = _AIRBORNE_THROTTLE if speed > 0 else 0.0
    with convert_usage_errors():
        controls = Controls(throttle, alpha, bank, flaps)
        validate_fields(fields)
        fields["appearance"] = get_running_appearance(EntityType.parse(type or properties.type))
    is_headless = headless or options.load_settings().offline
    if not is_headless:
        require_display()
    with open_node(options, transmits=True) as node:
        ground, fields["alt_m"] = choose_ground(node.settings, position, is_airborne=speed > 0)
        entity = node.spawn(properties, controls, **fields)
        take_part(node, table=damage_table, ground=ground)
        if is_headless:
            node.add(FlightLog(entity), critical=True)
        run_node(node, options, window=not is_headless, piloted=entity)
