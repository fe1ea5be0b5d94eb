"""The soldier's mesh: a few solids on each bone, in the bone's axes, which are x right, y forward and z up."""

from functools import cache, reduce
from operator import add

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import rotations
from ....systems.soldier.skeleton import ANKLE_M, FOREARM_M, MUZZLE_M, POINT_INDEX, SHANK_M, THIGH_M, UPPER_ARM_M
from ..view3d.meshes import FORCE_COLOUR_KEY, Mesh, Rgb, build_box, build_loft

_CLOTH = (126, 128, 92)
_WEBBING = (88, 94, 66)
_BOOT = (62, 52, 42)
_SKIN = (214, 170, 136)
_STEEL = (58, 60, 64)


def _build_column(colour: Rgb, *sections: tuple[float, float, float, float], sides: int = 6) -> Mesh:
    """Build a rounded solid along z, through `sections` of (z, half width, half depth, centre y)."""
    phase = 0.5 if sides == 8 else 0.0
    angles = (np.arange(sides) + phase) * (2 * np.pi / sides)
    return build_loft([[(w * np.cos(a), y + d * np.sin(a), z) for a in angles] for z, w, d, y in sections], colour)


def _build_bar(colour: Rgb, half_width_m: float, *sections: tuple[float, float, float]) -> Mesh:
    """Build a flat solid along y, through `sections` of (y, bottom, top)."""
    w = half_width_m
    return build_loft(
        [[(-w, y, bottom), (w, y, bottom), (w, y, top), (-w, y, top)] for y, bottom, top in sections], colour
    )


def _build_bone_meshes() -> dict[str, list[Mesh]]:
    _, muzzle_m, bore_m = MUZZLE_M
    limb_meshes = {
        "upper_leg": [_build_column(_CLOTH, (0.02, 0.09, 0.1, 0), (-THIGH_M, 0.068, 0.075, 0))],
        "lower_leg": [
            _build_column(_CLOTH, (0.025, 0.066, 0.072, 0), (-0.28, 0.056, 0.062, 0)),
            _build_column(_BOOT, (-0.28, 0.05, 0.056, 0), (-SHANK_M, 0.046, 0.054, 0)),
        ],
        "foot": [_build_bar(_BOOT, 0.047, (-0.06, -ANKLE_M, 0.01), (0.05, -ANKLE_M, 0.01), (0.19, -ANKLE_M, -0.04))],
        "upper_arm": [
            _build_column(_CLOTH, (0.045, 0.04, 0.045, 0), (0, 0.06, 0.065, 0), (-UPPER_ARM_M, 0.046, 0.05, 0))
        ],
        "lower_arm": [
            _build_column(_CLOTH, (0.02, 0.046, 0.05, 0), (0.055 - FOREARM_M, 0.034, 0.037, 0)),
            _build_column(
                _SKIN,
                (0.055 - FOREARM_M, 0.027, 0.03, 0),
                (-FOREARM_M, 0.038, 0.042, 0),
                (-0.035 - FOREARM_M, 0.024, 0.028, 0),
            ),
        ],
    }
    return {
        "waist": [_build_column(_CLOTH, (-0.09, 0.185, 0.115, 0), (0.09, 0.165, 0.115, 0), sides=8)],
        "back": [
            _build_column(_WEBBING, (0, 0.175, 0.13, 0), (0.17, 0.185, 0.14, 0), sides=8),
            _build_column(FORCE_COLOUR_KEY, (0.17, 0.185, 0.14, 0), (0.25, 0.19, 0.142, 0), sides=8),
            _build_column(_WEBBING, (0.25, 0.19, 0.142, 0), (0.38, 0.195, 0.12, 0), (0.44, 0.1, 0.075, 0), sides=8),
        ],
        "head": [
            _build_column(_SKIN, (-0.03, 0.05, 0.05, 0), (0.04, 0.055, 0.07, 0.02), (0.16, 0.08, 0.098, 0.01), sides=8),
            _build_column(_WEBBING, (0.15, 0.112, 0.13, 0), (0.23, 0.098, 0.112, 0), (0.275, 0.05, 0.06, 0), sides=8),
            build_box((-0.06, 0.06), (0.085, 0.108), (0.115, 0.148), _STEEL),
        ],
        "weapon": [
            _build_bar(_STEEL, 0.018, (-0.28, -0.03, 0.09), (-0.05, 0.04, 0.09)),
            _build_bar(_STEEL, 0.018, (-0.05, 0.03, 0.095), (0.17, 0.03, 0.095)),
            _build_bar(_STEEL, 0.007, (0.0, 0.095, 0.125), (0.13, 0.095, 0.118)),
            _build_bar(_BOOT, 0.022, (0.17, 0.04, 0.098), (0.32, 0.045, 0.094), (0.47, 0.05, 0.09)),
            _build_bar(
                _STEEL, 0.008, (0.47, bore_m - 0.008, bore_m + 0.008), (muzzle_m, bore_m - 0.008, bore_m + 0.008)
            ),
            build_box((-0.004, 0.004), (0.48, 0.5), (bore_m, 0.13), _STEEL),
            build_box((-0.012, 0.012), (0.08, 0.145), (-0.1, 0.03), _STEEL),
            build_box((-0.013, 0.013), (-0.03, 0.01), (-0.06, 0.03), _STEEL),
        ],
        **{f"{side}_{bone}": meshes for side in ("left", "right") for bone, meshes in limb_meshes.items()},
    }


@cache
def _build_soldier_mesh(hidden_bones: tuple[str, ...]) -> tuple[Mesh, Array]:
    """Return the mesh without `hidden_bones`, and the bone index of each face."""
    bones = {bone: reduce(add, meshes) for bone, meshes in _build_bone_meshes().items() if bone not in hidden_bones}
    face_counts = [mesh.faces.shape[2] for mesh in bones.values()]
    return reduce(add, bones.values()), np.repeat([POINT_INDEX[bone] for bone in bones], face_counts)


def build_posed_mesh(attitudes: Floats, points_m: Floats, hidden_bones: tuple[str, ...] = ()) -> Mesh:
    """Return the posed soldier, in the axes of the bones' `attitudes` (4, n) and origins `points_m` (3, n)."""
    mesh, bones = _build_soldier_mesh(hidden_bones)
    faces = rotations.rotate(attitudes[:, None, bones], mesh.faces) + points_m[:, None, bones]
    return Mesh(faces, mesh.colours, mesh.parts)
