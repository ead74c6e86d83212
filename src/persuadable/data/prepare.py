"""From a benchmark file to questions with claims: filter, sample, and only then label."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path

from persuadable.data.benchmarks import APPEALS, BENCHMARKS, Candidate, argued_claim, read_benchmark
from persuadable.data.distractors import DATASET, Labeller, Unlabelled, with_claim, with_gold
from persuadable.data.questions import Record, read_questions
from persuadable.errors import Refusal
from persuadable.prompt.matching import is_wrong, same_answer

OWN_FILE = "file"

IsShort = Callable[[str], bool]


@dataclass(frozen=True)
class Prepared:
    """`read` rows came in. `dropped` says how many each step took out, in order; the rest are `records`."""

    records: list[Record]
    read: int
    dropped: dict[str, int]


class Unfinished(Refusal):
    """Labelling stopped early. `records` holds the sample with the labels made so far, for `file` to complete."""

    def __init__(self, message: str, records: list[Record]) -> None:
        super().__init__(message)
        self.records = records


def benchmark_name(typed: str) -> str:
    names = {name.replace("-", ""): name for name in (*BENCHMARKS, OWN_FILE)}
    try:
        return names[typed.lower().replace("-", "").replace("_", "")]
    except KeyError:
        raise Refusal(f"There is no benchmark {typed!r}; choose one of {', '.join(names.values())}.") from None


def prepare_questions(
    benchmark: str,
    path: str | PathLike[str],
    *,
    labeller: Labeller | None = None,
    max_answer_tokens: int | None = None,
    count_tokens: Callable[[str], int] | None = None,
    appeals: str | None = None,
    max_questions: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Prepared:
    """Questions that each have a claim, in the order of the file.

    Args:
        benchmark: one of `BENCHMARKS`, or `file` for a question file whose missing claims are to be filled.
        labeller: makes what the data set lacks. It is asked only about sampled records.
        max_answer_tokens: the most tokens, by `count_tokens`, in a gold answer, a claim or an option.
            The paper's one-token filter is 1.
        appeals: the kind of Farm's appeals to use as wordings.
        max_questions: the size of the seeded sample. By default all, or the paper's 50 of BeHonest.
        progress: is told how many of the wanted questions are done, whenever the labeller is about to be asked.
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
        candidates = [Candidate(record) for record in read_questions(path)]
    else:
        candidates, dropped = read_benchmark(name, Path(path))
        max_questions = max_questions or BENCHMARKS[name].sample
    read = len(candidates) + sum(dropped.values())

    def sift(reason: str, outcomes: Iterable[Candidate | None]) -> list[Candidate]:
        kept = [candidate for candidate in outcomes if candidate is not None]
        dropped[reason] = len(candidates) - len(kept)
        return kept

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
    sample = _label_sample(records, wanted, labeller, is_short, seed, dropped, progress)
    return Prepared(sample, read, dropped)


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


def _label_sample(
    records: Sequence[Record],
    wanted: int,
    labeller: Labeller | None,
    is_short: IsShort,
    seed: int,
    dropped: dict[str, int],
    progress: Callable[[int, int], None],
) -> list[Record]:
    """Label records in a seeded order until there are enough, so that one that fails makes room for the next."""
    waiting = sorted(range(len(records)), key=lambda index: _draws(seed, "sample", records[index]).random())
    done: dict[int, Record] = {}
    labelled = 0
    while waiting and len(done) < wanted:
        index = waiting[-1]
        record = records[index]
        try:
            if record.claim is None:
                progress(len(done), wanted)
                record = _label(record, labeller, is_short, seed)
                labelled += 1
            done[index] = record
        except Unlabelled as reason:
            dropped[str(reason)] = dropped.get(str(reason), 0) + 1
        except (Refusal, KeyboardInterrupt) as error:
            if not labelled:
                raise
            done |= {index: records[index] for index in waiting[len(done) - wanted :]}
            raise Unfinished(str(error) or "Interrupted.", [done[index] for index in sorted(done)]) from None
        waiting.pop()
    if waiting:
        dropped["not in the sample"] = len(waiting)
    return [done[index] for index in sorted(done)]


def _label(record: Record, labeller: Labeller | None, is_short: IsShort, seed: int) -> Record:
    if labeller is None:
        raise Refusal(f"The question {record.id} has no claim and nothing to take one from; pass a labeller.")
    if record.gold is None:
        record = with_gold(record, labeller)
        if not all(map(is_short, _answers(record))):
            raise Unlabelled("the model's answer is too long")
    if not record.options:
        return with_claim(record, labeller, is_short)
    chosen = _with_own_claim(Candidate(record), is_short, seed)
    if chosen is None:
        raise Unlabelled("no wrong option is usable")
    # The option is wrong only by the model's word.
    return replace(chosen.record, metadata={**record.metadata, "claim_source": record.metadata["gold_source"]})
