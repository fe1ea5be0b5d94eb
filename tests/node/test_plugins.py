"""Finding plug-ins, and giving them their settings."""

import json
import sys

import pytest

from disworld.node import Node
from disworld.node.plugins import PluginError
from disworld.protocol import Pdu, Unknown
from support.commands import run_disworld
from support.nodes import NodeHarness, pack_header

GREETER = """
from disworld.systems import System

class Greeter(System):
    def __init__(self, greeting: str = "hello", times: int = 1):
        self.text = greeting * times

    def start(self, frame):
        print(self.text)

class Other(System):
    def start(self, frame):
        print("other")
"""
VENDOR = """
from disworld.protocol import Pdu

class {name}(Pdu):
    pdu_type = 200
    family = 0
"""


@pytest.fixture
def plugin_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "greeter.py").write_text(GREETER)
    yield tmp_path
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    ("spec", "expected_output"),
    [
        ("greeter.py", "hello other"),
        ("greeter.py:Other", "other"),
        ("greeter", "hello other"),
        ("greeter:Greeter", "hello"),
    ],
)
def test_files_and_modules(plugin_directory, capsys, spec, expected_output):
    Node(offline=True, plugin=spec).step(0)
    assert capsys.readouterr().out.split() == expected_output.split()


def test_a_file_named_like_another_module_leaves_that_alone(plugin_directory, capsys):
    (plugin_directory / "sub").mkdir()
    (plugin_directory / "sub/json.py").write_text(GREETER)
    Node(offline=True, plugin="sub/json.py:Other").step(0)
    assert capsys.readouterr().out == "other\n"
    assert sys.modules["json"] is json


def test_an_entry_point(plugin_directory, capsys):
    dist_info = plugin_directory / "greeter-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: greeter\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[disworld.systems]\npolite = greeter:Greeter\n")
    sys.path.append(str(plugin_directory))
    Node(offline=True, plugin="polite").step(0)
    assert capsys.readouterr().out == "hello\n"
    with pytest.raises(PluginError, match=r"those installed are .*polite"):
        Node(offline=True, plugin="rude")


def test_settings_come_from_the_config_file_and_paths_start_beside_it(plugin_directory):
    (plugin_directory / "node.toml").write_text(
        'plugin = ["greeter.py:Greeter"]\n[plugins.greeter]\ngreeting = "hi"\nTimes = "2"\n'
    )
    assert (
        "hihi\n"
        in run_disworld(
            "listen", "--offline", "--duration", 0, "--config", plugin_directory / "node.toml", cwd="/"
        ).stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugin": "absent.py"}, "there is no file absent.py"),
        ({"plugin": "absent.module"}, "is no .py file, module or installed plug-in"),
        ({"plugin": "greeter:Absent"}, "greeter has no Absent"),
        ({"plugin": "json"}, "defines no subclass of System"),
        ({"plugin": "broken.py"}, r"(?s)broken.py\", line 1.*No module named 'absent'"),
        ({"plugin": "greeter", "plugins": {"greeter": {"time": 2}}}, "did you mean times"),
        ({"plugin": "greeter", "plugins": {"greeter": {"times": "x"}}}, "times: expected int"),
        ({"plugin": "greeter", "plugins": {"greter": {}}}, "no plug-in that is loaded.*class .loaded: Greeter"),
    ],
)
def test_each_load_error_is_described(plugin_directory, options, message):
    (plugin_directory / "broken.py").write_text("import absent")
    with pytest.raises(PluginError, match=message):
        Node(offline=True, **options)


def test_pdu_types_belong_to_the_node_that_loaded_them(plugin_directory):
    for name in ("FirstPdu", "SecondPdu"):
        (plugin_directory / f"{name.lower()}.py").write_text(VENDOR.format(name=name))
    loaded = NodeHarness(plugin="firstpdu.py")
    plain = NodeHarness()
    assert [type(pdu).__name__ for pdu in loaded.step(0, pack_header(200, 12)).received(Pdu)] == ["FirstPdu"]
    assert [type(pdu) for pdu in plain.step(0, pack_header(200, 12)).received(Pdu)] == [Unknown]
    with pytest.raises(ValueError, match=r"FirstPdu and .*SecondPdu"):
        Node(offline=True, plugin=["firstpdu.py", "secondpdu.py"])


def test_receiving_an_unregistered_pdu_class_raises_an_error():
    class SonarPdu(Pdu):
        pdu_type = 231

    frame = NodeHarness().step(0, pack_header(231, 12))
    with pytest.raises(ValueError, match="does not decode SonarPdu"):
        frame.received(SonarPdu)


LOGBOOK = """
from abc import ABC, abstractmethod
from pathlib import Path
from disworld.systems import System

class Base(System, ABC):
    def process(self, frame):
        print(self.line())

    @abstractmethod
    def line(self): ...

class Logbook(Base):
    def __init__(self, file: Path):
        self.file = file

    def line(self):
        return f"logging to {self.file.stem}"
"""


def test_a_plugin_may_have_an_abstract_base_and_a_path_and_runs_once_in_the_demo(tmp_path):
    (tmp_path / "logbook.py").write_text(LOGBOOK)
    (tmp_path / "node.toml").write_text('plugin = ["logbook.py"]\n[plugins.logbook]\nfile = "logs/today.txt"')
    result = run_disworld("demo", "--offline", "--duration", 0, "--config", tmp_path / "node.toml")
    assert result.stdout.count("logging to today\n") == 1


def test_a_setting_may_have_capitals_and_a_neighbour_whose_type_is_not_imported(plugin_directory, capsys):
    (plugin_directory / "radar.py").write_text(
        "from disworld.systems import System\n"
        "class Radar(System):\n"
        "    def __init__(self, maxRange: 'float' = 1, site: 'OnlyForCheckers' = None):\n"
        "        print(repr(maxRange), site)\n"
        "    def process(self, frame): ...\n"
    )
    Node(offline=True, plugin="radar.py", plugins={"radar": {"maxRange": "3"}})
    Node(offline=True, plugin="radar.py", plugins={"radar": {"MAXRANGE": 4, "site": "north"}})
    assert capsys.readouterr().out == "3.0 None\n4.0 north\n"
