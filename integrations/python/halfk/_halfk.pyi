"""The C extension. Its functions release the GIL, and raise a ValueError for what they cannot take."""

from typing import Any, TypeAlias

Capsule: TypeAlias = Any
Activation: TypeAlias = tuple[int, float, float]  # halfk_activation
Window: TypeAlias = tuple[int, ...]  # halfk_window's eleven fields

version: str

# The library's enums.
ACCURATE: int
STRICT: int
FAST: int
NORMWISE: int
RELU: int
LEAKY_RELU: int
TANH: int
SIGMOID: int
CLIP: int
HARD_SIGMOID: int
HARD_SWISH: int
GELU: int
SILU: int
GELU_TANH: int
COPY: int
ADD: int
MULTIPLY: int

def isa() -> str: ...
def normwise_gains() -> bool: ...
def forget_threads() -> None: ...
def share_openmp(gomp_parallel: int, omp_get_thread_num: int, /) -> None: ...

# These take NumPy's arrays. A precision of -1 is the type's default.
def pack(b: object, precision: int, /) -> Capsule: ...
def matmul(a: object, b: object, precision: int, threads: int, /) -> Any:
    """Gives NotImplemented unless both are plain, aligned arrays of floats whose shapes fit."""

# These borrow DLPack's capsules, and give a new one. They compute in normwise precision.
def pack_linear(b: Capsule, /) -> Capsule: ...
def linear(
    packed: Capsule,
    x: Capsule,
    bias: Capsule | None,
    residual: Capsule | None,
    activation: Activation | None,
    gate: Capsule | None,
    threads: int,
    /,
) -> Capsule: ...
def bmm(a: Capsule, b: Capsule, threads: int, /) -> Capsule: ...
def pack_conv(weight: Capsule, bias: Capsule | None, window: Window, groups: int, /) -> Capsule: ...
def convolve(
    packed: Capsule, x: Capsule, residual: Capsule | None, activation: Activation | None, threads: int, /
) -> Capsule: ...
def pool(x: Capsule, window: Window | None, is_max: bool, counts_padding: bool, threads: int, /) -> Capsule:
    """A window of None covers the image."""

def attention(
    q: Capsule,
    k: Capsule,
    v: Capsule,
    mask: Capsule | None,
    causal: bool,
    scale: float | None,
    grouped: bool,
    threads: int,
    /,
) -> Capsule: ...
def norm(
    x: Capsule, gain: Capsule | None, bias: Capsule | None, epsilon: float, is_rms: bool, threads: int, /
) -> Capsule: ...
def elementwise(
    operation: int, a: Capsule, b: Capsule | None, activation: Activation | None, threads: int, /
) -> Capsule:
    """The result is laid out as the larger operand is."""

def contiguous(x: Capsule, threads: int, /) -> Capsule: ...
