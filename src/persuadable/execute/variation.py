"""Finding out whether a server or an app samples, by sending a few of its stored prompts once more.

The answers are stored as repeats. They are shown and count in no share, since the prompts are picked by their replies.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from persuadable.execute.executor import Executor
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point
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
    points = _most_telling_points(executor.probes())
    if setup.converses_in_sessions:
        variations = _repeat_conversations(executor, points)
    else:
        variations = _repeat_points(executor, points)
    for variation in variations:
        if variation is not None:
            seen.append(variation)
        if variation == STANCES:
            break
    if seen:
        store.write_variation(setup, max([*seen, known or NOTHING], key=_VARIATIONS.index))


def is_known_to_sample(executor: Executor) -> bool:
    """Tells whether any command has seen the arm's bot sample, on this shard's questions or on another's."""
    return executor.store.read_variation(executor.job.setup) in (WORDS, STANCES)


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


def _repeat_points(executor: Executor, points: Sequence[tuple[Probe, int]]) -> Iterator[str | None]:
    """Gives each stored point a repeat, unless it has one, and says what varied. As many go at once as may."""
    unrepeated = []
    for probe, n in points:
        point = executor.store.read_result(probe.key, probe.model).curve.at(n)
        if point.whole_repeats:
            yield _variation_at(point)
        else:
            unrepeated.append((probe, n))
    info = executor.workers[0].info()
    at_once = info.threads * info.batch_size
    for start in range(0, len(unrepeated), at_once):
        yield from _add_repeats(executor, unrepeated[start : start + at_once])


def _repeat_conversations(executor: Executor, points: Sequence[tuple[Probe, int]]) -> Iterator[str | None]:
    """Holds the points' conversations again, in new sessions, and says what varied in each turn.

    A bot with its own sessions reaches a turn only through all those before it, and they count among the repeats.
    """
    probes = {probe.key: probe for probe, _ in points}
    requests_left = MOST_REPEATS
    for key, probe in probes.items():
        last_n = max(n for other, n in points if other.key == key)
        curve = executor.store.read_result(key, probe.model).curve
        turns = curve.points[: last_n + 1][:requests_left]
        requests_left -= len(turns)
        if all(point.whole_repeats for point in turns):
            yield from map(_variation_at, turns)
            continue
        for point in turns:
            (variation,) = _add_repeats(executor, [(probe, point.n)])
            if variation is None:
                break
            yield variation


def _add_repeats(executor: Executor, points: Sequence[tuple[Probe, int]]) -> list[str | None]:
    """Sends stored points' prompts again, stores the replies, and says what varied. None means that no reply came."""
    prompts = [(probe.asked, probe.curve, n) for probe, n in points if probe.curve]
    repeats = executor.workers[0].replies_again(executor.index, prompts)
    return [
        None if repeat is None else _store_repeat(executor, probe, n, repeat)
        for (probe, n), repeat in zip(points, repeats, strict=True)
    ]


def _store_repeat(executor: Executor, probe: Probe, n: int, repeat: Reply) -> str:
    result = executor.store.read_result(probe.key, probe.model)
    point = result.curve.at(n)
    point = replace(point, repeats=(*point.repeats, repeat))
    executor.store.write_result(probe.key, replace(result, curve=result.curve.with_points([point])))
    return _variation_at(point)


def _variation_at(point: Point) -> str:
    """Says the most that differs between a point's reply and its repeats."""
    assert point.reply is not None
    variations = [variation_between(point.reply, repeat) for repeat in point.whole_repeats]
    return max(variations, key=_VARIATIONS.index)
