"""Names a file that is in none of the supported formats."""

import re

from .xml_elements import get_root_name

_DECOMPRESS = "decompress it first"
_EXTRACT = "extract the track file from it"
_CONVERT_TO_GPX = "convert it to GPX, for example with GPSBabel"
_CONVERT_TO_GEOJSON = "convert it to GeoJSON, for example with ogr2ogr"

# Each has a pattern for the first bytes, a description, and advice if there is any that works.
_SIGNATURES = (
    (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _DECOMPRESS),
    (rb"\xfd7zXZ\0", "compressed with xz", _DECOMPRESS),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _DECOMPRESS),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _EXTRACT),
    (rb".{257}ustar[\0 ]", "a tar archive", _EXTRACT),
    (rb"\xd0\xcf\x11\xe0", "an Office document", "if it is a spreadsheet, save it as CSV UTF-8"),
    (rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\n\r\r\n.{4}\x4d\x3c", "a packet capture", "see `replay`"),
    (rb"SQLite format 3\0.{52}GP", "a GeoPackage", _CONVERT_TO_GEOJSON),
    (rb"SQLite format 3\0", "an SQLite database", "export its table as CSV"),
    (rb"\0\0\x27\x0a", "a shapefile", _CONVERT_TO_GEOJSON),
    (rb"ARROW1\0", "an Arrow or Feather file", "save it as Parquet"),
    (rb"[\x0c\x0e].{7}\.FIT", "a Garmin FIT file", _CONVERT_TO_GPX),
    (rb"A\w{3}[^\n]{0,200}\n(?:H[^\n]{0,200}\n){0,30}?HFDTE", "an IGC flight log", _CONVERT_TO_GPX),
    (rb"(?:\xef\xbb\xbf)?FileType=text/acmi", "a Tacview recording", ""),
    (rb"\s*+\[\s*+[\[\]]", "a JSON list with no objects", "each position needs named keys, such as time, lat and lon"),
    (rb"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to download the file itself"),
    (rb"[*@][0-9A-Fa-f]{14,40};", "raw Mode S messages", "record the receiver's BaseStation output, on port 30003"),
)
_XML_DESCRIPTIONS = {
    "html": ("an HTML page", ""),
    "TrainingCenterDatabase": ("a Garmin TCX file", _CONVERT_TO_GPX),
}
# NUL is excluded, since UTF-16 text has it, and some GPS loggers pad their CSV cells with it.
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 32)])
_MIN_BINARY_CONTROL_FRACTION = 0.05  # random bytes have 0.1


def identify_unsupported_format(head: bytes) -> tuple[str, str] | None:
    """Return a description of the file that starts with `head`, and advice or "". Return None if it may be a table."""
    for pattern, description, advice in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return description, advice
    root_name = get_root_name(head)
    if root_name.lower() == "html":
        root_name = "html"
    if root_name and b"</" in head:  # the first header of a table can look like a tag, as in <TIME>,<LAT>
        return _XML_DESCRIPTIONS.get(root_name, (f"XML with the root element {root_name}", ""))
    control_count = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if control_count > _MIN_BINARY_CONTROL_FRACTION * len(head):
        return "binary data", ""
    return None
