"""The lane operations that the ray caster is written in, for Numba: short vectors that LLVM keeps in SIMD registers.

Lanes hold float32, int32 or booleans. Python's arithmetic, bitwise and comparison operators work on them, and
spread a scalar operand over all lanes. `cuda.lanes` has the same operations for Triton.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

I8, I32, I64, F32 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()
ELEMENTS = {types.float32: F32, types.int32: I32, types.boolean: ir.IntType(1)}
Words = types.CPointer(types.int32)


class Lanes(types.Type):
    """The Numba type of `count` values of `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.llvm = ir.VectorType(ELEMENTS[dtype], count)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def _indices(values: Any) -> ir.Constant:
    values = list(values)
    return ir.Constant(ir.VectorType(I32, len(values)), values)


def _common(*operands: Any) -> Lanes:
    """The type that lanes and scalars are brought to before they meet."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))
    floating = any(isinstance(getattr(operand, "dtype", operand), types.Float) for operand in operands)
    return Lanes(types.float32 if floating else lanes.dtype, lanes.count)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    if isinstance(source, Lanes):
        return value if source == target else builder.sitofp(value, target.llvm)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(target.llvm(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, _indices([0] * target.count))


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    """Call an LLVM intrinsic that is overloaded on the type of its first argument."""
    first = arguments[0].type
    is_lanes = isinstance(first, ir.VectorType)
    suffix = f"v{first.count}{first.element.intrinsic_name}" if is_lanes else first.intrinsic_name
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


# Operators


def _define(function: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba a binary operator. `emit(builder, floating, a, b)` writes its instruction."""

    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if not any(isinstance(operand, Lanes) for operand in operands):
                return None
            common = _common(*operands)
            return (Lanes(types.boolean, common.count) if compares else common)(*operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args)
        a, b = (_convert(context, builder, *pair, common) for pair in zip(values, signature.args, strict=True))
        return emit(builder, common.dtype == types.float32, a, b)

    infer_global(function)(Typing)
    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(lower)


def _arithmetic(for_floats: str, for_ints: str) -> Callable[..., Any]:
    """`contract` lets LLVM fuse a product with the sum that follows it."""
    return lambda builder, floating, a, b: (
        getattr(builder, for_floats)(a, b, flags=["contract"]) if floating else getattr(builder, for_ints)(a, b)
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, floating, a, b: (builder.fcmp_ordered if floating else builder.icmp_signed)(symbol, a, b)


_define(operator.add, _arithmetic("fadd", "add"))
_define(operator.sub, _arithmetic("fsub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul"))
_define(operator.truediv, _arithmetic("fdiv", ""))
_define(operator.and_, _arithmetic("", "and_"))
_define(operator.or_, _arithmetic("", "or_"))
_define(operator.lshift, _arithmetic("", "shl"))
_define(operator.rshift, _arithmetic("", "ashr"))
for _function, _symbol in (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">="):
    _define(_function, _comparison(_symbol), compares=True)


# Lane by lane


@intrinsic(prefer_literal=True)
def arange(_: Any, size: Any) -> Any:
    """The lanes 0, 1, ..., size - 1, for a constant size."""
    return Lanes(types.int32, size.literal_value)(size), lambda *_: _indices(range(size.literal_value))


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes` where the condition holds, else `no`. Any of the three, but not all, may be scalars."""
    values = _common(yes, no) if any(isinstance(value, Lanes) for value in (yes, no)) else None
    result = values or _common(Lanes(types.int32, condition.count), yes, no)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choices = (_convert(context, builder, arguments[i], signature.args[i], result) for i in (1, 2))
        return builder.select(arguments[0], *choices)

    return result(condition, yes, no), emit


def _extreme(symbol: str) -> Any:
    def choose(_: Any, a: Any, b: Any) -> Any:
        result = _common(a, b)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            x, y = (_convert(context, builder, arguments[i], signature.args[i], result) for i in (0, 1))
            return builder.select(_comparison(symbol)(builder, result.dtype == types.float32, x, y), x, y)

        return result(a, b), emit

    return intrinsic(choose)


# Both give their second operand where the first is NaN, which the shader relies on to stay in bounds.
minimum = _extreme("<")
maximum = _extreme(">")


def _unary(dtype: Any, emit: Callable[..., Any]) -> Any:
    """An operation on lanes, or on one number."""

    def apply(_: Any, lanes: Any) -> Any:
        result = Lanes(dtype, lanes.count) if isinstance(lanes, Lanes) else dtype
        return result(lanes), lambda context, builder, _, values: emit(builder, *values, context.get_value_type(result))

    return intrinsic(apply)


floor = _unary(types.float32, lambda builder, x, result: _call(builder, "floor", result, x))
absolute = _unary(types.float32, lambda builder, x, result: _call(builder, "fabs", result, x))
truncate = _unary(types.int32, lambda builder, x, result: builder.fptosi(x, result))
narrow = _unary(types.float32, lambda builder, x, result: builder.fptrunc(x, result))
as_float = _unary(types.float32, lambda builder, x, result: builder.bitcast(x, result))
as_int = _unary(types.int32, lambda builder, x, result: builder.bitcast(x, result))


# Across lanes


def _spill(builder: Any, lanes: Any) -> Any:
    """Put lanes in memory, where reading one costs less than extracting it from a register."""
    memory = cgutils.alloca_once(builder, lanes.type)
    builder.store(lanes, memory)
    # An empty piece of assembly that might touch the memory keeps LLVM from undoing this.
    builder.asm(ir.FunctionType(ir.VoidType(), [memory.type]), "", "r,~{memory}", [memory], side_effect=True)
    return builder.bitcast(memory, lanes.type.element.as_pointer())


@intrinsic
def hold(_: Any, lanes: Any) -> Any:
    """Lanes in a form that `pick` reads, until the calling function returns."""
    return types.CPointer(lanes.dtype)(lanes), lambda _, builder, __, arguments: _spill(builder, *arguments)


@intrinsic
def pick(_: Any, held: Any, index: Any) -> Any:
    """The value in one of the lanes that `hold` or `new_stack` gave."""
    return held.dtype(held, types.int64), lambda _, builder, __, arguments: builder.load(
        builder.gep(arguments[0], [arguments[1]])
    )


@intrinsic(prefer_literal=True)
def new_stack(_: Any, size: Any) -> Any:
    """Room for `size` integers, until the calling function returns."""
    return Words(size), lambda _, builder, *__: cgutils.alloca_once(builder, I32, size.literal_value)


@intrinsic
def put(_: Any, stack: Any, index: Any, value: Any) -> Any:
    """The stack with one value replaced. Use only the result from here on: in Triton a stack is a value."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        builder.store(arguments[2], builder.gep(arguments[0], [arguments[1]]))
        return arguments[0]

    return Words(Words, types.int64, types.int32), emit


@intrinsic
def count(_: Any, mask: Any) -> Any:
    """In how many lanes a condition holds."""
    return types.int64(mask), lambda _, builder, __, arguments: builder.ctpop(_bits(builder, *arguments))


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    """The smallest value of integer lanes."""
    return types.int32(lanes), lambda _, builder, __, arguments: _call(builder, "vector.reduce.smin", I32, *arguments)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a condition holds anywhere."""
    return types.boolean(mask), lambda _, builder, __, arguments: _call(
        builder, "vector.reduce.or", ir.IntType(1), *arguments
    )


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i's condition."""
    return types.int64(mask), lambda _, builder, __, arguments: _bits(builder, *arguments)


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest 1 in an integer that is not 0."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


# Memory. Offsets count 32-bit words.


@intrinsic
def words_at(_: Any, address: Any) -> Any:
    """A pointer from an integer address."""
    return Words(types.int64), lambda _, builder, __, arguments: builder.inttoptr(arguments[0], I32.as_pointer())


def _address(builder: Any, words: Any, offset: Any, pointee: ir.Type) -> Any:
    return builder.bitcast(builder.gep(words, [offset]), pointee.as_pointer())


@intrinsic
def load(_: Any, words: Any, offset: Any) -> Any:
    """One integer."""
    return types.int32(Words, types.int64), lambda _, builder, __, arguments: builder.load(
        _address(builder, arguments[0], arguments[1], I32)
    )


@intrinsic(prefer_literal=True)
def load_floats(_: Any, words: Any, offset: Any, size: Any) -> Any:
    """`size` consecutive floats, one in each lane."""
    result = Lanes(types.float32, size.literal_value)
    return result(Words, types.int64, size), lambda _, builder, __, arguments: builder.load(
        _address(builder, arguments[0], arguments[1], result.llvm), align=4
    )


@intrinsic(prefer_literal=True)
def gather(_: Any, words: Any, offsets: Any, size: Any) -> Any:
    """Read `size` consecutive integers at each lane's offset, as a tuple of `size` lanes. `size` is a power of two.

    Each record is one load, and the records are then transposed, so that each cache line is touched once.
    """
    width = size.literal_value
    result = types.UniTuple(offsets, width)

    def join(builder: Any, vectors: list[Any]) -> Any:
        while len(vectors) > 1:
            both = _indices(range(2 * vectors[0].type.count))
            vectors = [builder.shuffle_vector(a, b, both) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
        return vectors[0]

    def transpose(builder: Any, records: list[Any]) -> list[Any]:
        """Sixteen records to `width` vectors, by parting even from odd elements log₂(width) times."""
        rows = [join(builder, records[i : i + 16 // width]) for i in range(0, 16, 16 // width)]
        for _ in range(width.bit_length() - 1):
            pairs = list(zip(rows[::2], rows[1::2], strict=True))
            rows = [builder.shuffle_vector(a, b, _indices(range(odd, 32, 2))) for odd in (0, 1) for a, b in pairs]
        return rows

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        spilled, records = _spill(builder, arguments[1]), []
        for lane in range(offsets.count):
            offset = builder.load(builder.gep(spilled, [I32(lane)]))
            records.append(builder.load(_address(builder, arguments[0], offset, ir.VectorType(I32, width)), align=4))
        groups = [transpose(builder, records[i : i + 16]) for i in range(0, offsets.count, 16)]
        return context.make_tuple(builder, result, [join(builder, list(field)) for field in zip(*groups, strict=True)])

    return result(Words, offsets, size), emit


@intrinsic(prefer_literal=True)
def store_rows(_: Any, address: Any, stride: Any, lanes: Any, columns: Any, size: Any) -> Any:
    """Write the lowest `size` bytes of each lane, in rows of `columns` lanes that begin `stride` bytes apart."""
    width, kept = columns.literal_value, size.literal_value

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        data = builder.bitcast(arguments[2], ir.VectorType(I8, 4 * lanes.count))
        for row in range(lanes.count // width):
            chosen = _indices(4 * (row * width + column) + byte for column in range(width) for byte in range(kept))
            values = builder.shuffle_vector(data, data, chosen)
            target = builder.add(arguments[0], builder.mul(arguments[1], I64(row)))
            builder.store(values, builder.inttoptr(target, values.type.as_pointer()), align=1)

    return types.void(types.int64, types.int64, lanes, columns, size), emit


@intrinsic
def advance(_: Any, words: Any, offset: Any) -> Any:
    """A pointer, `offset` words further on."""
    return Words(Words, types.int64), lambda _, builder, __, arguments: _address(
        builder, arguments[0], arguments[1], I32
    )


@intrinsic(prefer_literal=True)
def prefetch(_: Any, words: Any, offset: Any, size: Any) -> Any:
    """A hint that `size` words will be read soon."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for line in range(0, size.literal_value, 16):
            address = _address(builder, arguments[0], builder.add(arguments[1], I64(line)), I8)
            builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, to keep, as data

    return types.void(Words, types.int64, size), emit
