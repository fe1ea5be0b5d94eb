"""Streams the elements of an XML document in bounded memory, with no DTD entities and no network access."""

import re
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from .....components.extras import build_missing_extra_error
from .....components.input_limits import MAX_NESTING_DEPTH, FileLimits

MAX_XML_BYTES = 1_000_000_000
XML_LIMITS = FileLimits.without_line_limits(MAX_XML_BYTES)

_CHUNK_BYTES = 1 << 16
_PROLOG = rb"(?:\s++|<\?.*?\?>|<!--.*?-->)*+"
_ROOT_PATTERN = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?" + _PROLOG + rb"<(?:(?i:!DOCTYPE)\s++)?(?:[\w.-]++:)?([A-Za-z][\w.-]{0,60})",
    re.DOTALL,
)


class MalformedXmlError(ValueError):
    """The document is not well-formed at `line_number`."""

    def __init__(self, line_number: int, problem: str) -> None:
        super().__init__(f"line {line_number}: {problem}")
        self.line_number = line_number
        self.problem = problem


class XmlElement(NamedTuple):
    """An element without its children. Names have no namespace, since writers disagree on it."""

    name: str
    parent_name: str
    depth: int  # 0 for the root
    text: str
    attributes: Mapping[str, str]  # valid until the next element is read
    line_number: int


def get_root_name(head: bytes) -> str:
    """Return the name of the root element of the document that starts with `head`, or "" if it is not XML."""
    match = _ROOT_PATTERN.match(head.replace(b"\0", b""))  # ASCII text in UTF-16 has a NUL in each character
    return match[1].decode() if match else ""


def iter_xml_elements(stream: IO[bytes]) -> Iterator[XmlElement]:
    """Yield each element of `stream` at its end tag, and so children before their parent.

    Raises:
        ImportError: if lxml is not installed.
        MalformedXmlError: if the document is not well-formed.
        ValueError: if it declares entities, is nested too deeply, or has too long a text.
    """
    try:
        from lxml import etree  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError as error:
        raise build_missing_extra_error("reading GPX or KML", "tracks") from error

    parser = etree.XMLPullParser(("start", "end"), resolve_entities=False, remove_comments=True, remove_pis=True)
    names = [""]
    try:
        for event, element in _iter_events(parser, stream):
            if event == "start":
                _check_element(element, depth=len(names) - 1)
                names.append(element.tag.rpartition("}")[2].rpartition(":")[2])
                continue
            name = names.pop()
            text = (element.text or "").strip()
            yield XmlElement(name, names[-1], len(names) - 1, text, element.attrib, element.sourceline)
            element.clear()
            previous = element.getprevious()  # the parser may still refer to `element` itself
            if previous is not None:
                element.getparent().remove(previous)
    except etree.XMLSyntaxError as error:
        if re.search("XML_PARSE_HUGE|huge text", error.msg):  # libxml2's advice is for programmers
            raise ValueError(f"line {error.lineno}: a text or attribute is larger than the limit of 10 MB") from None
        raise MalformedXmlError(error.lineno, f"the XML is malformed or truncated: {error.msg:.200}") from None


def _iter_events(parser: Any, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Yield the events of `parser`. Unlike `iterparse`, this yields all those that precede a syntax error."""
    chunk = stream.read(_CHUNK_BYTES)
    if chunk.lstrip().startswith(b"<?xml"):  # some exporters write whitespace before the declaration
        chunk = chunk.lstrip()
    try:
        while chunk:
            parser.feed(chunk)
            yield from parser.read_events()
            chunk = stream.read(_CHUNK_BYTES)
        parser.close()
    except SyntaxError:
        yield from parser.read_events()
        raise
    yield from parser.read_events()


def _check_element(element: Any, depth: int) -> None:
    if depth >= MAX_NESTING_DEPTH:
        raise ValueError(f"line {element.sourceline}: the XML is nested too deeply; the limit is {MAX_NESTING_DEPTH}")
    if depth == 0:
        dtd = element.getroottree().docinfo.internalDTD
        if dtd is not None and dtd.entities():
            raise ValueError("its DOCTYPE declares XML entities, which are not allowed")
