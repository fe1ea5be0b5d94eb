"""The Janus link's wire format, session states and error handling."""

import re
import struct
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components import EntityInfo, State
from disworld.systems.gateways.janus import JanusGateway, ToJanus, TypeMapping, UtmGrid
from disworld.systems.gateways.janus import messages as janus
from disworld.systems.gateways.janus.type_mapping import find_best_index
from disworld.systems.terrain import Terrain
from support.nodes import DEACTIVATED

from .hills import CORNER_M
from .janus_harness import MESSAGE_FORMATS, JanusHarness, get_map_position, pack_message, pack_tank, pack_update

PADDED_MESSAGES = (1053, 1060)
FIELD_BYTES = st.one_of(
    st.floats(width=32).map(struct.Struct(">f").pack), st.integers(-2, 3).map(struct.Struct(">i").pack)
)


class OversizedMessage(janus.JanusMessage):
    def encode(self):
        return bytes(8 << 20)


def make_field_values(number):
    """Return a distinct value for each field of the message `number`."""
    format_codes = "".join(code * int(count or 1) for count, code in re.findall(r"(\d*)(\w)", MESSAGE_FORMATS[number]))
    return [index + 0.5 if code == "f" else index for index, code in enumerate(format_codes, 1)]


@pytest.mark.parametrize("number", MESSAGE_FORMATS)
def test_every_layout_matches_the_appendix(number):
    values = make_field_values(number)
    padding = 2 if number in PADDED_MESSAGES else 0
    for given_padding in {0, padding}:
        ((message_class, data),) = janus.JanusStreamReader().split_messages(
            pack_message(number, *values, padding=given_padding)
        )
        message = message_class.decode(data)
        decoded_values = []
        for field in astuple(message):
            decoded_values += field if isinstance(field, list) else [field]
        assert decoded_values == values
        assert message.encode() == pack_message(number, *values, padding=padding)


STREAM = b"".join(pack_message(number, *make_field_values(number)) for number in MESSAGE_FORMATS)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, len(STREAM))))
def test_a_stream_may_be_split_anywhere(split_offsets):
    reader = janus.JanusStreamReader()
    boundaries = [0, *sorted(split_offsets), len(STREAM)]
    chunks = map(STREAM.__getitem__, map(slice, boundaries, boundaries[1:]))
    assert [message_class.number for chunk in chunks for message_class, _ in reader.split_messages(chunk)] == list(
        MESSAGE_FORMATS
    )


def test_session_states_with_one_byte_per_frame(harness):
    for byte in pack_message(1000, *CORNER_M) + pack_tank() + pack_message(1001):
        harness.write_messages(bytes([byte]))
    assert harness.read_messages() == [(1002,)]
    harness.run(2)
    assert not harness.get_sent_pdus()
    harness.write_messages(pack_message(1003), pack_message(1004))
    assert [pdu.marking for pdu in harness.get_sent_pdus()] == ["M1A1 1"]
    harness.run(10)
    assert harness.read_messages() == [(1005, 4.0), (1005, 8.0)]
    done = []
    harness.gateway.on_done = lambda: done.append(True)
    harness.write_messages(pack_message(1009))
    harness.run(10.1)
    assert harness.get_sent_pdus()[-1].appearance & DEACTIVATED and done and not harness.rejected


def test_closing_the_gateway_sends_done(harness):
    harness.start_scenario(pack_tank())
    harness.node.close()
    assert harness.read_messages() == [(1002,), (1009,)]


@pytest.mark.parametrize(
    ("invalid_message", "reason", "expected_text"),
    [
        (struct.pack(">ii5x", 9, 1052), "unknown_type", "unknown type 1052"),
        (struct.pack(">ii20x", 24, 1030), "bad_length", "GroundUpdate (1030) with the length 24 instead of 32"),
        (pack_tank(2), "out_of_turn", "GroundObject (1020) while the gateway was waiting for updates"),
        (pack_update(77, 1, 1, 1), "unknown_object", "update of 77"),
        (pack_update(1, 1, float("nan"), 1), "bad_value", "out-of-range position"),
        (pack_update(1, 1, 5000, 5000), "bad_value", "positions are in kilometres"),
        (pack_update(1, 1, 1, 1, kmh=float("inf")), "bad_value", "speed_kmh"),
        (pack_message(1040, 9, 1, 1, 1, 1, 2, 2, 0, 4, 0), "unknown_object", "by 9"),
        (pack_message(1041, 1, 0, 1, 1, 1, 1, 2, 2, float("nan")), "bad_value", "position or time"),
    ],
)
def test_an_invalid_message_is_logged_once_and_skipped(harness, caplog, invalid_message, reason, expected_text):
    (entity,) = harness.start_scenario(pack_tank())
    harness.write_messages(invalid_message, invalid_message, pack_update(1, 2, 1.01, 1))
    harness.run(2)
    assert harness.rejected == {f"janus_{reason}": 2} and caplog.text.count(expected_text) == 1
    assert get_map_position(entity) == pytest.approx(1010 + 1000j, abs=0.01)


@pytest.mark.parametrize(
    ("final_bytes", "expected_text"),
    [
        (struct.pack("<ii", 4, 1004), "big-endian"),
        (struct.pack(">i", -5), "length -5"),
        (pack_update(1, 1, 1, 1)[:13], "13 bytes into a message"),
    ],
)
def test_a_new_session_replaces_a_disconnected_one(harness, caplog, final_bytes, expected_text):
    (old_entity,) = harness.start_scenario(pack_tank())
    harness.read_messages()
    harness.write_messages(final_bytes)
    harness.connection.close()
    harness.run(1)
    assert expected_text in caplog.text and old_entity.alive
    harness.connect()
    harness.start_scenario(pack_tank(east=2))
    assert [get_map_position(entity) for entity in harness.world] == [pytest.approx(2000 + 1000j, abs=0.01)]


def test_the_objects_of_a_disconnected_client_time_out(harness):
    harness.start_scenario(pack_tank())
    harness.connection.close()
    harness.run(13)
    assert not len(harness.world)


def test_a_stalled_clients_objects_stop_and_it_can_be_replaced(harness, caplog):
    (entity,) = harness.start_scenario(pack_tank(kmh=36))
    harness.run(16)
    assert caplog.text.count("Janus has stalled") == 1
    assert entity[State].speed_mps == 0 and 1120 < get_map_position(entity).real < 1140
    harness.connect()
    assert [spawned[EntityInfo].marking for spawned in harness.start_scenario(pack_tank(5, type=11))] == ["T72 5"]


def test_a_client_that_never_reads_blocks_no_frame_and_is_disconnected(harness, caplog):
    harness.start_scenario(pack_tank())
    for _ in harness.iter_frames(1):
        harness.node.frame.emit(ToJanus(OversizedMessage()))
    assert "32 MB unread" in caplog.text


def test_a_second_client_does_not_affect_a_running_session(harness):
    (entity,) = harness.start_scenario(pack_tank())
    first_connection = harness.connection
    harness.connect()
    harness.write_messages(pack_message(1000, 0, 0))
    harness.connection = first_connection
    harness.write_messages(pack_update(1, 2, 1.01, 1))
    harness.run(2)
    assert get_map_position(entity) == pytest.approx(1010 + 1000j, abs=0.01)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(FIELD_BYTES, min_size=150, max_size=150).map(b"".join))
def test_any_fields_leave_the_gateway_running(field_bytes):
    harness = JanusHarness()
    try:
        harness.start_scenario(pack_tank(), pack_tank(2))
        for number in (1030, 1031, 1032, 1040, 1041, 1042, 1043, 1044, 1053, 1060):
            size = struct.calcsize(f">{MESSAGE_FORMATS[number]}")
            harness.write_messages(struct.pack(">3i", size + 4, number, 1), field_bytes[: size - 4])
        harness.run(0.3)
        harness.write_messages(pack_message(1009))
        harness.run(0.4)
        assert not any(entity[EntityInfo].type.kind == 1 for entity in harness.world)
    finally:
        harness.close()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_signalling_nan_is_a_bad_value_like_any_other(harness):
    assert harness.start_scenario(pack_tank()[:16] + bytes.fromhex("7f800001") + pack_tank()[20:]) == []
    assert harness.rejected == {"janus_bad_value": 1}


@pytest.mark.parametrize("padding", [0, 2])
def test_plans_reach_plugins_and_corrections_move_the_object(harness, padding):
    (entity,) = harness.start_scenario(pack_tank(), pack_message(1053, *make_field_values(1053), padding=padding))
    harness.write_messages(pack_message(1060, 1, 1.0, 1.02, 0, 0, 0, padding=padding))
    harness.run(4)
    assert get_map_position(entity) == pytest.approx(1000 + 1020j, abs=0.01) and not harness.rejected
    assert harness.recorder.get_events(janus.GroundPlan)[0].east_km[:2] == [5.5, 6.5]
    harness.read_messages()
    harness.node.frame.emit(ToJanus(janus.FixPosition(1, 2, 3, 4, 0.5, 1)))
    harness.step(4)
    assert harness.connection.recv(100) == pack_message(1060, 1, 2, 3, 4, 0.5, 1, padding=2)


def test_an_unlisted_type_is_generic_with_one_warning(harness, caplog):
    entities = harness.start_scenario(
        pack_tank(1, type=777), pack_tank(2, type=777), pack_message(1022, 778, 3, 1, 1, 0, 0, 4, 0)
    )
    assert [str(entity[EntityInfo].type)[:5] for entity in entities] == ["1.1.0", "1.1.0", "1.3.0"]
    assert caplog.text.count("index 777") == 1


@pytest.mark.parametrize(
    ("type", "index"),
    [
        ("1.1.222.1.2.1.0", 11),
        ("1.1.222.1.1.0.0", 11),
        ("1.1.222.7.1.0.0", 91),
        ("1.2.78.1.0.0.0", 92),
        ("5.1.0.0.0.0.0", -1),
    ],
)
def test_a_type_maps_to_the_best_matching_row(type, index):
    assert find_best_index(TypeMapping.load().object, list(map(int, type.split(".")))) == index


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ('[[object]]\nindex = 1\ntype = "M1A1 Abrams"\n' * 2, "more than one object has the index 1"),
        ('[[object]]\nindex = 1\ntype = "M1A1 Abrams"\nforce = "pink"', "force must be"),
        ("[[munition]]\nindex = 1", "type is missing"),
    ],
)
def test_an_invalid_table_error_names_the_file(tmp_path, text, expected_text):
    path = tmp_path / "table.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"table.toml: .*{expected_text}"):
        TypeMapping.load(path)


def test_the_gateway_listens_on_loopback_and_reports_a_port_in_use(harness):
    host, port = harness.gateway.open_listener().address
    assert host == "127.0.0.1"
    with pytest.raises(OSError, match=f"127.0.0.1:{port}: (Address already in use|Only one usage|Windows Error)"):
        JanusGateway(UtmGrid("10N"), Terrain(), port=port).open_listener()


def test_closing_an_unopened_gateway_binds_no_port(harness):
    _, used_port = harness.gateway.open_listener().address
    JanusGateway(UtmGrid("10N"), Terrain(), port=used_port).close(harness.node.frame)
