"""The handshake of Tacview's real-time telemetry protocol: lines of text, and then a NUL byte."""

import hmac
import zlib

TERMINATOR = b"\0"
_PROTOCOL_LINES = b"XtraLib.Stream.0\nTacview.RealTimeTelemetry.0\n"
HOST_HANDSHAKE = _PROTOCOL_LINES + b"disworld\n" + TERMINATOR

_CRC64_POLYNOMIAL = 0x42F0E1EBA9EA3693
_CRC64_MASK = (1 << 64) - 1


class HandshakeError(Exception):
    """A client's handshake is refused. The message has none of its text."""


def check_client_handshake(handshake: bytes, password: str) -> None:
    """Raise HandshakeError if `handshake` is of another protocol, or if `password` is set and its hash is not in it."""
    if not handshake.startswith(_PROTOCOL_LINES):
        raise HandshakeError("its handshake is not that of Tacview's real-time telemetry")
    if not password:
        return
    _, _, hash_line = handshake.removeprefix(_PROTOCOL_LINES).removesuffix(TERMINATOR).partition(b"\n")
    received_hash = hash_line.strip().lower().lstrip(b"0")
    encoded = password.encode("utf-16-le", "surrogatepass")
    # Clients use either of these two hashes.
    expected_hashes = (b"%x" % zlib.crc32(encoded), b"%x" % _compute_crc64_we(encoded))
    if not any(hmac.compare_digest(received_hash, expected_hash) for expected_hash in expected_hashes):
        raise HandshakeError("its password is wrong")


def _compute_crc64_we(data: bytes) -> int:
    crc = _CRC64_MASK
    for byte in data:
        crc ^= byte << 56
        for _ in range(8):
            crc <<= 1
            if crc > _CRC64_MASK:
                crc = (crc & _CRC64_MASK) ^ _CRC64_POLYNOMIAL
    return crc ^ _CRC64_MASK
