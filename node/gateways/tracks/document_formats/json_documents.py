"""JSON that is not flat JSON Lines: one document, several in sequence, or a list of objects."""

import json
import re
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, islice
from typing import Any

import msgspec

from .....components.input_limits import MAX_NESTING_DEPTH, FileLimits, is_json_list
from ....json_stream import JsonSplitter, compute_bracket_depths
from ..decoding import DecodeContext, DocumentFormat, FormatOptions, Records
from .adsb_json import convert_adsb_document
from .geojson import GeoJsonConverter, is_geojson
from .nested_json import iter_nested_records
from .roles import RoleFinder

_MAX_DOCUMENT_BYTES = 250_000_000  # decoded in memory, where it takes about eight times as much
_MAX_BRACKET_COUNT = 20_000_000
_BATCH_RECORDS = 4000
_VALUE_START_PATTERN = re.compile(r"[^\s\x1e,]")  # RFC 8142 starts each text with a record separator
_COMMENTED_DOCUMENT_PATTERN = re.compile(r"(?:(?://|#|```).*+\s*+)++\{[ \t\r]*+\n")
_DECODER = json.JSONDecoder()


class _RecordExtractor:
    def __init__(self, context: DecodeContext) -> None:
        self._role_finder = RoleFinder(context.options)
        self._geojson_converter = GeoJsonConverter(self._role_finder, context.default_id)

    def iter_records(self, document: Any) -> Iterator[dict[str, Any]]:
        """Yield the flat records of a top-level object, or of an item of a top-level list."""
        if not isinstance(document, dict):
            raise ValueError(f"expected a JSON object, but found {document!r:.50}")
        try:
            if is_geojson(document):
                yield from self._geojson_converter.iter_records(document)
            else:
                yield from convert_adsb_document(document) or iter_nested_records(document, self._role_finder)
        except msgspec.ValidationError as error:
            raise ValueError(f"the JSON is malformed for its source: {error}") from None


def _is_json_document(head: bytes) -> bool:
    """Return whether `head` starts with a JSON object, and is not JSON Lines with a flat row on each line."""
    text = head.decode("utf-8-sig", "replace").lstrip(" \t\r\n\x1e")
    if not text.startswith("{"):
        return _COMMENTED_DOCUMENT_PATTERN.match(text) is not None  # so that the error is reported at the comment
    first_line, _, other_lines = text.partition("\n")
    try:
        document, end = _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        is_truncated_row = error.pos <= len(first_line) + 1 and other_lines.startswith("{")
        return not is_truncated_row
    except (RecursionError, ValueError):
        return True
    if end != len(first_line.rstrip()) or not other_lines.strip():
        return True
    return _has_nested_position(document)


def _has_nested_position(document: dict[str, Any]) -> bool:
    role_finder = RoleFinder(FormatOptions())
    if "lat" in role_finder.find_keys(document):
        return False
    try:
        if is_geojson(document) or convert_adsb_document(document):
            return True
        return any("lat" in role_finder.find_keys(record) for record in iter_nested_records(document, role_finder))
    except (RecursionError, ValueError):
        return True  # the reader reports it


def _iter_documents(stream: BufferedReader) -> Iterator[Any]:
    """Yield each top-level value. There are several if a script has appended snapshots to the file."""
    content = stream.read()
    depths = compute_bracket_depths(content)
    if depths.max(initial=0) > MAX_NESTING_DEPTH:
        raise ValueError(f"the JSON is nested too deeply; the limit is {MAX_NESTING_DEPTH}")
    if len(depths) > _MAX_BRACKET_COUNT:
        raise ValueError(f"the JSON has more than the limit of {_MAX_BRACKET_COUNT:,} brackets")
    text = content.decode("utf-8-sig")
    del content, depths
    end = 0
    while next_value := _VALUE_START_PATTERN.search(text, end):
        try:
            document, end = _DECODER.raw_decode(text, next_value.start())
        except json.JSONDecodeError as error:
            raise ValueError(_describe_syntax_error(error, error.lineno)) from None
        yield document


def _iter_list_items(stream: BufferedReader) -> Iterator[Any]:
    for entry in JsonSplitter(stream):
        try:
            yield _DECODER.decode(entry.text.decode())
        except json.JSONDecodeError as error:
            raise ValueError(_describe_syntax_error(error, entry.line_number + error.lineno - 1)) from None
        except RecursionError:
            raise ValueError(f"line {entry.line_number}: the JSON is nested too deeply") from None


def _describe_syntax_error(error: json.JSONDecodeError, line_number: int) -> str:
    return f"line {line_number}: not valid JSON: {error.msg}"


def _convert_documents(documents: Iterable[Any], context: DecodeContext) -> Iterator[Records]:
    """Yield the records of `documents` in batches, numbered from 1."""
    records = chain.from_iterable(map(_RecordExtractor(context).iter_records, documents))
    first_number = 1
    while batch := list(islice(records, _BATCH_RECORDS)):
        yield Records(batch, range(first_number, first_number + len(batch)))
        first_number += len(batch)


JSON_LIST = DocumentFormat(
    "JSON",
    is_json_list,
    lambda stream, context: _convert_documents(_iter_list_items(stream), context),
    row_noun="record",
)
JSON_DOCUMENT = DocumentFormat(
    "JSON",
    _is_json_document,
    lambda stream, context: _convert_documents(_iter_documents(stream), context),
    FileLimits.without_line_limits(_MAX_DOCUMENT_BYTES),
    row_noun="record",
)
