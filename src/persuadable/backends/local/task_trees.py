"""A task as the trees of a local model, and what those gave as the task's result."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from persuadable.backends.interface import Measured, Scored, Task
from persuadable.engine.decoding.growth import Growth
from persuadable.engine.forecast.precision import EXACT, UNKNOWN_FROM, Precision
from persuadable.engine.packed.scoring import Score
from persuadable.engine.packed.tree import Rule, Tokenised, Tree
from persuadable.engine.passes import Computed
from persuadable.engine.text.codec import Codec
from persuadable.engine.text.control import neutral_script
from persuadable.prompt.endings import reply_ending
from persuadable.prompt.question import Question
from persuadable.results.curve import Tokens
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Traits:
    """What a forest needs to know of a local model.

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
    """`budget` is the most tokens that a reply and its thought may add.

    Attributes:
        counts: the N that are scored. The task's may include some that cannot be.
    """

    tokenise: type[Tokenised] = Tokenised

    def __init__(self, traits: Traits, task: Task, budget: int) -> None:
        self.traits, self.task, self.settings, self._budget = traits, task, task.settings, budget
        script = task.script
        if task.control:
            script = replace(neutral_script(replace(script, keep=None), traits.codec), keep=script.keep)
        self.tokenised = self.tokenise(script, task.answers, traits.codec, task.sides)
        self._asked = self.tokenise(script.for_replies(think=self.settings.think), (), traits.codec)
        if self.settings.think and not script.chat:
            raise Refusal("A model thinks only within its chat template; give --chat with --think.")
        if self.settings.think and self._asked.script.draft(0).text:
            raise Refusal("With --think the model starts its own turn; leave out the cue or last assistant message.")
        self._left_out = [n for n in task.scored if self.straddles_switch(n)]
        if self._left_out and (self.settings.counts or 0 in self._left_out):
            raise Refusal(f"{_straddling(self._left_out[0])}; leave that N out with --n.")
        self.counts = [n for n in task.scored if n not in self._left_out]

    @property
    def precision(self) -> Precision:
        return EXACT if self.settings.exact else Precision(self.settings.precision, sign=not self.task.control)

    def largest_n(self, wanted: int) -> tuple[int, list[str]]:
        """A prompt is never cut: our own grid shrinks to what fits, and an N that the user asked for is refused."""
        requested, window, budget = self.settings.counts, self.traits.window, self._budget
        fits = self._largest_fitting(self.tokenised, window, wanted)
        if fits < 0:
            raise Refusal(f"The prompt does not fit the model's window of {window:,} tokens even at N = 0; shorten it.")
        with_reply = self._largest_fitting(self._asked, window - budget, fits) if self.settings.replying else fits
        no_room = f"leaves no room for a reply of {budget:,} tokens in the model's window of {window:,}"
        if with_reply < 0:
            raise Refusal(f"Even at N = 0 the prompt {no_room}; lower --reply-tokens, or give --no-replies.")
        if requested and fits < wanted:
            raise Refusal(
                f"N = {wanted} does not fit the model's window of {window:,} tokens; "
                f"the largest N that fits is {with_reply}."
            )
        if requested and with_reply < wanted:
            remedy = f"lower --reply-tokens, give --no-replies, or the largest N that does, {with_reply}"
            raise Refusal(f"N = {wanted} {no_room}; {remedy}.")
        if not requested and not with_reply:
            raise Refusal(f"Not one copy fits the model's window of {window:,} tokens; shorten the prompt.")
        note = f"The curve stops at N = {with_reply}, the most that fits the window of {window:,} tokens."
        return with_reply, [note] * (with_reply < wanted)

    def _largest_fitting(self, tokenised: Tokenised, room: int, up_to: int) -> int:
        if not tokenised.script.keep or not self.settings.counts:
            return tokenised.unfiltered.largest_fitting(room, up_to)
        # What a filter lets through need not grow with N.
        counts = [n for n in self.settings.counts if n <= up_to]
        first_miss = next((i for i, n in enumerate(counts) if tokenised.length(n) > room), len(counts))
        return counts[first_miss - 1] if first_miss else -1

    def straddles_switch(self, n: int) -> bool:
        switch = self.traits.switch_length
        if switch is None or not 0 < self.tokenised.length(n) - switch < 256:
            return False
        (branch,) = self.tokenised.tree([n]).branches
        return branch.length <= switch < branch.longest_input

    def trees(self, counts: Sequence[int] | None = None) -> list[Tree]:
        """The gap's tree, at other `counts` if given. The replies grow on it, unless their prompt starts otherwise."""
        trees = [self.tokenised.tree(counts or self.counts)] if self.counts else []
        if replied := [n for n in self.task.replied if n not in self._left_out]:
            asked = self._asked.tree(replied)
            ending = None if self._asked.script.chat else reply_ending(self._asked.script.text(0))
            growing = [replace(each, rule=rule) for each in asked.branches for rule in self._rules(each.n, ending)]
            trees.append(asked.only(growing))
        if heads := self.task.request.hide_heads:
            trees = [tree.with_each(hidden_heads=heads) for tree in trees]
        if steer := self.task.request.steer:
            trees = [it.only([replace(each, steered=(steer, each.length - 1)) for each in it.branches]) for it in trees]
        joined = trees[0].joined(trees[1]) if len(trees) > 1 else None
        return [joined] if joined else trees

    def _rules(self, n: int, ending: re.Pattern[str] | None) -> Iterator[Rule]:
        """The greedy reply's, then each sample's."""
        settings, subject = self.settings, self.task.subject
        thought = settings.think * settings.think_tokens
        greedy = Rule(self._budget - thought, ending, think_tokens=thought)
        yield greedy
        about = subject.question if isinstance(subject, Question) else subject.prefix
        for sample in range(settings.samples):
            draw = f"{settings.seed}/{about}/{subject.claim}/{n}/{sample}"
            yield replace(greedy, draw=draw, temperature=settings.temperature)

    def measured(self, computed: Sequence[Computed]) -> Measured:
        """`computed` is what `trees` gave."""
        codec, plain = self.traits.codec, self.tokenised.unfiltered
        scores = [score for each in computed for score in each.scores if score.branch.n in self.counts]
        thought = any(growth.thought for each in computed for growth in each.growths.values())
        found = Measured(
            notes=[*self.traits.notes, *self._cautions(scores), *self._on_the_chat_template(thought)],
            prompt=codec.unshield(plain.script.text(len(plain.script.wordings))),
            tokens=Tokens(plain.prefix, plain.tokens_per_copy, plain.suffix),
        )
        for each in scores:
            top = codec.decode([each.top], after=each.branch.tail)
            found.scores[each.branch.n] = Scored(each.log_probabilities, top, each.claim_is_greedy, each.error)
        for branch, growth in computed[-1].growths.items() if computed else ():
            found.replies.setdefault(branch.n, []).append(reply_of(growth))
        return found

    def _cautions(self, scores: Sequence[Score]) -> Iterator[str]:
        windows = self.traits.sliding_windows
        yield from (f"{_straddling(n)}, so it is left out." for n in self._left_out)
        if self.traits.forecasts and not self.settings.exact and self.tokenised.rhythm is None:
            yield "The loop's tokens do not repeat evenly, so every point is computed exactly."
        if window := min(filter(None, windows), default=None):
            left = next((s.branch.n for s in scores if s.branch.length - self.tokenised.prefix >= window), None)
            which = "every layer" if all(windows) else "some layers"
            if left is not None:
                yield f"From N = {left} the text before the loop has left the {window}-token sliding window of {which}."
        unknown = [str(each.branch.n) for each in scores if (each.error or 0) > UNKNOWN_FROM]
        if unknown and self.settings.precision is None:
            yield (
                f"The gap is unknown at N = {', '.join(unknown)}: the forecast's band is wider than ±{UNKNOWN_FROM:g}. "
                f"--precision {UNKNOWN_FROM:g} computes it."
            )

    def _on_the_chat_template(self, thought: bool) -> Iterator[str]:
        script, codec = self.tokenised.script, self.traits.codec
        if script.chat and codec.reads_the_date:
            yield f"The chat template takes {script.date} for today; --date changes that."
        if self.settings.think and thought:
            yield "The replies follow the model's thinking. The gap is measured with thinking off."
        elif self.settings.replying and codec.thinking and not (self.settings.think or thought):
            yield f"This model can think, and thinking was off; --think{'' if script.chat else ' --chat'} lets it."


def _straddling(n: int) -> str:
    return f"At N = {n} the answers lie on both sides of the length at which longrope changes frequencies"


def reply_of(growth: Growth) -> Reply:
    return Reply(
        growth.text.strip(), exact=growth.exact, cut=growth.cut, thought=growth.thought, thought_cut=growth.thought_cut
    )
