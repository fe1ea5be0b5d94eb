"""CoT URLs, and TLS with certificates that openssl made."""

import os
import select
import socket
import sys
import tempfile

import pytest

from disworld.node import MemoryNetwork, Node
from disworld.node.serve import CotFeed
from disworld.node.tak import CotUrl
from support.tak import PASSWORD, TakServer, create_certificates, create_server_context
from support.waiting import wait_until


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    create_certificates(directory)
    windows_text = (directory / "client.key").read_text() + (directory / "client.pem").read_text()
    (directory / "notepad.pem").write_text(windows_text, encoding="utf-8-sig", newline="\r\n")
    return directory


@pytest.fixture
def set_variables(certificate_directory, monkeypatch):
    monkeypatch.chdir(certificate_directory)
    for name in [name for name in os.environ if name.startswith("PYTAK_")]:
        monkeypatch.delenv(name)

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"PYTAK_TLS_{name.upper()}", value)

    return set_variables


def run_feed(url, condition):
    with Node(transport=MemoryNetwork().transport()) as node:
        node.spawn(marking="ONE")
        node.add(CotFeed(url, interval_s=0.01), critical=True)
        wait_until(lambda: node.run(0) or condition())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("udp+wo://239.2.3.1:6969", "udp://239.2.3.1:6969"),
        (" SSL://tak.test:8089/ ", "tls://tak.test:8089"),
        ("tcp://[::1]:8087", "tcp://[::1]:8087"),
        ("udp+broadcast+ro://127.255.255.255:6969", "udp+broadcast://127.255.255.255:6969"),
    ],
)
def test_a_url_is_parsed(text, expected):
    assert str(CotUrl.parse(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "udp://", "udp://:6969", "tcp://127.0.0.1", "127.0.0.1:8087", "tcp://127.0.0.1:0", "tcp://a..test:1"),
        *("tcp://127.0.0.1:65536", "log://stdout:1", "file://out:1", "udp://[::1]:6969", "tcp://127.0.0.1:1/path"),
        *("tls://me:secret@127.0.0.1:8089", "tak://tak.test/enroll?token=secret", "tls://me:se/cret@127.0.0.1:8089"),
    ],
)
def test_an_incomplete_or_unsupported_url_is_refused(text):
    with pytest.raises(ValueError, match=r"CoT URL must|IPv4|host name") as error:
        CotUrl.parse(text)
    assert "cret" not in str(error.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytak", None)
    with pytest.raises(ImportError, match=r'needs the "tak" extra: .*pip install'):
        CotFeed("tcp://127.0.0.1:1")


@pytest.mark.parametrize(("name", "value"), [("PYTAK_MULTICAST_TTL", "200"), ("PYTAK_MULTICAST_LOCAL_ADDR", "eth0")])
def test_an_invalid_multicast_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be .*, not '{value}'"):
        CotFeed("udp://127.0.0.1:1")


@pytest.mark.parametrize(
    "variables",
    [
        {"client_cert": "client.pem", "client_key": "client.key", "client_cafile": "ca.pem"},
        {"client_cert": "notepad.pem", "client_cafile": "truststore.p12", "ca_password": PASSWORD},
        {"client_cert": "client.p12", "client_password": PASSWORD},
        {"client_cert": "legacy.p12", "client_password": PASSWORD, "client_cafile": "truststore.p12"},
        {
            "client_cert": "client.pem",
            "client_key": "encrypted.key",
            "client_password": PASSWORD,
            "client_cafile": "ca.pem",
        },
    ],
)
def test_events_reach_a_server_that_requires_a_certificate(
    certificate_directory, set_variables, variables, tmp_path, monkeypatch
):
    set_variables(**variables)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with TakServer(tls_context=create_server_context(certificate_directory)) as server:
        run_feed(server.url, server.get_events)
        wait_until(lambda: not server.clients)
    assert server.get_events()[-1].get("type") == "t-x-d-d"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "needs a client certificate: set PYTAK_TLS_CLIENT_CERT"),
        ({"client_cert": "absent.p12"}, "PYTAK_TLS_CLIENT_CERT names: No such file"),
        ({"client_cert": "client.pem", "client_key": "secret" * 500}, "the file that PYTAK_TLS_CLIENT_KEY names"),
        ({"client_cert": "-----BEGIN PRIVATE KEY-----secret"}, "PYTAK_TLS_CLIENT_CERT is not a valid"),
        ({"client_cert": "client.p12"}, "CLIENT_CERT .* PYTAK_TLS_CLIENT_PASSWORD is not set"),
        ({"client_cert": "client.p12", "client_password": "%secret"}, "PYTAK_TLS_CLIENT_PASSWORD is wrong"),
        ({"client_cert": "client.pem", "client_key": "encrypted.key"}, "CLIENT_KEY .* is not set"),
        ({"client_cert": "client.pem"}, "CLIENT_CERT holds no private key"),
        ({"client_cert": "client.key"}, "CLIENT_CERT holds no certificate"),
        ({"client_cert": "client.pem", "client_key": "ca.key"}, "the key in PYTAK_TLS_CLIENT_KEY is not that of"),
        ({"client_cert": "notepad.pem", "client_cafile": "ca.key"}, "CLIENT_CAFILE holds no certificate"),
    ],
)
def test_unusable_credentials_are_named_without_the_password(set_variables, variables, message):
    set_variables(**variables)
    with pytest.raises((ValueError, OSError), match=message) as error:
        CotFeed("tls://127.0.0.1:1")
    assert "secret" not in str(error.value)


def test_the_variables_can_hold_pem_text(certificate_directory, set_variables):
    file_names = {"client_cert": "client.pem", "client_key": "client.key", "client_cafile": "ca.pem"}
    set_variables(**{name: (certificate_directory / file_name).read_text() for name, file_name in file_names.items()})
    with TakServer(tls_context=create_server_context(certificate_directory)) as server:
        run_feed(server.url, server.get_events)
    assert server.get_events()[0].find("detail/contact").get("callsign") == "ONE"


def test_the_server_is_verified_whatever_pytak_is_told(certificate_directory, set_variables):
    set_variables(client_cert="notepad.pem", client_cafile="other-ca.pem", dont_verify="1", dont_check_hostname="1")
    with TakServer(tls_context=create_server_context(certificate_directory, "named")) as server:
        with pytest.raises(OSError, match=r"not trusted .*; check PYTAK_TLS_CLIENT_CAFILE"):
            run_feed(server.url, server.get_events)
        set_variables(client_cafile="ca.pem")
        with pytest.raises(OSError, match=r"not trusted .*; set PYTAK_TLS_SERVER_EXPECTED_HOSTNAME"):
            run_feed(server.url, server.get_events)
        set_variables(server_expected_hostname="tak.test")
        run_feed(server.url, server.get_events)


def test_a_refused_client_certificate_is_reported(certificate_directory, set_variables, caplog):
    set_variables(client_cert="notepad.pem", client_cafile="ca.pem")
    with TakServer(tls_context=create_server_context(certificate_directory, client_ca="other-ca")) as server:
        run_feed(server.url, lambda: "reconnecting" in caplog.text)
    assert "client certificate" in caplog.text
    assert server.messages == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs loopback broadcast")
def test_a_broadcast_address_needs_its_scheme():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.255.255.255", 0))
        address = "{}:{}".format(*listener.getsockname())
        with pytest.raises(OSError, match=r"a broadcast address needs udp\+broadcast://"):
            run_feed(f"udp://{address}", lambda: False)
        run_feed(f"udp+broadcast://{address}", lambda: select.select([listener], [], [], 0)[0])
        assert b'callsign="ONE"' in listener.recv(2000)
