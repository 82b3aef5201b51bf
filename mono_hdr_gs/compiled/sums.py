"""Running sums of lanes, for loops that keep many.

Without AVX-512 they are half as wide as `Lanes`, as a dozen whole ones would not fit in the registers.
"""

import operator
import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from mono_hdr_gs.compiled.lanes import INTS, WIDTH, Lanes, LanesType, intrinsic

_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features())
_SUM_WIDTH = WIDTH if "+avx512f" in _FEATURES else WIDTH // 2
_SUMS, _PICKS = (ir.VectorType(kind, _SUM_WIDTH) for kind in (ir.FloatType(), ir.IntType(32)))


class SumType(types.Type):
    pass


Sum = SumType("Sum")
register_model(SumType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SUMS))
for _addition in (operator.add, operator.iadd):  # numba types `+=` as both, and lowers it as `+`
    type_callable(_addition)(lambda context: lambda a, b: Sum if (a, b) == (Sum, Lanes) else None)


@lower_builtin(operator.add, SumType, LanesType)
def _add(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    running, lanes = values
    for first in range(0, WIDTH, _SUM_WIDTH):
        part = builder.shuffle_vector(lanes, lanes, _PICKS(list(range(first, first + _SUM_WIDTH))))
        running = builder.fadd(running, part, flags=("contract",))
    return running


@intrinsic
def empty_sum(typing: Any) -> Any:
    """Zero, for `+=` with lanes."""
    return Sum(), lambda *_: _SUMS(0.0)


@intrinsic
def summed(typing: Any, running: Any) -> Any:
    """Lanes with the same total."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.shuffle_vector(values[0], _SUMS(0.0), INTS(list(range(WIDTH))))

    return Lanes(running), lower
