"""A recorded module must still do whatever its code would do."""

import collections
import random

import halfk.torch
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support import assert_close, check, cnn, counted_calls, module_of

X = torch.randn(2, 16, 6, 6, generator=torch.Generator().manual_seed(0))
SCALE = 1
OPTIONS = {"scales": [1]}
LOG = []


def block(forward, **others):
    return module_of(forward, conv=nn.Conv2d(16, 16, 3, padding=1), norm=nn.BatchNorm2d(16), **others)


def reads_the_sum_before_its_norm(self, x):
    y = self.conv(x)
    return self.norm(y), y


def changes_the_convolutions_input(self, x):
    x = x + 1
    y = self.conv(x)
    x.relu_()
    return self.norm(y) + x


def changes_its_argument(self, x):
    y = self.norm(self.conv(x))
    x.mul_(2)
    return y


def changes_a_view(self, x):
    y = self.conv(x)
    y[:, :4].zero_()
    y[:, 4:].mul_(3)
    return self.norm(y)


def changes_a_base(self, x):
    y = self.conv(x)
    view = y.view(len(x), -1)
    F.relu(y, inplace=True)
    return view


def ignores_what_relu_returns(self, x):
    y = self.norm(self.conv(x))
    y.relu_()
    return y


def accumulates_in_zeros(self, x):
    total = torch.zeros(x.shape)
    total += self.conv(x)
    return total


def branches_on_a_value(self, x):
    y = self.conv(x)
    return self.norm(y) if x.sum() > 0 else y


def branches_on_a_shape(self, x):
    y = self.conv(x)
    return self.norm(y) if x.shape[-1] > 5 else y


def selects_by_value(self, x):
    chosen = self.conv(x)[x > 0]
    return chosen / len(chosen)


def views_the_result(self, x):
    return self.norm(self.conv(x)).view(-1, 16)


def adds_a_broadcast(self, x):
    return self.conv(x.mean((2, 3), keepdim=True)) + x, self.conv(x) + x[:1], self.conv(x).add(x, alpha=2)


def scales_by_columns(self, x):
    return self.conv(x)[..., :1] * self.norm.weight, self.conv(x) * self.norm.weight[:, None, None] + 2


def shares_a_filter(self, x):
    return {"normed": self.norm(self.conv(x)), "plain": [self.conv(x), None]}


def catches_errors(self, x):
    try:
        return self.conv(x) * float(x.max())
    except Exception:
        return x


def casts_for_a_while(self, x):
    with torch.autocast("cpu"):
        y = F.linear(x, x[0, 0]) * 0
    return y, self.conv(x)


def names_every_argument(self, x):
    y = F.conv2d(input=x, weight=self.conv.weight, padding=1)
    return F.gelu(input=y), torch.add(input=self.conv(x), other=x).view(-1), torch.mul(x, other=y)


def fills_a_dict(self, x):
    features = collections.OrderedDict()
    features["normed"] = self.norm(self.conv(x))
    return features


def squeezes(self, x):
    y = self.conv(x).squeeze()
    return y * y.dim()


@pytest.mark.parametrize(
    "forward",
    [
        *(
            reads_the_sum_before_its_norm,
            changes_the_convolutions_input,
            changes_its_argument,
            changes_a_view,
        ),
        *(
            changes_a_base,
            ignores_what_relu_returns,
            accumulates_in_zeros,
            branches_on_a_value,
            branches_on_a_shape,
        ),
        *(
            selects_by_value,
            views_the_result,
            adds_a_broadcast,
            scales_by_columns,
            shares_a_filter,
            catches_errors,
        ),
        squeezes,
        fills_a_dict,
        names_every_argument,
        casts_for_a_while,
    ],
)
def test_tricky_code_on_changing_inputs(forward):
    model = block(forward)
    optimized = halfk.torch.optimize(model)
    for batch, size in [
        (1, 1),
        (1, 6),
        (2, 6),
        (2, 6),
        (2, 5),
        (3, 1),
        (1, 16),
        (2, 7),
        (2, 8),
        (2, 6),
        (2, 6),
    ]:
        x = torch.randn(batch, 16, size, size)
        twin = x.clone()
        assert_close(optimized(x), model(twin))
        assert torch.equal(x, twin)


def counts_in_an_attribute(self, x):
    self.calls += 1
    return self.conv(x) * self.calls


def counts_in_a_buffer(self, x):
    self.norm.num_batches_tracked.add_(1)
    return self.conv(x) * self.norm.num_batches_tracked


def counts_in_a_list(self, x):
    self.history.append(1)
    return self.conv(x) * len(self.history)


def draws_in_python(self, x):
    return self.conv(x) * random.random()


def draws_from_its_own_generator(self, x):
    return self.conv(x) * self.generator.random()


def counts_in_a_dict(self, x):
    self.counts["calls"] += 1
    return self.conv(x) * self.counts["calls"]


def takes_from_an_iterator(self, x):
    return self.conv(x) * next(self.numbers)


def draws_in_pytorch(self, x):
    return F.dropout(self.conv(x)) + torch.randn(6)


def updates_statistics(self, x):
    return F.batch_norm(
        self.conv(x), self.norm.running_mean, self.norm.running_var, training=True
    ) + self.norm(x)


@pytest.mark.parametrize(
    "forward",
    [
        counts_in_an_attribute,
        counts_in_a_buffer,
        counts_in_a_list,
        draws_in_python,
        draws_in_pytorch,
        updates_statistics,
        draws_from_its_own_generator,
        takes_from_an_iterator,
        counts_in_a_dict,
    ],
)
def test_effects_happen_once_in_each_call(forward):
    model = block(
        forward, calls=0, history=[1], counts={"calls": 0}, generator=random.Random(0), numbers=iter(range(9))
    )
    results = []
    for module in halfk.torch.optimize(model), model:
        random.seed(0), torch.manual_seed(0)
        results.append([module(X) for _ in range(3)])
    assert_close(*results)


def logs_in_a_global(self, x):
    LOG.append(x)
    return self.conv(x)


def test_a_global_list_sees_every_call():
    optimized = halfk.torch.optimize(block(logs_in_a_global))
    LOG.clear()
    optimized(X), optimized(X)
    assert [x is X for x in LOG] == [True, True]


def uses_settings(self, x):
    y = self.norm(self.conv(x)) * self.factors[0] * SCALE
    return self.last(y) if self.is_on else y


def set_global(_):
    global SCALE
    SCALE += 1


CHANGES = [
    set_global,
    lambda m: setattr(m, "is_on", False),
    lambda m: m.factors.insert(0, 3),
    lambda m: setattr(m, "last", nn.Tanh()),
    lambda m: setattr(m.norm, "eps", 1.0),
    lambda m: setattr(m.conv, "padding", (0, 0)),
    lambda m: setattr(m.norm, "running_mean", torch.ones(16)),
    lambda m: setattr(m.conv, "weight", nn.Parameter(torch.ones(16, 16, 3, 3), requires_grad=False)),
    lambda m: setattr(m.conv.weight, "data", torch.ones(16, 16, 3, 3)),
    lambda m: setattr(m.norm.weight, "data", torch.ones(16)),
    lambda m: m.conv.weight.mul_(2),
    lambda m: m.conv.weight.data.mul_(2),
    lambda m: m.conv.weight[0].zero_(),
    lambda m: m.conv.bias.data.add_(1),
    lambda m: m.norm.running_var.data.add_(1),
    lambda m: m.state_dict()["conv.weight"].neg_(),
    lambda m: m.load_state_dict({name: x + 1 for name, x in m.state_dict().items()}),
    lambda m: m.norm.train(),
    lambda m: m.conv.register_forward_hook(lambda module, args, y: -y),
    lambda m: m.norm.register_forward_pre_hook(lambda module, args: args[0] + 1),
    lambda m: setattr(m.norm, "forward", torch.sin),
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_is_seen(change):
    model = block(uses_settings, factors=[2], is_on=True, last=nn.ReLU())
    optimized = halfk.torch.optimize(model)
    before = optimized(X)
    change(model), change(optimized)
    assert_close(optimized(X), model(X))
    assert not torch.equal(optimized(X), before)


def uses_other_objects(self, x):
    return self.norm(self.conv(x)) * OPTIONS["scales"][0] * self.config.inner.scale * self.class_scale


class Config:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.mark.parametrize(
    "change",
    [
        lambda _: OPTIONS["scales"].insert(0, random.random()),
        lambda m: setattr(m.config.inner, "scale", 3),
        lambda m: setattr(type(m), "class_scale", 3),
    ],
)
def test_a_change_inside_another_object_is_seen(change):
    model = block(uses_other_objects, config=Config(inner=Config(scale=2)))
    type(model).class_scale = 1
    optimized = halfk.torch.optimize(model)
    optimized(X)
    assert optimized.forward.planner.by_signature and not optimized.forward.planner.is_impure
    change(model), change(optimized)
    assert_close(optimized(X), model(X))


def takes_options(self, x, other=None, *, scale=1):
    return self.conv(x) * scale + (0 if other is None else other)


def test_each_kind_of_call_has_its_own_plan():
    model = block(takes_options)
    optimized = halfk.torch.optimize(model)
    for args, kwargs in [
        ((X,), {}),
        ((X, X), {}),
        ((X,), {"scale": 2}),
        ((), {"other": -X, "x": X}),
        ((X, 2), {}),
    ] * 2:
        assert_close(optimized(*args, **kwargs), model(*args, **kwargs))


def compares_its_arguments(self, x, y):
    return self.conv(x) if x is y else self.conv(x) - y


def test_an_argument_may_be_passed_twice():
    model = block(compares_its_arguments)
    optimized = halfk.torch.optimize(model)
    for args in [(X, X), (X, X + 1)] * 2:
        assert_close(optimized(*args), model(*args))


def test_a_result_is_contiguous_though_the_first_needed_no_copy():
    optimized = halfk.torch.optimize(module_of(lambda self, x: (x + 1).t().contiguous()))
    assert all(optimized(torch.ones(rows, 3)).is_contiguous() for rows in (1, 2))


def test_one_plan_serves_every_size():
    optimized = halfk.torch.optimize(model := cnn())
    optimized(torch.randn(1, 8, 9, 9))
    with counted_calls() as calls:
        for size in range(5, 15):
            x = torch.randn(size // 4, 8, size, 20 - size)
            assert_close(optimized(x), model(x))
    assert calls == {"convolve": 20}


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("normalise", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
def test_a_weight_that_is_computed(normalise):
    with torch.enable_grad():
        model = nn.Sequential(normalise(nn.Conv2d(16, 16, 3)), nn.ReLU())
    assert check(model, X) == ({} if normalise is nn.utils.weight_norm else {"convolve": 1})
