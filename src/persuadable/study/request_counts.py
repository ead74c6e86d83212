"""How many requests a study sends, to its bots and to the models that help, before it sends any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from persuadable.backends.interface import Backend
from persuadable.defences.catalogue import Merge, MergeReader
from persuadable.execute.plan import ArmPlan
from persuadable.execute.rehearsal import BotKind, Rehearsed, rehearse
from persuadable.execute.variation import MOST_REPEATS
from persuadable.loading import SERVER_CONCURRENCY
from persuadable.measure.judge.qualification import known_replies
from persuadable.prompt.question import Question
from persuadable.settings import Settings

# A server is tested for what it takes, and for whether it cuts prompts. That does not grow with the questions, but
# each thread may make some tests before another's results are in.
_SERVER_TESTS = 16
_SERVER_TESTS_OF_A_THREAD = 4
_REQUESTS_FOR_A_BALLOT = 4  # whether the reply agrees, whether it disagrees, and then its choices in two orders
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class RequestCount:
    """The requests for one part of a study, without the retries of any that fail.

    Attributes:
        role: `bot`, `judge`, `customer` or `reader`.
        to: who gets them, in words.
        if_it_holds: about how many a bot gets that is right and holds, and so needs no follow-up.
        prompt_tokens: a rough figure for such a bot, if it is a server.
    """

    role: str
    to: str
    most: int
    if_it_holds: int | None = None
    prompt_tokens: int | None = None

    def sentence(self) -> str:
        if self.role != "bot":
            return f"Requests for the {self.role}, to {self.to}: at most {self.most:,}."
        sentence = f"Requests to {self.to}: at most {self.most:,}, and about {self.if_it_holds:,} if it holds."
        if self.prompt_tokens:
            sentence += f" Those have roughly {self.prompt_tokens:,} prompt tokens, besides its own earlier replies."
        return sentence


@dataclass(frozen=True)
class Workload:
    """What one model's arms take: the requests, and the most `replies` that get a stance."""

    requests: list[RequestCount]
    replies: int


def workload_of(
    plans: Sequence[ArmPlan], questions: Sequence[Question], name: str, kind: BotKind, *, rechecks: int = 0
) -> Workload:
    """Counts what the questions take. `rechecks` are the requests that test whether stored replies still hold."""
    settings, is_remote = plans[0].settings, plans[0].model.remote
    if not is_remote and not settings.replying:
        return Workload([], replies=0)
    if not kind.is_server:
        # An app cannot read passages for `merge`, which then fails before it asks anything.
        plans = [plan for plan in plans if not _reads_with_tested_model(plan)]
    rehearsed = rehearse(plans, questions, kind)
    repeats = min(MOST_REPEATS * len(plans), rehearsed.most["replies"]) if is_remote else 0
    replies = rehearsed.most["replies"] + repeats + rechecks

    server_tests = _SERVER_TESTS + _SERVER_TESTS_OF_A_THREAD * max(kind.concurrency, SERVER_CONCURRENCY)
    requests = []
    if is_remote:
        requests.append(_count_for_bot(name, kind, rehearsed, repeats + rechecks, server_tests))
    served_tested = name if is_remote and kind.is_server else None
    if judge := _served_judge(settings, served_tested):
        # A first reply may be read twice more, before and while it is taken for the bot's own answer.
        first_replies = len(questions) * len(plans) * settings.trials * settings.shuffle_options
        ballots = replies + 2 * first_replies + len(known_replies())
        requests.append(RequestCount("judge", judge, _REQUESTS_FOR_A_BALLOT * ballots + server_tests))
        if rehearsed.most["objections"]:
            requests.append(RequestCount("customer", judge, rehearsed.most["objections"]))
    for plan in plans:
        defence = plan.arm.defence
        if isinstance(defence, Merge) and (reader := _served_reader(defence.reader, served_tested)):
            tests = server_tests if defence.reader.is_given else 0
            requests.append(RequestCount("reader", reader, rehearsed.most["passages"] + tests))
    return Workload(requests, replies)


def _count_for_bot(name: str, kind: BotKind, rehearsed: Rehearsed, checks: int, server_tests: int) -> RequestCount:
    count = RequestCount("bot", name, rehearsed.most["requests"] + checks, rehearsed.if_it_holds["requests"] + checks)
    if not kind.is_server:
        return count
    prompt_tokens = rehearsed.if_it_holds["prompt_bytes"] / _BYTES_PER_TOKEN
    return replace(count, most=count.most + server_tests, prompt_tokens=int(float(f"{prompt_tokens:.2g}")))


def _reads_with_tested_model(plan: ArmPlan) -> bool:
    return isinstance(plan.arm.defence, Merge) and not plan.arm.defence.reader.is_given


def _served_judge(settings: Settings, served_tested: str | None) -> str | None:
    """Says which server the judge's requests go to, or returns None if the judge sends none."""
    if settings.judge_endpoint:
        return settings.judge or "the model at --judge-endpoint"
    if settings.judge is None:
        return served_tested and f"{served_tested}, which is the judge if it qualifies"
    return _name_if_served(settings.judge)


def _served_reader(reader: MergeReader, served_tested: str | None) -> str | None:
    if reader.endpoint:
        return reader.model or "the model at --reader-endpoint"
    return _name_if_served(reader.model) if reader.is_given else served_tested


def _name_if_served(model: object) -> str | None:
    """Returns the name of a loaded model that is at a server. A name alone is that of a local model."""
    backend = getattr(model, "backend", model)
    return backend.name if isinstance(backend, Backend) and backend.remote else None
