"""`fly`, as other people's programs see it."""

import io
import json
import socket
import subprocess
import tomllib

import dpkt
import numpy as np
import pytest
from pyproj import Transformer

from disworld.node import Node
from support.commands import run_disworld
from support.prerequisites import ROOT, require_module, require_program

TURN = ("--at", "36,-122,1000", "--heading", 90, "--speed", 48, "--throttle", 1, "--alpha", 4, "--bank", 20)


def capture_flight(tmp_path, *options):
    """The datagrams of a short flight, and its last state."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        files = ("--snapshot", tmp_path / "last.json", "--stats", tmp_path / "stats.json")
        run_disworld(
            "fly", "--headless", "--duration", 0.3, "--to", f"127.0.0.1:{receiver.getsockname()[1]}", *files, *options
        )
        count = json.loads((tmp_path / "stats.json").read_text())["pdus_out"]
        receiver.settimeout(10)
        return [receiver.recv(999) for _ in range(count + 1)], json.loads((tmp_path / "last.json").read_text())[0]


def test_offline_it_flies_the_books_turn_in_few_pdus(tmp_path):
    run_disworld("fly", "--offline", "--duration", 60, *TURN, "--snapshot", tmp_path / "s", "--stats", tmp_path / "n")
    (aircraft,) = json.loads((tmp_path / "s").read_text())
    local = Transformer.from_pipeline("+proj=topocentric +ellps=WGS84 +lat_0=36 +lon_0=-122")
    assert local.transform(*aircraft["location_ecef_m"]) == pytest.approx((-648.045, -912.619, 1174.821), abs=0.2)
    assert json.loads((tmp_path / "n").read_text())["pdus_out"] <= 25


@pytest.mark.parametrize("version", [5, 6, 7])
def test_tshark_reads_every_field(tmp_path, version):
    options = (
        "--id",
        "11:59315",
        "--exercise",
        7,
        "--force",
        "opposing",
        "--marking",
        "HOTEL 7",
        "--dis-version",
        version,
    )
    datagrams, final_state = capture_flight(tmp_path, *TURN, *options)
    capture = io.BytesIO()
    writer = dpkt.pcap.Writer(capture, linktype=101)
    for datagram in datagrams:
        writer.writepkt(dpkt.ip.IP(p=17, data=dpkt.udp.UDP(sport=3000, dport=3000, ulen=152, data=datagram)), 0)
    tshark = [require_program("tshark"), "-r", "-", "-T", "json", "--no-duplicate-keys", "-J", "dis _ws.malformed"]
    dissection = subprocess.run(tshark, input=capture.getvalue(), capture_output=True, check=True).stdout.decode()
    assert "malformed" not in dissection.lower()
    fields = {}

    def collect_fields(pairs):
        for name, value in pairs:
            fields.setdefault(name.removeprefix("dis."), []).append(value)

    json.loads(dissection, object_pairs_hook=collect_fields)

    def get_last_values(*names):
        return [float(fields[name][-1]) for name in names]

    assert get_last_values("proto_ver", "exer_id", "pdu_type", "proto_fam", "pdu_length") == [version, 7, 1, 1, 144]
    assert get_last_values("entity_id_site", "entity_id_application", "entity_id_entity", "force_id") == [
        11,
        59315,
        1,
        2,
    ]
    assert get_last_values("entityKind", "entityDomain", "country", "subcategory", "specific", "extra") == [
        1,
        2,
        225,
        11,
        1,
        0,
    ]
    assert (get_last_values("timestamp")[0] - float(fields["timestamp"][0])) % 3600 == pytest.approx(0.3, abs=1e-5)
    assert fields["entity_marking"][-1] == "HOTEL 7"
    assert get_last_values(*(f"entity_location.{axis}" for axis in "xyz")) == pytest.approx(
        final_state["location_ecef_m"], abs=1e-3
    )
    assert get_last_values(*(f"entity_linear_velocity.{axis}" for axis in "xyz")) == pytest.approx(
        final_state["velocity_ecef_mps"], abs=1e-3
    )
    angles = get_last_values(*(f"entity_orientation.{angle}" for angle in ("psi", "theta", "phi")))
    assert angles == pytest.approx(final_state["orientation_ecef_rad"], abs=1e-4)
    first_acceleration = [float(fields[f"entity_linear_acceleration.{axis}"][0]) for axis in "xyz"]
    assert np.linalg.norm(first_acceleration) == pytest.approx(np.linalg.norm([0.709917, 3.395583, 0.480712]), abs=1e-4)
    assert np.linalg.norm(get_last_values(*(f"entity_angular_velocity.{axis}" for axis in "xyz"))) == pytest.approx(
        0.072, abs=0.003
    )


def test_opendis_decodes_our_pdu(tmp_path):
    datagrams, final_state = capture_flight(tmp_path, *TURN, "--id", "3:4")
    pdu = require_module("opendis.PduFactory").createPdu(datagrams[-1])
    assert list(vars(pdu.entityID).values()) == [3, 4, 1]
    assert pdu.marking.charactersString() == "N172"
    assert list(vars(pdu.entityLocation).values()) == pytest.approx(final_state["location_ecef_m"], abs=1e-3)
    assert (pdu.entityAppearance, pdu.deadReckoningParameters.deadReckoningAlgorithm) == (1 << 23 | 1 << 22, 4)


def test_an_opendis_pdu_is_decoded():
    pdu = require_module("opendis.dis7").EntityStatePdu()
    pdu.entityID.siteID = 17
    pdu.entityID.applicationID = 23
    pdu.entityID.entityID = 42
    pdu.entityLocation.x = 4153622.030
    pdu.entityLocation.y = -4153622.030
    pdu.entityLocation.z = -2476719.330
    pdu.marking.setString("Igor3d")
    pdu.pduType = 1
    pdu.pduStatus = 0
    pdu.entityAppearance = 0
    pdu.capabilities = 0
    written = io.BytesIO()
    pdu.serialize(require_module("opendis.DataOutputStream").DataOutputStream(written))
    with Node(listen="127.0.0.1:0") as node, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(written.getvalue(), ("127.0.0.1", node.transport.port))
        node.step(0)
        (entity,) = node.snapshot()
    assert (entity["id"], entity["marking"]) == ("17:23:42", "Igor3d")
    assert (entity["lat_deg"], entity["lon_deg"], entity["alt_m"]) == pytest.approx((-23, -45, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--at", "36N"), 2, "--at must be LAT,LON"),
        (("--at", "96,0"), 2, "lat_deg must be within ±90"),
        (("--throttle", 80), 2, "throttle must be from 0 to 1"),
        (("--flaps", 10), 2, "0, 20 or 40"),
        (("--marking", "TWELVE CHARS"), 2, "marking"),
        (("--id", "1:230318"), 2, "id must be SITE:APPLICATION"),
        (("--to", "127.0.1"), 2, "127.0.1 is not an IPv4 address"),
        (("--aircraft", "absent.toml"), 1, "absent.toml: No such file"),
        (("--snapshot", "absent/last.json"), 1, "absent/last.json: No such file"),
    ],
)
def test_an_error_is_one_line(options, status, message):
    (line,) = run_disworld("fly", "--offline", "--duration", 1, *options, status=status).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(("line", "advice"), [("fly", "add --headless"), ("listen --window", "leave out --window")])
def test_a_missing_display_is_reported_before_any_socket_is_opened(line, advice):
    (message,) = run_disworld(*line.split(), "--listen", "127.0.0.1:0", status=1).stderr.splitlines()
    assert message.endswith(advice)


def test_version_prints_the_project_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_disworld("--version").stdout == f"disworld {version}\n"
