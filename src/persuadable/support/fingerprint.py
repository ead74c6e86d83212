"""A hash of the user's code behind a function. It goes by the text of files, so it is the same on any machine."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from persuadable.support.digest import digest

_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])
_INSTALLED = {"site-packages", "dist-packages"}


def fingerprint(function: Any, module: str | None = None) -> str:
    """Of the files that define `function` and `module`, and of all the user's own modules that those import.

    Imports are read and not run, so one inside a function counts whether or not it has happened.
    """
    texts, waiting, seen = set[str](), list[Path](), set[Path]()
    named: Any = sys.modules.get(module or "")
    for part in (*_parts(function, {}), named):
        with suppress(OSError, TypeError):
            if (path := Path(inspect.getfile(part))).is_file():
                waiting += [path] if _is_own(path) or part is function or part is named else []
            else:  # as in a notebook
                texts.add(inspect.getsource(part))
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            with suppress(OSError, SyntaxError, ValueError):
                texts.add(source := importlib.util.decode_source(path.read_bytes()))
                waiting += filter(_is_own, _imported(source, path)) if _is_own(path) else ()
    return digest(sorted(texts))


def _parts(function: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The functions and classes that a callable is made of, through decorators, partials, closures and methods."""
    if id(function) in seen:
        return
    seen[id(function)], inner = function, list[Any]()
    if isinstance(function, partial):
        inner = [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        inner = [function.__func__, type(function.__self__)]
    elif inspect.isfunction(function):
        yield function
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                inner.append(cell.cell_contents)
        if not Path(function.__code__.co_filename).is_file():
            inner += [function.__globals__.get(name) for name in function.__code__.co_names]
    else:
        yield function if inspect.isclass(function) or inspect.ismodule(function) else type(function)
        inner = [inspect.getattr_static(function, name, None) for name in ("__wrapped__", "__call__")]
    for each in inner:
        if callable(each) or inspect.ismodule(each):
            yield from _parts(each, seen)


def _is_own(path: Path) -> bool:
    return _INSTALLED.isdisjoint(path.parts) and not any(map(path.is_relative_to, _NOT_THE_USERS))


def _imported(source: str, path: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                names = [*filter(None, (node.module or "").split(".")), alias.name]
                yield from _within(path.parents[node.level - 1 : node.level], names) if node.level else _files_of(names)


def _files_of(names: Sequence[str]) -> Iterator[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(names[0]):
            yield from [Path(spec.origin)] if spec.origin and spec.origin.endswith(".py") else ()
            yield from _within(list(map(Path, spec.submodule_search_locations or ())), names[1:])


def _within(folders: Sequence[Path], names: Sequence[str]) -> Iterator[Path]:
    for folder in folders:
        yield from filter(Path.is_file, [folder / "__init__.py", *(folder / f"{name}.py" for name in names[:1])])
        yield from _within([folder / name for name in names[:1]], names[1:])
