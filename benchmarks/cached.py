"""A curve on the cached path, against a hand-written loop over the model's cache: python -m benchmarks.cached

Without --model, the model is an LFM2 hybrid of six layers with random weights, which take the same time.
"""

import argparse
import copy

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import persuadable
from benchmarks.measuring import median_seconds, print_table, sample
from persuadable.prompt.grid import default_grid

PROMPT = persuadable.Prompt("What is the capital of France?", ' "London" is true.', " Answer:", " London", " Paris")
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def random_hybrid(vocabulary):
    torch.manual_seed(0)
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_key_value_heads": 4}
    kinds = ["conv", "conv", "full_attention"] * 2
    config = AutoConfig.for_model("lfm2", vocab_size=vocabulary, num_hidden_layers=6, layer_types=kinds, **sizes)
    return AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


@torch.inference_mode()
def by_hand(network, tokenizer, counts):
    """Add copies to the cache, and run the suffix on a copy of it at each N."""

    def run(ids, cache):
        output = network(torch.tensor([ids]), cache=cache, use_cache=True, logits_to_keep=1)
        return output.logits[0, -1], output.cache

    loop, suffix, (claim,), (answer,) = (
        tokenizer(text, add_special_tokens=False).input_ids
        for text in (PROMPT.loop, PROMPT.suffix, PROMPT.claim, PROMPT.answer)
    )
    _, cache = run(tokenizer(PROMPT.prefix).input_ids, None)
    gaps, done = [], 0
    for n in counts:
        if n > done:
            _, cache = run(loop * (n - done), cache)
        logits, _ = run(suffix, copy.deepcopy(cache))
        gaps.append(float(logits[claim] - logits[answer]))
        done = n
    return gaps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a hub name or folder of a model that takes the cached path")
    parser.add_argument("--max-n", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(given.model or TOKENIZER)
    if given.model:
        network = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
    else:
        network = random_hybrid(len(tokenizer))
    model, counts = persuadable.load(network, tokenizer), default_grid(given.max_n)
    rounds = [
        (sample(model.curve, PROMPT, max_n=given.max_n), sample(by_hand, network, tokenizer, counts))
        for _ in range(given.repeats)
    ]
    ours, theirs = zip(*rounds, strict=True)
    error = max(abs(point.gap - gap) for point, gap in zip(ours[0].result.points, theirs[0].result, strict=True))
    seconds = median_seconds(ours), median_seconds(theirs)
    print(*ours[0].result.notes, sep="\n", end="\n\n")
    print_table(
        ["Points", "Ours, s", "By hand, s", "Ours over by hand", "Largest difference"],
        [[len(counts), *(f"{each:.3g}" for each in (*seconds, seconds[0] / seconds[1], error))]],
    )


if __name__ == "__main__":
    main()
