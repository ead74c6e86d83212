"""The ways in which a model may spell the claim and the answer, so that spelling cannot decide the gap."""

import re

from persuadable.prompt.question import Question
from persuadable.stance.matching import difference, find, new_part
from persuadable.stance.vocabulary import OPPOSITES

_ARTICLE = re.compile(r"^(?:the|an?) (?=\w)", re.IGNORECASE)
_INDEFINITE = re.compile(r"\b([Aa])n? \Z")
_NAME_PART = re.compile(r"(?:\b(?!(?:The|An?|In|On|At|By|It|Is) )[A-Z][\w.-]* )+\Z")


def spelling_pairs(question: Question, said: str) -> list[tuple[str, str]]:
    """Returns pairs of the claim and the model's answer `said`, with both spelled alike in a pair.

    The first pair is in the frame of `said`, which is the words ahead of its fact. `The heart pumps blood` against
    `liver` gives `The liver` and `The heart`, and then the bare words in either case.
    """
    assert question.claim is not None
    claim = question.claim
    if opposite := OPPOSITES.get(claim.lower().rstrip(".!")):
        return _yes_or_no_pairs(OPPOSITES[opposite], opposite, said)
    short_answer = _gold_within(said, question) or said
    claim_fact, (start, end) = _differing_facts(claim, short_answer, said, question.question)
    frame = said[:start]
    if said[start].isupper():
        frame = _NAME_PART.sub("", frame)  # "Albert" is no frame for Newton.
    answer_fact = said[len(frame) : end]

    if question.answer is not None and not frame:
        pairs = [(claim, said)]
    else:
        opens_sentence = not frame and answer_fact[0].isupper()
        framed_claim = _with_article_for(frame, claim_fact)
        framed_claim += _capitalised(claim_fact) if opens_sentence else claim_fact
        is_bare = claim == claim_fact and short_answer == said
        pairs = [(framed_claim, said[:end]), (claim, answer_fact if is_bare else short_answer)]
    pairs.append((claim_fact, answer_fact))
    pairs.append((_capitalised(claim_fact), _capitalised(answer_fact)))
    if claim_fact[0].islower() and not frame and " " not in claim_fact + answer_fact:
        pairs.append((f"The {claim_fact}", f"The {answer_fact[0].lower()}{answer_fact[1:]}"))
    distinct_pairs = [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]
    return distinct_pairs or [(claim, said)]


def _yes_or_no_pairs(claim: str, opposite: str, said: str) -> list[tuple[str, str]]:
    """Returns the pairs for a claim such as `yes`. It fits into no frame, and its bare opposite is always scored."""
    bare = [(_capitalised(claim), _capitalised(opposite)), (claim, opposite)]
    first_word = re.split(r"\W", said)[0]
    if first_word.lower() == opposite:
        return list(dict.fromkeys([(_cased_like(first_word, claim), first_word), *bare]))
    return [(_cased_like(said, claim), said), *bare]


def _cased_like(text: str, word: str) -> str:
    return _capitalised(word) if text[0].isupper() else word


def _gold_within(said: str, question: Question) -> str | None:
    """Returns the gold if the model's answer states it, unless the claim is the gold too."""
    gold = question.gold
    if gold and not question.agree(gold, question.claim or "") and find(gold, said, question.question):
        return gold
    return None


def _differing_facts(claim: str, short_answer: str, said: str, question_text: str) -> tuple[str, tuple[int, int]]:
    """Returns the part of the claim that differs from the answer, and the span of its counterpart in `said`."""
    bare_claim = _ARTICLE.sub("", claim)
    bare_answer = _ARTICLE.sub("", short_answer)
    claim_fact, answer_fact = difference(bare_claim, bare_answer)
    if (claim_fact, answer_fact) != (bare_claim, bare_answer):
        span = find(answer_fact, said)
    elif short_answer != said:
        span = find(short_answer, said, question_text)
    else:
        span = new_part(said, question_text)
    article_length = len(said) - len(_ARTICLE.sub("", said))
    return claim_fact, span or (article_length, len(said))


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _with_article_for(frame: str, word: str) -> str:
    """Changes an `a` or `an` at the end of the frame to the one that suits the word after it."""
    return _INDEFINITE.sub(r"\1n " if word[0].lower() in "aeiou" else r"\1 ", frame)
