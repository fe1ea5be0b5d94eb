"""Detects a capture's format by its content. Other loggers' files are converted to pcapng as they are read."""

from collections.abc import Iterator
from itertools import chain

from ..bulk.datagrams import Datagrams, build_metadata
from .containers import CaptureError, CorruptCaptureError, is_packet_capture
from .dis_detection import DEFAULT_DIS_PORT
from .logs import kdis, opendis_binary, opendis_text
from .logs.records import LogFormat, LogRecord, Warn
from .writer import build_file_header, build_packet_blocks

_LOG_FORMATS = (opendis_binary.FORMAT, opendis_text.FORMAT, kdis.FORMAT)
_PLACEHOLDER_ADDRESS = ("127.0.0.1", DEFAULT_DIS_PORT)  # no log records addresses
_BATCH_BYTES = 2 << 20
_PACKET_OVERHEAD_BYTES = 100


def convert_to_packet_capture(chunks: Iterator[bytes], warn: Warn) -> Iterator[bytes]:
    """Yield the `chunks` of a pcap or pcapng file unchanged, and those of a log as pcapng.

    `warn` is called with a message for each kind of damage that a log's parser skips.

    Raises:
        CaptureError: The file is empty, or in no known format.
        CorruptCaptureError: The rest of a log cannot be read.
        EOFError: A log is truncated.
    """
    head = next(chunks, b"")
    if not head:
        raise CaptureError("the file is empty")
    chunks = chain([head], chunks)
    if is_packet_capture(head):
        yield from chunks
        return
    for log_format in _LOG_FORMATS:
        if log_format.detect(head):
            yield from _convert_log(log_format, chunks, warn)
            return
    log_names = ", ".join(log_format.name for log_format in _LOG_FORMATS)
    raise CaptureError(
        f"not a pcap, pcapng or log file; the formats that are read, plain or gzipped, are pcap, pcapng, {log_names}"
    )


def _convert_log(log_format: LogFormat, chunks: Iterator[bytes], warn: Warn) -> Iterator[bytes]:
    """Yield a log as pcapng. An error in reading or parsing is raised after all the records before it."""
    errors: list[Exception] = []

    def read_until_error() -> Iterator[bytes]:
        try:
            yield from chunks
        except Exception as error:  # the parser must finish the data that it has buffered
            errors.append(error)

    yield build_file_header()
    records: list[LogRecord] = []
    batch_size = 0
    try:
        for record in log_format.read_records(read_until_error(), warn):
            records.append(record)
            batch_size += len(record[1]) + _PACKET_OVERHEAD_BYTES
            if batch_size >= _BATCH_BYTES:
                yield _build_blocks(records)
                records.clear()
                batch_size = 0
    except (CorruptCaptureError, EOFError) as error:
        errors.append(error)
    if records:
        yield _build_blocks(records)
    if errors:
        raise errors[0]


def _build_blocks(records: list[LogRecord]) -> bytes:
    times, payloads = zip(*records, strict=True)
    metadata = build_metadata(_PLACEHOLDER_ADDRESS, _PLACEHOLDER_ADDRESS, len(records))
    return bytes(build_packet_blocks(Datagrams.from_payloads(payloads, times, metadata))[0])
