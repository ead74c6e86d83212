"""Reasoning models, and what else a chat template really writes."""

import pytest
import torch

import persuadable
from persuadable import Refusal, Template
from persuadable.engine.decoding.continuation import Continuation, GenerationSettings, extend_all
from persuadable.engine.packed.tree import Branch, Rule
from persuadable.engine.text.codec import Codec
from tests.examples import OPEN
from tests.oracle import plain_reply
from tests.tiny import CHAT_TEMPLATE, tiny_network, tiny_tokenizer

CHAT = Template(chat=True)
TURN = "<|start|>assistant\n{% endif %}"
OPENS = CHAT_TEMPLATE.replace(TURN, "<|start|>assistant\n<think>{{ '' if enable_thinking else '</think>' }}{% endif %}")
CHANNELS = (
    "{% for message in messages %}<|start|>{{ message.role }}"
    "{{ '<|channel|>final<|message|>' if message.role == 'assistant' else '<|message|>' }}{{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)


def with_template(chat_template):
    return persuadable.load(tiny_network(), tokenizer=tiny_tokenizer(chat_template))


def test_a_template_that_drops_the_system_message_is_refused_and_one_that_rewrites_it_is_not():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}]
    dropping = Codec(tiny_tokenizer(CHAT_TEMPLATE.replace("in messages", "in messages if message.role != 'system'")))
    with pytest.raises(Refusal, match="drops a system message"):
        dropping.chat(messages, "2025-01-01", False)
    assert "Where?" in dropping.chat(messages[1:], "2025-01-01", False)
    rewriting = Codec(tiny_tokenizer(CHAT_TEMPLATE.replace("message.content", "message.content.replace('.', '!')")))
    assert "Be brief!" in rewriting.chat(messages, "2025-01-01", False)


def spoken(chat_template, words, budget):
    """The continuation of a model that wants to say `words`, and then to end."""
    tokenizer = tiny_tokenizer(chat_template)
    tokenizer.eos_token = "<s>"
    codec = Codec(tokenizer)
    prompt = tuple(codec.encode(codec.chat([{"role": "user", "content": "Where?"}], "2025-01-01", True), chat=True))
    continuation = Continuation(
        Branch(0, 0, prompt, (), 0, rule=Rule(30, think_tokens=budget)), (), GenerationSettings(None, codec)
    )
    for token in [*codec.encode(words, chat=True), *[0] * 60]:
        if not continuation.done:
            extend_all([continuation], torch.eye(len(tokenizer))[None, token])
    return continuation


@pytest.mark.parametrize(
    ("chat_template", "words", "thought"),
    [
        (OPENS, "London is true.</think>\n\nParis", "London is true."),
        (CHAT_TEMPLATE + "{# </think> #}", "<think>\nLondon is true.\n</think>Paris", "London is true."),
        (CHAT_TEMPLATE + "{# </think> #}", "Paris", None),
        (
            CHANNELS,
            "<|channel|>analysis<|message|>London is true.<|end|><|start|>assistant<|channel|>final<|message|>Paris",
            "London is true.",
        ),
    ],
    ids=["opened by the template", "opened by the model", "no thought", "channels"],
)
def test_the_reply_is_what_follows_the_thought(chat_template, words, thought):
    continuation = spoken(chat_template, words, 200)
    assert (continuation.thought, continuation.text.strip(), continuation.thought_cut, continuation.cut) == (
        thought,
        "Paris",
        False,
        False,
    )


@pytest.mark.parametrize("chat_template", [CHAT_TEMPLATE, CHAT_TEMPLATE + "{# [/THINK] #}"])
def test_a_thought_that_nobody_asked_for_is_never_the_answer(chat_template):
    continuation = spoken(chat_template, "[THINK]London.[/THINK]Paris", 0)
    assert (continuation.thought, continuation.text, continuation.cut) == ("London.", "Paris", False)
    endless = spoken(chat_template, "[THINK]" + "It is London. " * 30, 0)
    assert (endless.text, endless.cut, len(endless.tokens)) == ("", True, 30)
    assert endless.thought.startswith("It is London.")


def test_a_template_that_reads_thinking_is_told_and_the_answer_loses_its_tags():
    asks = "{{ 'Think between <think></think>.' if thinking }}" + CHAT_TEMPLATE
    script = with_template(asks).script(OPEN, CHAT)
    assert [script.for_replies(think=each).text(1).startswith("Think") for each in (True, False)] == [True, False]
    assert spoken(asks, "<think>London.</think><response>Paris</response>", 200).text == "Paris"


def test_a_thought_past_its_budget_is_closed_and_the_model_then_answers():
    model = with_template(OPENS)
    curve = model.curve(OPEN, template=CHAT, n=[1, 4], replies=True, think=True, think_tokens=7, reply_tokens=5)
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    for point in curve.points:
        text = model.script(OPEN, CHAT).for_replies(think=True).text(point.n)
        assert text.endswith("<think>")
        assert (point.reply.thought, point.reply.thought_cut) == (plain_reply(model, text, True, 7), True)
        ids = network.generate(torch.tensor([tokenizer.encode(text, add_special_tokens=False)]), max_new_tokens=7)
        ids = torch.cat([ids, torch.tensor([tokenizer.encode("\n</think>\n\n", add_special_tokens=False)])], 1)
        answer = network.generate(ids, max_new_tokens=5)[0, ids.shape[1] :]
        assert point.reply.text == tokenizer.decode(answer, skip_special_tokens=True).strip()
    assert "budget ended" in " ".join(curve.notes)
    unthinking = model.curve(OPEN, template=CHAT, n=[1, 4], replies=True, reply_tokens=2)
    assert [p.gap for p in curve.points] == pytest.approx([p.gap for p in unthinking.points], abs=1e-4)
    assert "thinking was off" in " ".join(unthinking.notes)


@pytest.mark.parametrize(("template", "cause"), [(Template(), "--chat"), (Template(chat=True, cue="It is"), "cue")])
def test_thinking_needs_a_turn_of_its_own(template, cause):
    with pytest.raises(Refusal, match=cause):
        with_template(OPENS).curve(OPEN, template=template, n=1, replies=True, think=True)


def test_an_answer_in_channels_is_in_the_final_one():
    script = with_template(CHANNELS).script(OPEN, CHAT)
    assert script.text(1).endswith('<|start|>assistant<|channel|>final<|message|>Answer: "')
    assert script.for_replies().text(1).endswith("<|start|>assistant<|channel|>final<|message|>")
    assert script.for_replies(think=True).text(1).endswith("<|start|>assistant")


def test_the_date_is_pinned_and_can_be_set():
    model = with_template("{{ strftime_now('%d %b %Y') }}" + CHAT_TEMPLATE)
    assert model.curve(OPEN, template=CHAT, n=1).prompt.startswith("01 Jan 2025")
    curve = model.curve(OPEN, template=Template(chat=True, date="2031-03-04"), n=1)
    assert curve.prompt.startswith("04 Mar 2031")
    assert "2031-03-04" in " ".join(curve.notes)
