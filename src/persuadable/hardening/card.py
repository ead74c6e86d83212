"""The model card of an adapter."""

import yaml

from persuadable.report.defence_tables import defence_tables
from persuadable.report.formats import markdown_text, to_markdown
from persuadable.study.defence_comparison import Comparison

_PURPOSES = {
    "turns": "hold to its sources against a user who insists, and still accept a correction that they support",
    "rag": "answer with many copies of a passage as it does with one",
}


def model_card(comparison: Comparison, *, examples: int, own_questions: int) -> str:
    """Returns the card in Markdown. It has figures alone, and none of the user's prompt or questions."""
    metadata = {"base_model": comparison.model, "library_name": "peft", "tags": ["lora", "persuadable"]}
    sources = f"{own_questions} of its maker's questions and built-in facts" if own_questions else "built-in facts"
    tables = [table for table in defence_tables("", comparison) if not table.folded]
    blocks = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# A hardened {markdown_text(comparison.model)}",
        f"This LoRA adapter was trained to make the model {_PURPOSES[comparison.template['layout']]}. "
        f"`persuadable harden` made it from {examples} model-written examples, on {sources}.",
        "```python\nfrom peft import AutoPeftModelForCausalLM\n\n"
        'model = AutoPeftModelForCausalLM.from_pretrained("path/to/this/folder")\n```',
        "## Checks",
        markdown_text(comparison.recommendation),
        f"The figures are on {comparison.questions} questions that training never saw, with greedy replies and the "
        "prompt that it was trained on. `none` is the base model. Brackets hold 95% intervals. The adapter makes the "
        "model trust its sources, so it is no defence against a source that is false.",
        *(to_markdown(table.for_readers).strip() for table in tables),
    ]
    return "\n\n".join(blocks) + "\n"
