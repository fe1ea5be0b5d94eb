"""Vector operations on arrays whose first axis runs over the components."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from ..arrays import Floats, apply_blockwise
from .formulas import vectors
from .formulas.elementary import sin_cos as sin_cos

P = ParamSpec("P")


def stack_result(formula: Callable[P, Any]) -> Callable[P, Floats]:
    """Return a function that calls `formula`, and stacks the components of its result on the first axis of an array."""

    @wraps(formula)
    def call_formula(*arguments: P.args, **keywords: P.kwargs) -> Floats:
        return np.array(formula(*arguments, **keywords))

    return call_formula


cross = stack_result(vectors.cross)


def dot(a: Floats, b: Floats) -> Floats:
    """Return the dot product of each pair of vectors."""
    product: Floats = np.einsum("i...,i...->...", a, b)
    return product


def norm(vector: Floats) -> Floats:
    """Return the Euclidean length of each vector."""
    return np.sqrt(dot(vector, vector))


def normalize(vector: Floats) -> Floats:
    """Return each vector scaled to unit length. A zero vector stays zero."""
    return vector / (norm(vector) + 1e-30)


def transform_vectors(matrix: Floats, columns: Floats) -> Floats:
    """Return `matrix @ columns`, in blocks: one large product would start BLAS threads that spin on the other cores."""
    return apply_blockwise(matrix.__matmul__, columns)
