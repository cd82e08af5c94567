"""Keeps one module's plans: its recorded calls, fused, for each kind of arguments that it has been given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from . import kernels
from .guard import Guard
from .lower import lower
from .purity import State, state_if_pure
from .record import CannotRecord, record

MOST_SIGNATURES = 8
MOST_SHAPES = 4  # for code that reads them; after that, only the parts that do not are planned
MOST_RECORDINGS_IN_A_ROW = 8  # with no plan used again in between
SIMPLE_TYPES = (type(None), bool, int, float, str)

NO_PLAN = object()


@dataclass
class Plan:
    function: Callable[..., Any]
    guard: Guard
    credit: int = (
        3  # it rises with each call that the plan completes, and falls with each that halfk declines
    )


@dataclass
class Plans:
    """Those for one signature. The key is the arguments' shapes, or None for a plan that suits any."""

    by_shapes: dict[Hashable, Plan] = field(default_factory=dict)
    is_hopeless: bool = False


class Planner:
    def __init__(self, module: nn.Module, unplanned: Callable[..., Any]) -> None:
        self.module = module
        self.unplanned = unplanned
        self.has_read_code = self.is_impure = False
        self.may_read_shapes = True
        self.recordings_left = MOST_RECORDINGS_IN_A_ROW
        self.by_signature: dict[Hashable, Plans] = {}

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The module's result, or NO_PLAN."""
        signature: list[Any] = [self.module.training, *kwargs]
        tensors: list[Tensor] = []
        places: dict[int, int] = {}  # code may ask whether two arguments are one tensor
        for arg in (*args, *kwargs.values()):
            if type(arg) is Tensor and arg.is_cpu and not arg.is_nested and arg.layout is torch.strided:
                if id(arg) not in places:
                    places[id(arg)] = len(tensors)
                    tensors.append(arg)
                signature.append((places[id(arg)], arg.dtype, arg.dim(), arg.is_contiguous()))
            elif type(arg) in SIMPLE_TYPES:
                signature.append((type(arg), arg))
            else:
                if not self.has_read_code:
                    self._read_code(list(self.module.modules()))
                return NO_PLAN
        plans = self.by_signature.get(key := tuple(signature))
        if plans is None:
            if len(self.by_signature) >= MOST_SIGNATURES:
                return NO_PLAN
            plans = self.by_signature[key] = Plans()
        if plans.is_hopeless:
            return NO_PLAN

        plan = plans.by_shapes.get(None) or plans.by_shapes.get(tuple([x.shape for x in tensors]))
        if plan and plan.guard.holds():
            self.recordings_left = MOST_RECORDINGS_IN_A_ROW
        else:
            if plan:
                plans.by_shapes.clear()
            plan = self._make(plans, args, kwargs, tensors)
            if not plan:
                return NO_PLAN
        try:
            result = plan.function(*tensors)
        except (*kernels.DECLINED, IndexError):  # it has changed nothing, so the module can start afresh
            plan.credit -= all(x.numel() for x in tensors)
            plans.is_hopeless = plan.credit < 0
            return NO_PLAN
        plan.credit += 1
        return result

    def _read_code(self, modules: list[nn.Module]) -> State | None:
        state = state_if_pure(modules)
        self.has_read_code, self.is_impure = True, state is None
        return state

    def _make(
        self, plans: Plans, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Tensor]
    ) -> Plan | None:
        if self.recordings_left == 0 or (plans.by_shapes and not self.may_read_shapes):
            return None
        modules = list(self.module.modules())
        if len(plans.by_shapes) == MOST_SHAPES:
            for planner in filter(None, map(_planner_of, modules)):
                planner.may_read_shapes = False
            return None
        if not all(map(_runs_only_its_own_code, modules[1:])):
            return None
        state = self._read_code(modules)
        if state is None:
            return None

        def forward(*copies: Tensor) -> Any:
            copy_of = dict(zip(map(id, tensors), copies, strict=True))
            given = [copy_of.get(id(arg), arg) for arg in (*args, *kwargs.values())]
            keywords = dict(zip(kwargs, given[len(args) :], strict=True))
            return self.unplanned(*given[: len(args)], **keywords)

        self.recordings_left -= 1
        guard = Guard(modules, state)
        try:
            graph, used = record(modules, forward, tensors, self.may_read_shapes)
            with torch.inference_mode(False), torch.no_grad(), torch.device("cpu"):
                lower(graph)
            guard.watch(used)
        except CannotRecord:
            plans.is_hopeless = True
        except Exception:  # if the fault is in the arguments, the module will raise it again
            return None
        finally:
            plans.is_hopeless |= guard.undo_writes()
        if plans.is_hopeless or not guard.holds():
            return None
        plan = Plan(graph.as_function(), guard)
        plans.by_shapes[tuple(x.shape for x in tensors) if graph.has_fixed_shapes else None] = plan
        return plan


def _planner_of(module: nn.Module) -> Planner | None:
    return getattr(vars(module).get("forward"), "planner", None)


def _runs_only_its_own_code(module: nn.Module) -> bool:
    if module._forward_hooks or module._forward_pre_hooks or isinstance(module, torch.jit.ScriptModule):
        return False
    return "forward" not in vars(module) or _planner_of(module) is not None
