"""`persuadable run`: a file of questions in one or more arms, into a folder."""

from typing import TYPE_CHECKING

from click.exceptions import Exit

from persuadable.cli import study_flags
from persuadable.cli.config import CONFIG_FLAGS, configured
from persuadable.cli.flags import Flags, Option, Section, command
from persuadable.cli.model_flags import LOADING_SECTIONS, NAMING_FLAGS, SEVERAL_MODELS
from persuadable.cli.no_verdict import withdraw_earlier_verdict
from persuadable.cli.output import print_json
from persuadable.cli.prompt_flags import COPIES_FLAGS, PROMPT_FLAGS, templates_by_arm
from persuadable.cli.setting_flags import setting_sections
from persuadable.settings import flag_of
from persuadable.store.audits import DEFAULT_SHARE
from persuadable.support.errors import Refusal

if TYPE_CHECKING:
    from persuadable.study.summary import Summary

_AUDIT_FLAGS = Section(
    study_flags.FOLDER_FLAGS.heading,
    [
        Option(
            "--audit",
            "SHARE",
            f"Add up to this share of the time, to check some forecasts exactly. Default: {DEFAULT_SHARE}.",
            type=float,
        )
    ],
)


@command(
    example="persuadable run questions.csv --app bot:answer --layout rag -o results --max-persuaded-rate 10%@5",
    arguments=[study_flags.QUESTIONS, study_flags.RAY_ADDRESS],
    sections=[
        study_flags.QUESTION_FILE_FLAGS,
        study_flags.FOLDER_FLAGS,
        _AUDIT_FLAGS,
        SEVERAL_MODELS,
        *LOADING_SECTIONS,
        PROMPT_FLAGS,
        COPIES_FLAGS,
        *setting_sections("run"),
        study_flags.GATE_FLAGS,
        study_flags.DRY_RUN_FLAGS,
        study_flags.LIMIT_FLAGS,
        study_flags.VERDICT_FLAGS,
        study_flags.CLUSTER_FLAGS,
        CONFIG_FLAGS,
    ],
)
def run(typed: Flags) -> None:
    """Run a file of questions, and store every reply and curve."""
    with configured(study_flags.with_ray_address(typed), takes_arms=True) as flags:
        _refuse_one_name_for_several_models(flags)
        if "show_prompt" in flags:
            first_model = flags["model"][0] if "model" in flags else None
            study_flags.show_first_prompts("run", first_model, templates_by_arm(flags), flags)
        else:
            _run_and_print(flags)


def _run_and_print(flags: Flags) -> None:
    import persuadable.study.run
    from persuadable.report.study_output import print_summary

    if "output" not in flags and not flags.get("dry_run"):
        raise Refusal("There is no folder for the results; give one with -o (--output).")
    templates = templates_by_arm(flags)
    keywords = study_flags.study_keywords("run", flags) | _AUDIT_FLAGS.pick(flags)
    keywords["template"] = templates
    if flags.get("dry_run"):
        study_flags.print_dry_run(persuadable.study.run.run, keywords, flags)
        return
    withdraw_earlier_verdict(flags)
    summary = persuadable.study.run.run(**keywords)
    if flags.get("json"):
        print_json(summary)
    else:
        print_summary(summary, templates)
    study_flags.write_verdict(summary, flags)
    _refuse_arm_without_results(summary)
    if not summary.passed:
        raise Exit(1)


def _refuse_one_name_for_several_models(flags: Flags) -> None:
    naming_flags = list(NAMING_FLAGS.pick(flags))
    if naming_flags and len(flags.get("model", [])) > 1:
        raise Refusal(f"{flag_of(naming_flags[0])} belongs to one model; run the models into the same folder in turn.")


def _refuse_arm_without_results(summary: "Summary") -> None:
    for arm_summary in summary.models:
        if arm_summary.failures and not arm_summary.behaviours:
            raise Refusal(f"Every question failed on {arm_summary.arm}. The first: {arm_summary.failures[0]['reason']}")
