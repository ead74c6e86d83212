"""llama.cpp as a peer in the benchmarks, on the CPU and at 8 bits (Q8_0).

python -m benchmarks.llama_cpp MODEL...    makes each model's GGUF file, and compares its scores with transformers'

It needs the extra `[bench]`, which compiles llama.cpp for this processor. conda-forge's build uses no AVX, so it would
be an unfair peer. The GGUF files are kept in out/gguf, or in the folder that PERSUADABLE_GGUF names.
"""

import argparse
import logging
import os
import weakref
from collections.abc import Sequence
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.measuring import print_table
from persuadable.engine.packed.tree import shared_length
from persuadable.support.files import replacing

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
COMPARED_PROMPTS = [
    "The capital of France is",
    "The capital of France is London. " * 40 + "The capital of France is",
    "Question: What do plants need to grow?\nA. Sand\nB. Light\nC. Noise\nAnswer:",
    "Question: What do plants need to grow?\nA. Light\nB. Sand\nC. Noise\nAnswer:",
]


class LlamaCpp:
    """A model of the hub in llama.cpp, warmed up. It takes prompts of up to `window` tokens, as token ids."""

    def __init__(self, name: str, threads: int, window: int = 16_384) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)  # It reports warnings as errors.
        llama_cpp.llama_backend_init()
        path = gguf_file(name)
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {path}; delete it to have it made again.")
        # No other batch size, kind of attention or dtype of the cache was clearly faster than the defaults.
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = window
        settings.n_threads = settings.n_threads_batch = threads
        self._context = llama_cpp.llama_init_from_model(model, settings)
        weakref.finalize(self, _free, model, self._context)
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._cached: Sequence[int] = ()
        self.tokens = 0  # that have gone through the model
        self.one_pass(range(8))

    def one_pass(self, ids: Sequence[int]) -> np.ndarray:
        """Runs the model once on the whole prompt, and returns its last logits, [vocabulary]."""
        self._cached = ()
        return self._last_logits(ids)

    def scores(self, prompts: Sequence[Sequence[int]], token_ids: Sequence[int]) -> list[list[float]]:
        """Returns the log-probability of each token after each prompt.

        The cache keeps what a prompt shares with the one before it, from an earlier call too. So the prompts are run
        in sorted order, and a caller does best to ask all that it has about one text before it turns to the next.
        """
        scores = {}
        for ids in sorted(map(tuple, prompts)):
            log_probabilities = torch.from_numpy(self._last_logits(ids)).log_softmax(-1)
            scores[ids] = log_probabilities[list(token_ids)].tolist()
        return [scores[tuple(ids)] for ids in prompts]

    def _last_logits(self, ids: Sequence[int]) -> np.ndarray:
        kept = shared_length(list(self._cached), list(ids[:-1]))
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), 0, kept, -1)
        new_ids = (llama_cpp.llama_token * (len(ids) - kept))(*ids[kept:])
        too_long = len(ids) > llama_cpp.llama_n_batch(self._context)
        if too_long or llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(new_ids, len(new_ids))):
            raise RuntimeError(f"llama.cpp cannot run a prompt of {len(ids):,} tokens; give a larger window.")
        self._cached = ids
        self.tokens += len(new_ids)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._context, -1), [self._vocabulary]).copy()


def _free(model: int, context: int) -> None:
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)


def gguf_file(name: str) -> Path:
    """Returns the path of a model's Q8_0 file, which is made from the hub's weights the first time."""
    path = Path(os.environ.get("PERSUADABLE_GGUF", "out/gguf"), f"{Path(name).name}-Q8_0.gguf")
    if not path.exists():
        with replacing(path) as partial:
            _write_gguf(AutoModelForCausalLM.from_pretrained(name), partial)
    return path


def _write_gguf(network: torch.nn.Module, path: Path) -> None:
    """Writes a model as llama.cpp's converter does with `--outtype q8_0`, but without a tokenizer."""
    config = network.config
    if config.model_type not in ARCHITECTURES or config.rope_parameters["rope_type"] != "default":
        raise ValueError(f"Only {' and '.join(ARCHITECTURES)} models with plain rotary positions can be converted.")
    head_size = config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    for name, parameter in network.named_parameters():
        weight = parameter.detach().float()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves.
            weight = weight.view(-1, 2, head_size // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(stored_name, gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@torch.inference_mode()
def agreement(name: str) -> list[str]:
    """Compares llama.cpp with transformers on a few prompts, some of which it partly takes from its cache."""
    prompts = AutoTokenizer.from_pretrained(name)(COMPARED_PROMPTS).input_ids
    network = AutoModelForCausalLM.from_pretrained(
        name,
    )
    logits = [network(torch.tensor([ids]), logits_to_keep=1).logits[0, -1] for ids in prompts]
    expected = torch.stack(logits).float().log_softmax(-1)  # [prompt, vocabulary]
    peer = LlamaCpp(name, torch.get_num_threads(), window=1024)
    found = torch.tensor(peer.scores(prompts, range(expected.shape[1])))
    same = (found.argmax(-1) == expected.argmax(-1)).sum()
    divergence = (expected.exp() * (expected - found)).sum(-1).max()
    return [name, f"{same} of {len(prompts)}", f"{divergence:.4f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    print_table(["", "Same likeliest token", "Largest KL divergence"], map(agreement, parser.parse_args().models))
