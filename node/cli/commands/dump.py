"""`disworld dump`: the PDUs of a file as JSON Lines."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from ....components import Stats
from ....protocol.bulk.datagrams import MAX_DATAGRAM_SIZE, Datagrams
from ....protocol.capture import read_batches
from ....protocol.capture.logs.opendis_binary import is_single_datagram
from ...plugin_types import load_pdu_types
from ..allocator import raise_malloc_thresholds
from ..command_wrapper import wrap_command
from ..console.lines import format_json_lines
from ..console.progress import show_file_progress
from ..filters import FileFilterOptions
from ..messages import log
from ..options import PluginOption, make_flag
from ..streams import OutputClosedError

_DATAGRAMS_PER_WRITE = 512  # their text stays in the CPU cache, and needs no new pages of memory
_MAX_VERSION_BYTE = 8  # a PDU starts with its DIS version; no pcap, pcapng or text starts with so low a byte


@wrap_command(prints_only=True)
def dump_pdus(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A capture (pcap, pcapng, open-dis or KDIS log), or one datagram's bytes.")
    ],
    filters: FileFilterOptions,
    times: Annotated[bool, make_flag("--times", "Wrap each PDU with its packet's number, time and addresses.")] = False,
    plugin: PluginOption = None,
) -> None:
    """Print the PDUs of a file as JSON Lines."""
    pdu_types = load_pdu_types(plugin)
    stats = Stats()
    sieve = filters.build_sieve(pdu_types)
    datagram = _read_raw_datagram(file)
    raise_malloc_thresholds()
    with suppress(OutputClosedError), show_file_progress(file, "reading", enabled=not sys.stdout.isatty()) as progress:
        batches = [Datagrams.from_payloads([datagram])] if datagram else read_batches(file, progress=progress)
        for batch in _split_batches(map(sieve, batches)):
            lines, errors = format_json_lines(batch, pdu_types, with_metadata=times)
            for packet_number, error in errors:
                stats.count_rejected(error.reason, f"{file}: datagram {packet_number or 1}: {error}")
            sys.stdout.buffer.write(lines)
    if stats.rejected:
        log.error("%s: bad PDUs left out: %d", file, sum(stats.rejected.values()))
        raise Exit(1)


def _split_batches(batches: Iterable[Datagrams]) -> Iterator[Datagrams]:
    for batch in batches:
        for start in range(0, batch.size, _DATAGRAMS_PER_WRITE):
            yield batch.select(slice(start, start + _DATAGRAMS_PER_WRITE))


def _read_raw_datagram(file: Path) -> bytes | None:
    """Return the content of `file` if it is a single datagram, and otherwise None."""
    if not file.is_file() or file.stat().st_size > MAX_DATAGRAM_SIZE:
        return None
    content = file.read_bytes()
    if content and content[0] <= _MAX_VERSION_BYTE and is_single_datagram(content):
        return content
    return None
