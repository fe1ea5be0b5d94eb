"""PDUs whose header length, data length or datum lengths are wrong in the ways of real senders."""

import random
import struct
from contextlib import suppress

import pytest

from disworld import protocol as dis
from disworld.protocol import DecodeError, decode, encode, walk
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.bulk.splitting import split_datagrams
from disworld.protocol.bulk.states import entity_states
from support.captures import pack_entity_state

TYPES = dis.PduTypes()


def set_length(pdu_bytes, length):
    return pdu_bytes[:8] + length.to_bytes(2) + pdu_bytes[10:]


def build_signal(data, data_length, *, sample_count=0, pdu_type=26, alignment=4):
    body = struct.pack(">4HHHIHH", 1, 2, 3, 1, 4, 0, 8000, data_length, sample_count) + data
    body += bytes(-len(data) % alignment)
    return struct.pack(">4BIH2x", 7, 1, pdu_type, 4, 0, 12 + len(body)) + body


def build_aggregate(values, excess_bits):
    datums = [struct.pack(">II", 9, len(value) * 8 + excess_bits) + value + bytes(-len(value) % 8) for value in values]
    body = bytes(120) + struct.pack(">I", len(values)) + b"".join(datums)
    return struct.pack(">4BIH2x", 6, 1, 33, 7, 0, 12 + len(body)) + body


@pytest.mark.parametrize("version", [5, 6, 7])
def test_every_standard_type_with_zero_length_can_be_followed_by_another_pdu(version):
    for cls in TYPES:
        if cls.since <= version:
            first = encode(cls(), version)
            second = pack_entity_state(version=version)
            datagram = set_length(first, 0) + set_length(second, 0) + set_length(first, 0)
            assert list(decode(datagram)) == list(decode(first + second + first)), cls.__name__


@pytest.mark.parametrize("datagram_count", [1, 40])
def test_bulk_splitting_separates_zero_length_pdus(datagram_count):
    pdus = [
        pack_entity_state(1, length=0, parts=[(4107, 0.5)]),
        pack_entity_state(2, length=0),
        pack_entity_state(3),
        pack_entity_state(4, length=0),
    ]
    states = entity_states([b"".join(pdus)] * datagram_count)
    assert states.records["entity_id"][:, 2].tolist() == [1, 2, 3, 4] * datagram_count


def test_zero_length_pdu_is_followed_by_filler_or_lacks_its_padding():
    for alignment in (1, 4, 8):
        signal = set_length(build_signal(b"a", 8, alignment=alignment), 0)
        first, second = decode(signal + pack_entity_state())
        assert (first.data, second.marking) == (b"a", "T")


def test_zero_length_pdus_of_different_exercises_and_versions_are_separated():
    pdus = [
        pack_entity_state(length=0),
        pack_entity_state(length=0, exercise=2),
        pack_entity_state(length=0, version=6),
        pack_entity_state(length=0),
    ]
    assert list(walk(b"".join(pdus))) == [(0, 144), (144, 144), (288, 144), (432, 144)]


def test_pdu_inside_the_data_of_a_zero_length_pdu_is_not_split_off():
    signal, entity_state = decode(set_length(build_signal(pack_entity_state(), 144 * 8), 0) + pack_entity_state(2))
    assert (signal.data, entity_state.entity_id.number) == (pack_entity_state(), 2)


def test_unknown_type_with_zero_length_takes_the_rest_of_the_datagram():
    [pdu] = decode(bytes([7, 1, 200, 129]) + bytes(8) + pack_entity_state())
    assert pdu.body == pack_entity_state()


@pytest.mark.parametrize("missing_byte_count", [1, 4, 12, 320])
@pytest.mark.parametrize("pdu_count", [1, 3])
def test_short_length_is_accepted_if_the_fields_fill_the_datagram(missing_byte_count, pdu_count):
    data = random.Random(1).randbytes(319) + b"\0"
    signal = set_length(build_signal(data, 2560), 352 - missing_byte_count)
    assert [pdu.data for pdu in decode(signal * pdu_count)] == [data] * pdu_count
    errors = []
    assert (
        split_datagrams(Datagrams.from_payloads([signal * pdu_count] * 30), errors).to_payloads()
        == [signal] * pdu_count * 30
    )
    assert not errors


@pytest.mark.parametrize(("parts", "length"), [([], 143), ([], 132), ([(4107, 0.5)], 159)])
def test_short_length_is_accepted_for_other_types(parts, length):
    assert list(decode(pack_entity_state(parts=parts, length=length))) == list(decode(pack_entity_state(parts=parts)))


@pytest.mark.parametrize("suffix", [b"junk", bytes(20)])
def test_short_length_is_rejected_if_the_fields_do_not_fill_the_datagram(suffix):
    with pytest.raises(DecodeError, match="data at offset 32 should hold 320 bytes, and 319 remain"):
        next(decode(set_length(build_signal(b"x" * 320, 2560), 351) + suffix))


def test_excessive_count_does_not_consume_the_next_pdu():
    first = pack_entity_state()[:19] + b"\x09" + pack_entity_state()[20:]
    assert list(walk(first + pack_entity_state())) == [(0, 144), (144, 144)]


@pytest.mark.parametrize("pdu_type", [26, 31])
@pytest.mark.parametrize("size", [9, 123, 320, 8000])
def test_data_length_in_bytes_is_converted_to_bits(pdu_type, size):
    data = random.Random(size).randbytes(size)
    signal = build_signal(data, size, sample_count=size // 2, pdu_type=pdu_type)
    expected = build_signal(data, size * 8, sample_count=size // 2, pdu_type=pdu_type)
    assert [encode(pdu) for pdu in decode(signal)] == [expected]
    assert [encode(pdu) for pdu in decode(set_length(signal, 0) * 2)] == [expected] * 2
    assert TYPES.decode_many([signal])[0].data == data


@pytest.mark.parametrize("alignment", [1, 4, 8])
def test_data_length_in_bits_is_never_taken_for_bytes(alignment):
    for bit_count in range(200):
        [pdu] = decode(build_signal(b"\xff" * ((bit_count + 7) // 8), bit_count, alignment=alignment))
        assert pdu.bits == bit_count


def test_sample_count_identifies_bits_in_an_oversized_buffer():
    [pdu] = decode(build_signal(b"x" * 128 + bytes(896), 1024, sample_count=128))
    assert pdu.data == b"x" * 128


@pytest.mark.parametrize("excess_bits", [0, 64])
def test_aggregate_datums_are_read_with_either_length_convention(excess_bits):
    rng = random.Random(excess_bits)
    for _ in range(200):
        values = [rng.randbytes(rng.randrange(8, 40)) for _ in range(rng.randrange(1, 4))]
        aggregate = build_aggregate(values, excess_bits)
        [pdu] = decode(aggregate)
        assert [datum.value for datum in pdu.variable_datums] == values
        assert TYPES.find_errors(aggregate, [0], [len(aggregate)]) == {}


def test_bulk_splitting_agrees_with_decoding_on_corrupted_bundles():
    rng = random.Random(7)
    samples = [
        pack_entity_state(),
        pack_entity_state(parts=[(1, 1)]),
        build_signal(b"x" * 21, 21),
        build_aggregate([b"abc"], 64),
    ]
    samples += [encode(dis.IffPdu()), encode(dis.FirePdu())]
    for _ in range(300):
        pdus = rng.choices(samples, k=3)
        datagram = b"".join(set_length(pdu, len(pdu) - rng.choice([0, 0, 1, 16, len(pdu)])) for pdu in pdus)
        datagram = datagram[: rng.choice([None, rng.randrange(len(datagram))])]
        expected = []
        with suppress(DecodeError):
            expected.extend(decode(datagram))
        actual = []
        with suppress(DecodeError):
            actual.extend(
                map(TYPES.decode_one, split_datagrams(Datagrams.from_payloads([datagram] * 24), []).to_payloads())
            )
        assert actual[: len(expected)] == expected
