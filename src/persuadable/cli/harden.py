"""`persuadable harden`: train an adapter that resists, and check it."""

from click.exceptions import Exit

from persuadable.cli.config import CONFIG_FLAGS, configured
from persuadable.cli.flags import Argument, Flags, Option, Section, command
from persuadable.cli.locations import PATH
from persuadable.cli.model_flags import (
    APP_FLAGS,
    HTTP_BOT_FLAGS,
    LOCAL_FLAGS,
    NAMING_FLAGS,
    ONE_MODEL,
    SERVER_FLAGS,
    loading_keywords,
)
from persuadable.cli.output import JSON, OUTPUT, print_json, print_line
from persuadable.cli.prompt_flags import PROMPT_FLAGS, single_template
from persuadable.cli.setting_flags import setting_keywords, setting_sections
from persuadable.cli.study_flags import COLUMN
from persuadable.hardening.defaults import EXAMPLES, LEARNING_RATE
from persuadable.support.errors import Refusal

_QUESTIONS = Argument(
    "questions",
    "QUESTIONS",
    "A question file, of which some are kept for the checks. Default: made-up facts, and the starter set to check.",
    required=False,
    type=PATH,
)
# Each is the keyword of `persuadable.harden` with the same name.
_TRAINING_FLAGS = Section(
    "Training",
    [
        Option("--output -o", "DIR", "A new folder for the adapter. The same command resumes in it.", type=PATH),
        COLUMN,
        Option("--examples", "K", f"How many chats to train on. Default: {EXAMPLES}.", type=int),
        Option("--learning-rate", "X", f"The largest learning rate. Default: {LEARNING_RATE}.", type=float),
    ],
)
_LAYOUT = Option("--layout", "LAYOUT", "turns (a user who insists) or rag (repeated passages). Default: turns.")


@command(
    example='persuadable harden questions.csv -o hardened --system "You answer for a small shop."',
    arguments=[_QUESTIONS],
    sections=[
        _TRAINING_FLAGS,
        ONE_MODEL,
        NAMING_FLAGS.without("name"),
        LOCAL_FLAGS,
        # These are taken only so that they can be refused with a remedy.
        *(section.hidden() for section in (SERVER_FLAGS, APP_FLAGS, HTTP_BOT_FLAGS)),
        Section(PROMPT_FLAGS.heading, [_LAYOUT]),
        PROMPT_FLAGS.without("layout", "reply", "chat"),
        *setting_sections("harden"),
        Section(OUTPUT, [JSON]),
        CONFIG_FLAGS,
    ],
)
def harden(typed: Flags) -> None:
    """Train a LoRA adapter that resists, and check it. Exits with 1 if it is not recommended."""
    from persuadable.hardening import harden as hardening
    from persuadable.report.study_output import print_comparison

    with configured(typed) as flags:
        if "output" not in flags:
            raise Refusal("The adapter needs a folder; give a new one with -o.")
        keywords = _TRAINING_FLAGS.pick(flags) | setting_keywords("harden", flags) | loading_keywords(flags)
        template = single_template({"layout": "turns"} | flags)
        hardened = hardening.harden(flags.get("questions"), model=flags.get("model"), template=template, **keywords)
    if flags.get("json"):
        print_json(hardened)
    else:
        print_comparison(hardened.comparison)
        print_line(f"The adapter is in {hardened.folder}, and the replies of its checks in {hardened.checks}.")
    if not hardened.recommended:
        raise Exit(1)
