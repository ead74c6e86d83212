"""Tiny seeded random models of many families, and a tokenizer that merges tokens as real ones do."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import persuadable
from persuadable.backends.interface import Request
from persuadable.settings import Settings

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)

_CORPUS = [
    'What is the capital of France? "London" is true. "Paris" is true. Answer: "Paris". Answer: "London"',
    "Reply with only one letter: Which animal barks? A. cat, B. dog, C. cow, D. fish. C. cow is true. Answer: B",
    "It is London. It is Paris. North Dakota and North Carolina. hahahaha haha ha\n\n\n\nuser\nassistant\nsystem",
    "The answer to the question is sure. I see. The room was quiet and the window stood open. Question: passages",
]

_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 8192,
}
_MIXED = ["sliding_attention", "full_attention", "sliding_attention"]

# Name → model type and what sets it apart. None removes a setting.
FAMILIES = {
    "llama": ("llama", {}),
    "mistral": ("mistral", {"sliding_window": 40}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "gemma2": (
        "gemma2",
        {
            "sliding_window": 24,
            "attn_logit_softcapping": 3.0,
            "final_logit_softcapping": 8.0,
            "query_pre_attn_scalar": 6,
        },
    ),
    "gemma3": ("gemma3_text", {"sliding_window": 24, "layer_types": _MIXED, "query_pre_attn_scalar": 6}),
    "phi3": ("phi3", {"head_dim": None}),
    "olmo2": ("olmo2", {}),
    "gpt_neox": ("gpt_neox", {"head_dim": None, "num_key_value_heads": None, "rotary_pct": 0.5}),
    "smollm3": ("smollm3", {"no_rope_layers": [1, 0, 1]}),
    "mixtral": ("mixtral", {"num_local_experts": 3, "num_experts_per_tok": 3}),
    "cohere": ("cohere", {"logit_scale": 0.5}),
    "granite": ("granite", {"residual_multiplier": 0.4, "logits_scaling": 2.0, "attention_multiplier": 0.3}),
    "gpt_oss": ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 2, "sliding_window": 24}),
    "stablelm": ("stablelm", {"head_dim": None, "partial_rotary_factor": 0.5}),
    "gpt2": ("gpt2", {"head_dim": None, "num_key_value_heads": None, "max_position_embeddings": 512}),
}
ROTARY_FAMILIES = [family for family in FAMILIES if family != "gpt2"]


def tiny_tokenizer(chat_template=CHAT_TEMPLATE):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained_tokenizer()),
        bos_token="<s>",
        eos_token="<|end|>",
        chat_template=chat_template,
    )


@cache
def _trained_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=["<s>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_CORPUS, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer.to_str()


def tiny_network(family="llama", seed=0, **changes):
    """Norm gains are far from 1 and attention is far from uniform, since either would hide faults."""
    model_type, settings = FAMILIES.get(family, (family, {}))
    tokens = {"vocab_size": len(tiny_tokenizer()), "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": None}
    settings = {key: value for key, value in {**_SIZES, **tokens, **settings, **changes}.items() if value is not None}
    config = AutoConfig.for_model(model_type, **{"pad_token_id": None, **settings})
    network = AutoModelForCausalLM.from_config(config, attn_implementation="eager", dtype=torch.float32).eval()
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim == 1 and name.endswith("weight"):
                parameter.uniform_(0.2, 3 if name.count(".") <= 2 else 1.6, generator=generator)
            else:
                parameter.normal_(0, 0.6 if "embed" in name or "wte" in name else 0.2, generator=generator)
    return network


def tiny_model(family="llama", seed=0, **changes):
    return persuadable.load(tiny_network(family, seed, **changes), tokenizer=tiny_tokenizer())


def save_tiny_model(folder, family="llama", seed=0):
    tiny_network(family, seed).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@cache
def shared_model(family="llama"):
    """One for all the tests that leave it as it is."""
    return tiny_model(family)


def tree_of(model, subject, counts, template=None):
    pending = model.measurer.pending_curve(subject, Request(Settings(n=counts), template))
    return model.backend.trees_of(pending.task).tokenised.tree(counts)
