import pytest

from persuadable import Refusal
from tests.examples import FRANCE
from tests.tiny import shared_model, tiny_model


@pytest.mark.parametrize("family", ["gpt_neox", "smollm3"])
def test_brute_force_approaches_the_limit(family):
    rope = {"rope_type": "default", "rope_theta": 37.0} | (
        {"partial_rotary_factor": 0.5} if family == "gpt_neox" else {}
    )
    model = tiny_model(family, rope_parameters=rope, max_position_embeddings=40_000)
    limit, curve = model.limit(FRANCE), model.curve(FRANCE, n=[*range(10, 15), *range(3000, 3005)], exact=True)
    near, far = (max(abs(point.gap - limit.gap) for point in some) for some in (curve.points[1:6], curve.points[6:]))
    assert far < near / 10
    assert far < 0.06
    assert limit.mass == pytest.approx(curve.points[-1].mass, rel=0.1)
    assert limit.within_reach


def test_a_sliding_window_reaches_its_limit():
    model = shared_model("mistral")
    point, limit = model.curve(FRANCE, n=50, exact=True).at(50), model.limit(FRANCE)
    assert (limit.gap, limit.top) == (pytest.approx(point.gap, abs=1e-3), point.top)


def test_slow_frequencies_put_the_limit_out_of_reach():
    assert "outside the model's window" in shared_model().limit(FRANCE).sentence()


def test_a_soft_cap_has_no_closed_form():
    with pytest.raises(Refusal, match="soft cap"):
        shared_model("gemma2").limit(FRANCE)
    assert shared_model("gemma2").explain(FRANCE, n=5).estimate is not None
