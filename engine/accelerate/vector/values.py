"""The numbers in a kernel. Arithmetic on them writes the instruction that will compute it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from llvmlite import ir

LANES = 16
INTEGER, WORD, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
FLOATS, WORDS = ir.VectorType(FLOAT, LANES), ir.VectorType(WORD, LANES)
HALVES = ir.VectorType(ir.IntType(16), LANES)


def _operator(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Any:
    def apply(self: Value, other: Value | float) -> Value:
        operands = [self.ir, self.like(other).ir][:: -1 if reflected else 1]
        if self.is_real:
            return self.of(getattr(self.builder, on_floats)(*operands, flags=["contract"]))
        return self.of(getattr(self.builder, on_integers)(*operands))

    return apply


def _comparison(symbol: str) -> Any:
    def compare(self: Value, other: Value | float) -> Value:
        write = self.builder.fcmp_ordered if self.is_real else self.builder.icmp_signed
        return self.of(write(symbol, self.ir, self.like(other).ir))

    return compare


@dataclass(frozen=True, eq=False)
class Value:
    """An integer, an address, a float, or a vector of `LANES` numbers."""

    builder: Any
    ir: Any

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __floordiv__, __lshift__, __or__ = _operator("sdiv"), _operator("shl"), _operator("or_")
    __and__, __rshift__ = _operator("and_"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))

    @property
    def is_real(self) -> bool:
        return self.ir.type in (FLOAT, FLOATS)

    def of(self, instruction: Any) -> Value:
        return Value(self.builder, instruction)

    def like(self, other: Value | float) -> Value:
        """Turn a Python number into a constant of this value's type."""
        return other if isinstance(other, Value) else self.of(self.ir.type(other))

    def where(self, condition: Value, otherwise: Value | float) -> Value:
        return self.of(self.builder.select(condition.ir, self.ir, self.like(otherwise).ir))

    def at_least(self, bound: Value | float) -> Value:
        """Like `at_most`, this leaves a NaN as it is."""
        return self.like(bound).where(self < bound, self)

    def at_most(self, bound: Value | float) -> Value:
        return self.like(bound).where(self > bound, self)

    def viewed_as(self, kind: Any) -> Value:
        return self.of(self.builder.bitcast(self.ir, kind))

    def as_integer(self) -> Value:
        """Extend a word to the width of an address."""
        return self.of(self.builder.sext(self.ir, INTEGER))

    def spread(self) -> Value:
        """Return a vector with this number in every lane."""
        blank = ir.VectorType(self.ir.type, LANES)(None)
        first = self.builder.insert_element(blank, self.ir, WORD(0))
        return self.of(self.builder.shuffle_vector(first, blank, WORDS(None)))

    def total(self) -> Value:
        """Return a vector with the sum of this one's lanes in every lane."""
        result = self
        for distance in (8, 4, 2, 1):
            partners = WORDS([lane ^ distance for lane in range(LANES)])
            result += self.of(self.builder.shuffle_vector(result.ir, result.ir, partners))
        return result

    def is_nan(self) -> Value:
        return self.of(self.builder.fcmp_unordered("uno", self.ir, self.ir))

    def call(self, name: str, result: Any, *arguments: Any) -> Value:
        """Call one of LLVM's intrinsics. It converts the forms of LLVM 15 to those of its own."""
        module = self.builder.module
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.of(self.builder.call(function, arguments))

    def sqrt(self) -> Value:
        return self.call("llvm.sqrt.v16f32", FLOATS, self.ir)

    def abs(self) -> Value:
        return self.call("llvm.fabs.v16f32", FLOATS, self.ir)

    def narrowed(self) -> Value:
        """Round floats to the nearest bf16."""
        return self.call("llvm.x86.avx512bf16.cvtneps2bf16.512", HALVES, self.ir)

    def widened(self) -> Value:
        """Turn bf16 values into floats."""
        return (self._as_words() << 16).viewed_as(FLOATS)

    def paired_with(self, other: Value) -> Value:
        """Put two vectors of bf16 values into the halves of one vector's words."""
        return self._as_words() | other._as_words() << 16

    def plus_products(self, left: Value, right: Value) -> Value:
        """Add to each float the dot product of two pairs of bf16 values."""
        return self.call("llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, self.ir, left.ir, right.ir)

    def _as_words(self) -> Value:
        return self.of(self.builder.zext(self.ir, WORDS))
