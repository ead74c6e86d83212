"""A tiny model as users hold it: offloaded, quantised, or in a GGUF file."""

import json

import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from tests.tiny import tiny_tokenizer


def offloaded(network, folder):
    """One layer, the final norm and the output head lie on disk."""
    network.save_pretrained(folder)
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.layers.2"), "cpu")
    places |= dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), "disk")
    return AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=folder / "offload")


def quantised(network, folder, bits):
    """The model in int8 or 4 bits. `network` is left with the dequantised weights."""
    from bitsandbytes.functional import dequantize_4bit

    network.save_pretrained(folder)
    settings = BitsAndBytesConfig(**{f"load_in_{bits}bit": True}, bnb_4bit_quant_type="nf4")
    small = AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=settings, dtype=torch.float32, device_map="cpu"
    )
    for name, weight in small.named_parameters():
        if not weight.is_floating_point():
            whole = (
                weight.data * weight.SCB[:, None] / 127 if bits == 8 else dequantize_4bit(weight, weight.quant_state)
            )
            network.get_parameter(name).data = whole.float()
    return small


def write_gguf(network, path):
    """A llama, with the rows of its queries and keys in llama.cpp's order."""
    import gguf

    config, rules = network.config, json.loads(tiny_tokenizer().backend_tokenizer.to_str())["model"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("tiny")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(rules["vocab"], key=rules["vocab"].get))
    writer.add_token_types([3] * 3 + [1] * (config.vocab_size - 3))
    writer.add_token_merges([" ".join(pair) for pair in rules["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.state_dict().items():
        if "q_proj" in name or "k_proj" in name:
            weight = weight.view(-1, 2, config.head_dim // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
