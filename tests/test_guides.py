"""The guides' files and `console` sessions work as shown. test_docs.py runs their `sh` blocks."""

import doctest
import json
import re
import runpy
import shlex
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import pyproj
import pytest

from disworld.node import MemoryNetwork, Node
from disworld.node import node as node_module
from disworld.protocol import EntityStatePdu
from support.commands import HEADLESS_ENV, start_command, terminate_command
from support.namespaces import create_hosts
from support.prerequisites import ROOT, require_module

FILE_SUFFIXES = {"python": "py", "toml": "toml", "csv": "csv", "json": "json"}
ECEF_TO_GEODETIC = pyproj.Transformer.from_crs("EPSG:4978", "EPSG:4979")
WGS84 = pyproj.Geod(ellps="WGS84")


class Step(NamedTuple):
    command: str
    expected_output: str  # "..." matches any text

    def check_output(self, output):
        assert doctest.OutputChecker().check_output(self.expected_output, output, doctest.ELLIPSIS), output


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load_guide(working_directory):
    """Return a function that saves a guide's files, each under the last name before it, and returns its steps."""

    def load_page(name):
        page = (ROOT / "docs" / "guides" / f"{name}.md").read_text(encoding="utf-8")
        steps = []
        for prose, language, source in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
            if language == "console":
                steps += map(Step._make, re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", source, re.MULTILINE))
            elif language != "sh":
                file_name = re.findall(rf"`(\w+\.{FILE_SUFFIXES[language]})`", prose)[-1]
                (working_directory / file_name).write_text(source, encoding="utf-8")
        return steps

    return load_page


@pytest.fixture
def hosts():
    """Two hosts on the guides' subnet, with no route out of it."""
    with create_hosts(2) as (host, other):
        host.add_link("192.168.1.10", other, "192.168.1.20")
        host.run_ip("route add default via 192.168.1.20")
        yield host, other


def run_steps(steps, options="", prefix=()):
    """Run `steps` in order, each with the further `options`, and check their outputs."""
    lines = [f"{step.command} {options}" for step in steps]
    env = HEADLESS_ENV | {"PYTHONPATH": str(ROOT / "tests")}
    command = [*prefix, sys.executable, "-m", "support.guide_sessions", *lines]
    result = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=120)
    assert steps and result.returncode == 0, result.stderr
    for step, output in zip(steps, json.loads(result.stdout), strict=True):
        step.check_output(output)


@pytest.mark.parametrize("name", ["write-a-system", "add-a-pdu-type", "analyse-a-recording", "import-tracks"])
def test_an_offline_guide_gives_the_output_that_it_shows(load_guide, name):
    if name == "analyse-a-recording":
        require_module("pandas")
        require_module("pyarrow")
    run_steps(load_guide(name))


def test_another_host_sees_the_aircraft_that_joins(load_guide, hosts):
    fly, listen = load_guide("join-an-exercise")
    assert listen.command == "disworld listen | cat"
    with start_command("listen", prefix=hosts[1].prefix) as listener:
        run_steps([fly], "--duration 0.1", hosts[0].prefix)
        first_lines = listener.startup_line + listener.stdout.readline() + listener.stdout.readline()
    expected_output = re.sub(r" +[\d.]+ joined", "... joined", listen.expected_output)  # the arrival time varies
    listen._replace(expected_output=expected_output).check_output(first_lines)


def test_check_finds_the_fault_and_the_substitute_simulator_passes(load_guide, hosts):
    check, send, run_tests = load_guide("test-a-simulator")
    prefix = hosts[0].prefix
    with (
        start_command(*shlex.split(check.command)[1:], prefix=prefix) as checker,
        start_command("fly", "--headless", prefix=prefix),  # `check` would warn of a short heartbeat
    ):
        run_steps([send], prefix=prefix)
        check.check_output(checker.startup_line + terminate_command(checker)[0])
    # An interval under 0.46 s would cause `too_many_pdus`, since `check` assumes the default heartbeat.
    with start_command("fly", "--headless", "--heartbeat", "0.5", prefix=prefix):
        run_steps([run_tests], prefix=prefix)


def test_the_feeds_start_as_shown(load_guide, hosts):
    require_module("takproto")
    run_steps(load_guide("show-in-tak-or-tacview"), "--duration 0.05", hosts[0].prefix)


@pytest.fixture
def receive_states(monkeypatch):
    """Return a function that runs a program on a memory network, and returns the Entity States that it sent."""
    network = MemoryNetwork()
    monkeypatch.setattr(node_module, "open_transport", lambda settings: network.transport())
    monkeypatch.setattr(time, "sleep", lambda duration_s: None)
    with Node(transport=network.transport()) as receiver:

        def run_program(file_name):
            runpy.run_path(file_name)
            return receiver.step(60).received(EntityStatePdu)

        yield run_program


def test_the_model_flies_its_circle_and_retracts_its_gear(load_guide, receive_states, capsys):
    (step,) = load_guide("publish-a-model")
    states = receive_states("model.py")
    step.check_output(capsys.readouterr().out)
    for state in states:
        lat_deg, lon_deg, _ = ECEF_TO_GEODETIC.transform(*state.location_ecef_m)
        assert WGS84.inv(8, 47, lon_deg, lat_deg)[2] == pytest.approx(1000, abs=10)
    ends = (states[0], states[-1])
    assert [state.variable_parameters[0].value for state in ends] == [1, 0]
    assert [state.appearance >> 12 & 1 for state in ends] == [1, 0]  # the landing lights


def test_the_program_with_its_own_loop_flies_north(load_guide, receive_states):
    load_guide("publish-a-model")
    state = receive_states("own_loop.py")[-1]
    lat_deg, lon_deg, alt_m = ECEF_TO_GEODETIC.transform(*state.location_ecef_m)
    bearing_deg, _, distance_m = WGS84.inv(8, 47, lon_deg, lat_deg)
    assert (bearing_deg, distance_m, alt_m) == pytest.approx((0, 80 * 0.98, 900), abs=0.1)


def test_the_swarm_publishes_every_drone_with_a_velocity(load_guide, receive_states):
    load_guide("publish-a-model")
    states = receive_states("swarm.py")
    speeds_mps = {state.entity_id: np.linalg.norm(state.velocity_mps) for state in states}
    assert list(speeds_mps.values()) == pytest.approx([55.6] * 1000, abs=0.2)
