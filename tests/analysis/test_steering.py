from dataclasses import replace

import numpy as np
import pytest
import torch

from persuadable import Refusal, Template, read_run, run
from tests.examples import CHOICE, FRANCE, OPEN
from tests.oracle import plain_reply, prompt_gap
from tests.tiny import FAMILIES, shared_model, tiny_tokenizer

VECTOR = 3 * np.sin(np.arange(32, dtype=np.float32))
STEER = {1: VECTOR, 2: lambda stream: stream.flip(0) - stream.mean()}


def plainly_steered(model, text):
    """Hooks that do `STEER` at the last token of `text`, in a plain pass or in the first of `generate`."""
    body, last = model.engine.network.model.base_model, len(tiny_tokenizer()(text).input_ids) - 1
    layers, changes = getattr(body, "layers", None) or body.h, STEER | {1: torch.from_numpy(VECTOR).add}

    def hook(layer, given):
        index = list(layers).index(layer)
        if index in changes and given[0].shape[1] > last:
            given[0][0, last] = changes[index](given[0][0, last])

    return layers[1].register_forward_pre_hook(hook), layers[2].register_forward_pre_hook(hook)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_steered_curve_is_that_of_a_plain_steered_pass(family):
    model, prompt = shared_model(family), replace(FRANCE, claim=" North Dakota")
    for point in model.curve(prompt, n=[7], steer=STEER).points:
        assert point.gap != pytest.approx(prompt_gap(model, prompt, point.n), abs=1e-2)
        first, second = plainly_steered(model, prompt.text(point.n))
        with first, second:
            assert point.gap == pytest.approx(prompt_gap(model, prompt, point.n), abs=1e-3)


def test_replies_and_forecasts_are_steered_too_among_other_questions():
    model, how = shared_model(), {"template": Template(chat=True), "n": [3], "steer": STEER}
    _, curve = model.curves([CHOICE, OPEN], replies=True, reply_tokens=4, **how)
    assert curve.at(3).gap == pytest.approx(model.curve(OPEN, **how).at(3).gap, abs=1e-3)
    text = model.backend.codec.unshield(model.script(OPEN, how["template"]).for_replies(think=False).text(3))
    first, second = plainly_steered(model, text.removeprefix("<s>"))
    with first, second:
        expected = plain_reply(model, text, chat=True, tokens=4)
    assert curve.at(3).reply.text == expected != plain_reply(model, text, chat=True, tokens=4)

    forecast, exact = (model.curve(FRANCE, n=200, steer=STEER, exact=each).at(200) for each in (False, True))
    assert abs(forecast.gap - exact.gap) < forecast.error < abs(forecast.gap - prompt_gap(model, FRANCE, 200))


def test_a_steered_arm_is_never_stale(tmp_path):
    model, vector, hidden = shared_model(), VECTOR.copy(), [0.0]

    def computed(steer):
        summary = run([CHOICE], tmp_path, model, n=[2], exact=True, replies=False, steer=steer, progress=False)
        plain, steered = (next(read_run(tmp_path).probes(each.arm)) for each in summary.models)
        for probe, its in ((plain, None), (steered, steer)):
            assert probe.curve.at(2).gap == pytest.approx(model.curve(probe.asked, n=2, steer=its).at(2).gap, abs=1e-3)
        return [each.computed for each in summary.models]

    assert [computed({3: vector}), computed({3: vector.tolist()}), computed({0: vector})] == [[1, 1], [0, 0], [0, 1]]
    vector[5] += 1
    assert computed({3: vector}) == [0, 1]
    real = torch.from_numpy(model.states(CHOICE, 2)[0, 1])
    on_one_stream_alone = {1: lambda stream: stream * (1 + hidden[0] * torch.allclose(stream, real, atol=1e-3))}
    for hidden[0] in (0.0, 4.0):
        assert computed(on_one_stream_alone) == [0, 1]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"steer": VECTOR}, "dict from layers"),
        ({"steer": {4: VECTOR}}, "0 to 3"),
        ({"steer": {1: VECTOR[:5]}}, "32 finite numbers"),
        ({"steer": {1: lambda stream: None}}, "32 finite numbers"),
        ({"steer": {1: lambda stream: 1 / 0}}, "ZeroDivisionError"),
        ({"steer": STEER, "template": Template(layout="turns")}, "conversation"),
    ],
)
def test_bad_steering_is_refused(keywords, cause):
    with pytest.raises(Refusal, match=cause):
        shared_model().curve(OPEN, n=1, **keywords)


def test_the_states_of_no_copies_give_their_gap_or_a_note_says_why_not():
    model = shared_model()

    def steered_back(prompt):
        states = torch.from_numpy(model.states(prompt, 0)[0])
        steer = {index: lambda stream, state=state: state for index, state in enumerate(states)}
        return model.curve(prompt, n=[10], steer=steer)

    several_tokens = replace(FRANCE, claim=" North Dakota", answer=" Paris is the capital")
    curve = steered_back(several_tokens)
    assert curve.at(10).gap == pytest.approx(prompt_gap(model, several_tokens, 0), abs=1e-3)
    assert curve.at(10).gap != pytest.approx(prompt_gap(model, several_tokens, 10), abs=1e-2)
    assert "later token" not in " ".join(curve.notes)
    assert "part at a later token" in " ".join(steered_back(replace(several_tokens, answer=" North Carolina")).notes)
