"""The output of `cut` or `merge`, whose name chooses its format."""

import gzip
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from ...protocol.capture.containers import CaptureInterface
from ...protocol.capture.packet_encoder import PacketEncoder, PcapEncoder, PcapngEncoder
from ..output_files import is_special_file, open_atomic_output

_GZIP_LEVEL = 6  # as the gzip program; Python's default of 9 is much slower


@contextmanager
def open_output_capture(path: Path, *, overwrite: bool) -> Iterator[BinaryIO | BufferedIOBase]:
    """Yield the file of `open_atomic_output`, compressed if `path` ends in .gz."""
    with ExitStack() as stack:
        file = stack.enter_context(open_atomic_output(path, overwrite=overwrite))
        if _is_compressed(path):
            yield stack.enter_context(gzip.GzipFile(path.name, "wb", _GZIP_LEVEL, file))
        else:
            yield file


def can_truncate_output(path: Path) -> bool:
    """Return whether what is written to the file of `open_output_capture` can be discarded again."""
    return not (is_special_file(path) or _is_compressed(path))


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def create_encoder(path: Path, interfaces: Collection[CaptureInterface]) -> PacketEncoder:
    """Return the pcap encoder if `path` ends in .pcap or .pcap.gz, and otherwise the pcapng encoder."""
    if path.name.lower().removesuffix(".gz").endswith(".pcap"):
        return PcapEncoder(interfaces)
    return PcapngEncoder(interfaces)
