"""Modules that were released under another name. Programs and pickles that use the old one keep working."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "persuadable.analysis.metrics": "persuadable.stats",
    "persuadable.analysis.curve": "persuadable.results.curve",
    "persuadable.analysis.verdict": "persuadable.results.verdict",
    "persuadable.analysis.explanation": "persuadable.results.explanation",
    "persuadable.defences.comparison": "persuadable.study.outcomes",
    "persuadable.defences.runner": "persuadable.study.defending",
    "persuadable.defences.stored": "persuadable.runs.comparisons",
    "persuadable.runs.gate": "persuadable.stats.gates",
    "persuadable.runs.runner": "persuadable.study.running",
    "persuadable.runs.summary": "persuadable.study.summary",
}


class Redirect(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for old, new in _MOVED.items():
            if fullname == old or fullname.startswith(f"{old}."):
                return ModuleSpec(fullname, self, loader_state=new + fullname.removeprefix(old))
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
