"""Whether a module's Python code does nothing but call PyTorch, as its arguments and attributes tell it to.

Only then does one recording stand for later calls. This reads the code without running it, and says no to
whatever it does not know.
"""

import builtins
import dis
import enum
import functools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

TRUSTED_PACKAGES = {"torch", "math", "operator", "_operator", "functools", "itertools", "typing", "collections"}
TRUSTED_PACKAGES |= {"types", "warnings"}
PURE_BUILTINS = {abs, all, any, callable, divmod, hasattr, isinstance, iter, len, max, min, next, round, sorted, sum}
CONSTANT_TYPES = (type(None), bool, int, float, str, slice, enum.Enum, torch.dtype, torch.device)

WRITES = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
NAMES_WITH_EFFECTS = {"__dict__", "__setattr__", "register_buffer", "train", "eval", "manual_seed", "save"}
LIST_WRITES = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"}
LIST_WRITES |= {"STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"}

Global = tuple[dict[str, Any], str]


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


class Reader:
    def __init__(self, modules: list[nn.Module]) -> None:
        self.modules = modules
        self.names = {"forward", "__getattr__", "__iter__", "__getitem__"}
        self.operations: set[str] = set()
        self.globals: dict[tuple[int, str], Global] = {}
        self.functions: set[types.FunctionType] = set()
        self.reads_a_list = self.reads_any_attribute = False

    def is_pure(self) -> bool:
        classes = {cls for module in self.modules for cls in type(module).__mro__[:-1] if not _is_trusted(cls)}
        known = None
        while known != (known := (len(self.names), self.reads_any_attribute)):
            if not all(map(self.is_plain, self._attributes(classes))):
                return False
        may_write_a_list = self.reads_a_list and LIST_WRITES & (self.names | self.operations)
        return not (may_write_a_list or WRITES & self.operations or NAMES_WITH_EFFECTS & self.names)

    def _attributes(self, classes: set[type]) -> Iterator[Any]:
        for cls in {type(module) for module in self.modules[1:]}:
            yield cls.__call__
        for cls in classes:
            yield from [vars(cls)[name] for name in self.names & vars(cls).keys()]
        for module in self.modules:
            reads_any = self.reads_any_attribute or _is_trusted(type(module))
            for name, value in vars(module).items():
                if name != "forward" and (name in self.names or (reads_any and callable(value))):
                    yield value

    def is_plain(self, value: Any) -> bool:
        """Whether using it has no effect, and gives the same each time."""
        if isinstance(value, CONSTANT_TYPES):
            return True
        if isinstance(value, tuple | list):
            self.reads_a_list |= isinstance(value, list)
            return all(map(self.is_plain, value))
        if isinstance(value, torch.Tensor):
            return True  # recording checks that it is a module's
        if isinstance(value, nn.Module):
            return any(value is module for module in self.modules)
        if isinstance(value, type):
            return issubclass(value, nn.Module) or value.__module__ == "builtins" or _is_trusted(value)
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
        return isinstance(value, property) and self.is_plain(value.fget)

    def _is_pure_function(self, function: types.FunctionType) -> bool:
        if function in self.functions:
            return True
        self.functions.add(function)
        if function.__globals__.get("__name__", "").partition(".")[0] in TRUSTED_PACKAGES:
            return self.is_plain(getattr(function, "__wrapped__", None))
        code = _read(function.__code__)
        self.names |= code.attributes
        self.operations |= code.operations
        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for name in code.globals:
            if name in function.__globals__:
                self.globals[id(function.__globals__), name] = function.__globals__, name
            values.append(function.__globals__.get(name, getattr(builtins, name, None)))
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        return all(map(callable, captured)) and self.is_plain((*values, *captured))


def globals_if_pure(modules: list[nn.Module]) -> list[Global] | None:
    """The global variables that the code of these modules reads, or None if it may not be pure."""
    reader = Reader(modules)
    return list(reader.globals.values()) if reader.is_pure() else None
