"""``Table``: an array of shape (rows, columns, LANES), seen from compiled code as a matrix of ``Lanes``.

A table is a bare pointer and a width. It checks no index and does not keep its array alive, so it is only ever made
from an argument of the running kernel.
"""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .lanes import LANES, VECTOR, lanes

Table: TypeAlias = Any


def allocate(rows: int, columns: int) -> np.ndarray:
    """Zeroed storage for a table, aligned so that no ``Lanes`` straddles two cache lines."""
    size = math.prod((rows, columns, LANES))
    raw = np.zeros(size + LANES)
    first = -raw.ctypes.data // raw.itemsize % LANES
    return raw[first : first + size].reshape(rows, columns, LANES)


class TableType(types.Type):
    pass


_table = TableType("Table")
_MEMBERS = [("data", types.CPointer(lanes)), ("width", types.intp)]
register_model(TableType)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))


@intrinsic
def table(typing_context: Any, array: Any, first_row: Any) -> Any:
    """The rows of a C-ordered array from ``first_row`` on."""
    if not (isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (types.float64, 3, "C")):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        view = cgutils.create_struct_proxy(_table)(context, builder)
        view.width = builder.extract_value(source.shape, 1)
        start = builder.bitcast(source.data, VECTOR.as_pointer())
        view.data = builder.gep(start, [builder.mul(values[1], view.width)])
        return view._getvalue()

    return _table(array, types.intp), emit


@intrinsic
def from_row(typing_context: Any, whole: Any, first_row: Any) -> Any:
    """The rows of a table from ``first_row`` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = cgutils.create_struct_proxy(_table)(context, builder, value=values[0])
        view.data = builder.gep(view.data, [builder.mul(values[1], view.width)])
        return view._getvalue()

    return _table(_table, types.intp), emit


@intrinsic
def fixed(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """An entry of a matrix that the kernel never writes, so that a loop reads it once whatever else it stores."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        entry = builder.load(cgutils.get_item_pointer(context, builder, array, source, values[1:]))
        entry.set_metadata("invariant.load", builder.module.add_metadata([]))
        return entry

    return array.dtype(array, types.intp, types.intp), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    view = cgutils.create_struct_proxy(_table)(context, builder, value=values[0])
    indices = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    row, column = (context.cast(builder, index, kind, types.intp) for index, kind in indices)
    return builder.gep(view.data, [builder.add(builder.mul(row, view.width), column)])


type_callable(operator.getitem)(lambda context: lambda view, index: lanes if view == _table else None)
type_callable(operator.setitem)(lambda context: lambda view, index, value: types.none if view == _table else None)


@lower_builtin(operator.getitem, TableType, types.BaseTuple)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=8)


@lower_builtin(operator.setitem, TableType, types.BaseTuple, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], lanes)
    builder.store(value, _address(context, builder, signature, values), align=8)
    return context.get_dummy_value()
