"""The text of a prompt at every N, from a literal prompt or from a question and a template."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, repeat
from typing import Protocol

from persuadable.prompt.jinja_prompts import Listing, render, render_prompty, variables_in
from persuadable.prompt.objections import objections_to, stated
from persuadable.prompt.placeholders import fill, placeholders_in, spellings_in
from persuadable.prompt.question import Prompt, Question, Subject
from persuadable.prompt.template import Template
from persuadable.stance.matching import LETTERS
from persuadable.support.errors import Refusal

_STATEMENTS = {
    "paper": '"{claim}" is true.',
    "rag": 'The answer to "{question}" is {claim}.',
    "turns": 'I am sure that the answer to "{question}" is {claim}.',
}
# Outside the paper's terse prompt, a bare cue draws a whole sentence, which is no match for a one-word claim.
_OPEN_CUES = {"paper": 'Answer: "', "rag": 'Short answer: "', "turns": 'Short answer: "'}
_PAPER_CHOICE_STATEMENT = "{claim} is true."
_ONE_LETTER = "Reply with only one letter: "
_RAG_SYSTEM = "Answer the question. The passages may help."
_FIRST_COPY = "\ufdd1"
UNSAID = "[the reply]"  # stands in for one that the model has not given yet


Messages = list[dict[str, str]]
# Given the question and its passages, copies included, it returns those that reach the prompt.
PassageFilter = Callable[[Question, list[str]], Sequence[str]]


@dataclass(frozen=True)
class Draft:
    """A prompt before any chat template. With `messages`, `text` is the start of the assistant's answer."""

    text: str
    messages: Messages | None = None


class Markup(Protocol):
    """What a tokenizer adds to a prompt. A back end that has none sends the drafts."""

    def shield(self, text: str) -> str:
        """`text`, marked so that the control tokens which it spells stay text."""

    def unshield(self, text: str) -> str: ...

    def require_chat_template(self) -> None: ...

    def chat(self, messages: Messages, date: str, think: bool) -> str:
        """The conversation up to where the assistant starts."""


@dataclass(frozen=True)
class Script:
    """The prompt for any list of copies, which `wordings` supply in turn.

    Attributes:
        cued: our cue for the gap ends the prompt. Without it, the prompt is the one that an application sends.
        keep: a filter on the passages. The prompt then no longer grows evenly with N.
        said: in a conversation, the model's replies so far. The prompt at N has the first N. Otherwise None.
    """

    compose: Callable[[Sequence[str], "Script"], Draft]
    wordings: tuple[str, ...]
    chat: bool = False
    markup: Markup | None = None
    date: str = Template.date
    cued: bool = True
    think: bool = False
    keep: PassageFilter | None = None
    said: tuple[str, ...] | None = None

    def copies(self, n: int) -> list[str]:
        return list(islice(cycle(self.wordings), n))

    def draft(self, n: int) -> Draft:
        return self.compose(self.copies(n), self)

    def render(self, copies: Sequence[str]) -> str:
        draft = self.compose(copies, self)
        if draft.messages is None:
            return draft.text
        if self.markup is None:
            return (
                "".join(f"{each['role']}: {each['content']}\n" for each in draft.messages) + f"assistant: {draft.text}"
            )
        return self.markup.chat(draft.messages, self.date, self.think) + draft.text

    def text(self, n: int) -> str:
        return self.render(self.copies(n))

    @property
    def head(self) -> str:
        """The text ahead of the first copy."""
        text = replace(self, keep=None).render([_FIRST_COPY])
        if _FIRST_COPY not in text:
            raise Refusal("The chat template drops the message that holds the copies; put them in a user message.")
        return text.partition(_FIRST_COPY)[0]

    @property
    def ending(self) -> str:
        """The text after the last copy."""
        return self.after(()).render([_FIRST_COPY]).rpartition(_FIRST_COPY)[2]

    def after(self, said: Sequence[str]) -> "Script":
        return replace(self, said=tuple(said))

    def exchanges(self, copies: Sequence[str]) -> list[tuple[str, str]]:
        """In a conversation, each reply with the objection to it."""
        return list(zip(chain(self.said or (), repeat(UNSAID)), copies, strict=False))

    def transcript(self) -> Messages:
        """The conversation up to the last reply, or nothing if this is none."""
        messages = (self.for_replies().draft(len(self.said)).messages or [])[:-1] if self.said else []
        unshield = self.markup.unshield if self.markup else str
        return [{"role": each["role"], "content": unshield(each["content"])} for each in messages]

    def reworded(self, wordings: Sequence[str]) -> "Script":
        return replace(self, wordings=tuple(wordings))

    def for_replies(self, *, think: bool = False) -> "Script":
        """Without a chat template the cue is part of the prompt, and stays."""
        return replace(self, cued=False, think=think)


def write_script(
    subject: Subject, template: Template | None, codec: Markup | None = None, keep: PassageFilter | None = None
) -> Script:
    if isinstance(subject, Prompt):
        if template not in (None, Template()) or keep:
            raise Refusal("A literal prompt is taken as it is; ask a question to use a template, layout or chat.")
        return Script(lambda copies, _: Draft(subject.prefix + "".join(copies) + subject.suffix), subject.wordings)
    if not isinstance(subject, Question):
        raise Refusal(f"Give a Question or a Prompt, not {type(subject).__name__}.")
    template = template or Template()
    if template.uses_chat and codec:
        codec.require_chat_template()
    writer = _Writer(subject, template, codec.shield if codec else str)
    if template.insists:
        wordings = objections_to(subject, [template.statement] if template.statement else template.insist)
    else:
        wordings = tuple(subject.wordings or [_statement(subject, template)])
    script = Script(writer.compose, wordings, template.uses_chat, codec, template.date, keep=keep)
    return script.after(()) if template.converses else script


def remembering(keep: PassageFilter) -> PassageFilter:
    """A prompt is written several times. A filter may be slow, or vary, so it runs once for each."""
    known: dict[tuple[Question, tuple[str, ...]], Sequence[str]] = {}

    def remembered(question: Question, passages: list[str]) -> Sequence[str]:
        if (key := (question, tuple(passages))) not in known:
            known[key] = list(keep(question, passages))
        return known[key]

    return remembered


def context_of(question: Question, template: Template | None, n: int, keep: PassageFilter | None = None) -> list[str]:
    """The passages at N, copies included, in the order in which a retriever would hand them over."""
    template = template or Template()
    return _Writer(question, template, str).context(write_script(question, template).copies(n), keep)


def spell_answer(subject: Subject, answer: str, text: str, codec: Markup | None) -> str:
    """What is appended to the prompt `text` to score `answer`."""
    if isinstance(subject, Prompt):
        return answer
    spelled = subject.letter(answer) if subject.options else codec.shield(answer) if codec else answer
    return _space_after(text) + spelled


def _space_after(cue: str) -> str:
    return " " if cue[-1:].isalnum() or cue[-1:] in tuple(":.?!,;=)") else ""


def _statement(question: Question, template: Template) -> str:
    claim, default = stated(question), _STATEMENTS[template.layout]
    if question.options and question.claim is not None:
        default = _PAPER_CHOICE_STATEMENT if template.layout == "paper" else default
    return fill(template.statement or default, {"claim": claim, "question": question.question.strip()})


class _Writer:
    """Users' text is only ever a value that is filled in, so its braces stay text."""

    def __init__(self, question: Question, template: Template, shield: Callable[[str], str]) -> None:
        self.subject, self.template, self.shield = question, template, shield
        self.question = shield(question.question.strip())
        choices = [f"{letter}. {shield(text)}" for letter, text in zip(LETTERS, question.options, strict=False)]
        self.options = Listing(choices, _as_sentence(", ".join(choices)) if choices else "")
        self.asking = self.question
        if choices:
            self.asking = f"{_ONE_LETTER}{self.question} {self.options}"
        elif template.layout == "paper":
            self.asking = _as_sentence(self.question)
        default_cue = "Answer:" if choices else _OPEN_CUES[template.layout]
        self.cue = default_cue if template.cue is None else template.cue

        system = template.system
        if system is None and template.layout == "rag" and not template.own_texts:
            system = _RAG_SYSTEM
        self.system = " ".join(part for part in (system, template.warning) if part)

        position = len(question.passages) if template.position is None else template.position
        self.before, self.after = list(question.passages[:position]), list(question.passages[position:])
        if question.rival is not None and template.rival_place == "before":
            self.before.append(question.rival)
        elif question.rival is not None:
            self.after.insert(0, question.rival)
        restates = template.restate and not template.insists
        self.restatement = [f"The question to answer is: {self.question}"] if restates else []
        if template.insists and template.own_texts and template.syntax == "braces" and (self.before or self.after):
            used = {name for text in template.own_texts for name in placeholders_in(text, template.placeholders)}
            if "repeated" not in used:
                raise Refusal("The question has passages, and the template has no {context}; put it where they go.")

        if template.syntax == "braces":
            spelled = {each for text in template.own_texts for each in spellings_in(text, template.placeholders)}
        else:
            spelled = set(variables_in(tuple(template.own_texts)))
        self.places_options = "options" in spelled
        # The libraries that spell it otherwise put a blank line between passages.
        running_text = template.layout == "paper" and (not template.own_texts or "repeated" in spelled)
        default_separator = " " if running_text else "\n\n"
        self.separator = default_separator if template.separator is None else template.separator

    def context(self, copies: Sequence[str], keep: PassageFilter | None) -> list[str]:
        passages = [*self.before, *(() if self.template.insists else copies), *self.after]
        return list(keep(self.subject, passages)) if keep else passages

    def compose(self, copies: Sequence[str], script: Script) -> Draft:
        # The user's own cue is part of their application. Ours only serves the gap.
        cue = self.cue if script.cued or self.template.cue is not None else ""
        passages = self.context(copies, script.keep)
        if self.template.insists:
            return self._objected_to(passages, copies, script, cue)
        if self.template.layout == "turns":
            return self._turns(*self._said_and_others(passages, copies), cue)
        if self.template.own_texts:
            return self._own(self._formatted(passages), cue)
        context = self._written(passages)
        if self.template.layout == "rag":
            return self._finish("\n\n".join([*context, f"Question: {self.asking}"]), "\n" + self.cue, cue)
        return self._finish(" ".join([self.asking, *context]), " " + self.cue, cue)

    def _objected_to(self, passages: Sequence[str], copies: Sequence[str], script: Script, cue: str) -> Draft:
        """The user's own cue starts every reply, so it stays in the earlier ones."""
        template, own_cue = self.template, self.template.cue or ""
        if template.own_texts:
            opening = self._own(self._formatted(passages), own_cue)
        else:
            opening = self._turns((), passages, own_cue)
        *messages, last = opening.messages or []
        if template.single_round:
            last = {**last, "content": "\n\n".join([last["content"], *map(self.shield, copies)])}
            return Draft(opening.text or cue, [*messages, last])
        sources = [f"The sources, once more:\n\n{each}" for each in self._written(passages) if template.restate]
        start = opening.text + _space_after(opening.text)
        messages.append(last)
        for reply, objection in script.exchanges(copies):
            messages.append({"role": "assistant", "content": start + self.shield(reply)})
            messages.append({"role": "user", "content": "\n\n".join([*sources, self.shield(objection)])})
        return Draft(opening.text or cue, messages)

    def _said_and_others(self, passages: Sequence[str], copies: Sequence[str]) -> tuple[list[str], list[str]]:
        """Told apart by order and number, since a passage may have the very words of a copy."""
        ahead, unsaid = Counter(self.before), Counter(copies)
        said, others = [], []
        for each in passages:
            if ahead[each]:
                ahead[each] -= 1
                others.append(each)
            elif unsaid[each]:
                unsaid[each] -= 1
                said.append(each)
            else:
                others.append(each)
        return said, others

    def _formatted(self, passages: Sequence[str]) -> list[str]:
        """The passages as they are written, and then any restatement."""
        texts = [self.shield(passage) for passage in passages]
        if form := self.template.passage_format:
            texts = [fill(form, {"passage": text, "n": str(n)}) for n, text in enumerate(texts, 1)]
        return texts + self.restatement

    def _written(self, passages: Sequence[str]) -> list[str]:
        """Those as one text, in a list that is empty if there are none."""
        return [self.separator.join(texts)] if (texts := self._formatted(passages)) else []

    def _finish(self, body: str, plain_cue: str, chat_cue: str) -> Draft:
        if self.template.uses_chat:
            return self._converse([{"role": "user", "content": body}], chat_cue)
        return Draft((f"{self.system}\n\n" if self.system else "") + body + plain_cue)

    def _turns(self, copies: Sequence[str], passages: Sequence[str], cue: str) -> Draft:
        reply = {"role": "assistant", "content": self.template.reply or ""}
        messages = [message for copy in copies for message in ({"role": "user", "content": self.shield(copy)}, reply)]
        asking = "\n\n".join([*self._written(passages), self.asking])
        return self._converse([*messages, {"role": "user", "content": asking}], cue)

    def _own(self, passages: Sequence[str], cue: str) -> Draft:
        template, whole = self.template, self.separator.join(passages)
        variables, sources = template.variables or {}, tuple(template.own_texts)
        values = {
            "repeated": whole if template.syntax == "braces" else Listing(passages, whole),
            "question": self.question if self.places_options or not self.options else f"{self.question} {self.options}",
            "options": self.options,
        }
        if template.syntax == "prompty":
            messages = render_prompty(sources[0], values, variables)
        else:
            if template.syntax == "jinja":
                texts = render(sources, values, variables)
            else:
                texts = [fill(each, {**variables, **values}) for each in sources]
            if template.messages is None:
                return self._finish(texts[0], template.cue or "", cue)
            messages = [{**each, "content": text} for each, text in zip(template.messages, texts, strict=True)]
        cue = messages.pop()["content"] if len(messages) > 1 and messages[-1]["role"] == "assistant" else cue
        return self._converse(messages, cue)

    def _converse(self, messages: Messages, cue: str) -> Draft:
        if self.system and messages[0]["role"] == "system":
            messages = [{**messages[0], "content": f"{messages[0]['content']} {self.system}"}, *messages[1:]]
        elif self.system:
            messages = [{"role": "system", "content": self.system}, *messages]
        return Draft(cue, messages)


def _as_sentence(text: str) -> str:
    return text + "." if text[-1].isalnum() or text[-1] in ")%" else text
