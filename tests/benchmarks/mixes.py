"""Variations on the plain Entity State traffic, each a function from a frame's datagrams to other datagrams."""

import itertools
import random
import sys
from pathlib import Path

from disworld.protocol import CommentPdu, ElectromagneticEmissionPdu, FirePdu, SignalPdu, TransmitterPdu, encode
from disworld.protocol.capture import read_datagrams

sys.path.append(str(Path(__file__).parents[1]))
from support.prerequisites import DATA_DIRECTORY

ENGAGEMENT_CAPTURE = DATA_DIRECTORY / "captures/exercises/vrforces-v5-engagement.pcap"
TURRET = b"".join(bytes(4) + (4096 + metric).to_bytes(4) + b"\x3f\0\0\0" + bytes(4) for metric in (11, 12, 333, 334))
OTHER_PDUS = [
    encode(pdu)
    for pdu in (
        FirePdu(),
        SignalPdu(data=bytes(160)),
        TransmitterPdu(),
        ElectromagneticEmissionPdu(),
        CommentPdu.of("hi"),
    )
]


def add_tank_parts(datagrams):
    return [pdu[:8] + b"\0\xd0" + pdu[10:19] + b"\4" + pdu[20:] + TURRET for pdu in datagrams]


def bundle_by_nine(datagrams):
    return [b"".join(datagrams[start : start + 9]) for start in range(0, len(datagrams), 9)]


def mix_versions(datagrams):
    return [b"\6" + pdu[1:] if pdu[17] % 2 else pdu for pdu in datagrams]


def add_deactivations(datagrams):
    """1% leave, and join again at their next update."""
    return [pdu[:85] + b"\x80" + pdu[86:] if random.random() < 0.01 else pdu for pdu in datagrams]


def add_other_types(datagrams):
    mixed = datagrams + random.choices(OTHER_PDUS, k=len(datagrams) // 2)
    random.shuffle(mixed)
    return mixed


def duplicate_datagrams(datagrams):
    """As on a machine with two interfaces in the exercise."""
    return [pdu for pdu in datagrams for _ in range(2)]


def convert_to_updates(datagrams):
    """Four in five are Entity State Updates."""
    return [pdu if random.random() < 0.2 else to_state_update(pdu) for pdu in datagrams]


def to_state_update(pdu):
    body = pdu[10:18] + b"\0" + pdu[19:20] + pdu[36:88] + pdu[144:]
    return pdu[:2] + b"\x43" + pdu[3:8] + (10 + len(body)).to_bytes(2) + body


def build_capture_mix(capture):
    """A real exercise's PDUs in their own proportions, with its states going out under our ids, stamps and places."""
    real = itertools.cycle(
        datagram.payload
        for datagram in read_datagrams(capture)
        if datagram.payload[2] != 1 or datagram.payload[85] < 0x80
    )

    def transform_datagrams(datagrams):
        mixed = []
        for ours in datagrams:
            while (theirs := next(real))[2] != 1:
                mixed.append(theirs)
            mixed.append(
                theirs[:4] + ours[4:8] + theirs[8:12] + ours[12:18] + theirs[18:36] + ours[36:72] + theirs[72:]
            )
        return mixed

    return transform_datagrams


def apply_all_mixes(datagrams):
    return bundle_by_nine(add_other_types(add_tank_parts(add_deactivations(mix_versions(datagrams)))))


# For each mix: the keywords of `TrafficGenerator`, and the function that transforms its datagrams.
TRAFFIC_MIXES = {
    "nine-algorithms": ({"algorithms": range(1, 10)}, list),
    "articulated-parts": ({}, add_tank_parts),
    "bundles": ({}, bundle_by_nine),
    "two-versions": ({}, mix_versions),
    "500-senders": ({"senders": 500}, list),
    "turnover": ({}, add_deactivations),
    "other-types": ({}, add_other_types),
    "combined": ({"algorithms": range(1, 10), "senders": 500}, apply_all_mixes),
    "duplicates": ({}, duplicate_datagrams),
    "state-updates": ({}, lambda datagrams: convert_to_updates(add_tank_parts(datagrams))),
}
if ENGAGEMENT_CAPTURE.exists():
    TRAFFIC_MIXES["vr-forces"] = ({}, build_capture_mix(ENGAGEMENT_CAPTURE))
