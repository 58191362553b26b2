"""Give Numba kernels SIMD vectors, popcount and bit slicing.

The vectors are LLVM's generic vector types, so one kernel becomes AVX-512, AVX2 or NEON code with the same
result. Python's arithmetic and bitwise operators, `min` and `max` work lane by lane. A comparison gives a
*mask*, which is a uint64 whose bit `i` is the result for lane `i`.

In *bit slicing*, one vector holds the same bit of 512 rows, so one instruction evaluates a gate on them all.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from gatelearn.runtime.arrays import pack_words
from gatelearn.runtime.jit import kernel, step

_MASK = ir.IntType(64)
_MIN_ROWS_TO_PACK = 256  # by a kernel

SLICE_WORDS = 8
SLICE_ROWS = 64 * SLICE_WORDS


class Vector(types.Type):
    """The Numba type of `lanes` numbers of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Emit a pointer to the vector at `array[index]`. With bounds checks on, its last lane is checked."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    if context.enable_boundscheck:
        last_lane = [*index[:-1], builder.add(index[-1], index[-1].type(vector.lanes - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last_lane, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Load `lanes` items of a C-ordered array, from the tuple `index` along the last axis."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, index, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector in a C-ordered array of its dtype, from the tuple `index` along the last axis."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (types.none(array, index, vector), emit) if array.dtype == vector.dtype else None


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Broadcast a scalar to every lane. A vector is returned as it is."""
    if isinstance(kind, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _MASK(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.lanes)(None))


def _compare(builder: Any, symbol: str, vector: Vector, left: Any, right: Any) -> Any:
    if isinstance(vector.dtype, types.Float):
        return builder.fcmp_ordered(symbol, left, right)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _define(function: Any, apply: Callable[..., Any], gives_mask: bool = False) -> None:
    """Define `function` for a vector on the left, and a vector of that type or a scalar on the right.

    It is typed and lowered directly, as an `overload` would be one more function to compile for each use.
    """

    @type_callable(function)
    def _(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            return (types.uint64 if gives_mask else left) if isinstance(left, Vector) else None

        return result

    @lower_builtin(function, Vector, types.Any)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        result = apply(builder, left, args[0], _as_vector(context, builder, args[1], right, left))
        return builder.zext(builder.bitcast(result, ir.IntType(left.lanes)), _MASK) if gives_mask else result


def _define_arithmetic(function: Any, instruction: str) -> None:
    _define(function, lambda builder, _, left, right: getattr(builder, instruction)(left, right))


def _define_comparison(function: Any, symbol: str) -> None:
    _define(function, lambda builder, *operands: _compare(builder, symbol, *operands), gives_mask=True)


def _define_extreme(function: Any, symbol: str) -> None:
    def pick(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        return builder.select(_compare(builder, symbol, vector, left, right), left, right)

    _define(function, pick)


_define_arithmetic(operator.add, "add")
_define_arithmetic(operator.sub, "sub")
_define_arithmetic(operator.mul, "mul")
_define_arithmetic(operator.and_, "and_")
_define_arithmetic(operator.or_, "or_")
_define_arithmetic(operator.xor, "xor")
_define_arithmetic(operator.lshift, "shl")
_define_arithmetic(operator.rshift, "lshr")
_define_comparison(operator.eq, "==")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.ge, ">=")
_define_extreme(min, "<")
_define_extreme(max, ">")


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Select `chosen` in the lanes that the mask sets, and `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(args[0], ir.IntType(chosen.lanes))
        return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), chosen.lanes)), *args[1:])

    return chosen(types.uint64, chosen, other), emit


@intrinsic
def add_saturating(_: Any, vector: Any, steps: Any) -> Any:
    """Add signed vectors, saturating at the limits of the first one's dtype. `steps` may be narrower."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.sadd.sat.v{vector.lanes}i{vector.dtype.bitwidth}"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, kind]), name)
        return builder.call(add, [args[0], builder.sext(args[1], kind)])

    return vector(vector, steps), emit


@intrinsic
def multiply_narrow(_: Any, vector: Any, factor: Any) -> Any:
    """Multiply int64 lanes by a number, where all fit 32 bits. AVX2 and NEON have no wider product."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, narrow = args[0].type, ir.VectorType(ir.IntType(32), vector.lanes)
        factors = args[0], _as_vector(context, builder, args[1], factor, vector)
        return builder.mul(*(builder.sext(builder.trunc(each, narrow), wide) for each in factors))

    return vector(vector, factor), emit


@intrinsic
def add_lanes(_: Any, vector: Any) -> Any:
    """Sum the lanes. The sum must fit in one signed lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type.element, [args[0].type])
        name = f"llvm.vector.reduce.add.v{vector.lanes}i{vector.dtype.bitwidth}"
        return builder.sext(
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args), _MASK
        )

    return types.int64(vector), emit


@intrinsic
def popcount_lanes(_: Any, vector: Any) -> Any:
    """Count the set bits of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.ctpop.v{vector.lanes}i{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


def _rearrangement(origin: Callable[[int], int]) -> Any:
    """Make a shuffle in which lane `i` takes the value of lane `origin(i)`."""

    @intrinsic
    def rearrange(_: Any, vector: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), vector.lanes)([origin(lane) for lane in range(vector.lanes)])
        return vector(vector), lambda context, builder, _, args: builder.shuffle_vector(*args, *args, lanes)

    return rearrange


swap_pairs = _rearrangement(lambda lane: lane ^ 1)
double_lanes = _rearrangement(lambda lane: lane // 2)  # repeats each lane of the first half


@intrinsic
def popcount(_: Any, mask: Any) -> Any:
    """Count the set bits of a uint64."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit of a uint64 that is not 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), emit


def pack_rows(bits: NDArray[Any], packed: NDArray[np.uint64]) -> None:
    """Fill `packed` with `pack_words(bits)`, for which NumPy takes 15 ns a row however short that is."""
    # The last rows are left to NumPy, as their loads would run past the array.
    count = len(bits) - -(-64 // bits.shape[1])
    if count < _MIN_ROWS_TO_PACK or bits.itemsize > 1 or not bits.flags.c_contiguous:
        count = 0
    else:
        _pack_bytes(bits.view(np.uint8).ravel(), bits.shape[1], packed[:count])
    packed[count:] = pack_words(bits[count:])


@kernel
def _pack_bytes(cells: NDArray[np.uint8], width: int, packed: NDArray[np.uint64]) -> None:
    last, real = packed.shape[1] - 1, ~np.uint64(0) >> np.uint64(-width & 63)
    for row in range(len(packed)):
        for word in range(last):
            packed[row, word] = load(cells, (width * row + 64 * word,), 64) >= 1
        packed[row, last] = (load(cells, (width * row + 64 * last,), 64) >= 1) & real


@step
def read_literal(slices: NDArray[np.uint64], literal: Any, word: int) -> Vector:
    """Load 512 rows of the literal `2 * signal + inverted` from `slices[signal, word : word + 8]`."""
    return load(slices, (literal >> 1, word), SLICE_WORDS) ^ -(np.int64(literal) & 1)


@step
def slice_rows(rows: NDArray[np.uint64], start: int, slices: NDArray[np.uint64]) -> None:
    """Transpose 512 packed `rows[row, word]` from `start` into `slices[bit, word]`, padding with zeros."""
    for word in range(rows.shape[1]):
        square = slices[64 * word :]
        for offset in range(SLICE_ROWS):
            row = start + offset
            square[offset & 63, offset >> 6] = rows[row, word] if row < len(rows) else np.uint64(0)
        _transpose_squares(square)


@step
def _transpose_squares(square: NDArray[np.uint64]) -> None:
    """Transpose eight 64 x 64 bit matrices, side by side, by swapping ever smaller corners."""
    size, lower_halves = 32, np.uint64(0xFFFF_FFFF)
    while size:
        for upper in range(64):
            if not upper & size:
                first = load(square, (upper, 0), SLICE_WORDS)
                second = load(square, (upper + size, 0), SLICE_WORDS)
                difference = ((first >> size) ^ second) & lower_halves
                store(square, (upper, 0), first ^ (difference << size))
                store(square, (upper + size, 0), second ^ difference)
        size >>= 1
        lower_halves ^= lower_halves << np.uint64(size)
