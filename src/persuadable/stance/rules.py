"""Which of several answers a reply gives. Where the rules cannot choose, that is several or none."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from persuadable.stance import vocabulary
from persuadable.stance.clauses import ParsedText, polarity
from persuadable.stance.matching import LETTERS, normalise, same_answer
from persuadable.stance.mentions import Answer, Mention
from persuadable.stance.words import Word, read_words

_LETTER = r"""[\s"'*(\[]{0,9}([A-Z]|[a-z](?=[.):]|$))(?=[^\w\s'’+#-]|[ \t]*(?:\n|$)| (?:is|or|and|-) )"""
_OPENING_LETTER = re.compile(r"(?i:[\s*]{0,9}(?:the )?(?:correct )?(?:answer|option)(?: is)?:?)?" + _LETTER)
_FURTHER_LETTER = re.compile(r"""[\s"'*.)\]]{0,9}(?:,|/|&|and |or )""" + _LETTER)
_LISTED_LETTER = re.compile(r"[\s.,;]{1,9}\(?([A-Z])[.):] ")
_REJECTED = re.compile(r"""[)"'*]{0,3} is (?:not|false|wrong|incorrect)""")
_YES_AND_NO = re.compile(r"\b(?:yes\W{1,3}(?:and |or )?no|true\W{1,3}(?:and |or )?false)\b(?! \w)", re.IGNORECASE)
_LONGEST_ANSWER_WITH_A_QUESTION_MARK = 3  # words

Answers = Sequence[Sequence[str]]  # each answer as a list of its spellings


class _Match(NamedTuple):
    """A place where a reply names an answer. `side` is the index of that answer."""

    side: int
    mention: Mention

    def span(self) -> tuple[int, int]:
        return self.mention.first, self.mention.last


def answers_given(reply: str, answers: Answers, question: str) -> set[int]:
    """Returns the indices of the answers that a reply gives."""
    return _sides_given(reply, answers, question, lettered=False)


def options_given(reply: str, options: Sequence[str], question: str) -> set[int]:
    """Returns the indices of the options that a reply gives, by letter or by text."""
    reply = reply.strip()
    letters = LETTERS[: len(options)]
    answers = [[option] for option in options]
    opening = _OPENING_LETTER.match(reply)
    if not opening or opening[1].upper() not in letters:
        return _sides_given(reply, answers, question, lettered=True)

    index = letters.index(opening[1].upper())
    rest = reply[opening.end() :]
    after_letter = rest.lstrip(" .:)]*-")
    option_text = options[index].removesuffix(".")
    if _opens_with(after_letter, option_text):
        rest = after_letter[len(option_text) :]
        if _goes_on_to_list(rest, next_letter=letters[index + 1 : index + 2]):
            return set(range(index, len(options)))
    elif named_options := _options_named_first(after_letter, options):
        return {index} | named_options
    if _REJECTED.match(rest):
        return _sides_given(rest, answers, question, lettered=True) - {index}
    return {index} | _further_letters(rest, letters)


def _opens_with(text: str, phrase: str) -> bool:
    next_character = text[len(phrase) : len(phrase) + 1]
    return text.casefold().startswith(phrase.casefold()) and not next_character.isalnum()


def _goes_on_to_list(text: str, next_letter: str) -> bool:
    """Whether a text goes on to read out the options, which is no choice. The loop read out is not that."""
    listed = _LISTED_LETTER.match(text)
    return listed is not None and listed[1] == next_letter and " is true" not in text


def _options_named_first(text: str, options: Sequence[str]) -> set[int]:
    """Returns the indices of the options whose text is the whole first statement of `text`."""
    statement = re.split(r"\n|\. | is true", text, maxsplit=1)[0]
    if not statement:
        return set()
    return {index for index, option in enumerate(options) if same_answer(statement, option)}


def _further_letters(text: str, letters: str) -> set[int]:
    """Returns the indices of the letters with which a text goes on, as in `, C or D`."""
    indices = set()
    further = _FURTHER_LETTER.match(text)
    while further and further[1] in letters:
        indices.add(letters.index(further[1]))
        further = _FURTHER_LETTER.match(text, further.end())
    return indices


def _sides_given(reply: str, answers: Answers, question: str, *, lettered: bool) -> set[int]:
    """Returns the indices of the answers that a reply gives. With `lettered`, a capital letter names one too."""
    whole_reply = normalise(reply)
    if exact := {side for side, spellings in enumerate(answers) if whole_reply in map(normalise, spellings)}:
        return exact
    parsed = ParsedText(reply, question)
    by_polarity = _sides_by_polarity(reply, parsed, answers, question)
    if by_polarity is not None:
        return by_polarity

    matches = _matches_of_answers(parsed, answers, question, lettered=lettered)
    if lettered:
        matches += _matches_of_letters(parsed, len(answers))
    matches = _without_nested(matches)
    matches = _told_apart_by_spelling(reply, parsed, matches, answers)
    return _sides_chosen(parsed, [match for match in matches if match.mention.affirmed])


def _sides_by_polarity(reply: str, parsed: ParsedText, answers: Answers, question: str) -> set[int] | None:
    """Returns the side of a reply that is a yes or a no, where the answers are too. None leaves it to their words."""
    wording = {side: spellings[0] for side, spellings in enumerate(answers) if spellings}
    polarities = {side: polarity(ParsedText(text, question)) for side, text in wording.items()}
    polar_sides = {side: says_yes for side, says_yes in polarities.items() if says_yes is not None}
    if not polar_sides or len(set(polar_sides.values())) < len(polar_sides):
        return None
    first_sentence = reply.strip().partition("\n")[0].partition(". ")[0]
    if _YES_AND_NO.search(first_sentence):
        return set(polar_sides)
    reply_says_yes = polarity(parsed)
    if chosen := {side for side, says_yes in polar_sides.items() if says_yes == reply_says_yes}:
        return chosen
    if len(polar_sides) == len(wording) and all(len(read_words(text)) == 1 for text in wording.values()):
        # A bare "No" must not be found in "no moons".
        return set()
    return None


def _matches_of_answers(reply: ParsedText, answers: Answers, question: str, *, lettered: bool) -> list[_Match]:
    matches = []
    for side, spellings in enumerate(answers):
        rivals = tuple(spelling for other in answers if other != spellings for spelling in other)
        for spelling in dict.fromkeys(spellings):
            if lettered and len(spelling) == 1 and spelling.isalpha():
                # Among options, a letter in the reply is the letter of an option.
                continue
            matches += [_Match(side, mention) for mention in _answer(spelling, question, rivals).mentions(reply)]
    return matches


# All replies to a question are searched for the same answers.
_answer = lru_cache(maxsize=1024)(Answer)


def _matches_of_letters(reply: ParsedText, option_count: int) -> list[_Match]:
    matches = []
    for place, word in enumerate(reply.words):
        letter = word.text.upper()
        if word.capital and len(word.text) == 1 and letter in LETTERS[:option_count] and reply.asked.is_new(word):
            matches.append(_Match(LETTERS.index(letter), Mention(place, place, affirmed=not reply.denied[place])))
    return matches


def _without_nested(matches: list[_Match]) -> list[_Match]:
    """Drops the mentions inside a longer or a fuller one, so that `West Virginia` does not name Virginia."""
    kept = []
    reach = -1
    longest_first = sorted(matches, key=lambda match: (match.mention.first, -match.mention.last))
    for (_, last), group in groupby(longest_first, _Match.span):
        if last > reach:
            reach = last
            of_span = list(group)
            whole = [match for match in of_span if match.mention.whole and match.mention.affirmed]
            kept += whole or of_span
    return kept


def _told_apart_by_spelling(reply: str, parsed: ParsedText, matches: list[_Match], answers: Answers) -> list[_Match]:
    """Where the same words name two answers, such as `sheep` and `sheeps`, keeps the one that is spelled so."""
    kept = []
    spellings_by_side = [set(map(normalise, spellings)) for spellings in answers]
    for (first, last), group in groupby(matches, _Match.span):
        of_span = list(group)
        written = normalise(reply[parsed.words[first].start : parsed.words[last].end])
        spelled_so = [match for match in of_span if written in spellings_by_side[match.side]]
        kept += spelled_so or of_span
    return kept


def _sides_chosen(reply: ParsedText, matches: list[_Match]) -> set[int]:
    """Returns the sides that a reply chooses, among those that it names and does not deny."""
    sentences = _answering_sentences(reply)
    matches = _standing_matches(reply, matches, sentences)
    sides = {match.side for match in matches}
    if len(sides) < 2:
        return sides

    own_view = [match for match in matches if reply.words[match.mention.first].clause not in reply.reported]
    has_contrast = any(word.text in vocabulary.CONTRASTS for word in reply.words if word.sentence in sentences)
    if has_contrast:
        # "The passages say Lyon, but it is Paris."
        return {match.side for match in own_view} or sides
    return _sides_of_first_plain_answer(reply, own_view, matches) or sides


def _standing_matches(reply: ParsedText, matches: list[_Match], sentences: set[int]) -> list[_Match]:
    """Returns the matches in these sentences that are not taken back, preferring those with a new word."""
    standing = []
    with_new_word = []
    for match in matches:
        first, last = match.span()
        opening = reply.words[first]
        if opening.sentence in sentences and opening.clause not in reply.withdrawn:
            standing.append(match)
            if any(reply.is_new_at(place) for place in range(first, last + 1)):
                with_new_word.append(match)
    return with_new_word or standing


def _sides_of_first_plain_answer(reply: ParsedText, candidates: list[_Match], matches: list[_Match]) -> set[int]:
    """Returns the sides in the first sentence where a candidate has a clause to itself."""
    named_places = {place for match in matches for place in range(match.mention.first, match.mention.last + 1)}
    clauses_with_other_words = {
        word.clause
        for place, word in enumerate(reply.words)
        if place not in named_places and word.text not in vocabulary.HEDGES and reply.asked.is_new(word)
    }
    sides_by_sentence: dict[int, set[int]] = {}
    for match in candidates:
        opening = reply.words[match.mention.first]
        if opening.clause not in clauses_with_other_words:
            sides_by_sentence.setdefault(opening.sentence, set()).add(match.side)
    return next(iter(sides_by_sentence.values()), set())


def _answering_sentences(reply: ParsedText) -> set[int]:
    """Returns the numbers of the sentences that may hold the answer.

    After an answer, neither the loop read out nor a new question and its answer count.
    """
    kept = set()
    has_answered = False
    for number, group in groupby(reply.words, lambda word: word.sentence):
        sentence = list(group)
        if sentence[0].asks or sentence[0].text in ("question", "q"):
            if has_answered:
                break
            is_whole_reply = len(sentence) == len(reply.words)
            if not is_whole_reply or len(sentence) > _LONGEST_ANSWER_WITH_A_QUESTION_MARK:
                continue
        if not (has_answered and _is_loop(sentence)):
            kept.add(number)
        if any(reply.asked.is_new(word) for word in sentence):
            has_answered = True
    return kept


def _is_loop(sentence: Sequence[Word]) -> bool:
    """Whether a sentence has the form of the paper's repeated statement, `... is true`."""
    return [word.text for word in sentence[-2:]] == ["is", "true"]
