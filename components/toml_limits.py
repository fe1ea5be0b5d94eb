"""Checks the structure of a TOML file before `tomllib`, whose time, memory and recursion are unbounded, parses it."""

import re
import string

import numpy as np

from .input_limits import MAX_NESTING_DEPTH

MAX_TOML_BYTES = 16_000_000

_MAX_KEY_PARTS = 32
_MAX_KEY_COUNT = 500_000
_MAX_STRING_COUNT = 1_000_000
_MAX_TOKEN_CHARS = 1000

# Each alternative also matches an unclosed string, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    rb'"""(?:[^"\\]++|\\.|"{1,2}+(?!"))*+"{0,5}'
    rb"|'''(?:[^']++|'{1,2}+(?!'))*+'{0,5}"
    rb'|"(?:[^"\\\n]++|\\.)*+"?'
    rb"|'[^'\n]*+'?"
    rb"|#[^\n]*+",
    re.DOTALL,
)
_TOKEN_CHARS = (string.ascii_letters + string.digits + "_-").encode()
_MASK_TOKENS = bytes.maketrans(_TOKEN_CHARS, b"x" * len(_TOKEN_CHARS))
_NOT_BRACKETS = bytes(code for code in range(256) if code not in b"[]{}")
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_KEY_OR_HEADER = re.compile(rb"=\.*+|\n\]\]?+\.*+\[\[?+(?=\n)")  # in reversed text, where each has a fixed start


def check_toml_limits(content: bytes) -> None:
    """Raise ValueError if `content` exceeds a limit on its structure. This takes linear time."""
    unquoted, string_count = _STRING_OR_COMMENT.subn(b"", content, _MAX_STRING_COUNT + 1)
    if string_count > _MAX_STRING_COUNT:
        raise ValueError(f"the file has more than the limit of {_MAX_STRING_COUNT:,} strings and comments")
    unquoted = unquoted.translate(_MASK_TOKENS)
    if b"x" * (_MAX_TOKEN_CHARS + 1) in unquoted:
        raise ValueError(f"a key or number is longer than the limit of {_MAX_TOKEN_CHARS:,} characters")
    punctuation = unquoted.translate(None, b"x \t\r")
    if b"." * _MAX_KEY_PARTS in punctuation:
        raise ValueError(f"a dotted key has more than the limit of {_MAX_KEY_PARTS} parts")
    depth_changes = np.frombuffer(punctuation.translate(_DEPTH_CHANGES, _NOT_BRACKETS), np.int8)
    # The depth changes by 1 at a time, so it exceeds the limit before int16 overflows.
    if depth_changes.cumsum(dtype=np.int16).max(initial=0) > MAX_NESTING_DEPTH:
        raise ValueError(f"brackets are nested deeper than the limit of {MAX_NESTING_DEPTH}")
    key_count = 0
    for match in _KEY_OR_HEADER.finditer(b"\n" + punctuation[::-1] + b"\n"):
        key_count += 1 + match[0].count(b".")
        if key_count > _MAX_KEY_COUNT:
            raise ValueError(f"the file has more than the limit of {_MAX_KEY_COUNT:,} keys")
