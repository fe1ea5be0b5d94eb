"""Writes a report as JSON."""

from typing import TextIO

import msgspec

from ..analysis.model import Report
from ..escaping import escape_json


def write_json(report: Report, out: TextIO) -> None:
    """Write `report` to `out` as one JSON object in ASCII, with each item of its lists on a line."""
    out.write(f'{{\n  "summary": {_encode_value(report.summary)}')
    for name, items in msgspec.structs.asdict(report).items():
        if isinstance(items, list):
            out.write(f',\n  "{name}": [')
            for index, item in enumerate(items):
                out.write(f"{',' if index else ''}\n    {_encode_value(item)}")
            out.write("\n  ]" if items else "]")
    out.write("\n}\n")


def _encode_value(value: object) -> str:
    return escape_json(msgspec.json.encode(value)).decode()
