"""The capture that `view` and `serve` play."""

from contextlib import closing

import pytest

from disworld.node.cli.filters import FilterOptions
from disworld.node.cli.options import NodeOptions
from disworld.node.cli.playback import open_playback
from disworld.protocol import DetonationPdu, encode
from support.captures import write_capture


def open_exercise(tmp_path, exercises):
    detonations = [(time_s, encode(DetonationPdu(exercise=1 + time_s % 2))) for time_s in range(5)]
    path = write_capture(tmp_path / "two-exercises.pcap", detonations)
    playback, _ = open_playback(path, NodeOptions(exercise=exercises), FilterOptions(), None, None)
    return closing(playback)


@pytest.mark.parametrize(("exercises", "expected_times_s"), [(None, [0, 1, 2, 3, 4]), ([2], [1, 3])])
def test_the_timeline_has_only_the_detonations_of_the_exercise(tmp_path, exercises, expected_times_s):
    with open_exercise(tmp_path, exercises) as playback:
        assert playback.capture_index.detonation_times_s.tolist() == expected_times_s


def test_an_exercise_that_the_capture_lacks_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="holds no DIS that passes the filters"):
        open_exercise(tmp_path, [3])
