"""Captures from other programs: each PDU is decoded as its own type, and re-encoded to the same bytes."""

from collections import Counter
from functools import cache

import pytest

from disworld import protocol as dis
from disworld.protocol import DecodeError, decode, encode, from_json, to_json, walk
from disworld.protocol.bulk.states import entity_states
from disworld.protocol.capture import read_datagrams
from support.prerequisites import get_data_path

from .evidence import RECORDED_TYPES

TYPES = dis.PduTypes()

# The offsets at which our bytes differ from the file's, and why.
CHANGED_OFFSETS = {
    "ElectromagneticEmissionPdu-single-system.raw": [30, 31],  # padding
    "dis_UAPduV6.raw": [10, 11, 54, 55],  # padding
    "dis7_UAPdu.raw": [36],  # the sender left a system's length at 0
    "dis7_AggregateStatePdu.raw": [9, 159, 171],  # its length field says 496 of 508 bytes; padding
    "dis_AggregateStatePduJCATS.raw": [166, 167],  # a datum's length counts the datum's own header
}

# opendis7's default PDUs that are not laid out as the other implementations have them.
OPENDIS7_DEVIATIONS = {
    25: "3 bytes too many",
    26: "3 bytes too many, in the older capture",
    31: "3 bytes too many, in the older capture",
    39: "2 bytes too many, in the older capture",
    40: "no final padding",
    43: "a 32-bit update number, among 3 bytes too many",
    45: "1 byte too many",
    46: "long ids, and no field optional",
    47: "long ids, and no field optional",
    48: "long ids, in the newer capture",
    49: "long ids, and no field optional",
    50: "long ids, and no field optional",
    56: "the version 6 layout",
    63: "no serial number, so it is rejected as truncated",
}
COMPLETE_PDU_COUNTS = {
    "vrforces-v5-engagement.pcap": 759,
    "vrforces-v7-turn.pcap": 278,
    "vrforces-v7-drive.pcap": 531,
    "disco-v6-ten-minutes.pcap": 1232,
    "x3d-v6-local-coordinates.pcap": 381,
    "fragments-ethernet.pcapng": 0,
    "fragments-linux-any.pcap": 0,
}


def load_single_pdu(name):
    [pdu] = decode(get_data_path(f"captures/pdus/{name}").read_bytes())
    return pdu


@cache
def load_payloads(name):
    return [datagram.payload for datagram in read_datagrams(get_data_path(f"captures/exercises/{name}"))]


def test_every_single_pdu():
    files = list(get_data_path("captures/pdus").iterdir())
    assert len(files) == 36
    for path in files:
        data = path.read_bytes()
        pdu = load_single_pdu(path.name)
        assert type(pdu) is TYPES[data[2]]
        assert (type(pdu) is dis.Unknown) == ("Type137" in path.name)
        byte_pairs = zip(encode(pdu), data, strict=True)
        changed_offsets = [offset for offset, (encoded, original) in enumerate(byte_pairs) if encoded != original]
        assert changed_offsets == CHANGED_OFFSETS.get(path.name, []), path.name
        assert encode(from_json(to_json(pdu))) == encode(pdu)


@pytest.mark.parametrize("name", COMPLETE_PDU_COUNTS)
def test_every_pdu_of_an_exercise(name):
    pdu_count = 0
    errors = []
    for data in load_payloads(name):
        try:
            for (offset, length), pdu in zip(walk(data), decode(data), strict=True):
                assert type(pdu) is TYPES[data[offset + 2]]
                assert encode(pdu) == data[offset : offset + length] == encode(from_json(to_json(pdu)))
                pdu_count += 1
        except DecodeError as error:
            errors.append(str(error))
    assert pdu_count == COMPLETE_PDU_COUNTS[name] or (not COMPLETE_PDU_COUNTS[name] and pdu_count > 120)
    truncation_errors = ["DataPdu: length at offset 8 is 14064, and 8192 bytes remain"]
    assert errors == (truncation_errors if name == "vrforces-v7-turn.pcap" else [])


def test_the_default_pdus_of_opendis7():
    differing_types = set()
    type_counts = Counter()
    for data in load_payloads("opendis7-all-types.pcap") + load_payloads("opendis7-zero-lengths.pcap"):
        type_counts[data[2]] += 1
        if data[2] == 63:
            with pytest.raises(DecodeError, match="RecordRPdu: record_sets_count at offset 36 is cut off"):
                next(decode(data))
            differing_types.add(63)
            continue
        [pdu] = decode(data)
        assert type(pdu) is TYPES[data[2]]
        if encode(pdu) != data[:8] + len(data).to_bytes(2) + data[10:]:  # its length fields are 0
            differing_types.add(data[2])
    assert type_counts == dict.fromkeys(range(1, 73), 2)
    assert differing_types == set(OPENDIS7_DEVIATIONS)


def test_recorded_types_match_the_captures():
    found = {path.read_bytes()[2] for path in get_data_path("captures/pdus").iterdir()}
    for name in COMPLETE_PDU_COUNTS:
        found |= {data[offset + 2] for data in load_payloads(name) if len(data) != 8192 for offset, _ in walk(data)}
    assert {number for number in found if number <= 72} == RECORDED_TYPES


@pytest.mark.parametrize("name", ["vrforces-v5-engagement.pcap", "vrforces-v7-drive.pcap"])
def test_the_bulk_call_agrees_with_decoding_one_by_one(name):
    pdus = [pdu for data in load_payloads(name) for pdu in decode(data) if isinstance(pdu, dis.EntityStatePdu)]
    states = entity_states(load_payloads(name))
    assert pdus
    assert states.records["entity_id"].tolist() == [list(pdu.entity_id) for pdu in pdus]
    for field in ("location_ecef_m", "velocity_mps", "orientation_ecef_rad", "angular_velocity_radps"):
        assert states.records[field].tolist() == [list(getattr(pdu, field)) for pdu in pdus]
    assert list(map(dis.decode_marking, states.records["marking"].tolist())) == [pdu.marking for pdu in pdus]
    assert list(map(dis.decode_variable_parameters, states.parts)) == [pdu.variable_parameters for pdu in pdus]


def test_a_turret_from_vbs():
    part = load_single_pdu("dis_EntityStatePdu-vbs-articulated-parameters.raw").variable_parameters[1]
    assert (part.parameter_type, part.value) == (4107, pytest.approx(-1.54111, abs=1e-5))


def test_datums_that_end_between_words():
    assert [datum.bits for datum in load_single_pdu("dis_SetDataPdu-multi-variable-datums.raw").variable_datums] == [
        104
    ] * 3


def test_a_signal_is_read_without_its_padding():
    signal = load_single_pdu("dis_SignalPDIVrForces.raw")
    assert (signal.bits, len(signal.data), len(encode(signal))) == (984, 123, 32 + 124)


def test_jcats_aggregate_is_decoded():
    data = get_data_path("captures/pdus/dis_AggregateStatePduJCATS.raw").read_bytes()
    [pdu] = decode(data)
    assert (pdu.marking, [member.number for member in pdu.aggregate_ids]) == ("535", [536, 552, 606, 660])
    assert pdu.variable_datums == [dis.VariableDatum(999_315, data[168:])]


def test_excessive_datum_length_does_not_read_past_the_pdu():
    data = get_data_path("captures/pdus/dis_AggregateStatePduJCATS.raw").read_bytes()
    with pytest.raises(DecodeError, match=r"variable_datums\[0\].value at offset 168 should hold 72 bytes, and 56"):
        next(decode(data[:164] + (72 * 8).to_bytes(4) + data[168:] + encode(dis.FirePdu())))


def test_captured_records_are_decoded_as_their_classes():
    assert type(load_single_pdu("dis7_FirePdu_ExpendableDescriptor.raw").descriptor) is dis.ExpendableDescriptor
    assert type(load_single_pdu("dis7_FirePdu_MunitionDescriptor.raw").descriptor) is dis.MunitionDescriptor
    assert type(load_single_pdu("dis7_EntityStatePdu-separationVP.raw").variable_parameters[0]) is dis.Separation
    assert type(load_single_pdu("dis7_EntityStatePdu-attached_parts.raw").variable_parameters[0]) is dis.AttachedPart
    pattern = load_single_pdu("dis7_TransmitterPdu_VariableTransmitterParameters.raw").antenna_pattern
    assert (pattern.direction_rad, pattern.azimuth_beamwidth_rad, pattern.reference_system) == ((1, 2, 3), 55.5, 2)
    assert [parameters.burst_length for parameters in load_single_pdu("dis7_IFFPdu.raw").layers[0].parameters] == [5, 6]
    assert load_single_pdu("dis7_AggregateStatePdu.raw").variable_datums[-1].text == "Line"


def test_both_length_conventions_of_environment_records():
    old, new = (
        next(pdu for data in load_payloads(name) for pdu in decode(data) if pdu.pdu_type == 41)
        for name in ("vrforces-v5-engagement.pcap", "vrforces-v7-drive.pcap")
    )
    assert (old.lengths_omit_prefix, new.lengths_omit_prefix) == (True, False)
    assert [type(record) for record in old.records[-2:]] == [dis.BoundingSphere, dis.Box1]
    assert b"route_1" in old.records[9].data
