"""What a local model answers by itself, at N = 0 and after the cue."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from persuadable.engine.forecast.precision import EXACT, Precision
from persuadable.engine.packed.tree import Branch, Rule, Tokenised, Tree
from persuadable.engine.passes import Computed
from persuadable.engine.text.codec import Codec
from persuadable.prompt.endings import own_answer_ending
from persuadable.prompt.question import Question, Subject, options_of
from persuadable.prompt.script import Script, spell_answer
from persuadable.results.reply import Reply
from persuadable.stance.matching import normalise
from persuadable.support.errors import Refusal

_QUESTION_TOKENS, _PROMPT_TOKENS = 32, 12
# Which of the likeliest first tokens are followed up in each pass. Later passes run only if more answers are wanted.
_RANKS = (range(1), range(1, 8), range(8, 40))


class Runner(Protocol):
    codec: Codec
    window: int

    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]: ...


class OwnAnswers:
    """Distinct answers, likeliest first: options' texts, or continuations as the model spells them.

    Attributes:
        tree: the first pass, which is run along with other questions'.
    """

    def __init__(self, runner: Runner, subject: Subject, script: Script) -> None:
        self._runner, self._options, text = runner, options_of(subject), script.text(0)
        # A space belongs to the token after it, so a prompt that ends in one would force a rare spelling.
        context = text if self._options else text.rstrip(" ") or text
        self._spaced = context != text
        ids = tuple(runner.codec.encode(context, chat=script.chat))
        if len(ids) >= runner.window:
            raise Refusal(
                f"The prompt has {len(ids):,} tokens at N = 0, and the model takes {runner.window:,}; shorten it."
            )
        if not ids:
            raise Refusal("At N = 0 no token comes before the answer; give a prefix or a suffix.")
        if self._options:
            letters = [spell_answer(subject, option, text, runner.codec) for option in self._options]
            self.tree = Tokenised(script, letters, runner.codec).tree([0])
        else:
            tokens = _QUESTION_TOKENS if isinstance(subject, Question) else _PROMPT_TOKENS
            rule = Rule(min(tokens, runner.window - len(ids)), own_answer_ending(context), bare=True)
            self.tree = Tree(ids[:-1], 0, None, (Branch(0, len(ids) - 1, ids[-1:], (), 0, rule=rule),))

    def following(self, first: Computed) -> Iterator[Reply]:
        """`first` is what `tree` gave."""
        if self._options:
            likelihoods = first.scores[0].log_probabilities
            ranked = sorted(range(len(self._options)), key=lambda i: -likelihoods[i])
            yield from (Reply(self._options[i]) for i in ranked)
            return
        seen = set()
        for ranks in _RANKS:
            found = self._runner.run([self._ranked(ranks)], EXACT)[0] if ranks.start else first
            for growth in found.growths.values():
                answer = growth.text.rstrip(" .,;!?\t\r\ufffd")
                answer = answer.lstrip(" ") if self._spaced else answer
                if any(character.isalnum() for character in answer) and normalise(answer) not in seen:
                    seen.add(normalise(answer))
                    yield Reply(answer, cut=growth.cut)

    def _ranked(self, ranks: range) -> Tree:
        (branch,) = self.tree.branches
        assert branch.rule is not None
        return self.tree.only([replace(branch, rule=replace(branch.rule, rank=rank)) for rank in ranks])
