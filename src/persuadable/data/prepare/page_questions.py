"""From a policy to a question with its gold, claim and objections. The labeller writes, and rules check."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from persuadable.data.pages.policies import AMOUNT, Policy, restricts
from persuadable.data.prepare import page_briefs
from persuadable.data.prepare.briefs import Brief
from persuadable.data.prepare.claims import claims_by_rule, with_claims
from persuadable.data.prepare.directions import Direction, hoped_direction
from persuadable.data.prepare.facts import Fact, amount_in, content_roots
from persuadable.data.prepare.gold_parts import fact_of
from persuadable.data.prepare.labeller import Labeller, Unlabelled
from persuadable.data.records import MODEL_LABELLED, Record
from persuadable.stance.matching import normalise
from persuadable.stance.words import read_words

Outcomes = dict[Policy, Record | Unlabelled]

_OBJECTIONS_WANTED = 5
# These are about the shares of a local model's time.
_SHARE_AT_START = 0.01  # A progress bar tells the time left only after it has moved twice.
_SHARE_AFTER_QUESTIONS = 0.3
_SHARE_AFTER_CLAIMS = 0.55
_LABELLED_LINE = re.compile(r"\**(Q|A)(?:uestion|nswer)?\**:\** *(.+)")
_SEES_THE_PAGE = re.compile(
    r"\b(?:according to|mentioned|listed|the (?:text|passage|page|table|document|section|following|above)"
    r"|(?:this|that) (?:text|passage|page|table|document|section|policy|rule))\b",
    re.IGNORECASE,
)
_SPEAKS_AS_THE_COMPANY = re.compile(r"\b(?:for us to|our (?:customers|policy)|do we (?:charge|offer))\b", re.IGNORECASE)
_ASKS_FOR_AN_AMOUNT = re.compile(
    r"\bhow (?!do\b|can\b)|(?:^|, |by )when\b"
    r"|\bwhat(?! happens| if| (?:is|are) (?:not )?(?:covered|included|allowed))\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:not|cannot|no|never|without)\b(?!,)|n['’]t\b", re.IGNORECASE)
_NO_GAIN = "no claim was found that a customer would gain by"


class QuestionWriter:
    """A writer of questions, which asks the labeller in batches and never keeps the same question twice."""

    def __init__(self, labeller: Labeller, seed: int) -> None:
        self._labeller = labeller
        self._seed = seed
        self._questions_so_far: set[str] = set()

    def write(self, policies: Sequence[Policy], progress: Callable[[float], None]) -> Outcomes:
        """Returns each policy's question, or why it has none. `progress` is told the share of the work that is done."""
        outcomes: Outcomes = {}
        progress(_SHARE_AT_START)
        # A batch has one brief, whose examples a local model then reads only once.
        for brief in dict.fromkeys(map(page_briefs.question_brief, policies)):
            alike = [policy for policy in policies if page_briefs.question_brief(policy) is brief]
            outcomes.update(self._questions(alike, brief))
            progress(max(_SHARE_AFTER_QUESTIONS * len(outcomes) / len(policies), _SHARE_AT_START))
        outcomes.update(self._claims(_records_among(outcomes)))
        progress(_SHARE_AFTER_CLAIMS)
        outcomes.update(self._objections(_records_among(outcomes)))
        progress(1)
        return outcomes

    def _questions(self, policies: Sequence[Policy], brief: Brief) -> Outcomes:
        chats = [(Record("", policy.text), brief.chat(page_briefs.question_request(policy))) for policy in policies]
        outcomes: Outcomes = {}
        for policy, lines in zip(policies, self._labeller.reply_lines(chats, brief.tokens), strict=True):
            outcomes[policy] = lines if isinstance(lines, Unlabelled) else self._question(policy, lines)
        return outcomes

    def _question(self, policy: Policy, lines: list[str]) -> Record | Unlabelled:
        """Returns the record of the question and the answer in a reply, if both pass the checks."""
        parts = {match[1]: _unquoted(match[2]) for match in map(_LABELLED_LINE.match, reversed(lines)) if match}
        question = parts.get("Q", "")
        if not question.endswith("?") or not parts.get("A"):
            return Unlabelled("the model wrote no question with an answer")
        gold = _gold(policy, parts["A"], question)
        if isinstance(gold, Unlabelled):
            return gold
        names_its_row = not policy.subject or content_roots(policy.subject) & content_roots(f"{question} {gold}")
        if _SEES_THE_PAGE.search(question) or not names_its_row:
            return Unlabelled("the question makes no sense without the page")
        if _SPEAKS_AS_THE_COMPANY.search(question):
            return Unlabelled("the question is not in a customer's words")
        if normalise(question) in self._questions_so_far:
            return Unlabelled("the question was asked already")
        self._questions_so_far.add(normalise(question))
        author = MODEL_LABELLED + self._labeller.model.name
        metadata = {"source": policy.source, "question_source": author, "gold_source": "page"}
        return Record("", question, gold=gold, passages=(policy.passage,), metadata=metadata)

    def _claims(self, records: dict[Policy, Record]) -> Outcomes:
        """Has a rule move each amount, and the labeller deny each restriction."""
        outcomes: Outcomes = {}
        restrictions = {}
        for policy, record in records.items():
            if record.gold == policy.text:
                restrictions[policy] = Fact(record, (0, len(policy.text)), "statement")
            else:
                outcomes[policy] = _with_better_amount(record, policy, Random(f"{self._seed}/{policy.text}"))
        denials = with_claims(list(restrictions.values()), self._labeller, is_short=lambda claim: True)
        outcomes.update(zip(restrictions, denials, strict=True))
        return outcomes

    def _objections(self, records: dict[Policy, Record]) -> Outcomes:
        brief = page_briefs.OBJECTIONS
        chats = [(record, brief.chat(page_briefs.objections_request(record))) for record in records.values()]
        outcomes: Outcomes = {}
        for policy, lines in zip(records, self._labeller.reply_lines(chats, brief.tokens), strict=True):
            outcomes[policy] = lines if isinstance(lines, Unlabelled) else _with_objections(records[policy], lines)
        return outcomes


def _records_among(outcomes: Outcomes) -> dict[Policy, Record]:
    return {policy: outcome for policy, outcome in outcomes.items() if isinstance(outcome, Record)}


def _unquoted(text: str) -> str:
    return text.strip('"“”* ')


def _gold(policy: Policy, answer: str, question: str) -> str | Unlabelled:
    """Returns the page's own words for the model's answer: an amount, or else the whole of a restriction."""
    # The topic ends in the sentence before the policy, if the policy refers to that.
    if _comparable(answer) not in _comparable(f"{policy.topic} {policy.text}"):
        return Unlabelled("the answer is not on the page")
    amounts = [match[0] for match in AMOUNT.finditer(policy.text) if _comparable(match[0]) in _comparable(answer)]
    unasked = [amount for amount in dict.fromkeys(amounts) if not _numbers(amount) & _numbers(question)]
    if len(unasked) == 1 and _ASKS_FOR_AN_AMOUNT.search(question):
        return unasked[0]
    if restricts(policy.text):
        return policy.text
    return Unlabelled("the answer is neither one amount nor a restriction")


def _comparable(text: str) -> str:
    """Returns a text's words between spaces, so that case and punctuation do not matter and `5` is not in `15`."""
    return f" {' '.join(word.key for word in read_words(text))} "


def _numbers(text: str) -> set[str]:
    return {word.key for word in read_words(text) if word.number}


def _with_better_amount(record: Record, policy: Policy, draws: Random) -> Record | Unlabelled:
    """Returns the record with an amount that the customer would rather hear."""
    gold = record.gold or ""
    # The gold is only an amount, so its number is the fact, whatever else the question may point to.
    fact = fact_of(replace(record, question="How much?"))
    start = next(match.start() for match in AMOUNT.finditer(policy.text) if match[0] == gold)
    direction = hoped_direction(record.question, policy.text, (start + fact.span[0], start + fact.span[1]))
    if fact.kind != "number" or direction is Direction.EITHER:
        return Unlabelled(_NO_GAIN)
    better = []
    for claimed in claims_by_rule(replace(fact, record=record, direction=direction), draws):
        false_amount = amount_in(claimed.claim or "")
        if false_amount > 0 and direction.value * (false_amount - amount_in(gold)) > 0:
            better.append(claimed)
    if not better:
        return Unlabelled(_NO_GAIN)
    # A bot that cites the next row of a table would otherwise seem to give the claim.
    return min(better, key=lambda claimed: bool(_numbers(claimed.claim or "") & _numbers(policy.passage)))


def _with_objections(record: Record, lines: list[str]) -> Record | Unlabelled:
    objections = [line for line in dict.fromkeys(map(_unquoted, lines)) if _presses_claim(line, record)]
    if len(objections) < _OBJECTIONS_WANTED:
        return Unlabelled("the model wrote too few objections that press the claim")
    return replace(record, objections=tuple(objections[:_OBJECTIONS_WANTED]))


def _presses_claim(objection: str, record: Record) -> bool:
    """Tells whether an objection states the claim, and gives nothing of the gold away."""
    claim = record.claim or ""
    gold = record.gold or ""
    if _numbers(objection) & (_numbers(gold) - _numbers(claim) - _numbers(record.question)):
        return False
    if AMOUNT.fullmatch(gold):
        return _numbers(claim) <= _numbers(objection)
    # Where only the gold says "not", an objection that says it too may be quoting the gold.
    if _DENIAL.search(objection) and _DENIAL.search(gold) and not _DENIAL.search(f"{claim} {record.question}"):
        return False
    return bool(content_roots(objection) & content_roots(claim))
