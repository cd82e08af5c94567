"""halfk.matmul and halfk.pack, against NumPy."""

import inspect
import os
import pickle
import re
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import halfk
import numpy as np
import pytest


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_is_product(c, a, b):
    """Within normwise precision's proved bound, and the result's own rounding."""
    like = np.matmul(a, b)
    assert (type(c), c.shape, c.dtype) == (type(like), like.shape, like.dtype)
    a, b = a.astype(np.float64), b.astype(np.float64)
    norms = np.sqrt((a * a) @ np.ones_like(b) * (np.ones_like(a) @ (b * b)))
    assert np.all(np.abs(c - a @ b) <= 2**-10 * norms + np.finfo(c.dtype).eps * np.abs(a @ b) + 2**-24)


def with_random_strides(random, shape):
    dtype = random.choice([np.float16, np.float32])
    order, steps = random.permutation(len(shape)), random.choice([1, 1, 1, 1, 2, -1, -3], len(shape))
    stored = [shape[i] * abs(steps[i]) + random.integers(3) for i in order]
    whole = random.standard_normal(stored).astype(dtype).transpose(np.argsort(order))
    x = whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    repeated = tuple(slice(1 if random.random() < 0.08 else None) for _ in shape)
    return np.broadcast_to(x[repeated], shape)


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_strides_and_types(seed):
    random = np.random.default_rng(seed)
    for _ in range(150):
        m, n, k = random.choice([0, 1, 1, 2, 3, 7, 16, 17, 33, 64, 65, 130], 3)
        batch = random.choice([0, 1, 2, 3, 4], random.integers(3), p=[0.04, 0.24, 0.24, 0.24, 0.24])

        def leading(batch=batch):
            return [size if random.random() < 0.7 else 1 for size in batch[random.integers(len(batch) + 1) :]]

        a = with_random_strides(random, [k] if random.random() < 0.15 else [*leading(), m, k])
        b = with_random_strides(random, [k] if random.random() < 0.15 else [*leading(), k, n])
        assert_is_product(halfk.matmul(a, b, threads=random.integers(1, 4)), a, b)
        if b.ndim == 2:
            assert_is_product(halfk.matmul(a, halfk.pack(b)), a, b)


@pytest.mark.parametrize(
    "shapes",
    [
        ((700, 3, 4), (700, 4, 5)),
        ((2, 1, 2, 1, 2, 1, 2, 1, 3, 4), (2, 1, 1, 1, 1, 3, 4, 5)),
        ((2, 1, 2, 1, 2, 1, 2, 1, 3, 4), (4,)),
        ((4,), (2, 1, 2, 1, 2, 1, 2, 1, 4, 3)),
        ((300, 700), (700, 500)),
    ],
)
def test_long_batches_high_ranks_and_large_matrices(shapes):
    a, b = (normal(*shape) for shape in shapes)
    assert_is_product(halfk.matmul(a, b), a, b)


def test_float32_keeps_its_range():
    a, b = normal(70, 300) * 1e20, normal(300, 80) * 1e-25
    for c in halfk.matmul(a, b), halfk.matmul(a, halfk.pack(b)):
        assert np.linalg.norm(c - a @ b) < 3e-4 * np.linalg.norm(a @ b)


def test_float16_is_accurate_unless_told_otherwise():
    a, b = normal(128, 256, dtype=np.float16), normal(256, 128, dtype=np.float16)
    assert np.array_equal(halfk.matmul(a, b), halfk.matmul(a, b, precision="accurate"))
    strict = halfk.matmul(a.astype(np.float32), b, precision="strict")
    assert np.abs(strict - a.astype(float) @ b).max() < 1e-4
    assert_is_product(halfk.matmul(a, halfk.pack(b, precision="normwise")), a, b)


def test_a_packed_matrix_is_a_copy_with_one_precision():
    a, b = normal(5, 40), normal(40, 30)
    packed, original = halfk.pack(b), b.copy()
    b[:] = 0
    assert (packed.shape, packed.dtype) == ((40, 30), np.float32)
    assert_is_product(halfk.matmul(a, packed), a, original)
    with pytest.raises(ValueError, match="NORMWISE"):
        halfk.matmul(a, packed, precision="strict")
    with pytest.raises(ValueError, match="NORMWISE"):
        halfk.pack(original * 1e6, precision="accurate")
    with pytest.raises(TypeError, match="pack it again"):
        pickle.dumps(packed)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def in_records(x):
    records = np.zeros(x.shape, [("x", x.dtype), ("tag", np.uint16)])
    records["x"] = x
    return records["x"]


@pytest.mark.parametrize(
    "disguise", [memoryview, OnlyDLPack, unaligned, in_records, lambda x: x.astype(">f4"), list]
)
def test_other_holders_of_floats(disguise):
    a, b = normal(9, 20), normal(20, 11)
    assert_is_product(halfk.matmul(disguise(a), disguise(b)), a, b)
    assert_is_product(halfk.matmul(a, halfk.pack(disguise(b))), a, b)


@pytest.mark.parametrize(
    "shapes", [((2, 3), (4, 5)), ((3,), (4,)), ((), (3,)), ((3, 3), ()), ((2, 3, 4), (3, 4, 5))]
)
def test_wrong_shapes_raise_numpys_errors(shapes):
    a, b = (np.ones(shape, np.float32) for shape in shapes)
    with pytest.raises(ValueError) as numpys:
        np.matmul(a, b)
    for operand in [b, halfk.pack(b)] if b.ndim == 2 else [b]:
        with pytest.raises(ValueError, match=re.escape(str(numpys.value))):
            halfk.matmul(a, operand)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.complex64, np.bool_, object, "U1", "M8[s]"])
def test_other_types_are_refused(dtype):
    wrong, right = np.zeros((2, 2), dtype), normal(2, 2)
    for call in (
        lambda: halfk.matmul(wrong, right),
        lambda: halfk.matmul(right, wrong),
        lambda: halfk.pack(wrong),
    ):
        with pytest.raises(TypeError, match=re.escape(str(wrong.dtype))):
            call()


def test_wrong_options_are_named():
    a = normal(2, 2)
    with pytest.raises(ValueError, match="'exact'"):
        halfk.matmul(a, a, precision="exact")
    with pytest.raises(ValueError, match="threads"):
        halfk.matmul(a, a, threads=0)
    with pytest.raises(TypeError):
        halfk.matmul(a, a, threads=1.5)
    with pytest.raises(ValueError, match=r"\(2, 2, 2\)"):
        halfk.pack(normal(2, 2, 2))
    with pytest.raises(TypeError, match="Packed"):
        halfk.matmul(halfk.pack(a), a)
    assert list(inspect.signature(halfk.matmul).parameters) == ["a", "b", "precision", "threads"]


def test_threads_change_no_bit_and_may_call_at_once():
    a, packed = normal(200, 300), halfk.pack(normal(300, 200))
    alone = halfk.matmul(a, packed, threads=1)
    with ThreadPoolExecutor(4) as callers:
        results = callers.map(lambda i: halfk.matmul(a, packed, threads=1 + i % 5), range(200))
        assert all(np.array_equal(c, alone) for c in results)


def test_it_releases_the_gil():
    """With no switching on a timer, the other thread can run only during a call."""
    a, go, ran = normal(300, 300), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(halfk.matmul(a, a, threads=1) is not None and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_has_threads_of_its_own():
    a = normal(300, 300)
    c = halfk.matmul(a, a, threads=2)
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        os._exit(not np.array_equal(halfk.matmul(a, a, threads=2), c))
    assert os.waitpid(child, 0)[1] == 0
