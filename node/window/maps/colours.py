"""The colours of what is drawn faintly over the base map."""

from ..basemap.earth_image import LAND
from ..drawing import theme


def fade_colour(colour: theme.Colour, opacity: float) -> theme.Colour:
    """Return `colour` as it looks with `opacity` over land, the lighter background, so that it also shows on sea.

    pygame's antialiased lines have no opacity of their own.
    """
    return theme.blend_colours(LAND, colour, opacity)
