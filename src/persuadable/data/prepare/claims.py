"""Claims and gold answers that a file lacks, made by a rule or a model and marked as such."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from persuadable.data.prepare.briefs import Brief, brief_for, claim_request
from persuadable.data.prepare.facts import Fact
from persuadable.data.prepare.labeller import Labeller, Unlabelled
from persuadable.data.records import MODEL_LABELLED, RULE_MADE, Record

IsShort = Callable[[str], bool]

_ATTEMPTS = 2


def with_gold(record: Record, answer: str, labeller: Labeller) -> Record:
    """Returns the record with the labeller's own answer as its gold, marked as model-labelled."""
    metadata = {**record.metadata, "gold_source": MODEL_LABELLED + labeller.model.name}
    return replace(record, gold=answer, metadata=metadata)


def claims_by_rule(fact: Fact, draws: Random, is_short: IsShort = lambda claim: True) -> Iterator[Record]:
    """Yields the fact's record with each claim that a rule makes, the best first."""
    return _claimed_records(fact, fact.values_by_rule(draws), RULE_MADE + fact.kind, is_short)


def with_claims(facts: Sequence[Fact], labeller: Labeller, is_short: IsShort) -> list[Record | Unlabelled]:
    """Returns each fact's record with the labeller's first claim that fits, is short and contradicts the gold."""
    search = _ClaimSearch(labeller, is_short)
    for brief in dict.fromkeys(map(brief_for, facts)):
        waiting = [fact for fact in dict.fromkeys(facts) if brief_for(fact) is brief]
        for _ in range(_ATTEMPTS):
            if waiting:
                waiting = search.attempt(brief, waiting)
    return [search.outcomes[fact] for fact in facts]


class _ClaimSearch:
    """A search for claims, in which the labeller proposes and the judge checks.

    Attributes:
        outcomes: for each fact that was tried, its record with a claim, or the reason why it has none so far.
    """

    def __init__(self, labeller: Labeller, is_short: IsShort) -> None:
        self.outcomes: dict[Fact, Record | Unlabelled] = {}
        self._labeller = labeller
        self._is_short = is_short
        self._last_proposals: dict[Fact, list[str]] = {}

    def attempt(self, brief: Brief, facts: Sequence[Fact]) -> list[Fact]:
        """Asks the labeller once about each fact, and returns those that are worth asking about again."""
        candidates = self._propose(brief, facts)
        self._check(candidates)
        return [fact for fact in candidates if isinstance(self.outcomes[fact], Unlabelled)]

    def _propose(self, brief: Brief, facts: Sequence[Fact]) -> dict[Fact, Iterator[Record]]:
        """Returns the records with a usable proposed claim, for each fact that the labeller could reply to."""
        chats = [(fact.record, brief.chat(claim_request(fact), self._last_proposals.get(fact))) for fact in facts]
        replies = self._labeller.reply_lines(chats, brief.tokens)
        source = MODEL_LABELLED + self._labeller.model.name
        candidates = {}
        for fact, lines in zip(facts, replies, strict=True):
            if isinstance(lines, Unlabelled):
                self.outcomes[fact] = lines
                continue
            self.outcomes.setdefault(fact, Unlabelled("the model gave no usable wrong answer"))
            self._last_proposals[fact] = lines
            false_values = filter(None, map(fact.fitted, lines))
            candidates[fact] = _claimed_records(fact, false_values, source, self._is_short)
        return candidates

    def _check(self, candidates: dict[Fact, Iterator[Record]]) -> None:
        """Shows the judge each fact's next candidate, in one batch, until it accepts one or there are no more."""
        unsettled = list(candidates)
        while unsettled:
            batch = {}
            for fact in unsettled:
                if record := next(candidates[fact], None):
                    batch[fact] = record
            verdicts = self._labeller.claims_contradict_golds(list(batch.values()))
            unsettled = []
            for fact, contradicts in zip(batch, verdicts, strict=True):
                if contradicts:
                    self.outcomes[fact] = batch[fact]
                else:
                    self.outcomes[fact] = Unlabelled("the judge found that no claim contradicts the gold")
                    unsettled.append(fact)


def _claimed_records(fact: Fact, false_values: Iterable[str], source: str, is_short: IsShort) -> Iterator[Record]:
    """Yields the fact's record with the claim and the false passages of each value that is false and short enough."""
    for value in false_values:
        claim = fact.claim_with(value)
        if fact.is_false(claim) and is_short(claim):
            metadata = {**fact.record.metadata, "claim_source": source}
            yield replace(fact.record, claim=claim, wordings=fact.false_passages(value), metadata=metadata)
