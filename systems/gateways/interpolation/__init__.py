"""The World Modeler, which interpolates coarse position reports into smooth motion on the terrain."""

from .modeler import Modeler
from .poses import AltitudeMode
from .segments import Fixes

__all__ = ["AltitudeMode", "Fixes", "Modeler"]
