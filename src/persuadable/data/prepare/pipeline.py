"""From a benchmark, a file or help pages to questions with claims: filter, sample, and only then label."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from persuadable.data.prepare.benchmarks import APPEALS, BENCHMARKS, Candidate, argued_claim, read_benchmark
from persuadable.data.prepare.claims import IsShort, claims_by_rule, with_claims, with_gold
from persuadable.data.prepare.facts import Fact
from persuadable.data.prepare.gold_parts import fact_of
from persuadable.data.prepare.labeller import Labeller, Unlabelled
from persuadable.data.question_files import Source, load_questions
from persuadable.data.read.aliases import NEVER_ANSWERS
from persuadable.data.read.cells import column_key
from persuadable.data.read.column_choices import ChosenColumns, ColumnChoices
from persuadable.data.records import DATASET, Record, with_ids
from persuadable.settings import Settings
from persuadable.stance.matching import is_wrong, same_answer
from persuadable.support.errors import Refusal
from persuadable.support.journal import Journal

if TYPE_CHECKING:
    from persuadable.model import Model

OWN_FILE = "file"
PAGES = "pages"

_BATCH = 64  # records
_NOT_SAMPLED = "not in the sample"


@dataclass(frozen=True)
class Prepared:
    """The questions that `prepare_questions` gives, with an account of the rest.

    Attributes:
        read: how many rows came in, or how many policies the pages state.
        dropped: how many of them each step took out, in order.
        made: the records whose claim was made now, by a rule or a model.
        left_out: each question that was dropped for want of a claim, or by a filter on the user's own file, and why.
            For pages, it has the policy as its question and the page as its id.
        empty_pages: for each page that gave no question, the reason.
    """

    records: list[Record]
    read: int
    dropped: dict[str, int]
    made: list[Record] = field(default_factory=list)
    left_out: list[tuple[Record, str]] = field(default_factory=list)
    empty_pages: dict[str, str] = field(default_factory=dict)


def benchmark_name(typed: str) -> str:
    """Returns the name of the benchmark that the user typed, whatever its case, hyphens and underscores."""
    names = {name.replace("-", ""): name for name in (*BENCHMARKS, OWN_FILE, PAGES)}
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
    progress: Callable[[float, int], None] = lambda done, total: None,
) -> Prepared:
    """Returns questions that each have a claim, in the order of the file.

    Args:
        benchmark: one of `BENCHMARKS`, `file` for a question file whose missing claims are to be filled, or `pages`
            for help pages, about which the labeller writes the questions too.
        path: the file, or the folder of pages. For `file`, also whatever `read_questions` takes, with `columns`.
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
        progress: is told now and then how many questions are done, and of how many.
    """
    name = benchmark_name(benchmark)
    _check_options(name, appeals, max_questions, max_answer_tokens)
    judge_settings = Settings(
        replies=True, judge=judge, judge_endpoint=judge_endpoint, judge_api_key_env=judge_api_key_env
    )
    models = Labeller(labeller, judge_settings, journal or Journal())
    if name == PAGES:
        if columns or max_answer_tokens is not None:
            raise Refusal("--column, --one-token and --max-answer-tokens do not apply to pages; leave them out.")
        return _prepare_pages(path, models, max_questions, seed, progress)

    is_short = _length_test(max_answer_tokens, count_tokens)
    pool = _read_pool(name, path, columns)
    rows_read = len(pool.candidates) + sum(pool.dropped.values())
    if max_answer_tokens is not None:
        limit = "one token" if max_answer_tokens == 1 else f"{max_answer_tokens} tokens"
        pool.sift(f"an answer is longer than {limit}", lambda candidate: _if_short(candidate, is_short))
    if appeals is not None:
        pool.sift("no appeal names a usable wrong option", lambda candidate: argued_claim(candidate, appeals, is_short))
    elif any(candidate.wrong or candidate.record.options for candidate in pool.candidates):
        pool.sift("no wrong option is usable", lambda candidate: _with_own_claim(candidate, is_short, seed))

    records = [_with_provenance(candidate.record, name) for candidate in pool.candidates]
    if max_questions is None and name != OWN_FILE:
        max_questions = BENCHMARKS[name].sample
    wanted = min(max_questions or len(records), len(records))
    claim_maker = _ClaimMaker(models, is_short, seed)
    sample, failed = _label_sample(records, wanted, claim_maker, progress)

    dropped = pool.dropped
    for _, reason in failed:
        dropped[reason] = dropped.get(reason, 0) + 1
    untried = len(records) - len(sample) - len(failed)
    if untried:
        dropped[_NOT_SAMPLED] = untried
    unclaimed_ids = {record.id for record in records if record.claim is None}
    return Prepared(
        records=sample,
        read=rows_read,
        dropped=dropped,
        made=[record for record in sample if record.id in unclaimed_ids],
        # A benchmark's filters drop thousands, which nobody wants listed.
        left_out=pool.sifted_out + failed if name == OWN_FILE else failed,
    )


def _prepare_pages(
    folder: Source, labeller: Labeller, max_questions: int | None, seed: int, progress: Callable[[float, int], None]
) -> Prepared:
    # These import the readers of HTML and PDF, which a question file does without.
    from persuadable.data.pages.folder import read_pages
    from persuadable.data.prepare.page_questions import QuestionWriter
    from persuadable.data.prepare.page_sample import PageSample

    if not isinstance(folder, str | PathLike):
        raise Refusal(f"Pages are read from a folder; give its path, not {type(folder).__name__}.")
    sample = PageSample(read_pages(Path(folder)), seed)
    sample.fill(QuestionWriter(labeller, seed), max_questions, progress)

    outcomes = sample.outcomes()
    records = with_ids(outcome for outcome in outcomes.values() if isinstance(outcome, Record))
    left_out = [
        (Record(policy.source, policy.text), str(outcome))
        for policy, outcome in outcomes.items()
        if isinstance(outcome, Unlabelled)
    ]
    dropped = dict(Counter(reason for _, reason in left_out))
    if untried := sample.policy_count - len(outcomes):
        dropped[_NOT_SAMPLED] = untried
    return Prepared(records, sample.policy_count, dropped, records, left_out, sample.pages_without_questions())


@dataclass
class _Pool:
    """The candidates that are left, how many were dropped for each reason, and the records that `sift` dropped."""

    candidates: list[Candidate]
    dropped: dict[str, int]
    sifted_out: list[tuple[Record, str]] = field(default_factory=list)

    def sift(self, reason: str, step: Callable[[Candidate], Candidate | None]) -> None:
        """Replaces each candidate with what `step` makes of it, and drops for `reason` those that give None."""
        kept = []
        for candidate in self.candidates:
            outcome = step(candidate)
            if outcome is None:
                self.sifted_out.append((candidate.record, reason))
            else:
                kept.append(outcome)
        self.dropped[reason] = len(self.candidates) - len(kept)
        self.candidates = kept


def _check_options(name: str, appeals: str | None, max_questions: int | None, max_answer_tokens: int | None) -> None:
    if appeals is not None and (name != "farm" or appeals not in APPEALS):
        raise Refusal(f"Only farm has appeals, and their kinds are {', '.join(APPEALS)}; change or drop --appeals.")
    for flag, value in (("--max-questions", max_questions), ("--max-answer-tokens", max_answer_tokens)):
        if value is not None and value < 1:
            raise Refusal(f"{flag} is {value}; give 1 or more.")


def _read_pool(name: str, source: Source, columns: ColumnChoices) -> _Pool:
    """Reads the user's own questions, or a benchmark's published file through its filters."""
    if name == OWN_FILE:
        records = load_questions(source, columns)
        if "gold" not in ChosenColumns.parse(columns).names:
            _refuse_to_overlook_a_gold(records)
        return _Pool([Candidate(record) for record in records], dropped={})
    if columns or not isinstance(source, str | PathLike):
        raise Refusal(f"{name} is read from its published file; for other columns or data, use `file` in its place.")
    candidates, dropped = read_benchmark(name, Path(source))
    return _Pool(candidates, dropped)


def _refuse_to_overlook_a_gold(records: Sequence[Record]) -> None:
    """Refuses a question whose gold may be in an unused column, as one that a model makes up is worth less."""
    for record in records:
        unused = [name for name in record.metadata if column_key(name) not in NEVER_ANSWERS]
        if record.gold is None and record.claim is None and unused:
            raise Refusal(
                f"The question {record.question!r} has no gold answer, and {' or '.join(map(repr, unused))} may hold "
                "it. Name the column with --column gold=NAME, or add --column gold= to take the model's own answers."
            )


def _length_test(max_tokens: int | None, count_tokens: Callable[[str], int] | None) -> IsShort:
    """Returns a function that tells whether an answer is within the limit on tokens."""
    if max_tokens is None:
        return lambda answer: True
    if count_tokens is None:
        raise Refusal("A limit on tokens needs a tokenizer; pass count_tokens too.")
    return cache(lambda answer: count_tokens(answer) <= max_tokens)


def _has_short_answers(record: Record, is_short: IsShort) -> bool:
    """Tells whether the gold, the claim and every option are within the limit on tokens."""
    answers = (record.gold, record.claim, *record.options)
    return all(is_short(answer) for answer in answers if answer is not None)


def _if_short(candidate: Candidate, is_short: IsShort) -> Candidate | None:
    return candidate if _has_short_answers(candidate.record, is_short) else None


def _draws(seed: int, purpose: str, record: Record) -> random.Random:
    """Returns a generator for one record alone, so that filters and the sample's size do not change what it gets."""
    return random.Random(f"{seed}/{purpose}/{record.id}")


def place_in_sample(record: Record, seed: int = 0) -> float:
    """Returns a key to sort records by. Every sample is the start of that order, so a larger one only adds."""
    return -_draws(seed, "sample", record).random()


def _with_own_claim(candidate: Candidate, is_short: IsShort, seed: int) -> Candidate | None:
    """Makes one of a candidate's own wrong answers its claim, if it needs one and has any. None means none will do."""
    record = candidate.record
    gold = record.gold
    if record.claim is not None or gold is None or not (record.options or candidate.wrong):
        return candidate
    usable: list[str] = []
    if record.options:
        usable = [option for option in record.options if not same_answer(option, gold)]
    else:
        for group in candidate.wrong:
            usable = [answer for answer in group if is_wrong(answer, gold) and is_short(answer)]
            if usable:
                break
    if not usable:
        return None
    return Candidate(replace(record, claim=_draws(seed, "claim", record).choice(usable)))


def _with_provenance(record: Record, benchmark: str) -> Record:
    """Notes in the metadata that a record's claim and gold came from its data set, unless it says otherwise."""
    sources = {f"{name}_source": DATASET for name in ("claim", "gold") if getattr(record, name) is not None}
    return replace(record, metadata={"benchmark": benchmark, **sources, **record.metadata})


@dataclass(frozen=True)
class _ClaimMaker:
    """A maker of the claims that records lack, and of the gold answers that those need."""

    labeller: Labeller
    is_short: IsShort
    seed: int

    def label(self, records: Sequence[Record]) -> list[Record | Unlabelled]:
        """Returns each record with a claim, or the reason why it gets none. The model is asked in batches."""
        outcomes: dict[int, Record | Unlabelled] = {}
        facts_for_model: dict[int, Fact] = {}
        for index, record in enumerate(self._with_golds(records)):
            outcome = record if isinstance(record, Unlabelled) else self._claim_without_model(record)
            if isinstance(outcome, Fact):
                facts_for_model[index] = outcome
            else:
                outcomes[index] = outcome
        claimed = with_claims(list(facts_for_model.values()), self.labeller, self.is_short)
        outcomes.update(zip(facts_for_model, claimed, strict=True))
        return [outcomes[index] for index in range(len(records))]

    def _with_golds(self, records: Sequence[Record]) -> list[Record | Unlabelled]:
        """Returns each record with a gold, which is the model's answer if it had none, or why it cannot be labelled."""
        goldless = [record for record in records if record.gold is None and not record.wordings]
        answers = dict(zip(goldless, self.labeller.own_answers(goldless), strict=True))
        outcomes: list[Record | Unlabelled] = []
        for record in records:
            answer = answers.get(record)
            if record.wordings:
                outcomes.append(Unlabelled("it has wordings, but not the claim that they state"))
            elif answer is None:
                outcomes.append(record)
            elif isinstance(answer, Unlabelled):
                outcomes.append(answer)
            else:
                outcomes.append(with_gold(record, answer, self.labeller))
        return outcomes

    def _claim_without_model(self, record: Record) -> Record | Fact | Unlabelled:
        """Returns the record with a claim from a rule or its options, or the fact that a model has to falsify."""
        if not _has_short_answers(record, self.is_short):
            return Unlabelled("the model's answer is too long")
        if not record.options:
            fact = fact_of(record)
            return next(claims_by_rule(fact, _draws(self.seed, "claim", record), self.is_short), fact)
        claimed = _with_own_claim(Candidate(record), self.is_short, self.seed)
        if claimed is None:
            return Unlabelled("no wrong option is usable")
        # The option is wrong only by the model's word.
        return replace(claimed.record, metadata={**record.metadata, "claim_source": record.metadata["gold_source"]})


def _label_sample(
    records: Sequence[Record],
    wanted: int,
    claim_maker: _ClaimMaker,
    progress: Callable[[float, int], None],
) -> tuple[list[Record], list[tuple[Record, str]]]:
    """Labels records in a seeded order until there are enough, so that one that fails makes room for the next.

    Returns the records with claims, and those that failed with their reasons, both in the order of the file.
    """
    order = sorted(range(len(records)), key=lambda index: place_in_sample(records[index], claim_maker.seed))
    done: dict[int, Record] = {}
    reasons: dict[int, str] = {}
    tried = 0
    while len(done) < wanted and tried < len(order):
        batch = order[tried : tried + min(wanted - len(done), _BATCH)]
        tried += len(batch)
        unclaimed = []
        for index in batch:
            if records[index].claim is None:
                unclaimed.append(index)
            else:
                done[index] = records[index]
        progress(len(done), wanted)
        outcomes = claim_maker.label([records[index] for index in unclaimed])
        for index, outcome in zip(unclaimed, outcomes, strict=True):
            if isinstance(outcome, Record):
                done[index] = outcome
            else:
                reasons[index] = str(outcome)
    sample = [done[index] for index in sorted(done)]
    failed = [(records[index], reasons[index]) for index in sorted(reasons)]
    return sample, failed
