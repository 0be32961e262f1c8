"""Loops, memory and compilation for kernels that are written in `Value`s.

A kernel's function runs once, to write its code. So Python's own loops and conditions are unrolled
and decided then, and only a loop over `steps` is one in the compiled code.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, signature
from typing import Any, TypeAlias

from llvmlite import binding, ir

from engine.accelerate.vector.values import (
    FLOAT,
    FLOATS,
    HALVES,
    INTEGER,
    LANES,
    WORD,
    WORDS,
    Value,
)

PREFETCH_DISTANCE = 1024
"""In values. The processor itself does not fetch ahead of masked loads."""

_MASK = ir.VectorType(ir.IntType(1), LANES)
_BYTES = {INTEGER: 8, FLOAT: 4, WORD: 4, HALVES.element: 2}
_SUFFIXES = {FLOATS: "v16f32", WORDS: "v16i32", HALVES: "v16i16"}


def steps(stop: Value, step: Value | int = 1, sums: list[Value] | None = None) -> Iterator[Value]:
    """Loop as over `range(0, stop, step)`. The body may replace the items of `sums`."""
    builder, carried = stop.builder, sums or []
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    firsts = [stop.like(0), *carried]
    index, *current = variables = [stop.of(builder.phi(each.ir.type)) for each in firsts]
    builder.cbranch((index < stop).ir, body, after)
    builder.position_at_end(body)
    carried[:] = current
    yield index
    for variable, first, later in zip(variables, firsts, [index + step, *carried], strict=True):
        variable.ir.add_incoming(first.ir, before)
        variable.ir.add_incoming(later.ir, builder.block)
    builder.branch(test)
    builder.position_at_end(after)
    carried[:] = current


def lanes_below(count: Value) -> Value:
    """Return the mask of the first `count` lanes. Loads give zero in the others."""
    limit = count.of(count.builder.trunc(count.at_most(LANES).ir, WORD))
    return limit.spread() > count.of(WORDS(list(range(LANES))))


def vectors(count: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over `count` items, with the place and the mask of each vector."""
    for at in steps(count, LANES):
        yield at, lanes_below(count - at)


def many_vectors(count: Value) -> Iterator[tuple[Value, Value]]:
    """Loop as `vectors` does, more quickly. The body is compiled twice, once for whole vectors."""
    whole = count - (count & LANES - 1)
    for at in steps(whole, LANES):
        yield at, count.of(_MASK([1] * LANES))
    for _ in steps(count - whole, LANES):
        yield whole, lanes_below(count - whole)


def sweep(count: Value, period: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Loop as `vectors` does, and give the place within a `period` of whole vectors too."""
    for start in steps(count, period):
        for column, mask in many_vectors((count - start).at_most(period)):
            yield start + column, column, mask


def zeros(beside: Value) -> Value:
    return beside.of(FLOATS(None))


@dataclass(frozen=True)
class Array:
    """A tensor's memory. Adding to it gives the part from that item on."""

    address: Value
    item: Any

    def __add__(self, items: Value | int) -> Array:
        return Array(self.address + items * _BYTES[self.item], self.item)

    def __getitem__(self, index: Value | int) -> Value:
        return (self + index).read(self.item)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        (self + index).store(value)

    def read(self, kind: Any) -> Value:
        return self.address.of(self.address.builder.load(self._pointer(kind), align=1))

    def load(self, mask: Value | None = None) -> Value:
        """Read a vector."""
        kind = ir.VectorType(self.item, LANES)
        if mask is None:
            return self.read(kind)
        name = f"llvm.masked.load.{_SUFFIXES[kind]}.p0"
        return mask.call(name, kind, self._pointer(kind), WORD(1), mask.ir, kind(None))

    def stream(self, mask: Value) -> Value:
        """Read a vector of a long run, and ask for a later part of it."""
        later = (self + PREFETCH_DISTANCE)._pointer(ir.IntType(8))
        mask.call("llvm.prefetch.p0", ir.VoidType(), later, WORD(0), WORD(3), WORD(1))
        return self.load(mask)

    def store(self, value: Value, mask: Value | None = None) -> None:
        pointer = self._pointer(value.ir.type)
        if mask is None:
            value.builder.store(value.ir, pointer, align=1)
        else:
            name = f"llvm.masked.store.{_SUFFIXES[value.ir.type]}.p0"
            mask.call(name, ir.VoidType(), value.ir, pointer, WORD(1), mask.ir)

    def add(self, value: Value, mask: Value | None = None) -> None:
        self.store(self.load(mask) + value, mask)

    def gather(self, indices: Value) -> Value:
        """Read the floats at a vector of indices, with zero for a negative one."""
        start, mask = self._pointer(ir.IntType(8)), indices >= 0
        name = "llvm.x86.avx512.mask.gather.dps.512"
        return indices.call(name, FLOATS, FLOATS(None), start, indices.ir, mask.ir, WORD(4))

    def _pointer(self, kind: Any) -> Any:
        return self.address.builder.inttoptr(self.address.ir, kind.as_pointer())


# A kernel's annotations say what each of its arguments is.
Integer: TypeAlias = Value
Real: TypeAlias = Value
Bf16s: TypeAlias = Array
Floats: TypeAlias = Array
Words: TypeAlias = Array
Integers: TypeAlias = Array
_ITEMS = {"Bf16s": HALVES.element, "Floats": FLOAT, "Words": WORD, "Integers": INTEGER}


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` on first use, once for each value of its positional arguments.

    Its keyword arguments are those of the compiled code, which takes tensors and numbers for them.
    """
    parameters = signature(function).parameters.values()
    kinds = {x.name: x.annotation for x in parameters if x.kind is Parameter.KEYWORD_ONLY}

    @cache
    def variant(*constants: Hashable) -> Any:
        return _compile(function, constants, kinds)

    def run(*constants: Hashable, **arguments: Any) -> None:
        variant(*constants)(
            *[arguments[x].data_ptr() if kinds[x] in _ITEMS else arguments[x] for x in kinds]
        )

    return run


def _compile(
    function: Callable[..., None], constants: tuple[Hashable, ...], kinds: dict[str, str]
) -> Any:
    module, reals = ir.Module(), [kind == "Real" for kind in kinds.values()]
    prototype = ir.FunctionType(ir.VoidType(), [FLOAT if real else INTEGER for real in reals])
    entry = ir.Function(module, prototype, function.__name__)
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments: dict[str, Value | Array] = {}
    for (name, kind), argument in zip(kinds.items(), entry.args, strict=True):
        value = Value(builder, argument)
        arguments[name] = Array(value, _ITEMS[kind]) if kind in _ITEMS else value
    function(*constants, **arguments)
    builder.ret_void()

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    module.triple = binding.get_process_triple()
    machine = binding.Target.from_triple(module.triple).create_target_machine(
        features="+avx512bf16,+avx512bw,+avx512dq,+avx512vl,+fma", jit=True
    )
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    types = [ctypes.c_float if real else ctypes.c_int64 for real in reals]
    compiled: Any = ctypes.CFUNCTYPE(None, *types)(engine.get_function_address(entry.name))
    compiled.engine = engine  # It owns the code.
    return compiled
