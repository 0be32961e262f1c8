"""The innermost steps of a matrix product, in LLVM's vectors, for Numba to call on addresses.

Written as loops they would not get their sums kept in registers, nor the bf16 instruction.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

# Those that Numba compiles for, which the user may have narrowed.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_BF16 = "+avx512bf16" in _FEATURES
# A tile of the result stays in the vector registers: 24 of 32, or with AVX2 12 of 16.
LANES, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
ROWS, COLUMNS = 6, LANES * _VECTORS
FLOAT_BYTES = 4

_intrinsic: Any = extending.intrinsic  # Its stubs count the context among a caller's arguments.
_WORD = ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
_ADDRESS, _PAIR = types.intp, types.UniTuple(types.intp, 2)


def _load(builder: Any, kind: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=FLOAT_BYTES)


def _store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=FLOAT_BYTES)


def _vectors(builder: Any, row: Any) -> list[Any]:
    """Return the addresses of the vectors that make up a row of `COLUMNS` floats."""
    return [builder.add(row, row.type(at * FLOAT_BYTES)) for at in range(0, COLUMNS, LANES)]


@_intrinsic
def copy_row(context: Any, source: Any, target: Any) -> Any:
    """Copy `COLUMNS` floats."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        for source, target in zip(*(_vectors(builder, x) for x in addresses), strict=True):
            _store(builder, _load(builder, _FLOATS, source), target)

    return types.void(_ADDRESS, _ADDRESS), generate


@_intrinsic
def pair_up(context: Any, low: Any, high: Any, target: Any) -> Any:
    """Round two vectors of floats to bf16, and store them in the halves of one vector's words."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        half, shift, mask = (_WORDS([_WORD(x)] * LANES) for x in (0x8000, 16, 0xFFFF0000))
        low, high = (builder.add(_load(builder, _WORDS, x), half) for x in addresses[:2])
        pairs = builder.or_(builder.lshr(low, shift), builder.and_(high, mask))
        _store(builder, pairs, addresses[2])

    return types.void(_ADDRESS, _ADDRESS, _ADDRESS), generate


def _multiply_add(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _multiply_add_pairs(builder: Any, total: Any, left: Any, right: Any) -> Any:
    # These are the types that LLVM 15 has for it, and later versions convert them.
    kind = ir.FunctionType(_FLOATS, [_FLOATS, _WORDS, _WORDS])
    dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
    return builder.call(dot, [total, *(builder.bitcast(x, _WORDS) for x in (left, right))])


def _tile_adder(multiply_add: Any) -> Any:
    def add(
        context: Any, left: Any, strides: Any, shape: Any, panel: Any, tile: Any, tile_stride: Any
    ) -> Any:
        """Add to `tile` the product of `left`, which has `shape`, and a contiguous `panel`."""
        return types.void(_ADDRESS, _PAIR, _PAIR, _ADDRESS, _ADDRESS, types.intp), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, strides, shape, panel, tile, tile_stride = arguments
        row_stride, term_stride = cgutils.unpack_tuple(builder, strides)
        count, depth = cgutils.unpack_tuple(builder, shape)
        number = count.type

        def at(address: Any, index: Any, stride: Any) -> Any:
            return builder.add(address, builder.mul(index, stride))

        # A short tile repeats its first row in place of those that it lacks.
        rows = [
            builder.select(builder.icmp_signed("<", number(row), count), number(row), number(0))
            for row in range(ROWS)
        ]
        places = [_vectors(builder, at(tile, row, tile_stride)) for row in rows]
        sums = [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in x] for x in places]
        with cgutils.for_range(builder, depth) as loop:
            panel_row = at(panel, loop.index, number(COLUMNS * FLOAT_BYTES))
            rights = [_load(builder, _FLOATS, x) for x in _vectors(builder, panel_row)]
            for row, totals in zip(rows, sums, strict=True):
                address = at(at(left, row, row_stride), loop.index, term_stride)
                factor = _load(builder, ir.FloatType(), address)
                factors = builder.insert_element(_FLOATS(None), factor, _WORD(0))
                factors = builder.shuffle_vector(factors, factors, _WORDS(None))
                for right, total in zip(rights, totals, strict=True):
                    builder.store(multiply_add(builder, builder.load(total), factors, right), total)
        # All loads come first, so that a repeated row is added only once.
        results = [
            (builder.fadd(_load(builder, _FLOATS, place), builder.load(total)), place)
            for row in range(ROWS)
            for place, total in zip(places[row], sums[row], strict=True)
        ]
        for result, place in results:
            _store(builder, result, place)

    return _intrinsic(add)


add_tile = _tile_adder(_multiply_add)
add_paired_tile = _tile_adder(_multiply_add_pairs) if HAS_BF16 else add_tile
"""For operands from `pair_up`. It may be called only if `HAS_BF16`."""
