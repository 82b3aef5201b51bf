"""A numba type holding 16 float32 lanes, with arithmetic operators.

LLVM's auto-vectoriser gives up on loops with early exits and many running sums, so the kernels spell their
vectors out. LLVM lowers one value to an AVX-512 register, two AVX2 registers or four NEON registers.
Python numbers mix with lanes freely. Comparing lanes gives a `Mask`, for `where`, `bits`, `&`, `|` and `~`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

# Callers leave out an intrinsic's first parameter, which numba's own annotations do not allow for.
intrinsic: Callable[..., Any] = extending.intrinsic

_INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
INTS = ir.VectorType(_INT, WIDTH)
FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class LanesType(types.Type):
    pass


class MaskType(types.Type):
    pass


Lanes, Mask = LanesType("Lanes"), MaskType("Mask")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))
register_model(MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLAGS))


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    undefined = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(undefined, scalar, _INT(0)), undefined, INTS(None))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def as_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    if isinstance(kind, types.Number):
        return _broadcast(builder, context.cast(builder, value, kind, types.float32))
    return value


def _lowering(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(as_lanes(context, builder, value, kind) for value, kind in operands))

    return lower


def _binary(function: Any, operand: types.Type, result: types.Type, emit: Callable[..., ir.Value]) -> None:
    def typed(a: types.Type, b: types.Type) -> types.Type | None:
        return result if operand in (a, b) and isinstance(a, (own, types.Number)) else None

    own = type(operand)
    type_callable(function)(lambda context: typed)
    for pair in ((own, own), (own, types.Number), (types.Number, own)):
        lower_builtin(function, *pair)(_lowering(emit))


def _unary(function: Any, operand: types.Type, emit: Callable[..., ir.Value]) -> None:
    type_callable(function)(lambda context: lambda a: operand if a == operand else None)
    lower_builtin(function, type(operand))(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _llvm_function(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *values: call_llvm(builder, f"llvm.{name}.v{WIDTH}f32", FLOATS, *values)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _binary(getattr(operator, _prefix + _name), Lanes, Lanes, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _binary(getattr(operator, _name), Lanes, Mask, _comparison(_symbol))
_binary(operator.and_, Mask, Mask, ir.IRBuilder.and_)
_binary(operator.or_, Mask, Mask, ir.IRBuilder.or_)
_unary(operator.invert, Mask, ir.IRBuilder.not_)
_unary(operator.neg, Lanes, ir.IRBuilder.fneg)
_unary(abs, Lanes, _llvm_function("fabs"))

_fma, _floor = _llvm_function("fmuladd"), _llvm_function("floor")


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _minimum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, highest_first: tuple[float, ...]) -> ir.Value:
    result = FLOATS(highest_first[0])
    for coefficient in highest_first[1:]:
        result = _fma(builder, result, x, FLOATS(coefficient))
    return result


def _exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    rounder = FLOATS(1.5 * 2**23)  # adding it leaves the nearest whole number in the lowest bits
    shifted = builder.fadd(x, rounder)
    fit = (0.009582853, 0.055906428, 0.240240986, 0.693124193, 1.0)  # of 2^x on −½..½
    fraction = builder.bitcast(_polynomial(builder, builder.fsub(x, builder.fsub(shifted, rounder)), fit), INTS)
    return builder.bitcast(builder.add(fraction, builder.shl(builder.bitcast(shifted, INTS), INTS(23))), FLOATS)


def _log2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    pattern = builder.bitcast(x, INTS)
    exponent = builder.ashr(builder.sub(pattern, INTS(0x3F3504F3)), INTS(23))  # leaves a mantissa in √½..√2
    mantissa = builder.bitcast(builder.sub(pattern, builder.shl(exponent, INTS(23))), FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, FLOATS(1.0)), builder.fadd(mantissa, FLOATS(1.0)))
    atanh_series = tuple(2 / math.log(2) / order for order in (7, 5, 3, 1))
    series = _polynomial(builder, builder.fmul(ratio, ratio), atanh_series)
    return _fma(builder, ratio, series, builder.sitofp(exponent, FLOATS))


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return Lanes(number), _lowering(lambda builder, value: value)


@intrinsic
def lane_index(typing: Any) -> Any:
    """0, 1, ... 15."""
    return Lanes(), _lowering(lambda builder: FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return Lanes(mask, chosen, otherwise), _lowering(ir.IRBuilder.select)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger of each pair, or `b` where either is NaN."""
    return Lanes(a, b), _lowering(_maximum)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair, or `b` where either is NaN."""
    return Lanes(a, b), _lowering(_minimum)


@intrinsic
def clamp(typing: Any, x: Any, low: Any, high: Any) -> Any:
    """`x` held within `low`..`high`; NaN becomes `low`, so the result is safe as an index."""
    return Lanes(x, low, high), _lowering(lambda builder, x, a, b: _minimum(builder, _maximum(builder, x, a), b))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded alike wherever it is inlined."""
    return Lanes(a, b, c), _lowering(_fma)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return Lanes(x), _lowering(_llvm_function("sqrt"))


@intrinsic
def floor(typing: Any, x: Any) -> Any:
    return Lanes(x), _lowering(_floor)


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """2^x, within 4e-6 of its value, for x within ±125. Beyond that the result is meaningless."""
    return Lanes(x), _lowering(_exp2)


@intrinsic
def log2(typing: Any, x: Any) -> Any:
    """The binary logarithm of positive, normal numbers."""
    return Lanes(x), _lowering(_log2)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), _lowering(emit)


@intrinsic
def lowest_bit(typing: Any, flags: Any) -> Any:
    """The position of a non-zero integer's lowest set bit."""
    return flags(flags), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


def _totals(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Distant lanes are added first, which takes no shuffle where a vector is several registers."""
    vectors = vectors + [FLOATS(0.0)] * (WIDTH - len(vectors))
    while distance := len(vectors) // 2:
        own = [lane + WIDTH * bool(lane & distance) for lane in range(WIDTH)]
        picks = INTS(own), INTS([lane ^ distance for lane in own])
        vectors = [
            builder.fadd(*(builder.shuffle_vector(a, b, pick) for pick in picks))
            for a, b in zip(vectors[:distance], vectors[distance:], strict=True)
        ]
    return vectors[0]


@intrinsic
def totals(typing: Any, vectors: Any) -> Any:
    """Sums each of a tuple's vectors across its lanes; lane k of the result is the sum of vector k."""
    return Lanes(vectors), _lowering(lambda builder, group: _totals(builder, cgutils.unpack_tuple(builder, group)))


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(x), _lowering(lambda builder, x: builder.extract_element(_totals(builder, [x]), _INT(0)))


@intrinsic
def least(typing: Any, x: Any) -> Any:
    """The smallest lane, in every lane."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        for distance in (8, 4, 2, 1):
            x = _minimum(builder, x, builder.shuffle_vector(x, x, INTS([lane ^ distance for lane in range(WIDTH)])))
        return x

    return Lanes(x), _lowering(emit)
