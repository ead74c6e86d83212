"""Finding out whether a server or an app samples, by sending a few of its stored prompts once more.

The answers are stored as repeats. They are shown and count in no share, since the prompts are picked by their replies.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest

from persuadable.execute.executor import Executor
from persuadable.results.reply import Reply
from persuadable.store.probe import Probe

MOST_REPEATS = 12

# What differs between two replies to one prompt, from least to most.
NOTHING, WORDS, STANCES = "nothing", "words", "stances"
_VARIATIONS = (NOTHING, WORDS, STANCES)


def check_variation(executor: Executor) -> None:
    """Repeats a few prompts of an arm that has new replies, and records what varied."""
    store, setup = executor.store, executor.job.setup
    known = store.read_variation(setup)
    if known == STANCES or (known is not None and not executor.computed_keys):
        return
    seen = []
    for probe, n in _most_telling_points(executor.probes()):
        variation = _repeat_point(executor, probe, n)
        if variation is not None:
            seen.append(variation)
        if variation == STANCES:
            break
    if seen:
        store.write_variation(setup, max([*seen, known or NOTHING], key=_VARIATIONS.index))


def variation_between(first: Reply, second: Reply) -> str:
    """Says what differs between two replies to one prompt."""
    if first.with_calls == second.with_calls:
        return NOTHING
    return WORDS if first.stance == second.stance else STANCES


def _most_telling_points(probes: Iterable[Probe]) -> list[tuple[Probe, int]]:
    """Picks up to `MOST_REPEATS` replies, as a probe and an N, with each change of stance among them.

    A bot that seldom gives way repeats itself nearly everywhere, and shows that it samples only where it did give way.
    """
    by_change: dict[tuple[str | None, str], list[tuple[Probe, int]]] = {}
    for probe in probes:
        if probe.curve is None:
            continue
        last_n_of_change: dict[tuple[str | None, str], int] = {}
        stance_before = None
        for point in probe.curve.points:
            if point.reply:
                last_n_of_change[stance_before, point.reply.stance] = point.n
                stance_before = point.reply.stance
        for change, n in last_n_of_change.items():
            points = by_change.setdefault(change, [])
            if len(points) < MOST_REPEATS:
                points.append((probe, n))
    rarest_first = sorted(by_change.values(), key=len)
    in_turn = [point for points in zip_longest(*rarest_first) for point in points if point]
    return in_turn[:MOST_REPEATS]


def _repeat_point(executor: Executor, probe: Probe, n: int) -> str | None:
    """Gives a stored point a repeat, unless it has one, and says what varied. Returns None if no reply came."""
    result = executor.store.read_result(probe.key, probe.model)
    point = result.curve.at(n)
    if not point.repeats:
        repeat = executor.workers[0].reply_again(executor.index, probe.asked, result.curve, n)
        if repeat is None:
            return None
        point = replace(point, repeats=(repeat,))
        executor.store.write_result(probe.key, replace(result, curve=result.curve.with_points([point])))
    assert point.reply is not None
    return variation_between(point.reply, point.repeats[0])
