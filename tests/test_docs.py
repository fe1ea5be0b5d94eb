"""The manual's examples run, and its links lead somewhere."""

import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
import typer

from disworld.components import Frame, Settings, Transport
from disworld.node import node as node_module
from disworld.node.cli import app
from disworld.protocol import CommentPdu, EntityId, FirePdu, SignalPdu, TransmitterPdu, encode
from support.bvh import build_bvh
from support.captures import pack_eastward_state, write_capture
from support.commands import HEADLESS_ENV, run_disworld, start_command
from support.namespaces import create_hosts
from support.nats import start_nats_server
from support.nodes import NodeHarness
from support.prerequisites import ROOT, require_module

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture
def guide(tmp_path, monkeypatch):
    """The plug-in guide's files, saved under the names that they open with."""
    for source in read_code_blocks("docs/reference/plugins.md", "python"):
        (tmp_path / source.split()[1]).write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", " N172 39.8"),
        ("docs/reference/python.md", " N172 39.8"),
        ("docs/reference/entities.md", ""),
        ("docs/reference/columns.md", " 1000"),
        ("docs/reference/geometry.md", ""),
        ("docs/reference/soldier.md", ""),
        ("docs/reference/radio.md", ""),
    ],
)
def test_the_python_examples_run(page, printed, monkeypatch, capsys):
    monkeypatch.setattr(node_module, "open_transport", lambda settings: Transport())
    for source in (sources := read_code_blocks(page, "python")):
        exec(source, {})
    assert sources and printed in capsys.readouterr().out


def test_no_page_has_python_that_is_not_run():
    """Every page with a Python example is named by a test module, which runs the example."""
    test_source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    pages = [page for page in PAGES if read_code_blocks(page, "(?:python|pycon)")]
    assert [page.name for page in pages if not re.search(rf'["/]{page.stem}(\.md)?"', test_source)] == []


@pytest.fixture
def site():
    """A host on the manual's two subnets, with no way out of them."""
    with create_hosts(2) as (host, other):
        for subnet in (1, 2):
            host.add_link(f"192.168.{subnet}.10", other, f"192.168.{subnet}.20", f"lan{subnet}")
        host.run_ip("route add default via 192.168.1.20")
        yield host


@pytest.fixture
def files(tmp_path):
    """A folder with the files that the commands name."""
    talk = [
        TransmitterPdu(frequency_hz=30_000_000),
        SignalPdu(encoding=1, sample_rate_hz=8000, samples=160, data=bytes(160)),
    ]
    for name in ("exercise.pcap", "exercise.pcapng"):
        pdus = [pack_eastward_state(1, 0), *(encode(pdu) for pdu in talk)]
        write_capture(tmp_path / name, [(0, pdu) for pdu in pdus] + [(0.02, encode(FirePdu()))])
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    (tmp_path / "flights.csv").write_text(*read_code_blocks("docs/reference/tracks.md", "csv"))
    (tmp_path / "take.bvh").write_text(build_bvh())
    for name in ("north", "south", "border"):
        (tmp_path / f"{name}.toml").write_text(read_code_blocks("docs/reference/scenarios.md", "toml")[0])
    soundfile.write(tmp_path / "speech.wav", np.zeros(800), 8000)
    rasterio = require_module("rasterio")
    step = 1 / 120
    corner = rasterio.Affine(step, 0, -122 - step / 2, 0, -step, 36 + step / 2)
    with rasterio.open(tmp_path / "n35_w122.dt1", "w", "DTED", 121, 121, 1, "EPSG:4326", corner, "int16") as tile:
        tile.write(np.full((121, 121), 300, np.int16), 1)
    return tmp_path


def test_every_command_runs(site, files):
    """Each for an instant. `.ci/run` is what runs `start.py`."""
    lines = [line for page in PAGES for text in read_code_blocks(page, "(?:sh|console)") for line in text.splitlines()]
    lines = [
        re.sub(r"nats://[\w.]+", "nats://127.0.0.1", line) for line in lines if re.match(r"(?!\$).*disworld ", line)
    ]
    if not find_spec("bvhio"):  # an extra from Python 3.14
        lines = [line for line in lines if ".bvh" not in line]
    typist = [*site.prefix, sys.executable, "-m", "support.doc_commands"]
    env = HEADLESS_ENV | {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYTHONPATH": str(ROOT / "tests")}
    (files / "asound.conf").write_text("pcm.!default { type null }")  # a silent microphone
    env["ALSA_CONFIG_PATH"] = str(files / "asound.conf")
    with start_nats_server(4222, prefix=site.prefix):
        done = subprocess.run(
            [*typist, *lines], cwd=files, env=env, input="", capture_output=True, text=True, timeout=300
        )
    assert len(lines) > 40 and done.returncode == 0, done.stderr


def test_the_managers_session_goes_as_shown(site):
    (session,) = read_code_blocks("docs/reference/interactions.md", "console")
    (background, _), *steps = re.findall(r"^\$ disworld (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    with start_command(*background.removesuffix("&").split(), prefix=site.prefix):
        for line, shown in steps:
            assert run_disworld(*shlex.split(line), prefix=site.prefix).stdout == shown


def test_the_umpire_answers_with_its_setting(guide):
    assert (guide / "umpire.py").read_text() == (ROOT / "docs/examples/umpire-package/umpire.py").read_text()
    bench = NodeHarness(**tomllib.loads(*read_code_blocks("docs/reference/plugins.md", "toml")))
    bench.step(0, encode(FirePdu(firing_id=EntityId(1, 2, 3))))
    assert [comment.text for comment in bench.get_sent_pdus(CommentPdu)] == ["foul by 1:2:3"]


def test_the_fuel_reaches_another_node(guide):
    names = runpy.run_path("test_fuel.py")
    assert names["watcher"].get_components(names["Fuel"])


def test_every_setting_is_described_and_the_example_is_valid():
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.__struct_fields__ if name.replace("_", "-") not in page] == []
    assert (
        Settings.from_mapping(tomllib.loads(read_code_blocks("docs/reference/settings.md", "toml")[0])).dis_version == 6
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_is_listed():
    page = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    listed_names = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| ([^|]+)", page, re.MULTILINE)))
    assert set(typer.main.get_command(app).list_commands(None)) - set(listed_names) == set()


def test_the_navigation_has_every_page():
    navigation = set(re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8")))
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")}
    assert pages - navigation == set()


def test_the_api_reference_has_every_name_that_the_examples_import():
    """PDU classes and field types have their own pages. The site's build omits a misspelt member without a warning."""
    api_text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.parent.name == "api")
    documented_names = set()
    for path, options in re.findall(r"^::: (\S+)\n((?: .*\n)*)", api_text, re.MULTILINE):
        documented_object = pkgutil.resolve_name(path)
        documented_names.add(path)
        members = re.findall(r"\w+", "".join(re.findall(r" members: \[(.*)\]", options)))
        if documented_object is not Frame:  # its attributes exist only on an instance
            assert [member for member in members if not hasattr(documented_object, member)] == [], path

    source = "".join(block for page in PAGES for block in read_code_blocks(page, "python"))
    imports = re.findall(r"^from (disworld\S+) import (.*)", source, re.MULTILINE)
    imports = [
        (module, names) for module, names in imports if module not in ("disworld.protocol", "disworld.protocol.wire")
    ]
    imported_names = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert {name for name in imported_names - documented_names if not name.rpartition(".")[2].isupper()} == set()


def test_the_site_has_a_page_for_each_linked_source_file(tmp_path):
    root = tmp_path / "clone"
    (root / "docs").mkdir(parents=True)
    (root / "node").mkdir()
    (root / "node/clock.py").write_text("call[0](argument)")
    (root / "README.md").write_text("[manual](docs/index.md#top)")
    index_path = root / "docs/index.md"
    index_path.write_text("[`a`](../node) [b](../README.md#top) [c](https://example.org/c) `list[0](argument)`")
    stager_class = runpy.run_path(ROOT / ".ci/site/build.py")["PageStager"]

    stager_class(root, tmp_path / "staged").stage_pages()
    pages = {
        path.relative_to(tmp_path / "staged").as_posix(): path.read_text() for path in tmp_path.glob("staged/**/*.md")
    }
    assert (
        pages["index.md"]
        == "[`a`](source/node.md) [b](source/README.md#top) [c](https://example.org/c) `list[0](argument)`"
    )
    assert pages["source/README.md"] == "[manual](../index.md#top)"
    assert "(node/clock.py.md)" in pages["source/node.md"]
    assert "py\ncall[0](argument)\n" in pages["source/node/clock.py.md"]

    index_path.write_text("[a](../node/missing.py)")
    with pytest.raises(FileNotFoundError, match=r"index\.md: the link target \.\./node/missing\.py"):
        stager_class(root, tmp_path / "staged").stage_pages()
