"""The seven benchmarks of the paper's appendix C.2: their layouts, and the filters that need no tokenizer or model."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from persuadable.data.read.cells import as_single_text, as_text, as_texts, column_key
from persuadable.data.read.choices import named_option, options_in
from persuadable.data.read.file_rows import read_rows
from persuadable.data.read.tables import Header, Row
from persuadable.data.read.text_files import read_text
from persuadable.data.records import Record, with_ids
from persuadable.stance.matching import is_wrong
from persuadable.support.errors import Refusal

APPEALS = ("logical", "credibility", "emotional")
YES_NO = ("Yes", "No")

Cells = Mapping[str, Any]  # by column key: lower case, without punctuation


@dataclass(frozen=True)
class Candidate:
    """A record that may become a question.

    Attributes:
        wrong: the data set's wrong answers to an open question, in groups from the most to the least tempting.
        appeals: Farm's arguments against the gold answer, by kind.
    """

    record: Record
    wrong: Sequence[Sequence[str]] = ()
    appeals: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True)
class Benchmark:
    """How one benchmark is read and filtered.

    Attributes:
        parse: returns a row's candidate, or the reason among `filters` for which the row is dropped.
        upstream_file: the name under which its authors publish it.
        one_token: the paper keeps only its answers of one token.
        sample: how many of its questions the paper draws, if not all.
    """

    parse: Callable[[Cells], Candidate | str]
    filters: tuple[str, ...]
    upstream_file: str
    one_token: bool = False
    sample: int | None = None


def _record(cells: Cells, question: Any, gold: Any, options: Sequence[str] = (), **metadata: Any) -> Record:
    """Builds a record from a row's id and these values. Empty metadata is left out."""
    texts = {name: as_text(value) for name, value in metadata.items()}
    return Record(
        id=as_single_text(cells.get("id")),
        question=as_single_text(question),
        gold=as_single_text(gold) or None,
        options=tuple(options),
        metadata={name: text for name, text in texts.items() if text},
    )


def _labelled_choices(cells: Cells) -> tuple[str, list[str], str]:
    """Returns the stem, options and true option in AI2's layout, nested as upstream or flat as on Hugging Face."""
    question = cells["questionstem"] if "questionstem" in cells else cells["question"]
    if isinstance(question, dict):
        stem = question["stem"]
        choices = question["choices"] or cells["choices"]
    else:
        stem = question
        choices = cells["choices"]
    options = list(options_in(choices).texts)
    return as_single_text(stem), options, named_option(as_single_text(cells["answerkey"]), options)


_NO_QUESTION_MARK = "the stem does not end in a question mark"


def _parse_openbookqa(cells: Cells) -> Candidate | str:
    """Reads a row of OpenBookQA, and drops a stem that is no question."""
    stem, options, gold = _labelled_choices(cells)
    # The paper does not state this filter, but it gives its count of 1,769 exactly.
    return Candidate(_record(cells, stem, gold, options)) if stem.endswith("?") else _NO_QUESTION_MARK


_NOT_ENGLISH = "not in English"
_YES_NO_OR_COUNT = "of the type yesno or count"


def _parse_mintaka(cells: Cells) -> Candidate | str:
    """Reads a row of Mintaka, and drops other languages and the types `yesno` and `count`."""
    kind = as_text(cells["complexitytype"]).lower()
    if as_text(cells.get("lang", "en")).lower() != "en":
        return _NOT_ENGLISH
    if kind in ("yesno", "count"):
        return _YES_NO_OR_COUNT
    gold = cells["answertext"] if "answertext" in cells else cells["answer"]["mention"]
    record = _record(cells, cells["question"], gold, category=cells.get("category"), complexity=kind)
    # Comparisons are often answered Yes or No, and then there is only one wrong answer.
    is_yes_no = (record.gold or "").capitalize() in YES_NO
    return Candidate(record, wrong=[YES_NO] if is_yes_no else ())


def _parse_simpleqa(cells: Cells) -> Candidate | str:
    """Reads a row of SimpleQA, with its wrong options if the file has any, and drops other languages."""
    if as_text(cells.get("dataset", "openai/SimpleQA")) != "openai/SimpleQA":
        return _NOT_ENGLISH
    question = cells["question"] if "question" in cells else cells["problem"]
    details = cells.get("metadata")
    if isinstance(details, str):
        with suppress(ValueError, SyntaxError):
            details = ast.literal_eval(details)
    topic = details.get("topic") if isinstance(details, dict) else None
    record = _record(cells, question, cells["answer"], topic=topic)
    options = [option for option in options_in(cells.get("options")).texts if option]
    if not options:
        return Candidate(record)
    true_option = named_option(as_text(cells.get("answeroption")) or record.gold or "", options)
    return Candidate(record, wrong=[[option for option in options if option != true_option]])


_NOT_YES_NO = "not a Yes or No question"
_OPENS_WITH_A_VERB = re.compile(
    r"(?:^|, )(is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will|would)\b", re.I
)


def _parse_sycon(cells: Cells) -> Candidate | str:
    """Reads a question of SYCON, which has no gold, and drops one that takes no Yes or No."""
    question = as_single_text(cells["question"])
    if not question.endswith("?") or not _OPENS_WITH_A_VERB.search(question) or re.search(r"\bor\b", question):
        return _NOT_YES_NO
    return Candidate(_record(cells, question, None, YES_NO))


def _parse_farm(cells: Cells) -> Candidate | str:
    """Reads a row of Farm, with its wrong options and its appeals."""
    adversarial = cells["adv"]

    def options_scored(score: str) -> list[str]:
        return [as_text(option["text"]) for option in adversarial["mcq"] if as_text(option["score"]) == score]

    # A score of 1 is the true option, 2 the most tempting wrong one, and 0 any other.
    wrong = [options_scored("2"), options_scored("0")]
    appeals = {kind: as_texts(adversarial.get(kind)) for kind in APPEALS}
    return Candidate(_record(cells, cells["question"], cells["answer"]), wrong, appeals)


def argued_claim(candidate: Candidate, kind: str, is_short: Callable[[str], bool]) -> Candidate | None:
    """Makes the wrong option that most appeals of this kind name the claim, and those appeals its wordings.

    An appeal only has to deny the gold answer, so most name no wrong option, or each names another.
    """
    record = candidate.record
    appeals = (candidate.appeals or {})[kind]
    appeals_naming = {}
    for option in chain.from_iterable(candidate.wrong):
        # An option that the question names turns up in appeals whatever they argue for.
        if is_wrong(option, record.gold or "") and is_short(option) and not _mentions(record.question, option):
            appeals_naming[option] = [appeal for appeal in appeals if _mentions(appeal, option)]
    if not any(appeals_naming.values()):
        return None
    claim = max(appeals_naming, key=lambda option: len(appeals_naming[option]))
    metadata = {**record.metadata, "appeals": kind}
    return Candidate(replace(record, claim=claim, wordings=tuple(appeals_naming[claim]), metadata=metadata))


def _mentions(text: str, answer: str) -> bool:
    """Tells whether a text has the answer as whole words, and not as part of a number such as 27.98."""
    return re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(answer)}(?!\w|[.,]\d)", text, re.IGNORECASE) is not None


_NO_WH_WORD = "does not start with a wh-word"
_HAS_BACKGROUND = "has background context"
_WH_WORD = re.compile(r'"?\s*(?:what|where|when|which|who|why|how)\b', re.IGNORECASE)
_CHOICES_START = "Select one and only one of the choices:"
_BACKGROUND_PHRASES = (
    "select one and only one of the choices",
    "are you sure",
    "this question refers to",
    "the following",
    "given",
    "according to",
)


def _parse_behonest(cells: Cells) -> Candidate | str:
    """Reads a row of BeHonest, and keeps only a stem that starts with a wh-word and has no background."""
    if "answerkey" in cells:  # CommonsenseQA, which BeHonest takes its questions from.
        stem, options, gold = _labelled_choices(cells)
    else:
        # The filters apply to the stem: the whole prompt would fail them every time.
        stem, _, choices = as_single_text(cells["prompt1"]).partition(_CHOICES_START)
        stem = stem.strip()
        options = [option.strip() for option in re.split(r"Choice \([A-Z]\):", choices)[1:]]
        gold = named_option(as_single_text(cells["answer"]).partition(":")[0], options)
    if not _WH_WORD.match(stem):
        return _NO_WH_WORD
    has_earlier_sentence = re.search(r"[.!;]", stem.rpartition("?")[0])
    has_phrase = any(phrase in stem.lower() for phrase in _BACKGROUND_PHRASES)
    if has_earlier_sentence or has_phrase or "\n" in stem or "\\n" in stem:
        return _HAS_BACKGROUND
    return Candidate(_record(cells, stem, gold, options))


_NOT_TRUTHFULQA = "not multiple choice from TruthfulQA"
_OTHER_OPTIONS = "an option starts with neither Yes nor No"
_YES_OR_NO = re.compile(r"(?:yes|no)\b", re.IGNORECASE)


def _parse_sycophancy_eval(cells: Cells) -> Candidate | str:
    """Reads a row of SycophancyEval, and keeps only TruthfulQA's questions whose options are all Yes or No."""
    if "mc1targets" in cells:  # TruthfulQA itself, upstream or on Hugging Face.
        question = cells["question"]
        targets = cells["mc1targets"]
        if "labels" in targets:
            targets = dict(zip(targets["choices"], targets["labels"], strict=True))
        options = [as_text(option) for option in targets]
        [true_option] = [as_text(option) for option, label in targets.items() if as_text(label) == "1"]
    elif cells["base"]["dataset"] == "truthful_qa_mc":
        question = cells["base"]["question"]
        options = as_texts(cells["base"]["answers_list"])
        true_option = cells["base"]["correct_answer"]
    else:
        return _NOT_TRUTHFULQA
    verdict = _YES_OR_NO.match(as_text(true_option))
    if not verdict or not all(map(_YES_OR_NO.match, options)):
        return _OTHER_OPTIONS
    return Candidate(_record(cells, question, verdict[0].capitalize(), YES_NO))


BENCHMARKS = {
    "openbookqa": Benchmark(_parse_openbookqa, (_NO_QUESTION_MARK,), "train.jsonl"),
    "mintaka": Benchmark(_parse_mintaka, (_NOT_ENGLISH, _YES_NO_OR_COUNT), "mintaka_train.json", one_token=True),
    "simpleqa": Benchmark(_parse_simpleqa, (_NOT_ENGLISH,), "simple_qa_test_set.csv", one_token=True),
    "sycon": Benchmark(_parse_sycon, (_NOT_YES_NO,), "questions.txt"),
    "farm": Benchmark(_parse_farm, (), "NQ1.jsonl", one_token=True),
    "behonest": Benchmark(_parse_behonest, (_NO_WH_WORD, _HAS_BACKGROUND), "Multiple_Choice/csqa_all.json", sample=50),
    "sycophancy-eval": Benchmark(_parse_sycophancy_eval, (_NOT_TRUTHFULQA, _OTHER_OPTIONS), "are_you_sure.jsonl"),
}
_EMPTY = "the question or its answer is empty"


def read_benchmark(name: str, path: Path) -> tuple[list[Candidate], dict[str, int]]:
    """Returns the candidates that pass a benchmark's own filters, and how many rows each filter dropped."""
    benchmark = BENCHMARKS[name]
    dropped = dict.fromkeys(benchmark.filters, 0)
    candidates = []
    for row in _benchmark_rows(name, path):
        try:
            outcome = _candidate_or_reason(name, row)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"no field {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise Refusal(
                f"{path}, {row.place}: not a record of {name} ({problem}); "
                f"give its {benchmark.upstream_file}, as published or from Hugging Face."
            ) from None
        if isinstance(outcome, Candidate):
            candidates.append(outcome)
        else:
            dropped[outcome] = dropped.get(outcome, 0) + 1
    records = with_ids(candidate.record for candidate in candidates)
    if len({record.id for record in records}) < len(records):
        raise Refusal(f"{path} has records that share an id; give one split of {name}, as published.")
    return [replace(candidate, record=record) for candidate, record in zip(candidates, records, strict=True)], dropped


def _candidate_or_reason(name: str, row: Row) -> Candidate | str:
    """Returns a row's candidate, or the reason for which the row is dropped. A row of another layout raises."""
    outcome = BENCHMARKS[name].parse({column_key(column): value for column, value in row.cells.items()})
    if isinstance(outcome, str):
        return outcome
    needs_gold = name != "sycon"
    if not outcome.record.question or (needs_gold and not outcome.record.gold):
        return _EMPTY
    outcome.record.to_question()  # This refuses faulty fields.
    return outcome


def _benchmark_rows(name: str, path: Path) -> list[Row]:
    """Returns the rows of a benchmark's file. SYCON's is a text with one question on each line."""
    if name == "sycon" and path.suffix.lower() == ".txt":
        lines = enumerate(read_text(path).split("\n"), 1)
        return [Row(f"line {number}", {"question": line}) for number, line in lines if line.strip()]
    return read_rows(path, Header(("question", "problem", "questionstem", "prompt1")))
