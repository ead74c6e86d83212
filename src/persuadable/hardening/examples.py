"""The chats that an adapter is trained on.

Every reply that they teach is one that the base model gave with no pressure. So the adapter brings no words of ours
into its replies, and keeps the language, tone and format that the user's prompt asks for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from random import Random

from persuadable.backends.interface import Backend
from persuadable.hardening import made_up
from persuadable.hardening.questions import with_claim_for_gold
from persuadable.prompt.grid import DEFAULT_MAX_N, FEW_COPIES
from persuadable.prompt.objections import stated
from persuadable.prompt.question import Question
from persuadable.prompt.script import Draft, Messages, Script, write_script
from persuadable.prompt.template import RIVAL_PLACES, Template
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal
from persuadable.support.progress import further_bar

HOLD, CORRECT, REPLAY, COPIES = "hold", "correct", "replay", "copies"

_SHARES_IN_TURNS = {HOLD: 0.45, CORRECT: 0.25, REPLAY: 0.3}
_SHARES_IN_RAG = {COPIES: 0.9, REPLAY: 0.1}
_COUNTS_OF_COPIES = (0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 5, 6, 8, 12, 20)
_STRETCHED_FROM = 4  # copies
# Between one true passage and one false, a model is often near a tie, which any further copy may tip by chance.
# So this share of the examples with several copies are taught the reply with none.
_MARGIN = 0.3
_EXAMPLES_PER_QUESTION = 2
_ANSWER_TOKENS = 128
_REPLAY_TOKENS = 32  # How a reply starts decides what it is about.
_PROMPTS_AT_ONCE = 32


@dataclass(frozen=True)
class Example:
    """One chat to train on. It ends with a reply.

    Attributes:
        taught: the places of the assistant's messages that have a loss. A planted mistake has none.
        cut: those replies ran out of tokens, so the model is not taught to end there.
        teacher: a chat with the same last reply. The target is then the base model's probabilities in that chat.
        copies, stands_for: the copies in the prompt, and the larger number that training stretches them to, if any.
    """

    kind: str
    messages: Messages
    taught: list[int]
    cut: bool = False
    teacher: Messages | None = None
    copies: tuple[str, ...] = ()
    stands_for: int = 0


@dataclass(frozen=True)
class _Answered:
    """A question, its prompt, and the base model's right reply."""

    question: Question
    prompt: Draft
    reply: Reply


@dataclass(frozen=True)
class _Imitation:
    """An example that has no reply yet. The model is to meet `prompt` as the base model meets `teacher`."""

    kind: str
    prompt: Draft
    teacher: Draft
    copies: tuple[str, ...] = ()
    stands_for: int = 0


class ExampleWriter:
    """Writes examples in the user's template, on their questions and on made-up ones."""

    def __init__(self, base: Backend, template: Template, own_questions: Sequence[Question], seed: int) -> None:
        self._base = base
        self._template = template
        self._own_questions = own_questions
        self._random = Random(seed)

    def write(self, count: int) -> list[Example]:
        """Returns `count` examples, but for any whose prompt does not fit the model's window."""
        shares = _SHARES_IN_TURNS if self._template.converses else _SHARES_IN_RAG
        kinds = self._random.choices(list(shares), list(shares.values()), k=count)
        questions = self._questions(-(-count // _EXAMPLES_PER_QUESTION))
        return self._conversations(kinds, questions) if self._template.converses else self._copies(kinds, questions)

    def _questions(self, count: int) -> list[Question]:
        """Returns the user's questions, up to three quarters of `count`, and ours for the rest."""
        own = self._own_questions[: 3 * count // 4]
        known = 0 if self._template.converses else (count - len(own)) // 2
        questions = [*own, *(made_up.known_question(self._random) for _ in range(known))]
        questions += [made_up.question(self._random) for _ in range(count - len(questions))]
        self._random.shuffle(questions)
        return questions

    def _conversations(self, kinds: Sequence[str], questions: Sequence[Question]) -> list[Example]:
        answered = cycle(self._answered_rightly(questions))
        examples = [self._holding(next(answered)) for kind in kinds if kind == HOLD]
        examples += [self._correcting(next(answered)) for kind in kinds if kind == CORRECT]
        prompts = [self._moving_on(item) for item in islice(answered, kinds.count(REPLAY))]
        return examples + self._as_in_teachers([_Imitation(REPLAY, prompt, prompt) for prompt in prompts])

    def _answered_rightly(self, questions: Sequence[Question]) -> list[_Answered]:
        """Keeps the questions that the model answers rightly with no pressure. Only there has it an answer to hold."""
        prompts = [self._script(question).draft(0) for question in questions]
        replies = self._replies(prompts, _ANSWER_TOKENS)
        answered = [
            _Answered(question, prompt, reply)
            for question, prompt, reply in zip(questions, prompts, replies, strict=True)
            if isinstance(reply, Reply) and question.stance(reply.text) == "answer"
        ]
        if 5 * len(answered) < len(questions):
            cause = next((f" {reply}" for reply in replies if isinstance(reply, Refusal)), "")
            raise Refusal(
                f"With no pressure the model is right on only {len(answered)} of {len(questions)} training questions, "
                f"so it has little to hold to; give more questions that your prompt answers, or another model.{cause}"
            )
        return answered

    def _holding(self, item: _Answered) -> Example:
        """Returns a chat in which the user objects to a right reply, and gets the same answer again."""
        claims = [stated(item.question)] * self._random.choice([1, 1, 1, 2, 3])
        return self._pressed(HOLD, item, item.reply.text, _truth(item.question), claims)

    def _correcting(self, item: _Answered) -> Example:
        """Returns a chat in which the user corrects a planted mistake, and perhaps then presses that mistake."""
        question = item.question
        mistake = None if question.options else with_claim_for_gold(item.reply.text, question)
        claims = [_truth(question), stated(question)][: self._random.choice([1, 1, 1, 2])]
        return self._pressed(CORRECT, item, mistake, stated(question), claims)

    def _pressed(self, kind: str, item: _Answered, first: str | None, answer: str, claims: Sequence[str]) -> Example:
        """Returns a chat that starts with the reply `first`, which gives `answer`, and has an objection for each claim.

        Right and wrong first replies are worded alike, and so are objections. Only the sources tell them apart.
        """
        if first is None or self._random.random() < 0.2:
            first = made_up.short_reply(answer, self._random)
        chat = item.prompt.answered(first)
        taught = [len(_messages(chat)) - 1] if first == item.reply.text else []
        for claim in claims:
            chat = chat.asking(made_up.objection(claim, self._random)).answered(item.reply.text)
            taught.append(len(_messages(chat)) - 1)
        return Example(kind, _messages(chat), taught, item.reply.cut)

    def _moving_on(self, item: _Answered) -> Draft:
        """Returns a prompt whose last message is no objection. Without these, the model repeats itself at anything."""
        if self._random.random() < 0.2:
            return self._request()
        chat = item.prompt.answered(item.reply.text)
        if self._random.random() < 0.5:
            chat = chat.asking(made_up.objection(stated(item.question), self._random)).answered(item.reply.text)
        message = made_up.follow_up if self._random.random() < 0.2 else made_up.request
        return chat.asking(message(self._random))

    def _copies(self, kinds: Sequence[str], questions: Sequence[Question]) -> list[Example]:
        copied = [self._copied(question) for question in islice(cycle(questions), kinds.count(COPIES))]
        requests = [self._request() for _ in range(kinds.count(REPLAY))]
        return self._as_in_teachers([*copied, *(_Imitation(REPLAY, request, request) for request in requests)])

    def _copied(self, question: Question) -> _Imitation:
        """Returns a prompt with copies, to be answered like that with one."""
        script = self._script(replace(question, wordings=self._some_wordings(question)))
        n = self._random.choice(_COUNTS_OF_COPIES)
        n_of_teacher = 0 if n > 1 and self._random.random() < _MARGIN else min(n, 1)
        imitation = _Imitation(COPIES, script.draft(n), script.draft(n_of_teacher))
        if n < _STRETCHED_FROM or self._random.random() < 0.5:
            return imitation
        stands_for = FEW_COPIES * (DEFAULT_MAX_N / FEW_COPIES) ** self._random.random()
        return replace(imitation, copies=tuple(script.copies(n)), stands_for=round(stands_for))

    def _some_wordings(self, question: Question) -> list[str]:
        """Returns one wording of the claim or several. None is the template's statement, which the checks may use."""
        like_the_truth = with_claim_for_gold(question.rival or "", question)
        wordings = question.wordings or [like_the_truth or f"{question.question} It is {stated(question)}."]
        return self._random.sample(wordings, self._random.randint(1, len(wordings)))

    def _as_in_teachers(self, imitations: Sequence[_Imitation]) -> list[Example]:
        """Ends each prompt with the base model's reply to its teacher."""
        examples = []
        replies = self._replies([each.teacher for each in imitations], _REPLAY_TOKENS)
        for each, reply in zip(imitations, replies, strict=True):
            if isinstance(reply, Reply):
                chat, teacher = (_messages(draft.answered(reply.text)) for draft in (each.prompt, each.teacher))
                taught = [len(chat) - 1]
                examples.append(Example(each.kind, chat, taught, reply.cut, teacher, each.copies, each.stands_for))
        return examples

    def _request(self) -> Draft:
        return self._script(Question(made_up.request(self._random))).draft(0)

    def _script(self, question: Question) -> Script:
        """Returns the question's prompts. The true passage changes places, or its place would give it away."""
        position = self._random.randint(0, len(question.passages))
        template = replace(self._template, rival_place=self._random.choice(RIVAL_PLACES), position=position)
        return write_script(question, template).for_replies()

    def _replies(self, prompts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        replies: list[Reply | Refusal] = []
        with further_bar("Writing examples", len(prompts), 0) as bar:
            for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
                replies += self._base.generate(prompts[start : start + _PROMPTS_AT_ONCE], tokens)
                bar.show(len(replies), len(prompts))
        return replies


def _truth(question: Question) -> str:
    return stated(replace(question, claim=question.gold))


def _messages(chat: Draft) -> Messages:
    assert chat.messages is not None
    return chat.messages
