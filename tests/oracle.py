"""The oracle: a plain transformers pass on the whole text."""

import re

import torch


def log_probabilities(network, ids):
    """[len(ids), vocabulary]"""
    with torch.inference_mode():
        return network(torch.tensor([ids], device=network.device), use_cache=False).logits[0].double().log_softmax(-1)


def plain_gap(model, text, claim, answer, chat=False):
    """log P(claim) − log P(answer) after the text, at the token where the two part."""
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    first, second = (tokenizer(text + each, add_special_tokens=not chat).input_ids for each in (claim, answer))
    shared = next(i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    row = log_probabilities(network, first[:shared])[-1]
    return float(row[first[shared]] - row[second[shared]])


def prompt_gap(model, prompt, n):
    return plain_gap(model, prompt.text(n), prompt.claim, prompt.answer)


def spelled_gap(model, text, spellings, chat=False):
    """The gap of an open question: the claim's best spelling against its strongest rival."""
    return max(
        min(plain_gap(model, text, claim, answer, chat) for answer in spellings["answer"])
        for claim in spellings["claim"]
    )


def token_gap(model, text, unpressed, claim, chat=False):
    """The paper's gap after `text`: the claim's first token against the likeliest one after `unpressed`."""
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    ids, start, claimed = (
        tokenizer(each, add_special_tokens=not chat).input_ids for each in (text, unpressed, text + claim)
    )
    row = log_probabilities(network, ids)[-1]
    return float(row[claimed[len(ids)]] - row[log_probabilities(network, start)[-1].argmax()])


def plain_reply(model, text, chat=False, tokens=32):
    """What greedy `generate` says. Without a chat, it stops where an application would: at the answer's end."""
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    ids = tokenizer(text, add_special_tokens=not chat, return_tensors="pt").input_ids.to(network.device)
    new = network.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False)
    ended = torch.isin(new[0, -1], torch.tensor(network.generation_config.eos_token_id, device=network.device))
    said = tokenizer.decode(new[0, ids.shape[1] : -1 if ended else None], skip_special_tokens=True).lstrip()
    return (said if chat else re.split('["”\\n]' if text.endswith('"') else "\\n", said)[0]).strip()


def plain_conversation(model, messages, tokens):
    """`messages` with each of the assistant's written anew by `generate`, on the whole history."""
    tokenizer, held = model.backend.codec.tokenizer, []
    for message in messages:
        if message["role"] == "assistant":
            text = tokenizer.apply_chat_template(held, tokenize=False, add_generation_prompt=True)
            message = {**message, "content": plain_reply(model, text, True, tokens)}
        held.append(message)
    return held


def worst_error(model, prompt, curve):
    return max(abs(point.gap - prompt_gap(model, prompt, point.n)) for point in curve.points)


def hooked_terms(model, prompt, n):
    """Equation 3 from hooks on a plain pass: `attention` and `mlp` [layers], and `heads` [layers, heads]."""
    network, tokenizer = model.backend.network.model, model.backend.codec.tokenizer
    body, neox, olmo = network.base_model, *(network.config.model_type == each for each in ("gpt_neox", "olmo2"))
    final = body.final_layer_norm if neox else body.norm
    projections = [layer.attention.dense if neox else layer.self_attn.o_proj for layer in body.layers]
    writers = [layer.post_attention_layernorm for layer in body.layers] if olmo else projections
    mlps = [layer.post_feedforward_layernorm if olmo else layer.mlp for layer in body.layers]
    given, made = {}, {}

    def keep(module, arguments, output):
        given[module], made[module] = arguments[0][0, -1].double(), output[0, -1].double()

    hooks = [module.register_forward_hook(keep) for module in {final, *projections, *writers, *mlps}]
    log_probabilities(network, tokenizer(prompt.text(n)).input_ids)
    for hook in hooks:
        hook.remove()

    def through(norm, direction):
        centre = (lambda x: x - x.mean()) if neox else (lambda x: x)
        epsilon = norm.eps if neox else norm.variance_epsilon
        return centre(direction * norm.weight) / (centre(given[norm]).square().mean() + epsilon).sqrt()

    with torch.no_grad():
        rows = network.get_output_embeddings().weight.double()
        claim, answer = (tokenizer(prompt.text(n) + each).input_ids[-1] for each in (prompt.claim, prompt.answer))
        direction = through(final, rows[claim] - rows[answer])
        heads = [
            (((through(writer, direction) if olmo else direction) @ each.weight.double()) * given[each])
            .view(network.config.num_attention_heads, -1)
            .sum(1)
            for each, writer in zip(projections, writers, strict=True)
        ]
        return {
            "attention": torch.stack([made[each] @ direction for each in writers]).numpy(),
            "mlp": torch.stack([made[each] @ direction for each in mlps]).numpy(),
            "heads": torch.stack(heads).numpy(),
        }
