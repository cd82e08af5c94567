"""The bits depend neither on the pool nor on who else is running."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import AS_A_USER, load, make_model, normal, weights

# It has what runs may share: packed weights, a weight that may be fed, values that depend only on shapes,
# a choice of type that depends on the data, several partitions and a subgraph.
NODES = """c = Conv<pads = [1, 1, 1, 1]>(x, first)  r = Relu(c)  d = Conv<pads = [1, 1, 1, 1]>(r, second)
    size = Shape(d)  positions = Resize<mode = "linear">(table, "", "", size)  e = Add(d, positions)
    f = Reshape(e, flat)  t = Transpose<perm = [0, 2, 1]>(f)  n = LayerNormalization(t, gain)
    q = MatMul(n, w)  k = Transpose<perm = [0, 2, 1]>(n)  a = MatMul(q, k)  p = Softmax(a)  o = MatMul(p, n)
    s = Atan(o)  y = If(condition)<
        then_branch = yes() => (u) {u = MatMul(s, w)},
        else_branch = no() => (v) {v = MatMul(s, default)}>"""


@pytest.fixture
def model():
    inputs = {"x": normal(1, 3, 1, 1), "condition": np.array(True), "default": weights(32, 32)}
    constants = {"first": weights(32, 3, 3, 3), "second": weights(32, 32, 3, 3), "table": normal(1, 32, 4, 4)}
    constants |= {"flat": [0, 32, -1], "gain": normal(32), "w": weights(32, 32), "default": weights(32, 32)}
    return make_model(NODES, inputs, constants)


@pytest.fixture
def feeds():
    sizes = [(4, 4, 1), (20, 9, 1), (1, 1, 1), (9, 20, 1e6), (20, 9, 1e6), (12, 12, 1)]
    feeds = [
        {"x": normal(1, 3, height, width) * np.float32(scale), "condition": np.array(i % 2 == 0)}
        for i, (height, width, scale) in enumerate(sizes)
    ]
    return [*feeds, feeds[1] | {"default": weights(32, 32)}]


def run_each(session, feeds):
    return [session.run(None, feed)[0].tobytes() for feed in feeds]


@pytest.mark.parametrize("pool", [1, 3], ids=["alone", "pooled"])
def test_callers_share_a_session(model, feeds, pool):
    expected = run_each(load(model, pool=1), feeds)
    for _ in range(3):  # the first runs of a session may do work that the later ones do not
        session = load(model, pool)
        with ThreadPoolExecutor(4) as callers:
            results = list(callers.map(lambda feed, shared=session: run_each(shared, [feed])[0], feeds * 6))
        assert results == expected * 6


def test_callers_load_run_and_drop_sessions_at_once(model, feeds):
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda _: run_each(load(model, pool=1, threads=2), feeds), range(8)))
    assert results == [results[0]] * 8


@pytest.mark.parametrize(("pool", "threads"), [(1, 64), (2, 64), (3, 2), (3, 0)])
def test_pooled_run_with_any_limit_on_threads(model, feeds, pool, threads):
    expected = run_each(load(model, pool=1, **AS_A_USER), feeds)
    assert run_each(load(model, pool, threads=threads, **AS_A_USER), feeds) == expected
