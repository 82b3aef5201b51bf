"""Moving lanes to and from C-contiguous arrays. An `index` is a tuple; lanes run along the last axis from there.

Nothing here checks bounds, except that the `_part` functions stop at the end of the row.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mono_hdr_gs.compiled.lanes import FLOATS, INTS, WIDTH, Lanes, as_lanes, call_llvm, intrinsic

_INT = ir.IntType(32)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)


def _is_readable(array: Any) -> bool:
    return array.layout == "C" and array.dtype in (types.float32, types.uint8)


def _is_floats(array: Any) -> bool:
    return array.layout == "C" and array.dtype == types.float32


def _locate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> tuple[ir.Value, ir.Value]:
    """The element's address, and how many elements its row has from there on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    room = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    return cgutils.get_item_pointer(context, builder, array_type, array, index), room


def _read(builder: ir.IRBuilder, address: ir.Value, dtype: types.Type) -> ir.Value:
    if dtype == types.uint8:
        return builder.uitofp(builder.load(builder.bitcast(address, _BYTES.as_pointer()), align=1), FLOATS)
    return builder.load(builder.bitcast(address, FLOATS.as_pointer()), align=4)


def _write(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    # The fence keeps LLVM from making a masked store of it, which takes some AMD processors dozens of cycles.
    value = call_llvm(builder, f"llvm.arithmetic.fence.v{WIDTH}f32", FLOATS, value)
    builder.store(value, builder.bitcast(address, FLOATS.as_pointer()), align=4)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Reads float32 or uint8 values."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return _read(builder, _locate(context, builder, signature, values)[0], array.dtype)

    return (Lanes(array, index), lower) if _is_readable(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address = _locate(context, builder, signature, values)[0]
        _write(builder, address, as_lanes(context, builder, values[2], value))

    return (types.void(array, index, value), lower) if _is_floats(array) else None


@intrinsic
def load_part(typing: Any, array: Any, index: Any) -> Any:
    """Like `load`, with zeros in the lanes past the end of the row."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address, room = _locate(context, builder, signature, values)
        spare = cgutils.alloca_once(builder, FLOATS)
        result = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", room, room.type(WIDTH)), likely=True) as (whole, partial):
            with whole:
                builder.store(_read(builder, address, array.dtype), result)
            with partial:
                builder.store(FLOATS(0.0), spare)
                cgutils.raw_memcpy(builder, spare, address, room, array.dtype.bitwidth // 8)
                builder.store(_read(builder, spare, array.dtype), result)
        return builder.load(result)

    return (Lanes(array, index), lower) if _is_readable(array) else None


@intrinsic
def store_part(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Like `store`, dropping the lanes past the end of the row."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address, room = _locate(context, builder, signature, values)
        lanes = as_lanes(context, builder, values[2], value)
        spare = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", room, room.type(WIDTH)), likely=True) as (whole, partial):
            with whole:
                _write(builder, address, lanes)
            with partial:
                builder.store(lanes, spare)
                cgutils.raw_memcpy(builder, address, spare, room, 4)

    return (types.void(array, index, value), lower) if _is_floats(array) else None


@intrinsic
def gather(typing: Any, array: Any, positions: Any) -> Any:
    """`array.flat[positions]`, the positions being whole numbers held in lanes."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        start = context.make_array(array)(context, builder, values[0]).data
        offsets = builder.fptosi(values[1], INTS)
        result = FLOATS(ir.Undefined)
        for lane in map(_INT, range(WIDTH)):
            element = builder.load(builder.gep(start, [builder.extract_element(offsets, lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return (Lanes(array, positions), lower) if _is_floats(array) else None


@intrinsic
def copy_four(typing: Any, source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    """Copies four adjacent floats in one move."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        quad = ir.VectorType(ir.FloatType(), 4).as_pointer()
        origin = _locate(context, builder, types.void(source, source_index), values[:2])[0]
        destination = _locate(context, builder, types.void(target, target_index), values[2:])[0]
        builder.store(builder.load(builder.bitcast(origin, quad), align=4), builder.bitcast(destination, quad), align=4)

    signature = types.void(source, source_index, target, target_index)
    return (signature, lower) if _is_floats(source) and _is_floats(target) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts bringing an element into the cache."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address = builder.bitcast(_locate(context, builder, signature, values)[0], cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, index), lower
