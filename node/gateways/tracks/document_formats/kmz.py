"""KMZ, which is a ZIP archive of KML. Any other ZIP archive is refused here, by what it contains."""

import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import IO

from .....components.input_limits import FileLimits, check_expansion
from .....systems.gateways.tracks import TrackReports
from ..decoding import TRACK_FILE_LIMITS, DecodeContext, DocumentFormat, get_seekable_source
from .kml import read_kml_documents
from .xml_elements import MAX_XML_BYTES

_SPREADSHEET_MEMBERS = ("xl/workbook.xml", "content.xml")  # of Excel and OpenDocument


def _read_kmz(stream: BufferedReader, context: DecodeContext) -> Iterator[TrackReports]:
    try:
        with zipfile.ZipFile(get_seekable_source(stream, context)) as archive:
            yield from read_kml_documents(_open_kml_members(archive), context)
    # RuntimeError is for an encrypted member, or an unsupported compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is a ZIP archive that cannot be read: {error!s:.200}") from None


def _open_kml_members(archive: zipfile.ZipFile) -> Iterator[IO[bytes]]:
    """Yield a stream of each KML file, since the main one may only link to the others."""
    names = archive.namelist()
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(".kml") and not member.filename.startswith("__MACOSX/")
    ]
    if any(name in _SPREADSHEET_MEMBERS for name in names):
        raise ValueError("it is a spreadsheet, which is not supported; save it as CSV UTF-8")
    if not members:
        raise ValueError(f"it is a ZIP archive with no KML file; extract the track file from among {names!r:.100}")
    expanded_bytes = sum(member.file_size for member in members)  # `zipfile` reads no more than the declared size
    if expanded_bytes > MAX_XML_BYTES:
        raise ValueError(f"its KML is larger than the limit of {MAX_XML_BYTES // 1_000_000:,} MB")
    check_expansion(sum(member.compress_size for member in members), expanded_bytes)
    for member in members:
        with archive.open(member) as stream:
            yield stream


KMZ = DocumentFormat(
    "KMZ",
    lambda head: head.startswith(b"PK\x03\x04"),
    _read_kmz,
    FileLimits.without_line_limits(TRACK_FILE_LIMITS.max_bytes),
)
