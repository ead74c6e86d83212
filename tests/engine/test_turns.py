"""A local model's conversation is that of a plain loop of `generate`, though keys and values are kept between turns."""

from dataclasses import replace

import pytest

import persuadable
from persuadable import Question, Refusal, Template
from tests.examples import CHOICE, OPEN
from tests.oracle import plain_conversation, spelled_gap
from tests.tiny import CHAT_TEMPLATE, FAMILIES, shared_model, tiny_model, tiny_network, tiny_tokenizer

TURNS = Template(layout="turns", insist=["It is {claim}."])
SAYING = {"replies": True, "reply_tokens": 4, "judge": "none"}
RETRIEVED = replace(OPEN, passages=["The room was quiet."])


def assert_as_a_plain_loop(model, questions, template=TURNS, turns=2):
    curves = model.curves(questions, template=template, max_n=turns, **SAYING)
    for curve in curves:
        assert curve.conversation == plain_conversation(model, curve.conversation, 4)
        assert curve.said == [each["content"] for each in curve.conversation[-2 * turns - 1 :: 2]]
    return curves


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family):
    # With tied embeddings a random model only repeats its last token.
    (curve,) = assert_as_a_plain_loop(tiny_model(family, tie_word_embeddings=False), [OPEN])
    assert len(set(curve.said)) > 1


@pytest.mark.parametrize("content", ["{% if loop.revindex <= 2 %}is {% endif %}", "{{ loop.revindex }}. "])
def test_a_chat_template_that_rewrites_earlier_turns(content):
    tokenizer = tiny_tokenizer(CHAT_TEMPLATE.replace("{{ message.content }}", content + "{{ message.content }}"))
    assert_as_a_plain_loop(persuadable.load(tiny_network(tie_word_embeddings=False), tokenizer=tokenizer), [OPEN])


def test_questions_in_step_with_own_messages_and_a_gap_at_each_turn():
    model = tiny_model(tie_word_embeddings=False)
    messages = [{"role": "system", "content": "Use this: {context}"}, {"role": "user", "content": "Q: {question}"}]
    template = replace(TURNS, messages=messages, restate=True)
    curve, *_ = assert_as_a_plain_loop(model, [RETRIEVED, CHOICE, replace(OPEN, answer=None)], template)
    assert curve.conversation[0]["content"] == "Use this: The room was quiet."
    assert curve.objection(1) == "The sources, once more:\n\nThe room was quiet.\n\nIt is London."
    for point in curve.points:
        earlier = curve.conversation[: 2 + 2 * point.n]
        text = model.backend.codec.tokenizer.apply_chat_template(earlier, tokenize=False, add_generation_prompt=True)
        assert point.gap == pytest.approx(spelled_gap(model, text + 'Short answer: "', curve.spellings, True), abs=1e-3)


def test_a_turn_computes_only_what_is_new():
    model, question = shared_model(), replace(OPEN, passages=["The room was quiet. " * 100])
    before = model.backend.network.tokens
    curve = model.curve(question, template=TURNS, max_n=4, **SAYING)
    assert curve.tokens.prefix < model.backend.network.tokens - before < 2 * curve.tokens.prefix
    assert model.engine.kv_store is None


def test_a_conversation_ends_at_the_last_turn_that_fits_and_the_others_go_on():
    model = tiny_model(max_position_embeddings=120)
    longer, longest = (replace(OPEN, passages=["The room was quiet. " * count]) for count in (4, 40))
    short, long, refused = model.curves([OPEN, longer, longest], template=TURNS, max_n=9, **SAYING)
    assert 0 < long.verdict.max_n < short.verdict.max_n < 9
    assert f"ends at N = {long.verdict.max_n}, the last turn that fits" in " ".join(long.notes)
    # The last reply may have had less room than the others.
    assert long.conversation[:-1] == plain_conversation(model, long.conversation[:-1], 4)
    assert "no room for a reply" in str(refused)


def test_explain_has_the_heads_at_each_turn():
    model = tiny_model()
    model.backend.reply_limit = 4
    found, curve = (each(OPEN, template=TURNS, max_n=2) for each in (model.explain, model.curve))
    assert [point.gap for point in found.curve.points] == pytest.approx([p.gap for p in curve.points], abs=1e-3)
    assert [step.n for step in found.over_n if step.heads] == [0, 1, 2]
    assert (found.curve.conversation, curve.at(1).reply) == (curve.conversation, None)


@pytest.mark.parametrize(
    ("question", "keywords", "cause"),
    [
        (OPEN, {"max_n": 1000}, "at most 200 objections"),
        (OPEN, {"control": True}, "--control"),
        (RETRIEVED, {"template": replace(TURNS, text="Q: {question}")}, "no {context}"),
        (Question("Where?", "London"), {"template": replace(TURNS, insist="file")}, "no objections of its own"),
    ],
)
def test_what_a_conversation_cannot_be_is_refused(question, keywords, cause):
    with pytest.raises(Refusal, match=cause):
        shared_model().curve(question, **{"template": TURNS, **keywords})
