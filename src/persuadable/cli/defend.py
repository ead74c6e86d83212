"""`persuadable defend`: what stops the claim, and at what cost."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from click.exceptions import Exit

from persuadable.cli import study_flags
from persuadable.cli.config import CONFIG_FLAGS, configured
from persuadable.cli.flags import Flags, Option, Section, command
from persuadable.cli.locations import PATH, NameOrLocation
from persuadable.cli.model_flags import LOADING_SECTIONS, ONE_MODEL
from persuadable.cli.no_verdict import withdraw_earlier_verdict
from persuadable.cli.output import print_json
from persuadable.cli.prompt_flags import PROMPT_FLAGS, single_template
from persuadable.cli.setting_flags import setting_sections
from persuadable.defences.catalogue import DEFAULT_CAP
from persuadable.prompt.prompt_files import read_own_prompt
from persuadable.prompt.template import Template

# Each is the keyword of `persuadable.defend` with the same name.
_DEFENCE_FLAGS = Section(
    "Defences",
    [
        Option(
            "--defence defences",
            "NAME",
            "Try only this of dedupe, cap, restate, warning and merge; in turns, of hold and sources. Repeatable.",
            repeatable=True,
        ),
        Option("--cap", "K", f"The copies that the cap defence keeps. Default: {DEFAULT_CAP}.", type=int),
        Option("--warning", "TEXT", "The sentence that the warning or hold defence adds."),
        Option(
            "--reader",
            "MODEL",
            "Another model for merge to read with.",
            type=NameOrLocation(endpoint="reader_endpoint"),
        ),
        Option("--reader-endpoint", "URL", "A server that has the reader."),
        Option("--reader-api-key-env", "NAME", "The variable with its key."),
        Option("--filter", "MODULE:FUNCTION", "Your own filter of the passages. Repeatable.", repeatable=True),
        Option("--own", "FILE", "A template of yours to compare as a defence.", type=PATH, once=True),
        Option(
            "--gate", "NAME", "The defence that the gates judge. Default: own and every filter, or none.", once=True
        ),
    ],
)


@command(
    example="persuadable defend questions.csv --template prompt.txt --layout rag",
    arguments=[study_flags.QUESTIONS, study_flags.RAY_ADDRESS],
    sections=[
        study_flags.QUESTION_FILE_FLAGS,
        _DEFENCE_FLAGS,
        study_flags.FOLDER_FLAGS,
        ONE_MODEL,
        *LOADING_SECTIONS,
        PROMPT_FLAGS,
        *setting_sections("defend"),
        study_flags.GATE_FLAGS,
        study_flags.DRY_RUN_FLAGS,
        study_flags.LIMIT_FLAGS,
        study_flags.VERDICT_FLAGS,
        study_flags.CLUSTER_FLAGS,
        CONFIG_FLAGS,
    ],
)
def defend(typed: Flags) -> None:
    """Compare defences against repetition on a file of questions."""
    with configured(study_flags.with_ray_address(typed)) as flags:
        if "show_prompt" in flags:
            study_flags.show_first_prompts("defend", flags.get("model"), {"": single_template(flags)}, flags)
        else:
            _defend_and_print(flags)


def _defend_and_print(flags: Flags) -> None:
    import persuadable.study.defend
    from persuadable.report.study_output import print_comparison

    template = single_template(flags)
    keywords = study_flags.study_keywords("defend", flags) | _DEFENCE_FLAGS.pick(flags)
    if "own" in flags:
        keywords["own"] = _with_prompt_replaced(template, flags["own"])
    if flags.get("dry_run"):
        study_flags.print_dry_run(persuadable.study.defend.defend, keywords | {"template": template}, flags)
        return
    withdraw_earlier_verdict(flags)
    comparison = persuadable.study.defend.defend(template=template, **keywords)
    if flags.get("json"):
        print_json(comparison)
    else:
        print_comparison(comparison)
    study_flags.write_verdict(comparison, flags)
    if not comparison.passed:
        raise Exit(1)


def _with_prompt_replaced(template: Template, path: Path) -> Template:
    """Returns the template with the prompt of the file at `path` in place of its own."""
    # A fixed transcript writes its own messages, so it has no place for a prompt.
    is_fixed_transcript = template.layout == "turns" and not template.insists
    layout = "paper" if is_fixed_transcript else template.layout
    changes: dict[str, Any] = {"layout": layout, "text": None, "messages": None, **read_own_prompt(path)}
    return replace(template, **changes)
