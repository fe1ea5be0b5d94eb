"""Seeded fuzzing of the receive path. With NUMBA_BOUNDSCHECK=1, a kernel that reads beyond a PDU raises IndexError."""

import itertools
import math
import random
import struct

import numpy as np
import pytest

from disworld.components import State
from disworld.components.entities import wire_fields
from disworld.protocol import DecodeError, FirePdu, decode, encode, walk
from disworld.protocol.bulk.splitting import read_pdu_type_numbers
from disworld.protocol.bulk.states import ENTITY_STATE_DTYPE, entity_states, write_kinematics
from disworld.protocol.spatial import Motion, rotations
from disworld.protocol.spatial.dead_reckoning import Kinematics
from support.nodes import (
    DEACTIVATED,
    FROZEN,
    NodeHarness,
    build_entity_state,
    build_state_update,
    pack_articulated_part,
)

EXTREME_VALUES = (0, 1e-45, 1e-20, 1, 9.9e14, -9.9e14, 3e38, math.inf, math.nan)


def draw_vector(rng, values):
    return tuple(rng.choice(values) for _ in range(3))


def draw_valid_pdu(rng, now):
    """Return an Entity State, an Entity State Update or a Fire PDU. Few ids are used, so that they interact."""
    if rng.random() < 0.1:
        return encode(FirePdu())
    values = EXTREME_VALUES[: rng.choice((4, 6, 9))]
    fields = {name: draw_vector(rng, values) for name in ("at", "velocity", "angles")}
    fields |= {
        "id": (1, rng.randrange(2, 4), rng.randrange(6)),
        "appearance": rng.choice((0, 0, 0, FROZEN, DEACTIVATED)),
        "parts": [pack_articulated_part(4107 + index, rng.choice(values)) for index in range(rng.choice((0, 0, 1, 3)))],
        "stamp_s": rng.choice((0, now, now, now - 1)),
        "version": rng.randrange(4, 8),
        "status": rng.choice((0, 0, 0, 1)),
    }
    if rng.random() < 0.3:
        return build_state_update(**fields)
    fields |= {name: draw_vector(rng, values) for name in ("acceleration", "rates")}
    return build_entity_state(algorithm=rng.choice((*range(10), 255)), **fields)


def corrupt_pdu(rng, pdu):
    """Return `pdu` with one kind of damage. Truncation keeps the length field right, so that the framing accepts it."""
    damaged = bytearray(pdu)
    match rng.randrange(5):
        case 0:
            del damaged[rng.randrange(12, len(pdu)) :]
            damaged[8:10] = struct.pack(">H", len(damaged))
        case 1:
            del damaged[rng.randrange(len(pdu)) :]
        case 2:
            damaged[8:10] = struct.pack(">H", rng.choice((0, 11, 12, 72, 143, 144, len(pdu) + 1, 0xFFFF)))
        case 3:
            damaged[rng.choice((0, 2, 19))] = rng.choice((0, 1, 4, 8, 67, 255))
        case 4:
            for _ in range(8):
                damaged[rng.randrange(len(pdu))] = rng.randrange(256)
    return bytes(damaged)


def list_valid_pdus(datagrams):
    """Return the PDUs that the codec accepts, as the reference for the inbox."""
    pdus = []
    for datagram in datagrams:
        try:
            for offset, length in walk(datagram):
                pdus.append(datagram[offset : offset + length])
        except DecodeError:
            continue
    return list(filter(is_decodable, pdus))


def is_decodable(pdu):
    try:
        next(decode(pdu))
    except DecodeError:
        return False
    return True


def check_world(world):
    remote = world.remote
    columns = remote.columns()
    assert np.isfinite([columns.location_ecef_m, columns.velocity_ecef_mps, columns.local_angles_deg]).all()
    assert np.isfinite([columns.lat_deg, columns.alt_msl_m, columns.speed_mps]).all()
    assert np.linalg.norm(remote.get_attitudes(), axis=0) == pytest.approx(1)
    assert remote.find_rows(columns.key).tolist() == list(range(len(remote)))
    states = remote.get_last_states(np.arange(len(remote)))
    assert not (states.appearance & DEACTIVATED).any()
    assert (states.records["variable_parameters_count"].astype(int) * 16).tolist() == list(map(len, states.parts))
    assert all(isinstance(entity[State].parts, list) for entity in remote.entities)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_and_extreme_pdus_give_a_consistent_and_finite_world(seed):
    rng = random.Random(seed)
    harness = NodeHarness(id="1:2", max_entities=10, timeout=1e9 if seed else 12)
    if seed % 2:
        harness.node.spawn()
    now = 0
    for _ in range(150):
        now += rng.choice((0, 0.01, 0.01, 0.3, 3, 1e7 * seed))
        damage_probability = rng.choice((0, 0.05, 0.5))
        datagrams = []
        for _ in range(rng.choice((1, 4, 30))):
            pdus = [draw_valid_pdu(rng, now) for _ in range(rng.choice((1, 1, 4)))]
            datagram = b"".join(corrupt_pdu(rng, pdu) if rng.random() < damage_probability else pdu for pdu in pdus)
            datagrams += [datagram] * rng.choice((1, 1, 2))
        frame = harness.step(now, *datagrams)
        expected = [pdu for pdu in list_valid_pdus(datagrams) if harness.world.exercise in (None, pdu[1])]
        assert frame.inbox.pdus.to_payloads() == expected
        check_world(harness.world)
    assert {"truncated", "bad_version", "not_finite", "entity_limit"} <= set(harness.rejected)


@pytest.mark.parametrize("build_pdu", [build_entity_state, build_state_update])
def test_a_state_of_every_short_length_is_rejected_at_the_end_of_the_buffer(build_pdu):
    harness = NodeHarness()
    harness.step(0, build_entity_state())
    pdu = build_pdu(at=(0, 500, 0), parts=[pack_articulated_part(4107, 1)])
    for size in range(12, len(pdu)):
        harness.step(1, pdu[:8] + struct.pack(">H", size) + pdu[10:size])
    assert sum(harness.rejected.values()) == len(pdu) - 12
    assert harness.get_offset_m()[1] == 0


def test_the_kernels_agree_with_the_array_formulas_for_every_algorithm():
    rng = np.random.default_rng(1)
    pdus = []
    for number, (algorithm, appearance, _) in enumerate(itertools.product(range(11), (0, FROZEN), range(3))):
        fields = dict(zip(("velocity", "acceleration", "angles", "rates"), rng.uniform(-1, 1, (4, 3)), strict=True))
        fields["velocity"] *= 300
        pdus.append(build_entity_state((1, 1, number), algorithm=algorithm, appearance=appearance, **fields))
    harness = NodeHarness()
    harness.step(0, *pdus)
    harness.step(5)
    remote = harness.world.remote
    motion = Motion.from_kinematics(entity_states(pdus).get_dr_kinematics())
    elapsed_s = np.full(len(pdus), 5.0)
    assert remote.get_locations() == pytest.approx(motion.predict_location(elapsed_s), abs=1e-3)
    assert remote.predict_locations(slice(None), 5) == pytest.approx(remote.get_locations(), abs=1e-6)
    assert remote.get_velocities() == pytest.approx(motion.predict_velocity(elapsed_s), abs=1e-3)
    assert np.abs(rotations.compute_turn(remote.get_attitudes(), motion.predict_attitude(elapsed_s))).max() < 1e-6


def test_the_kernels_write_the_same_kinematics_as_the_array_function():
    rng = np.random.default_rng(2)
    kinematics = Kinematics(np.arange(10), *rng.uniform(-7e6, 7e6, (5, 3, 10)))
    expected = np.zeros(10, ENTITY_STATE_DTYPE)
    write_kinematics(expected, kinematics)
    pdus = np.zeros((10, ENTITY_STATE_DTYPE.itemsize), np.uint8)
    for row, pdu in enumerate(pdus):
        wire_fields.write_kinematics(pdu, Kinematics(row, *(tuple(vectors[:, row]) for vectors in kinematics[1:])))
    assert pdus.tobytes() == expected.tobytes()


def test_the_inbox_reads_the_same_type_numbers_as_the_general_function():
    harness = NodeHarness()
    harness.step(0, build_entity_state(), build_state_update() + build_entity_state((1, 1, 2)))
    inbox = harness.node.frame.inbox
    assert inbox.type_numbers.tolist() == read_pdu_type_numbers(inbox.pdus).tolist() == [1, 67, 1]
