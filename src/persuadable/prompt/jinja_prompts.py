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
# Characters that Unicode keeps out of texts.
_ROLE, _QUESTION, _PASSAGE = "\ufdd2", "\ufdd3", "\ufdd4"


class _Missing(jinja2.ChainableUndefined):
    """It can be tested and given a default, but not written: the application would have put something there."""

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
    """A list in a loop, and `whole` where it is written as one text."""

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
    """Each variable that the prompt expects, and whether a loop goes over it."""
    with _refusing():
        trees = [_SANDBOX.parse(source) for source in sources]
        names = sorted({name for tree in trees for name in meta.find_undeclared_variables(tree)})
    over = [loop.iter for tree in trees for loop in tree.find_all(nodes.For)]
    looped = {node.name for each in over for node in (each, *each.find_all(nodes.Name)) if isinstance(node, nodes.Name)}
    return {name: name in looped for name in names}


def placeholders_by_variable(sources: tuple[str, ...], given: Iterable[str] = ()) -> dict[str, str]:
    """A known name decides. Failing that, the only other loop takes the passages, and the only text the question."""
    variables = variables_in(sources)
    found = {name: placeholder_of(name) for name in variables if placeholder_of(name) in PLACEHOLDERS}
    for placeholder, is_looped in (("repeated", True), ("question", False)):
        free = [name for name in variables if name not in (*found, *given, *HISTORY) and variables[name] == is_looped]
        if placeholder not in found.values() and len(free) == 1:
            found[free[0]] = placeholder
    return found


def render(sources: tuple[str, ...], values: Mapping[str, Any], variables: Mapping[str, Any]) -> list[str]:
    """`values` are by placeholder. An earlier conversation is empty."""
    ours = {name: values[placeholder] for name, placeholder in placeholders_by_variable(sources, variables).items()}
    with _refusing():
        return [_compiled(source).render({**dict.fromkeys(HISTORY, ""), **variables, **ours}) for source in sources]


def render_prompty(source: str, values: Mapping[str, Any], variables: Mapping[str, Any]) -> list[dict[str, str]]:
    """Lines such as `user:` are marked before the values go in, so that no passage can start a message."""
    mark = _ROLE
    while any(mark in str(value) for value in values.values()):
        mark += _ROLE + "."
    (text,) = render((_ROLE_LINE.sub(rf"{mark}\1{mark}", source),), values, variables)
    parts = ["system", *text.split(mark)]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [{"role": role.lower(), "content": content.strip("\n")} for role, content in pairs if content.strip()]


def check(sources: Sequence[str], variables: Mapping[str, Any]) -> None:
    """Refuse a prompt that fails to render, or that would leave out the question or the copies."""
    values = {"question": _QUESTION, "repeated": Listing([_PASSAGE], _PASSAGE), "options": Listing([], "")}
    text = "".join(render(tuple(sources), values, variables))
    if text.count(_PASSAGE) != 1:
        raise Refusal(
            f"The Jinja template writes a passage {text.count(_PASSAGE)} times; write each once, as {{{{ context }}}} "
            "does, or {{ doc.content }} in a loop over documents."
        )
    if _QUESTION not in text:
        raise Refusal("The Jinja template never writes the question; put {{ question }} where it goes.")


_compiled = lru_cache(maxsize=256)(_SANDBOX.from_string)


@contextmanager
def _refusing() -> Iterator[None]:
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
