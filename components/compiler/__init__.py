"""Kernels: plain Python loops over arrays, which numba compiles. Importing this package does not import numba."""

from .arguments import ArraySpec, FloatArray, FloatMatrix, IndexArray, Record
from .kernels import bind_arguments, kernel, load_kernels

__all__ = ["ArraySpec", "FloatArray", "FloatMatrix", "IndexArray", "Record", "bind_arguments", "kernel", "load_kernels"]
