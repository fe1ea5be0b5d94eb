"""Builds Fire, Detonation, Collision and Comment bytes from the standard's layouts, with none of our code.

An entity, munition or event is given as its number in application 1:2, where 0 means none.
"""

import struct

from .captures import EARTH_RADIUS_M, to_dis_timestamp

SABOT = (2, 2, 225, 2, 13, 1, 0)
SHELL = (2, 9, 225, 2, 14, 0, 0)


def to_location(east_m, north_m=0.0):
    """Return the ECEF location at these offsets from latitude 0, longitude 0."""
    return EARTH_RADIUS_M, east_m, north_m


def _pack_pdu(pdu_type, family, time, numbers, body, status=0):
    ids = b"".join(struct.pack(">3H", 1, 2, number) if number else bytes(6) for number in numbers)
    header = struct.pack(">BBBBIHBx", 7, 1, pdu_type, family, to_dis_timestamp(time), 12 + len(ids + body), status)
    return header + ids + body


def _pack_descriptor(munition_type, warhead=0):
    return struct.pack(">BBHBBBB4H", *munition_type, warhead, 0, 1, 0)


def pack_fire(time, shooter, target, *, event=1, munition=0, east_m=0.0, range_m=0.0, type=SABOT):
    body = struct.pack(">4x3d", *to_location(east_m)) + _pack_descriptor(type) + struct.pack(">12xf", range_m)
    return _pack_pdu(2, 2, time, (shooter, target, munition, event), body)


def pack_detonation(
    time, shooter, target, *, event=1, munition=0, east_m=1000.0, result=1, type=SABOT, warhead=0, status=0
):
    body = (
        struct.pack(">12x3d", *to_location(east_m)) + _pack_descriptor(type, warhead) + struct.pack(">12xB3x", result)
    )
    return _pack_pdu(3, 2, time, (shooter, target, munition, event), body, status)


def pack_collision(time, issuer, other):
    return _pack_pdu(4, 1, time, (issuer, other, 1), bytes(30))


def pack_comment(time, sender, text):
    value = text.encode()
    body = struct.pack(">4I", 0, 1, 0, 8 * len(value)) + value + bytes(-len(value) % 8)
    return _pack_pdu(22, 5, time, (sender, 0), body)
