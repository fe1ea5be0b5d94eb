"""Sends the PDUs that a file or pipe holds as JSON: JSON Lines, indented objects, or an array."""

import pickle
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from msgspec.structs import replace

from ...components import Frame, Settings, Transport, World
from ...components.settings import to_string_list
from ...protocol import Pdu, encode
from ...protocol.bulk.state_json.parsing import try_encode_state_line
from ...protocol.bulk.version_conversion import drop_status
from ...protocol.wire import Unset
from ...protocol.wire.header import has_header_defaults
from ...systems import Sender
from ..clock import sleep_until
from ..json_stream import JsonSplitter, JsonText
from ..plugin_types import load_pdu_types

_BURST_S = 0.01  # how far sending may run ahead of its schedule, or catch up after falling behind
_PIPE_BYTES = 1 << 20

EncodedPdu = tuple[bytes, bool]  # a PDU, and whether its timestamp must be set when it is sent


def send_json(file: str, transport: Transport, settings: Settings, *, version: int | None, pace: float) -> None:
    """Send the PDUs of `file` ("-" is standard input) at no more than `pace` a second, in DIS `version` if given.

    Raises:
        ValueError: at the first invalid PDU. A regular file is validated to its end before anything is sent.
    """
    is_regular_file = file != "-" and Path(file).is_file()
    if not is_regular_file:  # a pipe may block for a long time before its next line
        settings = replace(settings, bundle=False)
    frame = Frame(World(settings), transport.stats, load_pdu_types(to_string_list(settings.plugin)))
    sender = Sender(transport)
    start_time = time.perf_counter()
    frame.timestamp_origin_s = time.time()

    batches = _read_batches(file, _JsonEncoder(frame, version))
    if is_regular_file:
        batches = _buffer_on_disk(batches, file)
    interval_s = 1 / pace
    next_send_time = start_time
    for batch in batches:
        for pdu, needs_timestamp in batch:
            if transport.is_live:
                now = time.perf_counter()
                if next_send_time < now - _BURST_S:
                    next_send_time = now - _BURST_S
                elif next_send_time > now + _BURST_S:
                    sender.process(frame)
                    sleep_until(next_send_time)
                next_send_time += interval_s
            if needs_timestamp:
                frame.now = time.perf_counter() - start_time
                frame.utc = time.time()
                pdu = pdu[:4] + frame.timestamp.to_bytes(4) + pdu[8:]
            frame.outbox.append(pdu)
        if not settings.bundle:
            sender.process(frame)
    sender.process(frame)


class _JsonEncoder:
    """Encodes JSON objects as PDUs with the header defaults of `frame`, converted to `version` if that is given."""

    def __init__(self, frame: Frame, version: int | None) -> None:
        self._frame = frame
        self._version = version
        self._try_decode = frame.pdu_types.typed_json_decoder.try_decode

    def encode_object(self, entry: JsonText) -> EncodedPdu:
        """Encode an object in any accepted form. A ValueError names its line."""
        text = entry.text.decode()
        try:
            return self._encode_pdu(self._frame.pdu_types.from_json(text))
        except ValueError as error:
            item = "" if entry.item_number is None else f", item {entry.item_number}"
            raise ValueError(f"line {entry.line_number}{item}: {error}") from None

    def try_encode_line(self, line: bytes) -> EncodedPdu | None:
        """Encode a valid line in the form that `dump` prints. Return None for any other."""
        encoded_state = try_encode_state_line(line)
        if encoded_state and self._version in (None, encoded_state[0]):
            return encoded_state, False
        pdu = self._try_decode(line)
        try:
            return None if pdu is None else self._encode_pdu(pdu)
        except ValueError:
            return None

    def _encode_pdu(self, pdu: Pdu) -> EncodedPdu:
        version = self._version
        if version and version != pdu.version:
            drop_status(pdu, version)
        if has_header_defaults(pdu):
            return self._frame.encode_pdu(pdu, version), type(pdu.timestamp) is Unset
        return encode(pdu, version), False


def _buffer_on_disk(batches: Iterable[list[EncodedPdu]], file: str) -> Iterator[list[EncodedPdu]]:
    """Yield `batches` only after all have been read. They are spooled to disk, as `file` may be larger than memory."""
    with TemporaryFile() as spool:
        batch_count = 0
        for batch in batches:
            spool.write(pickle.dumps(batch))
            batch_count += 1
        if not batch_count:
            raise ValueError(f"{file} holds no PDUs")
        spool.seek(0)
        for _ in range(batch_count):
            yield pickle.load(spool)


def _enlarge_pipe(descriptor: int) -> None:
    """On Linux, let a pipe hold more lines, so that its writer and reader alternate less often."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # raised for a file, or at the user's limit
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _read_batches(file: str, encoder: _JsonEncoder) -> Iterator[list[EncodedPdu]]:
    """Yield the PDUs of `file`, in batches that end before any blocking read. A ValueError names the file and line."""
    is_standard_input = file == "-"
    name = "standard input" if is_standard_input else file
    with open(0 if is_standard_input else file, "rb", closefd=not is_standard_input) as stream:
        _enlarge_pipe(stream.fileno())
        try:
            splitter = JsonSplitter(stream)
            for entry in splitter:
                yield [encoder.encode_object(entry), *splitter.convert_buffered_lines(encoder.try_encode_line)]
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not UTF-8 text; save it so, or turn a capture to JSON with dump") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
