"""Conversion between the `Iff` component and layer 1 of an IFF PDU."""

from functools import lru_cache

from ....components.exercise.emissions import Iff
from ....protocol import IffPdu

_ON_BIT = 1 << 13  # in each mode's parameter
_MODE_C_INDEX = 4  # in `IffPdu.parameters`
_NEGATIVE_ALTITUDE_BIT = 1  # in the Mode C parameter
_SYSTEM_ON_BIT = 1  # in the system status
_OFF_MODE = 1
_NORMAL_MODE = 3
_MAX_ALTITUDE_FT = 126_000


def to_pdu(iff: Iff) -> IffPdu:
    """Return an IFF PDU with the modes and codes of `iff`. The caller sets its entity and event ids."""
    parameters = [_pack_code(iff.mode_1), _pack_code(iff.mode_2), _pack_code(iff.mode_3), 0, 0, 0]
    if iff.mode_c:
        parameters[_MODE_C_INDEX] = _pack_altitude(iff.altitude_ft or 0)
    system_status = _SYSTEM_ON_BIT if iff.on else 0
    for index, parameter in enumerate(parameters):
        if not parameter:
            system_status |= 2 << index  # the "not capable" bit of this parameter
    return IffPdu(
        system_type=iff.system_type,
        system_name=iff.system_name,
        system_mode=_NORMAL_MODE if iff.on else _OFF_MODE,
        system_status=system_status,
        parameters=tuple(parameters),  # type: ignore[arg-type]
    )


def from_pdu(pdu: IffPdu) -> Iff:
    """Return the `Iff` component that `pdu` describes. An altitude that is out of range becomes None."""
    mode_c_parameter = pdu.parameters[_MODE_C_INDEX]
    return Iff(
        mode_1=_unpack_code(pdu.parameters[0], 2),
        mode_2=_unpack_code(pdu.parameters[1], 4),
        mode_3=_unpack_code(pdu.parameters[2], 4),
        mode_c=bool(mode_c_parameter & _ON_BIT),
        altitude_ft=_unpack_altitude(mode_c_parameter),
        on=bool(pdu.system_status & _SYSTEM_ON_BIT),
        system_type=pdu.system_type,
        system_name=pdu.system_name,
    )


def _pack_altitude(altitude_ft: int) -> int:
    """Return the Mode C parameter: a sign bit, and the magnitude in hundreds of feet."""
    parameter = _ON_BIT | (min(abs(altitude_ft), _MAX_ALTITUDE_FT) // 100) << 1
    if altitude_ft < 0:
        parameter |= _NEGATIVE_ALTITUDE_BIT
    return parameter


def _unpack_altitude(parameter: int) -> int | None:
    magnitude_ft = (parameter >> 1 & 0x7FF) * 100
    if not parameter & _ON_BIT or magnitude_ft > _MAX_ALTITUDE_FT:
        return None
    return -magnitude_ft if parameter & _NEGATIVE_ALTITUDE_BIT else magnitude_ft


def _pack_code(code: str | None) -> int:
    """Return the parameter for the octal digits of `code`. The first digit is in the lowest three bits."""
    return 0 if code is None else _ON_BIT | int(str(code)[::-1], 8)


@lru_cache(maxsize=8192)
def _unpack_code(parameter: int, digit_count: int) -> str | None:
    return f"{parameter & 0xFFF:04o}"[::-1][:digit_count] if parameter & _ON_BIT else None
