"""What the tests of halfk.torch share."""

import collections
import contextlib
import functools
from unittest import mock

import halfk.torch
import torch
from halfk import _halfk
from torch import nn
from torch.utils._pytree import tree_leaves

KERNELS = [
    "linear",
    "convolve",
    "attention",
    "bmm",
    "pool",
    "norm",
    "elementwise",
    "pack_linear",
    "pack_conv",
]


@contextlib.contextmanager
def counted_calls():
    """Counts the extension's calls that succeed."""
    counts = collections.Counter()

    def counting(name, function, *args):
        result = function(*args)
        counts[name] += 1
        return result

    wrappers = {name: functools.partial(counting, name, getattr(_halfk, name)) for name in KERNELS}
    with mock.patch.multiple(_halfk, **wrappers):
        yield counts


def assert_close(result, expected, tolerance=2e-3):
    assert type(result) is type(expected)
    for y, exact in zip(tree_leaves(result), tree_leaves(expected), strict=True):
        if isinstance(exact, torch.Tensor):
            assert (type(y), y.shape, y.dtype) == (type(exact), exact.shape, exact.dtype)
            assert (y.double() - exact.double()).norm() <= tolerance * exact.double().norm()


def check(model, *args, tolerance=2e-3, **kwargs):
    """Compares an optimized copy with the model, and with itself. Gives the calls of its second run."""
    optimized = halfk.torch.optimize(model.eval())
    first = optimized(*args, **kwargs)
    with counted_calls() as calls:
        second = optimized(*args, **kwargs)
    assert_close(first, model(*args, **kwargs), tolerance)
    assert_close(second, first, 0)
    return calls


def with_statistics(model):
    """Gives its batch norms something to do."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.2), module.running_var.uniform_(0.5, 1.5)
            module.weight.uniform_(0.5, 1.5), module.bias.normal_(0, 0.2)
    return model.eval()


def module_of(forward, **children):
    module = type("Module", (nn.Module,), {"forward": forward})()
    for name, child in children.items():
        setattr(module, name, child)
    return with_statistics(module)


def mlp():
    return nn.Sequential(nn.Linear(48, 96), nn.GELU(), nn.Dropout(), nn.Linear(96, 48)).eval()


def cnn():
    layers = [
        nn.Conv2d(8, 64, 3),
        nn.BatchNorm2d(64),
        nn.ReLU(inplace=True),
        nn.Conv2d(64, 64, 3, bias=False),
    ]
    return with_statistics(nn.Sequential(*layers, nn.BatchNorm2d(64)))
