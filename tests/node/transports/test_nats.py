"""Nodes joined by a real NATS server."""

import base64
import itertools
import json
import logging
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from disworld.node import Node
from disworld.node.transports.nats.batches import pack_datagrams, unpack_messages
from disworld.node.transports.nats.queues import MessageQueue, QueuedMessage
from support.commands import HEADLESS_ENV, run_disworld, start_command, terminate_command
from support.nats import start_nats_server
from support.nodes import build_entity_state
from support.ports import allocate_port
from support.prerequisites import posix_only, require_module, require_program
from support.waiting import TIMEOUT_S, read_until_line, run_until


@pytest.fixture
def url():
    port = allocate_port()
    with start_nats_server(port):
        yield f"nats://127.0.0.1:{port}"


def get_markings(node):
    return sorted(entity["marking"] for entity in node.snapshot())


def test_batches_keep_every_datagram_and_their_size():
    rng = random.Random(1)
    datagrams = [rng.randbytes(rng.choice((0, 12, 144, 3000))) for _ in range(500)]
    messages = [message for message, _ in pack_datagrams(datagrams, b"tag45", 4000)]
    assert max(map(len, messages)) <= 4000
    assert unpack_messages([*messages, b"bare"], 0)[0].to_payloads() == [*datagrams, b"bare"]
    assert next(pack_datagrams([b"ab", b"c"], b"tag45", 99)) == (b"DIS1tag45\0\0\2\0\2\0\1abc", 2)
    assert all(
        unpack_messages([messages[0][:size]], 0)[0].to_payloads() == [messages[0][:size]]
        for size in range(len(messages[0]))
    )


def test_each_node_receives_its_own_subject_and_a_wildcard_receives_all(url):
    with (
        Node(to=f"{url}/dis.north") as north,
        Node(listen=f"{url}/dis.north") as neighbour,
        Node(to=f"{url}/dis.south") as south,
        Node(listen=f"{url}/dis.*") as listener,
    ):
        for node, marking in ((north, "A"), (neighbour, "B"), (south, "C")):
            node.spawn(marking=marking)
        nodes = (north, neighbour, south, listener)
        run_until(lambda: [len(node.world) for node in nodes] == [2, 2, 1, 3], *nodes)
        assert get_markings(north) == get_markings(neighbour) == ["A", "B"]
        assert north.stats()["ignored"] == north.stats()["rejected"] == {}
        south.close()
        run_until(lambda: get_markings(listener) == ["A", "B"], listener)


def test_another_program_may_publish_a_bare_pdu(url):
    with Node(listen=f"{url}/dis") as node, socket.create_connection(("127.0.0.1", url.rsplit(":")[-1])) as plain:
        plain.sendall(b"PUB dis 144\r\n" + build_entity_state() + b"\r\n")
        run_until(lambda: get_markings(node) == ["TEST"], node)


def test_a_node_can_be_on_udp_and_nats_at_once(url):
    port = allocate_port()
    with Node(listen=port) as near, Node(listen=url) as far, Node(to=[url, f"127.255.255.255:{port}"]) as both:
        for node, marking in ((near, "NEAR"), (far, "FAR"), (both, "BOTH")):
            node.spawn(marking=marking)
        run_until(lambda: [len(node.world) for node in (near, far, both)] == [2, 2, 3], near, far, both)
        assert get_markings(far) == ["BOTH", "FAR"]


def test_a_lost_connection_is_restored_and_stale_messages_are_counted(caplog, monkeypatch):
    monkeypatch.setattr(require_module("disworld.node.transports.nats.queues"), "MAX_MESSAGE_AGE_S", 0.5)
    port = allocate_port()
    url = f"nats://127.0.0.1:{port}/dis"
    caplog.set_level(logging.INFO, "disworld")
    with start_nats_server(port) as server, Node(to=url, heartbeat=0.1) as sender, Node(listen=url) as listener:
        server.kill()
        server.wait()
        run_until(lambda: caplog.text.count("is lost") == 2)
        sender.spawn(marking="LATE")
        run_until(lambda: sender.stats()["send_errors"] > 0, sender)
        with start_nats_server(port):
            run_until(lambda: get_markings(listener) == ["LATE"], sender, listener)
    assert caplog.text.count("is back") == 2


def test_ctrl_c_at_any_point_of_a_wait_leaves_the_queue_working():
    def raise_at_selected_event(*_):
        if next(event_indices) == selected_index:
            raise KeyboardInterrupt

    for selected_index in range(40):  # noqa: B007
        queue = MessageQueue()
        event_indices = itertools.count()
        with suppress(KeyboardInterrupt):
            sys.setprofile(raise_at_selected_event)
            queue.wait(1e-6)
            sys.setprofile(None)
        thread = threading.Thread(target=queue.put, args=[QueuedMessage(b"", 1)], daemon=True)
        thread.start()
        thread.join(TIMEOUT_S)
        assert not thread.is_alive() and queue.wait(0)


def test_the_queue_is_bounded():
    queue = MessageQueue()
    for _ in range(100):
        queue.put(QueuedMessage(bytes(1 << 20), datagram_count=10))
    assert queue.dropped_count == 850
    assert len(queue.take_messages(1 << 30)) == 15


@posix_only
def test_one_heartbeat_after_a_restart_the_nodes_agree(caplog):
    port = allocate_port()
    url = f"nats://127.0.0.1:{port}/dis"
    caplog.set_level(logging.INFO, "disworld")
    with start_nats_server(port) as server, Node(to=url, heartbeat=5) as sender, Node(listen=url) as listener:
        for number in range(20):
            sender.spawn(marking=f"N{number}")
        server.send_signal(signal.SIGSTOP)  # so that what is sent now is lost with it
        os.waitpid(server.pid, os.WUNTRACED)
        sender.step(0)
        (connection,) = sender.transport._connections.values()
        run_until(lambda: not connection.outbox)
        server.kill()
        server.wait()
        run_until(lambda: caplog.text.count("is lost") == 2)
        with start_nats_server(port):
            run_until(lambda: caplog.text.count("is back") == 2)
            for tenths in range(1, 51):
                sender.step(tenths / 10)
            run_until(lambda: get_markings(listener) == get_markings(sender), listener)


def test_duplicates_from_several_subjects_are_dropped_but_a_repeat_is_kept(url):
    with (
        Node(to=[f"{url}/dis.north", f"{url}/dis.south"]) as border,
        Node(listen=[f"{url}/dis.*", f"{url}/*.north"]) as listener,
    ):
        for _ in range(2):
            border.transport.send([build_entity_state()])
        run_until(lambda: listener.stats()["pdus_in"] + listener.stats()["ignored"].get("copy", 0) == 6, listener)
        assert listener.stats()["pdus_in"] == 2


def test_a_creds_file_is_read_with_any_line_ends_and_a_wrong_one_is_named(tmp_path):
    nkeys = require_module("nkeys")
    operator, account, user = (
        nkeys.from_seed(nkeys.encode_seed(random.Random(role).randbytes(32), role))
        for role in (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    )

    def build_jwt(issuer, subject, **claims):
        def encode_base64(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
        signed = b".".join(
            encode_base64(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body)
        )
        return (signed + b"." + encode_base64(issuer.sign(signed))).decode()

    unlimited = {"subs": -1, "data": -1, "payload": -1}
    account_jwts = {
        account.public_key.decode(): build_jwt(operator, account, type="account", limits=unlimited | {"conn": -1})
    }
    server_settings = {
        "operator": build_jwt(operator, operator, type="operator"),
        "resolver": "MEMORY",
        "resolver_preload": account_jwts,
    }
    config = tmp_path / "server.conf"
    config.write_text(json.dumps(server_settings, indent=1))
    seed = f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    creds_text = f"-----BEGIN NATS USER JWT-----\n{build_jwt(account, user, type='user', **unlimited)}\n\n{seed}"
    port = allocate_port()
    with start_nats_server(port, "--config", config):
        url = f"nats://127.0.0.1:{port}"
        file = tmp_path / "user.creds"
        with pytest.raises(ConnectionError, match="Authorization"):
            Node(listen=url)
        for line_end in ("\n", "\r\n"):
            file.write_text(creds_text, newline=line_end)
            Node(listen=url, credentials=file).close()
        file.write_text(seed)
        with pytest.raises(ValueError, match=r"user\.creds .* no NATS USER JWT"):
            Node(listen=url, credentials=file)


@pytest.mark.parametrize(
    ("text", "message"), [('user = "pilot"', "a user, but no password"), ('ca = "login.toml"', "holds no certificate")]
)
def test_credentials_that_cannot_work_are_named(tmp_path, text, message):
    require_module("nats")
    file = tmp_path / "login.toml"
    file.write_text(text)
    with pytest.raises(ValueError, match=message):
        Node(listen=f"nats://127.0.0.1:{allocate_port()}", credentials=file)


def test_credentials_come_from_a_file_or_the_environment_and_are_never_printed(tmp_path):
    file = tmp_path / "login.toml"
    file.write_text('user = "pilot"\npassword = "s3cret"\n')
    port = allocate_port()
    with start_nats_server(port, "--user", "pilot", "--pass", "s3cret"):
        listen = ("listen", "--duration", 0, "--listen", f"nats://127.0.0.1:{port}/dis")
        results = [
            run_disworld(*listen, "--credentials", file),
            run_disworld(*listen, env=HEADLESS_ENV | {"NATS_USER": "pilot", "NATS_PASSWORD": "s3cret"}),
            run_disworld(*listen, env=HEADLESS_ENV | {"NATS_USER": "pilot", "NATS_PASSWORD": "s3cret2"}, status=1),
            run_disworld(*listen[:-1], f"nats://pilot:s3cret@127.0.0.1:{port}/dis", status=2),
        ]
    wrong_password_result = results[2]
    assert "Authorization Violation" in wrong_password_result.stderr
    assert not any("s3cret" in result.stdout + result.stderr for result in results)
    assert {result.stderr.count("\n") for result in results} == {1}


def test_tls_checks_the_server_and_never_falls_back(tmp_path, url, monkeypatch):
    key = tmp_path / "key.pem"
    cert = tmp_path / "cert.pem"
    openssl_arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    openssl_arguments += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [require_program("openssl"), *openssl_arguments.split(), "-keyout", key, "-out", cert],
        check=True,
        capture_output=True,
    )
    port = allocate_port()
    with start_nats_server(port, "--tls", "--tlscert", cert, "--tlskey", key):
        secure = f"tls://127.0.0.1:{port}/dis"
        assert "certificate" in run_disworld("listen", "--listen", secure, status=1).stderr
        assert "cannot connect" in run_disworld("listen", "--listen", url.replace("nats", "tls"), status=1).stderr
        monkeypatch.setenv("NATS_CA", str(cert))
        with Node(to=secure) as sender, Node(listen=secure) as listener:
            sender.spawn(marking="SAFE")
            run_until(lambda: get_markings(listener) == ["SAFE"], sender, listener)


def test_commands_accept_a_nats_url_and_name_an_unreachable_server(url):
    with start_command("listen", "--json", "--listen", f"{url}/dis") as listener:
        run_disworld("send", "-", "--to", f"{url}/dis", input='{"pdu": "fire"}\n')
        assert json.loads(listener.stdout.readline())["pdu"] == "fire"
        terminate_command(listener)
    unused_url = f"nats://127.0.0.1:{allocate_port()}"
    assert f"{unused_url}: nothing listens there" in run_disworld("listen", "--listen", unused_url, status=1).stderr


def test_a_subject_that_the_server_denies_is_an_error(tmp_path):
    permissions = '{publish: {deny: "mute"}, subscribe: {deny: "deaf"}}'
    config = tmp_path / "server.conf"
    config.write_text(
        f"no_auth_user: u\nauthorization {{users: [{{user: u, password: p, permissions: {permissions}}}]}}"
    )
    port = allocate_port()
    with start_nats_server(port, "--config", config):
        url = f"nats://127.0.0.1:{port}"
        with pytest.raises(PermissionError, match='subscription to "deaf"'):
            Node(listen=f"{url}/deaf")
        with Node(to=f"{url}/mute") as node, pytest.raises(PermissionError, match='publish to "mute"'):
            node.spawn()
            node.run(TIMEOUT_S)
        result = run_disworld("send", "-", "--to", f"{url}/mute", input='{"pdu": "fire"}\n', status=1)
        assert 'publish to "mute"' in result.stderr and "PDUs sent" not in result.stderr


@pytest.mark.parametrize("address", ["nats://127.0.0.1/dis?token=", "nats://127.0.0.1:1?", "127.0.0.1?token="])
def test_a_query_is_refused_and_not_printed(address):
    with pytest.raises(ValueError, match="--credentials") as error:
        Node(listen=f"{address}s3cret", offline=True)
    assert "s3cret" not in str(error.value)


def test_refused_reconnection_is_reported_once(caplog):
    port = allocate_port()
    caplog.set_level(logging.INFO, "disworld")
    with start_nats_server(port) as server, Node(listen=f"nats://127.0.0.1:{port}/dis"):
        server.kill()
        server.wait()
        with start_nats_server(port, "--auth", "new-token") as refusing_server:
            for _ in range(3):
                read_until_line(refusing_server.stderr, "authentication error")
        with start_nats_server(port):
            run_until(lambda: "is back" in caplog.text)
    expected = f"cannot reconnect to nats://127.0.0.1:{port}: Authorization Violation; the node keeps trying"
    assert caplog.messages.count(expected) == 1
