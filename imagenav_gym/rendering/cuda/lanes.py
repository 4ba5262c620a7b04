"""The lane operations for Triton. `rendering.lanes` says what each does. One warp holds a packet."""

import triton
import triton.language as tl

# Lane by lane


@triton.jit
def arange(size: tl.constexpr) -> tl.tensor:
    return tl.arange(0, size)


@triton.jit
def where(condition: tl.tensor, yes: tl.tensor, no: tl.tensor) -> tl.tensor:
    return tl.where(condition, yes, no)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a < b, a, b)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a > b, a, b)


@triton.jit
def floor(x: tl.tensor) -> tl.tensor:
    return tl.floor(x)


@triton.jit
def absolute(x: tl.tensor) -> tl.tensor:
    return tl.abs(x)


@triton.jit
def truncate(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32)


@triton.jit
def narrow(x: tl.tensor) -> tl.tensor:
    return x.to(tl.float32)


@triton.jit
def as_float(x: tl.tensor) -> tl.tensor:
    return x.to(tl.float32, bitcast=True)


@triton.jit
def as_int(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32, bitcast=True)


# Across lanes


@triton.jit
def hold(lanes: tl.tensor) -> tl.tensor:
    return lanes


@triton.jit
def pick(held: tl.tensor, index: tl.tensor) -> tl.tensor:
    """A gather is one shuffle between threads. The sum of its one value makes that a scalar."""
    return tl.sum(tl.gather(held, tl.zeros([1], tl.int32) + index, 0))


@triton.jit
def new_stack(size: tl.constexpr) -> tl.tensor:
    return tl.zeros([size], tl.int32)


@triton.jit
def put(stack: tl.tensor, index: tl.tensor, value: tl.tensor) -> tl.tensor:
    return tl.where(tl.arange(0, stack.shape[0]) == index, value, stack)


@triton.jit
def count(mask: tl.tensor) -> tl.tensor:
    return tl.sum(mask.to(tl.int32))


@triton.jit
def least(lanes: tl.tensor) -> tl.tensor:
    return tl.min(lanes)


@triton.jit
def any_lane(mask: tl.tensor) -> tl.tensor:
    return count(mask) > 0


@triton.jit
def bits(mask: tl.tensor) -> tl.tensor:
    return tl.sum(mask.to(tl.int32) << tl.arange(0, mask.shape[0]))


@triton.jit
def lowest_bit(value: tl.tensor) -> tl.tensor:
    """That bit alone is a power of two, whose exponent a float shows."""
    return (as_int((value & -value).to(tl.float32)) >> 23) - 127


# Memory


@triton.jit
def words_at(address: tl.tensor) -> tl.tensor:
    return address.to(tl.pointer_type(tl.int32))


@triton.jit
def advance(words: tl.tensor, offset: tl.tensor) -> tl.tensor:
    return words + offset


@triton.jit
def load(words: tl.tensor, offset: tl.tensor) -> tl.tensor:
    return tl.load(words + offset)


@triton.jit
def load_floats(words: tl.tensor, offset: tl.tensor, size: tl.constexpr) -> tl.tensor:
    return as_float(tl.load(words + offset + tl.arange(0, size)))


@triton.jit
def gather(words: tl.tensor, offsets: tl.tensor, size: tl.constexpr) -> tuple[tl.tensor, ...]:
    fields = ()
    for field in tl.static_range(size):
        fields = fields + (tl.load(words + offsets + field),)  # type: ignore[assignment]  # noqa: RUF005
    return fields


@triton.jit
def prefetch(words: tl.tensor, offset: tl.tensor, size: tl.tensor) -> None:
    """Other warps work while this one waits for memory."""
