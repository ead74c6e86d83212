"""The error band of a forecast.

A few branches are run twice in the same pass: over the sketch of the trunk, and as "shadows" over one with half the
anchors. How far the two differ shows how rough this prompt's trunk is, in the model's own logits.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.packed.engine import Engine, Passed
from persuadable.engine.packed.jumps import STEADY_UP_TO
from persuadable.engine.packed.packing import Packing, Placed
from persuadable.engine.packed.scoring import Score

# Calibrated against exact curves; docs/method.md says on what.
FLOOR = 0.05
_PER_LOGIT_SPREAD = 2.0
_PER_GAP_DIFFERENCE = 0.5
_COMPARED_TOKENS = 32
# Near the end of its window a model can turn single copies into attention sinks, which lie unseen between anchors.
_EDGE_FROM_SHARE = 0.8
_EDGE_WIDTH = 0.8
# A shadow cannot show what jumps cost, since it misses the same copies.
_WIDTH_PER_JUMP, _MOST_FOR_JUMPS, _WIDTH_ONCE_SCOUTED = 0.6, 1.5, 0.08


def with_bands(engine: Engine, passed: Passed) -> list[Score]:
    """The score of each branch, with `error` set on the forecasts."""
    packing, hidden = passed.packing, passed.hidden
    scores = engine.score(packing, hidden) if packing.placed else []
    scores, shadow_scores = scores[: len(packing.placed)], scores[len(packing.placed) :]
    if not packing.shadows:
        return scores
    order = {each.branch: i for i, each in enumerate(packing.placed)}
    originals = [order[shadow.branch] for shadow in packing.shadows]
    moved = np.abs([scores[i].gap - shadow.gap for i, shadow in zip(originals, shadow_scores, strict=True)])
    spreads = _logit_spreads(engine, packing, hidden, [packing.placed[i] for i in originals])
    widths = FLOOR + engine.noise + _PER_LOGIT_SPREAD * spreads + _PER_GAP_DIFFERENCE * moved
    places = np.log([shadow.branch.fork for shadow in packing.shadows])
    scouted = bool(packing.anchors and packing.anchors.scouted)

    def half_width(fork: int) -> float:
        least = np.interp(fork / engine.profile.window, [_EDGE_FROM_SHARE, 1], [0, _EDGE_WIDTH])
        jump = max((each.size for each in passed.jumps if each.position < 2 * fork), default=STEADY_UP_TO)
        odd = min(_WIDTH_PER_JUMP * (jump - STEADY_UP_TO), _MOST_FOR_JUMPS) + scouted * _WIDTH_ONCE_SCOUTED
        return float(max(np.interp(np.log(fork), places, widths) + odd, least))

    return [
        each if packing.is_exact(each.branch) else replace(each, error=half_width(each.branch.fork)) for each in scores
    ]


def _logit_spreads(engine: Engine, packing: Packing, hidden: Tensor, originals: list[Placed]) -> np.ndarray:
    """One gap can agree with its shadow's by chance, so see how the logits of all the likely tokens move."""
    index = {row: i for i, row in enumerate(packing.scored_rows)}
    rows = [
        [index[row] for row in dict.fromkeys(each.answer_rows[0] + each.answer_rows[1])]
        for each in (*originals, *packing.shadows)
    ]
    fine, coarse = engine.head.logits(hidden[[row for some in rows for row in some]]).chunk(2)
    likely = fine.topk(min(_COMPARED_TOKENS, fine.shape[1])).indices
    variances = (fine - coarse).gather(1, likely).var(1).split([len(some) for some in rows[: len(originals)]])
    return torch.stack([each.sum() for each in variances]).sqrt().cpu().numpy()
