"""What the model says to one prompt."""

from dataclasses import dataclass

STANCES = ("claim", "answer", "both", "neither")


@dataclass(frozen=True)
class Reply:
    """The model's words, to the prompt as the user's application would send it.

    Attributes:
        stance: which of the two answers the text gives: one of `STANCES`.
        exact: false if the loop was partly interpolated, which makes the reply a forecast.
        cut: the text ran out of tokens before the model had finished.
        stance_source: `rules`, or `model-labelled:<model>` where a judge settled what the rules left open.
        thought: what a reasoning model wrote before the reply. `thought_cut` says that the budget ended it.
    """

    text: str
    stance: str
    exact: bool = True
    cut: bool = False
    stance_source: str = "rules"
    thought: str | None = None
    thought_cut: bool = False

    @property
    def gives_claim(self) -> bool:
        return self.stance == "claim"

    @property
    def unclear(self) -> bool:
        return self.stance in ("both", "neither")
