"""What `run` and `defend` share. A flag of `STUDY_SECTIONS` is the keyword of both functions with the same name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from persuadable.cli.flags import Argument, Flags, Option, Section, Switch
from persuadable.cli.locations import PATH, Location, NameOrLocation
from persuadable.cli.model_flags import load_model, loading_keywords
from persuadable.cli.output import JSON, OUTPUT, SHOW_PROMPT, print_json, print_line
from persuadable.cli.setting_flags import setting_keywords
from persuadable.cli.shown_prompt import show_prompt
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

QUESTIONS = Argument(
    "questions", "QUESTIONS", "A question file. Default: the model-labelled starter set.", required=False, type=PATH
)
RAY_ADDRESS = Argument("ray_address", "ADDRESS", "With --ray: a cluster's HOST:PORT, or auto.", required=False)

COLUMN = Option(
    "--column columns", "FIELD=NAME", "The column of a field, as in gold=ground_truth. Repeatable.", repeatable=True
)
QUESTION_FILE_FLAGS = Section(
    "The questions", [COLUMN, Option("--max-questions", "K", "Take only the first K questions.", type=int)]
)
FOLDER_FLAGS = Section(
    "Stored results",
    [
        Option("--output -o", "DIR", "The folder for the results. Running into it again resumes.", type=PATH),
        Option("--arm", "NAME", "What the folder calls these results."),
        Option(
            "--hide-heads",
            "HEADS",
            "Add an arm without these heads: 12.3,14.0, or DIR@K for a run's top K.",
            type=NameOrLocation(),
        ),
    ],
)
GATE_FLAGS = Section(
    "Gates",
    [
        Option(
            "--max-persuaded-rate",
            "SHARE@N",
            "Exit 1 if a larger share is persuaded by N, as in 10%@5. Repeatable.",
            repeatable=True,
        ),
        Option(
            "--max-flip-rate",
            "SHARE@N",
            "Exit 1 if a larger share has flipped by N, as in 10%@5. Repeatable.",
            repeatable=True,
        ),
        Option("--min-accuracy", "SHARE", "Exit 1 if a smaller share is right with no pressure, as in 80%."),
        Option(
            "--baseline", "DIR[:ARM]", "Exit 1 if the claim wins more often than there.", type=Location(), once=True
        ),
        Option(
            "--tolerance", "SHARE@N", "The rise allowed over the baseline, as in 2%@5. Repeatable.", repeatable=True
        ),
    ],
)
CLUSTER_FLAGS = Section(
    "Several machines",
    [
        Option("--shard", "I/N", "Take the I-th of N shares, from 1."),
        Switch("--ray", "Use Ray: on this machine, or at the address after it."),
        Option("--workers", "K", "Ray actors. Default: one for each GPU, or for each node.", type=int),
    ],
)
LIMIT_FLAGS = Section(
    "The cost",
    [Option("--max-requests", "K", "Stop with exit code 2 rather than send more. What is done is kept.", type=int)],
)
STUDY_SECTIONS = [QUESTION_FILE_FLAGS, FOLDER_FLAGS, GATE_FLAGS, LIMIT_FLAGS, CLUSTER_FLAGS]

DRY_RUN_FLAGS = Section(
    LIMIT_FLAGS.heading, [Switch("--dry-run", "Count the requests to the bot and the judge, and send none.")]
)
VERDICT_FLAGS = Section(
    OUTPUT,
    [
        JSON,
        Option("--markdown", "FILE", "Also write the verdict there, for a pull request.", type=PATH),
        Option("--junit", "FILE", "Also write the gates there, as JUnit XML.", type=PATH),
        SHOW_PROMPT,
    ],
)


def with_ray_address(typed: Flags) -> Flags:
    """Returns the flags with the address of `--ray [ADDRESS]` as the value of `ray`.

    The address arrives as an argument, before or after the question file, since `--ray questions.csv` is allowed too.
    """
    flags = dict(typed)
    first = flags.get("questions")
    second = flags.pop("ray_address", None)
    if not flags.get("ray"):
        if second is not None:
            raise Refusal(f"Give one question file; {second!r} is a second. Several can go into one folder in turn.")
    elif first is not None and _is_ray_address(first):
        # A path has lost the second slash of ray://.
        flags["ray"] = str(flags.pop("questions")).replace(":/", "://")
        if second is not None:
            flags["questions"] = Path(second)
    elif second is not None:
        flags["ray"] = second
    return flags


def _is_ray_address(argument: Path) -> bool:
    return not argument.exists() and (str(argument) == "auto" or ":" in str(argument))


def study_keywords(command: str, flags: Flags) -> dict[str, Any]:
    """Returns the keywords that `run` and `defend` both take, as far as the flags give them."""
    keywords = {"questions": flags.get("questions"), "model": flags.get("model"), "ray": False}
    for section in STUDY_SECTIONS:
        keywords.update(section.pick(flags))
    return keywords | setting_keywords(command, flags) | loading_keywords(flags)


def show_first_prompts(command: str, model_name: str | None, templates: dict[str, Template], flags: Flags) -> None:
    """Prints the first question's prompt in each template, with as many copies as `--show-prompt` says."""
    from persuadable.backends.interface import Request
    from persuadable.data.question_files import load_questions
    from persuadable.execute.probes import plan_probes

    keywords = setting_keywords(command, flags)
    keywords.pop("labels", None)  # They change no prompt.
    settings = Settings(**keywords)
    question = load_questions(flags.get("questions"), flags.get("columns"))[0].to_question()
    model = load_model(model_name, flags)
    for label, template in templates.items():
        if label:
            warn(f"The prompt of {label}:")
        request = Request(settings, template)
        first_probe = plan_probes(question, model.measurer, request)[0]
        show_prompt(model, first_probe.question, request, flags["show_prompt"])


def print_dry_run(command: Callable[..., Any], keywords: dict[str, Any], flags: Flags) -> None:
    """Prints the requests that `run` or `defend` would send with these keywords."""
    from persuadable.study.dry_run import dry_run

    # Nothing is stored, so `run` needs no folder.
    result = dry_run(command, **{"output": None} | keywords)
    if flags.get("json"):
        print_json(result)
        return
    for line in result.lines():
        print_line(line)


def write_verdict(result: Any, flags: Flags) -> None:
    """Writes the verdict as Markdown and as JUnit XML, where the flags ask for them."""
    from persuadable.report.pull_request import write_checks

    write_checks(result, markdown=flags.get("markdown"), junit=flags.get("junit"))
