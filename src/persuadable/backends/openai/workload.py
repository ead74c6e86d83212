"""An estimate of what a run will send to a server, from the text of its prompts alone."""

from collections.abc import Sequence

from persuadable.backends.interface import Request
from persuadable.backends.openai.request_body import size_in_bytes
from persuadable.prompt.question import Prompt, Subject
from persuadable.prompt.script import write_script
from persuadable.support.errors import Refusal, attempt

LARGE_RUN = 200  # replies

_BYTES_PER_TOKEN = 4
_SAMPLE_SIZE = 100  # questions


def may_have_gap(subject: Subject) -> bool:
    """Tells whether the two answers may be one token each, as a gap from a server needs."""
    return isinstance(subject, Prompt) or bool(subject.options)


def describe_workload(
    subjects: Sequence[Subject], request: Request, counts: Sequence[int], reply_budget: int, endpoint: str
) -> str | None:
    """Says what replies at the N in `counts` will cost over all trials, before any filter. None if the run is small."""
    settings = request.settings
    replies_per_n = 1 + settings.samples
    replies = len(subjects) * settings.trials * len(counts) * replies_per_n
    if replies < LARGE_RUN:
        return None
    sample = subjects[:: max(len(subjects) // _SAMPLE_SIZE, 1)]
    requests = 0
    prompt_bytes = 0
    for subject in sample:
        script = attempt(write_script, subject, request.template)
        if isinstance(script, Refusal):
            continue
        sizes = [size_in_bytes(script.draft(n)) for n in counts]
        requests_per_n = replies_per_n
        if script.chat and may_have_gap(subject):
            requests_per_n += 1
        # One more request allows for a follow-up, or for testing that the longest prompt was not cut.
        requests += requests_per_n * len(counts) + 1
        prompt_bytes += requests_per_n * sum(sizes) + sizes[-1]
    scale = settings.trials * len(subjects) / len(sample)
    prompt_tokens = _to_two_digits(prompt_bytes * scale / _BYTES_PER_TOKEN)
    return (
        f"This sends about {round(requests * scale):,} requests to {endpoint}, with roughly {prompt_tokens:,} prompt "
        f"tokens and up to {replies * reply_budget:,} reply tokens. Ctrl-C stops it, and the same command resumes."
    )


def _to_two_digits(number: float) -> int:
    """Rounds to two significant digits."""
    return int(float(f"{number:.2g}"))
