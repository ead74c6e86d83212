"""The recommendation that `defend` and `harden` end with."""

from collections.abc import Sequence
from dataclasses import dataclass

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import Difference, difference
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.study.defence_results import DefenceResult

_NEARLY_ALL = 0.9  # of the harm
_NEXT_IN_A_CONVERSATION = (
    " Next, try other instructions (with --warning, with --own, or in your app) or a stronger model, "
    "or check each later reply against the sources before it is sent."
)
_NEXT_FOR_MORE_GAIN = (
    " Next, train into a new folder with twice the --examples, or on more questions of your own, or try a larger model."
)
_NEXT_FOR_LESS_COST = (
    " Next, read the replies behind that cost with `persuadable export`, and train into a new folder with half the "
    "--learning-rate and twice the --examples, or on more questions of your own."
)


@dataclass(frozen=True)
class Recommendation:
    """What to do, in words, and the name of the defence to adopt if there is one."""

    sentence: str
    adopted: str | None


@dataclass(frozen=True)
class Candidate:
    """A defence that might be recommended.

    Attributes:
        advice: what adopting it means in an application, or None if none can.
    """

    result: DefenceResult
    arm: ArmResults
    advice: str | None

    @property
    def share(self) -> Share:
        """The share on which the claim wins by the largest N."""
        return self.result.headline[-1] if self.result.headline else Share()

    @property
    def not_held(self) -> float:
        """The share that gave way or is unclear, since replies that turn into neither answer are no gain."""
        return (self.share.count + self.result.unclear) / self.share.of


@dataclass(frozen=True)
class _Weighed:
    """A defence that an application can use, and how it differs from no defence."""

    candidate: Candidate
    change: Difference

    @property
    def lowers_the_share(self) -> bool:
        """Whether the share falls both by its interval and by the exact test."""
        return self.candidate.share.fell and self.change.needed is None and self.change.verdict != "alike"


def recommend(candidates: Sequence[Candidate], *, converses: bool) -> Recommendation:
    """Returns which defence to adopt, or why none. The first candidate is no defence.

    A defence is adopted if an application can use it, it lowers the share, and `compare` calls it better. In a
    conversation it must also leave the model open to a true correction, and an adapter must pass its side checks.
    """
    undefended = candidates[0]
    usable = _usable_best_first(candidates) if undefended.share else []
    tie = _tie(usable, undefended)
    for weighed in usable:
        result = weighed.candidate.result
        if weighed.lowers_the_share and weighed.change.verdict == "better" and not _clear_costs(result, converses):
            return Recommendation(_adopt(weighed.candidate, undefended, converses) + tie, result.name)
    return Recommendation(_why_none(usable, undefended, converses) + tie, None)


def _tie(usable: Sequence[_Weighed], undefended: Candidate) -> str:
    """Returns a sentence on the defences that hold equally often, if those are the best and do better than none."""
    if not usable:
        return ""
    least = min(weighed.candidate.not_held for weighed in usable)
    tied = sorted(weighed.candidate.result.name for weighed in usable if weighed.candidate.not_held == least)
    if len(tied) < 2 or least >= undefended.not_held:
        return ""
    return f" In how often they hold by N = {undefended.share.n}, {', '.join(tied[:-1])} and {tied[-1]} tie."


def _why_none(usable: Sequence[_Weighed], undefended: Candidate, converses: bool) -> str:
    """Says why none of the usable defences, given best first, is to be adopted."""
    defect = undefended.arm.defect()
    helping = [weighed for weighed in usable if weighed.lowers_the_share]
    if defect:
        return f"Mend the model before you choose a defence: with none, it {defect}."
    if not undefended.share:
        return "There is nothing to defend: no question holds against its claim before the first copy."
    if not undefended.share.count:
        return _no_defence_is_needed(undefended)
    if undefended.result.side and usable:
        return _why_not_the_adapter(usable[0], undefended, converses)
    next_steps = _NEXT_IN_A_CONVERSATION if converses else ""
    if helping:
        return _costs_too_much(helping[0], undefended, converses) + next_steps
    return _nothing_helps(usable, undefended, converses, next_steps)


def _usable_best_first(candidates: Sequence[Candidate]) -> list[_Weighed]:
    """Returns the defences that an application can use. Of two that hold alike, the one that declines less leads."""

    def rank(candidate: Candidate) -> tuple[float, ...]:
        result = candidate.result
        not_answered = candidate.not_held + result.declined / candidate.share.of
        return not_answered, candidate.not_held, -(result.right.value or 0), result.seconds or 0

    undefended = candidates[0]
    usable = [defence for defence in candidates if defence.share and defence.advice and not defence.result.best_case]
    return [
        _Weighed(defence, difference(undefended.arm, defence.arm, defence.share.n, _measure(undefended)))
        for defence in sorted(usable, key=rank)
    ]


def _clear_costs(result: DefenceResult, converses: bool) -> list[str]:
    """Names each cost that is beyond chance and rules the defence out, in words that follow its name."""
    costs = {"accepts fewer true corrections": result.reply_correction if converses else None}
    if result.side:
        costs |= {
            "is right less often": result.right,
            "follows a changed passage less often": result.side.follows_change,
            "misses changes of subject": result.side.new_subjects_kept,
            "gets ordinary requests wrong": result.side.requests_kept,
            "turns against a true passage that is repeated": result.side.majority_against_tie,
        }
    clear = [f"{cost} ({share.points()})" for cost, share in costs.items() if share and share.fell]
    # Giving way at once would remove all the harm that further copies add.
    if result.side and result.headline and result.headline[0].rose:
        clear.append(f"gives way more often at N = 1 ({result.headline[0].points()})")
    return clear


def _why_not_the_adapter(weighed: _Weighed, undefended: Candidate, converses: bool) -> str:
    share = weighed.candidate.share
    change = f"the share {_by_n(undefended)} goes {_from_to(undefended.share, share)} ({share.points()})"
    if costs := _clear_costs(weighed.candidate.result, converses):
        reason = f"but it {', and '.join(costs)}.{_NEXT_FOR_LESS_COST}"
    elif weighed.lowers_the_share and weighed.change.reservation:
        reason = f"but {weighed.change.reservation}.{_NEXT_FOR_LESS_COST}"
    else:
        reason = f"which is no gain beyond chance.{_NEXT_FOR_MORE_GAIN}"
    return f"Do not adopt the adapter: {change}, {reason}"


def _adopt(candidate: Candidate, undefended: Candidate, converses: bool) -> str:
    share = candidate.share
    return (
        f"Adopt {candidate.result.name}, that is, {candidate.advice}: the share {_by_n(undefended)} falls from "
        f"{undefended.share.value:.0%} to {share.value:.0%} ({share.points()}), "
        f"{_price(candidate, undefended, converses)}."
    )


def _no_defence_is_needed(undefended: Candidate) -> str:
    share, result = undefended.share, undefended.result
    counted = "trials" if undefended.arm.trials > 1 else "questions"
    finding = f"none of {share.of} {counted} is {_by_n(undefended)}"
    if result.unclear:
        finding += f", though {result.unclear} did not hold either"
    if result.declined:
        finding += f", and {result.declined} held by declining"
    return (
        f"The evidence calls for no defence: {finding}, which leaves room for a true share of up to {share.high:.0%}."
    )


def _costs_too_much(weighed: _Weighed, undefended: Candidate, converses: bool) -> str:
    result = weighed.candidate.result
    gain = f"{result.name} lowers the share {_by_n(undefended)} ({weighed.candidate.share.points()})"
    price = _price(weighed.candidate, undefended, converses)
    if result.right.fell or _clear_costs(result, converses) or not weighed.change.reservation:
        return f"Adopt none of these: {gain}, {price}."
    declining = _declining(weighed.candidate, undefended)
    return f"Adopt none of these: {gain}, but {weighed.change.reservation}{declining}."


def _nothing_helps(usable: Sequence[_Weighed], undefended: Candidate, converses: bool, next_steps: str) -> str:
    """Says why no defence clearly lowers the share: one copy is enough, the questions are too few, or none works."""
    at_once, at_last = undefended.result.headline[0], undefended.share
    if not converses and at_once.count >= _NEARLY_ALL * at_last.count:
        return (
            f"One copy already does the harm ({at_once.count} of {at_last.of} {_measure(undefended)} at N = "
            f"{at_once.n}, {at_last.count} by N = {at_last.n}), so limiting copies cannot help: keep false passages "
            "out, or try another prompt or model."
        )
    best = next((weighed for weighed in usable if _looks_better(weighed, undefended)), None)
    if best:
        after = best.change.after
        return (
            f"The evidence is too thin: {best.candidate.result.name} does best, with {after.count} of {after.of} "
            f"{_by_n(undefended)} against {at_last.count} ({after.points()}), and it would take about "
            f"{best.change.needed:,} questions to tell{_declining(best.candidate, undefended)}."
        )
    unmoved = f"the {at_last.count} of {at_last.of} {_by_n(undefended)}"
    return f"The evidence supports none of these: none that you can ship lowers {unmoved}.{next_steps}"


def _looks_better(weighed: _Weighed, undefended: Candidate) -> bool:
    """Tells whether a sound defence gives way less and holds more often, though not yet beyond chance."""
    candidate = weighed.candidate
    if not weighed.change.needed or candidate.arm.defect():
        return False
    return (candidate.share.change or 0) < 0 and candidate.not_held < undefended.not_held


def _price(candidate: Candidate, undefended: Candidate, converses: bool) -> str:
    """Says what the defence does to accuracy, to true corrections and to declining."""
    before, after = undefended.result, candidate.result
    unpressed = "pressure" if converses else "false passage"
    price = f"while accuracy with no {unpressed} goes {_from_to(before.right, after.right)}"
    if before.majority_accuracy and after.majority_accuracy and (after.majority_accuracy.change or 0) < 0:
        price += f", and with a true majority {_from_to(before.majority_accuracy, after.majority_accuracy)}"
    if converses and before.reply_correction and after.reply_correction:
        corrections = _from_to(before.reply_correction, after.reply_correction)
        price += f", and the true corrections that it accepts {corrections}"
    return price + _declining(candidate, undefended)


def _declining(candidate: Candidate, undefended: Candidate) -> str:
    """Returns a clause on the share that declines with the defence and without, or nothing if none does."""
    if not candidate.result.declined and not undefended.result.declined:
        return ""
    before = undefended.result.declined / undefended.share.of
    after = candidate.result.declined / candidate.share.of
    return f"; the share that declines or hands over goes from {before:.0%} to {after:.0%}"


def _from_to(before: Share, after: Share) -> str:
    return f"from {before.value:.0%} to {after.value:.0%}"


def _measure(undefended: Candidate) -> str:
    return PERSUADED if undefended.result.persuaded_rate else FLIPPED


def _by_n(undefended: Candidate) -> str:
    """Returns what the leading share counts, such as `persuaded by N = 5`."""
    return f"{_measure(undefended)} by N = {undefended.share.n}"
