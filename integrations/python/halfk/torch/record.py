"""Runs a pure module once, and writes down what it asks of PyTorch."""

import operator
import threading
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from . import kernels
from .graph import CONVOLUTIONS, Graph, Node, has_images, leaves, map_leaves
from .weight import Weight, multi_head_attention


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These draw no random numbers, and the shapes of their results do not depend on their operands' values.
REPLAYABLE = _names("""
    add sub rsub mul div truediv rdiv rtruediv floordiv neg abs pow square sqrt rsqrt reciprocal exp log
    log1p erf sin cos clamp clip clamp_min clamp_max minimum maximum where masked_fill eq ne lt le gt ge
    invert logical_not relu relu6 leaky_relu prelu elu selu celu gelu glu silu mish softplus sigmoid tanh
    hardtanh hardsigmoid hardswish softmax log_softmax sum mean var std amax amin max min argmax norm
    normalize cumsum linear addmm matmul mm bmm baddbmm einsum scaled_dot_product_attention embedding conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d interpolate pixel_shuffle
    pixel_unshuffle max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d
    adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d batch_norm instance_norm
    group_norm layer_norm rms_norm weight_norm dropout dropout1d dropout2d dropout3d view view_as reshape
    reshape_as flatten unflatten squeeze unsqueeze permute transpose t T mT movedim expand expand_as repeat
    tile roll flip narrow getitem gather index_select cat concat stack split chunk unbind pad contiguous
    clone to type type_as float half bfloat16 long tensor zeros ones full arange linspace zeros_like
    ones_like new_zeros new_ones tril triu topk sort unfold swapaxes log_sigmoid softsign
""")
# Plans are told apart by their arguments' ranks and types, which fix these too.
FIXED_FACTS = _names("dim ndim dtype device is_cuda is_cpu is_nested is_floating_point requires_grad")
SHAPE_FACTS = _names("shape size numel len")
VALUE_FACTS = _names("item bool tolist assert")
DROPOUTS = _names("dropout dropout1d dropout2d dropout3d")
NO_OPS_IF_SAME = _names("to type type_as float half bfloat16")


class CannotRecord(BaseException):
    """No Exception, so that the module's own handlers let it by."""


class _Thread(threading.local):
    is_recording = False


thread = _Thread()


def _name_of(func: Any) -> tuple[str, bool]:
    """The name of its out-of-place form, and whether it works in place."""
    is_property = isinstance(func, types.MethodWrapperType) and func.__name__ == "__get__"
    name = func.__self__.__name__ if is_property else getattr(func, "__name__", "")
    if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise CannotRecord(name)
    name = name.removeprefix("_") if name == "_weight_norm" else name
    if name in ("__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__"):
        return name[3:-2].removeprefix("true"), True
    return name.strip("_"), name.endswith("_") and not name.endswith("__")


def _has_an_effect(
    name: str, input: Tensor, running_mean: Any = None, *_: Any, training: bool = False, **options: Any
) -> bool:
    """Of a dropout, a norm with statistics, or an embedding, as torch.nn.functional passes it on."""
    if name in DROPOUTS:
        return training
    if name == "embedding":
        return options["max_norm"] is not None
    return running_mean is not None and (training or options.get("use_input_stats", False))


def _is_replayable(name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if name not in REPLAYABLE or "out" in kwargs:
        return False
    if name in DROPOUTS or name in ("batch_norm", "instance_norm", "embedding"):
        return func is getattr(F, name) and not _has_an_effect(name, *args, **kwargs)
    if name == "scaled_dot_product_attention":
        return not (args[4] if len(args) > 4 else kwargs.get("dropout_p"))
    if name == "getitem":
        return all(not isinstance(i, Tensor) or i.dtype == torch.long for i in leaves(args[1]))
    return name != "where" or len(args) + len(kwargs) == 3


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """What depends on no input is computed now, and becomes a constant.

    A call in place is noted as a new value of its target. That is sound unless another view of the target is
    read afterwards, which its version counter shows.
    """

    def __init__(self, modules: list[nn.Module], may_read_shapes: bool) -> None:
        super().__init__()
        self.may_read_shapes = may_read_shapes
        owned = [x for m in modules for xs in (m._parameters, m._buffers, vars(m)) for x in xs.values()]
        self.owned = {id(x): x for x in owned if isinstance(x, Tensor)}
        self.used: dict[int, Tensor] = {}
        self.constants = WeakIdKeyDictionary()
        self.values = WeakIdKeyDictionary()  # from a tensor to its node and its version
        self.nodes: list[Node] = []
        self.depends_on_shapes = False

    def note(self, tensor: Tensor, node: Node) -> Node:
        if not tensor.is_cpu:
            raise CannotRecord("a tensor has left the CPU")
        node.shape, node.dtype = tuple(tensor.shape), tensor.dtype
        self.values[tensor] = node, tensor._version
        return node

    def depend_on_shapes(self, does: bool = True) -> None:
        self.depends_on_shapes |= does
        if does and not self.may_read_shapes:
            raise CannotRecord("it depends on shapes")

    def add(self, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        self.nodes.append(Node(name, function, args, kwargs))
        return self.nodes[-1]

    def symbol_of(self, value: Any) -> Any:
        if isinstance(value, slice):
            parts = value.start, value.stop, value.step
        else:
            parts = () if isinstance(value, Tensor) else tuple(leaves(value))
        if any(isinstance(part, Tensor) for part in parts):
            raise CannotRecord("a tensor is inside another object")
        if not isinstance(value, Tensor) or value in self.constants:
            return value
        if value in self.values:
            node, version = self.values[value]
            if value._version != version:
                raise CannotRecord("a view has changed in place")
            return node
        if (
            id(value) not in self.owned
            or type(value) not in (Tensor, nn.Parameter, Weight)
            or not value.is_cpu
        ):
            raise CannotRecord("a tensor is neither an argument nor one of the module's")
        self.used[id(value)] = value
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.multi_head_attention_forward:
            with self:
                return multi_head_attention(*args, **kwargs)
        name, in_place = _name_of(func)
        symbols, keywords = map_leaves(self.symbol_of, (tuple(args), dict(kwargs)))
        is_constant = not any(isinstance(leaf, Node) for leaf in leaves((symbols, keywords)))
        if name in FIXED_FACTS or name in SHAPE_FACTS or (name in VALUE_FACTS and is_constant):
            self.depend_on_shapes(name in SHAPE_FACTS and not is_constant)
            return func(*args, **kwargs)
        if name == "set_grad_enabled" and not any(args):
            return None
        if not _is_replayable(name, func, args, kwargs) or torch.is_autocast_enabled("cpu"):
            raise CannotRecord(name)
        if name in DROPOUTS:
            return args[0]
        function = func
        if in_place:
            function = getattr(Tensor, name, None) or getattr(F, name)
        if (in_place := keywords.pop("inplace", False) or in_place) and not isinstance(symbols[0], Node):
            raise CannotRecord("a constant changes in place")
        if name in CONVOLUTIONS:  # its packed form will depend on what follows it
            args = [arg.store.borrow() if type(arg) is Weight else arg for arg in args]

        dtype = torch.result_type(*args[:2]) if in_place and name in ("add", "sub", "mul", "div") else None
        result = func(*args, **kwargs)
        results = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(x, Tensor) for x in results) or dtype not in (None, results[0].dtype):
            raise CannotRecord(name)
        if name in NO_OPS_IF_SAME and result is args[0]:
            return result
        if is_constant:
            self.constants.update({x: None for x in results if id(x) not in self.owned})
        elif isinstance(result, tuple):
            self.depend_on_shapes()
            whole = self.add(name, function, *symbols, **keywords)
            for i, piece in enumerate(result):
                self.note(piece, self.add("piece", operator.getitem, whole, i))
        else:
            self.depend_on_shapes(name == "squeeze")
            self.note(result, self.add(name, function, *symbols, **keywords))
        return result

    def finish(self, result: Any) -> None:
        """The last node gives the result, with each tensor laid out as PyTorch's was."""
        keeps_layouts = not has_images(self.nodes)

        def laid_out(value: Any) -> Any:
            node = self.symbol_of(value)
            if value is None or isinstance(value, bool | int | float | torch.Size):
                return value
            if not isinstance(node, Node):
                raise CannotRecord("the result holds a constant or an object")
            if keeps_layouts:
                return node
            order = sorted(range(value.dim()), key=lambda axis: -value.stride(axis))
            if value.is_contiguous():
                return self.add("layout", kernels.contiguous, node)
            return self.add("layout", _with_axes_in_order, node, order)

        if type(result) is OrderedDict:
            self.add("result", OrderedDict, map_leaves(laid_out, dict(result)))
        else:
            self.add("result", lambda x: x, map_leaves(laid_out, result))


def _with_axes_in_order(x: Tensor, order: list[int]) -> Tensor:
    return kernels.contiguous(x.permute(order)).movedim(tuple(range(len(order))), tuple(order))


def record(
    modules: list[nn.Module], forward: Callable[..., Any], tensors: list[Tensor], may_read_shapes: bool
) -> tuple[Graph, list[Tensor]]:
    """Calls `forward` with copies of `tensors`, and gives its graph and the modules' tensors that it used.

    Nothing else changes, even if it raises CannotRecord.
    """
    recorder = Recorder(modules, may_read_shapes)
    with torch.inference_mode(False), torch.no_grad():
        copies = [x.clone() for x in tensors]
        inputs = [recorder.note(x, Node("input", None)) for x in copies]
        thread.is_recording = True
        try:
            with recorder:
                result = forward(*copies)
        finally:
            thread.is_recording = False
        if any(x._version for x in copies):
            raise CannotRecord("an argument changes in place")
        recorder.finish(result)
    return Graph(inputs, recorder.nodes, recorder.depends_on_shapes), list(recorder.used.values())
