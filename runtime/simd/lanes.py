"""``Lanes``: eight doubles that compiled code treats as one number.

Kernels are written for one stratum and run on eight at once, one in each lane. Every operation here is a single
LLVM vector instruction, so vectorisation does not depend on the optimiser's judgement. LLVM splits the vector on
processors with narrower registers. Comparisons give a ``Mask``, and ``where`` takes the place of ``if``.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

LANES = 8

# These values exist only inside compiled code; the aliases document signatures.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_FUSE = ("contract",)  # allows fused multiply-adds, and nothing that reorders sums or assumes finite values


class LanesType(types.Type):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None


class MaskType(types.Type):
    pass


lanes, mask = LanesType("Lanes"), MaskType("Mask")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
register_model(MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLAGS))


@lower_cast(types.Number, LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    scalar = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def instruction(function: Any, result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Make ``function`` compile to ``emit(builder, *values)``. A number stands for ``Lanes`` of that number."""
    is_operator = getattr(function, "__module__", "") in ("_operator", "builtins")

    def accepts(*given: Any) -> Any:
        if is_operator and all(isinstance(kind, types.Number) for kind in given):
            return None
        fits = (a == b or (b == lanes and isinstance(a, types.Number)) for a, b in zip(given, operands, strict=True))
        return result if all(fits) else None

    # Numba reads the number of arguments from the signature of the typer.
    typers = (lambda a: accepts(a), lambda a, b: accepts(a, b), lambda a, b, c: accepts(a, b, c))
    type_callable(function)(lambda context: typers[len(operands) - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = zip(values, signature.args, operands, strict=True)
        return emit(builder, *(context.cast(builder, *triple) for triple in triples))

    if not is_operator:
        lower_builtin(function, *[types.Any] * len(operands))(lower)
        return
    lower_builtin(function, *operands)(lower)
    if operands == (lanes, lanes):
        lower_builtin(function, lanes, types.Number)(lower)
        lower_builtin(function, types.Number, lanes)(lower)


def _primitive(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits LLVM instructions into one that compiled code can call."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        instruction(emit, result, operands, emit)
        return emit

    return define


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values)


def _define_operators() -> None:
    for name, opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            instruction(function, lanes, (lanes, lanes), lambda b, x, y, op=opcode: getattr(b, op)(x, y, flags=_FUSE))
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        instruction(getattr(operator, name), mask, (lanes, lanes), lambda b, x, y, op=sign: b.fcmp_ordered(op, x, y))
    instruction(operator.and_, mask, (mask, mask), lambda b, x, y: b.and_(x, y))
    instruction(operator.or_, mask, (mask, mask), lambda b, x, y: b.or_(x, y))
    instruction(operator.invert, mask, (mask,), lambda b, x: b.xor(x, _FLAGS([1] * LANES)))
    instruction(operator.neg, lanes, (lanes,), lambda b, x: b.fneg(x))
    instruction(abs, lanes, (lanes,), lambda b, x: _call(b, f"fabs.v{LANES}f64", VECTOR, x))


_define_operators()


@_primitive(lanes, lanes)
def splat(builder: Any, x: Any) -> Any:
    """A number in every lane."""
    return x


@_primitive(lanes, mask, lanes, lanes)
def where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane. Both choices are computed, and a NaN in the one not taken does no harm."""
    return builder.select(condition, if_true, if_false)


@_primitive(lanes, lanes, lanes)
def minimum(builder: Any, x: Any, bound: Any) -> Any:
    """The smaller of the two; a NaN in ``x`` is kept."""
    return builder.select(builder.fcmp_ordered("<", bound, x), bound, x)


@_primitive(lanes, lanes, lanes)
def maximum(builder: Any, x: Any, bound: Any) -> Any:
    """The larger of the two; a NaN in ``x`` is kept."""
    return builder.select(builder.fcmp_ordered(">", bound, x), bound, x)


@_primitive(lanes, lanes)
def sqrt(builder: Any, x: Any) -> Any:
    return _call(builder, f"sqrt.v{LANES}f64", VECTOR, x)


@_primitive(lanes, lanes)
def floor(builder: Any, x: Any) -> Any:
    return _call(builder, f"floor.v{LANES}f64", VECTOR, x)


@_primitive(types.boolean, mask)
def any_lane(builder: Any, condition: Any) -> Any:
    return _call(builder, f"vector.reduce.or.v{LANES}i1", ir.IntType(1), condition)


@_primitive(types.float64, lanes)
def largest(builder: Any, x: Any) -> Any:
    """The largest lane that is not NaN."""
    return _call(builder, f"vector.reduce.fmax.v{LANES}f64", ir.DoubleType(), x)


@_primitive(lanes, lanes)
def power_of_two(builder: Any, k: Any) -> Any:
    """2**k for whole k from -1022 to 1023, zero at -1023 and infinity at 1024."""
    biased = builder.fadd(k, VECTOR([2.0**52 + 1023] * LANES))  # leaves k + 1023 in the lowest bits
    return builder.bitcast(builder.shl(builder.bitcast(biased, _BITS), _BITS([52] * LANES)), VECTOR)


@_primitive(lanes, lanes)
def exponent(builder: Any, x: Any) -> Any:
    """floor(log2(x)) for a positive normal number."""
    field = builder.lshr(builder.bitcast(x, _BITS), _BITS([52] * LANES))
    biased = builder.or_(field, builder.bitcast(VECTOR([2.0**52] * LANES), _BITS))
    return builder.fsub(builder.bitcast(biased, VECTOR), VECTOR([2.0**52 + 1023] * LANES))


def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """A polynomial with the constant term first. Compiled code only."""
    raise TypeError("polynomial works only inside compiled code")


type_callable(polynomial)(lambda context: lambda x, coefficients: lanes)


@lower_builtin(polynomial, LanesType, types.UniTuple)
def _polynomial(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    x, packed = values
    terms = [_broadcast(context, builder, types.float64, lanes, c) for c in cgutils.unpack_tuple(builder, packed)]
    while len(terms) > 1:  # Estrin's scheme: as many operations as Horner's, in a far shorter chain
        pairs = zip(terms[::2], terms[1::2], strict=False)
        merged = [builder.fadd(low, builder.fmul(high, x, flags=_FUSE), flags=_FUSE) for low, high in pairs]
        terms, x = merged + terms[2 * len(merged) :], builder.fmul(x, x)
    return terms[0]
