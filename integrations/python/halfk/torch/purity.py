"""Whether a module's Python code does nothing but call PyTorch, as its arguments and attributes tell it to.

Only then does one recording stand for later calls. This reads the code without running it, and says no to
whatever it does not know. Only writes to lists and dicts are left for the guard to find, and to undo.
"""

import builtins
import dis
import enum
import functools
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn

TRUSTED_PACKAGES = {
    "torch",
    "math",
    "operator",
    "_operator",
    "functools",
    "itertools",
    "typing",
    "collections",
}
TRUSTED_PACKAGES |= {"types", "warnings"}
PURE_BUILTINS = {
    abs,
    all,
    any,
    callable,
    divmod,
    hasattr,
    isinstance,
    iter,
    len,
    max,
    min,
    next,
    round,
    sorted,
    sum,
}
CONSTANT_TYPES = (
    type(None),
    bool,
    int,
    float,
    str,
    slice,
    enum.Enum,
    torch.dtype,
    torch.device,
    torch.Tensor,
    types.GetSetDescriptorType,  # such as __dict__
)

WRITES = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
NAMES_WITH_EFFECTS = {"__setattr__", "register_buffer", "train", "eval", "manual_seed", "save"}
# Using an object does not call these, or only looks an attribute up.
HARMLESS_METHODS = {
    "__new__",
    "__init__",
    "__post_init__",
    "__setattr__",
    "__repr__",
    "__replace__",
    "__eq__",
}
HARMLESS_METHODS |= {"__getattribute__"}
MODULE_INTERNALS = vars(nn.Module()).keys()

Variable = tuple[Mapping[str, Any], str]


class Code(NamedTuple):
    operations: frozenset[str]
    attributes: frozenset[str]  # with its strings, which getattr may be given
    globals: frozenset[str]


@functools.cache
def _read(code: types.CodeType) -> Code:
    instructions = list(dis.get_instructions(code))
    inner = [_read(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    attributes = {i.argval for i in instructions if i.opname != "LOAD_GLOBAL" and isinstance(i.argval, str)}
    names = {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"}
    return Code(
        frozenset(i.opname for i in instructions).union(*(c.operations for c in inner)),
        frozenset(attributes - {*code.co_varnames} | attributes & {*code.co_names}).union(
            *(c.attributes for c in inner)
        ),
        frozenset(names).union(*(c.globals for c in inner)),
    )


def _is_trusted(thing: Any) -> bool:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return isinstance(name, str) and name.partition(".")[0] in TRUSTED_PACKAGES


@dataclass
class State:
    """What some code reads, besides its modules' own attributes."""

    variables: dict[tuple[int, str], Variable] = field(default_factory=dict)  # of a Python module or a class
    containers: dict[int, list[Any] | dict[Any, Any]] = field(
        default_factory=dict
    )  # with objects' attributes


class Reader:
    """It does not know what object a name is looked up on, so it tries each name on every object."""

    def __init__(self, modules: list[nn.Module]) -> None:
        self.state = State()
        self.objects: dict[int, Any] = {id(module): module for module in modules}
        self.names = {"forward", "__getattr__", "__iter__", "__getitem__"}
        self.operations: set[str] = set()
        self.functions: set[types.FunctionType] = set()
        self.reads_any_attribute = False

    def is_pure(self) -> bool:
        if not all(self.is_plain(type(child).__call__) for child in list(self.objects.values())[1:]):
            return False
        known = None
        while known != (known := (len(self.names), len(self.objects), self.reads_any_attribute)):
            if not all(map(self.is_plain, self._attributes())):
                return False
        return not (WRITES & self.operations or NAMES_WITH_EFFECTS & self.names)

    def _variable(self, scope: Mapping[str, Any], owner: object, name: str) -> Any:
        self.state.variables[id(owner), name] = scope, name
        return scope[name]

    def _attributes(self) -> Iterator[Any]:
        objects = list(self.objects.values())
        for cls in {cls for thing in objects for cls in type(thing).__mro__[:-1] if not _is_trusted(cls)}:
            yield from [self._variable(vars(cls), cls, name) for name in self.names & vars(cls).keys()]
        for thing in objects:
            has_unread_code = _is_trusted(type(thing).forward) if isinstance(thing, nn.Module) else False
            for name, value in vars(thing).items():
                is_read = name in self.names or (self.reads_any_attribute and name not in MODULE_INTERNALS)
                if name not in ("forward", "_modules", "_parameters", "_buffers") and (
                    is_read or (has_unread_code and (callable(value) or type(value) is list))
                ):
                    yield value

    def is_plain(self, value: Any) -> bool:
        """Whether using it has no effect, and gives the same while the state stays."""
        if isinstance(value, CONSTANT_TYPES):
            return True  # recording checks that a tensor is a module's
        if isinstance(value, tuple):
            return all(map(self.is_plain, value))
        if type(value) in (list, dict):
            return self._is_plain_container(value)
        if isinstance(value, type):
            is_named_tuple = value.__bases__ == (tuple,) and hasattr(value, "_fields")
            is_known = value.__module__ == "builtins" or _is_trusted(value)
            return is_known or is_named_tuple or issubclass(value, nn.Module | enum.Enum)
        if isinstance(value, types.FunctionType):
            return self._is_pure_function(value)
        if isinstance(value, types.BuiltinFunctionType | types.ModuleType):
            self.reads_any_attribute |= value is getattr
            return value is getattr or value in PURE_BUILTINS or _is_trusted(value)
        if isinstance(value, functools.partial):
            return self.is_plain((value.func, *value.args, *value.keywords.values()))
        if isinstance(value, types.MethodType):
            return self.is_plain((value.__self__, value.__func__))
        if isinstance(value, staticmethod | classmethod):
            return self.is_plain(value.__func__)
        if isinstance(value, property):
            return self.is_plain(value.fget)
        return id(value) in self.objects or self._is_plain_object(value)

    def _is_plain_container(self, container: list[Any] | dict[Any, Any]) -> bool:
        if id(container) in self.state.containers:
            return True
        self.state.containers[id(container)] = container
        items = tuple(container.values() if isinstance(container, dict) else container)
        self.names |= {item for item in items if type(item) is str}  # it may map names to names
        return self.is_plain(items)

    def _is_plain_object(self, thing: Any) -> bool:
        """Such as a configuration. Its attributes are looked at later, with the modules'."""
        classes = type(thing).__mro__[:-1]
        is_opaque = any(_is_trusted(cls) or cls.__module__ == "builtins" for cls in classes)
        if is_opaque or isinstance(thing, nn.Module) or not hasattr(thing, "__dict__"):
            return False
        self.objects[id(thing)] = thing
        self.state.containers[id(vars(thing))] = vars(thing)
        special = [(name, x) for cls in classes for name, x in vars(cls).items() if name.endswith("__")]
        return all(self.is_plain(x) for name, x in special if callable(x) and name not in HARMLESS_METHODS)

    def _is_pure_function(self, function: types.FunctionType) -> bool:
        if function in self.functions:
            return True
        self.functions.add(function)
        scope = function.__globals__
        if scope.get("__name__", "").partition(".")[0] in TRUSTED_PACKAGES:
            return self.is_plain(getattr(function, "__wrapped__", None))
        code = _read(function.__code__)
        self.names |= code.attributes
        self.operations |= code.operations
        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        values += [self._variable(scope, scope, name) for name in code.globals & scope.keys()]
        values += [getattr(builtins, name, None) for name in code.globals - scope.keys()]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        captured = [cell.cell_contents for name, cell in cells if name != "__class__"]  # which super() reads
        return all(map(callable, captured)) and self.is_plain((*values, *captured))


def state_if_pure(modules: list[nn.Module]) -> State | None:
    """What the code of a module and its descendants reads, or None if it may not be pure."""
    reader = Reader(modules)
    try:
        return reader.state if reader.is_pure() else None
    except ValueError:  # a closure's variable has no value
        return None
