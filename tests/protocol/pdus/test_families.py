"""The behaviour of individual types: version conversion, union selection, and deviations of real senders."""

import struct
import tracemalloc

import pytest

from disworld import protocol as dis
from disworld.protocol import DecodeError, EncodeError, decode, encode, from_json, to_json

decode_one = dis.PduTypes().decode_one


def replace_bytes(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


def append_bytes(data, suffix):
    """Append `suffix` to the PDU `data`, and update its length field."""
    return replace_bytes(data + suffix, 8, len(data + suffix).to_bytes(2))


def build_emission(**beam):
    return dis.ElectromagneticEmissionPdu(systems=[dis.EmitterSystem(beams=[dis.EmitterBeam(**beam)])])


def test_three_parts_need_no_length_or_count():
    data = encode(dis.EntityStatePdu(variable_parameters=[dis.ArticulatedPart(1, 0, 4107, 0.5)] * 3))
    assert (len(data), data[8:10], data[19]) == (192, b"\0\xc0", 3)
    assert data[-16:] == bytes.fromhex("00 01 0000 0000100b 3f000000 00000000")


@pytest.mark.parametrize(("version", "record_type"), [(7, 20), (7, 25), (7, 30), (7, 32), (6, 2), (5, 4)])
def test_other_kinds_of_variable_parameter_are_kept_as_bytes(version, record_type):
    raw = bytes([record_type, *range(1, 16)])
    data = replace_bytes(append_bytes(encode(dis.EntityStatePdu(), version), raw), 19, b"\1")
    assert decode_one(data).variable_parameters == [dis.RawParameter(record_type, raw[1:])]
    assert encode(from_json(to_json(decode_one(data)))) == data
    assert dis.encode_variable_parameters(dis.decode_variable_parameters(raw, version), version) == raw


def test_variable_parameters_alone_are_checked():
    with pytest.raises(DecodeError, match="cut off"):
        dis.decode_variable_parameters(bytes(20))
    with pytest.raises(EncodeError, match=r"variable_parameters\[1\].attached_to must be .* 0 to 65535, not -1"):
        dis.encode_variable_parameters([dis.ArticulatedPart(), dis.ArticulatedPart(attached_to=-1)])


def test_systems_and_beams_of_every_size_are_kept():
    beams = [dis.EmitterBeam(number=1), dis.EmitterBeam(targets=[dis.TrackJam(dis.EntityId(1, 2, 3), 4, 5)] * 2)]
    pdu = dis.ElectromagneticEmissionPdu(systems=[dis.EmitterSystem(beams=beams[:count]) for count in (0, 1, 2)])
    assert len(encode(pdu)) == 28 + 20 * 3 + 52 * 3 + 8 * 2
    assert decode_one(encode(pdu)) == pdu


def test_beam_too_long_for_its_length_field_is_encoded_with_length_0():
    data = encode(build_emission(targets=[dis.TrackJam()] * 200))
    assert (data[28], data[48], len(decode_one(data).systems[0].beams[0].targets)) == (0, 0, 200)


@pytest.mark.parametrize(
    ("pdu", "status"),
    [
        (dis.FirePdu(status=0b10110), 0b00110),
        (dis.FirePdu(status=0b110, descriptor=dis.ExpendableDescriptor()), 0b10110),
        (dis.DetonationPdu(descriptor=dis.ExpendableDescriptor()), 0b010000),
        (dis.DetonationPdu(descriptor=dis.ExplosionDescriptor(force_kg_tnt=5)), 0b100000),
        (dis.DetonationPdu(descriptor=dis.RawDescriptor(b"x" * 16)), 0b110000),
    ],
)
def test_the_descriptor_sets_its_bits_of_the_status(pdu, status):
    assert encode(pdu)[10] == status
    assert decode_one(encode(pdu)).descriptor == pdu.descriptor


def test_version_6_has_no_status_to_choose_a_descriptor():
    fire = decode_one(replace_bytes(encode(dis.FirePdu(), 6), 10, b"\xff\xff"))
    assert (fire.status, type(fire.descriptor)) == (0, dis.MunitionDescriptor)


@pytest.mark.parametrize(
    ("pdu", "version", "message"),
    [
        (dis.FirePdu(status=4), 6, "FirePdu.status cannot be kept"),
        (dis.FirePdu(descriptor=dis.ExpendableDescriptor()), 6, "descriptor cannot be kept: version 6 has no Expend"),
        (dis.EntityStatePdu(variable_parameters=[dis.Separation()]), 5, r"variable_parameters\[0\] cannot be kept"),
        (build_emission(beam_status=1), 6, r"systems\[0\].beams\[0\].beam_status cannot be kept"),
        (build_emission(jamming_technique=(1, 0, 0, 0)), 6, "jamming_technique cannot be kept"),
        (build_emission(jamming_mode_sequence=9), 7, "jamming_mode_sequence cannot be kept"),
        (dis.TransmitterPdu(records=[dis.RawRecord()]), 6, "TransmitterPdu.records cannot be kept"),
        (dis.IffPdu(layers=[dis.IffLayer2(), dis.IffLayer5()]), 6, r"layers\[1\] cannot be kept"),
        (dis.LinearObjectStatePdu(segments=[dis.LinearSegment(width_m=0.5)]), 6, "width_m, in version 6, must be a wh"),
        (dis.AttributePdu(), 6, "AttributePdu cannot be sent in version 6"),
        (dis.IffPdu(), 5, "it requires version 6"),
        (dis.Unknown(version=6, pdu_type=200), 7, "cannot be converted"),
        (dis.FirePdu(), 8, "version must be from 4 to 7, not 8"),
    ],
)
def test_conversion_error_names_the_unsupported_value(pdu, version, message):
    for _ in range(2):  # the second time, the encoder is already compiled
        with pytest.raises(EncodeError, match=message):
            encode(pdu, version)


@pytest.mark.parametrize(
    ("pdu", "size_in_6", "size_in_7"),
    [
        (dis.LinearObjectStatePdu(segments=[dis.LinearSegment(length_m=30.0, depth_m=2.0)]), 96, 104),
        (dis.TransmitterPdu(pattern_type=1, antenna_pattern=dis.BeamPattern(e_z=1.0)), 140, 144),
        (dis.SetRecordRPdu(record_sets=[dis.RecordSet(values=b"abcde")]), 36 + 20, 40 + 24),
        (dis.ActionRequestRPdu(action=3, fixed_datums=[dis.FixedDatum(1, 2)]), 52, 56),
    ],
)
def test_a_conversion_changes_the_layout_and_keeps_the_values(pdu, size_in_6, size_in_7):
    old = encode(pdu, 6)
    assert (len(old), len(encode(pdu)), pdu.version) == (size_in_6, size_in_7, 7)
    assert encode(decode_one(old), 7) == encode(pdu)


@pytest.mark.parametrize(
    ("pdu", "layout_version", "header_version"),
    [
        (dis.ActionRequestRPdu(action=3, fixed_datums=[dis.FixedDatum(1, 2)]), 6, 7),
        (dis.ActionRequestRPdu(action=3, fixed_datums=[dis.FixedDatum(1, 2)]), 7, 6),
        (dis.LinearObjectStatePdu(segments=[dis.LinearSegment(length_m=30.0)] * 2), 6, 7),
        (dis.LinearObjectStatePdu(segments=[dis.LinearSegment(length_m=30.0)] * 2), 7, 6),
        (dis.SetRecordRPdu(record_sets=[dis.RecordSet(values=b"abcde")]), 7, 6),
    ],
)
def test_the_other_versions_layout_is_read_where_senders_mix_them(pdu, layout_version, header_version):
    data = replace_bytes(replace_bytes(encode(pdu, layout_version), 0, bytes([header_version])), 10, b"\2")
    pdu.version = header_version
    pdu.status = 2 if header_version == 7 else 0
    assert decode_one(data) == pdu


def test_a_type_in_a_version_too_old_for_it_round_trips():
    data = replace_bytes(encode(dis.IffPdu(), 6), 0, b"\5")
    assert (type(decode_one(data)), encode(decode_one(data))) == (dis.IffPdu, data)


@pytest.mark.parametrize("length", [16, 999])
def test_version_6_record_sets_that_do_not_fit_are_kept(length):
    record_set = struct.pack(">IIHH", 7, 8, length, 1) + b"abcdefgh"
    data = append_bytes(replace_bytes(encode(dis.RecordRPdu(), 6), 36, b"\0\0\0\2"), record_set * 2)
    assert decode_one(data).record_sets == [dis.RawRecordSet(record_set)] * 2
    assert encode(from_json(to_json(decode_one(data)))) == data


@pytest.mark.parametrize(
    ("pdu", "offset", "field"),
    [
        (dis.DataPdu(), 32, "fixed_datums"),
        (dis.DataPdu(), 36, "variable_datums"),
        (dis.CommentPdu.of("hello"), 36, "value"),
        (dis.DataQueryPdu(), 32, "fixed_datum_ids"),
        (dis.RecordRPdu(), 36, "record_sets"),
        (dis.RecordRPdu(version=6), 36, "record_sets"),
        (dis.RecordQueryRPdu(), 36, "record_ids"),
        (dis.AggregateStatePdu(), 132, "variable_datums"),
        (dis.IntercomControlPdu(), 36, "parameters"),
    ],
)
def test_a_count_of_four_billion_is_rejected_without_allocating(pdu, offset, field):
    data = encode(pdu)
    with pytest.raises(DecodeError):  # so that every decoder is compiled
        decode_one(replace_bytes(data, offset, b"\0\0\1\0"))
    tracemalloc.start()
    try:
        with pytest.raises(DecodeError, match=f"{field} at offset .* should"):
            decode_one(replace_bytes(data, offset, b"\xff" * 4))
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()


def test_nested_error_gives_its_path_and_its_offset_in_the_datagram():
    valid_pdu = encode(dis.FirePdu())
    malformed_pdu = replace_bytes(encode(build_emission()), 28 + 20 + 45, b"\3")
    with pytest.raises(DecodeError) as caught:
        list(decode(valid_pdu + malformed_pdu))
    error = caught.value
    assert (error.reason, error.field, error.offset) == ("bad_count", "systems[0].beams[0].targets", 96 + 100)


def test_final_padding_is_encoded_and_optional_in_decoding():
    data = encode(dis.SignalPdu(data=b"abcde", unused_bits=3))
    assert data[28:] == b"\0\x25\0\0abcde\0\0\0"
    assert encode(decode_one(replace_bytes(data[:-3], 8, b"\0\x25"))) == data


def test_a_datum_is_padded_from_its_own_start():
    data = encode(dis.ActionRequestRPdu(variable_datums=[dis.VariableDatum(1, b"a")] * 2), 6)
    assert data[44:] == bytes.fromhex("00000001 00000008 6100000000000000") * 2


def test_an_odd_number_of_ids_is_padded_in_an_aggregate():
    pdu = dis.AggregateStatePdu(entity_ids=[dis.EntityId(1, 2, 3)], silent_aggregates=[dis.SilentAggregate(9)])
    assert encode(pdu)[132:142] == bytes.fromhex("0001 0002 0003 0000 0009")


def test_records_beyond_the_length_are_read_only_in_an_aggregate():
    aggregate = dis.AggregateStatePdu(variable_datums=[dis.VariableDatum(0xFF000000, b"a")])
    assert list(decode(replace_bytes(encode(aggregate), 8, b"\0\x88"))) == [aggregate]
    state = dis.EntityStatePdu(variable_parameters=[dis.ArticulatedPart()])
    for data in (replace_bytes(encode(state), 8, b"\0\x90"), replace_bytes(encode(aggregate), 8, b"\0\x88") + b"more"):
        with pytest.raises(DecodeError, match="should hold 1 items"):
            decode_one(data)


def test_fixed_datums_hold_any_number():
    assert dis.FixedDatum.from_number(1, 1.5) == dis.FixedDatum(1, 0x3FC00000)
    assert (dis.FixedDatum.from_number(1, 1.5).as_float, dis.FixedDatum.from_number(1, -2).as_signed) == (1.5, -2)
    assert dis.FixedDatum.from_number(1, -2).value == 0xFFFFFFFE


def test_comment_has_utf8_text_and_is_addressed_to_all():
    comment = decode_one(encode(dis.CommentPdu.of("Feuer einstellen, größter Vorrang")))
    assert (comment.text, str(comment.receiving_id)) == ("Feuer einstellen, größter Vorrang", "65535:65535:65535")
    assert type(dis.CommentRPdu.of("")) is dis.CommentRPdu


def test_a_record_of_a_known_type_and_another_length_is_kept_as_bytes():
    records = [dis.RawRecord(5500, b"\1" * 18), dis.RawRecord(4001, b"\xff" * 10), dis.IoEffect(effect=2)]
    assert decode_one(encode(dis.IoActionPdu(records=records))).records == records


@pytest.mark.parametrize("length", [0, 5, 17])
def test_a_record_of_an_impossible_length_is_rejected(length):
    data = replace_bytes(encode(dis.IoReportPdu(records=[dis.IoEffect()])), 44, length.to_bytes(2))
    with pytest.raises(DecodeError, match=r"records\[0\].length at offset 44"):
        decode_one(data)


def test_modulation_parameters_are_padded_in_version_7_only():
    pdu = dis.TransmitterPdu(modulation_parameters=b"abc")
    assert (encode(pdu)[100:], encode(pdu, 6)[100:]) == (b"\x08\0\0\0abc\0\0\0\0\0", b"\3\0\0\0abc")


def test_iff_layers_set_their_bits_and_follow_the_system_type():
    pdu = dis.IffPdu(system_type=2, layers=[dis.IffLayer3(mode_5=dis.Mode5Interrogator(7)), dis.RawIffLayer(6)])
    assert encode(pdu)[46] == 0b1001010
    assert encode(pdu)[60:69] == bytes.fromhex("03 00 001c 00000000 07")
    assert decode_one(append_bytes(encode(pdu), bytes(8))) == pdu
    pdu.system_type = 1
    with pytest.raises(EncodeError, match="mode_5 must be Mode5Transponder to go with system_type"):
        encode(pdu)


def test_a_group_takes_its_category_from_its_members():
    assert encode(dis.IsGroupOfPdu(members=[dis.EnhancedSoldier()]))[18:20] == b"\4\1"
    with pytest.raises(EncodeError, match=r"members\[1\] must be Soldier to go with category, not FixedWing"):
        encode(dis.IsGroupOfPdu(members=[dis.Soldier(), dis.FixedWing()]))


def test_a_group_of_an_unknown_category_keeps_its_bytes():
    data = append_bytes(replace_bytes(encode(dis.IsGroupOfPdu()), 18, b"\x63\3"), bytes(range(1, 21)))
    assert (len(decode_one(data).members), encode(decode_one(data))) == (3, data)


def test_a_grid_of_unknown_representation_makes_the_pdu_unknown():
    data = replace_bytes(encode(dis.GriddedDataPdu(grids=[dis.FloatGrid(values=[1.0])])), 66, b"\0\x09")
    assert [(type(pdu), encode(pdu)) for pdu in (*decode(data), *decode(data * 2))] == [(dis.Unknown, data)] * 3
    assert encode(from_json(to_json(decode_one(data)))) == data


def test_a_raw_environment_record_may_leave_its_padding_out_of_its_length():
    pdu = dis.EnvironmentalProcessPdu(records=[dis.RawEnvironmentRecord(7, 0, b"abc"), dis.Point1(1)])
    assert decode_one(replace_bytes(encode(pdu), 36, (11 * 8).to_bytes(2))) == pdu


def test_the_lists_of_a_minefield_set_its_filter_and_must_agree():
    pdu = dis.MinefieldDataPdu(
        locations_m=[(0.0, 0.0, 0.0)],
        mine_numbers=[5],
        paint_schemes=[6],
        wire_counts=[1],
        vertex_counts=[1],
        vertices_m=[(1.0, 0.0, 0.0)],
    )
    assert encode(pdu)[32:36] == (1 << 10 | 1 << 7).to_bytes(4)
    assert encode(pdu)[56:72] == bytes.fromhex("0005 06 00 01000000 01000000 3f800000")
    pdu.paint_schemes = [6, 7]
    with pytest.raises(EncodeError, match="paint_schemes must hold 1 items"):
        encode(pdu)


def test_live_fields_set_their_flags():
    appearance = dis.AppearancePdu(status=3, force=2, audio_appearance=9)
    assert encode(appearance, 6)[10:] == bytes.fromhex("0300 00000000 81 02 02 00000009")
    assert decode_one(encode(appearance, 6)).subprotocol == 3
    assert encode(dis.LeDetonationPdu(location_on_target=(1, 2, 3)))[16] == 1 << 6


@pytest.mark.parametrize(
    ("pdu", "message"),
    [
        (dis.LeFirePdu(warhead=1), "fuse is needed"),
        (dis.LeFirePdu(munition_address=dis.LiveAddress(1, 2)), "munition_number is needed"),
        (dis.LeDetonationPdu(location=dis.LivePosition(), location_on_target=(0, 0, 0)), "location cannot go with"),
    ],
)
def test_interdependent_live_fields_are_checked(pdu, message):
    with pytest.raises(EncodeError, match=message):
        encode(pdu)
