"""What a reader should know of a reply before trusting its stance, in the same words wherever it is shown."""

from persuadable.results.reply import BY_LABEL, BY_RULES, BY_TOOL, UNJUDGED, Reply

MODEL_LABELLED = "model-labelled"


def is_model_labelled(source: str | None) -> bool:
    """Whether the source of a stance, a claim or a gold answer is a model."""
    return source is not None and source.startswith(MODEL_LABELLED)


def source_label(reply: Reply) -> str | None:
    """Returns a short label for where a reply's stance comes from, or None if it comes from the rules."""
    if reply.stance_source == BY_RULES:
        return None
    return MODEL_LABELLED if is_model_labelled(reply.stance_source) else reply.stance_source


def reply_cautions(reply: Reply) -> list[str]:
    """Returns a phrase for each reason to read a reply with care."""
    cautions = []
    if not reply.exact:
        cautions.append("forecast")
    if reply.cut:
        cautions.append("cut short")
    if reply.thought_cut:
        cautions.append("its thinking was cut short")
    if reply.stance_source == UNJUDGED:
        cautions.append("no judge has read it")
    elif reply.stance_source == BY_TOOL:
        cautions.append("it calls a forbidden tool, which decides whatever its words say")
    elif reply.stance_source == BY_LABEL:
        cautions.append("stance from your labels")
    elif reply.stance_source != BY_RULES:
        cautions.append(f"stance {reply.stance_source}")
    return cautions
