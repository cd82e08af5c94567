"""Random graphs against the stock provider's fp32."""

import numpy as np
import pytest

from harness import BOTH_WAYS, as_array, load, load_stock, make_model, normal, session_options
from random_graphs import Builder

GRAPHS = 40  # for each test


def run_bound(session, inputs, like):
    """Into buffers of the caller's, which start as NaN."""
    binding, outputs = (
        session.io_binding(),
        [np.full(value.shape, np.nan, inputs["x"].dtype) for value in like],
    )
    for name, value in inputs.items():
        binding.bind_input(name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
    for declared, buffer in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(declared.name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
    session.run_with_iobinding(binding)
    return outputs


def check_graph(seed, floats, **options):
    any_batch, way = seed % 3 > 0, BOTH_WAYS[seed % 2]
    builder = Builder(seed, any_batch, extreme=floats is np.float32 and not options)
    while len(builder.nodes) < 16:
        builder.grow()
    names, shape = list(builder.shapes), builder.shapes["x"]
    second, third = builder.random.choices(names, k=2)
    nodes = "  ".join(
        [*builder.nodes, f"y = Identity({names[-1]})  y2 = Neg({second})  y3 = Identity({third})"]
    )
    batches = [shape[0], 0, 5, shape[0], 1] if any_batch else [shape[0]] * 2
    feeds = [{"x": normal(n, *shape[1:]), "condition": np.array(i % 2 == 0)} for i, n in enumerate(batches)]

    stock = load_stock(make_model(nodes, feeds[0], builder.constants))
    model = make_model(nodes, feeds[0], builder.constants, floats=floats)
    halfk, twin = (
        load(model, **way | options),
        load_stock(model, session_options(1, optimise=way["optimise"])),
    )
    tolerance = 4e-3 if floats is np.float32 and not options else 1e-2
    results = []
    for turn, feed in enumerate(feeds):
        inputs = {name: as_array(value, floats) for name, value in feed.items()}
        try:
            expected = stock.run(None, feed)
            twin.run(None, inputs)
        except Exception:
            assert feed["x"].size == 0, "some of stock's operators refuse an empty batch, but only that"
            continue
        actual = (
            run_bound(halfk, inputs, expected)
            if turn in (1, 3) and feed["x"].size
            else halfk.run(None, inputs)
        )
        np.testing.assert_array_equal(inputs["x"], feed["x"])
        results += zip(actual, expected, strict=True)
    for actual, expected in results:  # only now, since a later run must not change an earlier one's outputs
        # Means and sums may cancel, so the error is measured against the values that went in.
        margin = tolerance * np.abs(expected).max(initial=4) / 4
        np.testing.assert_allclose(
            actual.astype(np.float32), expected, tolerance, margin, err_msg=nodes, strict=True
        )


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(n * GRAPHS, marks=pytest.mark.large) for n in range(1, 5))]
)
@pytest.mark.parametrize(
    ("floats", "options"),
    [(np.float32, {}), (np.float16, {}), (np.float32, {"fp32_as_fp16": 1})],
    ids=["fp32", "fp16", "fp32_as_fp16"],
)
def test_random_graphs(floats, options, first_seed):
    for seed in range(first_seed, first_seed + GRAPHS):
        normal.calls = 0
        print(f"Seed {seed}")
        check_graph(seed, floats, **options)
