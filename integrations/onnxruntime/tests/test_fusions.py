"""Each fusion, and near misses that must not fuse. Every result is also compared with the CPU provider's."""

import math

import numpy as np
import pytest

from harness import check, normal, weights

NUMBERS = {
    "zero": 0.0, "half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0,
    "sixth": 1 / 6, "minus_half": -0.5, "slope": math.sqrt(2 / math.pi),
    "root2": math.sqrt(2), "inverse_root2": math.sqrt(0.5), "cubic": 0.044715,
    "nearly_root2": 1.42, "thousand": 1000.0, "epsilon": 1e-5, "lowest": -65504.0, "scale": 0.25,
    "tall_half": [[[[0.5]]]], "last": [-1], "first": [0], "second": [1], "third": [2],
}  # fmt: skip


def check_product(nodes, floats):
    inputs = {"a": normal(2, 5, 24), "a2": normal(10, 24), "r": normal(2, 5, 40), "row": normal(1, 5, 40)}
    constants = {
        "w": normal(24, 40, scale=0.3),
        "wt": normal(40, 24, scale=0.3),
        "b": normal(40),
        "b2": normal(2, 20),
    }
    shapes = {"rows": [2, 5, 40], "heads": [10, 2, 20]}
    return check(nodes, inputs, NUMBERS | constants | shapes, opset=20, floats=floats)


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        ("p = MatMul(a, w)  y = Add(b, p)", "MatMul+Add"),
        ("p = MatMul(a, w)  q = Add(p, b)  s = Add(r, q)  y = Relu(s)", "MatMul+Add+Add+Relu"),
        ("p = MatMul(a, w)  q = Add(p, r)  y = Add(q, b)", "MatMul+Add+Add"),
        ('p = MatMul(a, w)  y = Gelu<approximate = "tanh">(p)', "MatMul+Gelu"),
        ("p = MatMul(a, w)  y = Clip(p, zero, two)", "MatMul+Clip"),
        ("p = MatMul(a, w)  s = Sigmoid(p)  y = Mul(p, s)", "MatMul+halfk.Activation"),
        ("p = Gemm<transB = 1>(a2, wt, b)  q = Reshape(p, rows)  y = Add(q, r)", "Gemm+Reshape+Add"),
        ("p = MatMul(a, w)  q = MatMul(a, w)  y = Add(p, q)", "MatMul MatMul+Add"),
        ("p = MatMul(a, w)  q = Relu(p)  u = MatMul(a, w)  y = Mul(q, u)", "MatMul+Relu MatMul+Mul"),
        ("p = Add(r, row)  y = Tanh(p)", "Add+Tanh"),
        # Near misses
        ("y = MatMul(a, w)  y2 = Add(y, b)", "MatMul Add"),
        ("p = MatMul(a, w)  y = Relu(p)  y2 = Neg(p)", "MatMul Relu Neg"),
        ("p = MatMul(a, w)  y = Add(p, p)", "MatMul Add"),
        ("p = MatMul(a, w)  q = Relu(p)  y = Add(q, r)", "MatMul+Relu Add"),
    ],
)
def test_product_and_epilogue(nodes, steps, floats):
    check_product(nodes, floats).assert_steps(steps)


@pytest.mark.parametrize(
    "nodes",
    [
        "p = MatMul(a, w)  y = Add(p, row)",
        "p = MatMul(a, w)  y = Add(p, tall_half)",
        "p = MatMul(a, w)  q = Add(p, r)  y = Add(q, r)",
        "p = MatMul(a, w)  q = Reshape(p, heads)  y = Add(q, b2)",
    ],
)
def test_addend_that_does_not_fit_runs_unfused(nodes, floats):
    outcome = check_product(nodes, floats)
    assert len(outcome.unfused) == 1 and outcome.unfused == list(outcome.placement.taken)


@pytest.mark.parametrize(("shape", "unfused"), [((2, 8, 7, 6), []), ((2, 8, 1, 1), ["Conv+Add+HardSwish"])])
def test_convolution_and_epilogue(shape, unfused, floats):
    nodes = "c = Conv<pads = [1, 1, 1, 1], group = 2>(x, w, b)  s = Add(c, r)  y = HardSwish(s)"
    inputs = {"x": normal(2, 6, 7, 6), "r": normal(*shape)}
    outcome = check(nodes, inputs, {"w": normal(8, 3, 3, 3), "b": normal(8)}, floats=floats)
    assert (outcome.placement.taken, outcome.unfused) == ({"Conv+Add+HardSwish": 1}, unfused)


# ---- Activations ----

ONE_PLUS_ERF = "d = Div(x, root2)  e = Erf(d)  f = Add(e, one)"
TANH_FORM = """m = Mul(c, cubic)  s = Add(x, m)  u = Mul(s, slope)  t = Tanh(u)  f = Add(t, one)
    h = Mul(x, half)  y = Mul(h, f)"""


@pytest.mark.parametrize(
    "nodes",
    [
        f"{ONE_PLUS_ERF}  g = Mul(x, f)  y = Mul(g, half)",
        f"{ONE_PLUS_ERF}  g = Mul(half, f)  y = Mul(x, g)",
        f"{ONE_PLUS_ERF}  g = Div(x, two)  y = Mul(f, g)",
        "d = Mul(x, inverse_root2)  e = Erf(d)  h = Mul(x, half)  g = Mul(h, e)  y = Add(g, h)",
        f"c = Pow(x, three)  {TANH_FORM}",
        f"q = Mul(x, x)  c = Mul(q, x)  {TANH_FORM}",
        "s = Sigmoid(x)  y = Mul(s, x)",
        "s = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, s)",
        "s = Add(x, three)  c = Clip(s, zero, six)  m = Mul(x, c)  y = Div(m, six)",
        "s = Add(x, three)  c = Clip(s, zero, six)  y = Mul(c, sixth)",
    ],
)
def test_activation(nodes, floats):
    check(nodes, {"x": normal(3, 50, scale=2)}, NUMBERS, floats=floats).assert_steps("halfk.Activation")


@pytest.mark.parametrize(
    "nodes",
    [
        f"{ONE_PLUS_ERF}  g = Mul(x, f)  y = Mul(g, two)",
        f"{ONE_PLUS_ERF}  g = Mul(x, f)  y = Mul(g, tall_half)",
        f"{ONE_PLUS_ERF}  g = Mul(other, f)  y = Mul(g, half)",
        f"{ONE_PLUS_ERF}  y2 = Mul(x, f)  y = Mul(y2, half)",
        "d = Div(x, nearly_root2)  e = Erf(d)  f = Add(e, one)  g = Mul(x, f)  y = Mul(g, half)",
        "s = Sigmoid(other)  y = Mul(s, x)",
        "s = Sigmoid(x)  c = Min(x, thousand)  y = Mul(s, c)",
        "s = HardSigmoid(x)  y = Mul(x, s)",
    ],
)
def test_not_an_activation(nodes):
    taken = check(nodes, {"x": normal(3, 50, scale=2), "other": normal(3, 50)}, NUMBERS).placement.taken
    assert taken and not any("halfk" in step for step in taken)


# ---- Norms ----

VARIANCE = "q = Pow(x, two)  v = ReduceMean(q, last)  e = Add(v, epsilon)"
CENTERED = """m = ReduceMean(x, {0})  d = Sub(x, m)  q = Mul(d, d)  v = ReduceMean(q, {1})
    e = Add(epsilon, v)  s = Sqrt(e)"""


def check_norm(nodes, floats=np.float32, scale=1):
    constants = {"g": normal(48), "b": normal(48), "g1": normal(5, 1), "g2": normal(5, 48)}
    return check(
        nodes,
        {"x": normal(2, 5, 48, scale=scale), "other": normal(2, 5, 48)},
        NUMBERS | constants,
        floats=floats,
    )


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        (f"{VARIANCE}  s = Sqrt(e)  y = Div(x, s)", "halfk.RMSNorm"),
        (f"{VARIANCE}  s = Sqrt(e)  i = Div(one, s)  n = Mul(x, i)  y = Mul(g, n)", "halfk.RMSNorm"),
        (f"{VARIANCE}  s = Sqrt(e)  i = Reciprocal(s)  n = Mul(i, x)  y = Mul(n, g2)", "halfk.RMSNorm"),
        (f"{VARIANCE}  i = Pow(e, minus_half)  n = Mul(x, i)  y = Add(n, b)", "halfk.RMSNorm"),
        (
            CENTERED.format("last", "third") + "  n = Div(d, s)  k = Mul(n, g)  y = Add(k, b)",
            "halfk.LayerNorm",
        ),
        (CENTERED.format("second", "second") + "  n = Div(d, s)  y = Mul(n, g1)", "halfk.LayerNorm"),
        (
            CENTERED.format("last", "last") + "  n = Div(d, s)  k = Add(n, b)  y = Mul(k, g)",
            "halfk.LayerNorm Mul",
        ),
        (CENTERED.format("second", "last") + "  y = Div(d, s)", "ReduceMean Sub halfk.RMSNorm"),
    ],
)
def test_norm_of_values_whose_squares_overflow(nodes, steps, floats):
    check_norm(nodes, floats, scale=5000).assert_steps(steps)


@pytest.mark.parametrize(
    "nodes",
    [
        f"{VARIANCE}  s = Sqrt(e)  y = Div(other, s)",
        f"{VARIANCE}  s = Sqrt(e)  y = Mul(x, s)",
        f"{VARIANCE}  y2 = Sqrt(e)  y = Div(x, y2)",
        f"{VARIANCE}  s = Sqrt(e)  i = Div(two, s)  y = Mul(x, i)",
        "q = Pow(x, two)  v = ReduceMean(q, last)  s = Sqrt(v)  e = Add(s, epsilon)  y = Div(x, e)",
    ],
)
def test_not_a_norm(nodes):
    taken = check_norm(nodes, scale=5000).placement.taken
    assert taken and not any("halfk" in step for step in taken)


# ---- Attention ----

HEADS = """q4 = Reshape(q, split)  qh = Transpose<perm = [0, 2, 1, 3]>(q4)
    k4 = Reshape(k, split)  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
    v4 = Reshape(v, split)  vh = Transpose<perm = [0, 2, 1, 3]>(v4)"""
MERGE = "t = Transpose<perm = [0, 2, 1, 3]>(o)  y = Reshape(t, merged)"
VIEWS = "Reshape Transpose " * 4
WEIGH = "p = Softmax(s)  o = MatMul(p, vh)"


def check_attention(middle, floats=np.float32):
    inputs = {"q": normal(2, 5, 48), "k": normal(2, 7, 48), "v": normal(2, 7, 48), "bias": normal(3, 5, 7)}
    inputs |= {
        "padding": np.array([0.0] * 12 + [-1e4] * 2).reshape(2, 1, 1, 7),
        "keep": np.tri(5, 7, 2, dtype=bool),
    }
    inputs |= {"wide": normal(4, 2, 3, 5, 7), "hide": ~inputs["keep"]}
    constants = NUMBERS | {"split": [0, 0, 3, 16], "merged": [0, 0, -1]}
    return check(f"{HEADS}  {middle}", inputs, constants, floats=floats)


@pytest.mark.parametrize(
    "middle",
    [
        f"a = MatMul(qh, kt)  b = Div(a, three)  s = Add(b, padding)  {WEIGH}",
        f"a = MatMul(qh, kt)  b = Mul(scale, a)  c = Add(bias, b)  s = Add(c, padding)  {WEIGH}",
        f"a = MatMul(qh, kt)  b = Mul(a, scale)  s = Where(keep, b, lowest)  {WEIGH}",
        f"a = MatMul(qh, kt)  b = Mul(a, scale)  c = Where(hide, lowest, b)  s = Add(c, bias)  {WEIGH}",
        """a = Mul(qh, half)  b = Mul(kt, half)  c = MatMul(a, b)  s = Add(c, padding)  p = Softmax(s)
            n = IsNaN(p)  w = Where(n, zero, p)  o = MatMul(w, vh)""",
    ],
)
def test_attention(middle, floats):
    check_attention(f"{middle}  {MERGE}", floats).assert_steps(f"halfk.Attention {VIEWS}", "halfk.Mask")


@pytest.mark.parametrize(
    "middle",
    [
        "s = MatMul(qh, kt)  y2 = Softmax(s)  y = MatMul(y2, vh)",
        "a = MatMul(qh, kt)  s = Mul(a, bias)  p = Softmax(s)  y = MatMul(p, vh)",
        "a = MatMul(qh, kt)  s = Add(a, a)  p = Softmax(s)  y = MatMul(p, vh)",
        "a = MatMul(qh, kt)  s = Where(keep, a, zero)  p = Softmax(s)  y = MatMul(p, vh)",
        "a = MatMul(qh, kt)  b = Add(a, bias)  s = Mul(b, half)  p = Softmax(s)  y = MatMul(p, vh)",
        "s = MatMul(qh, kt)  p = Softmax<axis = 2>(s)  y = MatMul(p, vh)",
        "a = MatMul(qh, kt)  s = Add(a, wide)  p = Softmax(s)  y = MatMul(p, vh)",
    ],
)
def test_not_attention(middle):
    outcome = check_attention("small = Mul(qh, scale)  y3 = Neg(small)  " + middle.replace("qh", "small"))
    assert outcome.placement.taken["halfk.Attention"] == outcome.unfused.count("halfk.Attention")


def hiding(seen, penalty=-np.inf):
    """A mask for 7 keys, from how many each query of each batch entry sees."""
    return np.where(np.arange(7) < np.array(seen)[:, None, :, None], -0.0, penalty)


CAUSAL = [3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "mask",
    [
        hiding([[7]]), hiding([[7], [2]]), hiding([[4] * 5, [1] * 5], -65504), hiding([CAUSAL]),
        hiding([CAUSAL, [1, 2, 3, 4, 5]], -3e38),
        # Near misses
        hiding([CAUSAL], -2), hiding([CAUSAL, [7] * 5]), hiding([[3, 4, 4, 6, 7]]), hiding([[7], [0]], -3e38),
        hiding([[0, 1, 2, 3, 4]], -3e38), hiding([[5]])[..., ::-1], hiding([CAUSAL]) + (np.arange(7) == 1),
        np.concatenate([hiding([[n]]) for n in (7, 3, 5)], 1), hiding([[7]]) - 1,
    ],
)  # fmt: skip
def test_masks_that_may_become_key_counts(mask):
    inputs = {
        "q": normal(2, 3, 5, 16, scale=0.3),
        "k": normal(2, 3, 16, 7),
        "v": normal(2, 3, 7, 16),
        "m": mask,
    }
    nodes = "a = MatMul(q, k)  s = Add(a, m)  p = Softmax(s)  y = MatMul(p, v)"
    check(nodes, inputs).assert_steps("halfk.Attention")


OLD_TRANSPOSE = "kt = Transpose<perm = [0, 1, 3, 2]>(kr)"
NEW_TRANSPOSE = """shape = Shape(kr)  columns = Slice(shape, last, end)
    rows = Slice(shape, before_last, last)  batch = Slice(shape, start, before_last)
    flat = Concat<axis = 0>(last, rows, columns)  f = Reshape(kr, flat)  t = Transpose<perm = [0, 2, 1]>(f)
    whole = Concat<axis = 0>(batch, columns, rows)  kt = Reshape(t, whole)"""


@pytest.mark.parametrize("transpose", [OLD_TRANSPOSE, NEW_TRANSPOSE], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(
    ("axis", "expanded"), [(2, [2, 2, 3, 7, 16]), (1, [2, 3, 2, 7, 16])], ids=["repeat", "tile"]
)
def test_grouped_queries(transpose, axis, expanded, floats):
    repeat = "{0}5 = Unsqueeze({0}, axis)  {0}e = Expand({0}5, expanded)  {0}r = Reshape({0}e, heads)  "
    nodes = repeat.format("k") + repeat.format("v") + transpose
    nodes += "  a = MatMul(q, kt)  s = Mul(a, scale)  p = Softmax(s)  y = MatMul(p, vr)"
    inputs = {"q": normal(2, 6, 5, 16), "k": normal(2, 2, 7, 16), "v": normal(2, 2, 7, 16)}
    constants = {"axis": [axis], "expanded": expanded, "heads": [2, 6, 7, 16]}
    constants |= {"before_last": [-2], "start": [-(2**63)], "end": [2**63 - 1]}
    check(nodes, inputs, NUMBERS | constants, floats=floats).assert_steps(
        "halfk.Attention" + " Unsqueeze Expand" * 2, "Shape Slice Concat"
    )


def test_repeated_heads_behind_casts():
    """PyTorch's older exporter widens the values of an fp16 model, to match its fp32 mask."""
    repeat = "{0}h = Cast<to = 10>({0})  {0}e = Expand({0}h, expanded)  {0}r = Reshape({0}e, heads)  "
    nodes = repeat.format("k") + repeat.format("v") + "kt = Transpose<perm = [0, 1, 3, 2]>(kr)  "
    nodes += (
        "kw = Cast<to = 1>(kt)  vw = Cast<to = 1>(vr)  s = MatMul(q, kw)  p = Softmax(s)  y = MatMul(p, vw)"
    )
    inputs = {"q": normal(2, 6, 5, 16, scale=0.3), "k": normal(2, 2, 1, 7, 16), "v": normal(2, 2, 1, 7, 16)}
    outcome = check(nodes, inputs, {"expanded": [2, 2, 3, 7, 16], "heads": [2, 6, 7, 16]})
    outcome.assert_steps("halfk.Attention" + " Cast Expand" * 2)


# ---- Rotary embedding ----


@pytest.mark.parametrize(
    ("halves", "table", "repeated", "unfused"),
    [
        ("low, high", (2, 1, 5, 8), True, []),
        ("low, high", (3, 1, 8), True, []),
        ("low, high", (2, 1, 5, 8), False, ["halfk.Rotary"]),
        ("low, high", (3, 5, 8), True, ["halfk.Rotary"]),
        ("high, low", (2, 1, 5, 8), True, ["halfk.Rotary"]),
    ],
)
def test_rotary(halves, table, repeated, unfused, floats):
    nodes = f"""{halves} = Split<axis = -1, num_outputs = 2>(x)  n = Neg(high)  r = Concat<axis = -1>(n, low)
        a = Mul(x, cos)  b = Mul(r, sin)  y = Add(a, b)"""
    cos, sin = (np.concatenate([t, t if repeated else -t], -1) for t in (normal(*table), normal(*table)))
    outcome = check(nodes, {"x": normal(2, 3, 5, 16), "cos": cos, "sin": sin}, floats=floats)
    assert (outcome.placement.taken, outcome.unfused) == ({"Split": 1, "halfk.Rotary": 1}, unfused)


@pytest.mark.parametrize(
    ("projections", "steps"),
    [
        (
            "p = MatMul(x, w)  q = Add(p, b)  k = MatMul(x, w2)  u = MatMul(x, wv)  v = Add(u, bv)",
            "halfk.JoinedMatMul Split",
        ),
        (
            "q = Gemm<transB = 1>(x, w, b)  k = Gemm<transB = 1>(x, w2)  v = Gemm(x, wv, bv)",
            "halfk.JoinedMatMul Split Gemm",
        ),
        ("q = MatMul(other, w)  k = MatMul(x, w2)  v = MatMul(x, wv)", "halfk.JoinedMatMul Split MatMul"),
        (
            "p = MatMul(x, w)  q = Relu(p)  k = MatMul(other, w2)  v = MatMul(x, wv)",
            "MatMul+Relu MatMul MatMul",
        ),
    ],
)
def test_projections_of_one_input_are_joined(projections, steps, floats):
    nodes = f"{projections}  kt = Transpose(k)  s = MatMul(q, kt)  a = Softmax(s)  y = MatMul(a, v)"
    numbers = {
        "w": weights(48, 48, gain=0.3),
        "w2": weights(48, 48, gain=0.3),
        "wv": weights(48, 20),
        "b": normal(48),
        "bv": normal(20),
    }
    outcome = check(nodes, {"x": normal(9, 48), "other": normal(9, 48)}, numbers, floats=floats)
    outcome.assert_steps(f"{steps} halfk.Attention", aside="Transpose")
