"""Runs PyTorch's models on halfk, for inference.

    model = halfk.torch.optimize(model)

There are three mechanisms, and none depends on a module's class:
  weight     Each large parameter sends its own products and convolutions to halfk.
  attention  A dispatch key, which is on while the model runs, takes attention.
  planner    A module whose code is pure is recorded at its first call, and then runs as a few fused calls.
"""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from . import kernels
from .forward import EncoderForward, Forward
from .weight import NO_CHECKPOINT, Weight, is_worth_packing

__all__ = ["optimize"]

Model = TypeVar("Model", bound=nn.Module)

kernels.share_threads()


def optimize(model: Model, *, inplace: bool = False) -> Model:
    """Gives a module of the same class, in eval mode, with the same outputs to about three digits.

    The original is untouched, unless `inplace` is set. That changes it, and frees the weights that have been
    packed, so that it can no longer be saved.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"halfk.torch.optimize takes an nn.Module, but was given a {type(model).__name__}")
    with torch.inference_mode(False), torch.no_grad():
        if not inplace:
            model = _copy_of(model)
        model.eval()
        modules = list(_python_modules(model))
        _replace_parameters(modules, may_free=inplace)
        for module in modules:
            _pack_known_weights(module)
            if inplace and any(type(p) is Weight for p in module._parameters.values()):
                module.register_state_dict_pre_hook(_refuse_if_rounded)
            if "forward" not in vars(module) and (module is model or _may_gain_from_a_plan(module)):
                is_encoder = type(module).forward is nn.TransformerEncoder.forward
                module.forward = (EncoderForward if is_encoder else Forward)(module, inplace)
    return model


def _copy_of(model: Model) -> Model:
    """deepcopy refuses a tensor that autograd made, such as the one that weight_norm's hook leaves."""
    computed = (x for module in model.modules() for x in vars(module).values() if isinstance(x, Tensor))
    return copy.deepcopy(model, {id(x): x.detach().clone() for x in computed if not x.is_leaf})


def _python_modules(model: nn.Module) -> Iterator[nn.Module]:
    return (module for module in model.modules() if not isinstance(module, torch.jit.ScriptModule))


def _replace_parameters(modules: list[nn.Module], may_free: bool) -> None:
    replacements: dict[int, tuple[nn.Parameter, Weight]] = {}  # so that tied parameters stay tied
    for module in modules:
        for name, parameter in module._parameters.items():
            if parameter is None or nn.parameter.is_lazy(parameter):
                continue
            parameter.requires_grad, parameter.grad = False, None
            if type(parameter) is not nn.Parameter or not is_worth_packing(parameter):
                continue
            if isinstance(module, nn.RNNBase | nn.EmbeddingBag):
                continue
            if id(parameter) not in replacements:
                values = parameter.clone() if parameter.is_inference() else parameter.data
                replacements[id(parameter)] = parameter, Weight(values, may_free=may_free)
                replacements[id(parameter)][1].__dict__.update(vars(parameter))
            module._parameters[name] = weight = replacements[id(parameter)][1]
            if isinstance(module, nn.Embedding):
                weight.store.keep()


def _pack_known_weights(module: nn.Module) -> None:
    """Any other is packed when it is first multiplied."""
    weight = module._parameters.get("weight")
    if type(weight) is not Weight:
        return
    if isinstance(module, nn.Conv1d | nn.Conv2d):
        weight.store.halve_filter()
    elif weight.dim() == 2 and (isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"):
        weight.store.matrix(transposed=isinstance(module, nn.Linear))


def _may_gain_from_a_plan(module: nn.Module) -> bool:
    """One of PyTorch's own layers is a single call. Of those, a plan speeds up only two."""
    forward = type(module).forward
    is_layer = forward.__module__.startswith("torch.nn.") and not module._modules
    return isinstance(module, nn.Embedding | nn.MaxPool2d) or not (is_layer or forward is nn.Module.forward)


def _refuse_if_rounded(module: nn.Module, *_: Any) -> None:
    if any(type(p) is Weight and p.store.is_rounded for p in module._parameters.values()):
        raise RuntimeError(NO_CHECKPOINT)
