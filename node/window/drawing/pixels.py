"""Images as arrays of uint32 pixels in the format 0xAARRGGBB."""

import numpy as np
import pygame
from numpy.typing import ArrayLike
from pygame import Surface

from ....protocol.arrays import Array


def pack_argb(colours: ArrayLike, alpha: ArrayLike = 255) -> Array:
    """Return the pixels of RGB `colours`, in shape (3, ...), and `alpha`. Both run from 0 to 255, and are truncated."""
    red, green, blue = np.asarray(colours).astype(np.uint32)
    return np.asarray(np.asarray(alpha).astype(np.uint32) << 24 | red << 16 | green << 8 | blue, np.uint32)


def wrap_pixels(pixels: Array) -> Surface:
    """Return a surface that shares the memory of `pixels`: rows of packed ARGB values, or of BGRA bytes."""
    return pygame.image.frombuffer(pixels.data, pixels.shape[1::-1], "BGRA")
