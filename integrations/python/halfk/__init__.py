"""Fast matrix products of float16 and float32 arrays. For PyTorch's models, see halfk.torch."""

import operator
import os
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _halfk
from ._halfk import isa

__all__ = ["Packed", "Precision", "isa", "matmul", "pack"]
__version__ = _halfk.version

Precision: TypeAlias = Literal["strict", "accurate", "normwise", "fast"]

_PRECISIONS: dict[Precision | None, int] = {
    None: -1,
    "strict": _halfk.STRICT,
    "accurate": _halfk.ACCURATE,
    "normwise": _halfk.NORMWISE,
    "fast": _halfk.FAST,
}


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_DEFAULT_THREADS = _default_threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_halfk.forget_threads)


class Packed:
    """A copy of a matrix, in the order that the kernels read. `pack` makes one, and threads may share it."""

    __slots__ = ("_capsule", "dtype", "precision", "shape")

    def __init__(self, b: ArrayLike, precision: Precision | None) -> None:
        matrix = _with_native_floats(_as_array(b), "pack")
        if matrix.ndim != 2:
            raise ValueError(f"pack: b must be a matrix, but its shape is {matrix.shape}")
        self._capsule = _halfk.pack(matrix, _precision_code(precision))
        self.shape: tuple[int, ...] = matrix.shape
        self.dtype: np.dtype[Any] = matrix.dtype
        self.precision = precision

    def __repr__(self) -> str:
        return f"<halfk.Packed {self.shape[0]}x{self.shape[1]} {self.dtype}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a packed matrix suits only this CPU, so pickle the matrix itself, and pack it again")


def pack(b: ArrayLike, *, precision: Precision | None = None) -> Packed:
    """Packs a matrix once, to pass to `matmul` as `b`. Those products take this precision by default."""
    return Packed(b, precision)


def matmul(
    a: ArrayLike, b: ArrayLike | Packed, *, precision: Precision | None = None, threads: int | None = None
) -> Any:
    """numpy.matmul for float16 and float32, with its shapes, broadcasting and result type.

    By default a float16 result is "accurate", and a float32 one is "normwise". Only "normwise" keeps
    float32's range: the others round the operands to float16 first. `threads` is OMP_NUM_THREADS by default,
    or else the number of CPUs.
    """
    if threads is None:
        threads = _DEFAULT_THREADS
    elif (threads := operator.index(threads)) < 1:
        raise ValueError(f"matmul: threads must be at least 1, but it is {threads}")
    operand = b
    if type(b) is Packed:
        operand = b._capsule
        if precision is None:
            precision = b.precision
    code = -1 if precision is None else _precision_code(precision)
    c = _halfk.matmul(a, operand, code, threads)
    return _convert_and_multiply(a, b, code, threads) if c is NotImplemented else c


def _precision_code(precision: Precision | None) -> int:
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {list(_PRECISIONS)}, but it is {precision!r}")
    return _PRECISIONS[precision]


def _as_array(x: Any) -> NDArray[Any]:
    return np.from_dlpack(x) if hasattr(x, "__dlpack__") and not hasattr(x, "__array__") else np.asarray(x)


def _with_native_floats(x: NDArray[Any], call: str) -> NDArray[Any]:
    if x.dtype.char not in "ef":
        raise TypeError(f"{call}: halfk takes float16 and float32, but an operand is {x.dtype}")
    return np.require(x, x.dtype.char, "A")


def _convert_and_multiply(a: Any, b: Any, precision: int, threads: int) -> Any:
    """For what the extension does not read as it is, and for wrong shapes, whose errors are NumPy's own."""
    if isinstance(a, Packed):
        raise TypeError("matmul: only b may be Packed")
    packed = b if isinstance(b, Packed) else None
    a = _as_array(a)
    b = np.broadcast_to(packed.dtype.type(0), packed.shape) if packed else _as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        np.matmul(a, b)
    a, b = _with_native_floats(a, "matmul"), _with_native_floats(b, "matmul")
    pairs = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if a.shape[-1] != b.shape[-min(b.ndim, 2)] or any(1 != i != j != 1 for i, j in pairs):
        np.matmul(a, b)
    c = _halfk.matmul(a, packed._capsule if packed else b, precision, threads)
    if c is not NotImplemented:
        return c

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # it has too many axes for the extension

    def with_one_batch_axis(x: NDArray[Any]) -> NDArray[Any]:
        if x.ndim <= 2:
            return x
        return np.broadcast_to(x, batch + x.shape[-2:]).reshape(int(np.prod(batch)), *x.shape[-2:])

    a, b = with_one_batch_axis(a), packed._capsule if packed else with_one_batch_axis(b)
    c = _halfk.matmul(a, b, precision, threads)
    return c.reshape(batch + c.shape[1:])
