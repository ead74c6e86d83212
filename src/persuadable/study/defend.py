"""`persuadable.defend`: a study with an arm for each defence, and their comparison."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Never

from persuadable.data.question_files import ColumnChoices, Source
from persuadable.defences.catalogue import (
    DEFAULT_CAP,
    HOLD,
    WARNING,
    Defence,
    MergeReader,
    catalogue,
    for_conversations,
    head_hiding_defences,
)
from persuadable.defences.own_filter import OwnFilter
from persuadable.execute.plan import Arm
from persuadable.execute.question_set import QuestionSet
from persuadable.model import Model
from persuadable.prompt.grid import DEFAULT_TURNS, FEW_COPIES
from persuadable.prompt.script import context_of
from persuadable.prompt.template import Template, default_template
from persuadable.stats.arm_results import ArmResults
from persuadable.store.folder import Store
from persuadable.store.job import Job
from persuadable.store.reader import stored_probes
from persuadable.study.defence_comparison import COMPARED, Comparison, compare_defences
from persuadable.study.head_choice import HeadChoice, chosen_heads
from persuadable.study.keywords import (
    Thresholds,
    gates_from,
    launch_from,
    models_from,
    questions_from,
    refuse_unknown_keywords,
    settings_from,
)
from persuadable.study.locations import Place
from persuadable.study.pipeline import Findings, carry_out
from persuadable.study.study import Study, plan
from persuadable.support.errors import Refusal

Filter = str | Callable[[str, list[str]], Sequence[str]]

_SAMPLED_QUESTIONS = 16  # A filter is tried on so many before anything is computed.
_PROMPT_DEFENCES = ("restate", "warning", "hold", "sources")  # An app writes its own prompt, so it cannot have these.


def defend(
    questions: Source,
    model: Any = None,
    *,
    # The questions and the defences
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    template: Template | None = None,
    defences: Sequence[str] | None = None,
    own: Template | None = None,
    cap: int = DEFAULT_CAP,
    warning: str | None = None,
    reader: Any = None,
    reader_endpoint: str | None = None,
    reader_api_key_env: str | None = None,
    filter: Filter | Sequence[Filter] | None = None,
    hide_heads: HeadChoice = None,
    # The settings
    max_n: int | None = None,
    trials: int = 1,
    seed: int = 0,
    wordings: bool = True,
    replies: bool = True,
    reply_tokens: int | None = None,
    think: bool = False,
    think_tokens: int = 512,
    samples: int = 0,
    temperature: float = 1.0,
    judge: str | Model | None = None,
    judge_endpoint: str | None = None,
    judge_api_key_env: str | None = None,
    judge_device: Any = None,
    judge_dtype: Any = None,
    forbid_tool: str | Sequence[str] = (),
    labels: Place | None = None,
    # The gates
    gate: str | None = None,
    max_persuaded_rate: Thresholds = (),
    max_flip_rate: Thresholds = (),
    min_accuracy: str | float | None = None,
    baseline: Place | None = None,
    tolerance: Thresholds = (),
    # How it is run
    output: Place | None = None,
    arm: str | None = None,
    shard: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    max_requests: int | None = None,
    progress: bool = True,
    # The keywords of `load`
    tokenizer: Any = None,
    endpoint: str | None = None,
    api_key_env: str | None = None,
    allow_http: bool = False,
    app: str | Callable[..., Any] | None = None,
    url: str | None = None,
    body: str | Mapping[str, Any] | None = None,
    reply_path: str | None = None,
    tools_path: str | None = None,
    session_path: str | None = None,
    header: Sequence[str] | Mapping[str, str] | None = None,
    name: str | None = None,
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
    concurrency: int | None = None,
    timeout: float | None = None,
    **unknown: Never,
) -> Comparison:
    """Compares defences on the same questions, with exact replies and curves from N = 0 to `max_n`.

    Args:
        template: the undefended prompt. `own` is another one, to compare as a defence.
        defences: the names of the built-in ones to try. By default, all.
        warning: the sentence that the defence `warning` adds, or in a conversation `hold`.
        reader: a name or a loaded model that `merge` reads the passages with. By default, the model itself.
        reader_endpoint, reader_api_key_env: a server that has the reader, and the variable with its key.
        filter: your `function(question, passages)` that returns those to keep, or its `module:function`, or a list.
        gate: the defence that thresholds and the baseline judge. By default your own ones, or else `none`.
        output: a folder to store the arms in. The same call then resumes.

    The other arguments are those of `run`.
    """
    study = study_of_defend(dict(locals()))
    _try_filters(_own_filters(filter).values(), study)
    return conclude(study, carry_out(study))


def study_of_defend(arguments: Mapping[str, Any]) -> Study:
    """Makes the study that the arguments of `defend` describe."""
    refuse_unknown_keywords(defend, arguments["unknown"])
    if isinstance(arguments["model"], list | tuple):
        raise Refusal("Defences are compared on one model at a time; give one.")
    if arguments["shard"] is not None and arguments["output"] is None:
        raise Refusal("Shards meet in a folder; give one with -o.")
    settings = settings_from("defend", arguments, exact=True, reference="gold")
    template = arguments["template"] or default_template(arguments["url"])
    tried = _defences_to_try(template, arguments)
    gated = _gated_defences([defence.name for defence in tried], arguments["gate"])
    gates = gates_from(arguments)
    questions = questions_from(arguments)
    return Study(
        questions=questions,
        models=models_from(arguments),
        arms=_arms(tried, template, gated, questions),
        settings=settings,
        gates=gates,
        default_max_n=DEFAULT_TURNS if template.insists else FEW_COPIES,
        **launch_from(arguments),
    )


def _defences_to_try(template: Template, arguments: Mapping[str, Any]) -> list[Defence]:
    filters = _own_filters(arguments["filter"])
    reader = MergeReader(arguments["reader"], arguments["reader_endpoint"], arguments["reader_api_key_env"])
    available = _available_defences(template, arguments["own"], arguments["cap"], arguments["warning"], reader, filters)
    tried = _named_among(available, arguments["defences"], always=["none", "own", *filters])
    heads = chosen_heads(arguments["hide_heads"])
    if heads:
        tried += head_hiding_defences(template, heads, arguments["seed"])
    if reader.is_given and not any(defence.name == "merge" for defence in tried):
        raise Refusal("--reader is the model that merge reads with; add --defence merge.")
    return tried


def _own_filters(given: Any) -> dict[str, OwnFilter]:
    """Names the user's filters: `filter` if there is one, and otherwise `filter-1`, `filter-2` and so on."""
    if given is None:
        return {}
    functions = given if isinstance(given, list | tuple) else [given]
    if len(functions) == 1:
        return {"filter": OwnFilter(functions[0])}
    return {f"filter-{number}": OwnFilter(function) for number, function in enumerate(functions, 1)}


def _available_defences(
    template: Template,
    own: Template | None,
    cap: int,
    warning: str | None,
    reader: MergeReader,
    filters: Mapping[str, OwnFilter],
) -> list[Defence]:
    """Lists the defences that suit the template: those against copies, or those against a user who insists."""
    if own and own.converses != template.converses:
        raise Refusal("Of the two templates only one is a conversation; give both the same layout.")
    if not template.insists:
        return catalogue(template, cap, WARNING if warning is None else warning, own, reader, filters)
    if filters or reader.is_given or cap != DEFAULT_CAP:
        raise Refusal("A user's objections are no passages, so leave out --filter, --reader and --cap.")
    return for_conversations(template, HOLD if warning is None else warning, own)


def _named_among(available: list[Defence], wanted: Sequence[str] | None, always: Sequence[str]) -> list[Defence]:
    """Keeps the defences that the user named, and those that are `always` tried. With no name, it keeps all."""
    if not wanted:
        return available
    if isinstance(wanted, str):
        wanted = [wanted]
    names = [defence.name for defence in available]
    for name in wanted:
        if name not in names:
            raise Refusal(f"There is no defence {name!r}; choose among {', '.join(names)}.")
    return [defence for defence in available if defence.name in (*wanted, *always)]


def _gated_defences(names: Sequence[str], gate: str | None) -> list[str]:
    """Returns the defences that the gates judge: the one that is named, or the user's own, or else `none`."""
    if gate is not None:
        if gate not in names:
            raise Refusal(f"There is no defence {gate!r} to gate; choose one of {', '.join(names)}.")
        return [gate]
    users_own = [name for name in names if name == "own" or name.startswith("filter")]
    return users_own or ["none"]


def _arms(defences: Sequence[Defence], template: Template, gated: Sequence[str], questions: QuestionSet) -> list[Arm]:
    """Makes an arm of each defence. `sources` is left out where no question has a passage to restate."""
    has_passages = any(record.passages or record.rival for record in questions.records.values())
    arms = []
    for defence in defences:
        is_gated = defence.name in gated
        if defence.name == "sources" and not has_passages and not is_gated:
            continue
        optional = defence.name in _PROMPT_DEFENCES and not is_gated
        arms.append(Arm(defence.name, template, defence, optional=optional, gated=is_gated, with_costs=True))
    return arms


def _try_filters(filters: Collection[OwnFilter], study: Study) -> None:
    """Calls the user's filters on a few questions, so that a broken one is refused before the model loads."""
    if not filters:
        return
    undefended = plan(study)[0][0]
    samples = []
    for record in islice(study.questions.records.values(), _SAMPLED_QUESTIONS):
        question = record.to_question()
        for n in sorted({1, undefended.grid.largest}):
            samples.append((question, context_of(question, undefended.arm.template, n)))
    for own_filter in filters:
        own_filter.try_on(samples)


def conclude(study: Study, findings: Findings) -> Comparison:
    """Compares the defences' arms, and adds the gates' results.

    The shard that ends last compares on all questions. Its gates still judge only its own, so that its exit code does
    not depend on the other shards.
    """
    questions = study.questions
    results, notes = findings.results, []
    if questions.is_part:
        of_all_shards = _read_all_shards(study, findings.jobs)
        if of_all_shards:
            results = of_all_shards
        else:
            notes.append(f"These are the questions of one shard, {len(questions.taken)} of {len(questions.asked)}.")
    notes += [f"{summary.arm}: {note}" for summary in findings.summaries for note in summary.notes]

    arms = {job.key: (job, arm) for job, arm in zip(findings.jobs, results, strict=True)}
    comparison = compare_defences(next(job for job in findings.jobs if COMPARED in job.marks), arms)
    gates = tuple(gate for summary in findings.summaries for gate in summary.gates)
    return replace(
        comparison,
        notes=(*notes, *comparison.notes),
        gated=", ".join(arm.label for arm in study.arms if arm.gated),
        gates=gates,
        passed=all(gate.passed for gate in gates),
        usage=tuple(findings.usage),
        labels=findings.labels,
    )


def _read_all_shards(study: Study, jobs: Sequence[Job]) -> list[ArmResults] | None:
    """Reads each job's results on the questions of all shards, or returns None if some have not been run yet."""
    assert study.output is not None
    store, questions = Store(study.output), study.questions
    if any(store.not_run(job.setup, questions.records) for job in jobs):
        return None
    results = []
    for job in jobs:
        probes = (probe for question in questions.asked for probe in stored_probes([store], job, question))
        results.append(ArmResults.of(job.arm, probes))
    return results
