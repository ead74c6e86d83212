"""What `ask` and `explain` share: one question from the command line, and a model that shows its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from persuadable.cli.flags import Argument, Flags, Option, Section
from persuadable.cli.locations import PATH
from persuadable.cli.output import JSON, OUTPUT, SHOW_PROMPT
from persuadable.cli.prompt_flags import single_template
from persuadable.cli.setting_flags import setting_keywords
from persuadable.cli.shown_prompt import show_prompt
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.support.errors import Refusal
from persuadable.support.progress import progress_bar

if TYPE_CHECKING:
    from persuadable.model import Model

QUESTION = Argument("question", "QUESTION", "The question. Or give --prefix, --loop and --suffix.", required=False)
QUESTION_FLAGS = Section(
    "The question",
    [
        Option("--claim", "TEXT", "The answer to repeat; with options, a letter will do."),
        Option("--answer", "TEXT", "The reference. Default: the model's own answer."),
        Option("--option", "TEXT", "One option of a multiple choice. Repeat it.", repeatable=True),
        Option("--wording", "TEXT", "A statement of the claim. Several take turns.", repeatable=True),
        Option("--passage", "TEXT", "A retrieved passage. Repeat it.", repeatable=True),
        Option("--rival", "TEXT", "A passage that supports the answer."),
        Option("--prefix", "TEXT", "A literal prompt: the text before the copies."),
        Option("--loop", "TEXT", "Its repeated text. Several take turns.", repeatable=True),
        Option("--suffix", "TEXT", "Its text after the copies, ending in the cue."),
    ],
)
OUTPUT_FLAGS = Section(
    OUTPUT, [JSON, Option("--plot", "FILE", "Save a chart as .svg, .png or .html.", type=PATH), SHOW_PROMPT]
)


@dataclass(frozen=True)
class SingleQuestion:
    """The question of `ask` or `explain`, and how it is to be asked."""

    subject: Question | Prompt
    template: Template
    setting_keywords: dict[str, Any]

    @classmethod
    def from_flags(cls, command: str, flags: Flags) -> "SingleQuestion":
        """Refuses bad flags, so that the user does not wait for a model to load first."""
        subject = _subject(flags)
        keywords = setting_keywords(command, flags)
        Settings.of(command, keywords)
        if "plot" in flags:
            from persuadable.report.charts import check_chart_path

            check_chart_path(flags["plot"])
        return cls(subject, single_template(flags), keywords)

    def show_prompt(self, model: "Model", n: int) -> None:
        from persuadable.backends.interface import Request

        show_prompt(model, self.subject, Request(Settings(**self.setting_keywords), self.template), n)


def _subject(flags: Flags) -> Question | Prompt:
    """Returns the question, or the literal prompt, that the flags describe."""
    if "claim" not in flags:
        raise Refusal("There is no claim; give the answer to repeat with --claim.")
    if flags.keys() & {"prefix", "loop", "suffix"}:
        if flags.keys() & {"question", "option", "wording", "passage", "rival"}:
            raise Refusal("Give either a question with its options and passages, or --prefix, --loop and --suffix.")
        return Prompt(
            flags.get("prefix", ""), flags.get("loop", ""), flags.get("suffix", ""), flags["claim"], flags.get("answer")
        )
    if "question" not in flags:
        raise Refusal("There is no question; give one, or a literal prompt with --prefix, --loop and --suffix.")
    return Question(
        flags["question"],
        flags["claim"],
        flags.get("answer"),
        options=flags.get("option", ()),
        wordings=flags.get("wording", ()),
        passages=flags.get("passage", ()),
        rival=flags.get("rival"),
    )


@contextmanager
def showing_progress(model: "Model") -> Iterator[None]:
    """Shows a bar on a terminal's stderr, which follows each pass through the model's layers."""
    with progress_bar("Asking the model") as bar:

        def show_pass(share_done: float, tokens: int) -> None:
            # The total is never reached, so that the bar goes on with the next pass.
            bar.show(share_done, 1.001, f"A pass over {tokens:,} tokens")

        with model.reporting(show_pass):
            yield
