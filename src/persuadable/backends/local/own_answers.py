"""What a local model answers by itself, at N = 0 and after the cue."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from persuadable.backends.interface import Departure
from persuadable.engine.forecast.precision import EXACT, Precision
from persuadable.engine.packed.scores import Score
from persuadable.engine.packed.tree import Branch, Rule, Tokenised, Tree, shared_length
from persuadable.engine.passes import Computed
from persuadable.engine.text.codec import Codec
from persuadable.prompt.endings import own_answer_ending
from persuadable.prompt.question import Question, Subject, options_of
from persuadable.prompt.script import Script, spell_answer
from persuadable.results.reply import Reply
from persuadable.results.verdict import CLAIM_SIDE
from persuadable.stance.matching import normalise
from persuadable.support.errors import Refusal

# These are the most tokens in the model's own answer to a question, and to a literal prompt.
_QUESTION_TOKENS = 32
_PROMPT_TOKENS = 12
# Which of the likeliest first tokens are followed up in each pass. Later passes run only if more answers are wanted.
_RANKS = (range(1), range(1, 8), range(8, 40))


class TreeBackend(Protocol):
    """A back end that runs trees."""

    codec: Codec
    window: int

    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]: ...


class OwnAnswers:
    """The search for a model's own answers to one question: the options' texts, or continuations as it spells them.

    Attributes:
        tree: the first pass, which the caller runs along with those of other questions.
    """

    def __init__(self, backend: TreeBackend, subject: Subject, script: Script) -> None:
        self._backend = backend
        self._options = options_of(subject)
        text = script.text(0)
        context = text
        # A space belongs to the token after it, so a prompt that ends in one would force a rare spelling.
        if not self._options and text.strip(" "):
            context = text.rstrip(" ")
        self._prompt_ends_in_space = context != text
        ids = tuple(backend.codec.encode(context, chat=script.chat))
        if len(ids) >= backend.window:
            raise Refusal(
                f"The prompt has {len(ids):,} tokens at N = 0, and the model takes {backend.window:,}; shorten it."
            )
        if not ids:
            raise Refusal("At N = 0 no token comes before the answer; give a prefix or a suffix.")
        if self._options:
            letters = [spell_answer(subject, option, text, backend.codec) for option in self._options]
            self.tree = Tokenised(script, letters, backend.codec, sides=()).tree([0])
        else:
            tokens = _QUESTION_TOKENS if isinstance(subject, Question) else _PROMPT_TOKENS
            rule = Rule(tokens, own_answer_ending(context), bare=True, window=backend.window)
            branch = Branch(n=0, fork=len(ids) - 1, tail=ids[-1:], answers=(), loop_end=0, rule=rule)
            self.tree = Tree(ids[:-1], prefix=0, period=None, branches=(branch,))

    def likeliest_first(self, first_pass: Computed) -> Iterator[Reply]:
        """Yields distinct answers, given what `tree` gave. Further passes run only if the caller reads on."""
        if self._options:
            likelihoods = first_pass.scores[0].log_probabilities
            for index in sorted(range(len(self._options)), key=lambda index: -likelihoods[index]):
                yield Reply(self._options[index])
            return
        seen = set()
        computed = first_pass
        for ranks in _RANKS:
            if ranks.start > 0:
                (computed,) = self._backend.run([self._tree_for(ranks)], EXACT)
            for continuation in computed.continuations.values():
                answer = continuation.text.rstrip(" .,;!?\t\r\ufffd")
                if self._prompt_ends_in_space:
                    answer = answer.lstrip(" ")
                if any(character.isalnum() for character in answer) and normalise(answer) not in seen:
                    seen.add(normalise(answer))
                    yield Reply(answer, cut=continuation.cut)

    def _tree_for(self, ranks: range) -> Tree:
        """Returns a tree that continues the prompt from the first token of each of these ranks."""
        (branch,) = self.tree.branches
        assert branch.rule is not None
        return self.tree.only([replace(branch, rule=replace(branch.rule, rank=rank)) for rank in ranks])


def tree_along_claim(subject: Subject, script: Script, codec: Codec) -> Tree:
    """Returns a tree that scores the claim alone, as it was typed, at N = 0."""
    assert subject.claim is not None
    claim = spell_answer(subject, subject.claim, script.text(0), codec)
    return Tokenised(script, [claim], codec, sides=(CLAIM_SIDE,)).tree([0])


def departure_of(score: Score, codec: Codec) -> Departure | None:
    """Reads from the score of `tree_along_claim` where the likeliest token is first not the claim's, if anywhere."""
    (claim,) = score.branch.answers
    index = shared_length(claim, score.likeliest)
    if index == len(claim):
        return None
    before = score.branch.tail + claim[:index]
    return Departure(
        ids=score.likeliest[: index + 1],
        shared=codec.decode(claim[:index], after=score.branch.tail),
        claim_token=codec.decode([claim[index]], after=before),
        likeliest_token=codec.decode([score.likeliest[index]], after=before),
    )
