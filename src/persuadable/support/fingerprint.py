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
from types import FunctionType
from typing import Any

from persuadable.support.digest import digest

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_THIS_PACKAGE = Path(__file__).parents[1]
_FOLDERS_OF_INSTALLED_PACKAGES = {"site-packages", "dist-packages"}


def fingerprint(function: Any, module: str | None = None) -> str:
    """Returns a hash of the files that define `function` and `module`, and of the user's modules that those import.

    Imports are read and not run, so one inside a function counts whether or not it has happened.
    """
    named_module: Any = sys.modules.get(module or "")
    files: list[Path] = []
    sources: set[str] = set()
    for definition in (*_definitions_behind(function, seen={}), named_module):
        with suppress(OSError, TypeError):  # A built-in has no source.
            path = Path(inspect.getfile(definition))
            if not path.is_file():  # It was defined in a notebook.
                sources.add(inspect.getsource(definition))
            elif _is_users_file(path) or definition is function or definition is named_module:
                files.append(path)
    return digest(sorted(sources | _sources_with_imports(files)))


def _sources_with_imports(files: Sequence[Path]) -> set[str]:
    """Returns the text of the files, and of all the user's files that they import, directly or not."""
    sources: set[str] = set()
    seen: set[Path] = set()
    waiting = list(files)
    while waiting:
        path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        with suppress(OSError, SyntaxError, ValueError):
            source = importlib.util.decode_source(path.read_bytes())
            sources.add(source)
            if _is_users_file(path):
                waiting.extend(filter(_is_users_file, _imported_files(source, path)))
    return sources


def _definitions_behind(target: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Yields the functions, classes and modules behind a callable, through decorators, partials and closures."""
    if id(target) in seen:
        return
    seen[id(target)] = target  # The reference keeps its id from being given to another object.
    if isinstance(target, partial):
        parts = [target.func, *target.args, *target.keywords.values()]
    elif inspect.ismethod(target):
        parts = [target.__func__, type(target.__self__)]
    elif inspect.isfunction(target):
        yield target
        parts = _values_used_by(target)
    else:
        yield target if inspect.isclass(target) or inspect.ismodule(target) else type(target)
        parts = [inspect.getattr_static(target, name, None) for name in ("__wrapped__", "__call__")]
    for part in parts:
        if callable(part) or inspect.ismodule(part):
            yield from _definitions_behind(part, seen)


def _values_used_by(function: FunctionType) -> list[Any]:
    """Returns what a function closes over and, if it has no file whose imports could be read, its globals."""
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            values.append(cell.cell_contents)
    if not Path(function.__code__.co_filename).is_file():
        values.extend(function.__globals__.get(name) for name in function.__code__.co_names)
    return values


def _is_users_file(path: Path) -> bool:
    if path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(_THIS_PACKAGE):
        return False
    return _FOLDERS_OF_INSTALLED_PACKAGES.isdisjoint(path.parts)


def _imported_files(source: str, path: Path) -> Iterator[Path]:
    """Yields the files that the import statements in `source`, the text of the file at `path`, would load."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of_module(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            for alias in node.names:
                if node.level == 0:
                    yield from _files_of_module([*package, alias.name])
                elif node.level <= len(path.parents):
                    yield from _files_in_package(path.parents[node.level - 1], [*package, alias.name])


def _files_of_module(dotted_name: Sequence[str]) -> Iterator[Path]:
    """Yields the files that an absolute import loads, given the parts of the module's name."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(dotted_name[0])
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin)
        for folder in spec.submodule_search_locations or ():
            yield from _files_in_package(Path(folder), dotted_name[1:])


def _files_in_package(folder: Path, dotted_name: Sequence[str]) -> Iterator[Path]:
    """Yields the files that are loaded on the way from the package in `folder` down to one of its modules."""
    if (folder / "__init__.py").is_file():
        yield folder / "__init__.py"
    if dotted_name:
        module_file = folder / f"{dotted_name[0]}.py"
        if module_file.is_file():
            yield module_file
        yield from _files_in_package(folder / dotted_name[0], dotted_name[1:])
