"""The `cut` and `merge` commands: their options, messages, pipes and output files."""

import subprocess

import pytest

from support.captures import pack_eastward_state, read_dpkt_packets, write_capture
from support.commands import DISWORLD_COMMAND, run_disworld
from support.prerequisites import posix_only

TRAFFIC = [(time, pack_eastward_state(1 + time % 2, time, force=1 + time % 2)) for time in range(100)]


def test_cut_takes_times_and_filters_and_replaces_only_with_overwrite(tmp_path):
    path = write_capture(tmp_path / "in.pcap", TRAFFIC)
    output_path = tmp_path / "out.pcapng"
    output_path.write_text("earlier")
    arguments = ("cut", path, output_path, "--start", "50", "--end", "1:01", "--force", "opposing")
    assert "--overwrite replaces it" in run_disworld(*arguments, status=1).stderr
    assert "packets: 5 of 100" in run_disworld(*arguments, "--overwrite", fork=False).stderr
    assert read_dpkt_packets(output_path) == read_dpkt_packets(path)[51:61:2]


@pytest.mark.parametrize("arguments", [("cut", "in.pcap", "link.pcap"), ("merge", "in.pcap", "--output", "link.pcap")])
def test_an_input_is_never_the_output(tmp_path, arguments):
    path = write_capture(tmp_path / "in.pcap", TRAFFIC)
    (tmp_path / "link.pcap").hardlink_to(path)
    assert "OUT would replace" in run_disworld(*arguments, "--overwrite", status=2, cwd=tmp_path).stderr


@posix_only
def test_merge_reads_and_writes_pipes_and_reports_the_clock(tmp_path):
    first = write_capture(tmp_path / "a.pcap", TRAFFIC[:70])
    second = write_capture(tmp_path / "b.pcap", [(time * 1.0001 - 90, payload) for time, payload in TRAFFIC])
    command = [*DISWORLD_COMMAND, "merge", "a.pcap", "/dev/stdin", "--output", "/dev/stdout"]
    result = subprocess.run(command, input=second.read_bytes()[:-9], capture_output=True, check=True, cwd=tmp_path)
    (tmp_path / "out.pcapng").write_bytes(result.stdout)
    assert read_dpkt_packets(tmp_path / "out.pcapng") == read_dpkt_packets(write_capture(first, TRAFFIC[:-1]))
    messages = result.stderr.decode()
    assert "/dev/stdin is cut short after packet 99" in messages
    assert "/dev/stdin: packets: 99, duplicates: 70" in messages
    assert "clock offset -90.000000 s and drift +100.0 ppm from a.pcap, by 70 shared datagrams" in messages
