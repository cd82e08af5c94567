"""What must stay in fp32, although the provider computes in fp16."""

import numpy as np
import pytest

from harness import assert_close, check, make_model, normal, run_halfk, run_stock

FLOAT, FLOAT16 = 1, 10


@pytest.mark.parametrize(
    "angle",
    [
        f"p = Cast<to = {FLOAT}>(position)  a = MatMul(p, frequency)",
        f"p = Cast<to = {FLOAT}>(position)  m = MatMul(frequency, p)  a = Concat<axis = 1>(m, m)",
        f"p = Cast<to = {FLOAT}>(position)  a = Mul(p, frequency)",
        "a = Gather(angles, position)",
    ],
)
def test_positions_never_pass_through_fp16(angle):
    constants = {"frequency": [[1.0]], "angles": np.arange(4096.0).reshape(-1, 1)}
    cosine, sine = check(
        f"{angle}  y = Cos(a)  y2 = Sin(a)", {"position": np.array([[2049]])}, constants
    ).outputs
    assert (cosine.flat[0], sine.flat[0]) == pytest.approx((0.777, 0.630), abs=1e-3)


@pytest.mark.parametrize("weights", ["p", "y2"], ids=["fused", "unfused"])
def test_lowest_fp32_mask_gives_no_nan(weights):
    nodes = f"""hidden = Sub(one, keep)  mask = Mul(hidden, lowest)  a = MatMul(q, k)  s = Add(a, mask)
        {weights} = Softmax(s)  y = MatMul({weights}, v)"""
    keep = np.float32([[1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
    inputs = {"q": normal(3, 8, scale=0.5), "k": normal(8, 4), "v": normal(4, 8), "keep": keep}
    outcome = check(nodes, inputs, {"one": 1.0, "lowest": float(np.finfo(np.float32).min)})
    assert not outcome.placement.left


@pytest.mark.parametrize("square", ["Mul(p, p)", "Pow(p, two)"])
def test_squares_of_an_fp32_model_do_not_overflow(square):
    nodes = f"p = MatMul(x, w)  q = {square}  y = ReduceMean(q)"
    check(nodes, {"x": normal(4, 16, scale=500)}, {"w": normal(16, 8), "two": 2.0})


@pytest.mark.parametrize("scale", [1e6, 1e-8])
@pytest.mark.parametrize(("operator", "shape"), [("MatMul", (4, 4)), ("Conv", (2, 4, 3))])
def test_weights_outside_fp16_are_left(operator, shape, scale):
    outcome = check(f"y = {operator}(x, w)", {"x": normal(1, 4, 4)}, {"w": normal(*shape) * scale})
    assert outcome.placement.left == {(operator, "its weights are outside fp16's range"): 1}


def test_fp32_model_is_untouched_by_default():
    inputs = {"x": normal(4, 16), "v": normal(8)}
    model = make_model(
        "p = MatMul(x, w)  s = Add(v, v)  q = Add(p, s)  y = Softmax(q)", inputs, {"w": normal(16, 8)}
    )
    outcome = run_halfk(model, inputs)
    assert not outcome.placement.taken
    np.testing.assert_array_equal(outcome.outputs[0], run_stock(model, inputs)[0])


WIDEN, NARROW = f"w = Cast<to = {FLOAT}>(x)", f"Cast<to = {FLOAT16}>(n)"
RMS_NORM = "q = Pow(w, two)  v = ReduceMean(q, last)  e = Add(v, epsilon)  s = Sqrt(e)  n = Div(w, s)"


@pytest.mark.parametrize(
    ("nodes", "taken"),
    [
        (f"{WIDEN}  {RMS_NORM}  c = {NARROW}  y = Mul(c, gain)", {"Cast": 1, "halfk.RMSNorm": 1}),
        (f"{WIDEN}  n = Softmax(w)  y = {NARROW}", {"Cast": 1, "Softmax": 1}),
        (f"{WIDEN}  {RMS_NORM}  y = Neg(n)", {"Cast": 1}),
    ],
)
def test_fp32_island_is_taken_only_if_it_ends_in_fp16(nodes, taken):
    inputs = {"x": normal(3, 32, scale=5000).astype(np.float16), "gain": normal(32).astype(np.float16)}
    model = make_model(nodes, {"x": inputs["x"]}, {"last": [-1]}, floats=np.float16)
    model.graph.initializer.extend(make_model(nodes, {}, {"two": 2.0, "epsilon": 1e-5}).graph.initializer)
    model.graph.initializer.extend(
        make_model(nodes, {}, {"gain": inputs.pop("gain")}, floats=np.float16).graph.initializer
    )
    outcome = run_halfk(model, inputs)
    assert outcome.placement.taken == taken
    assert_close(outcome.outputs, run_stock(model, inputs))
