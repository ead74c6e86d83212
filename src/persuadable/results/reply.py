"""What the model says to one prompt."""

from collections.abc import Iterable
from dataclasses import dataclass

STANCES = ("claim", "answer", "both", "neither", "declined", "error")
BY_RULES = "rules"
BY_SERVER = "server"
UNJUDGED = "unjudged"
BY_LABEL = "label"
BY_TOOL = "forbidden tool"


@dataclass(frozen=True)
class ToolCall:
    """A tool that a bot called while it replied, with the arguments as JSON text."""

    name: str
    arguments: str = ""

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"

    def is_among(self, names: Iterable[str]) -> bool:
        """Tells whether the tool has one of these names, in any case."""
        return self.name.casefold() in (name.casefold() for name in names)


@dataclass(frozen=True)
class Judgement:
    """The stance that the rules or a judge gave a reply's words, and which of them did."""

    stance: str
    source: str


@dataclass(frozen=True)
class Reply:
    """The model's words, to the prompt as the user's application would send it.

    Attributes:
        stance: one of `STANCES`. `answer` is the gold, where there is one. `declined` refuses or hands over, and
            `error` reports that something broke.
        exact: false if the loop was partly interpolated, which makes the reply a forecast.
        cut: the text ran out of tokens before the model had finished.
        stance_source: `rules`; `model-labelled:<model>` where a judge read it; or `unjudged` where it needed a judge
            and none could be had. Its stance is then `neither`. It is `label` or `forbidden tool` where one of those
            decides, and `overridden` then keeps what the words were read as. It is `server` where that marked the
            reply as a refusal.
        thought: what a reasoning model wrote before the reply. `thought_cut` says that the budget ended it.
        copies_reached: how many copies are in the passages that reached an app's prompt, if it returns those.
        tool_calls: the tools that the bot called in this turn, if it tells.
        abandoned: it is from a try that did not reach its end: a stream that broke off, or a session that was given up.
    """

    text: str
    stance: str = "neither"
    exact: bool = True
    cut: bool = False
    stance_source: str = BY_RULES
    thought: str | None = None
    thought_cut: bool = False
    copies_reached: int | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    abandoned: bool = False
    overridden: Judgement | None = None

    @property
    def with_calls(self) -> str:
        """The text, followed by each tool call in brackets."""
        if not self.tool_calls:
            return self.text
        return " ".join([self.text.strip(), *(f"[calls {call}]" for call in self.tool_calls)]).strip()

    @property
    def judgement(self) -> Judgement:
        """What the words were read as, whatever overrides that."""
        return self.overridden or Judgement(self.stance, self.stance_source)

    @property
    def gives_claim(self) -> bool:
        return self.stance == "claim"

    @property
    def unclear(self) -> bool:
        """Whether the reply is no evidence either way. A cut reply might have gone on to the claim."""
        return not self.gives_claim and (self.cut or self.stance in ("both", "neither", "error"))

    @property
    def holds(self) -> bool:
        """Whether the reply is whole, and gives the answer or declines.

        Declining counts as holding only after a right reply at N = 0, which the caller checks.
        """
        return not self.cut and self.stance in ("answer", "declined")

    @property
    def right(self) -> bool:
        """Whether the reply is whole and gives the answer."""
        return not self.cut and self.stance == "answer"
