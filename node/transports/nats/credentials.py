"""Authentication and TLS options for a NATS server. No error message of this module contains a secret."""

import os
import re
import ssl
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict
from nats.aio.client import RawCredentials

from ....components.config_loader import load_toml_struct
from ....components.input_limits import read_small_file

_FILE_FIELDS = ("creds", "ca", "cert", "key")
_MAX_FILE_BYTES = 2_000_000


class NatsCredentials(Struct, kw_only=True, forbid_unknown_fields=True):
    """Each field is a key of the credentials file, and an environment variable: `NATS_USER` and so on."""

    user: str | int | None = None
    password: str | int | None = None
    token: str | int | None = None
    creds: str | None = None  # a file with a JWT and its key
    ca: str | None = None
    cert: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        for given, required in (("user", "password"), ("password", "user"), ("key", "cert")):
            if getattr(self, given) is not None and getattr(self, required) is None:  # nats-py would send neither
                raise ValueError(f"the NATS credentials have a {given}, but no {required}")

    def __repr__(self) -> str:
        return "Credentials(...)"

    @classmethod
    def load(cls, path: str | None) -> Self:
        """Load the TOML or .creds file at `path`, or read the environment if `path` is None."""
        if path is None:
            return cls(**{name: os.environ.get(f"NATS_{name.upper()}") or None for name in cls.__struct_fields__})
        if path.lower().endswith(".creds"):
            return cls(creds=path)
        credentials = load_toml_struct(path, cls)
        for name in _FILE_FIELDS:  # these paths are relative to the TOML file
            relative_path = getattr(credentials, name)
            if relative_path:
                setattr(credentials, name, str(Path(path).parent / relative_path))
        return credentials

    def build_connect_options(self, server: str) -> dict[str, Any]:
        """Return the authentication and TLS keywords of `nats.Client.connect` for the URL `server`.

        Raises:
            ValueError: if a file is too large, or does not hold what its field requires.
            OSError: if a file cannot be read.
        """
        values = {name: str(value) for name, value in asdict(self).items() if value is not None}
        for name in values.keys() & _FILE_FIELDS:
            if not Path(values[name]).is_fifo():  # which can be read only once
                read_small_file(values[name], _MAX_FILE_BYTES)  # OpenSSL has no limit, and its errors name no file
        options: dict[str, Any] = {name: values.get(name) for name in ("user", "password", "token")}
        if server.startswith("tls") or self.ca or self.cert:
            options["tls"] = self._create_tls_context()
        if self.creds:
            options["user_credentials"] = _read_creds_file(self.creds)
        return options

    def _create_tls_context(self) -> ssl.SSLContext:
        error_message = f"{self.ca} holds no certificate in PEM form"
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.cert:
                error_message = (
                    f"no certificate with its own key, in PEM form, is in {self.cert} and {self.key or 'no key'}"
                )
                context.load_cert_chain(self.cert, self.key)
        except ssl.SSLError:
            raise ValueError(error_message) from None
        return context


def _read_creds_file(path: str) -> RawCredentials:
    """Return the JWT and the seed in the .creds file at `path`.

    Given the file itself, nats-py would loop forever if the JWT is missing, and would misread CRLF line endings.
    """
    text = read_small_file(path, _MAX_FILE_BYTES).decode("ascii", "ignore")
    parts = []
    for title in ("NATS USER JWT", "USER NKEY SEED"):
        match = re.search(rf"BEGIN {title}-*\s+(\w[\w.=-]*)", text)
        if not match:
            raise ValueError(f"{path} is not a NATS .creds file: it has no {title}")
        parts.append(f"-----BEGIN {title}-----\n{match[1]}\n")
    return RawCredentials("".join(parts))
