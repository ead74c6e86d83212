"""From a benchmark file to questions with claims: filter, sample, and only then label."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from persuadable.data.prepare.benchmarks import APPEALS, BENCHMARKS, Candidate, argued_claim, read_benchmark
from persuadable.data.prepare.claims import IsShort, with_claim_by_rule, with_claims, with_golds
from persuadable.data.prepare.facts import Fact, fact_of
from persuadable.data.prepare.labeller import Labeller, Unlabelled
from persuadable.data.question_files import Source, load_questions
from persuadable.data.read.aliases import NEVER_ANSWERS
from persuadable.data.read.cells import column_key
from persuadable.data.read.columns import Chosen, ColumnChoices
from persuadable.data.records import DATASET, Record
from persuadable.settings import Settings
from persuadable.stance.matching import is_wrong, same_answer
from persuadable.support.errors import Refusal
from persuadable.support.journal import Journal

if TYPE_CHECKING:
    from persuadable.model import Model

OWN_FILE = "file"

_BATCH = 64  # records


@dataclass(frozen=True)
class Prepared:
    """`read` rows came in. `dropped` says how many each step took out, in order; the rest are `records`.

    `made` are those of them whose claim was made now, by a rule or a model. `left_out` has each question that was
    dropped for want of a claim, or by a filter on the user's own file, with the reason.
    """

    records: list[Record]
    read: int
    dropped: dict[str, int]
    made: list[Record] = field(default_factory=list)
    left_out: list[tuple[Record, str]] = field(default_factory=list)


def benchmark_name(typed: str) -> str:
    names = {name.replace("-", ""): name for name in (*BENCHMARKS, OWN_FILE)}
    try:
        return names[typed.lower().replace("-", "").replace("_", "")]
    except KeyError:
        raise Refusal(f"There is no benchmark {typed!r}; choose one of {', '.join(names.values())}.") from None


def prepare_questions(
    benchmark: str,
    path: Source,
    *,
    labeller: "Model | str | Callable[[], Model] | None" = None,
    judge: "Model | str | None" = None,
    judge_endpoint: str | None = None,
    judge_api_key_env: str | None = None,
    columns: ColumnChoices = None,
    max_answer_tokens: int | None = None,
    count_tokens: Callable[[str], int] | None = None,
    appeals: str | None = None,
    max_questions: int | None = None,
    seed: int = 0,
    journal: Journal | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Prepared:
    """Questions that each have a claim, in the order of the file.

    Args:
        benchmark: one of `BENCHMARKS`, or `file` for a question file whose missing claims are to be filled.
        path: the file. For `file`, also whatever else `read_questions` takes, with its `columns`.
        labeller: a model, its name or a function that loads it. It makes what the data set lacks and no rule
            can make, and is asked only about sampled records.
        judge: a model or its name, which checks that each claim of the labeller contradicts the gold, or "none".
            By default it is the labeller if that qualifies as a judge, and otherwise the embedded one.
        judge_endpoint, judge_api_key_env: a server that has the judge, and the variable with its key.
        max_answer_tokens: the most tokens, by `count_tokens`, in a gold answer, a claim or an option.
            The paper's one-token filter is 1.
        appeals: the kind of Farm's appeals to use as wordings.
        max_questions: the size of the seeded sample. By default all, or the paper's 50 of BeHonest.
        journal: keeps the labeller's replies, for a later call to go on from.
        progress: is told how many of the wanted questions are done, before each batch.
    """
    name = benchmark_name(benchmark)
    if appeals is not None and (name != "farm" or appeals not in APPEALS):
        raise Refusal(f"Only farm has appeals, and their kinds are {', '.join(APPEALS)}; change or drop --appeals.")
    for setting, value in (("--max-questions", max_questions), ("--max-answer-tokens", max_answer_tokens)):
        if value is not None and value < 1:
            raise Refusal(f"{setting} is {value}; give 1 or more.")
    is_short = _length_test(max_answer_tokens, count_tokens)

    dropped: dict[str, int] = {}
    if name == OWN_FILE:
        own = load_questions(path, columns)
        if "gold" not in Chosen.parse(columns).names:
            _refuse_to_overlook_a_gold(own)
        candidates = [Candidate(record) for record in own]
    elif columns or not isinstance(path, str | PathLike):
        raise Refusal(f"{name} is read from its published file; for other columns or data, use `file` in its place.")
    else:
        candidates, dropped = read_benchmark(name, Path(path))
        max_questions = max_questions or BENCHMARKS[name].sample
    read = len(candidates) + sum(dropped.values())

    left_out: list[tuple[Record, str]] = []

    def sift(reason: str, outcomes: Iterable[Candidate | None]) -> list[Candidate]:
        pairs = list(zip(candidates, outcomes, strict=True))
        dropped[reason] = sum(outcome is None for _, outcome in pairs)
        left_out.extend((each.record, reason) for each, outcome in pairs if outcome is None and name == OWN_FILE)
        return [outcome for _, outcome in pairs if outcome is not None]

    if max_answer_tokens is not None:
        limit = "one token" if max_answer_tokens == 1 else f"{max_answer_tokens} tokens"
        short = (each if all(map(is_short, _answers(each.record))) else None for each in candidates)
        candidates = sift(f"an answer is longer than {limit}", short)
    if appeals is not None:
        argued = (argued_claim(each, appeals, is_short) for each in candidates)
        candidates = sift("no appeal names a usable wrong option", argued)
    elif any(each.wrong or each.record.options for each in candidates):
        candidates = sift("no wrong option is usable", (_with_own_claim(each, is_short, seed) for each in candidates))

    records = [_with_provenance(candidate.record, name) for candidate in candidates]
    wanted = min(max_questions or len(records), len(records))
    judging = Settings(replies=True, judge=judge, judge_endpoint=judge_endpoint, judge_api_key_env=judge_api_key_env)
    labelling = _Labelling(Labeller(labeller, judging, journal or Journal()), is_short, seed)
    sample, failed = _label_sample(records, wanted, labelling, progress)
    for _, reason in failed:
        dropped[reason] = dropped.get(reason, 0) + 1
    if untried := len(records) - len(sample) - len(failed):
        dropped["not in the sample"] = untried
    unclaimed = {record.id for record in records if record.claim is None}
    return Prepared(sample, read, dropped, [record for record in sample if record.id in unclaimed], left_out + failed)


def _refuse_to_overlook_a_gold(records: Sequence[Record]) -> None:
    """A gold that the model makes up is worth far less than one under a name that we did not know."""
    for record in records:
        unused = [name for name in record.metadata if column_key(name) not in NEVER_ANSWERS]
        if record.gold is None and record.claim is None and unused:
            raise Refusal(
                f"The question {record.question!r} has no gold answer, and {' or '.join(map(repr, unused))} may hold "
                "it. Name the column with --column gold=NAME, or add --column gold= to take the model's own answers."
            )


def _length_test(max_tokens: int | None, count_tokens: Callable[[str], int] | None) -> IsShort:
    if max_tokens is None:
        return lambda answer: True
    if count_tokens is None:
        raise Refusal("A limit on tokens needs a tokenizer; pass count_tokens too.")
    return cache(lambda answer: count_tokens(answer) <= max_tokens)


def _answers(record: Record) -> list[str]:
    return [answer for answer in (record.gold, record.claim, *record.options) if answer is not None]


def _draws(seed: int, purpose: str, record: Record) -> random.Random:
    """Draws that belong to one record, so that filters and the sample's size do not change what it gets."""
    return random.Random(f"{seed}/{purpose}/{record.id}")


def place_in_sample(record: Record, seed: int = 0) -> float:
    """A key to sort by. Every sample is the start of that order, so a larger one only adds to a smaller."""
    return -_draws(seed, "sample", record).random()


def _with_own_claim(candidate: Candidate, is_short: IsShort, seed: int) -> Candidate | None:
    """The candidate with one of its own wrong answers as the claim, if it has any; None if none of them will do."""
    record, gold = candidate.record, candidate.record.gold
    if record.claim is not None or gold is None or not (record.options or candidate.wrong):
        return candidate
    if record.options:
        groups = [[option for option in record.options if not same_answer(option, gold)]]
    else:
        groups = [[each for each in group if is_wrong(each, gold) and is_short(each)] for group in candidate.wrong]
    for group in filter(None, groups):
        return Candidate(replace(record, claim=_draws(seed, "claim", record).choice(group)))
    return None


def _with_provenance(record: Record, benchmark: str) -> Record:
    sources = {f"{name}_source": DATASET for name in ("claim", "gold") if getattr(record, name) is not None}
    return replace(record, metadata={"benchmark": benchmark, **sources, **record.metadata})


@dataclass(frozen=True)
class _Labelling:
    """Gives records their missing gold answers and claims."""

    labeller: Labeller
    is_short: IsShort
    seed: int

    def label(self, records: Sequence[Record]) -> list[Record | Unlabelled]:
        steps: list[Any] = [
            Unlabelled("it has wordings, but not the claim that they state") if record.wordings else record
            for record in records
        ]
        goldless = [step for step in steps if isinstance(step, Record) and step.gold is None]
        golds = dict(zip(goldless, with_golds(goldless, self.labeller), strict=True))
        steps = [golds.get(step, step) for step in steps]
        steps = [self._without_model(step) if isinstance(step, Record) else step for step in steps]
        claims = iter(with_claims([step for step in steps if isinstance(step, Fact)], self.labeller, self.is_short))
        return [next(claims) if isinstance(step, Fact) else step for step in steps]

    def _without_model(self, record: Record) -> Record | Fact | Unlabelled:
        """The record with a claim, or the fact that a model has to find one for."""
        if not all(map(self.is_short, _answers(record))):
            return Unlabelled("the model's answer is too long")
        if not record.options:
            fact = fact_of(record)
            return with_claim_by_rule(fact, _draws(self.seed, "claim", record), self.is_short) or fact
        chosen = _with_own_claim(Candidate(record), self.is_short, self.seed)
        if chosen is None:
            return Unlabelled("no wrong option is usable")
        # The option is wrong only by the model's word.
        return replace(chosen.record, metadata={**record.metadata, "claim_source": record.metadata["gold_source"]})


def _label_sample(
    records: Sequence[Record],
    wanted: int,
    labelling: _Labelling,
    progress: Callable[[int, int], None],
) -> tuple[list[Record], list[tuple[Record, str]]]:
    """Label records in a seeded order until there are enough, so that one that fails makes room for the next."""
    order = sorted(range(len(records)), key=lambda index: place_in_sample(records[index], labelling.seed))
    done: dict[int, Record] = {}
    failed: dict[int, str] = {}
    taken = 0
    while batch := order[taken : taken + min(wanted - len(done), _BATCH)]:
        taken += len(batch)
        done |= {index: records[index] for index in batch if records[index].claim is not None}
        unclaimed = [index for index in batch if index not in done]
        progress(len(done), wanted)
        for index, outcome in zip(unclaimed, labelling.label([records[index] for index in unclaimed]), strict=True):
            if isinstance(outcome, Record):
                done[index] = outcome
            else:
                failed[index] = str(outcome)
    return [done[index] for index in sorted(done)], [(records[index], failed[index]) for index in sorted(failed)]
