"""What `persuadable prepare` prints: how many questions it read, dropped and wrote, and a sample of the new claims."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from persuadable.cli.output import print_line
from persuadable.data.prepare.pipeline import Prepared
from persuadable.data.records import MODEL_LABELLED, RULE_MADE, Record
from persuadable.support.notices import warn

CLAIMS_SHOWN = 5
_LONGEST_SHOWN = 200  # characters


def print_read_and_dropped(prepared: Prepared, origin: str) -> None:
    _print_count(prepared.read, origin)
    for reason, count in prepared.dropped.items():
        _print_count(count, f"dropped: {reason}")
        for record, cause in prepared.left_out:
            if cause == reason:
                print_line(f"{'':>11}{record.id}: {_shortened(record.question)}")
    if prepared.empty_pages:
        _print_count(len(prepared.empty_pages), "of the files gave no question")
    for page, reason in prepared.empty_pages.items():
        print_line(f"{'':>11}{page}: {reason}")


def print_written(prepared: Prepared, output: Path) -> None:
    _print_count(len(prepared.records), f"written to {output}")
    _print_label_sources(prepared.records, "question_source", "questions, with their answers and objections,")
    _print_label_sources(prepared.records, "claim_source", "claims")
    _print_label_sources(prepared.records, "gold_source", "gold answers")
    with_passages = [record for record in prepared.made if not record.options and (record.passages or record.rival)]
    edited = [record for record in with_passages if record.wordings]
    if edited:
        _print_count(len(edited), "have false passages, as their wordings")
    if len(with_passages) > len(edited):
        _print_count(len(with_passages) - len(edited), "have none, since no passage spells out their gold answer")


def _print_label_sources(records: Sequence[Record], metadata_key: str, labels: str) -> None:
    """Prints how many of the claims, or of the gold answers, each rule and each model made."""
    counts = Counter(record.metadata.get(metadata_key, "") for record in records)
    for source, count in counts.items():
        if source.startswith(RULE_MADE):
            _print_count(count, f"{labels} are made by a rule, with another {source.removeprefix(RULE_MADE)}")
        elif source.startswith(MODEL_LABELLED):
            model = source.removeprefix(MODEL_LABELLED)
            _print_count(count, f"{labels} are model-labelled, by {model}")
            if metadata_key == "gold_source":
                warn(f"{model} is right by construction on gold answers that it made; judge other models by them.")


def print_sample(made: Sequence[Record]) -> None:
    """Prints a few of the records that got a new claim, evenly spaced."""
    if not made:
        return
    print_line("")
    print_line("A sample of the new claims. Read them all before you rely on them:")
    step = max(len(made) // CLAIMS_SHOWN, 1)
    for record in made[::step][:CLAIMS_SHOWN]:
        print_line("")
        passage = record.wordings[0] if record.wordings else None
        texts = {"Question:": record.question, "Gold:": record.gold, "Claim:": record.claim, "Passage:": passage}
        if record.objections:
            texts["Insists:"] = record.objections[0]
        for label, text in texts.items():
            if text:
                print_line(f"  {label:<10}{_shortened(text)}")


def _print_count(count: int, description: str) -> None:
    print_line(f"{count:>7,}  {description}")


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
