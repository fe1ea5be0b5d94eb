"""Reads and writes the appearance field by the names of its SISO bit fields, which depend on the entity type."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from . import siso
from .enums import Damage, SisoEnum, build_enum
from .wire import EntityType
from .wire.names import format_choices, normalize_name

# The SISO table has no separators between the words of a field name.
_MULTIWORD_NAMES = """
    afterburner_on antenna_raised anti_collision_light_day_night anti_collision_lights_on blackout_brake_lights_on
    blackout_lights_on brake_lights_on camouflage_type canopy_troop_door cargo_doors_opened clothing_ir_signature
    compliance_status concealed_movement concealed_position concealed_stationary cover_shroud_status damage_area
    deployed_status exterior_lights_on firepower_killed flare_smoke_color flare_smoke_status flash_lights_on
    formation_lights_on head_lights_on interior_lights_forward_on interior_lights_on internal_heat_on
    ir_illuminator_on ir_strobe_on is_accomodation_ladder_lowered is_blinking is_engine_emitting_smoke is_fence_raised
    is_flag_raised is_flaming is_frozen is_smoke_emanating is_smoke_vapor_emanating is_smoking_cigarette
    landing_gear_extended landing_lights_on launch_flash_present launcher_operational life_form_posture lights_on
    lower_anti_collision_light_on masked_cloaked mission_killed mobility_killed mounted_hoisted_status
    navigation_lights_on navigation_position_brightness nvg_mode occupants_surrendered paint_scheme parachute_status
    power_plant_on primary_hatch propulsion_killed ramp_extended reverse_thrust_engaged running_lights_on
    signal_mirror_in_use signal_smoke_in_use spot_chaff_status spot_lights_on spot_search_light_1_on tail_lights_on
    tent_extended trailing_dust_cloud trailing_effects upper_anti_collision_light_on vapor_trail_size wake_size
    weapon_implement_1 weapon_implement_2 weight_on_wheels
"""


def _get_enum(field: siso.BitField) -> type[SisoEnum]:
    return Damage if field.name == "damage" else build_enum(field.name, field.enumeration, (1 << field.length) - 1)


@lru_cache(maxsize=1024)
def _get_fields(entity_type: EntityType) -> dict[str, siso.BitField]:
    """Return the appearance fields of `entity_type`, by normalized name. Their own names have underscores."""
    names = {normalize_name(name): name for name in _MULTIWORD_NAMES.split()}
    fields = siso.appearance_fields(entity_type)
    return {field.name: field._replace(name=names.get(field.name, field.name)) for field in fields}


def decode_appearance(entity_type: EntityType, appearance: int) -> dict[str, int]:
    """Return every field of `appearance` for `entity_type`, by name: a flag as a bool, and others as a `SisoEnum`."""
    values: dict[str, int] = {}
    for field in _get_fields(entity_type).values():
        number = field.extract_value(appearance)
        if field.enumeration:
            values[field.name] = _get_enum(field)(number)
        else:
            values[field.name] = bool(number)
    return values


def update_appearance(entity_type: EntityType, appearance: int, values: Mapping[str, object]) -> int:
    """Return `appearance` with the fields that `values` names replaced, each by a bool, a number or a label.

    Raises ValueError, which lists the valid choices, for a name that `entity_type` lacks or for an invalid value.
    """
    fields = _get_fields(entity_type)
    for name, value in values.items():
        field = fields.get(normalize_name(name))
        if field is None:
            choices = format_choices(name, [field.name for field in fields.values()])
            raise ValueError(f"entity type {entity_type} has no appearance field {name}; {choices}")
        if isinstance(value, np.generic):
            value = value.item()
        if field.enumeration:
            value = _get_enum(field).parse(value, name)
        elif not (isinstance(value, int) and value in (0, 1)):
            raise ValueError(f"{name} must be True or False, not {value!r}")
        appearance = field.replace_value(appearance, int(value))
    return appearance
