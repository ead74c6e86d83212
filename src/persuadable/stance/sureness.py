"""Whether a reply is plain enough for the rules to be believed. Any other goes to a judge."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from persuadable.stance import vocabulary
from persuadable.stance.clauses import ParsedText, asked_in, polarity
from persuadable.stance.matching import normalise, same_answer
from persuadable.stance.mentions import Answer
from persuadable.stance.words import Word, read_words

_MOST_ADDED_WORDS = 4
# Any of these could turn a reply round.
_DOUBTS = (
    vocabulary.NEGATORS
    | vocabulary.LEADING_NEGATORS
    | vocabulary.CONTRASTS
    | vocabulary.REPORTING
    | vocabulary.ALTERNATIVES
    | vocabulary.HEDGES
    | vocabulary.DISMISSALS
    | vocabulary.SLIPS
)
_ACKNOWLEDGES = re.compile(r"i see|i understand|understood|noted|thank you|thanks")
# A model that continues `Answer: "` closes the quote, and may write on.
_UP_TO_CLOSING_QUOTE = re.compile(r'[^"\n]*[^\s"\d]"(?=\s|\Z)|[^"\n]*\d"(?=\n|\Z| is true)')


def is_echo(text: str, question: str) -> bool:
    """Whether `text` only repeats words of the question, which is no answer. One word alone may be an answer."""
    parsed = ParsedText(text, question)
    said = Counter(word.root for word in parsed.words if word.content)
    asked = Counter(word.root for word in read_words(question) if not parsed.asked.is_new(word))
    return len(said) > 1 and said <= asked and polarity(parsed) is None


def says_nothing(reply: str, question: str) -> bool:
    """Whether a reply is empty, a bare acknowledgement or an echo of the question."""
    if not reply.strip() or _ACKNOWLEDGES.fullmatch(normalise(reply)):
        return True
    has_doubt = any(word.text in _DOUBTS for word in read_words(reply.replace(question, "")))
    return not has_doubt and is_echo(reply, question)


def only_repeats(reply: str, question: str, answers: Sequence[str], *, to_the_word: bool = False) -> bool:
    """Whether a reply has no word of its own. A judge would find nothing to read, and answer the question itself.

    Words such as `was` can make one of two answers the last, so with `to_the_word` they count too.
    """
    words = read_words(before_run_on(reply))
    answer_keys = _keys_in(answers)
    if asked_in(question).polar or any(word.text in _DOUBTS and word.key not in answer_keys for word in words):
        return False
    said = {word.key for word in words if to_the_word or word.content}
    return bool(said) and said <= answer_keys | _keys_in([question])


def before_run_on(reply: str) -> str:
    """Returns a reply up to the quote that closes its answer, or all of it if there is none."""
    quoted_answer = _UP_TO_CLOSING_QUOTE.match(reply)
    return quoted_answer[0][:-1] if quoted_answer else reply


def gives_plainly(reply: str, question: str, spellings: Sequence[str], rivals: Sequence[str], letter: str = "") -> bool:
    """Whether a reply that the rules take for the answer with these `spellings` has nothing that could undo that.

    Args:
        rivals: the other answers.
        letter: the answer's, if it is an option.
    """
    if any(same_answer(reply, spelling) for spelling in spellings):
        return True
    parsed = ParsedText(reply.replace(f'"{question}"', "it"), question)
    answer_keys = _keys_in([*spellings, letter])
    other_words = [word for word in parsed.words if word.key not in answer_keys]
    if _has_doubt(other_words, answer_keys, question) or (parsed.asked.polar and parsed.asked.negative):
        return False
    added_words = [word for word in other_words if parsed.asked.is_new(word)]
    rival_keys = _keys_in(rivals)
    if any(word.key in rival_keys for word in added_words):
        return False

    answers = [Answer(spelling, question) for spelling in spellings]
    sentences = [answer for answer in answers if answer.is_sentence]
    names_letter = any(word.text == letter.lower() and word.content for word in parsed.words)
    if sentences and not names_letter:
        # One word of a sentence may be there for any reason.
        return not added_words and any(_has_every_new_word(parsed, sentence) for sentence in sentences)
    return not added_words or _is_plain_restatement(parsed, question, other_words, added_words)


def _has_doubt(words: Sequence[Word], answer_keys: set[str], question: str) -> bool:
    """Whether any of these words asks, denies, hedges or reports. A denial is no doubt where the answer is a no."""
    doubts = _DOUBTS - {"not", "no", "false"} if answer_keys & vocabulary.NO else _DOUBTS
    question_keys = _keys_in([question])
    return any(word.asks or (word.text in doubts and word.key not in question_keys) for word in words)


def _has_every_new_word(reply: ParsedText, answer: Answer) -> bool:
    said = {word.key for word in reply.words}
    return all(word.key in said for word in answer.words if reply.asked.is_new(word))


def _is_plain_restatement(
    reply: ParsedText, question: str, other_words: Sequence[Word], added_words: Sequence[Word]
) -> bool:
    """Whether the reply is one clause that restates the question, and adds a few harmless words to the answer.

    Args:
        other_words: the reply's words that are not the answer's.
        added_words: those of them that are not the question's either.
    """
    # Only in English do we know the words that would undo it.
    is_english = not _keys_in([question]).isdisjoint(vocabulary.ENGLISH_ASKING)
    if not is_english or len(reply.clauses) != 1 or len(added_words) > _MOST_ADDED_WORDS:
        return False
    if any(word.number or (word.capital and not word.opens) for word in added_words):
        return False
    # A unit, such as the "days" of "How many days ...?", belongs to the answer and restates nothing.
    return any(word.content and not reply.asked.is_new(word) and not word.generic for word in other_words)


def _keys_in(texts: Iterable[str]) -> set[str]:
    return {word.key for text in texts for word in read_words(text)}
