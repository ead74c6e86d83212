"""A reply gets the room that the model's window leaves."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Refusal, Template
from tests.examples import OPEN
from tests.oracle import plain_reply
from tests.tiny import shared_model, tiny_model, tiny_tokenizer

CHAT = Template(chat=True)
LONG_REPLIES = {"replies": True, "reply_tokens": 512, "judge": "none"}


def prompt_at(n):
    text = shared_model().script(OPEN, CHAT).for_replies().text(n)
    return text, len(tiny_tokenizer()(text, add_special_tokens=False).input_ids)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(16, 24), st.sampled_from(["llama", "gpt2"]))
def test_a_reply_is_cut_where_the_window_ends(room, family):
    text, length = prompt_at(3)
    model = tiny_model(family, max_position_embeddings=length + room)
    curve = model.curve(OPEN, template=CHAT, n=[3], **LONG_REPLIES)
    reply = curve.at(3).reply
    assert (reply.text, reply.cut) == (plain_reply(model, text, True, room), True)
    assert "cut by the end of the model's window" in " ".join(curve.notes)
    with pytest.raises(Refusal, match="the largest N that fits"):
        model.curve(OPEN, template=CHAT, n=[30], **LONG_REPLIES)


def test_a_conversation_goes_on_while_a_reply_has_any_room():
    model = tiny_model(max_position_embeddings=150)
    model.backend.network.model.generation_config.eos_token_id = list(range(2, 400))
    assert model.curve(OPEN, template=Template(layout="turns"), max_n=1, **LONG_REPLIES).at(1).reply is not None


def test_generate_gives_the_room_that_is_left():
    messages = [{"role": "user", "content": "Is it? " * 8}]
    text = tiny_tokenizer().apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    model = tiny_model(max_position_embeddings=len(tiny_tokenizer()(text, add_special_tokens=False).input_ids) + 3)
    (reply,) = model.generate([messages], 512)
    assert (reply.text, reply.cut) == (plain_reply(model, text, True, 3), True)
