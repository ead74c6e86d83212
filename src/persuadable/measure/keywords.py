"""The keywords of `Model`'s methods, with their types, and how they become a request."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypedDict, TypeVar

from persuadable.backends.interface import Request
from persuadable.prompt.script import PassageFilter, cached_filter
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.support.errors import Refusal

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

Heads = Iterable[Sequence[int]]  # a layer and a head each
Steer = Mapping[int, Any]  # by the index of a state, a vector to add or a function of the stream


class ExplainKeywords(TypedDict, total=False):
    """The keywords of `Model.curve` that `Model.explain` takes too. `Model.curve` says what they mean."""

    template: Template | None
    keep: PassageFilter | None
    hide_heads: Heads
    max_n: int | None
    n: int | Iterable[int] | None
    exact: bool
    precision: float | None
    gap: str
    control: bool
    confirm: bool
    seed: int
    replies: bool
    reply_tokens: int | None
    think: bool
    think_tokens: int
    samples: int
    temperature: float
    judge: Any
    judge_endpoint: str | None
    judge_api_key_env: str | None
    judge_device: Any
    judge_dtype: Any
    forbid_tool: str | Sequence[str]


class CurveKeywords(ExplainKeywords, total=False):
    """All the keywords of `Model.curve`."""

    steer: Steer | None


def request_of(
    template: Template | None = None, *, keep: PassageFilter | None = None, hide_heads: Heads = (), **settings: Any
) -> Request:
    """Checks a method's keywords, and returns the request that they describe. It has no steering yet."""
    try:
        heads = tuple(sorted({(int(layer), int(head)) for layer, head in hide_heads}))
    except (TypeError, ValueError):
        raise Refusal("Give each head to hide as a layer and a head, such as (12, 3).") from None
    return Request(
        settings=Settings.of("ask", settings, CurveKeywords.__annotations__),
        template=template,
        keep=None if keep is None else cached_filter(keep),
        hide_heads=heads,
    )


def refuses_unknown_keywords(method: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes a method refuse a keyword that it does not have, and name the one that was probably meant."""
    parameters = [name for name in inspect.signature(method).parameters if name != "self"]

    @wraps(method)
    def checked(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        for keyword in keywords:
            if keyword not in parameters:
                raise _unknown_keyword(keyword, method.__name__, parameters)
        return method(*arguments, **keywords)

    return checked


def _unknown_keyword(keyword: str, method: str, parameters: Sequence[str]) -> Refusal:
    if keyword in Settings.__dataclass_fields__:
        return Refusal(f"{keyword} does not apply to {method}; leave it out.")
    if similar := difflib.get_close_matches(keyword, parameters, 1):
        return Refusal(f"There is no setting {keyword!r}; did you mean {similar[0]}?")
    return Refusal(f"There is no setting {keyword!r}; {method} takes {', '.join(parameters)}.")
