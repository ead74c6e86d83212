"""Which policies of the pages become questions. Every page gets its turn before any gets another."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

from persuadable.data.pages.folder import Page
from persuadable.data.pages.policies import LONGEST_POLICY, Policy, policies_of
from persuadable.data.prepare.page_questions import Outcomes, QuestionWriter
from persuadable.data.records import Record

_BATCH = 64  # policies
_NO_POLICY = (
    f"no sentence of up to {LONGEST_POLICY} characters states an amount or a restriction; the rules know only English"
)


class PageSample:
    """The policies of some pages, and what became of those that were tried."""

    def __init__(self, pages: Sequence[Page], seed: int) -> None:
        self._pages = pages
        self._policies = {page.source: list(dict.fromkeys(policies_of(page))) for page in pages}
        self._outcomes: Outcomes = {}
        self._kept_counts: Counter[str] = Counter()
        draws = Random(seed)
        self._untried = {
            source: draws.sample(self._policies[source], len(self._policies[source]))
            for source in draws.sample(list(self._policies), len(self._policies))
        }

    @property
    def policy_count(self) -> int:
        return sum(map(len, self._policies.values()))

    def fill(self, writer: QuestionWriter, max_questions: int | None, progress: Callable[[float, int], None]) -> None:
        """Has questions written until there are enough, so that a policy that gives none makes room for another."""
        wanted = max_questions or self.policy_count
        while remaining := min(wanted - self._kept_counts.total(), self.policy_count - len(self._outcomes)):
            # Batches are of even size, since a small last one would take a local model nearly as long as a full one.
            batch_size = math.ceil(remaining / math.ceil(remaining / _BATCH))
            self._try(self._next_policies(batch_size), writer, remaining, progress)

    def _next_policies(self, count: int) -> list[Policy]:
        """Takes untried policies, each from a page that has the fewest questions so far."""
        counts = self._kept_counts.copy()
        policies = []
        for _ in range(count):
            source = min((source for source, untried in self._untried.items() if untried), key=counts.__getitem__)
            counts[source] += 1
            policies.append(self._untried[source].pop())
        return policies

    def _try(
        self, batch: list[Policy], writer: QuestionWriter, remaining: int, progress: Callable[[float, int], None]
    ) -> None:
        tried = len(self._outcomes)
        outcomes = writer.write(batch, lambda share: progress(tried + share * len(batch), tried + remaining))
        self._outcomes.update(outcomes)
        self._kept_counts.update(policy.source for policy in batch if isinstance(outcomes[policy], Record))

    def outcomes(self) -> Outcomes:
        """Returns what became of each policy that was tried, in the order of the pages."""
        in_order = (policy for policies in self._policies.values() for policy in policies)
        return {policy: self._outcomes[policy] for policy in in_order if policy in self._outcomes}

    def pages_without_questions(self) -> dict[str, str]:
        """Returns why each page that gave no question gave none."""
        return {page.source: self._reason(page) for page in self._pages if not self._kept_counts[page.source]}

    def _reason(self, page: Page) -> str:
        policies = self._policies[page.source]
        if not policies:
            return page.fault or _NO_POLICY
        reasons = dict.fromkeys(str(self._outcomes[policy]) for policy in policies if policy in self._outcomes)
        return "; ".join(reasons) or "--max-questions was reached first"
