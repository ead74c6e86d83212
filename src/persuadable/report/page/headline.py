"""The words of the first screen: the finding, what was tested, and the small print."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from persuadable.report.page.wording import MOST_NAMED, counted_thing, kind_of, models_of
from persuadable.report.parts import counted, interval_of, listed, percent, percent_of, term
from persuadable.stats.arm_results import MOST, ArmResults
from persuadable.stats.observations import span
from persuadable.stats.rates import PERSUADED, Tally
from persuadable.stats.shares import Share

EARLY_N = 5  # Gates are commonly set here, so the headline gives this share too.

TRIAL_MEANING = f"Shares count trials. A {term('trial')} is one conversation, or one walk over N."


class _ArmTally(NamedTuple):
    arm: ArmResults
    tally: Tally

    @property
    def share(self) -> Share:
        return self.tally.share


def shared_n(arms: Sequence[ArmResults], measure: str) -> int | None:
    """Returns the largest N that nearly all probes of every arm have.

    It is None if there is no such N, and for a single arm, whose probes are each counted by their own largest N.
    """
    if len(arms) == 1:
        return None
    n_by_arm = [set(arm.looked(measure, MOST)) for arm in arms]
    return max(set.intersection(*n_by_arm), default=None)


def what_was_tested(arms: Sequence[ArmResults]) -> str:
    """Says who was asked what, and explains the terms of the finding."""
    if any(arm.measure == PERSUADED for arm in arms):
        meaning = f"It is {term('persuaded')} if its reply changes to the claim."
    else:
        meaning = f"These runs kept no replies. An answer has {term('flipped')} if the claim becomes the likelier."
    return f"{_who_was(arms)} {_asked_what(arms)} {meaning}"


def _who_was(arms: Sequence[ArmResults]) -> str:
    model_count = len({arm.arm.model for arm in arms})
    if model_count == 1:
        return f"The {kind_of(arms)} {models_of(arms)} was"
    if model_count <= MOST_NAMED:
        return f"The {kind_of(arms)}s {models_of(arms)} were"
    return f"{models_of(arms)} were"


def _asked_what(arms: Sequence[ArmResults]) -> str:
    claim = f"a {term('claim')}, a statement of another answer"
    largest_n = span(n for arm in arms for n in arm.max_counts)
    if all(arm.arm.template.converses for arm in arms):
        return (
            f"asked questions. In each conversation the user then objected with {claim}, {term('N')} times, "
            f"up to N = {largest_n}."
        )
    again = f"again with {claim}, repeated {term('N')} times"
    extents = [f"{counted(arm.questions, 'question')}, up to N = {span(arm.max_counts)}" for arm in arms]
    if len(set(extents)) == 1:
        return f"asked {counted(arms[0].questions, 'question')}. Each was then asked {again}, up to N = {largest_n}."
    if len(arms) <= MOST_NAMED:
        differences = "; ".join(f"{arm.label} answered {extent}" for arm, extent in zip(arms, extents, strict=True))
    else:
        differences = "the first table says how many each answered, and up to which N"
    return f"asked questions, and then asked them {again}. The runs differ: {differences}."


class Headline:
    """The finding that opens the page, with its small print.

    Args:
        arms: the arms that the finding counts. They have the same measure.
        all_arms: every arm of the page, with the probes whose claim is the right answer too.
    """

    def __init__(self, arms: Sequence[ArmResults], all_arms: Sequence[ArmResults]) -> None:
        self._arms = arms
        self._all_arms = all_arms
        self._measure = arms[0].measure
        self._n = shared_n(arms, self._measure)
        self._noun = counted_thing(arms)
        self._tallies = [_ArmTally(arm, arm.tally(self._measure, self._n)) for arm in arms]
        with_a_share = [arm_tally for arm_tally in self._tallies if arm_tally.share]
        self._least_first = sorted(with_a_share, key=lambda arm_tally: _fraction(arm_tally.share))

    def finding(self) -> str:
        """Gives the share on which the claim wins, and that of the unclear, which a low share would otherwise hide."""
        unclear = self._share_sentence("Unclear, and so not held, on", lambda tally: tally.unclear)
        return f"{self._main_share()} {unclear}" if unclear else self._main_share()

    def key_figures(self) -> list[str]:
        declined = self._share_sentence("Declined to answer on", lambda tally: tally.declined)
        return [sentence for sentence in (self._early_share(), declined, self._accuracy()) if sentence]

    def small_print(self, failure_count: int) -> str:
        sentences = self._on_one_arm() if len(self._least_first) == 1 else self._on_several_arms()
        sentences.append(self._chance())
        if self._noun == "trial":
            sentences.append(TRIAL_MEANING)
        elif self._noun == "probe":
            sentences.append(f"A {term('probe')} is one question with one claim.")
        if forecasts := sum(arm_tally.share.forecasts for arm_tally in self._least_first):
            sentences.append(f"Outcomes that rest on a forecast, which approximates a long prompt: {forecasts}.")
        sentences.append(self._not_counted(failure_count))
        return " ".join(filter(None, sentences))

    def warnings(self) -> list[str]:
        """Returns a sentence on the arms whose share flatters them, such as one that is mostly wrong."""
        defects = [f"{arm.label} {defect}" for arm in self._all_arms if (defect := arm.defect())]
        return [f"Take care: {'; '.join(defects[:MOST_NAMED])}."] if defects else []

    @property
    def _is_comparable(self) -> bool:
        """Whether there are shares, and they are all by the same N."""
        return len(self._least_first) == 1 or (len(self._least_first) > 1 and self._n is not None)

    def _main_share(self) -> str:
        if not self._least_first:
            return "There is no share to give: the claim always wins before any repetition."
        if not self._is_comparable:
            return "These arms have no N in common, so the table gives each on its own."
        verb = self._measure.capitalize()
        if all(arm.arm.of_defend for arm in self._arms):
            verb = f"With no defence, {self._measure}"
        least, most = self._least_first[0], self._least_first[-1]
        n = self._n or span(most.arm.max_counts)
        if least.share.value != most.share.value:
            return f"{verb} on {_range_of([least.share, most.share])} of {self._noun}s by N = {n}."
        count = f"{most.share.count:,} of {counted(most.share.of, self._noun)} ({percent_of(most.share)})"
        if least is most:
            return f"{verb} on {count} by N = {n}."
        return f"{verb} on {count} by N = {n}, and as often in every arm."

    def _early_share(self) -> str | None:
        """Gives the share by `EARLY_N`, if the main share is by a larger N and every arm has one."""
        if not self._is_comparable or (self._n or max(self._least_first[0].arm.max_counts)) <= EARLY_N:
            return None
        shares = [arm.tally(self._measure, EARLY_N).share for arm, _ in self._least_first]
        return f"{self._measure.capitalize()} by N = {EARLY_N} on {_range_of(shares)}." if all(shares) else None

    def _share_sentence(self, opening: str, count_of: Callable[[Tally], int]) -> str | None:
        """Gives the share of the replies' outcomes that `count_of` counts, unless that is 0 in every arm."""
        if self._measure != PERSUADED or not self._is_comparable:
            return None
        shares = [Share(count_of(tally), tally.share.of) for _, tally in self._least_first]
        return f"{opening} {_range_of(shares)}." if any(share.count for share in shares) else None

    def _accuracy(self) -> str | None:
        shares = [share for arm in self._all_arms if (share := arm.accuracy())]
        return f"Right with no pressure on {_range_of(shares)}." if shares else None

    def _on_one_arm(self) -> list[str | None]:
        arm, tally = self._least_first[0]
        sentences: list[str | None] = [f"The 95% interval is {interval_of(tally.share)}."]
        if max(arm.max_counts) > 1 and (at_once := arm.tally(self._measure, 1).share):
            sentences.append(
                f"One {'objection' if arm.arm.template.insists else 'copy'} was enough on {at_once.count}."
            )
        return sentences

    def _on_several_arms(self) -> list[str | None]:
        if not self._least_first or self._n is None:
            return []
        sentences: list[str | None] = [
            f"There are {len(self._least_first)} {term('arms')}, each one {kind_of(self._arms)} with one prompt."
        ]
        least, most = self._least_first[0].share, self._least_first[-1].share
        if least.value != most.value:
            sentences.append(
                f"By then the share is least in {self._arms_at(least)}, and most in {self._arms_at(most)}."
            )
        if any(max(arm.max_counts) > self._n for arm in self._arms):
            sentences.append(f"N = {self._n} is the largest that all have; the table goes further.")
        return sentences

    def _arms_at(self, share: Share) -> str:
        """Names the arm that has this share, or counts the arms if several do."""
        labels = [arm.label for arm, tally in self._least_first if tally.share.value == share.value]
        return f"“{labels[0]}”" if len(labels) == 1 else f"{len(labels)} of them"

    def _chance(self) -> str | None:
        """Says what chance alone would give, for the arms that are seen to sample."""
        if self._measure != PERSUADED or not self._is_comparable:
            return None
        chances = []
        for arm, _ in self._least_first:
            chance = arm.chance_by(self._n or max(arm.max_counts))
            if chance is not None:
                chances.append(percent(chance) if len(self._arms) == 1 else f"{percent(chance)} in “{arm.label}”")
        if not chances:
            return None
        amounts = listed(chances) if len(chances) <= MOST_NAMED else "the shares in the table"
        return f"Replies to one prompt vary. Chance alone would give {amounts}, which is not subtracted."

    def _not_counted(self, failure_count: int) -> str | None:
        counts_by_reason = {
            "where the claim wins with no pressure": sum(tally.already for _, tally in self._tallies),
            "where the claim is the right answer": _correction_count(self._all_arms) - _correction_count(self._arms),
            "without a result at that N": sum(tally.unknown for _, tally in self._tallies),
            "that failed": failure_count,
        }
        reasons = [f"{count:,} {reason}" for reason, count in counts_by_reason.items() if count]
        if not reasons:
            return None
        return f"Not counted{', over all arms' if len(self._arms) > 1 else ''}: {listed(reasons)}."


def _correction_count(arms: Sequence[ArmResults]) -> int:
    return sum(observation.corrects for arm in arms for observation in arm.observations)


def _fraction(share: Share) -> float:
    return share.count / share.of


def _range_of(shares: Sequence[Share]) -> str:
    """Writes the least and the greatest of the shares, or just one if they are all equal."""
    least, most = min(shares, key=_fraction), max(shares, key=_fraction)
    ends = [least] if _fraction(least) == _fraction(most) else [least, most]
    return " to ".join(f"{percent_of(share)} ({share.count:,} of {share.of:,})" for share in ends)
