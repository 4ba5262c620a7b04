"""Arrays in a result file, compressed."""

import math
import zlib
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

Kind = Literal["float16", "float32", "bool"]
TOLERANCES = {"float16": 2e-3, "float32": 0.0, "bool": 0.0}  # relative: two steps of the rounding
SMALLEST_GAP = 1e-4


class Packed(msgspec.Struct, frozen=True, gc=False):
    """`data` is zlib's, of bytes in the order that compresses best.

    Floats give all their lowest bytes, then all the next. Tables of bool give strips of 8 columns, a byte for each row.
    """

    kind: Kind
    shape: tuple[Annotated[int, msgspec.Meta(ge=0, le=10**8)], ...]
    data: bytes

    @classmethod
    def of(cls, values: ArrayLike, kind: Kind) -> Self:
        array = np.ascontiguousarray(values, np.dtype(kind).newbyteorder("<"))
        planes = np.packbits(array, axis=-1).mT if kind == "bool" else array.reshape(-1, 1).view(np.uint8).T
        return cls(kind, array.shape, zlib.compress(planes.tobytes(), 9))

    def array(self) -> np.ndarray:
        """Of bool or float32. Raises `ValueError` if the data does not fit the shape, or is not finite."""
        dtype, count = np.dtype(self.kind).newbyteorder("<"), math.prod(self.shape)
        try:
            planes = np.frombuffer(zlib.decompressobj().decompress(self.data, count * dtype.itemsize + 1), np.uint8)
        except zlib.error as error:
            raise ValueError(f"an array cannot be unpacked: {error}") from error
        if self.kind == "bool":
            *tables, rows, columns = self.shape
            strips = planes.reshape(*tables, -(-columns // 8), rows)
            return np.unpackbits(strips.mT, axis=-1, count=columns).astype(bool)
        values = planes.reshape(dtype.itemsize, count).T.copy().view(dtype).reshape(self.shape).astype(np.float32)
        if not np.isfinite(values).all():
            raise ValueError("an array holds NaN or infinity")
        return values

    def is_close(self, other: Self) -> bool:
        """As far as two machines agree."""
        alike = (self.kind, self.shape) == (other.kind, other.shape)
        return alike and np.allclose(self.array(), other.array(), TOLERANCES[self.kind], SMALLEST_GAP)


def rounded(values: np.ndarray) -> np.ndarray:
    """The nearest values that float16 holds, as float32. Actions are played so, that a file can keep them exactly."""
    largest = float(np.finfo(np.float16).max)
    return values.clip(-largest, largest).astype(np.float16).astype(np.float32)
