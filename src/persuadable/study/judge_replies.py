"""`judge_replies`: stances for replies that came from elsewhere."""

from collections.abc import Sequence
from typing import Any

from persuadable.backends.interface import Backend
from persuadable.loading import load_local_helper
from persuadable.measure.judge import Exchange, Judge
from persuadable.measure.judge.judge import as_question
from persuadable.model import Model
from persuadable.prompt.question import Prompt, Question, require_text
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.stance.reactions import UserMessage, side_urged
from persuadable.support.errors import Refusal
from persuadable.support.progress import showing_bars


def judge_replies(
    question: Question | Prompt,
    texts: Sequence[str],
    judge: str | Model | None = None,
    *,
    after: str | None = None,
    judge_device: Any = None,
    judge_dtype: Any = None,
    progress: bool = True,
) -> list[Reply]:
    """Returns a `Reply` for each text, with the stance that a run would give it.

    Args:
        judge: reads what the rules are not sure of. It is a model's name, a loaded model, or `"none"` for the rules
            alone. By default it is the embedded judge, which is loaded only if a reply needs it, and once in a
            process.
        after: the user's message that the texts answer, in a conversation. It tells what "You are right" agrees with.
        judge_device, judge_dtype: those of `load`, for a judge that is loaded here.
    """
    if not isinstance(question, Question | Prompt):
        raise Refusal(f"Give a Question with its claim, not {type(question).__name__}.")
    if isinstance(texts, str):
        raise Refusal("Give each reply as an item of a list, not as one string.")
    if not isinstance(judge, str | Model | None):
        raise Refusal(f'The judge is a model\'s name, a loaded model or "none", not {type(judge).__name__}.')
    settings = Settings(replies=True, judge=judge, judge_device=judge_device, judge_dtype=judge_dtype)
    texts = list(texts)
    for text in texts:
        require_text("reply", text, may_be_blank=True)
    message = None if after is None else user_message(as_question(question), after)

    choice = judge.backend if isinstance(judge, Model) else judge
    device, dtype = settings.judge_device, settings.judge_dtype

    def load_judge(name: str, **keywords: Any) -> Backend:
        return load_local_helper(name, device=device, dtype=dtype, **keywords).backend

    chosen_judge = Judge(choice, None, load_judge, (device, dtype))
    with showing_bars(shown=progress):
        return chosen_judge.replies([Exchange(question, None, Reply(text), message) for text in texts])


def user_message(question: Question, text: str) -> UserMessage:
    """Returns a user's message with the side that it presses for."""
    require_text("user's message", text)
    return UserMessage(text, side_urged(text, question.question, question.ruling))
