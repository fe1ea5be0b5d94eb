"""The motion fields of `spawn` and `set`: their bits in a field mask, and their slots in a vector of values."""

LAT = 1 << 0
LON = 1 << 1
ALT = 1 << 2
ALT_MSL = 1 << 3
LOCATION = 1 << 4
HEADING = 1 << 5
PITCH = 1 << 6
ROLL = 1 << 7
ORIENTATION = 1 << 8
SPEED = 1 << 9
CLIMB = 1 << 10
VELOCITY = 1 << 11
ACCELERATION = 1 << 12
RATES = 1 << 13
PARTS = 1 << 14
VELOCITY_NED = 1 << 15

LAT_LON = LAT | LON
HEIGHTS = ALT | ALT_MSL
GEODETIC = LAT_LON | HEIGHTS
ANGLES = HEADING | PITCH | ROLL
COURSE = SPEED | CLIMB
LOCAL_FIELDS = GEODETIC | ANGLES | COURSE | VELOCITY_NED  # as opposed to those in ECEF or body axes

# A position, an attitude and a velocity are each given either in local fields or as one ECEF vector. Both forms use the
# same three slots.
POSITION_FIELDS = GEODETIC | LOCATION
ATTITUDE_FIELDS = ANGLES | ORIENTATION
VELOCITY_VECTORS = VELOCITY | VELOCITY_NED
VELOCITY_FIELDS = COURSE | VELOCITY_VECTORS
POSITION_SLOT = 0
ATTITUDE_SLOT = 3
VELOCITY_SLOT = 6
ACCELERATION_SLOT = 9
RATES_SLOT = 12
SLOT_COUNT = 15
STATE_SLOT_COUNT = ACCELERATION_SLOT  # those of the position, attitude and velocity

SLOT_FIELDS = (
    *(LAT | LOCATION, LON | LOCATION, HEIGHTS | LOCATION),
    *(HEADING | ORIENTATION, PITCH | ORIENTATION, ROLL | ORIENTATION),
    *(SPEED | VELOCITY_VECTORS, CLIMB | VELOCITY_VECTORS, VELOCITY_VECTORS),
    *(ACCELERATION,) * 3,
    *(RATES,) * 3,
)
"""The fields that use each slot."""

_ALTERNATIVE_FORMS = (
    (LOCATION, GEODETIC),
    (ORIENTATION, ANGLES),
    (VELOCITY_VECTORS, COURSE),
    (VELOCITY, VELOCITY_NED),
    (ALT, ALT_MSL),
)

FIELD_BITS = {
    "lat_deg": LAT,
    "lon_deg": LON,
    "alt_m": ALT,
    "alt_msl_m": ALT_MSL,
    "location_ecef_m": LOCATION,
    "heading_deg": HEADING,
    "pitch_deg": PITCH,
    "roll_deg": ROLL,
    "orientation_ecef_rad": ORIENTATION,
    "speed_mps": SPEED,
    "climb_mps": CLIMB,
    "velocity_ecef_mps": VELOCITY,
    "velocity_ned_mps": VELOCITY_NED,
    "acceleration_ecef_mps2": ACCELERATION,
    "angular_velocity_radps": RATES,
}


def get_slots(field: int) -> list[int]:
    """Return the slots of `field`: one for a scalar, and three for a vector."""
    return [slot for slot, fields in enumerate(SLOT_FIELDS) if fields & field]


def get_other_forms(fields: int) -> int:
    """Return the fields that cannot be given together with `fields`, because they describe the same quantity."""
    others = 0
    for form, other_form in _ALTERNATIVE_FORMS:
        if fields & form:
            others |= other_form
        if fields & other_form:
            others |= form
    return others
