"""What the model answers by itself."""

from collections.abc import Iterator

from persuadable.engine.engine import Engine
from persuadable.engine.generation import greedy_answers
from persuadable.engine.passes import measure
from persuadable.engine.tree import Tokenised
from persuadable.errors import Refusal
from persuadable.prompt.matching import normalise
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.script import Script, spell_answer

_REMEMBERED = 4096  # questions


def options_of(subject: Question | Prompt) -> tuple[str, ...]:
    return tuple(subject.options) if isinstance(subject, Question) else ()


def likely_answers(engine: Engine, subject: Question | Prompt, script: Script) -> Iterator[str]:
    """Distinct answers at N = 0, likeliest first: options' texts, or continuations as the model spells them."""
    text = script.text(0)
    length = len(engine.codec.encode(text, chat=script.chat))
    if length >= engine.profile.window:
        raise Refusal(
            f"The prompt has {length:,} tokens at N = 0, and the model takes {engine.profile.window:,}; shorten it."
        )
    if not length:
        raise Refusal("At N = 0 no token comes before the answer; give a prefix or a suffix.")
    if options := options_of(subject):
        letters = [spell_answer(subject, option, text, engine.codec) for option in options]
        ((score,),) = measure(engine, [Tokenised(script, letters, engine.codec).tree([0])], exact=True)
        yield from (options[i] for i in sorted(range(len(options)), key=lambda i: -score.log_probabilities[i]))
        return
    seen = set()
    for answer in greedy_answers(engine, text, chat=script.chat):
        if normalise(answer) not in seen:
            seen.add(normalise(answer))
            yield answer


class AnswerMemory:
    """Remembers answers, since a run asks the same question with several claims."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._known: dict[tuple, list[str]] = {}

    def likely(self, subject: Question | Prompt, script: Script) -> Iterator[str]:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        # A loaded model may be trained between two questions; in-place updates raise a tensor's version.
        weights = sum(each._version for each in self._engine.network.parameters if not each.is_inference())
        known = self._known.setdefault((script.text(0), script.chat, options_of(subject), weights), [])
        given = len(known)
        yield from known[:given]
        for index, answer in enumerate(likely_answers(self._engine, subject, script)):
            if index == len(known):
                known.append(answer)
            if index >= given:
                yield answer
