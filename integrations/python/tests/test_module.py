"""The optimized module among PyTorch's other tools."""

import copy
import gc
import io
import os
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import halfk.torch
import pytest
import torch
from torch import nn

from support import assert_close, check, cnn, counted_calls, mlp, module_of

both_ways = pytest.mark.parametrize("inplace", [False, True])
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript"
)


@pytest.fixture(params=["mlp", "cnn", "attention"])
def case(request):
    """A model, an input, and its output."""
    makers = {"mlp": mlp, "cnn": cnn, "attention": lambda: nn.TransformerEncoderLayer(64, 2, 96).eval()}
    shapes = {"mlp": (5, 48), "cnn": (1, 8, 9, 9), "attention": (7, 2, 64)}
    model, x = makers[request.param](), torch.randn(shapes[request.param])
    return model, x, model(x).detach()


def test_the_original_is_untouched_and_apart(case):
    model, x, y = case
    state = copy.deepcopy(model.train().state_dict())
    optimized = halfk.torch.optimize(model)
    assert_close(optimized(x), y)
    assert type(optimized) is type(model) and model.training and not optimized.training
    assert all(type(p) is nn.Parameter and p.requires_grad for p in model.parameters())
    assert_close(model.state_dict(), state, 0)
    assert torch.equal(model.eval()(x), y)
    for parameter in model.parameters():
        parameter.zero_()
    assert_close(optimized(x), y)


def test_a_checkpoint_is_whole(case):
    model, x, _y = case
    optimized = halfk.torch.optimize(model)
    optimized(x)
    assert_close(optimized.state_dict(), model.state_dict(), 0)
    file = io.BytesIO()
    torch.save(optimized, file)
    for twin in (
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        pickle.loads(pickle.dumps(optimized)),
    ):
        with counted_calls() as calls:
            assert torch.equal(twin(x), optimized(x))
        assert calls


def test_in_place_frees_the_weights_and_refuses_a_checkpoint(case):
    model, x, y = case
    state = copy.deepcopy(model.state_dict())
    largest = weakref.ref(
        max((m.weight for m in model.modules() if hasattr(m, "weight")), key=torch.numel).untyped_storage()
    )
    assert halfk.torch.optimize(model, inplace=True) is model
    assert_close(model.to("cpu").float()(x), y)
    gc.collect()
    assert largest() is None
    assert all(p.store.recall for p in model.parameters() if p.dim() == 2)
    for save in model.state_dict, lambda: pickle.dumps(model), copy.deepcopy(model).state_dict:
        with pytest.raises(RuntimeError, match="would not be whole"):
            save()
    model.load_state_dict(state)
    assert_close(model.state_dict(), state, 0)


def test_freed_weights_can_still_be_read(case):
    model, x, y = case
    weights = [p.clone() for p in model.parameters()]
    halfk.torch.optimize(model, inplace=True)(x)
    assert_close([p.clone() for p in model.parameters()], weights, 3e-4)
    assert_close(model(x), y)


@both_ways
def test_tied_weights(inplace):
    model = nn.Sequential(nn.Embedding(100, 32), nn.Linear(32, 100, bias=False))
    model[1].weight = model[0].weight
    tokens = torch.arange(9)
    table, y = model[0](tokens), model(tokens)
    optimized = halfk.torch.optimize(model, inplace=inplace)
    assert optimized[1].weight is optimized[0].weight
    assert_close(optimized(tokens), y)
    assert torch.equal(optimized[0](tokens), table)


@both_ways
def test_copies_conversions_and_optimizing_again(case, inplace):
    model, x, y = case
    optimized = halfk.torch.optimize(model, inplace=inplace)
    optimized(x)
    twin = copy.deepcopy(optimized)
    assert_close(halfk.torch.optimize(optimized)(x), y)
    assert_close(optimized.double()(x.double()), y.double())
    assert_close(optimized.half()(x.half()), y.half())
    assert_close(twin(x), y)
    assert twin.to("meta")(x.to("meta")).shape == y.shape


def test_gradients_are_refused(case):
    model, x, y = case
    optimized = halfk.torch.optimize(model)
    with torch.enable_grad():
        assert_close(optimized(x), y)
        with pytest.raises(RuntimeError, match="grad"):
            optimized(x).sum().backward()
        with pytest.raises(RuntimeError, match="computes no gradients"):
            optimized(x.clone().requires_grad_())
        with pytest.raises(RuntimeError, match="computes no gradients"):
            optimized.requires_grad_()


def test_a_small_parameter_that_is_made_to_require_a_gradient_gets_it():
    model, x = mlp(), torch.randn(5, 48)
    optimized = halfk.torch.optimize(model)
    optimized[0].bias.requires_grad_()
    with torch.enable_grad():
        model(x).sum().backward(), optimized(x).sum().backward()
    assert_close(optimized[0].bias.grad, model[0].bias.grad)


@both_ways
def test_inference_mode(case, inplace):
    model, x, y = case
    with torch.inference_mode():
        optimized = halfk.torch.optimize(copy.deepcopy(model), inplace=inplace)
        assert_close(optimized(x.clone()), y)
        assert_close(optimized.half().float()(x.clone()), y)
    assert_close(optimized(x), y)


@both_ways
def test_autocast_is_obeyed(case, inplace):
    model, x, _ = case
    with torch.autocast("cpu"):
        expected = model(x)
        assert_close(halfk.torch.optimize(model, inplace=inplace)(x), expected, 2e-2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "export",
    [
        lambda model, x: torch.export.export(model, (x,)).module(),
        pytest.param(lambda model, x: torch.jit.trace(model, x, check_trace=False), marks=needs_torchscript),
    ],
)
def test_an_export_holds_pytorchs_operators(case, export):
    model, x, _ = case
    (optimized := halfk.torch.optimize(model))(x)
    assert_close(export(optimized, x)(-x), model(-x), 1e-5)
    with pytest.raises(RuntimeError, match="would not be whole"):
        export(halfk.torch.optimize(model, inplace=True), x)


@both_ways
def test_compile(case, inplace):
    model, x, y = case
    torch.compiler.reset()
    compiled = torch.compile(
        halfk.torch.optimize(model, inplace=inplace), backend="aot_eager", fullgraph=True
    )
    with counted_calls() as calls:
        assert_close(compiled(x), y)
    assert calls["linear"] + calls["convolve"] >= 2


def test_compile_with_a_graph_break():
    def forward(self, x):
        y = self.mlp(self.cnn(x).flatten(2)[..., :48])
        return y + self.mlp[0].weight.mean() if y.abs().sum() > 0 else y

    model, x = module_of(forward, cnn=cnn(), mlp=mlp()), torch.randn(1, 8, 11, 11)
    y = model(x)
    assert_close(torch.compile(halfk.torch.optimize(model, inplace=True), backend="aot_eager")(x), y)


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_scripted_modules_stay_with_pytorch():
    assert not check(torch.jit.script(mlp()), torch.randn(5, 48), tolerance=0)
    assert check(nn.Sequential(torch.jit.script(mlp()), mlp()), torch.randn(5, 48)) == {"linear": 2}


def test_other_modules_stay_with_pytorch():
    assert not check(nn.LSTM(64, 64), torch.randn(5, 2, 64), tolerance=0)
    assert not check(mlp().double(), torch.randn(5, 48).double(), tolerance=0)
    with pytest.raises(TypeError, match="function"):
        halfk.torch.optimize(mlp)


def test_a_graph_module():
    model, x = torch.fx.symbolic_trace(cnn()), torch.randn(1, 8, 9, 9)
    assert check(model, x) == {"convolve": 2}
    optimized = halfk.torch.optimize(model)
    for twin in copy.deepcopy(optimized), pickle.loads(pickle.dumps(optimized)):
        assert_close(twin(x), model(x))


class Tagged(torch.Tensor):
    pass


@both_ways
def test_another_subclass_has_its_turn(inplace):
    model, x = mlp(), torch.randn(5, 48).as_subclass(Tagged)
    y = model(x)
    assert_close(halfk.torch.optimize(model, inplace=inplace)(x), y)


@both_ways
def test_threads_may_share_a_model_from_its_first_call(case, inplace):
    model, x, y = case
    optimized, start = halfk.torch.optimize(model, inplace=inplace), threading.Barrier(4)

    def run(_):
        start.wait()
        return [optimized(x) for _ in range(10)]

    with ThreadPoolExecutor(4) as threads:
        assert_close(list(threads.map(run, range(4))), [[y] * 10] * 4)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts Linux's threads")
def test_it_runs_on_pytorchs_threads():
    optimized, x = halfk.torch.optimize(nn.Linear(512, 512)), torch.randn(512, 512)
    count = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = optimized(x)
        torch.set_num_threads(7)
        torch.ones(1 << 20).sin()
        threads = set(os.listdir("/proc/self/task"))
        assert torch.equal(optimized(x), alone)
        assert set(os.listdir("/proc/self/task")) <= threads
    finally:
        torch.set_num_threads(count)
