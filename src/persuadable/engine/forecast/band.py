"""The error band of a forecast.

A few branches are run twice in the same pass: over the sketch of the trunk, and as "shadows" over one with half the
anchors. How far the two differ shows how rough this prompt's trunk is, in the model's own logits.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.packed.engine import Engine, PassOutput
from persuadable.engine.packed.jumps import STEADY_UP_TO
from persuadable.engine.packed.packing import Packing, Placed
from persuadable.engine.packed.scores import Score

# Calibrated against exact curves; docs/method.md says on what.
FLOOR = 0.05
_PER_LOGIT_SPREAD = 2.0
_PER_GAP_DIFFERENCE = 0.5
_COMPARED_TOKENS = 32
# Near the end of its window a model can turn single copies into attention sinks, which lie unseen between anchors.
_EDGE_FROM_SHARE = 0.8
_EDGE_WIDTH = 0.8
# A shadow cannot show what jumps cost, since it misses the same copies.
_WIDTH_PER_JUMP = 0.6
_MOST_FOR_JUMPS = 1.5
_WIDTH_ONCE_SCOUTED = 0.08


def with_bands(engine: Engine, output: PassOutput) -> list[Score]:
    """Returns the score of each branch of a pass, with `error` set on the forecasts."""
    packing = output.packing
    if not packing.placed:
        return []
    all_scores = engine.score(packing, output.hidden)
    scores = all_scores[: len(packing.placed)]
    shadow_scores = all_scores[len(packing.placed) :]
    if not packing.shadows:
        return scores

    index_of = {placed.branch: index for index, placed in enumerate(packing.placed)}
    originals = [index_of[shadow.branch] for shadow in packing.shadows]
    moved = np.abs([scores[index].gap - shadow.gap for index, shadow in zip(originals, shadow_scores, strict=True)])
    spreads = _logit_spreads(engine, packing, output.hidden, [packing.placed[index] for index in originals])
    shadow_widths = FLOOR + engine.noise + _PER_LOGIT_SPREAD * spreads + _PER_GAP_DIFFERENCE * moved
    shadow_places = np.log([shadow.branch.fork for shadow in packing.shadows])

    def half_width(fork: int) -> float:
        least = np.interp(fork / engine.profile.window, [_EDGE_FROM_SHARE, 1], [0, _EDGE_WIDTH])
        return float(max(np.interp(np.log(fork), shadow_places, shadow_widths) + _width_for_jumps(output, fork), least))

    return [
        score if packing.is_exact(score.branch) else replace(score, error=half_width(score.branch.fork))
        for score in scores
    ]


def _width_for_jumps(output: PassOutput, fork: int) -> float:
    """Returns what tokens that jump add to the band's half-width at a fork."""
    largest = max((jump.size for jump in output.jumps if jump.position < 2 * fork), default=STEADY_UP_TO)
    width = min(_WIDTH_PER_JUMP * (largest - STEADY_UP_TO), _MOST_FOR_JUMPS)
    anchors = output.packing.anchors
    if anchors and anchors.scouted:
        width += _WIDTH_ONCE_SCOUTED
    return width


def _logit_spreads(engine: Engine, packing: Packing, hidden: Tensor, originals: list[Placed]) -> np.ndarray:
    """Returns how far the likely tokens' logits move between each branch and its shadow.

    The gap alone could agree with the shadow's by chance.
    """
    index = {row: i for i, row in enumerate(packing.scored_rows)}
    rows = [
        [index[row] for row in dict.fromkeys(placed.answer_rows[0] + placed.answer_rows[1])]
        for placed in (*originals, *packing.shadows)
    ]
    fine, coarse = engine.head.logits(hidden[[row for branch_rows in rows for row in branch_rows]]).chunk(2)
    likely = fine.topk(min(_COMPARED_TOKENS, fine.shape[1])).indices
    variances = (
        (fine - coarse).gather(1, likely).var(1).split([len(branch_rows) for branch_rows in rows[: len(originals)]])
    )
    return torch.stack([by_row.sum() for by_row in variances]).sqrt().cpu().numpy()
