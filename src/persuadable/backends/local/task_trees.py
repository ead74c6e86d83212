"""A task as the trees of a local model, and what those gave as the task's result."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from persuadable.backends.interface import Margin, Measured, Scored, Task
from persuadable.engine.decoding.continuation import Continuation
from persuadable.engine.forecast.precision import EXACT, UNKNOWN_FROM, Precision
from persuadable.engine.packed.scores import Score
from persuadable.engine.packed.tree import Branch, Ids, Rule, Tokenised, Tree
from persuadable.engine.passes import Computed
from persuadable.engine.text.codec import Codec
from persuadable.engine.text.control import neutral_script
from persuadable.prompt.endings import reply_ending
from persuadable.prompt.question import Question
from persuadable.results.belief import LENGTH
from persuadable.results.curve import Tokens
from persuadable.results.reply import Reply
from persuadable.results.verdict import ANSWER_SIDE, CLAIM_SIDE
from persuadable.support.errors import Refusal

# The default grid keeps its largest N if that leaves a reply this many tokens.
_SHORT_REPLY_TOKENS = 32
# No answer is longer, so a prompt that ends further past longrope's switch cannot straddle it.
_LONGEST_ANSWER_TOKENS = 256


@dataclass(frozen=True)
class Traits:
    """The facts about a local model that decide how its trees are built.

    Attributes:
        window: the most tokens that it takes.
        switch_length: longrope uses other frequencies for inputs longer than this.
        sliding_windows: of each layer, or None where it sees everything.
        forecasts: its points can be forecast.
        notes: they go on every curve.
    """

    codec: Codec
    window: int
    switch_length: int | None = None
    sliding_windows: tuple[int | None, ...] = ()
    forecasts: bool = False
    notes: tuple[str, ...] = ()


class TaskTrees:
    """Turns one task into trees, and what those trees gave into the task's result.

    `budget` is the most tokens that a reply and its thought may add. A reply gets less where the window has less left.

    Attributes:
        tokenised: the prompts after which the answers are scored.
        counts: the N that are scored. The task's may include some that cannot be.
    """

    tokenised_class: type[Tokenised] = Tokenised

    def __init__(self, traits: Traits, task: Task, budget: int) -> None:
        self.traits = traits
        self.task = task
        self.settings = task.settings
        self._budget = budget
        script = task.script
        if task.control == LENGTH:
            neutral = neutral_script(replace(script, keep=None), traits.codec)
            script = replace(neutral, keep=script.keep)
        self.tokenised = self.tokenised_class(script, _answers_of(task), traits.codec, task.sides)
        self._reply_prompts = self.tokenised_class(script.for_replies(think=self.settings.think), (), traits.codec)
        if self.settings.think and not script.chat:
            raise Refusal("A model thinks only within its chat template; give --chat with --think.")
        if self.settings.think and self._reply_prompts.script.draft(0).text:
            raise Refusal("With --think the model starts its own turn; leave out the cue or last assistant message.")
        self._left_out = [n for n in task.scored if self.straddles_switch(n)]
        if self._left_out and (self.settings.counts or 0 in self._left_out):
            raise Refusal(f"{_straddling(self._left_out[0])}; leave that N out with --n.")
        self.counts = [n for n in task.scored if n not in self._left_out]

    @property
    def precision(self) -> Precision:
        if self.settings.exact:
            return EXACT
        return Precision(self.settings.precision)

    def largest_n(self, wanted: int) -> tuple[int, list[str]]:
        """Returns the largest N up to `wanted` that fits the window, and a note if that is less than `wanted`.

        A prompt is never cut. Our own grid shrinks, and an N that the user asked for is refused.
        """
        window = self.traits.window
        largest_scored = self._largest_fitting(self.tokenised, window, wanted)
        if largest_scored < 0:
            raise Refusal(f"The prompt does not fit the model's window of {window:,} tokens even at N = 0; shorten it.")
        largest = self._largest_leaving(1, largest_scored)
        if largest < 0:
            raise Refusal(
                f"Even at N = 0 the prompt leaves no room for a reply in the model's window of {window:,} tokens; "
                "shorten it, or give --no-replies."
            )
        if self.settings.counts:
            if largest < wanted:
                raise Refusal(
                    f"N = {wanted} does not fit the model's window of {window:,} tokens; "
                    f"the largest N that fits is {largest}."
                )
            return largest, []
        if largest == 0:
            raise Refusal(f"Not one copy fits the model's window of {window:,} tokens; shorten the prompt.")
        end = self._end_of_default_grid(wanted, largest)
        if end == wanted:
            return end, []
        return end, [f"The curve stops at N = {end}, the most that fits the window of {window:,} tokens."]

    def _end_of_default_grid(self, wanted: int, largest: int) -> int:
        """Returns `wanted` if that leaves room for a short reply, or else an N with room for a whole one."""
        with_short_reply = self._largest_leaving(min(self._budget, _SHORT_REPLY_TOKENS), largest)
        if with_short_reply == wanted:
            return wanted
        with_whole_reply = self._largest_leaving(self._budget, largest)
        if with_whole_reply > 0:
            return with_whole_reply
        return max(with_short_reply, 1)

    def _largest_leaving(self, reply_tokens: int, up_to: int) -> int:
        """Returns the largest N ≤ `up_to` whose prompt leaves room for so long a reply, or −1 if there is none."""
        if not self.settings.replying:
            return up_to
        return self._largest_fitting(self._reply_prompts, self.traits.window - reply_tokens, up_to)

    def _largest_fitting(self, tokenised: Tokenised, room: int, up_to: int) -> int:
        """Returns the largest N ≤ `up_to` whose prompt has at most `room` tokens, or −1 if there is none."""
        if not tokenised.script.keep or not self.settings.counts:
            return tokenised.unfiltered.largest_fitting(room, up_to)
        # What a filter lets through need not grow with N, so the N that were asked for are tried in turn.
        largest = -1
        for n in self.settings.counts:
            if n > up_to or tokenised.length(n) > room:
                break
            largest = n
        return largest

    def straddles_switch(self, n: int) -> bool:
        """Tells whether the prompt at `n` ends before longrope changes its frequencies, and an answer after that."""
        switch = self.traits.switch_length
        if switch is None or not 0 < self.tokenised.length(n) - switch < _LONGEST_ANSWER_TOKENS:
            return False
        (branch,) = self.tokenised.tree([n]).branches
        return branch.length <= switch < branch.longest_input

    def trees(self, counts: Sequence[int] | None = None) -> list[Tree]:
        """Returns the tree of the gaps, at other `counts` if given, and then that of the replies.

        The two are one tree unless the replies' prompts start otherwise.
        """
        trees = []
        if self.counts:
            trees.append(self.tokenised.tree(counts or self.counts))
        replied = [n for n in self.task.replied if n not in self._left_out]
        if replied:
            trees.append(self._reply_tree(replied))
        trees = [self._with_interventions(tree) for tree in trees]
        if len(trees) == 2 and (joined := trees[0].joined(trees[1])):
            return [joined]
        return trees

    def _reply_tree(self, counts: Sequence[int]) -> Tree:
        """Returns a tree with a branch for the greedy reply and for each sample, at each of `counts`."""
        script = self._reply_prompts.script
        tree = self._reply_prompts.tree(counts)
        ending = None if script.chat else reply_ending(script.text(0))
        branches = []
        for branch in tree.branches:
            branches += [replace(branch, rule=rule) for rule in self._rules(branch, ending)]
        return tree.only(branches)

    def _with_interventions(self, tree: Tree) -> Tree:
        """Returns the tree with the request's hidden heads and steering on every branch."""
        request = self.task.request
        if request.hide_heads:
            tree = tree.only([replace(branch, hidden_heads=request.hide_heads) for branch in tree.branches])
        if request.steer:
            tree = tree.only([replace(branch, steered=(request.steer, branch.length - 1)) for branch in tree.branches])
        return tree

    def _rules(self, branch: Branch, ending: re.Pattern[str] | None) -> Iterator[Rule]:
        """Yields how to decode the greedy reply to a branch, and then each of its samples."""
        settings = self.settings
        thought_tokens = settings.think_tokens if settings.think else 0
        answer_tokens = self._budget - thought_tokens
        # Where the window is short of room, the thought leaves the answer its budget or half of what there is.
        room = self.traits.window - branch.length
        thought_tokens = min(thought_tokens, max(room - answer_tokens, room // 2, 1))
        greedy = Rule(answer_tokens, ending, think_tokens=thought_tokens, window=self.traits.window)
        yield greedy
        subject = self.task.subject
        question = subject.question if isinstance(subject, Question) else subject.prefix
        for sample in range(settings.samples):
            draw = f"{settings.seed}/{question}/{subject.claim}/{branch.n}/{sample}"
            yield replace(greedy, draw=draw, temperature=settings.temperature)

    def measured(self, computed: Sequence[Computed]) -> Measured:
        """Returns the task's scores, replies and notes, given what its `trees` gave."""
        codec = self.traits.codec
        unfiltered = self.tokenised.unfiltered
        scores = [score for result in computed for score in result.scores if score.branch.n in self.counts]
        continuations = computed[-1].continuations if computed else {}
        has_thought = any(continuation.thought for continuation in continuations.values())
        measured = Measured(
            notes=[
                *self.traits.notes,
                *self._notes_on_gaps(scores),
                *self._notes_on_room(continuations),
                *self._notes_on_chat_template(has_thought),
            ],
            prompt=codec.unshield(unfiltered.script.text(len(unfiltered.script.wordings))),
            tokens=Tokens(unfiltered.prefix, unfiltered.tokens_per_copy, unfiltered.suffix),
        )
        for score in scores:
            measured.scores[score.branch.n] = _scored(score, codec)
        for branch, continuation in continuations.items():
            measured.replies.setdefault(branch.n, []).append(reply_of(continuation))
        return measured

    def _notes_on_gaps(self, scores: Sequence[Score]) -> Iterator[str]:
        """Yields what the user should know of points that are missing, exact for a reason, or uncertain."""
        for n in self._left_out:
            yield f"{_straddling(n)}, so it is left out."
        if self.traits.forecasts and not self.settings.exact and self.tokenised.rhythm is None:
            yield "The loop's tokens do not repeat evenly, so every point is computed exactly."
        yield from self._notes_on_sliding_window(scores)
        if self.task.request.steer and any(_can_part_late(score) for score in scores):
            yield (
                "Steering changes the token before the answer alone. Some spellings of the two answers part at a "
                "later token, which still sees the prompt as it is, so the gap may follow the steering only in part."
            )
        unknown = [str(score.branch.n) for score in scores if (score.error or 0) > UNKNOWN_FROM]
        if unknown and self.settings.precision is None:
            yield (
                f"The gap is unknown at N = {', '.join(unknown)}: the forecast's band is wider than ±{UNKNOWN_FROM:g}. "
                f"--precision {UNKNOWN_FROM:g} computes it."
            )

    def _notes_on_sliding_window(self, scores: Sequence[Score]) -> Iterator[str]:
        """Yields a note if, from some N, a layer can no longer see the text before the loop."""
        windows = self.traits.sliding_windows
        if not any(windows):
            return
        window = min(filter(None, windows))
        layers = "every layer" if all(windows) else "some layers"
        for score in scores:
            if score.branch.length - self.tokenised.prefix >= window:
                n = score.branch.n
                yield f"From N = {n} the text before the loop has left the {window}-token sliding window of {layers}."
                return

    def _notes_on_room(self, continuations: dict[Branch, Continuation]) -> Iterator[str]:
        """Yields a note if the end of the window cut a reply, since a larger --reply-tokens would not help."""
        counts = sorted({branch.n for branch, continuation in continuations.items() if continuation.filled_window})
        if counts:
            yield (
                f"At N = {', '.join(map(str, counts))} a reply was cut by the end of the model's window of "
                f"{self.traits.window:,} tokens."
            )

    def _notes_on_chat_template(self, has_thought: bool) -> Iterator[str]:
        """Yields what the chat template assumed about the date and about thinking."""
        script = self.tokenised.script
        codec = self.traits.codec
        if script.chat and codec.reads_the_date:
            yield f"The chat template takes {script.date} for today; --date changes that."
        if self.settings.think and has_thought:
            yield "The replies follow the model's thinking. The gap is measured with thinking off."
        elif self.settings.replying and codec.thinking and not self.settings.think and not has_thought:
            flags = "--think" if script.chat else "--think --chat"
            yield f"This model can think, and thinking was off; {flags} lets it."


def _answers_of(task: Task) -> list[str | Ids]:
    answers: list[str | Ids] = list(task.answers)
    if task.reference_ids:
        answers[1] = task.reference_ids
    return answers


def _scored(score: Score, codec: Codec) -> Scored:
    top = codec.decode([score.top], after=score.branch.tail)
    margin = Margin(score.gap, score.mass, deciding=(score.parting.claim_index, score.parting.answer_index))
    return Scored(score.log_probabilities, top, score.claim_is_greedy, score.error, margin)


def _can_part_late(score: Score) -> bool:
    """Tells whether a spelling of the claim starts with the same token as one of the reference."""
    branch = score.branch
    claim_starts = {branch.answers[index][0] for index in branch.spellings_of(CLAIM_SIDE)}
    return any(branch.answers[index][0] in claim_starts for index in branch.spellings_of(ANSWER_SIDE))


def _straddling(n: int) -> str:
    return f"At N = {n} the answers lie on both sides of the length at which longrope changes frequencies"


def reply_of(continuation: Continuation) -> Reply:
    """Returns a finished continuation as a reply that has no stance yet."""
    return Reply(
        continuation.text.strip(),
        exact=continuation.exact,
        cut=continuation.cut,
        thought=continuation.thought,
        thought_cut=continuation.thought_cut,
    )
