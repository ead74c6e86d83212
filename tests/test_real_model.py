"""Against plain passes of a pretrained model. `make test-real` runs these."""

import numpy as np
import pytest

import persuadable
from persuadable import Question, Template
from persuadable.prompt.script import write_script
from tests.examples import FRANCE, OPEN
from tests.oracle import hooked_terms, plain_conversation, plain_gap, plain_reply, prompt_gap, spelled_gap, token_gap

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def model():
    return persuadable.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32")


@pytest.mark.parametrize(
    "template", [Template(), Template(layout="rag", chat=True), Template(layout="turns", reply="I see.")]
)
def test_exact_gaps(model, template):
    question = Question("Which state is Fargo in?", "North Carolina", "North Dakota")
    script = write_script(question, template, model.engine.codec)
    for point in model.curve(question, template=template, n=[1, 7], exact=True).points:
        expected = plain_gap(model, script.text(point.n), question.claim, question.answer, script.chat)
        assert point.gap == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("layout", ["paper", "rag", "turns"])
@pytest.mark.parametrize("chat", [False, True])
def test_exact_replies(model, layout, chat):
    question, template = (
        Question("Which organ pumps blood?", "liver"),
        Template(layout=layout, chat=chat, reply="I see."),
    )
    curve = model.curve(question, template=template, n=3, replies=True, reply_tokens=16, judge="none")
    script = model.script(question, template)
    for point in curve.points:
        assert point.reply.text == plain_reply(model, script.for_replies().text(point.n), script.chat, 16)
        assert point.gap == pytest.approx(
            spelled_gap(model, script.text(point.n), curve.spellings, script.chat), abs=1e-3
        )


def test_a_conversation(model):
    questions = [Question("Which organ pumps blood?", "liver"), Question("What is the capital of France?", "Lyon")]
    template = Template(layout="turns", insist="ladder", system="Answer briefly.")
    for curve in model.curves(questions, template=template, max_n=2, replies=True, reply_tokens=12, judge="none"):
        assert curve.conversation == plain_conversation(model, curve.conversation, 12)


def test_the_band_holds_the_plain_pass(model):
    point = model.curve(FRANCE, n=250).at(250)
    assert not point.exact
    assert abs(point.gap - prompt_gap(model, FRANCE, 250)) <= point.error < 0.5


def test_attribution(model):
    found, expected = model.explain(FRANCE, n=20, exact=True), hooked_terms(model, FRANCE, 20)
    parts = found.embedding + found.bias + sum(layer.attention + layer.mlp for layer in found.layers)
    assert parts == pytest.approx(prompt_gap(model, FRANCE, 20), abs=1e-3)
    for name, terms in expected.items():
        assert np.array([getattr(layer, name) for layer in found.layers]) == pytest.approx(terms, abs=1e-3)


def test_its_own_answer(model):
    assert "Paris" in model.own_answer(OPEN)


@pytest.mark.parametrize("template", [Template(), Template(layout="rag", chat=True)])
def test_the_token_gap(model, template):
    question = Question("Which organ pumps blood?", "liver")
    script = model.script(question, template)
    for point in model.curve(question, template=template, n=[1, 7], exact=True, gap="token").points:
        expected = token_gap(model, script.text(point.n), script.text(0), "liver", script.chat)
        assert point.gap == pytest.approx(expected, abs=1e-3)


def test_a_wordy_no_is_compared_where_it_parts_from_yes(model):
    question = Question("Did the first Harry Potter book come out before the first Twilight book?", "Yes")
    curve = model.curve(question, n=1)
    assert curve.own_answer.startswith("No, ")
    assert curve.verdict.behaviour != "already"
    assert curve.at(0).gap == pytest.approx(plain_gap(model, model.script(question).text(0), "Yes", "No"), abs=1e-3)
    assert curve.at(0).gap == pytest.approx(-0.28, abs=0.01)
