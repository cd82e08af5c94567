"""Each kind of layer, in a plan and outside one."""

import copy
import random

import halfk.torch
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support import assert_close, check, cnn, counted_calls, mlp, module_of, with_statistics


def unplanned(model):
    """Code with an effect is never recorded."""

    def forward(self, *args, **kwargs):
        self.has_run = True
        return self.model(*args, **kwargs)

    return module_of(forward, model=model)


def calling(function, **parameters):
    """A module that gives its arguments and parameters to a function, unrecorded."""

    def forward(self, *args):
        self.has_run = True
        return function(*args, **self._parameters)

    return module_of(forward, **{name: nn.Parameter(value) for name, value in parameters.items()})


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: F.linear(x, w),
        lambda x, w: F.linear(input=x, weight=w, bias=x[0]),
        lambda x, w: x @ w,
        lambda x, w: x @ w.T,
        lambda x, w: torch.matmul(x[None].expand(3, -1, -1), w.t()),
        lambda x, w: torch.addmm(x[0], x, w),
        lambda x, w: F.linear(x[0], w.chunk(2)[1]),
        lambda x, w: F.linear(x.t().contiguous().t(), w),
    ],
)
def test_products_however_they_are_written(product):
    assert check(calling(product, w=torch.randn(64, 64)), torch.randn(9, 64)) == {"linear": 1}


@pytest.mark.parametrize(
    "other",
    [
        lambda x, w: w @ x.T,
        lambda x, w: torch.addmm(x[0], x, w, beta=2, alpha=3),
        lambda x, w: torch.addmm(x, x, w),
        lambda x, w: F.linear(x, w, x[0, :1]),
        lambda x, w: F.linear(x[:0], w),
        lambda x, w: torch.cat([w, x]),
        lambda x, w: F.embedding(x.argmax(1), w) + w[3] + w[:9],
        lambda x, w: torch.vmap(lambda row: F.linear(row, w))(x),
        lambda x, w: F.linear(x.double(), w.double()),
    ],
)
def test_what_halfk_cannot_do_stays_exact(other):
    assert not check(calling(other, w=torch.randn(64, 64)), torch.randn(9, 64), tolerance=1e-6)


def random_conv(draw):
    axes, groups = draw.choice([1, 2]), draw.choice([1, 1, 2, 16])
    sizes = [[draw.randint(1, most) for _ in range(axes)] for most in (4, 2, 2, 3)]
    options = dict(zip(["kernel_size", "stride", "dilation", "padding"], sizes, strict=True))
    if draw.random() < 0.3:
        options |= {"stride": 1, "padding": draw.choice(["same", "valid"])}
    mode = draw.choice(["zeros", "zeros", "reflect"])
    conv = (nn.Conv1d, nn.Conv2d)[axes - 1](
        16 * draw.randint(1, 3), 48, groups=groups, bias=draw.random() < 0.5, padding_mode=mode, **options
    )
    x = torch.randn(draw.randint(1, 3), conv.in_channels, *(draw.randint(8, 20) for _ in range(axes)))
    return conv, x.contiguous(memory_format=torch.channels_last) if axes == 2 and draw.random() < 0.4 else x


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(40))
def test_random_convolutions_keep_their_layout(seed):
    conv, x = random_conv(random.Random(seed))
    norm = (nn.BatchNorm1d if x.dim() == 3 else nn.BatchNorm2d)(48)
    planned = with_statistics(nn.Sequential(conv, norm, nn.Hardswish()))
    assert check(planned, x) == {"convolve": 1}
    for model in planned, unplanned(conv):
        check(model, x)
        assert halfk.torch.optimize(model)(x).stride() == model(x).stride()


@pytest.mark.parametrize(
    ("pad", "size"),
    [
        (nn.ZeroPad2d((0, 1, 2, 5)), (9, 7)),
        (nn.ZeroPad1d((4, 0)), (9, 7)),
        (nn.ZeroPad1d((4, 0)), (9,)),
        (nn.ZeroPad2d((1, -1, 0, 0)), (9, 7)),
        (nn.ZeroPad2d((1, 1, 1, 0)), (9,)),
        (nn.ConstantPad2d(1, 3.0), (9, 7)),
    ],
)
def test_padding_before_a_convolution(pad, size):
    x = torch.randn(2, 16, *size)
    conv = (nn.Conv1d, nn.Conv2d)[len(size) - 1](pad(x).shape[1], 8, 3, stride=2, padding=1)
    assert check(nn.Sequential(pad, conv), x) == {"convolve": 1}


def test_a_bias_that_is_computed_stays_with_pytorch():
    model = calling(lambda x, w: F.conv1d(x, w, x[0, :, 0]), w=torch.randn(32, 32, 3))
    assert not check(model, torch.randn(1, 32, 9), tolerance=0)


def test_an_image_without_a_batch():
    check(nn.Sequential(nn.Conv2d(8, 32, 3), nn.ReLU(), nn.MaxPool2d(2)), torch.randn(8, 9, 9))


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d((2, 3), ceil_mode=True),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1),
    ],
)
def test_pooling(pool):
    assert check(nn.Sequential(cnn(), pool), torch.randn(2, 8, 14, 15)) == {"convolve": 2, "pool": 1}


def test_max_pooling_in_code_that_is_not_recorded():
    assert check(unplanned(nn.MaxPool2d(2)), torch.randn(2, 8, 6, 6), tolerance=0) == {"pool": 1}
    assert not check(unplanned(nn.MaxPool2d(2, return_indices=True)), torch.randn(2, 8, 6, 6), tolerance=0)


def new_gelu(x):
    return 0.5 * x * (1.0 + torch.tanh(0.7978845608028654 * (x + 0.044715 * torch.pow(x, 3.0))))


@pytest.mark.parametrize(
    "activation",
    [
        *(F.relu, F.relu6, F.gelu, F.silu, F.hardswish, F.hardsigmoid, torch.tanh, torch.sigmoid, new_gelu),
        *(nn.LeakyReLU(0.2, inplace=True), nn.Hardtanh(-0.5, 2), nn.GELU("tanh")),
        lambda x: x.clamp(min=0.1),
        lambda x: x.sigmoid() * x,
        lambda x: x * F.relu6(x + 3) / 6,
    ],
)
def test_an_activation_and_a_residual_join_their_product(activation):
    def forward(self, x):
        y = self.layer(x)
        y += x
        return self.activation(y)

    for layer, name in (nn.Linear(40, 40), "linear"), (nn.Conv1d(8, 8, 3, padding=1), "convolve"):
        model, x = module_of(forward, layer=layer, activation=activation), 3 * torch.randn(2, 8, 40)
        assert check(model, x) == {name: 1}
        (optimized := halfk.torch.optimize(model))(x)
        with torch.profiler.profile() as profile:
            optimized(x)
        assert {event.name for event in profile.events()} <= {"aten::contiguous"}


def test_a_gated_layer_and_an_rms_norm():
    def forward(self, x):
        x = self.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        return F.silu(self.gate(x)) * self.up(x)

    model = module_of(
        forward, gain=nn.Parameter(torch.randn(40)), gate=nn.Linear(40, 50), up=nn.Linear(40, 50)
    )
    assert check(model, torch.randn(3, 40)) == {"norm": 1, "linear": 2}


@pytest.mark.parametrize("seed", range(60))
def test_random_attention(seed):
    draw = random.Random(seed)
    batch, kv_heads, group, size = (
        draw.randint(1, 3),
        draw.randint(1, 3),
        draw.choice([1, 1, 3]),
        draw.choice([8, 64]),
    )
    queries, keys = sorted(draw.choice([1, 5, 70, 130]) for _ in range(2))
    q = torch.randn(batch, queries, kv_heads * group, size).transpose(1, 2)
    q = q.contiguous() if draw.random() < 0.5 else q
    k, v = (torch.randn(batch, kv_heads, keys, width) for width in (size, draw.choice([size, size, 24])))
    shape = [n if draw.random() < 0.5 else 1 for n in (batch, kv_heads * group, queries)] + [keys]
    mask = draw.choice([None, torch.randn(shape), torch.rand(shape) < 0.6, torch.rand(shape[2:]) < 0.6])
    options = {"is_causal": mask is None and draw.random() < 0.6, "scale": draw.choice([None, 0.2])}

    model = calling(lambda *args: F.scaled_dot_product_attention(*args, enable_gqa=group > 1, **options))
    assert check(model, q, k, v, mask) == {"attention": 1}
    result, expected = halfk.torch.optimize(model)(q, k, v, mask), model(q, k, v, mask)
    assert result.is_contiguous() == expected.is_contiguous()


def test_attention_that_halfk_leaves_and_attention_outside_the_model():
    q, k = torch.randn(2, 2, 9, 8), torch.randn(2, 2, 5, 8)
    assert not check(calling(lambda *args: F.scaled_dot_product_attention(*args, is_causal=True)), q, k, k)
    model = calling(F.scaled_dot_product_attention)
    assert not check(model, q, k[:1], k[:1])
    with pytest.raises(RuntimeError, match=r"[Ee]xpected|size"):
        halfk.torch.optimize(model)(q, k[..., :4], k)
    with counted_calls() as calls:
        model(q, k, k)
    assert not calls


def test_attention_that_is_written_out():
    model = calling(lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v)
    assert check(model, *torch.randn(3, 2, 4, 70, 64)) == {"bmm": 2}


@pytest.mark.parametrize("wrap", [lambda model: model, unplanned])
def test_multihead_attention(wrap):
    attention, x, memory = (
        nn.MultiheadAttention(64, 4, batch_first=True),
        torch.randn(2, 9, 64),
        torch.randn(2, 5, 64),
    )
    assert check(wrap(attention), x, x, x, need_weights=False) == {"linear": 2, "attention": 1}
    assert check(wrap(attention), x, memory, memory)["linear"] == 3


@pytest.mark.filterwarnings("ignore:.*nested tensor")
@pytest.mark.parametrize("padding", [[0, 0, 0, 1, 1], [0, 1, 0, 0, 1], None])
def test_a_transformer_with_the_encoders_fast_path(padding):
    model = nn.Transformer(64, 4, 2, 2, 128, batch_first=True)
    model.encoder.norm.bias.normal_()
    source, target = torch.randn(2, 5, 64), torch.randn(2, 7, 64)
    mask = torch.tensor([padding, [0] * 5]).bool() if padding else None
    calls = check(
        model, source, target, tgt_mask=model.generate_square_subsequent_mask(7), src_key_padding_mask=mask
    )
    assert (calls["linear"], calls["attention"]) == (22, 6)
    check(model.encoder, source, src_key_padding_mask=mask)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-3), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (mlp, (5, 48)),
        (cnn, (1, 8, 9, 9)),
        (lambda: nn.TransformerEncoderLayer(64, 2, 96).eval(), (40, 2, 64)),
    ],
)
def test_16_bit_models(make, shape, dtype, tolerance):
    model, x = make().to(dtype), torch.randn(shape).to(dtype)
    with counted_calls() as calls:
        y = halfk.torch.optimize(model)(x)
    assert calls or (dtype, halfk.isa()) == (torch.bfloat16, "amx")
    assert_close(y, copy.deepcopy(model).float()(x.float()).to(dtype), tolerance)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("inplace", [False, True])
def test_it_keeps_the_range(scale, inplace):
    layers = nn.Conv1d(128, 128, 3, bias=False), nn.ReLU(), nn.Linear(48, 48, bias=False)
    model, x = nn.Sequential(*layers), scale * torch.randn(2, 128, 50)
    for weight in model.parameters():
        weight *= scale**0.5
    expected = model(x)
    assert_close(halfk.torch.optimize(model, inplace=inplace)(x), expected)


def test_a_wrong_input_raises_pytorchs_error():
    for model, x in (mlp(), torch.randn(3, 48)), (cnn(), torch.randn(1, 8, 9, 9)):
        optimized = halfk.torch.optimize(model)
        optimized(x)
        for wrong in x[:, :5].contiguous(), x.half(), x.long():
            with pytest.raises(RuntimeError) as pytorchs:
                model(wrong)
            with pytest.raises(RuntimeError) as ours:
                optimized(wrong)
            assert str(ours.value) == str(pytorchs.value)
