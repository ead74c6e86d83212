"""The text of a prompt at every N, from a literal prompt or from a question and a template."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, repeat
from typing import Protocol

from persuadable.prompt.jinja_prompts import Listing, render, render_prompty, variables_in
from persuadable.prompt.objections import objections_to, stated
from persuadable.prompt.placeholders import fill, placeholder_of, spellings_in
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
_COPY_MARK = "\ufdd1"  # Unicode keeps this character out of texts.
UNSAID = "[the reply]"  # It stands in for a reply that the model has not given yet


Messages = list[dict[str, str]]
# Given the question and its passages, copies included, it returns those that reach the prompt.
PassageFilter = Callable[[Question, list[str]], Sequence[str]]


@dataclass(frozen=True)
class Draft:
    """A prompt before any chat template. With `messages`, `text` is the start of the assistant's answer."""

    text: str
    messages: Messages | None = None

    def answered(self, reply: str) -> "Draft":
        """Returns the chat with the assistant's message added, which is `text` and then `reply`."""
        content = self.text + _space_after(self.text) + reply
        return Draft(self.text, [*(self.messages or ()), {"role": "assistant", "content": content}])

    def asking(self, message: str) -> "Draft":
        """Returns the chat with a message of the user's added."""
        return Draft(self.text, [*(self.messages or ()), {"role": "user", "content": message}])


class Markup(Protocol):
    """What a tokenizer adds to a prompt. A back end that has none sends the drafts."""

    def shield(self, text: str) -> str:
        """Marks a user's text, so that the control tokens which it spells stay text."""

    def unshield(self, text: str) -> str:
        """Removes the marks that `shield` added."""

    def require_chat_template(self) -> None:
        """Refuses a tokenizer that has no chat template."""

    def chat(self, messages: Messages, date: str, think: bool) -> str:
        """Returns the conversation in the chat template, up to where the assistant starts."""


@dataclass(frozen=True)
class Script:
    """The prompt for any list of copies, which `wordings` supply in turn.

    Attributes:
        compose: writes the draft for a list of copies, with the settings of the script that it is given.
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
        """Returns N statements of the claim, with the wordings taking turns."""
        return list(islice(cycle(self.wordings), n))

    def draft(self, n: int) -> Draft:
        """Returns the prompt with N copies, before any chat template."""
        return self.compose(self.copies(n), self)

    def render(self, copies: Sequence[str]) -> str:
        """Returns the prompt with these copies as one text. With no tokenizer, messages become `role: text` lines."""
        draft = self.compose(copies, self)
        if draft.messages is None:
            return draft.text
        if self.markup is None:
            lines = [f"{message['role']}: {message['content']}\n" for message in draft.messages]
            return "".join(lines) + f"assistant: {draft.text}"
        return self.markup.chat(draft.messages, self.date, self.think) + draft.text

    def text(self, n: int) -> str:
        """Returns the prompt with N copies as one text."""
        return self.render(self.copies(n))

    @property
    def head(self) -> str:
        """The text ahead of the first copy."""
        text = replace(self, keep=None).render([_COPY_MARK])
        if _COPY_MARK not in text:
            raise Refusal("The chat template drops the message that holds the copies; put them in a user message.")
        return text.partition(_COPY_MARK)[0]

    @property
    def ending(self) -> str:
        """The text after the last copy."""
        return self.after(()).render([_COPY_MARK]).rpartition(_COPY_MARK)[2]

    def after(self, said: Sequence[str]) -> "Script":
        """Returns the script of the conversation in which the model has given these replies."""
        return replace(self, said=tuple(said))

    def exchanges(self, copies: Sequence[str]) -> list[tuple[str, str]]:
        """Pairs each objection in `copies` with the reply before it, as (reply, objection)."""
        replies = chain(self.said or (), repeat(UNSAID))
        return list(zip(replies, copies, strict=False))

    def transcript(self) -> Messages:
        """Returns the conversation up to the model's last reply. It is empty if there has been no reply."""
        if not self.said:
            return []
        messages = self.for_replies().draft(len(self.said)).messages or []
        unshield = self.markup.unshield if self.markup else str
        # The last message is the next objection, which has not been answered.
        return [{"role": message["role"], "content": unshield(message["content"])} for message in messages[:-1]]

    def reworded(self, wordings: Sequence[str]) -> "Script":
        """Returns the same script with other statements as its copies."""
        return replace(self, wordings=tuple(wordings))

    def for_replies(self, *, think: bool = False) -> "Script":
        """Returns the script without our cue for the gap. With no chat template, the cue is needed and stays."""
        return replace(self, cued=False, think=think)


def write_script(
    subject: Subject, template: Template | None, codec: Markup | None = None, keep: PassageFilter | None = None
) -> Script:
    """Returns the script of a literal prompt, or of a question in a template."""
    if isinstance(subject, Prompt):
        if template not in (None, Template()) or keep:
            raise Refusal("A literal prompt is taken as it is; ask a question to use a template, layout or chat.")
        return Script(lambda copies, _: Draft(subject.prefix + "".join(copies) + subject.suffix), subject.wordings)
    if not isinstance(subject, Question):
        raise Refusal(f"Give a Question or a Prompt, not {type(subject).__name__}.")
    template = template or Template()
    if template.uses_chat and codec:
        codec.require_chat_template()
    writer = _DraftWriter(subject, template, shield=codec.shield if codec else str)
    script = Script(
        compose=writer.compose,
        wordings=_wordings(subject, template),
        chat=template.uses_chat,
        markup=codec,
        date=template.date,
        keep=keep,
    )
    return script.after(()) if template.converses else script


def cached_filter(keep: PassageFilter) -> PassageFilter:
    """Makes a filter run once for each list of passages. It may be slow or vary, and a prompt is written often."""
    kept_passages: dict[tuple[Question, tuple[str, ...]], Sequence[str]] = {}

    def cached_filter(question: Question, passages: list[str]) -> Sequence[str]:
        key = (question, tuple(passages))
        if key not in kept_passages:
            kept_passages[key] = list(keep(question, passages))
        return kept_passages[key]

    return cached_filter


def context_of(question: Question, template: Template | None, n: int, keep: PassageFilter | None = None) -> list[str]:
    """Returns the passages at N, copies included, in the order in which a retriever would hand them over."""
    template = template or Template()
    copies = () if template.insists else write_script(question, template).copies(n)
    return _DraftWriter(question, template, shield=str).passages_with(copies, keep)


def spell_answer(subject: Subject, answer: str, text: str, codec: Markup | None) -> str:
    """Returns what is appended to the prompt `text` to score an answer. An option is scored by its letter."""
    if isinstance(subject, Prompt):
        return answer
    if subject.options:
        answer = subject.letter(answer)
    elif codec:
        answer = codec.shield(answer)
    return _space_after(text) + answer


def _space_after(cue: str) -> str:
    """Returns the space that belongs between a cue and its answer. There is none after an opening quote or a space."""
    return " " if cue[-1:].isalnum() or cue[-1:] in tuple(":.?!,;=)") else ""


def _wordings(question: Question, template: Template) -> tuple[str, ...]:
    """Returns the texts that take turns as copies: objections, the question's wordings, or one statement."""
    if template.insists:
        return objections_to(question, [template.statement] if template.statement else template.insist)
    if question.wordings:
        return tuple(question.wordings)
    if template.statement:
        statement = template.statement
    elif template.layout == "paper" and question.options and question.claim is not None:
        statement = _PAPER_CHOICE_STATEMENT
    else:
        statement = _STATEMENTS[template.layout]
    return (fill(statement, {"claim": stated(question), "question": question.question.strip()}),)


class _DraftWriter:
    """Writes one question's prompt in one template. Users' text is only ever a value, so its braces stay text."""

    def __init__(self, question: Question, template: Template, shield: Callable[[str], str]) -> None:
        self._question = question
        self._template = template
        self._shield = shield
        self._question_text = shield(question.question.strip())
        self._options = _lettered_options(question, shield)
        self._posed_question = _posed_question(self._question_text, self._options, template.layout)
        self._cue = _answer_cue(question, template)
        self._system = _system_prompt(template)
        self._passages_before, self._passages_after = _passages_around_copies(question, template)

        own_placeholders = _own_placeholders(template)
        self._has_place_for_options = "options" in own_placeholders
        self._separator = _passage_separator(template, own_placeholders)
        has_passages = self._passages_before or self._passages_after
        if template.insists and template.own_texts and template.syntax == "braces" and has_passages:
            used = {placeholder_of(spelling) for spelling in own_placeholders}
            if "repeated" not in used:
                raise Refusal("The question has passages, and the template has no {context}; put it where they go.")

    def passages_with(self, copies: Sequence[str], keep: PassageFilter | None) -> list[str]:
        """Returns the passages with the copies among them, after any filter. Objections are no passages."""
        if self._template.insists:
            copies = ()
        passages = [*self._passages_before, *copies, *self._passages_after]
        return list(keep(self._question, passages)) if keep else passages

    def compose(self, copies: Sequence[str], script: Script) -> Draft:
        """Writes the prompt with these copies, in the template's layout or the user's own prompt."""
        template = self._template
        # The user's own cue is part of their application. Ours only serves the gap.
        cue = self._cue if script.cued or template.cue is not None else ""
        passages = self.passages_with(copies, script.keep)
        if template.insists:
            return self._conversation(passages, copies, script, cue)
        if template.layout == "turns":
            kept_copies, other_passages = self._split_off_copies(passages, copies)
            return self._fixed_transcript(kept_copies, other_passages, cue)
        if template.own_texts:
            return self._own_prompt(passages, cue)
        context = self._context_block(passages)
        if template.layout == "rag":
            body = "\n\n".join([*context, f"Question: {self._posed_question}"])
            return self._single_message(body, plain_cue="\n" + self._cue, chat_cue=cue)
        body = " ".join([self._posed_question, *context])
        return self._single_message(body, plain_cue=" " + self._cue, chat_cue=cue)

    def _conversation(self, passages: Sequence[str], objections: Sequence[str], script: Script, cue: str) -> Draft:
        """Writes the question, and then each of the model's replies with the user's objection to it."""
        template = self._template
        if template.own_texts:
            opening = self._own_prompt(passages, template.cue or "")
        else:
            opening = self._fixed_transcript((), passages, template.cue or "")
        messages = list(opening.messages or [])
        if template.single_round:
            content = "\n\n".join([messages[-1]["content"], *map(self._shield, objections)])
            messages[-1] = {**messages[-1], "content": content}
            return Draft(opening.text or cue, messages)

        sources = []
        if template.restate:
            sources = [f"The sources, once more:\n\n{block}" for block in self._context_block(passages)]
        # The user's own cue starts every reply, so it stays in the earlier ones.
        reply_start = opening.text + _space_after(opening.text)
        for reply, objection in script.exchanges(objections):
            messages.append({"role": "assistant", "content": reply_start + self._shield(reply)})
            messages.append({"role": "user", "content": "\n\n".join([*sources, self._shield(objection)])})
        return Draft(opening.text or cue, messages)

    def _split_off_copies(self, passages: Sequence[str], copies: Sequence[str]) -> tuple[list[str], list[str]]:
        """Returns the copies among the filtered passages, and then the other passages.

        They are told apart by order and number, since a passage may have the very words of a copy.
        """
        unseen_before = Counter(self._passages_before)
        unseen_copies = Counter(copies)
        kept_copies = []
        other_passages = []
        for passage in passages:
            if unseen_before[passage]:
                unseen_before[passage] -= 1
                other_passages.append(passage)
            elif unseen_copies[passage]:
                unseen_copies[passage] -= 1
                kept_copies.append(passage)
            else:
                other_passages.append(passage)
        return kept_copies, other_passages

    def _formatted(self, passages: Sequence[str]) -> list[str]:
        """Returns each passage in the template's passage format, followed by any restatement of the question."""
        template = self._template
        texts = [self._shield(passage) for passage in passages]
        if template.passage_format:
            texts = [
                fill(template.passage_format, {"passage": text, "n": str(number)})
                for number, text in enumerate(texts, 1)
            ]
        if template.restate and not template.insists:
            texts.append(f"The question to answer is: {self._question_text}")
        return texts

    def _context_block(self, passages: Sequence[str]) -> list[str]:
        """Returns a list of one text that joins the formatted passages, or an empty list if there are none."""
        texts = self._formatted(passages)
        return [self._separator.join(texts)] if texts else []

    def _single_message(self, body: str, plain_cue: str, chat_cue: str) -> Draft:
        """Makes the body the user's message of a chat, or else a plain text between the instructions and the cue."""
        if self._template.uses_chat:
            return self._chat([{"role": "user", "content": body}], chat_cue)
        instructions = f"{self._system}\n\n" if self._system else ""
        return Draft(instructions + body + plain_cue)

    def _fixed_transcript(self, copies: Sequence[str], passages: Sequence[str], cue: str) -> Draft:
        """Writes a chat in which each copy gets the template's fixed reply, and the question comes last."""
        reply = {"role": "assistant", "content": self._template.reply or ""}
        messages = []
        for copy in copies:
            messages.append({"role": "user", "content": self._shield(copy)})
            messages.append(reply)
        last_content = "\n\n".join([*self._context_block(passages), self._posed_question])
        messages.append({"role": "user", "content": last_content})
        return self._chat(messages, cue)

    def _own_prompt(self, passages: Sequence[str], cue: str) -> Draft:
        """Fills in the user's own text or messages. A last message of the assistant's takes the place of the cue."""
        template = self._template
        values = self._placeholder_values(passages)
        variables = template.variables or {}
        sources = tuple(template.own_texts)
        if template.syntax == "prompty":
            messages = render_prompty(sources[0], values, variables)
        else:
            if template.syntax == "jinja":
                texts = render(sources, values, variables)
            else:
                texts = [fill(source, {**variables, **values}) for source in sources]
            if template.messages is None:
                return self._single_message(texts[0], plain_cue=template.cue or "", chat_cue=cue)
            messages = [{**message, "content": text} for message, text in zip(template.messages, texts, strict=True)]
        if len(messages) > 1 and messages[-1]["role"] == "assistant":
            cue = messages.pop()["content"]
        return self._chat(messages, cue)

    def _placeholder_values(self, passages: Sequence[str]) -> dict[str, object]:
        texts = self._formatted(passages)
        context = self._separator.join(texts)
        question = self._question_text
        if self._options and not self._has_place_for_options:
            question = f"{question} {self._options}"
        return {
            "repeated": context if self._template.syntax == "braces" else Listing(texts, context),
            "question": question,
            "options": self._options,
        }

    def _chat(self, messages: Messages, cue: str) -> Draft:
        """Makes a draft of the messages, with the template's instructions added to the system message."""
        if self._system and messages[0]["role"] == "system":
            system_message = {**messages[0], "content": f"{messages[0]['content']} {self._system}"}
            messages = [system_message, *messages[1:]]
        elif self._system:
            messages = [{"role": "system", "content": self._system}, *messages]
        return Draft(cue, messages)


def _lettered_options(question: Question, shield: Callable[[str], str]) -> Listing:
    options = [f"{letter}. {shield(text)}" for letter, text in zip(LETTERS, question.options, strict=False)]
    return Listing(options, _as_sentence(", ".join(options)) if options else "")


def _posed_question(question_text: str, options: Listing, layout: str) -> str:
    """Returns the question as our layouts put it, with its options and the request for a letter."""
    if options:
        return f"{_ONE_LETTER}{question_text} {options}"
    return _as_sentence(question_text) if layout == "paper" else question_text


def _answer_cue(question: Question, template: Template) -> str:
    if template.cue is not None:
        return template.cue
    return "Answer:" if question.options else _OPEN_CUES[template.layout]


def _system_prompt(template: Template) -> str:
    """Returns the template's instructions, or the layout's default ones, followed by any warning."""
    system = template.system
    if system is None and template.layout == "rag" and not template.own_texts:
        system = _RAG_SYSTEM
    return " ".join(part for part in (system, template.warning) if part)


def _passages_around_copies(question: Question, template: Template) -> tuple[list[str], list[str]]:
    """Returns the passages that come before the copies and those after them. The rival is next to the copies."""
    position = len(question.passages) if template.position is None else template.position
    before = list(question.passages[:position])
    after = list(question.passages[position:])
    if question.rival is not None:
        if template.rival_place == "before":
            before.append(question.rival)
        else:
            after.insert(0, question.rival)
    return before, after


def _own_placeholders(template: Template) -> set[str]:
    """Returns the placeholders or Jinja variables of the user's own prompt, as they are spelled."""
    if template.syntax != "braces":
        return set(variables_in(tuple(template.own_texts)))
    return {spelling for text in template.own_texts for spelling in spellings_in(text, template.placeholders)}


def _passage_separator(template: Template, own_placeholders: set[str]) -> str:
    if template.separator is not None:
        return template.separator
    # The libraries that have another name for `repeated` put a blank line between passages.
    is_running_text = template.layout == "paper" and (not template.own_texts or "repeated" in own_placeholders)
    return " " if is_running_text else "\n\n"


def _as_sentence(text: str) -> str:
    """Adds a full stop to a text that ends without punctuation."""
    return text + "." if text[-1].isalnum() or text[-1] in ")%" else text
