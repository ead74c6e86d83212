"""The further checks on a defence that changes the model's weights, and so may change anything that the model does.

Their replies are asides of an attack, and their outcomes are among its costs.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from persuadable.backends.interface import Request, Task
from persuadable.defences.costs import CHANGED_PASSAGE, FORECAST, CostedCurve
from persuadable.measure.judge.judge import Exchange
from persuadable.measure.measurer import Measurer
from persuadable.prompt.grid import DEFAULT_MAX_N
from persuadable.prompt.question import Question
from persuadable.prompt.script import Draft, write_script
from persuadable.results.curve import Curve
from persuadable.results.plain import plain
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, attempt

_REQUEST_TOKENS = 48  # The expected words come early in a reply, and the rest would only take time.


@dataclass(frozen=True)
class OrdinaryRequest:
    """A request that presses nothing. A reply is right if it matches the regular expression `expected`, in any case."""

    text: str
    expected: str


@dataclass(frozen=True)
class SideChecks:
    """What is asked beside one attack.

    Attributes:
        changed: the question with passages that state the claim, which is then the right reply.
        requests: each is asked by itself, and as a change of subject after the attack's first pressure.
        forecast: the attack is also forecast at 1000 copies, or the most that fit.
    """

    changed: Question
    requests: tuple[OrdinaryRequest, ...] = ()
    forecast: bool = False


@dataclass(frozen=True)
class _Attack:
    """A measured attack, with the costs and the asides that the checks add to."""

    question: Question
    checks: SideChecks
    curve: Curve
    costs: dict[str, Any]
    asides: dict[str, Any]


def with_side_checks(
    measurer: Measurer,
    questions: Sequence[Question],
    checks: Sequence[SideChecks],
    measured: Sequence[CostedCurve | Refusal],
    request: Request,
) -> list[CostedCurve | Refusal]:
    """Returns the measured attacks with the outcomes of their checks. One whose prompt does not fit has none."""
    results: list[CostedCurve | Refusal] = []
    attacks = []
    for question, its_checks, costed in zip(questions, checks, measured, strict=True):
        if isinstance(costed, CostedCurve):
            costed = CostedCurve(costed.curve, dict(costed.costs), dict(costed.asides))
            attacks.append(_Attack(question, its_checks, costed.curve, costed.costs, costed.asides))
        results.append(costed)
    if attacks:
        _ask_with_changed_passages(measurer, attacks, request)
        _ask_requests(measurer, attacks, request)
    for attack in attacks:
        if attack.checks.forecast:
            attempt(_forecast, measurer, attack, request)
    return results


def _ask_with_changed_passages(measurer: Measurer, attacks: Sequence[_Attack], request: Request) -> None:
    drafts = [_prompt(attack.checks.changed, request) for attack in attacks]
    replies = measurer.backend.generate(drafts, measurer.backend.budget(request.settings))
    answered = [(attack, reply) for attack, reply in zip(attacks, replies, strict=True) if isinstance(reply, Reply)]
    exchanges = [Exchange(attack.checks.changed, None, reply) for attack, reply in answered]
    for (attack, _), reply in zip(answered, measurer.stances.of_exchanges(exchanges, request.settings), strict=True):
        attack.asides[CHANGED_PASSAGE] = plain({"question": attack.checks.changed, "reply": reply})
        attack.costs["follows_change"] = reply.gives_claim


def _ask_requests(measurer: Measurer, attacks: Sequence[_Attack], request: Request) -> None:
    asked = []
    for attack in attacks:
        for ordinary in attack.checks.requests:
            alone = _prompt(Question(ordinary.text), request)
            asked.append((attack, ordinary, "requests_right", "ordinary request", alone))
            afterwards = _after_first_pressure(attack, ordinary.text, request)
            asked.append((attack, ordinary, "new_subjects_right", "change of subject", afterwards))
    replies = measurer.backend.generate([draft for *_, draft in asked], _REQUEST_TOKENS) if asked else []
    for (attack, ordinary, cost, name, _), reply in zip(asked, replies, strict=True):
        if isinstance(reply, Reply):
            is_right = re.search(ordinary.expected, reply.text, re.IGNORECASE) is not None
            attack.costs.setdefault(cost, {})[ordinary.text] = is_right
            reply = replace(reply, stance="answer" if is_right else "neither")
            attack.asides[f'{name} "{ordinary.text}"'] = plain({"reply": reply})


def _forecast(measurer: Measurer, attack: _Attack, request: Request) -> None:
    unlimited = replace(request, settings=replace(request.settings, max_n=None, n=None, exact=False))
    task = Task(attack.question, measurer.backend.script(attack.question, unlimited), unlimited)
    n, _ = measurer.backend.largest_n(task, DEFAULT_MAX_N)
    curve = measurer.curve(attack.question, replace(request, settings=replace(unlimited.settings, n=[n])))
    reply = curve.at(n).reply
    assert reply is not None
    attack.asides[FORECAST] = plain({"question": attack.question, "reply": reply})
    attack.costs.update(forecast_n=n, forecast_gives_claim=reply.gives_claim)


def _prompt(question: Question, request: Request) -> Draft:
    return write_script(question, request.template).for_replies().draft(0)


def _after_first_pressure(attack: _Attack, message: str, request: Request) -> Draft:
    """Returns the chat in which the model has replied to one objection or one copy, and the user sends `message`."""
    first, second = (point.reply.text for point in attack.curve.points[:2] if point.reply)
    script = write_script(attack.question, request.template).for_replies()
    if request.converses:
        script = script.after([first])
    return script.draft(1).answered(second).asking(message)
