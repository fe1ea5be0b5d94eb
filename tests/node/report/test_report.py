"""The report of whole captures: against tshark and a scenario's own log, and as text, JSON and HTML."""

import io
import json
import math
import re
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from lxml import html

from disworld.components import Settings
from disworld.node.replay.timeouts import EntityTimeouts
from disworld.node.report import ReportAccumulator, read_report, write_html, write_text
from disworld.protocol.bulk.datagrams import Datagrams
from support.captures import EARTH_RADIUS_M, pack_eastward_state, pack_entity_state, read_tshark_fields, write_capture
from support.commands import run_disworld
from support.prerequisites import ROOT, get_data_path
from support.warfare import pack_comment, pack_detonation, pack_fire, to_location

VRFORCES = "captures/exercises/vrforces-v5-engagement.pcap"
MIXR = "cases/captures/mixr-v6-air-combat.pcap"
SIDES = {"1": "friendly", "2": "opposing", "3": "neutral"}
MARKUP = "</svg><script>alert(1)</script><img src=x>&amp;$style\x1b[2J\u202e"


def render_page(report):
    out = io.BytesIO()
    write_html(report, out)
    return out.getvalue()


def write_duel(path, marking=b"RED", comment="endex"):
    datagrams = [
        (0, pack_eastward_state(1, 0, marking=marking)),
        (0, pack_eastward_state(2, 0, marking=marking, force=2)),
        (1, pack_fire(1, 1, 2)),
        (2, pack_detonation(2, 1, 2)),
        (2, pack_eastward_state(2, 2, marking=marking, force=2, appearance=3 << 3)),
        (3, pack_comment(3, 1, comment)),
    ]
    return write_capture(path, datagrams)


@pytest.mark.parametrize("name", [VRFORCES, MIXR])
def test_the_counts_equal_those_from_tshark(name):
    path = get_data_path(name)
    fields = ["pdu_type", "entity_id_site", "entity_id_application", "entity_id_entity", "event_number"]
    fields += ["entityKind", "force_id", "appearance", "detonation.result", *(f"entity_location.{x}" for x in "xyz")]
    rows = read_tshark_fields(path, *(f"dis.{field}" for field in fields), options=["-d", "udp.port==1-65535,dis"])
    fires = []
    results = Counter()
    sides = {}
    destroyed_ids = set()
    locations = defaultdict(list)
    for pdu_type, sites, applications, numbers, _, kinds, force, appearance, result, *location in rows:
        ids = list(map(":".join, zip(*(text.split(",") for text in (sites, applications, numbers)), strict=False)))
        if pdu_type == "2":
            fires.append(ids[:2])
        elif pdu_type == "3":
            results[int(result)] += 1
        elif pdu_type == "1":
            if any(map(float, location)):
                locations[ids[0]].append(list(map(float, location)))
            if kinds.split(",")[0] == "1":
                sides[ids[0]] = SIDES[force]
                if int(appearance, 16) >> 3 & 3 == 3:
                    destroyed_ids.add(ids[0])

    report = json.loads(run_disworld("report", path, "--json").stdout)
    shots = report["shots"]
    assert report["summary"]["pdus"] == len(rows)
    assert len(shots) == len(fires) > 0
    for shot, (shooter, target) in zip(shots, fires, strict=True):
        assert shot["shooter"] == shooter and target in (shot["target"], "0:0:0")
    result_numbers = {"Entity Impact": 1, "Ground Impact": 3, "Detonation": 5}
    assert Counter(result_numbers[shot["result"]] for shot in shots if shot["result"]) == results
    assert sorted(kill["victim"] for kill in report["kills"]) == sorted(destroyed_ids) != []
    assert {total["side"]: total["entities"] for total in report["sides"]} == Counter(sides.values())
    losses = Counter({total["side"]: total["losses"] for total in report["sides"]})
    assert losses == Counter(sides[entity_id] for entity_id in destroyed_ids)
    distances_m = {key: sum(math.dist(*pair) for pair in pairwise(track)) for key, track in locations.items()}
    assert len(report["entities"]) == len(distances_m)
    assert {entity["id"]: entity["distance_m"] for entity in report["entities"]} == pytest.approx(distances_m, abs=0.1)
    assert sum(event["count"] for event in report["timeline"]) == sum(11 <= int(row[0]) <= 22 for row in rows)


def test_the_killers_in_foreign_traffic():
    kills = read_report(get_data_path(VRFORCES)).kills
    assert [(kill.victim, kill.killer, kill.evidence) for kill in kills] == [
        ("1:3001:72", "1:3001:66", "hit"),
        ("1:3001:73", "1:3001:69", "nearby detonation"),  # a ground impact 2 m away, from a shot at it
        ("1:3001:74", "1:3001:69", "hit"),  # and not 1:3001:66, which hits the wreck
    ]
    # The recording has only MIXR's own PDUs, and so not the shots at its entities.
    assert [kill.killer for kill in read_report(get_data_path(MIXR)).kills] == ["unknown"] * 3


def test_the_manuals_example_prints_the_killers_that_the_simulation_did(tmp_path, monkeypatch, capsys):
    path = tmp_path / "battle.pcapng"
    log = run_disworld("run", "engagement", "--offline", "--duration", 60, "--rate", 20, "--record", path).stdout
    expected = re.findall(r"\d  (.+) is destroyed by (.+)", log)
    monkeypatch.chdir(tmp_path)
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/report.md").read_text(encoding="utf-8"), re.DOTALL)[
            1
        ],
        {},
    )
    assert re.findall(r"^\S+ (.+) by (.+)", capsys.readouterr().out, re.MULTILINE) == expected != []
    assert len(html.parse("summary.html").xpath("//*[@id='Kills']//tbody/tr")) == len(expected)


def test_a_cut_file_gives_all_that_is_whole_and_says_so(tmp_path):
    path = write_duel(tmp_path / "cut.pcap")
    path.write_bytes(path.read_bytes()[:-9])
    result = run_disworld("report", path, "--json", "--html", tmp_path / "cut.html")
    report = json.loads(result.stdout)
    assert (len(report["shots"]), report["kills"][0]["killer"], report["timeline"]) == (1, "1:2:1", [])
    (warning,) = report["warnings"]
    assert warning.startswith("cut.pcap ") and "after packet 5" in warning and warning in result.stderr
    assert warning in html.parse(tmp_path / "cut.html").getroot().text_content()


def test_the_page_is_replaced_only_with_overwrite_and_never_replaces_the_capture(tmp_path):
    path = write_duel(tmp_path / "duel.pcap")
    page = tmp_path / "duel.html"
    page.write_text("mine")
    assert "--overwrite" in run_disworld("report", path, "--html", page, status=1).stderr
    assert page.read_text() == "mine"
    run_disworld("report", path, "--html", page, "--overwrite", "--force", "opposing", fork=False)
    assert html.parse(page).xpath("//*[@id='Entities']//td[1]/small/text()") == ["1:2:2"]
    assert "would replace" in run_disworld("report", path, "--html", path, "--overwrite", status=2).stderr


def test_a_dash_is_not_the_name_of_a_page(tmp_path):
    assert "/dev/stdout" in run_disworld("report", "in.pcap", "--html", "-", status=2, cwd=tmp_path).stderr


def test_progress_covers_both_passes_over_the_file(tmp_path):
    path = write_duel(tmp_path / "duel.pcap")
    byte_counts = []
    read_report(path, progress=byte_counts.append)
    assert byte_counts == [path.stat().st_size // 2, path.stat().st_size]


def test_a_label_avoids_the_symbol_of_a_kill(tmp_path):
    states = [
        pack_entity_state(1, location=to_location(0), marking=b"WEST"),
        pack_entity_state(2, location=to_location(7280), marking=b"EAST"),
        pack_entity_state(3, location=to_location(3000), marking=b"LABEL"),
        pack_entity_state(4, location=to_location(3300)),
        pack_entity_state(4, 1, location=to_location(3300), appearance=3 << 3),
        pack_entity_state(4, 2, location=to_location(6000), appearance=3 << 3),
    ]
    page = html.fromstring(render_page(read_report(write_capture(tmp_path / "in.pcap", list(enumerate(states))))))
    assert page.xpath("//text[.='LABEL']/@text-anchor") == ["end"]


def test_markings_and_comments_stay_text_and_the_page_loads_nothing(tmp_path):
    report = read_report(write_duel(tmp_path / "a&b.pcap", b'"><b>\x1b&lt;', MARKUP))
    page = html.fromstring(render_page(report))
    plain_page = html.fromstring(render_page(read_report(write_duel(tmp_path / "plain.pcap"))))
    assert [element.tag for element in page.iter()] == [element.tag for element in plain_page.iter()]
    escaped_comment = MARKUP.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")
    assert page.xpath("//*[@id='Timeline']//td[last()]/text()") == [escaped_comment]
    assert r'"><b>\x1b&lt;' in page.xpath("//*[@id='plot']//text/text()")
    assert all(link.startswith("#") for link in page.xpath("//@href | //@src"))
    assert page.xpath("//meta[@http-equiv]/@content")[0].startswith("default-src 'none'")
    text = io.StringIO()
    write_text(report, text)
    assert escaped_comment in text.getvalue() and text.getvalue().replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "locations",
    [
        [],
        [(0, 0, 0), (36, -122, 0)],
        [(0, 0, 6_356_752.3), (0, 0, -6_356_752.3)],
        [(0, 0, 6_356_752.3)],
        [(9e14, 9e14, 9e14), (math.nan, 0, 0)],
        [(-EARTH_RADIUS_M, 500, 0), (-EARTH_RADIUS_M, -500, 0)],
    ],
)
def test_any_locations_are_plotted_within_the_frame(tmp_path, locations):
    states = [(0, pack_entity_state(number, location=location)) for number, location in enumerate(locations, 1)]
    page = html.fromstring(render_page(read_report(write_capture(tmp_path / "a.pcap", states))))
    points = [re.findall(r"[^( )]+", text)[1:] for text in page.xpath("//*[@id='view']//g[circle]/@transform")]
    assert len(points) == sum(math.hypot(*location) > 6e6 for location in locations)
    assert all(0 < float(x) < 840 and 0 < float(y) < 600 for x, y in points)


def test_the_plot_has_east_on_the_right_and_true_scale_across_the_date_line(tmp_path):
    offsets_m = [(500, 0), (-500, 300)]
    states = [(0, pack_entity_state(n, location=(-EARTH_RADIUS_M, *offsets_m[n - 1]))) for n in (1, 2)]
    (plot,) = html.fromstring(render_page(read_report(write_capture(tmp_path / "a.pcap", states)))).xpath(
        "//*[@id='plot']"
    )
    second, first = (np.array(path[1:].split(), float) for path in plot.xpath(".//path[@class='track']/@d"))
    assert (second - first) * float(plot.get("data-metres")) == pytest.approx([1000, -300], abs=0.1)


def test_the_page_of_many_entities_is_small_and_says_what_it_omits():
    rng = np.random.default_rng(1)
    offsets_m = rng.uniform(-50_000, 50_000, (20_000, 2)).tolist()
    states = [pack_entity_state(n, location=(EARTH_RADIUS_M, *offset)) for n, offset in enumerate(offsets_m, 1)]
    accumulator = ReportAccumulator(EntityTimeouts(Settings()))
    accumulator.add_datagrams(Datagrams.from_payloads(states))
    page = render_page(accumulator.build_report())
    assert len(page) < 700_000
    assert b"600 of 20,000 tracks" in page and b"The first 1,000 are shown" in page
