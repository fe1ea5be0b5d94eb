"""Loads the certificates for a TAK server. Error messages name an environment variable, and never its value.

`pytak` reads files only, and at each connection. It would prompt for a missing password, write the key of a .p12 file
to disk unencrypted, and quote a password that has a `%`. So the user's files are converted here, once.
"""

import os
import secrets
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from ...components.input_limits import read_small_file

HOSTNAME_VARIABLE = "PYTAK_TLS_SERVER_EXPECTED_HOSTNAME"
CA_VARIABLE = "PYTAK_TLS_CLIENT_CAFILE"
_CERTIFICATE_VARIABLE = "PYTAK_TLS_CLIENT_CERT"
_KEY_VARIABLE = "PYTAK_TLS_CLIENT_KEY"
_PASSWORD_VARIABLE = "PYTAK_TLS_CLIENT_PASSWORD"
_CA_PASSWORD_VARIABLE = "PYTAK_TLS_CA_PASSWORD"
_MAX_FILE_BYTES = 2_000_000
_PEM_START = b"-----BEGIN"


class TlsCredentials:
    """The client certificate, its key and the trusted certificates that the `PYTAK_TLS_*` variables name or hold.

    Raises:
        ValueError: if there is no client certificate, a file has the wrong content, or a password is wrong.
        OSError: if a file cannot be read.
    """

    def __init__(self) -> None:
        if not os.environ.get(_CERTIFICATE_VARIABLE):
            raise ValueError(f"tls:// needs a client certificate: set {_CERTIFICATE_VARIABLE} to its .p12 or PEM file")
        key, chain = _load_bundle(_CERTIFICATE_VARIABLE, _PASSWORD_VARIABLE)
        key_variable = _CERTIFICATE_VARIABLE
        if os.environ.get(_KEY_VARIABLE):
            key_variable = _KEY_VARIABLE
            key, _ = _load_bundle(_KEY_VARIABLE, _PASSWORD_VARIABLE)
        if not chain:
            raise ValueError(f"{_CERTIFICATE_VARIABLE} holds no certificate")
        if key is None:
            raise ValueError(f"{key_variable} holds no private key; set {_KEY_VARIABLE} to its file")
        if key.public_key() != chain[0].public_key():
            raise ValueError(f"the key in {key_variable} is not that of the client certificate")

        self._key_password = secrets.token_hex()
        encryption = serialization.BestAvailableEncryption(self._key_password.encode())
        self._client_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption) + _encode_pem(chain)
        self._trusted_pem = _load_trusted_pem(chain[1:])
        self._server_name = os.environ.get(HOSTNAME_VARIABLE, "")

    @contextmanager
    def open_pytak_config(self) -> Iterator[dict[str, str]]:
        """Yield the TLS settings for `pytak`. The files that they name are private, and exist only in the block."""
        with TemporaryDirectory(prefix="disworld-") as directory:
            client_path = Path(directory, "client.pem")
            client_path.write_bytes(self._client_pem)
            trusted_path = Path(directory, "trusted.pem")
            trusted_path.write_bytes(self._trusted_pem)
            config = {
                _CERTIFICATE_VARIABLE: str(client_path),
                _KEY_VARIABLE: str(client_path),
                _PASSWORD_VARIABLE: self._key_password,
                CA_VARIABLE: str(trusted_path),
                HOSTNAME_VARIABLE: self._server_name,
                "PYTAK_TLS_CLIENT_CIPHERS": "HIGH:!aNULL",  # the default is ALL
            }
            yield {name: value.replace("%", "%%") for name, value in config.items()}  # for its ConfigParser


def _load_trusted_pem(issuers: Sequence[x509.Certificate]) -> bytes:
    """Return the certificates of the CA file, or else the client certificate's `issuers`, or else the system's."""
    if os.environ.get(CA_VARIABLE):
        password_variable = _CA_PASSWORD_VARIABLE if _CA_PASSWORD_VARIABLE in os.environ else _PASSWORD_VARIABLE
        _, certificates = _load_bundle(CA_VARIABLE, password_variable)
        if not certificates:
            raise ValueError(f"{CA_VARIABLE} holds no certificate")
        return _encode_pem(certificates)
    system_certificates = [] if issuers else ssl.create_default_context().get_ca_certs(binary_form=True)
    if not issuers and not system_certificates:
        raise ValueError(f"tls:// needs a certificate to trust: set {CA_VARIABLE} to the file of the server's CA")
    return _encode_pem(issuers) + "".join(map(ssl.DER_cert_to_PEM_cert, system_certificates)).encode()


def _read_variable_content(variable: str) -> bytes:
    """Return the PEM text in the environment variable `variable`, or else the content of the file that it names."""
    value = os.fsencode(os.environ[variable])
    if _PEM_START in value:
        return value
    try:
        return read_small_file(os.environ[variable], _MAX_FILE_BYTES)
    except OSError as error:  # its message has the value, which may be a key in Base64 or a password
        raise OSError(error.errno, f"cannot read the file that {variable} names: {error.strerror}") from None


def _load_bundle(variable: str, password_variable: str) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    """Return the private key, if there is one, and the certificates of the PEM or PKCS #12 data of `variable`."""
    content = _read_variable_content(variable)
    password = os.fsencode(os.environ.get(password_variable, "")) or None
    try:
        if _PEM_START not in content:
            key, certificate, others = pkcs12.load_key_and_certificates(content, password)
            return key, [certificate, *others] if certificate else others
        certificates = x509.load_pem_x509_certificates(content) if b"CERTIFICATE-----" in content else []
        if b"PRIVATE KEY-----" not in content:
            return None, certificates
        return serialization.load_pem_private_key(content, password if b"ENCRYPTED" in content else None), certificates
    except (ValueError, TypeError, UnsupportedAlgorithm):
        state = "wrong" if password else "not set"
        raise ValueError(f"{variable} is not a valid .p12 or PEM file, or {password_variable} is {state}") from None


def _encode_pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
