"""`read_table`, compared with the command's files and with tshark, and used from pandas and Polars."""

import math
import struct

import numpy as np
import pytest

from disworld.node.export import Source, csv, export, read_table
from disworld.protocol import FirePdu, encode
from disworld.protocol.capture import reader
from disworld.protocol.filters import Filter
from support.captures import FIGHTER, TANK, pack_eastward_state, pack_entity_state, read_tshark_fields, write_capture
from support.commands import run_disworld
from support.prerequisites import get_data_path, require_module

VR_FORCES = "captures/exercises/vrforces-v5-engagement.pcap"
MIXR = "cases/captures/mixr-v6-air-combat.pcap"


@pytest.fixture(autouse=True)
def require_pyarrow():
    require_module("pyarrow")


def test_the_new_state_columns_follow_the_released_ones(tmp_path):
    states = [
        pack_entity_state(1, 900, velocity=(12, 3, 4), appearance=level << 3 | 0b100111, type=FIGHTER)
        for level in range(4)
    ]
    table = read_table(write_capture(tmp_path / "in.pcap", list(enumerate(states))))
    assert table.column_names[23] == "alt_msl_m"
    assert list(table.to_pydict().items())[24:] == [
        ("timestamp", [1 << 30] * 4),
        ("timestamp_s", [900] * 4),
        ("speed_mps", pytest.approx([5] * 4)),
        ("damage", [0, 1, 2, 3]),
        ("damage_name", ["none", "slight", "moderate", "destroyed"]),
        ("type_name", ["F-16C"] * 4),
    ]


@pytest.mark.parametrize("name", [VR_FORCES, MIXR])
def test_timestamps_and_damage_agree_with_the_bytes_that_tshark_finds(name):
    path = get_data_path(name)
    rows = read_tshark_fields(path, "udp.payload", "dis.timestamp", options=["-Y", "dis.pdu_type == 1"])
    timestamps, appearances = np.array([struct.unpack_from(">4xI76xI", bytes.fromhex(row[0])) for row in rows]).T
    states = read_table(path).to_pandas()
    assert states.timestamp.tolist() == timestamps.tolist()
    assert states.timestamp_s.tolist() == pytest.approx([float(row[1]) for row in rows], abs=1e-2)
    assert (states.damage_name == "destroyed").tolist() == (appearances & 24 == 24).tolist()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["--pdu", "fire,detonation", "--terrain-offset", 0], {"pdu": ["fire", "detonation"], "terrain_offset": 0}),
        (["--every", 5, "--force", "opposing", "--timeout", 3], {"every_s": 5, "force": "opposing", "timeout": 3}),
    ],
)
def test_the_table_equals_the_parquet_file_of_the_command(tmp_path, arguments, options):
    run_disworld("export", get_data_path(VR_FORCES), tmp_path / "out.parquet", *arguments)
    table = read_table(get_data_path(VR_FORCES), **options)
    assert table.num_rows > 0
    assert table.equals(require_module("pyarrow.parquet").read_table(tmp_path / "out.parquet"))


@pytest.mark.parametrize("name", [VR_FORCES, MIXR])
@pytest.mark.parametrize("pdu", [None, "fire", "fire,detonation"])
def test_pandas_and_polars_read_the_same_values_from_the_csv(tmp_path, name, pdu):
    pandas = require_module("pandas")
    polars = require_module("polars")
    source = Source(get_data_path(name), Filter.of(pdu=pdu))
    export(source, tmp_path / "out.csv")
    table = read_table(source)
    expected = polars.from_arrow(table).with_columns(polars.col(polars.String).replace("", None))
    assert polars.read_csv(tmp_path / "out.csv").equals(expected)
    numbers = table.to_pandas().select_dtypes("number")
    csv_frame = pandas.read_csv(tmp_path / "out.csv")
    pandas.testing.assert_frame_equal(csv_frame[numbers.columns], numbers, check_dtype=False, rtol=1e-12)


def test_fires_join_to_detonations_with_named_munitions_and_results():
    fires = read_table(get_data_path(MIXR), pdu="fire").to_pandas()
    detonations = read_table(get_data_path(MIXR), pdu="detonation").to_pandas()
    shots = fires.merge(detonations, on=["exercise", "event_id"], suffixes=("", "_detonation"))
    assert len(shots) == 3
    assert shots.result_name[[0, 2]].tolist() == ["Entity Impact", "Detonation"]
    assert "AIM-120" in shots.descriptor_munition_type_name[2]
    assert (shots.timestamp_s_detonation - shots.timestamp_s).tolist() == pytest.approx(
        (shots.time_detonation - shots.time).tolist(), abs=0.1
    )


def test_derived_columns_follow_the_fields_of_every_pdu_type():
    column_names = read_table(get_data_path(MIXR), pdu="fire,detonation").column_names
    derived_names = column_names[column_names.index("timestamp_s") + 1 :]
    assert "result_name" in derived_names
    assert all(name.endswith("_name") for name in derived_names)


@pytest.mark.parametrize("pdu", [None, "fire"])
def test_an_empty_table_has_the_schema_of_a_full_one(tmp_path, pdu):
    path = write_capture(tmp_path / "in.pcap", [(0, pack_entity_state()), (1, encode(FirePdu()))])
    empty_table = read_table(path, pdu=pdu, exercise=9)
    assert empty_table.num_rows == 0
    assert empty_table.schema == read_table(path, pdu=pdu).schema


def test_options_override_the_config_file(tmp_path):
    datagrams = [(time, pack_eastward_state(1, time, exercise=exercise)) for time in (0, 30, 60) for exercise in (1, 2)]
    path = write_capture(tmp_path / "in.pcap", datagrams)
    config_path = tmp_path / "site.toml"
    config_path.write_text("exercise = 2\nterrain-offset = 10\ntimeout = 12\n")
    first_row = read_table(path, config=config_path).to_pylist()[0]
    assert (first_row["exercise"], first_row["alt_msl_m"]) == (2, pytest.approx(-10))
    first_row = read_table(path, config=config_path, exercise=1, terrain_offset=0).to_pylist()[0]
    assert (first_row["exercise"], first_row["alt_msl_m"]) == (1, pytest.approx(0, abs=1e-6))
    assert read_table(path, every_s=10, exercise=2).num_rows == 7
    assert read_table(path, every_s=10, config=config_path).num_rows == 5


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"every": 1}, TypeError, "did you mean every_s"),
        ({"pdu": "fier"}, ValueError, "fier"),
        ({"every_s": math.nan}, ValueError, "nan"),
        ({"every_s": 1, "pdu": "fire"}, ValueError, "resampled"),
        ({"timeout": -1}, ValueError, "timeout"),
    ],
)
def test_invalid_options_raise_before_the_file_is_opened(options, error_type, message):
    with pytest.raises(error_type, match=message):
        read_table("missing.pcap", **options)


def test_a_source_takes_no_further_options():
    with pytest.raises(TypeError, match="pdu"):
        read_table(Source("missing.pcap"), pdu="fire")


def test_cached_csv_text_stays_with_its_row_across_batches_and_evictions(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 3000)
    monkeypatch.setattr(csv, "TEXT_CACHE_SIZE", 20)
    monkeypatch.setattr(csv, "_ROWS_PER_CHUNK", 5)
    choices = np.random.default_rng(17).integers(0, 2, (300, 5)).tolist()
    states = [
        pack_entity_state(
            number, force=force, appearance=level << 3, type=(TANK, FIGHTER)[kind], marking=(b"],[", b"null")[text]
        )
        for number, force, level, kind, text in choices
    ]
    path = write_capture(tmp_path / "in.pcap", list(enumerate(states)))
    export(path, tmp_path / "out.csv")
    assert require_module("polars").read_csv(tmp_path / "out.csv").to_dicts() == read_table(path).to_pylist()
