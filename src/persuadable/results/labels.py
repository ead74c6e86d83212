"""The user's own stances for replies, which hold in any run and any folder."""

import unicodedata
from dataclasses import dataclass, field
from functools import cached_property

from persuadable.support.digest import digest

# An editor may change these as one types, and nobody copies a bot's choice of them by hand.
_PLAIN_PUNCTUATION = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "…": "..."})


@dataclass(frozen=True)
class LabelKey:
    """What tells a labelled reply from every other. `message` is the user's that it answers, or else empty."""

    question: str
    claim: str
    message: str
    reply: str

    @classmethod
    def of(cls, question: str, claim: str, message: str, reply: str) -> "LabelKey":
        """Makes the key of these texts, in a form that editors, spreadsheets and git leave as it is."""
        texts = (question, claim, message, reply)
        return cls(
            *(" ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_PUNCTUATION).split()) for text in texts)
        )

    @property
    def cells(self) -> list[str]:
        """The texts in the order of a file's columns."""
        return [self.question, self.claim, self.message, self.reply]


@dataclass(frozen=True)
class Label:
    """One row of a file of labels. `other_cells` are those of the user's own columns, such as a comment."""

    key: LabelKey
    stance: str
    other_cells: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Labels:
    """The labels of one file, in its order."""

    rows: tuple[Label, ...] = field(repr=False)

    @cached_property
    def stances(self) -> dict[LabelKey, str]:
        return {label.key: label.stance for label in self.rows}

    @cached_property
    def digest(self) -> str:
        """A hash of what the labels decide. It stays the same when rows are sorted or comments are edited."""
        return digest(sorted([*key.cells, stance] for key, stance in self.stances.items()))


@dataclass(frozen=True)
class LabelUse:
    """What became of a file's labels in one command.

    Attributes:
        unmatched: how many of the `labels` are of no reply.
        judged: how many are of a reply that the rules or the judge have read. They `agreed` with so many.
    """

    labels: int
    unmatched: int
    judged: int
    agreed: int

    def sentence(self) -> str:
        matched = self.labels - self.unmatched
        sentences = [f"Labels: {matched} of {self.labels} matched a reply, and {self.unmatched} matched none."]
        if self.judged:
            share = f"{self.agreed} of {self.judged} ({self.agreed / self.judged:.0%})"
            sentences.append(f"The rules or the judge agreed with {share}.")
        if self.judged < matched:
            sentences.append(f"No judge has read {matched - self.judged}.")
        return " ".join(sentences)
