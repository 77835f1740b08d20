"""Dot products for the CPU kernels, two to three times as fast as plain Numba loops.

They are written in LLVM's generic vector operations, which compile for x86 and Arm alike.
Numba's cache does not notice edits to this file: delete `__pycache__` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8  # partial sums per unit
# Each of LANES int32 sums takes two products of at most 32767 · 255 per pass: 128 passes fit.
SAFE_PASSES = 128
# LLVM's numbers for the caches. Long rows are fetched into L2, which can await more lines at once.
L1, L2 = 3, 2
INT32, DOUBLES = ir.IntType(32), ir.VectorType(ir.DoubleType(), LANES)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _prefetch(builder: Any, pointer: Any, cache: int) -> None:
    for_reading, is_data = INT32(0), INT32(1)
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, INT32(cache), is_data)


def _load(builder: Any, pointer: Any, vector: Any, mask: Any = None) -> Any:
    """Lanes outside the mask are 0, and their memory is not touched."""
    pointer = builder.bitcast(pointer, vector.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    name = f"llvm.masked.load.v{vector.count}{vector.element.intrinsic_name}.p0"
    return _call(builder, name, vector, pointer, INT32(1), mask, vector(None))


def _first_lanes(builder: Any, count: Any, width: int) -> Any:
    bits = builder.sub(builder.shl(count.type(1), count), count.type(1))
    return builder.bitcast(
        builder.trunc(bits, ir.IntType(width)), ir.VectorType(ir.IntType(1), width)
    )


def _pick(builder: Any, vector: Any, lanes: slice) -> Any:
    chosen = list(range(vector.type.count)[lanes])
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(chosen))(chosen))


def _fold(builder: Any, vector: Any, lanes: int) -> Any:
    """Add a vector's halves until `lanes` are left."""
    while (half := vector.type.count // 2) >= lanes:
        low, high = (_pick(builder, vector, part) for part in (slice(half), slice(half, None)))
        vector = (builder.add if vector.type.element == INT32 else builder.fadd)(low, high)
    return vector


def _sum_lanes(builder: Any, vector: Any) -> Any:
    return builder.extract_element(_fold(builder, vector, 1), INT32(0))


def _multiply_add(builder: Any, w: Any, inputs: Any, sums: Any) -> Any:
    if sums.type == DOUBLES:
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", DOUBLES, w, inputs, sums)
    products = builder.mul(w, inputs)  # adding them in pairs makes this one x86 pmaddwd
    even, odd = (_pick(builder, products, slice(first, None, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


@intrinsic
def dots(_: Any, weights: Any, units: Any, x: Any, row: Any, next_row: Any) -> Any:
    """weights[unit] · x[row] in float64, for each unit of a tuple. The row is loaded once.

    `next_row` is prefetched along the way, so that waiting for memory overlaps with the sums.
    A unit's sum runs in the same order whatever its company, so threads cannot change a result.
    int16 weights must be padded with zeros, as `aligned_zeros` pads them.
    """
    narrow = weights.dtype == types.int16
    width = 2 * LANES if narrow else LANES
    line = 64 // (x.dtype.bitwidth // 8)  # columns in a cache line
    # Whole numbers may be summed in any order: more lanes wait less for each other's sums.
    stride = (line if units.count == 1 else line // 2) if narrow else width
    partial = ir.VectorType(INT32, stride // 2) if narrow else DOUBLES

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        w_array = context.make_array(weights)(context, builder, args[0])
        x_array = context.make_array(x)(context, builder, args[2])
        chosen = cgutils.unpack_tuple(builder, args[1])
        features = builder.extract_value(x_array.shape, 1)
        index = features.type

        def address(kind: Any, array: Any, row: Any, column: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kind, array, [row, column])

        def load(kind: Any, array: Any, row: Any, column: Any, count: int, mask: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(kind.dtype), count)
            values = _load(builder, address(kind, array, row, column), vector, mask)
            operands = ir.VectorType(INT32, stride) if narrow else DOUBLES
            if count < stride:  # padded with zeros
                lanes = ir.VectorType(INT32, stride)([min(lane, count) for lane in range(stride)])
                values = builder.shuffle_vector(values, vector(None), lanes)
            if kind.dtype == types.uint8:
                return (builder.zext if narrow else builder.uitofp)(values, operands)
            return (builder.sext if narrow else builder.fpext)(values, operands)

        def add_columns(column: Any, count: int, mask: Any = None) -> None:
            inputs = load(x, x_array, args[3], column, count, mask)
            for unit, slot in zip(chosen, partials, strict=True):
                w = load(weights, w_array, unit, column, count, mask)
                builder.store(_multiply_add(builder, w, inputs, builder.load(slot)), slot)

        def prefetch_next(column: Any, cache: int) -> None:
            _prefetch(builder, address(x, x_array, args[4], column), cache)

        partials = [cgutils.alloca_once_value(builder, partial(None)) for _ in chosen]
        totals = [cgutils.alloca_once_value(builder, DOUBLES(None)) for _ in chosen]
        # The odd columns at the end come first: a part of a vector, then whole vectors.
        left_over = builder.and_(features, index(width - 1))
        in_vectors = builder.sub(features, left_over)
        in_lines = builder.and_(features, index(-line))
        with builder.if_then(cgutils.is_true(builder, left_over)):
            # AVX2 cannot mask bytes. Reading on into the next row is harmless, if there is one.
            reach = builder.add(
                builder.mul(args[3], features), builder.add(in_vectors, index(width))
            )
            inside = builder.icmp_signed("<=", reach, x_array.nitems)
            may_read_on = inside if narrow and x.layout == "C" else cgutils.false_bit
            with builder.if_else(may_read_on, likely=True) as (whole, masked):
                with whole:
                    add_columns(in_vectors, width)
                with masked:
                    add_columns(in_vectors, width, _first_lanes(builder, left_over, width))
        with cgutils.for_range_slice(builder, in_lines, in_vectors, index(width)) as (column, _):
            add_columns(column, width)
        with builder.if_else(builder.icmp_signed("<", in_lines, index(3 * line))) as sides:
            for side, cache in zip(sides, (L1, L2), strict=True):
                with side:
                    for column in (index(0), builder.sub(features, index(1))):
                        prefetch_next(column, cache)

        span = index(SAFE_PASSES * width - line)
        with cgutils.for_range_slice(builder, index(0), features, span) as (start, _):
            stop = _call(builder, "llvm.smin.i64", index, builder.add(start, span), in_lines)
            with cgutils.for_range_slice(builder, start, stop, index(line)) as (column, _):
                prefetch_next(builder.add(column, index(line)), L2)
                for offset in range(0, line, stride):
                    add_columns(builder.add(column, index(offset)), stride)
            for slot, total in zip(partials, totals, strict=True):
                sums = _fold(builder, builder.load(slot), LANES)
                sums = builder.sitofp(sums, DOUBLES) if narrow else sums
                builder.store(builder.fadd(builder.load(total), sums), total)
                builder.store(partial(None), slot)
        results = [_sum_lanes(builder, builder.load(total)) for total in totals]
        return context.make_tuple(builder, signature.return_type, results)

    returned = types.UniTuple(types.float64, units.count)
    return returned(weights, units, x, types.intp, types.intp), generate


@intrinsic
def sparse_dot(_: Any, weights: Any, x: Any, start: Any, stop: Any) -> Any:
    """weights[0] · the entries from start to stop, a vector at a time, the first one masked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        w = context.make_array(weights)(context, builder, args[0]).data
        first, end, index = args[2], args[3], args[2].type

        def load(field: int, entry: Any, mask: Any) -> Any:
            array = context.make_array(x[field])(
                context, builder, builder.extract_value(args[1], field)
            )
            vector = ir.VectorType(context.get_data_type(x[field].dtype), LANES)
            return _load(builder, builder.gep(array.data, [entry]), vector, mask)

        def add_entries(entry: Any, mask: Any = None) -> None:
            columns, values = load(1, entry, mask), builder.fpext(load(2, entry, mask), DOUBLES)
            gathered = DOUBLES(None)
            for lane in map(INT32, range(LANES)):
                column = builder.zext(builder.extract_element(columns, lane), index)
                gathered = builder.insert_element(
                    gathered, builder.load(builder.gep(w, [column])), lane
                )
            builder.store(_multiply_add(builder, gathered, values, builder.load(sums)), sums)

        sums = cgutils.alloca_once_value(builder, DOUBLES(None))
        left_over = builder.and_(builder.sub(end, first), index(LANES - 1))
        add_entries(first, _first_lanes(builder, left_over, LANES))
        whole = builder.add(first, left_over)
        with cgutils.for_range_slice(builder, whole, end, index(LANES)) as (entry, _):
            add_entries(entry)
        return _sum_lanes(builder, builder.load(sums))

    return types.float64(weights, x, types.intp, types.intp), generate


@intrinsic
def sparse_dots(_: Any, weights: Any, firsts: Any, x: Any, start: Any, stop: Any, out: Any) -> Any:
    """out[u] = weights[u] · the entries from start to stop, for LANES units from each of `firsts`.

    Neighbouring units' weights must be neighbours in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(kind: Any, array: Any, *index: Any) -> Any:
            view = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(context, builder, kind, view, index)

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, DOUBLES.as_pointer())

        def entry_of(field: int, entry: Any, wanted: Any) -> Any:
            value = builder.load(address(x[field], builder.extract_value(args[2], field), entry))
            return context.cast(builder, value, x[field].dtype, wanted)

        chosen = cgutils.unpack_tuple(builder, args[1])
        sums = [cgutils.alloca_once_value(builder, DOUBLES(None)) for _ in chosen]
        with cgutils.for_range_slice(builder, args[3], args[4], args[3].type(1)) as (entry, _):
            column, value = entry_of(1, entry, types.intp), entry_of(2, entry, types.float64)
            one = builder.insert_element(DOUBLES(None), value, INT32(0))
            inputs = builder.shuffle_vector(one, one, ir.VectorType(INT32, LANES)(None))
            for first, slot in zip(chosen, sums, strict=True):
                w = builder.load(as_vector(address(weights, args[0], first, column)), align=1)
                builder.store(_multiply_add(builder, w, inputs, builder.load(slot)), slot)
        for first, slot in zip(chosen, sums, strict=True):
            builder.store(builder.load(slot), as_vector(address(out, args[5], first)), align=1)

    return types.void(weights, firsts, x, types.intp, types.intp, out), generate


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, index: Any, cache: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        pointer = cgutils.get_item_pointer(context, builder, array, view, [args[1]])
        _prefetch(builder, pointer, cache.literal_value)

    return types.void(array, types.intp, cache), generate
