"""CoT events, certificates and a TAK server on loopback, all made independently of the product."""

import re
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from xml.etree import ElementTree

from .ports import allocate_port
from .prerequisites import require_program

PASSWORD = "100%-secret"


def format_time(utc):
    return datetime.fromtimestamp(utc, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def build_event(uid="ANDROID-1", type="a-f-G-U-C", *, lat=48.1, lon=11.5, hae=600, utc=None, valid_s=60, detail=""):
    utc = time.time() if utc is None else utc
    return (
        f"<?xml version='1.0' encoding='UTF-8' standalone='yes'?>\n<event version='2.0' uid='{uid}' type='{type}'"
        f" time='{format_time(utc)}' start='{format_time(utc)}' stale='{format_time(utc + valid_s)}' how='m-g'>"
        f"<point lat='{lat}' lon='{lon}' hae='{hae}' ce='4.9' le='9999999.0'/><detail>{detail}</detail></event>"
    ).encode()


def create_certificates(directory):
    """Write ca, other-ca, server (for tak.test and 127.0.0.1), named (for tak.test only) and client, with openssl."""
    openssl = require_program("openssl")

    def run_openssl(arguments):
        subprocess.run([openssl, *arguments.split()], cwd=directory, check=True, capture_output=True)

    ca_options = "-addext keyUsage=keyCertSign"  # which Python requires from 3.13
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": ca_options,
        "other-ca": ca_options,
        "server": f"{signed} -addext subjectAltName=DNS:tak.test,IP:127.0.0.1",
        "named": f"{signed} -addext subjectAltName=DNS:tak.test",
        "client": signed,
    }.items():
        key_options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        run_openssl(f"req -x509 {key_options} -subj /CN={name} -keyout {name}.key -out {name}.pem {options}")
    export = f"pkcs12 -export -passout pass:{PASSWORD}"
    run_openssl(f"{export} -in client.pem -inkey client.key -certfile ca.pem -out client.p12")
    run_openssl(f"{export} -legacy -in client.pem -inkey client.key -out legacy.p12")
    run_openssl(f"{export} -legacy -nokeys -in ca.pem -out truststore.p12")
    run_openssl(f"pkey -in client.key -aes256 -passout pass:{PASSWORD} -out encrypted.key")


def create_server_context(directory, name="server", client_ca="ca"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=directory / f"{client_ca}.pem")
    context.load_cert_chain(directory / f"{name}.pem", directory / f"{name}.key")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


class TakServer:
    """Records what its clients send, and forwards each whole event to the other clients. Use it in `with`."""

    def __init__(self, port=None, tls_context=None):
        self.port = port or allocate_port()
        self.url = f"{'tls' if tls_context else 'tcp'}://127.0.0.1:{self.port}"
        self.clients = []
        self.messages = []
        self._tls_context = tls_context
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._listener.settimeout(0.02)
        self._is_closing = False
        self._threads = [threading.Thread(target=self._accept_clients)]
        self._threads[0].start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_closing = True
        self._threads[0].join()
        self._listener.close()
        for client in self.clients.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()

    def get_events(self):
        return [ElementTree.fromstring(message) for message in self.messages.copy()]

    def broadcast(self, data, source=None):
        for client in self.clients.copy():
            if client is not source:
                with suppress(OSError):
                    client.sendall(data)

    def _accept_clients(self):
        while not self._is_closing:
            with suppress(OSError):
                client, _ = self._listener.accept()
                if self._tls_context:
                    client = self._tls_context.wrap_socket(client, server_side=True)
                self.clients.append(client)
                self._threads.append(threading.Thread(target=self._read_client, args=(client,)))
                self._threads[-1].start()

    def _read_client(self, client):
        remainder = b""
        with client, suppress(OSError):
            while data := client.recv(65536):
                *messages, remainder = re.split(rb"(?<=</event>)", remainder + data)
                self.messages += messages
                self.broadcast(b"".join(messages), client)
        self.clients.remove(client)
