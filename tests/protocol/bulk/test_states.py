"""The bulk calls, against the one-at-a-time decoder and against plain dicts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.protocol import DecodeError, decode, walk
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.bulk.record_cache import RecordCache
from disworld.protocol.bulk.splitting import SplitResult, split_datagrams
from disworld.protocol.bulk.state_updates import MergedStateReader
from disworld.protocol.bulk.states import EntityStates, entity_states
from disworld.protocol.capture import read_batches
from support.captures import EARTH_RADIUS_M, FIGHTER, pack_entity_state, pack_state_update
from support.prerequisites import get_data_path

derandomized = settings(max_examples=80, deadline=None, derandomize=True)
datagram_parts = st.sampled_from(
    [
        pack_entity_state(1),
        pack_entity_state(2, parts=[(4107, 1)]),
        pack_entity_state(length=0),
        pack_entity_state(length=5),
        pack_entity_state()[:30],
        b"\0" * 4,
    ]
)
payload_lists = st.lists(st.lists(datagram_parts | st.binary(max_size=14), max_size=3).map(b"".join), max_size=6)


@derandomized
@given(payload_lists, st.sampled_from([1, 30]))
def test_splitting_a_batch_matches_walk_on_each_datagram(payloads, copies):
    """Many bundles take the vectorised path, and a few are split one at a time."""
    expected = []
    reasons = []
    errors = []
    payloads = payloads * copies
    for time, payload in enumerate(payloads):
        try:
            expected.extend((time, payload[offset : offset + size]) for offset, size in walk(payload))
        except DecodeError as error:
            reasons.append(error.reason)
    pdus = split_datagrams(Datagrams.from_payloads(payloads, range(len(payloads))), errors)
    assert list(zip(pdus.times, pdus.to_payloads(), strict=True)) == expected
    assert [error.reason for error in errors] == reasons


def test_filter_datagrams_keeps_unaffected_bundles_intact():
    first = pack_entity_state(1)
    second = pack_entity_state(2)
    batch = Datagrams.from_payloads([first + second + bytes(4), second + first + first, second, first + b"\7" * 20])
    kept = SplitResult.from_datagrams(batch).filter_datagrams(batch, np.array([1, 1, 0, 1, 1, 0, 0, 1], bool))
    assert kept.to_payloads() == [first + second + bytes(4), first, first, b"\7" * 20]


def test_columns_of_a_foreign_capture_are_what_the_decoder_gives():
    (batch,) = read_batches(get_data_path("captures/exercises/vrforces-v5-engagement.pcap"))
    states = entity_states(batch)
    pdus = [pdu for payload in batch.to_payloads() for pdu in decode(payload) if pdu.pdu_type == 1]
    assert states.kinematics.location_ecef_m.T.tolist() == [list(pdu.location_ecef_m) for pdu in pdus]
    assert states.type.T.tolist() == [list(pdu.entity_type) for pdu in pdus]
    assert states.to_datagrams().to_payloads() == [payload for payload in batch.to_payloads() if payload[2] == 1]
    assert EntityStates.join([states, states]).to_datagrams().to_payloads() == states.to_datagrams().to_payloads() * 2


def test_a_part_count_beyond_the_length_is_a_decode_error():
    truncated = pack_entity_state(parts=[(4107, 1)], length=144)[:144]
    errors = []
    assert len(entity_states([truncated, pack_entity_state()], errors)) == len(errors) == 1
    with pytest.raises(DecodeError, match="variable_parameters"):
        entity_states([truncated])


def test_a_velocity_in_body_axes_is_rotated_to_world_axes():
    states = entity_states([pack_entity_state(velocity=(10, 0, 0), algorithm=algorithm) for algorithm in (2, 6)])
    assert pytest.approx(np.array([[10, 0, 0], [0, 0, 10]]), abs=1e-5) == states.velocity_ecef_mps.T


def test_joined_batches_keep_their_metadata():
    route = ("10.0.0.1", 1), ("::1", 2)
    joined = Datagrams.join(
        [Datagrams.from_payloads([b"a"], 1), Datagrams.from_payloads([b"bb", b"c"], 2, build_metadata(*route, 2))]
    )
    assert list(joined.select(np.array([2, 0])).trim_buffer().iter_datagrams()) == [
        (b"c", 2, *route),
        (b"a", 1, *[("0.0.0.0", 0)] * 2),
    ]


@derandomized
@given(st.lists(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 99), st.booleans()), max_size=12), max_size=5))
def test_record_cache_swap_matches_a_dict(batches):
    cache = RecordCache(np.dtype(np.int64))
    model = {}
    for rows in batches:
        expected = []
        for key, value, writes in rows:
            expected.append((model.get(key, 0), key in model))
            if writes:
                model[key] = value
        keys, values, writes = np.array(rows, np.int64).reshape(-1, 3).T
        assert list(zip(*cache.swap_records(keys, values, writes.astype(bool)), strict=True)) == expected
    assert dict(zip(cache.keys, cache.records, strict=True)) == model


@derandomized
@given(st.lists(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 99)), max_size=12), max_size=5))
def test_record_cache_update_matches_dict_update(batches):
    cache = RecordCache(np.dtype(np.int64))
    expected = {}
    for rows in batches:
        expected.update(rows)
        cache.update(*np.array(rows, np.int64).reshape(-1, 2).T)
    assert dict(zip(cache.keys, cache.records, strict=True)) == expected


def test_a_full_record_cache_evicts_the_least_recently_written():
    cache = RecordCache(np.dtype(np.int64), max_size=8)
    for key in range(1, 100):
        cache.swap_records(np.array([0, key]), np.array([1, 1]))
    assert len(cache) <= 8 and len(cache) + cache.evicted_count == 100
    assert {0, 99, 98} <= set(cache.keys.tolist())


def test_an_update_takes_its_missing_fields_from_the_preceding_state():
    state_reader = MergedStateReader(9)
    new_location = (EARTH_RADIUS_M, 5, 0)
    state_reader.read_states(Datagrams.from_payloads([pack_entity_state(1, type=FIGHTER)]), [])
    states, rows = state_reader.read_states(
        Datagrams.from_payloads(
            [
                pack_state_update(2, 0, new_location),
                pack_state_update(1, 0, new_location),
                pack_entity_state(2),
                pack_state_update(2, 0, new_location),
            ]
        ),
        [],
    )
    assert rows.tolist() == [1, 2, 3]
    assert states.type[1].tolist() == [2, 1, 1]
    assert states.kinematics.location_ecef_m[1].tolist() == [5, 0, 5]
