"""Splits a TAK server's stream, which is a series of XML documents, into messages."""

import re

MAX_MESSAGE_BYTES = 65_536

_EVENT_END = re.compile(rb"</event\s{0,16}>")
_MAX_EVENT_END_BYTES = len(b"</event>") + 16
_EVENT_START = re.compile(rb"<event\s")
# What may precede an event. A DTD stays with its event, so that the parser refuses both.
_PROLOG = re.compile(rb"[\s\0]*+(?:\xef\xbb\xbf)?(?:<\?xml[^>]*+>)?\s*+(?:\Z|<!)")


class StreamSplitter:
    """Splits one connection's bytes. It buffers at most about `MAX_MESSAGE_BYTES`."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._is_discarding = False  # the rest of a message that is too long

    def split_messages(self, data: bytes) -> list[bytes]:
        """Return the messages that `data` completes. Garbage and a truncated long message are each a message too."""
        search_start = max(len(self._buffer) - _MAX_EVENT_END_BYTES, 0)
        self._buffer += data
        ends = [match.end() for match in _EVENT_END.finditer(self._buffer, search_start)]
        messages = []
        start = 0
        for end in ends:
            messages += self._separate_garbage(bytes(self._buffer[start:end]))
            start = end
        del self._buffer[:start]
        if len(self._buffer) > MAX_MESSAGE_BYTES:
            if not self._is_discarding:
                messages.append(bytes(self._buffer))
            self._is_discarding = True
            del self._buffer[:-_MAX_EVENT_END_BYTES]
        return messages

    def _separate_garbage(self, text: bytes) -> list[bytes]:
        """Return the event with which `text` ends, after whatever unterminated input precedes it."""
        was_discarding = self._is_discarding
        self._is_discarding = False
        starts = [match.start() for match in _EVENT_START.finditer(text)]
        if was_discarding:
            return [text[start:] for start in starts[-1:]]
        if not starts or (len(starts) == 1 and _PROLOG.match(text, 0, starts[0])):
            return [text]
        return [text[: starts[-1]], text[starts[-1] :]]
