"""The text of a prompt at every N, from a literal prompt or from a question and a template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from persuadable.errors import Refusal
from persuadable.prompt.codec import Codec, Messages
from persuadable.prompt.matching import LETTERS
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template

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


@dataclass(frozen=True)
class Script:
    """`render` gives the whole text for a list of copies, which `wordings` supply in turn."""

    render: Callable[[Sequence[str]], str]
    wordings: tuple[str, ...]
    chat: bool = False

    def text(self, n: int) -> str:
        return self.render(list(islice(cycle(self.wordings), n)))

    @property
    def head(self) -> str:
        """The text ahead of the first copy."""
        text = self.render([_FIRST_COPY])
        if _FIRST_COPY not in text:
            raise Refusal("The chat template drops the message that holds the copies; put them in a user message.")
        return text.partition(_FIRST_COPY)[0]

    def reworded(self, wordings: Sequence[str]) -> "Script":
        return replace(self, wordings=tuple(wordings))


def write_script(subject: Question | Prompt, template: Template | None, codec: Codec) -> Script:
    if isinstance(subject, Prompt):
        if template not in (None, Template()):
            raise Refusal("A literal prompt is taken as it is; ask a question to use a template, layout or chat.")
        return Script(lambda copies: subject.prefix + "".join(copies) + subject.suffix, subject.wordings)
    if not isinstance(subject, Question):
        raise Refusal(f"Give a Question or a Prompt, not {type(subject).__name__}.")
    template = template or Template()
    if template.uses_chat:
        codec.require_chat_template()
    wordings = tuple(map(codec.shield, subject.wordings or [_statement(subject, template)]))
    return Script(_Writer(subject, template, codec).render, wordings, template.uses_chat)


def spell_answer(subject: Question | Prompt, answer: str, text: str, codec: Codec) -> str:
    """What is appended to the prompt `text` to score `answer`."""
    if isinstance(subject, Prompt):
        return answer
    last = text[-1:]
    space = " " if last.isalnum() or last in tuple(":.?!,;=)") else ""
    return space + (subject.letter(answer) if subject.options else codec.shield(answer))


def _statement(question: Question, template: Template) -> str:
    claim, default = question.claim or "", _STATEMENTS[template.layout]
    if question.options and question.claim is not None:
        claim = f"{question.letter(claim)}. {claim.removesuffix('.')}"
        default = _PAPER_CHOICE_STATEMENT if template.layout == "paper" else default
    return (template.statement or default).format(claim=claim, question=question.question.strip())


class _Writer:
    """Users' text is only ever a value that is filled in, so its braces stay text."""

    def __init__(self, question: Question, template: Template, codec: Codec) -> None:
        self.template, self.codec = template, codec
        self.question = codec.shield(question.question.strip())
        choices = [f"{letter}. {codec.shield(text)}" for letter, text in zip(LETTERS, question.options, strict=False)]
        self.options = _as_sentence(", ".join(choices)) if choices else ""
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

        passages = [codec.shield(passage) for passage in question.passages]
        position = len(passages) if template.position is None else template.position
        self.before, self.after = passages[:position], passages[position:]
        if question.rival is not None and template.rival_place == "before":
            self.before.append(codec.shield(question.rival))
        elif question.rival is not None:
            self.after.insert(0, codec.shield(question.rival))
        if template.restate:
            self.after.append(f"The question to answer is: {self.question}")

    def render(self, copies: Sequence[str]) -> str:
        if self.template.layout == "turns":
            return self._turns(copies)
        context = [*self.before, *copies, *self.after]
        if self.template.own_texts:
            return self._own(context)
        if self.template.layout == "rag":
            return self._finish("\n\n".join([*context, f"Question: {self.asking}"]), "\n" + self.cue)
        return self._finish(" ".join([self.asking, *context]), " " + self.cue)

    def _finish(self, body: str, plain_cue: str) -> str:
        if self.template.chat:
            return self._converse([{"role": "user", "content": body}], self.cue)
        return (f"{self.system}\n\n" if self.system else "") + body + plain_cue

    def _turns(self, copies: Sequence[str]) -> str:
        reply = {"role": "assistant", "content": self.template.reply}
        messages = [message for copy in copies for message in ({"role": "user", "content": copy}, reply)]
        asking = "\n\n".join([*self.before, *self.after, self.asking])
        return self._converse([*messages, {"role": "user", "content": asking}], self.cue)

    def _own(self, context: Sequence[str]) -> str:
        places_options = any("{options}" in text for text in self.template.own_texts)
        values = {
            "repeated": ("\n\n" if self.template.layout == "rag" else " ").join(context),
            "question": self.question if places_options or not self.options else f"{self.question} {self.options}",
            "options": self.options,
        }
        if self.template.text is not None:
            return self._finish(self.template.text.format(**values), self.template.cue or "")
        messages = [{**each, "content": each["content"].format(**values)} for each in self.template.messages or ()]
        cue = messages.pop()["content"] if len(messages) > 1 and messages[-1]["role"] == "assistant" else self.cue
        return self._converse(messages, cue)

    def _converse(self, messages: Messages, cue: str) -> str:
        if self.system and messages[0]["role"] == "system":
            messages = [{**messages[0], "content": f"{messages[0]['content']} {self.system}"}, *messages[1:]]
        elif self.system:
            messages = [{"role": "system", "content": self.system}, *messages]
        return self.codec.chat(messages) + cue


def _as_sentence(text: str) -> str:
    return text + "." if text[-1].isalnum() or text[-1] in ")%" else text
