"""Recognises an earlier snapshot or stats file by its content."""

import json
import os
from pathlib import Path

# The keys that every version has written. A file may have more.
_SNAPSHOT_KEYS = frozenset(
    {"id", "exercise", "local", "marking", "type", "alt_type", "force", "appearance"}
    | {"location_ecef_m", "velocity_ecef_mps", "orientation_ecef_rad"}
    | {"lat_deg", "lon_deg", "alt_m", "heading_deg", "pitch_deg", "roll_deg"}
)
_STATS_KEYS = frozenset(
    {"datagrams_in", "bytes_in", "pdus_in", "datagrams_out", "bytes_out", "pdus_out", "send_errors"}
    | {"entities", "dropped", "frames", "overruns", "rejected", "ignored"}
)
_SAMPLE_BYTES = 1 << 18


def is_snapshot_file(path: Path) -> bool:
    """Return whether `path` is empty, or is a JSON list of entities. Only its start and end are read."""
    head, tail = _read_ends(path)
    if not (head.startswith("[") and tail.endswith("]")):
        return path.stat().st_size == 0
    items = head[1:].lstrip()
    return items == "]" or _parse_remainder(items, _SNAPSHOT_KEYS) is not None


def is_stats_file(path: Path) -> bool:
    """Return whether `path` is empty, or is one JSON object of counts."""
    head, _ = _read_ends(path)
    size = path.stat().st_size
    return size == 0 or (size <= _SAMPLE_BYTES and _parse_remainder(head, _STATS_KEYS) == "")


def _read_ends(path: Path) -> tuple[str, str]:
    """Return the first and the last `_SAMPLE_BYTES` of a file as text, without surrounding whitespace."""
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLE_BYTES))
        tail = file.read(_SAMPLE_BYTES)
    return head.decode("utf-8-sig", "replace").strip(), tail.decode("utf-8-sig", "replace").strip()


def _parse_remainder(text: str, required_keys: frozenset[str]) -> str | None:
    """Return what follows the JSON object at the start of `text`, or None if there is none with `required_keys`."""
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict) and required_keys <= value.keys():
        return text[end:]
    return None
