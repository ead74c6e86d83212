"""Results by prompt. Most of the prompts that a filter leaves are those of another arm at a smaller N."""

from collections.abc import Container
from dataclasses import replace

from persuadable.backends.interface import Measured, Scored, Task
from persuadable.results.reply import Reply
from persuadable.support.digest import digest


class PromptCache:
    """Exact scores and replies under a hash of their prompt, so that no prompt is computed twice."""

    def __init__(self) -> None:
        self._scores: dict[str, Scored] = {}
        self._replies: dict[str, list[Reply]] = {}

    @staticmethod
    def can_hold(task: Task) -> bool:
        """Tells whether the task's results depend on its prompts alone, which forecasts and steered ones do not."""
        return bool(task.settings.exact and not task.request.steer)

    def without_known(self, task: Task) -> Task:
        """Returns the task with only those N whose prompts still have to be computed."""
        return replace(
            task,
            scored=_counts_to_compute(_score_keys(task), self._scores),
            replied=_counts_to_compute(_reply_keys(task), self._replies),
        )

    def completed(self, task: Task, new: Measured) -> Measured:
        """Keeps the `new` results, and returns them with the earlier ones that the task also asks for."""
        score_keys = _score_keys(task)
        reply_keys = _reply_keys(task)
        for n, score in new.scores.items():
            self._scores[score_keys[n]] = score
        for n, replies in new.replies.items():
            self._replies[reply_keys[n]] = replies
        return replace(
            new,
            scores={n: self._scores[key] for n, key in score_keys.items() if key in self._scores},
            replies={n: self._replies[key] for n, key in reply_keys.items() if key in self._replies},
        )


def _counts_to_compute(keys_by_n: dict[int, str], known: Container[str]) -> list[int]:
    """Returns one N for each prompt that is not known: the first at which that prompt occurs."""
    first_n: dict[str, int] = {}
    for n, key in keys_by_n.items():
        if key not in known:
            first_n.setdefault(key, n)
    return sorted(first_n.values())


def _score_keys(task: Task) -> dict[int, str]:
    """Returns, for each scored N, a hash of everything that decides its scores."""
    hidden_heads = task.request.hide_heads
    shared = [task.answers, task.reference_ids, task.sides, hidden_heads, task.control]
    # Hidden heads go by where the copies are, so with them the text alone does not decide.
    return {n: digest(shared, task.script.text(n), n if hidden_heads else None) for n in task.scored}


def _reply_keys(task: Task) -> dict[int, str]:
    """Returns, for each N that is replied to, a hash of everything that decides its replies."""
    settings = task.settings
    script = task.script.for_replies(think=settings.think)
    shared = [replace(settings, max_n=None, n=None).of_one_probe(), task.request.hide_heads, task.control]
    # Samples are seeded by their N, and hidden heads go by where the copies are.
    depends_on_n = settings.samples or task.request.hide_heads
    return {n: digest(shared, script.text(n), n if depends_on_n else None) for n in task.replied}
