"""The annotations from which a kernel's signature is made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike

from ...protocol.arrays import Array


@dataclass(frozen=True)
class ArraySpec:
    """The type of an array parameter, for use as `Annotated[Array, ArraySpec(...)]`.

    Attributes:
        dtype: The type of the items, in native byte order.
        ndim: The number of axes.
        is_contiguous: Whether the array is in C order with no gaps, which lets a loop be vectorised.
        is_read_only: Whether the array may be read-only, as a view of `bytes` is.
    """

    dtype: DTypeLike
    ndim: int = 1
    is_contiguous: bool = True
    is_read_only: bool = False

    def describe(self) -> str:
        """Return the requirements on an array, for error messages."""
        access = "" if self.is_read_only else "writable "
        layout = "C-contiguous " if self.is_contiguous else ""
        return f"a {access}{layout}{self.ndim}-D array of {self.dtype}"


FloatArray: TypeAlias = Annotated[Array, ArraySpec(np.float64)]
FloatMatrix: TypeAlias = Annotated[Array, ArraySpec(np.float64, 2)]
IndexArray: TypeAlias = Annotated[Array, ArraySpec(np.intp)]
Record: TypeAlias = Any  # an item of an array whose dtype is based on `np.record`; its fields are attributes

ParameterType: TypeAlias = "type | ArraySpec | tuple[ParameterType, ...]"


def get_parameter_types(function: FunctionType) -> dict[str, ParameterType]:
    """Return the type of each parameter of the kernel `function`, by name.

    Raises:
        TypeError: if a parameter has a default value, or an annotation that kernels do not support.
    """
    if function.__defaults__:
        raise TypeError(f"the parameters of kernel {function.__name__} must have no default values")
    annotations = get_type_hints(function, include_extras=True)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return {name: _parse_annotation(annotations.get(name), f"{name} of kernel {function.__name__}") for name in names}


def iter_array_specs(parameter_types: Iterable[ParameterType]) -> Iterator[ArraySpec]:
    """Yield the array types in `parameter_types` in order, including those inside tuples."""
    for parameter_type in parameter_types:
        if isinstance(parameter_type, ArraySpec):
            yield parameter_type
        elif isinstance(parameter_type, tuple):
            yield from iter_array_specs(parameter_type)


def _parse_annotation(annotation: Any, label: str) -> ParameterType:
    if get_origin(annotation) is Annotated:
        spec: ArraySpec = annotation.__metadata__[0]
        return replace(spec, dtype=np.dtype(spec.dtype))
    if get_origin(annotation) is tuple:
        return tuple(_parse_annotation(item, label) for item in get_args(annotation))
    if hasattr(annotation, "_fields"):  # a NamedTuple, whose fields are attributes in the kernel too
        fields = get_type_hints(annotation, include_extras=True).values()
        named_types: ParameterType = annotation._make(_parse_annotation(field, label) for field in fields)
        return named_types
    if isinstance(annotation, type) and annotation in (float, int, bool):
        return annotation
    raise TypeError(f"parameter {label} must be a float, int, bool, tuple or annotated array, not {annotation}")
