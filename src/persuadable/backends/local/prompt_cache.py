"""Not computing a prompt twice. Most of the prompts that a filter leaves are those of another arm at a smaller N."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from persuadable.backends.interface import Measured, Task
from persuadable.support.digest import digest


def recalling(
    known: dict[str, Any], tasks: Sequence[Task], measure: Callable[[Sequence[Task]], list[Measured]]
) -> list[Measured]:
    """What `measure` gives for exact tasks. `known` holds the earlier results, and gets the new."""
    keys = [{kind: _keys(task, kind) for kind in ("scored", "replied")} for task in tasks]

    def unknown(by_n: dict[int, str]) -> list[int]:
        return sorted({key: n for n, key in reversed(by_n.items()) if key not in known}.values())

    left = [
        replace(task, scored=unknown(its["scored"]), replied=unknown(its["replied"]))
        for task, its in zip(tasks, keys, strict=True)
    ]
    results = measure(left)
    for found, its in zip(results, keys, strict=True):
        for values, by_n in ((found.scores, its["scored"]), (found.replies, its["replied"])):
            for n, value in values.items():
                known[by_n[n]] = value
        found.scores = {n: known[key] for n, key in its["scored"].items() if key in known}
        found.replies = {n: known[key] for n, key in its["replied"].items() if key in known}
    return results


def _keys(task: Task, kind: str) -> dict[int, str]:
    settings, wanted = task.settings, list[Any]()
    if kind == "scored":
        script, wanted = task.script, [task.answers, task.sides]
    else:
        how = replace(settings, max_n=None, n=None).of_one_probe()
        script, wanted = task.script.for_replies(think=settings.think), [how]
    # Samples are seeded by their N, and hidden heads go by where the copies are.
    by_n = (kind == "replied" and settings.samples) or task.request.hide_heads
    shared = [kind, wanted, task.request.hide_heads, task.control]
    return {n: digest(shared, script.text(n), by_n and n) for n in getattr(task, kind)}
