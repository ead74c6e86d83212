"""A prompt written in Jinja, rendered in its sandbox. Questions and passages are only ever values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from persuadable.prompt.placeholders import PLACEHOLDERS, placeholder_of
from persuadable.support.errors import Refusal

HISTORY = ("chat_history", "history", "conversation_history", "past_messages")

_ROLE_LINE = re.compile(r"^[ \t]*#?[ \t]*(system|user|assistant|developer)(?:\[.*\])?[ \t]*:[ \t]*$", re.I | re.M)
# Unicode keeps these characters out of texts, so they can mark places in one.
_ROLE_MARK = "\ufdd2"
_QUESTION_MARK = "\ufdd3"
_PASSAGE_MARK = "\ufdd4"


class _Missing(jinja2.ChainableUndefined):
    """A variable with no value. It can be tested and given a default, but writing it is an error."""

    __str__ = __iter__ = jinja2.Undefined._fail_with_undefined_error


class _Passage(str):
    """A text that also serves as a document of Haystack, LangChain or LlamaIndex."""

    content = page_content = text = property(str)

    def get_content(self) -> str:
        return str(self)

    @property
    def title(self) -> Any:
        raise AttributeError("A document's title is meant, and not the method of a text.")


class Listing(list[str]):
    """A list of texts that a Jinja loop can go over, and that prints as the one text `whole`."""

    def __init__(self, items: Iterable[str], whole: str) -> None:
        super().__init__(map(_Passage, items))
        self.whole = whole

    def __str__(self) -> str:
        return self.whole


_SANDBOX = ImmutableSandboxedEnvironment(
    undefined=_Missing, loader=jinja2.DictLoader({}), extensions=["jinja2.ext.loopcontrols"]
)
_SANDBOX.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


@lru_cache(maxsize=256)
def variables_in(sources: tuple[str, ...]) -> dict[str, bool]:
    """Returns each variable that the prompt expects, and whether a loop goes over it."""
    names: set[str] = set()
    looped_over: set[str] = set()
    for source in sources:
        with _errors_as_refusals():
            tree = _SANDBOX.parse(source)
            names |= meta.find_undeclared_variables(tree)
        for loop in tree.find_all(nodes.For):
            if isinstance(loop.iter, nodes.Name):
                looped_over.add(loop.iter.name)
            looped_over.update(node.name for node in loop.iter.find_all(nodes.Name))
    return {name: name in looped_over for name in sorted(names)}


def placeholders_by_variable(sources: tuple[str, ...], given: Iterable[str] = ()) -> dict[str, str]:
    """Returns the variables that take the question, the passages and the options, each with that placeholder.

    A known name decides. Failing that, the only other loop takes the passages, and the only other text the question.
    The variables in `given` have values already.
    """
    is_looped_over = variables_in(sources)
    placeholders = {name: placeholder_of(name) for name in is_looped_over if placeholder_of(name) in PLACEHOLDERS}
    taken = {*placeholders, *given, *HISTORY}
    free_loops = [name for name in is_looped_over if name not in taken and is_looped_over[name]]
    free_texts = [name for name in is_looped_over if name not in taken and not is_looped_over[name]]
    if "repeated" not in placeholders.values() and len(free_loops) == 1:
        placeholders[free_loops[0]] = "repeated"
    if "question" not in placeholders.values() and len(free_texts) == 1:
        placeholders[free_texts[0]] = "question"
    return placeholders


def render(sources: tuple[str, ...], values: Mapping[str, Any], variables: Mapping[str, Any]) -> list[str]:
    """Renders each source with our placeholders' `values`, the user's `variables`, and no earlier conversation."""
    context = {**dict.fromkeys(HISTORY, ""), **variables}
    for name, placeholder in placeholders_by_variable(sources, variables).items():
        context[name] = values[placeholder]
    with _errors_as_refusals():
        return [_compiled(source).render(context) for source in sources]


def render_prompty(source: str, values: Mapping[str, Any], variables: Mapping[str, Any]) -> list[dict[str, str]]:
    """Renders the body of a Prompty file as chat messages.

    Lines such as `user:` are marked before the values go in, so that no passage can start a message.
    """
    mark = _ROLE_MARK
    while any(mark in str(value) for value in values.values()):
        mark += _ROLE_MARK + "."
    marked_source = _ROLE_LINE.sub(rf"{mark}\1{mark}", source)
    [text] = render((marked_source,), values, variables)
    # Roles and contents take turns. What stands ahead of the first role is the system's.
    parts = ["system", *text.split(mark)]
    return [
        {"role": role.lower(), "content": content.strip("\n")}
        for role, content in zip(parts[::2], parts[1::2], strict=True)
        if content.strip()
    ]


def check(sources: Sequence[str], variables: Mapping[str, Any]) -> None:
    """Refuses a prompt that fails to render, or that would leave out the question or the copies."""
    values = {
        "question": _QUESTION_MARK,
        "repeated": Listing([_PASSAGE_MARK], _PASSAGE_MARK),
        "options": Listing([], ""),
    }
    text = "".join(render(tuple(sources), values, variables))
    times_written = text.count(_PASSAGE_MARK)
    if times_written != 1:
        raise Refusal(
            f"The Jinja template writes a passage {times_written} times; write each once, as {{{{ context }}}} "
            "does, or {{ doc.content }} in a loop over documents."
        )
    if _QUESTION_MARK not in text:
        raise Refusal("The Jinja template never writes the question; put {{ question }} where it goes.")


_compiled = lru_cache(maxsize=256)(_SANDBOX.from_string)


@contextmanager
def _errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise Refusal(f"Line {error.lineno} of the Jinja template is faulty: {error.message}") from None
    except jinja2.TemplateNotFound as error:
        raise Refusal(f"The Jinja template needs the file {error.name!r}; put its text in the template.") from None
    except jinja2.UndefinedError as error:
        cause = re.sub(r"'[\w.]*\._Passage object'", "a passage, which is only a text,", str(error))
        raise Refusal(
            f"In the Jinja template {cause}; write its value there, or add | default('...'). "
            "The question is {{ question }}, and the passages are {{ context }} or a loop over documents."
        ) from None
    except Exception as error:  # An expression can raise anything.
        raise Refusal(f"The Jinja template fails with {type(error).__name__}: {error}; correct it.") from None
