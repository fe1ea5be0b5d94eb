"""The type of the function that gives the height of the ground, which a terrain implements."""

from collections.abc import Callable
from typing import TypeAlias

from ...protocol.arrays import Floats

Ground: TypeAlias = Callable[[Floats, Floats], Floats]
"""Maps arrays of latitude and longitude in degrees to heights of the ground or sea, in metres above the ellipsoid."""
