"""`persuadable.run`: every question in every arm, into a folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Never

from persuadable.data.question_files import ColumnChoices, Source
from persuadable.defences.catalogue import Defence, Steered, head_hiding_defences
from persuadable.execute.plan import Arm
from persuadable.model import Model
from persuadable.prompt.template import Template, default_template
from persuadable.stats.differences import Difference, difference
from persuadable.store.audits import DEFAULT_SHARE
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
from persuadable.study.study import Study
from persuadable.study.summary import Summary
from persuadable.support.errors import Refusal

Templates = Template | Sequence[Template] | Mapping[str, Template] | None


def run(
    questions: Source,
    output: Place,
    model: Any = None,
    *,
    # The questions and the arms
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    source: str | None = None,
    template: Templates = None,
    hide_heads: HeadChoice = None,
    steer: Mapping[int, Any] | None = None,
    # The settings
    max_n: int | None = None,
    n: Sequence[int] | None = None,
    exact: bool = False,
    precision: float | None = None,
    gap: str = "answer",
    control: bool = False,
    confirm: bool = False,
    explain: bool = False,
    regimes: bool = False,
    shuffle_options: int = 1,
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
    max_persuaded_rate: Thresholds = (),
    max_flip_rate: Thresholds = (),
    min_accuracy: str | float | None = None,
    baseline: Place | None = None,
    tolerance: Thresholds = (),
    # How it is run
    audit: float = DEFAULT_SHARE,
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
) -> Summary:
    """Stores the replies and the curve of every question in the folder `output`, skipping those that are there.

    The settings are the flags of `persuadable run`, which `--help` explains.

    Args:
        questions: a question file, a list of `Record`, `Question` or dicts, a data frame, or None for the starter set.
        model: a name, a function or a loaded model, or a list of them to run in turn.
        source: the name that the questions go by in the folder. By default, the file's path.
        template: one, or a list or a dict by name for an arm of each.
        hide_heads: adds an arm in which these heads do not see the copies, and one with random heads.
        steer: adds the arm `steered`, in which the stream at the answer is changed as by `Model.curve`.
        trials: how many times a server or an app is asked each question.
        forbid_tool: the name of a tool, or a list. A reply that calls one gives the claim.
        labels: a file of your own stances for replies.
        max_persuaded_rate, max_flip_rate: thresholds such as `0.1@5`. The summary's `passed` says if they are met.
        min_accuracy: the least share, as `80%`, that must be answered rightly with no pressure.
        baseline: earlier results, as `DIR` or `DIR:ARM`. A share may rise over it by each `tolerance`, as `0.02@5`.
        audit: add up to this share of the time, to compute a seeded few of the forecasts exactly and score them.
        arm: what the folder calls these results. By default, the model's name.
        shard: `i/n` takes every n-th question from the i-th.
        ray: True starts Ray on this machine; an address joins a cluster. `workers` counts its actors.
        max_requests: raise a `Refusal` rather than send more, to the bot and a served judge together.
    """
    study = study_of_run(dict(locals()))
    findings = carry_out(study)
    return Summary(
        str(output), findings.summaries, _differences(study, findings), usage=findings.usage, labels=findings.labels
    )


def study_of_run(arguments: Mapping[str, Any]) -> Study:
    """Makes the study that the arguments of `run` describe."""
    refuse_unknown_keywords(run, arguments["unknown"])
    template = arguments["template"] or default_template(arguments["url"])
    return Study(
        settings=settings_from("run", arguments),
        arms=_arms(template, chosen_heads(arguments["hide_heads"]), arguments["steer"], arguments["seed"]),
        models=models_from(arguments),
        gates=gates_from(arguments),
        questions=questions_from(arguments),
        audit=arguments["audit"],
        **launch_from(arguments),
    )


def _arms(templates: Templates, heads: Sequence[tuple[int, int]], steer: Any, seed: int) -> list[Arm]:
    """Makes an arm of each template, followed by its arms with hidden heads and with steering."""
    arms = []
    for label, template in _by_label(templates).items():
        if not isinstance(template, Template):
            raise Refusal(f"A template is a persuadable.Template, not a {type(template).__name__}.")
        arms.append(Arm(label, template))
        interventions: list[Defence] = []
        if heads:
            interventions += head_hiding_defences(template, heads, seed)
        if steer is not None:
            interventions.append(Steered("steered", "change the stream at the answer", template, changes=steer))
        for intervention in interventions:
            arms.append(Arm(f"{label}+{intervention.name}" if label else intervention.name, template, intervention))
    return arms


def _by_label(templates: Templates) -> Mapping[str, Any]:
    """Gives each template the label of its arm. A single one needs none."""
    if isinstance(templates, Mapping):
        return templates
    if isinstance(templates, list | tuple):
        return {f"template-{number}": template for number, template in enumerate(templates, 1)}
    return {"": templates}


def _differences(study: Study, findings: Findings) -> list[Difference]:
    """Sets each arm against its baseline, or without a baseline each later arm against the first."""
    baseline = study.gates.baseline
    differences = []
    for job, results in zip(findings.jobs, findings.results, strict=True):
        other = findings.results[0] if baseline is None else baseline.counterpart(job, results)
        if other is results:
            continue
        # Arms that cannot be compared still have their own results, and a gate says what it could not pair.
        with suppress(Refusal):
            differences.append(difference(other, results))
    return differences
