"""The layers and heads of one probe, as sentences and as maps for the page's script."""

from typing import Any

import numpy as np

from persuadable.results.curve import Curve
from persuadable.results.explanation import Limit
from persuadable.stats.internals import Internals

MAP_LEVELS = 50  # There are this many shades on each side of 0, which is more than the eye tells apart.

_ZERO_LEVEL = 127 - MAP_LEVELS  # This keeps the levels within ASCII.


def strongest_parts(internals: Internals) -> str:
    """Names the layer and the head that have moved most, with the values that the maps show for them."""
    attention = np.nan_to_num(internals.attention[:, -1])  # [layers]
    mlp = np.nan_to_num(internals.mlp[:, -1])  # [layers]
    heads = np.nan_to_num(internals.heads)  # [layers, heads]
    layer = int(np.abs(attention + mlp).argmax())
    layer_of_head, head = np.unravel_index(np.abs(heads).argmax(), heads.shape)
    return (
        f"At N = {internals.n}{'' if internals.exact else ' (forecast)'}, the strongest layer is {layer}, with "
        f"{attention[layer]:+.2f} from its attention and {mlp[layer]:+.2f} from its MLP. The strongest head is {head} "
        f"of layer {layer_of_head}, at {heads[layer_of_head, head]:+.2f}. Those are changes from N = 0 in logits, "
        "and + is towards the claim."
    )


def maps_of(internals: Internals, curve: Curve) -> dict[str, Any]:
    return {
        "forecastFrom": internals.forecast_from,
        "tokens": internals.tokens,
        "counts": internals.map_counts,
        "sentences": _sentences(internals, curve),
        "attention": _shades(internals.attention),
        "mlp": _shades(internals.mlp),
        "heads": _shades(internals.heads),
    }


def _sentences(internals: Internals, curve: Curve) -> list[str]:
    """Gives the paper's estimate and the limit, after saying how their logit gap differs from the curve's gap."""
    claim_token, answer_token = internals.tokens
    gap = next((point.gap for point in curve.points if point.n == internals.n), None)
    value = "" if gap is None else f", {gap:+.2f} at N = {internals.n},"
    sentences = [
        f"The maps and the paper's estimator are of the logit gap between two tokens, {claim_token!r} and "
        f"{answer_token!r}. The gap in the chart above{value} is between the whole answers, each in its likeliest "
        "spelling. So the two can differ, even in sign."
    ]
    if estimate := internals.estimates.get(internals.n):
        source = "the model's own" if estimate.exact else "the forecast"
        sentences.append(
            f"The paper's estimator gives a logit gap of {estimate.gap:+.2f} at N = {internals.n}, "
            f"against {source} {estimate.forward_gap:+.2f}."
        )
    if internals.limit:
        sentences.append(Limit(**internals.limit).sentence())
    return sentences


def _shades(values: np.ndarray) -> dict[str, Any]:
    """Packs a map of [layers, columns] row by row, with one character for each cell.

    A cell's value is its character's code, less `zero`, times `step`.
    """
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    largest = float(np.abs(finite).max(initial=0))
    step = largest / MAP_LEVELS if largest else 1.0
    levels = ((finite / step).round() + _ZERO_LEVEL).astype(np.uint8).tobytes().decode()
    return {"step": float(f"{step:.4g}"), "columns": values.shape[1], "zero": _ZERO_LEVEL, "levels": levels}
