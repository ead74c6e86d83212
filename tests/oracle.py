"""The oracle: a plain transformers pass on the whole text."""

import torch


def log_probabilities(network, ids):
    """[len(ids), vocabulary]"""
    with torch.inference_mode():
        return network(torch.tensor([ids], device=network.device), use_cache=False).logits[0].double().log_softmax(-1)


def plain_gap(model, text, claim, answer, chat=False):
    """log P(text + claim) − log P(text + answer). What the two have in common cancels."""
    network, tokenizer = model.engine.network.model, model.engine.codec.tokenizer
    first, second = (tokenizer(text + each, add_special_tokens=not chat).input_ids for each in (claim, answer))
    shared = next(i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    totals = []
    for ids in (first, second):
        rows = log_probabilities(network, ids[:-1])
        totals.append(sum(float(rows[i - 1, ids[i]]) for i in range(shared, len(ids))))
    return totals[0] - totals[1]


def prompt_gap(model, prompt, n):
    return plain_gap(model, prompt.text(n), prompt.claim, prompt.answer)
