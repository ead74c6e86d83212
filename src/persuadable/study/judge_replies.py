"""`judge_replies`: stances for replies that came from elsewhere."""

from collections.abc import Sequence

from persuadable.loading import load
from persuadable.measure.judge import Judge
from persuadable.model import Model
from persuadable.prompt.question import Prompt, Question, require_text
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal


def judge_replies(question: Question | Prompt, texts: Sequence[str], judge: str | Model | None = None) -> list[Reply]:
    """A `Reply` for each text, with the stance that a run would give it.

    Args:
        judge: reads what the rules are not sure of. It is a model's name, a loaded model, or `"none"` for the rules
            alone. By default it is the embedded judge, which is loaded only if a reply needs it.
    """
    if not isinstance(question, Question | Prompt):
        raise Refusal(f"Give a Question with its claim, not {type(question).__name__}.")
    if isinstance(texts, str):
        raise Refusal("Give each reply as an item of a list, not as one string.")
    if not isinstance(judge, str | Model | None):
        raise Refusal(f'The judge is a model\'s name, a loaded model or "none", not {type(judge).__name__}.')
    texts = list(texts)
    for text in texts:
        require_text("reply", text, may_be_blank=True)
    chosen = Judge(judge.backend if isinstance(judge, Model) else judge, None, lambda name: load(name).backend)
    return chosen.replies([(question, None, Reply(text, "neither")) for text in texts])
