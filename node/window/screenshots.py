"""Saves the window's image as a PNG file, without delaying the node."""

import logging
import struct
import threading
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import numpy as np
import pygame
from pygame import Surface

log = logging.getLogger("disworld")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BIT_DEPTH = 8
_COLOUR_TYPE_RGB = 2


def save_screenshot(surface: Surface, on_done: Callable[[str], object]) -> None:
    """Write `surface` to a new file in the working directory, in a thread that then calls `on_done` with a message."""
    pixels = pygame.image.tobytes(surface, "RGB")
    size = surface.get_size()
    stem = f"disworld-{datetime.now(UTC):%Y%m%d-%H%M%S}"

    def write_file() -> None:
        try:
            path = _write_new_file(stem, _encode_png(pixels, *size))
        except OSError as error:
            message = f"The screenshot {error.filename or stem} was not saved: {error.strerror}"
            log.error("%s", message)
        else:
            message = f"Saved {path}"
            log.info("saved %s", path.absolute())
        on_done(message)

    threading.Thread(target=write_file, name="screenshot").start()


def _write_new_file(stem: str, content: bytes) -> Path:
    """Write `content` to `stem`.png, or to `stem`-2.png and so on if that exists, and return the path."""
    path = Path(f"{stem}.png")
    for number in count(2):
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            path = Path(f"{stem}-{number}.png")
        else:
            break
    return path


def _encode_png(pixels: bytes, width: int, height: int) -> bytes:
    """Encode RGB `pixels` with zlib. `pygame.image.save` would hold the GIL, and so the node, for up to 0.7 s."""
    rows = np.frombuffer(pixels, np.uint8).reshape(height, 3 * width)
    scanlines = np.pad(rows, ((0, 0), (1, 0)))  # each begins with its filter type, which is 0 for none
    chunks = (
        b"IHDR" + struct.pack(">IIBBxxx", width, height, _BIT_DEPTH, _COLOUR_TYPE_RGB),
        b"IDAT" + zlib.compress(scanlines.data),
        b"IEND",
    )
    return _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
