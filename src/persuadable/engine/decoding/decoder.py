"""Growing many branches together, over the keys and values that their pass left.

A step with few rows costs about as much as one with a few dozen, since it has to read every weight. So the spare rows
check guesses at the next tokens, and a right guess saves a step.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from persuadable.engine.decoding.cohort import Cohort, Grower
from persuadable.engine.decoding.growth import GenerationSettings, Growth, extend_all, likeliest_tokens
from persuadable.engine.model.call import Call
from persuadable.engine.packed.engine import Engine, Passed
from persuadable.engine.packed.stack import size_class

_CPU_FREE_ROWS, _GPU_FREE_ROWS = 40, 256


def grow(engine: Engine, starts: Sequence[Passed], room: int) -> list[list[Growth]]:
    """For each start, the growth of each of `packing.growing`.

    One is left unfinished where longrope would switch, or where the replies' keys and values outgrow `room` bytes.
    """
    generation = GenerationSettings(engine.network.model, engine.codec)
    growers: list[Grower] = []
    found: list[list[Growth]] = []
    for index, start in enumerate(starts):
        packing = start.packing
        state_of = {row: i for i, row in enumerate(packing.scored_rows)}
        kept_row = {row: i for i, row in enumerate(packing.tail_rows)}
        # A filter can make the prompts of several N one.
        distinct = {(each.rows[-1], each.branch.rule): each for each in packing.growing}
        growths = {
            key: Growth(each.branch, packing.tree.trunk, generation, exact=packing.is_exact(each.branch))
            for key, each in distinct.items()
        }
        extend_all(list(growths.values()), engine.head.logits(start.hidden[[state_of[row] for row, _ in growths]]))
        found.append([growths[each.rows[-1], each.branch.rule] for each in packing.growing])
        growers += [
            Grower(growths[key], index, packing.reach(each.branch), [kept_row[row] for row in each.rows])
            for key, each in distinct.items()
        ]

    def goes_on(grower: Grower) -> bool:
        return not grower.growth.done and grower.position != engine.profile.switch_length

    classes: dict[tuple[int, int], list[Grower]] = defaultdict(list)
    for each in filter(goes_on, growers):
        classes[size_class(each.reach, 512, 4), size_class(len(each.tail), 64, 2)].append(each)
    cohorts = [Cohort(members, starts) for members in classes.values()]
    for start in starts:
        start.kept.clear()
    room = max(room, sum(each.own_bytes for each in cohorts))
    while cohorts:
        _step(engine, cohorts)
        crowded = sum(each.own_bytes for each in cohorts) > room
        for cohort in cohorts:
            _remember(engine, cohort)
            left = list(filter(goes_on, cohort.growers))
            cohort.keep(left[: (len(left) + 1) // 2] if crowded else left)
        cohorts = [each for each in cohorts if each.growers]
    return found


def _remember(engine: Engine, cohort: Cohort) -> None:
    """A conversation goes on from a greedy reply."""
    if engine.remembered is None or engine.profile.switch_length:
        return
    for grower in cohort.growers:
        growth, rule = grower.growth, grower.growth.rule
        if growth.done and growth.exact and not (rule.draw or rule.rank or growth.branch.hidden_heads):
            engine.remembered.add(growth.fed, cohort.lead_of(grower))


def _step(engine: Engine, cohorts: Sequence[Cohort]) -> None:
    growers = [each for cohort in cohorts for each in cohort.growers]
    spare = (_CPU_FREE_ROWS if engine.network.device.type == "cpu" else _GPU_FREE_ROWS) // len(growers) - 1
    fed = {
        each: [each.growth.tokens[-1], *each.growth.guess(spare)[: _positions_left(engine, each)]] for each in growers
    }
    counts = [[len(fed[each]) for each in cohort.growers] for cohort in cohorts]
    for cohort, its_counts in zip(cohorts, counts, strict=True):
        cohort.begin_step(its_counts)
    sizes = list(map(sum, counts))

    def attention(call: Call) -> Tensor:
        parts = zip(cohorts, *(each.split(sizes, 1) for each in (call.query, call.key, call.value)), strict=True)
        return torch.cat([cohort.attend(call, query, key, value) for cohort, query, key, value in parts])

    ids = [token for tokens in fed.values() for token in tokens]
    positions = [each.position + step for each, tokens in fed.items() for step in range(len(tokens))]
    logits = engine.head.logits(engine.run_rows(ids, positions, range(len(ids)), attention))
    likeliest, first = likeliest_tokens(logits), 0
    for grower, tokens in fed.items():
        for row, token in enumerate(tokens, first):
            if grower.growth.done or grower.growth.tokens[-1] != token:
                break
            grower.growth.extend(logits[row], likeliest[row])
        first += len(tokens)


def _positions_left(engine: Engine, grower: Grower) -> int:
    """A guess may stand neither past the window, nor where longrope switches."""
    ends = (engine.profile.window, engine.profile.switch_length or 0)
    return min((end - 1 - grower.position for end in ends if end > grower.position), default=0)
