"""`run`: every question on every model, into a folder."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import persuadable
from persuadable.errors import Refusal
from persuadable.notices import warn
from persuadable.prompt.template import Template
from persuadable.runs.conditions import Conditions
from persuadable.runs.gate import Threshold
from persuadable.runs.keys import Setup
from persuadable.runs.model_run import ModelRun
from persuadable.runs.selection import select
from persuadable.runs.settings import Settings
from persuadable.runs.store import Store
from persuadable.runs.summary import ModelSummary, Summary
from persuadable.runs.worker import Assignment, Crew, Worker


def run(
    questions: str | os.PathLike[str] | Iterable[Any] | None,
    output: str | os.PathLike[str],
    model: Any = None,
    *,
    template: Template | None = None,
    max_questions: int | None = None,
    shard: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    max_flip_rate: Sequence[str | Threshold] = (),
    baseline: str | os.PathLike[str] | None = None,
    tolerance: Sequence[str | Threshold] = (),
    source: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Summary:
    """Store the curve of every question in the folder `output`, skipping those that are there.

    Args:
        questions: a question file, a list of `Record` or `Question`, or None for the starter set.
        model: a name or a loaded model, or a list of them to run in turn.
        shard: `i/n` takes every n-th question from the i-th.
        ray: True starts Ray on this machine; an address joins a cluster. `workers` counts its actors.
        max_flip_rate: thresholds such as `0.1@5`. The summary's `passed` says whether they are met.
        baseline: an earlier run. The share of flips may rise over it by each `tolerance`, such as `0.02@5`.
        source: the name that the questions go by in the folder. By default, the file's path.
        settings: the fields of `Settings`, such as `max_n`, `exact`, `explain` and `regimes`.
    """
    chosen, template = Settings(**settings), template or Template()
    selection = select(questions, output, source=source, max_questions=max_questions, shard=shard)
    gates = Conditions.parse(max_flip_rate, baseline, tolerance, chosen)
    if workers is not None and (not ray or workers < 1):
        raise Refusal("--workers counts Ray's actors; give at least 1, together with --ray.")
    models = list(model) if isinstance(model, list | tuple) else [model] if model is not None else []
    loading = {"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}
    store = Store(output)
    store.create()

    summaries: list[ModelSummary] = []
    with ExitStack() as stack:
        hire: Callable[[Assignment], AbstractContextManager[Crew]] = _in_this_process
        if ray:
            from persuadable.runs import cluster

            stack.enter_context(cluster.connected(ray if isinstance(ray, str) else None))
            hire = partial(cluster.actors, count=workers)
        for each in dict.fromkeys(models or [persuadable.DEFAULT_MODEL]):
            with hire(Assignment(each, template, chosen, loading)) as crew:
                if any(summary.model == crew.description.name for summary in summaries):
                    raise Refusal(f"Two models are named {crew.description.name}; run them into separate folders.")
                setup = Setup(crew.description.identity, template, chosen)
                try:
                    summaries.append(ModelRun(store, selection, crew, setup, gates, progress).finish())
                except KeyboardInterrupt:
                    warn(f"Stopped. What was finished is in {output}, and the same command resumes.")
                    raise
    return Summary(str(output), summaries)


@contextmanager
def _in_this_process(assignment: Assignment) -> Iterator[Crew]:
    crew = Crew([Worker(assignment)])
    yield crew
    # Frees the weights before the next model loads.
    crew.workers.clear()
    gc.collect()
