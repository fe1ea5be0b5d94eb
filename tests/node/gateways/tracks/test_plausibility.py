"""The check of a file's reports: the rows that it leaves out, the files that it refuses, and the default gap."""

from functools import partial

import numpy as np
import pytest

from support.tracks import measure_speeds_mps, read_track_text

NOON = 1_710_504_000
DEG_PER_M = 1 / 111_229  # of latitude, at 50 N


@pytest.fixture
def read_rows(tmp_path):
    def read_csv(header, rows, **options):
        return read_track_text(tmp_path, "\n".join([header, *(",".join(map(str, row)) for row in rows)]), **options)

    return read_csv


@pytest.fixture
def read_track(read_rows):
    return partial(read_rows, "time,lat,lon")


def build_track(times_s, speed_mps=10):
    return [(NOON + time_s, 50 + speed_mps * time_s * DEG_PER_M, 8) for time_s in times_s]


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_displaced_rows_are_left_out(read_track, caplog, seed):
    rng = np.random.default_rng(seed)
    rows = np.array(build_track(range(100)))
    is_displaced = np.zeros(100, bool)
    for start in (0, 40, 95, rng.integers(95)):
        is_displaced[start : start + rng.integers(6)] = True
    rows[is_displaced, 1:] += rng.uniform(1, 2, (is_displaced.sum(), 2)) if seed % 2 else (-1, 1)
    reports = read_track(rng.permutation(rows).tolist()).reports
    assert sorted(reports.time_s) == rows[~is_displaced, 0].tolist()
    assert caplog.text.rstrip().endswith(f"m/s): {is_displaced.sum()}")


@pytest.mark.parametrize(
    ("default_type", "alt_m", "possible_mps", "impossible_mps"),
    [("ship", 0, 50, 150), ("vehicle", 0, 100, 300), (None, 0, 900, 2000), (None, 400_000, 7700, 30_000)],
)
def test_the_speed_limit_depends_on_the_type(read_rows, default_type, alt_m, possible_mps, impossible_mps):
    def read_at_speed(speed_mps):
        rows = [(*row, alt_m) for row in build_track(range(0, 50, 10), speed_mps)]
        return read_rows("time,lat,lon,alt", rows, default_type=default_type)

    assert len(read_at_speed(possible_mps).reports.id) == 5
    with pytest.raises(ValueError, match=r"imply an impossible speed .* --type"):
        read_at_speed(impossible_mps)


def test_the_date_line_and_the_pole_are_not_jumps(read_track):
    assert len(read_track([(0, 10, 179.9999), (1, 10, -179.9999), (2, 10, 180.0002)]).reports.id) == 3
    assert len(read_track([(0, 89.9999, 0), (1, 89.9999, 180)]).reports.id) == 2


@pytest.mark.parametrize(("row_count", "separation_m", "shared_times"), [(8, 111e3, 0), (9000, 111e3, 0), (40, 50, 1)])
def test_the_column_of_an_unknown_id_is_suggested(read_rows, row_count, separation_m, shared_times):
    rows = []
    for index in range(row_count):
        time_s = index // 2 if shared_times else index
        rows.append((time_s, index, "ok", "AB"[index % 2], 50 + index % 2 * separation_m * DEG_PER_M, 8 + time_s / 1e4))
    header = "time,row,status,tail,lat,lon"
    with pytest.raises(ValueError, match=r"give --column id=tail$"):
        read_rows(header, rows)
    assert len(read_rows(header, rows, columns={"id": "tail"}).reports.id) == row_count


def test_an_id_that_numbers_the_rows_is_refused_unless_confirmed(read_rows):
    rows = [(index, index % 2, index, 50 + index % 2, 8) for index in range(12)]
    header = "id,bus no,time,lat,lon"
    with pytest.raises(ValueError, match=r"nearly every track has one row.* give --column 'id=bus no'"):
        read_rows(header, rows)
    assert len(set(read_rows(header, rows, columns={"id": "id"}).reports.id)) == 12
    assert len(set(read_rows(header.replace("id", "icao24"), rows).reports.id)) == 12


def test_a_gap_shorter_than_the_interval_is_refused(read_track):
    with pytest.raises(ValueError, match="give a longer --gap"):
        read_track(build_track(range(0, 1000, 100)), gap_s=60)


@pytest.mark.parametrize("time", ["1.71E+12", "1.71051E+09", "15/03/2024 12:00"])
def test_rounded_times_are_refused(read_track, time):
    rows = [(time, lat, lon) for _, lat, lon in build_track(range(60))]
    with pytest.raises(ValueError, match=r"rounded, as when a spreadsheet saves 1\.71E\+12"):
        read_track(rows)
    assert len(read_track(rows, skip_bad=True).reports.id) == 60


@pytest.mark.parametrize("speed_mps", [1, 250])
def test_five_rows_a_second_with_whole_seconds_are_one_track(read_track, speed_mps):
    reports = read_track(
        [(int(time), lat, lon) for time, lat, lon in build_track(np.arange(50) / 5, speed_mps)]
    ).reports
    assert measure_speeds_mps(reports) == pytest.approx([speed_mps] * 9, rel=0.01)


@pytest.mark.parametrize("row_count", [2, 4, 500])
@pytest.mark.parametrize(("stray_time", "date"), [(0, "1970-01-01"), (NOON + 7168 * 86_400, "2043-10-30")])
def test_a_row_dated_far_from_the_rest_is_left_out(read_track, caplog, row_count, stray_time, date):
    reports = read_track([*build_track(range(row_count)), (stray_time, 50, 8)]).reports
    assert reports.time_s.tolist() == list(range(NOON, NOON + row_count))
    assert f"such as {date}" in caplog.text


@pytest.mark.parametrize("times_s", [[*range(80), *range(600_000, 600_020)], range(0, 3_000_000, 1_000_000)])
def test_a_later_journey_and_sparse_reports_are_kept(read_track, times_s):
    assert len(read_track(build_track(times_s, 0.1)).reports.id) == len(times_s)


def test_a_position_that_is_repeated_at_speed_is_left_out(read_rows):
    positions = [0, 1, 1, 1, 4, 5, 5]
    rows = [(time_s, 50 + 200 * position * DEG_PER_M, 8, 200) for time_s, position in enumerate(positions)]
    assert read_rows("time,lat,lon,speed_mps", rows).reports.time_s.tolist() == [0, 1, 4, 5, 6]


@pytest.mark.parametrize(
    ("times_by_id", "expected_gap_s"),
    [
        ({"a": [0, 10, 20, 500]}, 120),
        ({"a": [0, 500]}, 120),
        ({"a": [0, 600, 1200, 9000]}, 2100),
        ({"moving": range(0, 1000, 2), "parked": range(0, 1000, 300)}, 1050),
    ],
)
def test_the_default_gap_follows_the_measured_interval(read_rows, times_by_id, expected_gap_s):
    rows = [(track_id, time_s, 50, 8) for track_id, times_s in times_by_id.items() for time_s in times_s]
    assert read_rows("id,time,lat,lon", rows).gap_s == expected_gap_s


def test_a_receiver_log_is_checked_too(tmp_path, caplog):
    line = "MSG,3,1,1,ABC123,1,2021/03/14,09:00:0{0}.000,2021/03/14,09:00:0{0}.000,,3000,,,{1},8.0,,,0,0,0,0\n"
    text = "".join(line.format(second, lat) for second, lat in enumerate([47, 47, 53, 47, 47]))
    assert read_track_text(tmp_path, text).reports.lat_deg.tolist() == [47] * 4
    assert "impossible speed" in caplog.text


@pytest.mark.parametrize("spike_indices", [[], [10], [10, 11], [5, 30]])
def test_altitude_spikes_are_ignored_and_their_positions_kept(read_rows, caplog, spike_indices):
    alts_m = 3000 + 250.0 * np.abs(np.arange(40) - 20)  # a dive and a climb that are steep, but possible
    alts_m[spike_indices] += 9000
    rows = [(*row, alt_m) for row, alt_m in zip(build_track(range(40)), alts_m, strict=True)]
    reports = read_rows("time,lat,lon,alt", rows).reports
    assert len(reports.id) == 40
    assert np.isnan(reports.alt_m).nonzero()[0].tolist() == spike_indices
    assert (f"climb rate: {len(spike_indices)}" in caplog.text) == bool(spike_indices)


@pytest.mark.parametrize(
    ("speed_mps", "alt", "expected_type"), [(200, 9000, "aircraft"), (80, 300, "vehicle"), (200, "", "vehicle")]
)
def test_an_untyped_track_that_flies_is_an_aircraft(read_rows, speed_mps, alt, expected_type):
    rows = [(*row, alt) for row in build_track(range(20), speed_mps)]
    assert set(read_rows("time,lat,lon,ele", rows).reports.implied_type) == {expected_type}


def test_a_late_copy_of_a_position_is_left_out(read_rows):
    rows = [(*row, 200) for row in build_track(range(10), 200)]
    late_copy = (NOON + 6.01, *rows[3][1:])
    reports = read_rows("time,lat,lon,speed (m/s)", [*rows, late_copy]).reports
    assert measure_speeds_mps(reports) == pytest.approx([200] * 9, rel=0.01)


def test_rows_that_arrive_in_a_burst_do_not_exceed_the_speed_limit(read_track, caplog):
    rows = build_track(range(20), 200)
    for index in (10, 11):
        rows[index] = (NOON + 9 + (index - 9) / 100, *rows[index][1:])
    assert measure_speeds_mps(read_track(rows).reports) == pytest.approx([200] * 17, rel=0.01)
    assert caplog.text.rstrip().endswith("too soon after another for their distance: 2")


def test_a_sustained_impossible_speed_is_refused_however_short_the_steps(read_track):
    with pytest.raises(ValueError, match=r"impossible speed .* --time-unit"):
        read_track(build_track(range(50)), time_unit="ms")


def test_a_launch_keeps_every_row(read_rows):
    rows = [(NOON + time_s, 50 + time_s**3 / 45 * DEG_PER_M, 8, 2.6 * time_s**2) for time_s in range(200)]
    reports = read_rows("time,lat,lon,alt", rows).reports
    assert reports.alt_m.tolist() == [row[3] for row in rows]


def test_a_satellite_is_refused_with_the_options_that_play_it(read_rows):
    rows = [(*row, 415) for row in build_track(range(0, 100, 10), 7200)]
    with pytest.raises(ValueError, match="give --type satellite, and --alt-unit km"):
        read_rows("time,lat,lon,alt", rows)
    reports = read_rows("time,lat,lon,alt", rows, default_type="satellite", alt_unit="km").reports
    assert reports.alt_m.tolist() == [415_000] * 10


@pytest.mark.parametrize(
    ("speed_mps", "climb_mps", "expected_type"), [(200, 0, "aircraft"), (5, -55, "aircraft"), (30, 3, "vehicle")]
)
def test_a_10_hz_log_is_typed_by_its_speed_and_climb_rate(read_rows, speed_mps, climb_mps, expected_type):
    times_s = np.arange(300) / 10
    alts_m = 4000 + climb_mps * times_s + np.random.default_rng(1).normal(0, 2, 300)
    rows = np.column_stack([build_track(times_s, speed_mps), alts_m]).tolist()
    reports = read_rows("time,lat,lon,hMSL", rows).reports
    assert set(reports.implied_type) == {expected_type}
    assert reports.alt_m == pytest.approx(alts_m)


def test_a_fix_that_a_faster_logger_repeats_gives_a_constant_speed(read_track):
    rows = [(NOON + index / 10, 50 + 30 * (index // 10) * DEG_PER_M, 8) for index in range(51)]
    assert measure_speeds_mps(read_track(rows).reports) == pytest.approx([30] * 5, rel=0.01)


def test_time_jitter_is_limited_by_the_last_reported_speed(read_rows):
    rows = [(*row, 200) for row in build_track(range(10), 200)]
    rows[5] = (NOON + 4.3, *rows[5][1:3], "")
    reports = read_rows("time,lat,lon,speed_mps", rows).reports
    assert measure_speeds_mps(reports) == pytest.approx([200] * 8, rel=0.01)


def test_a_wrong_reported_speed_only_thins_the_track(read_rows):
    rows = [(*row, 12) for row in build_track(np.arange(200) / 10, 40)]
    times_s = read_rows("time,lat,lon,speed_mps", rows).reports.time_s
    assert np.diff([*times_s, NOON + 20]).max() < 6


def test_0_0_is_a_position_only_for_a_track_in_its_vicinity(read_rows):
    rows = [(time_s, "ship", (time_s - 10) / 20_000, 0) for time_s in (0, 10, 20)]
    rows += [(0, "car", 50, 8), (10, "car", 0, 0)]
    assert read_rows("time,id,lat,lon", rows).reports.id.tolist() == ["ship", "ship", "ship", "car"]


def test_a_measurement_is_not_suggested_as_the_id(read_rows):
    rows = [(index, 9.5 + index % 2, 50 + index % 2, 8) for index in range(20)]
    with pytest.raises(ValueError, match="give --column id=NAME"):
        read_rows("time,draught,lat,lon", rows)
