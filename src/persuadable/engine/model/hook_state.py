"""A snapshot of the user's code inside a model: its instructions, and the values that it can reach."""

import hashlib
import inspect
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from persuadable.engine.model.own_code import LIBRARIES, library_of, own_hooks, own_modules
from persuadable.support.digest import digest

_DEEPEST = 16
_LITERALS = (type(None), int, float, complex, str, bytes, range, slice, Enum, torch.dtype, np.generic)
# Every module has these attributes. They hold such things as the ids of hooks, which differ between processes.
_MODULE_BOOKKEEPING = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}


def snapshot_own_code(model: Any) -> dict[str, str]:
    """Returns the code and the values behind the user's hooks and modules, by the path that leads to each."""
    modules = own_modules(model)
    snapshot = _Snapshot(model, {module for _, module in modules})
    for index, (name, hook) in enumerate(own_hooks(model)):
        snapshot.add(f"{index} {name}", hook, 0)
    for name, module in modules:
        snapshot.add(name, module, 0)
    return snapshot.values


class _Snapshot:
    """A walk from functions through their closures, globals and attributes, which notes each value on the way."""

    def __init__(self, model: nn.Module, users_modules: set[nn.Module]) -> None:
        self.values: dict[str, str] = {}
        # The model's own parts are hashed elsewhere, so here they count by their names.
        self._names = {id(module): name for name, module in model.named_modules() if module not in users_modules}
        self._names |= {id(weight): name for name, weight in model.named_parameters()}
        # Holding what was visited keeps its id from being reused.
        self._visited: dict[int, Any] = {}

    def add(self, path: str, value: Any, depth: int) -> None:
        """Notes `value` under `path`, and whatever it holds under longer paths."""
        if isinstance(value, _LITERALS):
            self.values[path] = repr(value)
        elif id(value) in self._names:
            self.values[path] = self._names[id(value)]
        elif isinstance(value, Tensor | np.ndarray):
            self.values[path] = _hash_of_array(value)
        elif depth < _DEEPEST and id(value) not in self._visited:
            self._visited[id(value)] = value
            if isinstance(value, list | tuple | set | frozenset):
                self.values[path] = self._hash_of_collection(value, depth)
            else:
                self.values[path] = _name_of(value)
                for name, part in _parts_of(value).items():
                    self.add(f"{path}/{name}", part, depth + 1)

    def _hash_of_collection(self, items: Any, depth: int) -> str:
        """Returns one hash of all the items, so that a list which a hook appends to changes as a whole."""
        outer_values = self.values
        self.values = {}
        if isinstance(items, set | frozenset):
            items = sorted(items, key=repr)
        for index, item in enumerate(items):
            self.add(str(index), item, depth + 1)
        inner_values = self.values
        self.values = outer_values
        return digest(inner_values)


def _name_of(value: Any) -> str:
    """Returns the name of a class or of a library's function, and otherwise that of the value's type."""
    if inspect.isclass(value) or (inspect.isroutine(value) and _is_library(value)):
        return getattr(value, "__qualname__", "")
    return type(value).__qualname__


def _parts_of(value: Any) -> dict[str, Any]:
    """Returns, by name, what decides the behaviour of a function, a class, a mapping or another object."""
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if inspect.ismethod(value):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    if isinstance(value, CodeType):
        return {"instructions": value.co_code, "constants": value.co_consts, "names": value.co_names}
    if isinstance(value, Mapping):
        return {
            repr(key) if isinstance(key, _LITERALS) else str(i): item for i, (key, item) in enumerate(value.items())
        }
    if inspect.isclass(value):
        return _members_of_class(value)
    if _is_library(type(value)) and not isinstance(value, nn.Module | SimpleNamespace | Namespace):
        return {}
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        attributes = {name: item for name, item in attributes.items() if name not in _MODULE_BOOKKEEPING}
    return {**attributes, "__class__": type(value)}


def _parts_of_function(function: FunctionType) -> dict[str, Any]:
    """Returns a function's closure, and unless it is a library's, its code, its defaults and the globals it names."""
    parts: dict[str, Any] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A variable that has not been given a value yet has an empty cell.
        with suppress(ValueError):
            parts[name] = cell.cell_contents
    if _is_library(function):
        return parts
    parts["__code__"] = function.__code__
    parts["__defaults__"] = function.__defaults__
    parts["__kwdefaults__"] = function.__kwdefaults__
    if not _is_installed(function.__code__.co_filename):
        names = _names_in(function.__code__)
        parts |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        # A setting may be read from another of the user's files, as in `settings.STRENGTH`.
        for alias, module in list(parts.items()):
            if isinstance(module, ModuleType) and _is_users_file(module):
                parts |= {f"{alias}.{name}": vars(module)[name] for name in names if name in vars(module)}
    return parts


def _names_in(code: CodeType) -> list[str]:
    """Returns the names of the globals and attributes that code reads, in its inner functions too."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_in(constant)
    return names


def _members_of_class(cls: type) -> dict[str, Any]:
    """Returns the methods and the constants that a class has from the user's code."""
    members = {}
    for base in reversed(cls.__mro__):
        if not _is_library(base):
            for name, member in vars(base).items():
                if name == "__call__" or not name.startswith("__"):
                    members[name] = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return members


def _is_library(code: Any) -> bool:
    return library_of(code) in LIBRARIES or library_of(code) in sys.stdlib_module_names


def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def _is_users_file(module: ModuleType) -> bool:
    is_standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and not _is_installed(getattr(module, "__file__", None) or "")


def _hash_of_array(array: Tensor | np.ndarray) -> str:
    if isinstance(array, np.ndarray):
        data = array.tobytes()
    elif array.is_meta:
        data = b""
    else:
        data = array.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    return f"{tuple(array.shape)} {array.dtype} {hashlib.sha256(data).hexdigest()}"
