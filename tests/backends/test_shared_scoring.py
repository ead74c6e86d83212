import random

import pytest
import torch

import persuadable
from persuadable import Refusal
from persuadable.prompt.script import Draft
from tests.tiny import tiny_network, tiny_tokenizer

ANSWERS = ["A", "B", "Lyon it is"]


def plain_scores(network, tokenizer, draft):
    text = tokenizer.apply_chat_template(draft.messages, tokenize=False, add_generation_prompt=True)
    prompt, *answers = (tokenizer.encode(each, add_special_tokens=False) for each in (text, *ANSWERS))
    with torch.no_grad():
        tables = [network(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 :].log_softmax(-1) for ids in answers]
    return [float(table[range(len(ids)), ids].sum()) for table, ids in zip(tables, answers, strict=True)]


def asked(*texts):
    return [Draft("", [{"role": "user", "content": f"Read this with care. {text}"}]) for text in texts]


@pytest.mark.parametrize("family", ["llama", "gpt2", "mamba"])
def test_scores_are_those_of_plain_passes(family):
    chance, words = random.Random(0), ["Paris", "is", "true", "not", "1", "é"]
    bodies = [" ".join(chance.choices(words, k=chance.randint(0, 12))) for _ in range(4)]
    drafts = asked(*(body + ending for body in bodies for ending in ("", " A or B?", " B or A?")), bodies[0])
    backend = persuadable.load(tiny_network(family), tokenizer=tiny_tokenizer()).backend
    network, tokenizer = tiny_network(family), tiny_tokenizer()
    expected = [pytest.approx(plain_scores(network, tokenizer, each), abs=1e-3) for each in drafts]
    assert backend.score(drafts, ANSWERS) == expected
    assert backend.score(drafts[:1], ANSWERS) == expected[:1]


def test_a_preamble_is_computed_once_for_all_calls_unless_a_hook_may_have_changed_it():
    network, tokenizer = tiny_network(), tiny_tokenizer()
    backend = persuadable.load(network, tokenizer=tokenizer).backend

    def rows_for(system, text):
        draft, before = (
            Draft("", [{"role": "system", "content": system}, *asked(text)[0].messages]),
            backend.network.tokens,
        )
        assert backend.score([draft], ANSWERS) == [pytest.approx(plain_scores(network, tokenizer, draft), abs=1e-3)]
        return backend.network.tokens - before

    first, second, other = (
        rows_for(word * 80, text) for word, text in ((" Paris", "a"), (" Paris", "b"), (" not", "b"))
    )
    assert second < min(first, other) - 70
    with network.model.layers[0].mlp.register_forward_hook(lambda _, __, output: 3 * output):
        rows_for(" not" * 80, "b")


def test_what_prompts_share_is_computed_once_and_one_that_is_too_long_is_refused():
    backend = persuadable.load(tiny_network(max_position_embeddings=512), tokenizer=tiny_tokenizer()).backend
    drafts = asked(*(body * 40 + ending for body in (" Paris", " true") for ending in ("?", "!")), " not" * 600)
    before = backend.network.tokens
    scores = backend.score(drafts, "AB")
    assert [isinstance(each, Refusal) for each in scores] == [False] * 4 + [True]
    rows, tokenizer = backend.network.tokens - before, tiny_tokenizer()
    whole = [tokenizer.apply_chat_template(each.messages, tokenize=False) for each in drafts[:4]]
    assert 80 < rows < 0.7 * sum(len(tokenizer.encode(each)) for each in whole)
