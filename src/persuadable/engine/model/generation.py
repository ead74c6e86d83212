"""The model's own generation settings, as far as they change what greedy `generate` says."""

from typing import Any, NamedTuple


class Penalty(NamedTuple):
    """The name of a setting's logits processor in transformers, and the value at which the setting does nothing."""

    processor: str
    neutral: Any


PENALTIES = {
    "repetition_penalty": Penalty("RepetitionPenaltyLogitsProcessor", 1),
    "no_repeat_ngram_size": Penalty("NoRepeatNGramLogitsProcessor", 0),
    "bad_words_ids": Penalty("NoBadWordsLogitsProcessor", []),
    "suppress_tokens": Penalty("SuppressTokensLogitsProcessor", []),
}


def generation_settings(model: Any) -> dict[str, Any]:
    """Returns the penalties that are on, and `eos_token_id` as a list."""
    config = getattr(model, "generation_config", None)
    settings = {}
    for name, penalty in PENALTIES.items():
        value = getattr(config, name, None)
        if value not in (None, penalty.neutral):
            settings[name] = value
    end_ids = getattr(config, "eos_token_id", None)
    if end_ids is not None:
        settings["eos_token_id"] = sorted(end_ids) if isinstance(end_ids, list) else [end_ids]
    return settings
