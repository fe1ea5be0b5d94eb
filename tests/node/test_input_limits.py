"""Every text input is refused beyond its limit, by the file's name, and large valid files still open."""

import gzip
import json
import os
import tomllib
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disworld.components.config_loader import read_toml
from disworld.components.input_limits import FileLimits, open_limited
from disworld.components.toml_limits import check_toml_limits
from disworld.node import Node
from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.line_feed import PipeFeed
from disworld.node.gateways.tracks.sources import TrackFile
from disworld.node.json_stream import JsonSplitter
from disworld.systems.soldier.bvh import read_bvh
from support.bvh import build_bvh
from support.commands import HEADLESS_ENV, run_disworld
from support.prerequisites import posix_only, require_bvh_reader, require_module
from support.waiting import wait_until

HEADER = b"time,id,lat,lon\n"
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text('{}[]",\\\né '),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text('{]"\\', max_size=3), values, max_size=3),
    max_leaves=6,
)


class SlowPipe(BytesIO):
    def __init__(self, content, chunk_bytes):
        super().__init__(content)
        self.chunk_bytes = chunk_bytes

    def read1(self, size):
        return self.read(self.chunk_bytes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 1000 + "]" * 1000, "nested deeper than the limit of 32"),
        ("a = " + "{a = " * 33 + "1" + "}" * 33, "nested deeper"),
        ('a = """x""""\nb = ' + "[" * 33, "nested deeper"),
        ("a." * 20_000 + "a = 1", "more than the limit of 32 parts"),
        ("[" + "'a' . \"b\"." * 16 + "c]", "more than the limit of 32 parts"),
        ("a = " + "1" * 5000, "limit of 1,000 characters"),
        (("a." * 31 + "a = 1\n") * 16_000, "limit of 500,000 keys"),
        (("[" + "a." * 31 + "a]\n") * 16_000, "limit of 500,000 keys"),
        ('a = "' + '\\"' * 100_000, "not valid TOML"),
        ("#\n" * 1_000_001, "limit of 1,000,000 strings and comments"),
    ],
    ids=range(10),
)
def test_toml_beyond_a_limit_is_refused(tmp_path, text, message):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"mine.toml: .*{message}"):
        read_toml(path)


def test_toml_strings_comments_and_numbers_do_not_count_as_structure():
    noise = "[{." * 40 + "." * 40 + "x" * 2000
    strings = [f'"\\"{noise}"', f"'{noise}'", f'"""\n""{noise}\\\n"""', f"'''\n''{noise}'''''"]
    text = f"{'a.' * 31}a = {'[' * 32}{']' * 32} # {noise}\nb = [{', '.join(strings)}]\n"
    assert len(tomllib.loads(text)["b"]) == 4
    check_toml_limits((text + "route = [\n" + "[48.5, 11.5],\n" * 600_000 + "]").encode())


@posix_only
@pytest.mark.parametrize(
    "command", ["listen --config", "gateway tracks --duration 0", "send", "soldier --duration 0 --motion"]
)
def test_a_line_of_two_gigabytes_is_refused_under_a_memory_limit(command, tmp_path):
    resource = require_module("resource")
    path = tmp_path / "huge"
    with path.open("wb") as file:
        file.truncate(2 << 30)
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)), "env": HEADLESS_ENV}
    message = run_disworld(*command.split(), path, "--offline", status=1, **options).stderr.splitlines()[-1]
    assert message.startswith(f"disworld: {path}: ")
    assert "the limit of" in message


@pytest.mark.parametrize("key", ["creds", "ca"])
def test_a_nats_file_beyond_the_limit_is_refused(tmp_path, key):
    require_module("nats")
    from disworld.node.transports.nats.credentials import NatsCredentials

    path = tmp_path / "secret"
    path.write_bytes(bytes(2_000_001))
    with pytest.raises(ValueError, match="secret: the file is larger than the limit of 2 MB"):
        NatsCredentials(**{key: str(path)}).build_connect_options("tls://127.0.0.1")


@pytest.mark.parametrize(
    ("name", "make_content", "message"),
    [
        ("a.csv.gz", lambda: gzip.compress(HEADER) + gzip.compress(b"0,a,50,8\n" * 100_000) * 2000, "100 times"),
        ("a.csv.gz", lambda: gzip.compress(HEADER) + gzip.compress(b"0" * 1_000_000) * 2000, "line 2 is longer"),
        ("a.csv", lambda: HEADER + b"\n" * 20_000_000, "limit of 20,000,000 lines"),
        ("a.csv", lambda: b"time,lat,lon" + b"," * 5000, "limit of 5,000 columns"),
        ("a.csv", lambda: b"a" + b"!" * 90_000 + b"a", "its format is unknown"),
        ("a.json", lambda: b'[{"id": "' + b"x" * 2_000_000, "object 1 is longer"),
        ("a.json", lambda: b'[{"time": 0, "lat": 1, "lon": 2},\n{"time":\n}]', "line 3: not valid JSON"),
        ("a.json", lambda: b'[{"time": 0, "lat": 1, "lon": 2},', "list is not closed"),
    ],
    ids=range(8),
)
def test_a_track_file_beyond_a_limit_is_refused(tmp_path, name, make_content, message):
    (tmp_path / name).write_bytes(make_content())
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        TrackFile(str(tmp_path / name), FormatOptions(), skip_bad=True)


def test_a_json_list_on_one_line_may_exceed_the_line_limit(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"time": time, "lat": 1, "lon": 2, "note": "x" * 1000} for time in range(3000)]))
    assert TrackFile(str(path), FormatOptions()).reports.time_s.tolist() == list(range(3000))


@posix_only
def test_a_long_line_of_a_live_feed_is_one_bad_row(tmp_path):
    path = tmp_path / "fifo"
    os.mkfifo(path)
    feed = PipeFeed(str(path), FormatOptions())
    path.write_bytes(HEADER + b"0,a,1,2" + b" " * 100_000 + b"1,b,1,2\n2,c,1,2\n")
    ids = []

    def take_reports():
        reports = feed.poll_reports(node.frame)
        if reports is not None:
            ids.extend(reports.id)
        return feed.ended

    with Node(offline=True) as node:
        wait_until(take_reports)
        assert (ids, node.stats()["rejected"]) == (["c"], {"bad_row": 1})


@given(
    st.lists(st.dictionaries(st.text(max_size=2), JSON_VALUES, max_size=3), max_size=4),
    st.sampled_from([None, 2]),
    st.booleans(),
    st.sampled_from([1, 7, 1000]),
)
def test_json_is_split_wherever_its_chunks_end(objects, indent, is_list, chunk_bytes):
    text = "\r\n".join(json.dumps(value, indent=indent) for value in ([objects] if is_list else objects))
    entries = list(JsonSplitter(SlowPipe(text.encode("utf-8-sig"), chunk_bytes)))
    assert [json.loads(entry.text) for entry in entries] == objects
    for entry in entries:
        assert entry.text.splitlines()[0] in text.encode().splitlines()[entry.line_number - 1]


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1000])
def test_json_tokens_may_span_chunks(chunk_bytes):
    text = '{"a": [-Infinity, -1.5e+10, true, null, "\\ud83d\\ude00 é", ' + "1" * 5000 + "]}"
    entries = JsonSplitter(SlowPipe(f"[{text},{text}]".encode(), chunk_bytes))
    assert [entry.text.decode() for entry in entries] == [text, text]


def test_brackets_in_json_strings_do_not_count_as_nesting():
    text = json.dumps({"a": '"[{' * 100}).encode()
    assert [entry.text for entry in JsonSplitter(BytesIO(text))] == [text]


def test_malformed_item_of_a_long_json_list_is_passed_on_without_the_rest():
    text = '[{"a": ' + "é" * 40 + "}," + "{}," * 1_000_000 + "{}]"
    entry = next(iter(JsonSplitter(BytesIO(text.encode()))))
    assert entry.text.decode() == '{"a": ' + "é" * 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"pdu": "' + '\\"' * 500_000, "line 1: the line is not JSON"),
        ('{"pdu": [\n' + "1,\n" * 1_000_000, "line 1: no JSON object ends within the limit of 2,000,000 bytes"),
        ("\n{" + "[" * 1000, "line 2: the JSON is nested too deeply"),
        ('[{"pdu": "fire"},\n{"pdu": "what"}]', "line 2, item 2: "),
        ("{" + "[]" * 100_000, "line 1: the object has more than the limit of 200,000 brackets"),
    ],
    ids=range(5),
)
def test_send_refuses_unclosed_json(tmp_path, text, message):
    path = tmp_path / "pdus.json"
    path.write_text(text)
    assert f"{path}: {message}" in run_disworld("send", path, "--offline", status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n" * 300_000, "not a BVH file"),
        ((" " * 99 + "\n") * 20_000, "limit of 1,000,000 characters"),
        (build_bvh() + "\n" * 2_000_000, "limit of 2,000,000 lines"),
        ("HIERARCHY\n" + "JOINT a\n{\n" * 1000, "limit of 500 joints"),
        (build_bvh().replace("Frames: 61", "Frames: 4000000"), "limit of 3,571,428 frames for 14 joints"),
    ],
    ids=range(5),
)
def test_a_bvh_beyond_a_limit_is_refused(tmp_path, text, message):
    require_bvh_reader()
    (tmp_path / "take.bvh").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_bvh(tmp_path / "take.bvh")


def test_blank_lines_do_not_change_a_bvh(tmp_path):
    require_bvh_reader()
    (tmp_path / "plain").write_text(build_bvh())
    (tmp_path / "spaced").write_text(build_bvh().replace("\n", "\n" * 1000))
    plain, spaced = (read_bvh(tmp_path / name)[0][-1].position for name in ("plain", "spaced"))
    assert plain.shape == (3, 61)
    assert (plain == spaced).all()


def test_distinct_rows_that_compress_well_are_read(tmp_path):
    empty_fields = "".join(f', "field_number_{index}": null' for index in range(60))
    content = "".join(f'{{"time": {index}, "lat": 50, "lon": 8{empty_fields}}}\n' for index in range(40_000)).encode()
    path = tmp_path / "buoy.jsonl.gz"
    path.write_bytes(gzip.compress(content))
    assert len(content) > 16_000_000 + 100 * path.stat().st_size
    with open_limited(path, FileLimits(10**9, 10**6), is_gzip=True) as stream:
        assert stream.read() == content


def test_long_lines_are_refused_beyond_the_compression_ratio(tmp_path):
    path = tmp_path / "bomb.csv.gz"
    path.write_bytes(gzip.compress(b"0" * 1_000_000 + b"\n") * 200)
    with pytest.raises(ValueError, match="500 times"), open_limited(path, FileLimits(10**9, 10**6), is_gzip=True):
        pass
