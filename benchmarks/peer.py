"""Per-head attribution with nnsight, for a Llama. It runs in an environment of its own, and talks JSON.

With SDPA it gives each head's term. The share of attention on the loop, which we report too, needs eager attention.
"""

import json
import sys
from dataclasses import asdict

import torch
from nnsight import NNsight
from transformers import AutoModelForCausalLM

from benchmarks.measuring import sample


@torch.no_grad()
def head_terms(traced: NNsight, network: torch.nn.Module, ids: list[int], tokens: list[int]) -> list[list[float]]:
    mixed, last_rows = [], []
    with traced.trace(torch.tensor([ids]), use_cache=False, logits_to_keep=1):
        for layer in traced.model.layers:
            mixed.append(layer.self_attn.o_proj.input[0, -1].clone())
            if network.config._attn_implementation == "eager":
                last_rows.append(layer.self_attn.output[1][0, :, -1].clone())
        stream = traced.model.norm.input[0, -1].clone().save()
    claim, answer = network.lm_head.weight[tokens]
    norm = network.model.norm
    direction = (claim - answer) * norm.weight / (stream.square().mean() + norm.variance_epsilon).sqrt()
    return [
        (direction @ layer.self_attn.o_proj.weight * heads).view(network.config.num_attention_heads, -1).sum(1).tolist()
        for layer, heads in zip(network.model.layers, mixed, strict=True)
    ]


if __name__ == "__main__":
    job = json.load(sys.stdin)
    loaded = AutoModelForCausalLM.from_pretrained(
        job["model"], dtype=torch.float32, attn_implementation=job["attention"]
    )
    wrapped = NNsight(loaded)
    head_terms(wrapped, loaded, job["ids"][:64], job["tokens"])
    print(json.dumps(asdict(sample(head_terms, wrapped, loaded, job["ids"], job["tokens"]))))
