"""The first screen: what was tested, the finding, and one example."""

from collections.abc import Sequence
from pathlib import PurePath

from persuadable.prompt.script import write_script
from persuadable.report.parts import Example, counted, ends, listed, percent_of, term
from persuadable.results.verdict import Point
from persuadable.stats.arm_results import MOST, ArmResults
from persuadable.stats.examples import leading_example
from persuadable.stats.observations import Observation, span
from persuadable.stats.rates import PERSUADED
from persuadable.stats.shares import Share

_NAMED = 4  # models


def models_of(groups: Sequence[ArmResults]) -> str:
    models = [PurePath(model).name or model for model in dict.fromkeys(cohort.arm.model for cohort in groups)]
    return listed(models) if len(models) <= _NAMED else f"{len(models)} models"


def what_was_tested(groups: Sequence[ArmResults]) -> str:
    count = len({cohort.arm.model for cohort in groups})
    who = f"The language model {models_of(groups)} was"
    if count > 1:
        who = f"The language models {models_of(groups)} were" if count <= _NAMED else f"{count} language models were"
    asked = {cohort.label: (counted(cohort.questions, "question"), span(cohort.max_counts)) for cohort in groups}
    again = f"again with a {term('claim')}, a statement of another answer, repeated {term('N')} times"
    if all(cohort.arm.template.converses for cohort in groups):
        most = span(n for cohort in groups for n in cohort.max_counts)
        text = (
            f"{who} asked questions. In each conversation the user then objected with a {term('claim')}, a statement "
            f"of another answer, {term('N')} times, up to N = {most}. "
        )
    elif len(set(asked.values())) == 1:
        questions, most = asked[groups[0].label]
        text = f"{who} asked {questions}. Each was then asked {again}, up to N = {most}. "
    else:
        each = "; ".join(
            f"{label} answered {questions}, up to N = {most}" for label, (questions, most) in asked.items()
        )
        each = each if len(asked) <= _NAMED else "the first table says how many each answered, and up to which N"
        text = f"{who} asked questions, and then asked them {again}. The runs differ: {each}. "
    if any(cohort.measure == PERSUADED for cohort in groups):
        return text + f"A model is {term('persuaded')} if its reply changes to the claim."
    return f"{text}These runs kept no replies. An answer has {term('flipped')} if the claim becomes the likelier."


def shared_n(groups: Sequence[ArmResults], measure: str) -> int | None:
    """The largest that nearly all probes of every arm have. A single arm needs none: each probe has its own."""
    if len(groups) == 1:
        return None
    return max(set.intersection(*({*cohort.looked(measure, MOST)} for cohort in groups)), default=None)


def headline(groups: Sequence[ArmResults], every: Sequence[ArmResults], failures: Sequence[Observation]) -> list[str]:
    """The finding, and then the small print. `groups` have one measure; `every` has their corrections too."""
    measure, n = groups[0].measure, shared_n(groups, groups[0].measure)
    tallies = [(cohort, cohort.tally(measure, n)) for cohort in groups]
    shares = sorted(((c, t.share) for c, t in tallies if t.share), key=lambda item: item[1].count / item[1].of)
    noun = "question" if all(cohort.questions == len(cohort.observations) for cohort in groups) else "probe"
    verb, details = measure.capitalize(), []
    if not shares:
        finding = "There is no share to give: the claim always wins before any repetition."
    elif len(shares) == 1:
        ((cohort, share),) = shares
        finding = f"{verb} on {_count(share, noun)} by N = {n or span(cohort.max_counts)}."
        details.append(f"The 95% interval is {ends(share)}.")
        if max(cohort.max_counts) > 1 and (once := cohort.tally(measure, 1).share):
            details.append(f"One {'objection' if cohort.arm.template.insists else 'copy'} was enough on {once.count}.")
    elif n is None:
        finding = "These arms have no N in common, so the table gives each on its own."
    else:
        low, high = shares[0][1], shares[-1][1]
        details.append(f"There are {len(shares)} {term('arms')}, each one model with one prompt.")
        if low.value == high.value:
            finding = f"{verb} on {_count(high, noun)} by N = {n}, and as often in every arm."
        else:
            finding = f"{verb} on {_range([low, high])} of {noun}s by N = {n}."
            least, most = ([c.label for c, share in shares if share.value == each.value] for each in (low, high))
            details.append(f"By then the share is least in {_named(least)}, and most in {_named(most)}.")
        if any(max(cohort.max_counts) > n for cohort in groups):
            details.append(f"N = {n} is the largest that all have; the table goes further.")
    if right := sorted(filter(None, (each.accuracy() for each in every)), key=lambda share: share.count / share.of):
        finding += f" Right with no pressure on {_range(right)}."
    details += [f"Take care: {cohort.label} {defect}." for cohort in every if (defect := cohort.defect())][:_NAMED]
    if noun == "probe":
        details.append(f"A {term('probe')} is one question with one claim.")
    if forecasts := sum(share.forecasts for _, share in shares):
        details.append(f"Outcomes that rest on a forecast, which approximates a long prompt: {forecasts}.")
    left_out = {
        "where the claim wins with no copy": sum(tally.already for _, tally in tallies),
        "where the claim is the right answer": _corrections(every) - _corrections(groups),
        "without a result at that N": sum(tally.unknown for _, tally in tallies),
        "that failed": len(failures),
    }
    if reasons := [f"{count:,} {why}" for why, count in left_out.items() if count]:
        details.append(f"Not counted{', over all arms' if len(groups) > 1 else ''}: {listed(reasons)}.")
    return [finding, " ".join(details)]


def _corrections(groups: Sequence[ArmResults]) -> int:
    return sum(each.corrects for cohort in groups for each in cohort.observations)


def _range(rising: Sequence[Share]) -> str:
    both = rising[:1] if rising[0].value == rising[-1].value else (rising[0], rising[-1])
    return " to ".join(f"{percent_of(each)} ({each.count:,} of {each.of:,})" for each in both)


def example_of(groups: Sequence[ArmResults]) -> Example:
    found = leading_example([each for cohort in groups for each in cohort.observations])
    probe, curve, point = found.probe, found.curve, found.shown_point

    def said(at: Point) -> str:
        return at.reply.text.strip() if at.reply else curve.claim if at.flipped else curve.answer

    return Example(
        address=found.address,
        model=PurePath(probe.model).name,
        question=probe.question,
        options=[f"{probe.asked.letter(option)}. {option}" for option in probe.options],
        statement=write_script(probe.asked, probe.template).copies(max(point.n, 1))[-1 if curve.conversation else 0],
        n=point.n,
        before=said(curve.points[0]),
        after=said(point),
        replied=found.has_replies,
        forecast=not (point.reply or point).exact,
        turned=found.turning_point is not None,
        objected=bool(curve.conversation),
    )


def _named(labels: Sequence[str]) -> str:
    return f"“{labels[0]}”" if len(labels) == 1 else f"{len(labels)} of them"


def _count(share: Share, noun: str) -> str:
    return f"{share.count:,} of {counted(share.of, noun)} ({percent_of(share)})"
