"""Packs the Entity State PDU of a local entity, inside kernels."""

from typing import NamedTuple

from ...components.compiler import Record
from ...components.compiler.records import load_quaternion, load_vector
from ...components.entities import wire_fields
from ...components.entities.setters.description import CHOSEN_BY_NODE
from ...components.entities.wire_fields import STATE_SIZE, write_kinematics, write_unsigned
from ...protocol import EntityStatePdu
from ...protocol.arrays import Array
from ...protocol.bulk.states import STATE_PDU_TYPE
from ...protocol.spatial.dead_reckoning import USES_BODY_AXES, USES_ROTATION, Algorithm, Kinematics
from ...protocol.spatial.formulas.dead_reckoning import to_body_axes
from ...protocol.spatial.formulas.elementary import Number, Vector
from ...protocol.spatial.formulas.rotations import to_euler
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, dot

_AT_REST_MPS = 1e-6
_FAMILY = int(EntityStatePdu.family)


class PackingOptions(NamedTuple):
    """What the PDUs of one frame have in common."""

    version: int
    timestamp: int
    # Beyond these, an entity whose algorithm the node chooses gets one of the second order.
    max_acceleration_mps2: float
    max_rate_radps: float


def is_moving(velocity: Vector) -> bool:
    """Return whether `velocity` is more than rounding error."""
    return bool(dot(velocity, velocity) > _AT_REST_MPS * _AT_REST_MPS)


def pack_state(state: Array, key: int, motion: Record, description: Record, options: PackingOptions) -> None:
    """Write the header, id and motion into the bytes `state`, which have the description. The PDU has no parts."""
    state[wire_fields.VERSION] = options.version
    state[wire_fields.EXERCISE] = key >> 48
    state[wire_fields.PDU_TYPE] = STATE_PDU_TYPE
    state[wire_fields.FAMILY] = _FAMILY
    state[wire_fields.PART_COUNT] = 0
    if options.version < 7:
        state[wire_fields.STATUS] = 0
    write_unsigned(state, wire_fields.TIMESTAMP, 4, options.timestamp)
    write_unsigned(state, wire_fields.LENGTH, 2, STATE_SIZE)
    write_unsigned(state, wire_fields.ENTITY_ID, 6, key)

    algorithm: Number = int(description.algorithm)
    if algorithm == CHOSEN_BY_NODE:
        algorithm = _select_algorithm(motion, options)
    velocity = load_vector(motion.velocity)
    acceleration = load_vector(motion.acceleration)
    attitude = load_quaternion(motion.attitude)
    rates = load_vector(motion.rates)
    if USES_BODY_AXES[algorithm]:
        if not USES_ROTATION[algorithm]:  # receivers disagree on whether rates curve the path in algorithms 6 and 9
            rates = ZERO_VECTOR
        velocity, acceleration = to_body_axes(attitude, velocity, acceleration, rates)
    location = load_vector(motion.location)
    write_kinematics(state, Kinematics(algorithm, location, velocity, acceleration, to_euler(attitude), rates))


def _select_algorithm(motion: Record, options: PackingOptions) -> int:
    acceleration = load_vector(motion.acceleration)
    rates = load_vector(motion.rates)
    if dot(acceleration, acceleration) > options.max_acceleration_mps2**2:
        return Algorithm.RVW.value
    if dot(rates, rates) > options.max_rate_radps**2:
        return Algorithm.RVW.value
    return Algorithm.FPW.value if is_moving(load_vector(motion.velocity)) else Algorithm.STATIC.value
