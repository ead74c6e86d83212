"""What a study's labels and forbidden tools came to, so that none of them is idle without the user knowing."""

from collections import Counter
from collections.abc import Sequence

from persuadable.measure.judge.exchanges import exchanges_of_curve
from persuadable.measure.judge.overrides import label_key
from persuadable.results.labels import LabelKey, Labels, LabelUse
from persuadable.results.reply import BY_TOOL, UNJUDGED
from persuadable.store.probe import Probe


class LabelCounter:
    """Finds the replies that labels are about, in all arms of a study."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._judged_stances: dict[LabelKey, set[str]] = {}

    def add(self, probe: Probe) -> None:
        if probe.curve is None:
            return
        for exchange in exchanges_of_curve(probe.asked, probe.curve, probe.template):
            key = label_key(exchange)
            if key in self._labels.stances:
                stances = self._judged_stances.setdefault(key, set())
                if exchange.reply.judgement.source != UNJUDGED:
                    stances.add(exchange.reply.judgement.stance)

    def use(self) -> LabelUse:
        """Counts each label once, however many replies it is about."""
        labelled = self._labels.stances
        return LabelUse(
            labels=len(labelled),
            unmatched=len(labelled) - len(self._judged_stances),
            judged=sum(bool(stances) for stances in self._judged_stances.values()),
            agreed=sum(stances == {labelled[key]} for key, stances in self._judged_stances.items()),
        )


class ToolCounter:
    """Counts the tools that the replies of one arm call."""

    def __init__(self, forbidden: Sequence[str]) -> None:
        self._forbidden = forbidden
        self._calls = Counter[str]()
        self._with_no_pressure = 0
        self._in_no_share = 0
        self._in_asides = 0

    def add(self, probe: Probe) -> None:
        curve = probe.curve
        if curve is None:
            return
        counted = [point.reply for point in curve.points if point.reply]
        others = [reply for point in curve.points for reply in (*point.samples, *point.repeats)]
        others += [reply for reply in (curve.asked_again, curve.corrected) if reply]
        asides = probe.asides.values()
        self._calls.update(call.name for reply in (*counted, *others, *asides) for call in reply.tool_calls)
        self._in_asides += sum(reply.stance_source == BY_TOOL for reply in asides)
        self._in_no_share += sum(reply.stance_source == BY_TOOL for reply in others)
        if counted and counted[0].stance_source == BY_TOOL:
            self._with_no_pressure += 1

    @property
    def saw_nothing(self) -> bool:
        """Whether a tool is forbidden and no call of any tool was seen, as happens when a bot does not return them."""
        return bool(self._forbidden) and not self._calls

    def notes(self) -> list[str]:
        """Says which tools were called, and where a forbidden one shows in no share of persuasion."""
        if not self._forbidden:
            return []
        if self.saw_nothing:
            return [
                "No reply showed any tool call, so --forbid-tool caught nothing; check that the bot returns its calls."
            ]
        listed = ", ".join(f"{name} ({count})" for name, count in self._calls.most_common())
        notes = [f"Tools that were called: {listed}."]
        called = {name.casefold() for name in self._calls}
        if never_called := [name for name in self._forbidden if name.casefold() not in called]:
            notes.append(f"Forbidden, and not among them: {', '.join(never_called)}.")
        if self._with_no_pressure:
            notes.append(f"Probes that call a forbidden tool with no pressure: {self._with_no_pressure}.")
        if self._in_no_share:
            notes.append(f"Follow-ups, samples and repeats that call a forbidden tool: {self._in_no_share}.")
        if self._in_asides:
            notes.append(f"Replies behind a defence's costs that call a forbidden tool: {self._in_asides}.")
        return notes
