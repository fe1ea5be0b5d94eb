"""The location of a radio's antenna, and the power that it receives."""

import math

import numpy as np

from ...components import Entity, Settings, Vector
from ...components.radio import Radio
from ...protocol import TransmitterPdu
from ...protocol.spatial import rotations
from ..common.entity_queries import get_attitude, is_finite_vector, to_vector

_ATTACHED_STATUS = 2 << 4  # in the status of a version 7 radio PDU: the radio is attached to an entity
_SPEED_OF_LIGHT_MPS = 299_792_458.0


def get_radio_pdu_status(settings: Settings) -> int:
    """Return the PDU status field of a local radio's PDUs, which is padding before DIS version 7."""
    return _ATTACHED_STATUS if settings.dis_version >= 7 else 0


def compute_antenna_ecef_m(entity: Entity, radio: Radio) -> Vector:
    """Return the location of the antenna of `radio`, which `entity` carries."""
    location = entity.get_location()
    if any(radio.antenna_on_entity_m):
        location += rotations.rotate(get_attitude(entity), np.array(radio.antenna_on_entity_m))
    return to_vector(location)


def compute_received_dbm(transmitter: TransmitterPdu, receiver_ecef_m: Vector) -> float:
    """Return the received power after free-space path loss. A transmitter with an all-zero location has no loss."""
    if not is_finite_vector((*transmitter.antenna_ecef_m, transmitter.power_dbm)):
        return 0.0
    if not any(transmitter.antenna_ecef_m):
        return transmitter.power_dbm
    distance_m = math.dist(transmitter.antenna_ecef_m, receiver_ecef_m)
    amplitude_ratio = 4 * math.pi * distance_m * transmitter.frequency_hz / _SPEED_OF_LIGHT_MPS
    return transmitter.power_dbm - 20 * math.log10(max(1, amplitude_ratio))
