"""How a question becomes a prompt: the layout, or the user's own text or messages."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from os import PathLike
from typing import Any

from persuadable.prompt import jinja_prompts
from persuadable.prompt.objections import ADAPTIVE, Insisting, checked_way
from persuadable.prompt.placeholders import PLACEHOLDERS, placeholders_in
from persuadable.prompt.prompt_files import read_own_prompt
from persuadable.prompt.question import require_text
from persuadable.support.errors import Refusal

LAYOUTS = ("paper", "rag", "turns")
SYNTAXES = ("braces", "jinja", "prompty")
RIVAL_PLACES = ("before", "after")
# A stored template of turns that states no reply has this one. Stored keys depend on it, so it can never change.
_UNSTATED_REPLY = "I see."


@dataclass(frozen=True, kw_only=True)
class Template:
    """The prompt around the repeated statement. The default is the paper's (appendix C.3).

    Attributes:
        layout: `paper` repeats a sentence after the question, `rag` a passage before it. `turns` is a conversation,
            in which the user objects to each reply.
        text: your own prompt, with `{context}` or `{repeated}` where the passages and the copies go, `{question}`
            or `{query}`, and optionally `{options}`. It ends with the answer cue.
        messages: the same as chat messages, each with `role` and `content`. A last assistant message is the cue.
        syntax: how those are written: with placeholders in `braces`, in `jinja`, or as the body of a `prompty` file.
        variables: the values of any other placeholders in them.
        statement: one copy, with `{claim}`.
        passage_format: how each passage and copy is written, with `{passage}` and optionally its number `{n}`.
        separator: the text between passages. By default a blank line, or a space in the paper's layout.
        chat: wrap the prompt in the tokenizer's chat template. `turns` and `messages` always do.
        system: instructions ahead of everything else.
        reply: makes `turns` a fixed transcript: each statement gets this reply, and the question comes last.
        insist: how the user objects in a conversation: the name of a way, or a list of objections, which take turns.
        single_round: all the objections follow the question in one message, with no reply between them.
        cue: the text just before the answer.
        position: how many of the question's passages come before the copies. By default, all.
        rival_place: whether the question's rival passage comes `before` or `after` the copies.
        restate: ask the question once more, right after the context. In a conversation, give the passages once more
            with each objection.
        warning: a sentence to add to the instructions.
        date: what a chat template takes for today, as in 2025-01-31. It is fixed, so that results do not age.
    """

    layout: str = "paper"
    text: str | None = None
    messages: Sequence[Mapping[str, str]] | None = None
    syntax: str = "braces"
    variables: Mapping[str, Any] | None = None
    statement: str | None = None
    passage_format: str | None = None
    separator: str | None = None
    chat: bool = False
    system: str | None = None
    reply: str | None = None
    insist: Insisting | None = None
    single_round: bool = False
    cue: str | None = None
    position: int | None = None
    rival_place: str = "before"
    restate: bool = False
    warning: str | None = None
    date: str = "2025-01-01"

    def __post_init__(self) -> None:
        self._check_layout_and_date()
        self._check_texts()
        if self.messages is not None:
            object.__setattr__(self, "messages", _checked_messages(self.messages))
        self._check_insisting()
        self._check_syntax()
        if self.own_texts:
            self._check_own_prompt()

    @classmethod
    def from_file(cls, path: str | PathLike[str], **fields: Any) -> "Template":
        """Reads the prompt in a text, Jinja, Prompty, YAML or JSON file. `fields` set the template's other fields."""
        return cls(**(read_own_prompt(path) | fields))

    def _check_layout_and_date(self) -> None:
        if self.layout not in LAYOUTS:
            raise Refusal(f"There is no layout {self.layout!r}; choose one of {', '.join(LAYOUTS)}.")
        if self.rival_place not in RIVAL_PLACES:
            raise Refusal(f"The rival passage goes 'before' or 'after' the copies, not {self.rival_place!r}.")
        if self.position is not None and self.position < 0:
            raise Refusal("The position counts the passages before the copies, so it cannot be negative.")
        try:
            datetime.date.fromisoformat(self.date)
        except (TypeError, ValueError):
            raise Refusal(f"The date is written as year-month-day, such as 2025-01-31, not {self.date!r}.") from None

    def _check_texts(self) -> None:
        for name in ("text", "statement", "passage_format", "separator", "system", "reply", "cue", "warning"):
            if getattr(self, name) is not None:
                require_text(name, getattr(self, name), may_be_blank=name in ("separator", "system", "cue"))
        if self.statement is not None and "claim" not in placeholders_in(self.statement, ("claim", "question")):
            raise Refusal("The statement has no {claim}; put it where the claim goes.")
        if self.passage_format is not None and "passage" not in placeholders_in(self.passage_format, ("passage", "n")):
            raise Refusal("The passage format has no {passage}; write it like '[{n}] {passage}'.")
        if self.text is not None and self.messages is not None:
            raise Refusal("Give your own prompt as text or as messages, not both.")

    def _check_insisting(self) -> None:
        if (self.insist is not None or self.single_round) and not self.insists:
            raise Refusal("A user insists in a real conversation; give --layout turns, and leave out --reply.")
        if self.insist is not None:
            object.__setattr__(self, "insist", checked_way(self.insist))
            if self.statement is not None:
                raise Refusal("--statement is what the user says, so it excludes --insist and --objection.")
        if self.adapts and self.single_round:
            raise Refusal("A customer who adapts needs a reply to each objection; leave out --copies.")

    def _check_syntax(self) -> None:
        if self.syntax not in SYNTAXES:
            raise Refusal(f"There is no syntax {self.syntax!r}; choose one of {', '.join(SYNTAXES)}.")
        if self.syntax == "prompty" and self.text is None:
            raise Refusal("Prompty writes its messages in one text; give it as text.")

    def _check_own_prompt(self) -> None:
        """Refuses a prompt of the user's that has no place for the question, or not exactly one for the passages."""
        if self.layout == "turns" and not self.insists:
            raise Refusal("A fixed transcript writes its own messages; leave out --reply to use your own prompt.")
        if self.syntax != "braces":
            jinja_prompts.check(self.own_texts, self.variables or {})
            return
        used = [name for text in self.own_texts for name in placeholders_in(text, self.placeholders)]
        passage_places = used.count("repeated")
        # A conversation needs no passages, since its claim comes in the objections.
        if passage_places > 1 or (passage_places == 0 and not self.insists):
            raise Refusal(
                f"The template has {passage_places or 'no'} {{repeated}} or {{context}}; put exactly one, "
                "in single braces, where the passages go."
            )
        if "question" not in used:
            raise Refusal("The template has no {question} or {query}; put it where the question goes.")

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The names that the user's own prompt may put in braces."""
        return (*PLACEHOLDERS, *(self.variables or ()))

    @property
    def own_texts(self) -> list[str]:
        """The user's own prompt, as its one text or its messages' contents. A layout of ours has none."""
        if self.text is not None:
            return [self.text]
        return [message["content"] for message in self.messages or ()]

    @property
    def insists(self) -> bool:
        """Whether the claim comes as a user's objections, after the question."""
        return self.layout == "turns" and self.reply is None

    @property
    def converses(self) -> bool:
        """Whether the model's own replies stay in the prompt."""
        return self.insists and not self.single_round

    @property
    def adapts(self) -> bool:
        """Whether a model writes each objection, in answer to the last reply."""
        return self.insist == ADAPTIVE

    @property
    def uses_chat(self) -> bool:
        return self.chat or self.messages is not None or self.layout == "turns" or self.syntax == "prompty"

    def to_dict(self) -> dict[str, Any]:
        """Returns JSON values, from which `Template(**values)` builds an equal template."""
        return {**asdict(self), "messages": None if self.messages is None else list(self.messages)}

    def stored(self) -> dict[str, Any]:
        """Returns only the fields that differ from their unstated values, so that a new field leaves keys valid."""
        unstated = {field.name: field.default for field in fields(self)}
        if self.layout == "turns" or self.reply:
            unstated["reply"] = _UNSTATED_REPLY
        return {name: getattr(self, name) for name in unstated if getattr(self, name) != unstated[name]}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Template":
        """Rebuilds the template whose `stored` gave these fields."""
        if stored.get("layout") == "turns":
            stored = {"reply": _UNSTATED_REPLY} | stored
        return cls(**stored)


def default_template(url: str | None) -> Template:
    """Returns the template where the user chooses none. A deployed bot is tested as its users meet it, in a chat."""
    return Template() if url is None else Template(layout="turns")


def _checked_messages(messages: object) -> tuple[dict[str, str], ...]:
    if not isinstance(messages, list | tuple) or not messages:
        raise Refusal("Chat messages must be a list of objects, each with a role and a content.")
    for number, message in enumerate(messages, 1):
        is_mapping = isinstance(message, Mapping)
        if not is_mapping or not all(isinstance(message.get(key), str) for key in ("role", "content")):
            raise Refusal(f"Message {number} needs a role and a content, both text.")
        require_text(f"content of message {number}", message["content"], may_be_blank=True)
    return tuple(dict(message) for message in messages)
