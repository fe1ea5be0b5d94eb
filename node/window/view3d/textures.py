"""Procedural tileable textures of farmland, sea and clouds, generated from fixed seeds."""

import random
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pygame
from pygame import Rect, Surface

from ....protocol.arrays import Array, Floats
from ..drawing.pixels import wrap_pixels
from ..drawing.theme import BLACK, blend_colours

MIP_LEVELS = 12
TEXTURE_SIZE = 1 << MIP_LEVELS - 1
LAND_TEXTURE, SEA_TEXTURE, CLOUD_TEXTURE = range(3)
FIRST_CLOUD_LEVEL = 1  # the clouds are never near enough to need mip level 0
GRAIN_SIZE_BITS = 10
GRAIN_SIZE = 1 << GRAIN_SIZE_BITS
GRAIN_LEVELS = 8
SEA_COLOUR = (34, 78, 112)
SKY_COLOUR = (62, 122, 204)
_CROP_COLOURS = (
    *((92, 128, 66), (104, 138, 70), (82, 118, 62), (116, 144, 78), (98, 132, 72), (110, 136, 68)),
    *((168, 158, 98), (146, 146, 86), (134, 116, 84), (182, 168, 112)),
)
_WOOD = (58, 92, 58)
_MAX_WOOD_SIZE = 90  # texels
_HEDGE = (72, 104, 60)
_ROAD = (168, 164, 152)
_TREE_GREEN_THRESHOLD = 99  # hedges and woods have a lower green value than this, and crops a higher one


class MipMap(NamedTuple):
    """All mip levels of a tile in one array, row by row, and the index at which each level starts."""

    texels: Array
    level_starts: Array


@cache
def build_atlas() -> MipMap:
    """Return the packed pixels of the farmland, the sea and the clouds. `level_starts` has a row for each."""
    sizes = [TEXTURE_SIZE >> level for level in range(MIP_LEVELS)]
    starts = np.cumsum([0, *np.square(sizes * 3)], dtype=np.int32)
    texels = np.zeros(starts[-1], np.uint32)
    atlas = MipMap(texels, starts[:-1].reshape(3, MIP_LEVELS))

    def get_levels(texture_index: int) -> list[Surface]:
        """Return surfaces that share the atlas's memory, because copying it would take longer than painting it."""
        return [
            wrap_pixels(texels[start : start + size * size].reshape(size, size))
            for start, size in zip(atlas.level_starts[texture_index], sizes, strict=True)
        ]

    for texture_index, paint, first_level in (
        (LAND_TEXTURE, _paint_farmland, 0),
        (SEA_TEXTURE, _paint_sea, 0),
        (CLOUD_TEXTURE, _paint_clouds, FIRST_CLOUD_LEVEL),
    ):
        levels = get_levels(texture_index)[first_level:]
        paint(levels[0])
        for larger, smaller in pairwise(levels):
            pygame.transform.smoothscale(larger, smaller.get_size(), smaller)
    return atlas


@cache
def build_grain() -> MipMap:
    """Return the fine detail of the ground: noise from -2.5 to 2.5, which fades to 0 in the last mip levels."""
    # Octaves of white noise, each interpolated to twice its size, cost a fraction of a Fourier transform of this size.
    rng = np.random.default_rng(9)
    levels = [np.zeros((GRAIN_SIZE >> GRAIN_LEVELS - 1,) * 2, np.float32)]
    while len(levels) < GRAIN_LEVELS:
        enlarged = _upsample_rows(_upsample_rows(levels[-1].T).T)
        levels.append(enlarged + (rng.random(enlarged.shape, np.float32) - 0.5) * np.float32(1.7))
    levels.reverse()
    texels = np.concatenate([level.ravel() for level in levels]).clip(-2.5, 2.5)
    return MipMap(texels, np.cumsum([0, *(level.size for level in levels[:-1])], dtype=np.int32))


@cache
def find_tree_texels() -> Floats:
    """Return tree positions in texels, with shape (2, n), sampled from the farmland's hedges and woods."""
    texels = np.random.default_rng(4).integers(0, TEXTURE_SIZE, (2, 110_000))
    colours = build_atlas().texels[texels[1] * TEXTURE_SIZE + texels[0]]
    return np.asarray(texels[:, (colours >> 8 & 255) < _TREE_GREEN_THRESHOLD] + 0.5)


def _upsample_rows(tile: Array) -> Array:
    """Return `tile` with twice as many rows, interpolated linearly and wrapped at its edges."""
    doubled = np.empty((2 * len(tile), tile.shape[1]), np.float32)
    doubled[::2] = 0.75 * tile + 0.25 * np.roll(tile, 1, axis=0)
    doubled[1::2] = 0.75 * tile + 0.25 * np.roll(tile, -1, axis=0)
    return doubled


def _generate_noise(size: int, roughness: float, seed: int, frequency_offset: float) -> Floats:
    """Return tileable noise with a mean of 0 and a standard deviation of 1."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)) * size
    spectrum = (
        np.fft.rfft2(np.random.default_rng(seed).normal(size=(size, size)))
        / (frequency + frequency_offset) ** roughness
    )
    noise = np.fft.irfft2(spectrum)
    return np.asarray((noise - noise.mean()) / noise.std())


def _to_surface(rgb: Floats) -> Surface:
    """Return an opaque surface of `rgb`, in the atlas's pixel format."""
    bgra = np.full((*rgb.shape[:2], 4), 255, np.uint8)
    bgra[..., 2::-1] = rgb.clip(0, 255)
    return wrap_pixels(bgra)


def _fill_with_tile(surface: Surface, tile: Floats, blend_mode: int = 0) -> None:
    """Cover `surface` with copies of the RGB `tile`."""
    image = _to_surface(tile)
    for x, y in product(range(0, surface.get_width(), len(tile)), repeat=2):
        surface.blit(image, (x, y), special_flags=blend_mode)


def _paint_farmland(land: Surface) -> None:
    layout_rng = random.Random(7)
    foliage_rng = np.random.default_rng(7)
    foliage_shape = (_MAX_WOOD_SIZE, _MAX_WOOD_SIZE, 1)
    shade = foliage_rng.random(foliage_shape) / 2 * (foliage_rng.random(foliage_shape) < 0.25)
    tints = np.where(foliage_rng.random(foliage_shape) < 0.5, _CROP_COLOURS[0], (30, 58, 40))
    foliage = _to_surface(_WOOD + (tints - _WOOD) * shade)

    def divide(plot: Rect) -> None:
        if max(plot.size) > layout_rng.uniform(45, 150):
            first = plot.copy()
            second = plot.copy()
            fraction = layout_rng.uniform(0.33, 0.67)
            axis = int(plot.height > plot.width)
            cut = int(plot.size[axis] * fraction)
            first[2 + axis] = cut
            second[axis] = plot[axis] + cut
            second[2 + axis] = plot.size[axis] - cut
            divide(first)
            divide(second)
        elif layout_rng.random() < 0.12 and max(plot.size) < _MAX_WOOD_SIZE:
            land.blit(foliage, plot, ((0, 0), plot.size))
        else:
            crop = blend_colours(layout_rng.choice(_CROP_COLOURS), _CROP_COLOURS[0], layout_rng.uniform(0, 0.4))
            land.fill(crop, plot)
            if layout_rng.random() < 0.4:  # furrows
                furrow = blend_colours(crop, BLACK, 0.06)
                for x in range(plot.left, plot.right, 4):
                    land.fill(furrow, (x, plot.top, 2, plot.height))
            pygame.draw.rect(land, _HEDGE, plot, 1)

    for x, y in np.ndindex(4, 4):
        section = Rect(x * TEXTURE_SIZE // 4, y * TEXTURE_SIZE // 4, TEXTURE_SIZE // 4, TEXTURE_SIZE // 4)
        divide(section)
        pygame.draw.rect(land, _ROAD, section, 1)
    # The noise makes motion visible even over a single field.
    _fill_with_tile(land, 238 + 4.5 * _generate_noise(256, 0.7, 3, 4)[..., None].repeat(3, 2), pygame.BLEND_RGB_MULT)


def _paint_sea(sea: Surface) -> None:
    swell = _generate_noise(512, 1.0, 5, 3)[..., None]
    _fill_with_tile(sea, swell * (2.5, 4.5, 5.5) + SEA_COLOUR)


def _paint_clouds(sky: Surface) -> None:
    density = _generate_noise(512, 2.1, 11, 4)[..., None]
    cover = np.clip((density - 0.45) / 1.9, 0, 1)
    blue = np.array(SKY_COLOUR)
    white = np.array([236, 240, 248])
    pygame.transform.smoothscale(
        _to_surface(blue + (white - blue) * cover * cover * (3 - 2 * cover)), sky.get_size(), sky
    )
