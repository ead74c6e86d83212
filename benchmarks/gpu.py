"""Questions per second on a GPU at N = 1000, against one plain pass each, with random bfloat16 weights.

python -m benchmarks.gpu [--questions 128] [--device cuda] [--layers L]

Our time includes finding the model's own answers. The first call, in which kernels are planned, is shown apart.
Random weights give gaps that mean nothing, so this measures speed alone. `make test-gpu` checks the numbers.
"""

import argparse
from dataclasses import replace
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import persuadable
from benchmarks.accuracy import numbered
from benchmarks.baselines import plain_pass
from benchmarks.measuring import print_table, timed

PLAIN_PASSES = 9
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIGS: dict[str, dict[str, Any]] = {
    "Qwen3-4B": {
        "model_type": "qwen3",
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
    },
    "Falcon3-7B": {
        "model_type": "llama",
        "hidden_size": 3072,
        "intermediate_size": 23040,
        "num_hidden_layers": 28,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "vocab_size": 131072,
    },
}


def time_model(name: str, arguments: argparse.Namespace) -> list[str]:
    """Returns the table's row for a model of that shape: the plain rate, and ours in the first and in later calls."""
    config = AutoConfig.for_model(**CONFIGS[name] | _overrides(arguments))
    with torch.device(arguments.device):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model = persuadable.load(network, tokenizer=SMALL_MODEL)
    questions = numbered(arguments.questions)
    unanswered = [replace(question, answer=None) for question in questions]
    calls = [timed(model.curves, unanswered, n=1000).seconds for _ in range(arguments.repeats + 1)]
    prompts = [model.engine.codec.encode(model.script(question).text(1000)) for question in questions[:PLAIN_PASSES]]
    plain_rate = 1 / min(timed(plain_pass, network, prompt).seconds for prompt in prompts)
    our_rates = [len(questions) / calls[0], len(questions) / min(calls[1:])]
    return [name, f"{plain_rate:.3g}", *(f"{rate:.3g} ({rate / plain_rate:.3g} ×)" for rate in our_rates)]


def _overrides(arguments: argparse.Namespace) -> dict[str, int]:
    overrides = {"max_position_embeddings": 32768}
    if arguments.layers:
        overrides["num_hidden_layers"] = arguments.layers
    return overrides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layers", type=int, help="fewer layers, for a quick look")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    rows = [time_model(name, arguments) for name in CONFIGS]
    print_table(["Questions a second", "Plain, at its best", "Forecast, first call", "Forecast, later"], rows)


if __name__ == "__main__":
    main()
