"""Values that fp16 cannot hold, and readers that magnify a rounding. The defaults give stock's answers."""

import numpy as np
import pytest

from halfk_onnxruntime.placement import captured_log
from harness import (
    VERBOSE,
    assert_as_stock,
    assert_close,
    check,
    load,
    make_model,
    normal,
    run_both_ways,
    run_stock,
    weights,
)

FLOAT, INT64, FLOAT16 = 1, 7, 10
CONV = "Conv<pads = [1, 1, 1, 1]>"
IMAGE = 1, 32, 72, 64  # large enough for halfk to hold it as fp16, where it may
RMS_NORM = "q = Pow(h, two)  v = ReduceMean(q, last)  e = Add(v, epsilon)  s = Sqrt(e)  n = Div(h, s)"

# ---- Large and small values ----


@pytest.mark.parametrize("size", [1.6e5, 1e12, 1e-9])
@pytest.mark.parametrize(
    "norm",
    [
        f"{RMS_NORM}  k = Mul(n, g)",
        "k = LayerNormalization<epsilon = 1e-30>(h, g)",
        "k = SimplifiedLayerNormalization<epsilon = 1e-30>(h, g)",
        "k = com.microsoft.SkipLayerNormalization<epsilon = 1e-30>(h, h, g)",
        "k = Div(h, size)",
    ],
    ids=["spelled_out", "layer", "rms", "skip", "none"],
)
def test_feed_forward_layer_may_leave_fp16s_range(norm, size):
    nodes = f"""a = MatMul(x, gate)  b = MatMul(x, up)  r = Relu(a)  m = Mul(r, b)  h = MatMul(m, down)
        {norm}  y = MatMul(k, out)"""
    constants = {name: weights(256, 256, gain=size**0.5) for name in ("gate", "up")}
    constants |= {"down": weights(256, 256), "out": weights(256, 64), "g": normal(256)}
    constants |= {"two": 2.0, "last": [-1], "epsilon": 1e-30, "size": size}
    inputs = {"x": normal(2, 24, 256)}
    assert_as_stock(make_model(nodes, inputs, constants), inputs)


def convolutions(between, gain, floats):
    """Only the fp16 model needs a norm, to bring its output back into range."""
    norm = "InstanceNormalization(c, g, g)" if floats is np.float16 else "Identity(c)"
    nodes = f"a = {CONV}(x, first)  b = {CONV}(a, second)  c = {between}  n = {norm}  y = Conv(n, pointwise)"
    constants = {name: weights(32, 32, 3, 3, gain=gain) for name in ("first", "second")}
    constants |= {"pointwise": weights(32, 32, 1, 1), "depthwise": weights(32, 1, 3, 3), "g": normal(32)}
    constants |= {"enlarge": weights(32, 32, 2, 2), "sizes": [1, 32, 80, 80], "pads": [0, 0, 1, 1] * 2}
    return make_model(nodes, {"x": normal(1, 32, 1, 1)}, constants, floats=floats)


BETWEEN_CONVOLUTIONS = [
    "Relu(b)", "Add(a, b)", "Conv(b, pointwise)", "Conv<group = 32>(b, depthwise)",
    "AveragePool<kernel_shape = [2, 2]>(b)", "MaxPool<kernel_shape = [2, 2]>(b)",
    "ConvTranspose<strides = [2, 2]>(b, enlarge)",
]  # fmt: skip


@pytest.mark.large
@pytest.mark.parametrize(
    "between", [*BETWEEN_CONVOLUTIONS, "Pad(b, pads)", "Concat<axis = 2>(b, b)", 'Resize(b, "", "", sizes)']
)
def test_convolutions_follow_their_input_out_of_fp16s_range_and_back(between):
    x = normal(*IMAGE)
    one_spot = x * np.where(np.arange(64) == 63, 1e5, 1)
    feeds = [{"x": value} for value in (x, x * 1e5, x, x * 1e-7, one_spot, x * 1e12, x)]
    assert_as_stock(convolutions(between, 1, np.float32), *feeds, tolerance=8e-3)


def test_layer_that_leaves_fp16s_range_runs_again_in_fp32():
    model, inputs = convolutions("Relu(b)", 1, np.float32), {"x": 1e5 * normal(*IMAGE)}
    with captured_log() as log:
        outputs = load(model, log=VERBOSE).run(None, inputs)
    assert sum("halfk widened" in line for line in log) == 1
    assert_close(outputs, run_stock(model, inputs), tolerance=8e-3)


@pytest.mark.large
@pytest.mark.parametrize("between", BETWEEN_CONVOLUTIONS[:4])
def test_fp16_model_keeps_the_range_that_stock_has_between_nodes(between):
    assert_as_stock(convolutions(between, 300, np.float16), {"x": normal(*IMAGE)}, tolerance=8e-3)


@pytest.mark.parametrize("gain", [1e6, 1e20, 1e-8, 1e-20])
@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("MatMul", (64, 64)), ("Conv", (32, 32, 3, 3)), ("Conv<group = 32>", (32, 1, 3, 3)),
        ("ConvTranspose", (32, 32, 2, 2)), ("Mul", (32, 1, 1)), ("LayerNormalization", (64,)),
    ],
)  # fmt: skip
def test_weights_may_be_outside_fp16s_range(call, shape, gain):
    inputs = {"x": normal(1, 32, 8, 64)}
    assert_as_stock(make_model(f"y = {call}(x, w)", inputs, {"w": weights(*shape, gain=gain)}), inputs)


@pytest.mark.parametrize("square", ["Mul(p, p)", "Pow(p, two)"])
def test_squares_do_not_overflow(square):
    nodes = f"p = MatMul(x, w)  q = {square}  y = ReduceMean(q)"
    check(nodes, {"x": normal(4, 16, scale=500)}, {"w": normal(16, 8), "two": 2.0})


@pytest.mark.parametrize(("q", "k", "v"), [(1e5, 1e-5, 1), (1e-7, 1e7, 1), (1, 1, 1e6), (1, 1, 1e-9)])
@pytest.mark.parametrize("half", [False, True], ids=["fp32", "fp16"])
def test_attention_takes_operands_of_any_size(q, k, v, half):
    """The fp16 model widens Q, K and V itself, as models do that are known to overflow."""
    nodes = "  ".join(f"{n}w = Cast<to = {FLOAT}>({n})  {n}s = Mul({n}w, {n}_size)" for n in "qkv")
    nodes += "  s = MatMul(qs, ks)  p = Softmax(s)  y = MatMul(p, vs)"
    inputs = {"q": normal(1, 4, 40, 64, scale=1 / 8), "k": normal(1, 4, 64, 50), "v": normal(1, 4, 50, 64)}
    inputs = {name: value.astype(np.float16) if half else value for name, value in inputs.items()}
    sizes = {"q_size": float(q), "k_size": float(k), "v_size": float(v)}
    assert_as_stock(make_model(nodes, inputs, sizes), inputs)


@pytest.mark.parametrize("norm", ["SimplifiedLayerNormalization", "RMSNormalization"])
def test_norm_of_fp32_with_an_fp16_gain_reads_the_whole_input(norm):
    inputs = {"x": normal(24, 256) * 1e5}
    constants = {"g": normal(256).astype(np.float16), "w": weights(256, 64).astype(np.float16)}
    nodes = f"n = {norm}(x, g)  y = MatMul(n, w)"
    if norm == "RMSNormalization":  # stock has no kernel for it with two types
        nodes = f"f = Cast<to = {FLOAT}>(g)  r = {norm}(x, f)  n = Cast<to = {FLOAT16}>(r)  y = MatMul(n, w)"
    assert_as_stock(make_model(nodes, inputs, constants, 23), inputs)


@pytest.mark.parametrize("probabilities", ["p", "y2"], ids=["fused", "unfused"])
def test_lowest_fp32_mask_gives_no_nan(probabilities):
    nodes = f"""hidden = Sub(one, keep)  mask = Mul(hidden, lowest)  a = MatMul(q, k)  s = Add(a, mask)
        {probabilities} = Softmax(s)  y = MatMul({probabilities}, v)"""
    keep = np.float32([[1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
    inputs = {"q": normal(3, 8, scale=0.5), "k": normal(8, 4), "v": normal(4, 8), "keep": keep}
    outcome = check(nodes, inputs, {"one": 1.0, "lowest": float(np.finfo(np.float32).min)})
    assert not outcome.placement.left


# ---- Readers that magnify a rounding ----


def mel_bank(bins, bands):
    edges = (bins - 1) * np.expm1(np.linspace(0, 2.5, bands + 2)) / np.expm1(2.5)
    return np.stack([np.interp(np.arange(bins), edges[i : i + 3], [0, 1, 0]) for i in range(bands)], 1)


@pytest.mark.parametrize("loudness", [1, 32767])
@pytest.mark.parametrize(
    "bank",
    [
        "t = Transpose<perm = [0, 2, 1]>(p)  m = MatMul(t, mel)",
        "m = MatMul(mel_rows, p)",
        "m = Conv(p, mel_filter)",
    ],
)
def test_spectrogram_keeps_faint_bands_beside_a_loud_tone(bank, loudness):
    nodes = f"""re = Conv<strides = [160]>(x, cos)  im = Conv<strides = [160]>(x, sin)
        a = Mul(re, re)  b = Mul(im, im)  p = Add(a, b)  {bank}  y = Log(m)"""
    angles = 2 * np.pi / 512 * np.arange(257)[:, None, None] * np.arange(512)
    mel = mel_bank(257, 40)
    constants = {"cos": np.cos(angles) * np.hanning(512), "sin": np.sin(angles) * np.hanning(512)}
    constants |= {"mel": mel, "mel_rows": mel.T, "mel_filter": mel.T[..., None]}
    inputs = {"x": loudness * (np.sin(0.2 * np.arange(16000)) + 3e-4 * normal(1, 1, 16000))}
    for (actual,), (expected,) in run_both_ways(make_model(nodes, inputs, constants), inputs):
        assert 10 * np.log10(np.e) * np.abs(actual - expected).max() < 4


@pytest.mark.large
@pytest.mark.parametrize("gap", [25, 70])
@pytest.mark.parametrize(
    "tail",
    [
        "p = Softmax(z)  y = Log(p)",
        "p = Softmax<axis = 1>(z)  t = Transpose(p)  y = Log(t)",
        "p = Exp(z)  y = Log(p)",
        "p = Softplus(z)  y = Log(p)",
        "p = Softmax(z)  r = Reciprocal(p)  y = Log(r)",
    ],
)
@pytest.mark.parametrize("head", ["MatMul(x, w)", f"{CONV}(x, filter)"])
def test_logarithm_of_a_small_probability_is_finite(head, tail, gap):
    inputs = {"x": normal(*IMAGE)}
    constants = {"w": weights(64, 64), "filter": weights(32, 32, 3, 3)}
    constants["bias"] = np.where(normal(32, 1, 64) > 0, 0.0, -gap)
    model = make_model(f"h = {head}  z = Add(h, bias)  {tail}", inputs, constants)
    for (actual,), (expected,) in run_both_ways(model, inputs):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(actual, expected, atol=2e-2)


MOMENTS = "m = ReduceMean(h, axes)  q = Mul(h, h)  e = ReduceMean(q, axes)  mm = Mul(m, m)  v = Sub(e, mm)"


@pytest.mark.parametrize(
    "tail",
    [
        f"{MOMENTS}  y = Sqrt(v)",
        f"{MOMENTS}  s = Sqrt(v)  d = Sub(h, m)  n = Div(d, s)  y = Conv(n, w)",
        "m = GlobalAveragePool(h)  q = Mul(h, h)  e = GlobalAveragePool(q)  mm = Mul(m, m)  y = Sub(e, mm)",
        "n = GroupNormalization<num_groups = 4>(h, g, g)  y = Conv(n, w)",
    ],
    ids=["deviation", "norm", "pooled", "group_norm"],
)
@pytest.mark.parametrize("head", ["Add(x, far)", "Conv(x, w, bias)"])
@pytest.mark.large
def test_variance_as_a_difference_of_moments_survives_a_large_mean(head, tail, floats):
    inputs = {"x": normal(*IMAGE)}
    constants = {"far": 30.0, "bias": np.full(32, 30.0), "w": weights(32, 32, 1, 1)}
    constants |= {"axes": [2, 3], "g": normal(4)}
    nodes = f"h = {head}  {tail}"
    exact = run_stock(make_model(nodes, inputs, constants), inputs)[0]
    for (actual,), (stock,) in run_both_ways(make_model(nodes, inputs, constants, floats=floats), inputs):
        assert np.abs(actual - exact).max() < 2 * np.abs(stock - exact).max() + 2e-3 * np.abs(exact).max()


@pytest.mark.parametrize(
    "heat", ["h = Softplus(z)", "a = Sigmoid(z)  n = Relu(z)  b = Sigmoid(n)  h = Mul(a, b)", "h = Add(z, z)"]
)
@pytest.mark.parametrize(
    "peaks",
    [
        "m = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(h)  y = Equal(m, h)",
        "m = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(h)  d = Sub(m, h)  y = Equal(d, zero)",
        "m = GlobalMaxPool(h)  y = Equal(m, h)",
        "m = ReduceMax(h, channels)  y = Equal(h, m)",
    ],
)
@pytest.mark.large
def test_every_reader_of_a_value_sees_the_same_number(heat, peaks, floats):
    inputs = {"x": normal(2, *IMAGE[1:])}
    constants = {"w": weights(32, 32, 3, 3), "zero": 0.0, "channels": [1]}
    model = make_model(f"z = {CONV}(x, w)  {heat}  {peaks}", inputs, constants, floats=floats)
    for (actual,), (expected,) in run_both_ways(model, inputs):
        assert (actual != expected).sum() <= 0.04 * expected.sum()  # a near tie may go either way


@pytest.mark.parametrize(
    "nodes",
    [
        f"c = {CONV}(x, w)  y = Add(c, grid)",
        f"c = {CONV}(x, w)  y = Add(given, c)",
        f"c = {CONV}(x, w)  s = Sigmoid(c)  a = Add(s, grid)  y = Concat<axis = 1>(a, c)",
        f"c = {CONV}(x, w)  a = Add(c, grid)  y = MaxPool<kernel_shape = [2, 1]>(a)",
        f"c = {CONV}(x, w)  y = Concat<axis = 1>(c, given)",
        f"y = {CONV}(x, w, bias)",
        "p = MatMul(x, square)  y = Add(p, grid)",
        "p = MatMul(x, square)  y = Add(p, given)",
    ],
)
@pytest.mark.large
def test_coordinates_added_to_a_layers_output_keep_their_fractions(nodes):
    grid = np.linspace(0.3, 1919.3, 64)
    inputs = {"x": normal(*IMAGE), "given": np.broadcast_to(grid, IMAGE)}
    constants = {"w": weights(32, 32, 3, 3), "square": weights(64, 64), "grid": grid, "bias": grid[::2]}
    for (actual,), (expected,) in run_both_ways(make_model(nodes, inputs, constants), inputs):
        np.testing.assert_allclose(actual, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("width", [1, 4, 512])
@pytest.mark.parametrize("reader", ["Identity(g)", f"Cast<to = {INT64}>(g)", "Sub(g, first)"])
def test_gathered_table_of_ids_is_exact(reader, width):
    nodes = f"g = Gather(table, i)  y = {reader}  y2 = MatMul(x, w)"
    inputs = {"i": np.arange(0, 3000, 7), "x": normal(32, 256)}
    constants = {"table": 2049.0 + np.arange(3000 * width).reshape(-1, width) % 50000, "first": 2049.0}
    model = make_model(nodes, inputs, constants | {"w": weights(256, 256)})
    for actual, expected in run_both_ways(model, inputs):
        np.testing.assert_array_equal(actual[0], expected[0])


@pytest.mark.parametrize(
    "angle",
    [
        f"p = Cast<to = {FLOAT}>(position)  a = MatMul(p, frequencies)",
        f"p = Cast<to = {FLOAT}>(position)  t = Transpose(p)  f = Transpose(frequencies)  a = MatMul(f, t)",
        f"p = Cast<to = {FLOAT}>(position)  a = Mul(p, frequencies)",
        "a = Gather(angles, position)",
    ],
)
def test_rotary_angles_keep_every_digit(angle):
    frequencies = 0.93 ** np.arange(64)[None]
    inputs = {"position": np.arange(2049, 4096, 13)[:, None]}
    constants = {"frequencies": frequencies, "angles": np.arange(4096.0)[:, None] * frequencies}
    assert_as_stock(
        make_model(f"{angle}  y = Cos(a)  y2 = Sin(a)", inputs, constants), inputs, tolerance=1e-3
    )


@pytest.mark.parametrize(
    "norm",
    [
        "n = BatchNormalization(x, ones, halves, means, zeros)",
        "n = InstanceNormalization(x, ones, halves)",
        "n = LayerNormalization(x, ones, halves)",
        "d = Sub(x, means)  s = Mul(d, means)  n = Add(s, halves)",
    ],
)
@pytest.mark.parametrize("reader", ["Identity(n)", "Conv(n, w)"])
def test_norm_of_a_constant_far_from_zero_gives_its_bias(norm, reader, floats):
    inputs = {"x": np.full((1, 32, 144, 32), 300.0)}
    constants = {"ones": 1.0, "halves": 0.5, "means": 300.0, "zeros": 0.0}
    constants = {name: np.full(32, value) for name, value in constants.items()}
    constants["w"] = np.full((32, 32, 1, 1), 1 / 32)
    model = make_model(f"{norm}  y = {reader}", inputs, constants, floats=floats)
    for (actual,), _ in run_both_ways(model, inputs):
        np.testing.assert_allclose(actual, 0.5, atol=8e-3)


@pytest.mark.parametrize("reader", [f"Cast<to = {INT64}>(p)", "Floor(p)", "Ceil(p)"])
def test_counts_that_a_product_makes_stay_whole(reader):
    """Exports that cannot use CumSum multiply by a triangle."""
    inputs = {"x": abs(normal(16, 256, scale=4)).round()}
    model = make_model(f"p = MatMul(x, triangle)  y = {reader}", inputs, {"triangle": np.tri(256).T})
    assert_as_stock(model, inputs, tolerance=0)


@pytest.mark.large
@pytest.mark.parametrize("restored", ["Div(p, sizes)", "Mul(p, gains)"])
def test_faint_channels_keep_their_digits_for_a_later_gain(restored):
    sizes, inputs = np.where(np.arange(32) < 16, 1, 1e-6)[:, None, None], {"x": normal(*IMAGE)}
    constants = {"first": weights(32, 32, 3, 3) * sizes[..., None], "second": weights(32, 32, 3, 3)}
    nodes = f"p = {CONV}(x, first)  q = {restored}  y = {CONV}(q, second)"
    model = make_model(nodes, inputs, constants | {"sizes": sizes, "gains": 1 / sizes})
    assert_as_stock(model, inputs, tolerance=8e-3)


# ---- The other options ----


@pytest.mark.parametrize("precision", ["strict", "accurate", "fast"])
def test_other_precisions_leave_an_fp32_model_exact(precision):
    inputs = {"x": normal(64, 256), "v": normal(256)}
    nodes = "p = MatMul(x, w)  s = Add(v, v)  q = Add(p, s)  y = Softmax(q)"
    outcome = check(nodes, inputs, {"w": (w := weights(256, 256))}, precision=precision)
    assert not outcome.placement.taken
    np.testing.assert_array_equal(outcome.outputs, run_stock(make_model(nodes, inputs, {"w": w}), inputs))
