"""Compiles the `prefetch_` functions of `records` to the CPU's prefetch instructions, which numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_CACHE_LINE_SIZE = 64
_INT = ir.IntType(32)
_PREFETCH_TYPE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
_PREFETCH_OPTIONS = (_INT(0), _INT(3), _INT(1))  # for reading, into every level of the data cache


def _generate_prefetches(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    columns, row = arguments
    prefetch = cgutils.get_or_insert_function(builder.module, _PREFETCH_TYPE, "llvm.prefetch.p0")
    for column_type, value in zip(signature.args[0], cgutils.unpack_tuple(builder, columns), strict=True):
        column = context.make_array(column_type)(context, builder, value)
        strides = cgutils.unpack_tuple(builder, column.strides)
        component_count = builder.extract_value(column.shape, 0) if column_type.ndim == 2 else cgutils.intp_t(1)
        with cgutils.for_range(builder, component_count) as loop:
            offset = builder.add(builder.mul(loop.index, strides[0]), builder.mul(row, strides[-1]))
            address = cgutils.pointer_add(builder, column.data, offset, cgutils.voidptr_t)
            builder.call(prefetch, [address, *_PREFETCH_OPTIONS])


_prefetch_row = intrinsic(lambda context, columns, row: (types.void(columns, types.intp), _generate_prefetches))


def prefetch_row(columns: Any, row: int) -> None:
    """The implementation of `records.prefetch_row` in kernels."""
    _prefetch_row(columns, row)


def _generate_byte_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    array, offset = arguments
    prefetch = cgutils.get_or_insert_function(builder.module, _PREFETCH_TYPE, "llvm.prefetch.p0")
    data = context.make_array(signature.args[0])(context, builder, array).data
    builder.call(prefetch, [cgutils.pointer_add(builder, data, offset, cgutils.voidptr_t), *_PREFETCH_OPTIONS])


_prefetch_byte = intrinsic(lambda context, array, offset: (types.void(array, types.intp), _generate_byte_prefetch))


def prefetch_record(records: Any, row: int, size: int) -> None:
    """The implementation of `records.prefetch_record` in kernels."""
    for offset in range(0, size, _CACHE_LINE_SIZE):
        _prefetch_byte(records, row * records.itemsize + offset)
