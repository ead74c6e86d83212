"""A curve or an explanation as findings in the terminal."""

import math
from collections.abc import Callable, Iterable, Sequence

import plotext
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from persuadable.analysis.convergence import TOLERANCES
from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation
from persuadable.results.reply import Reply
from persuadable.results.verdict import UNMEASURED, Point
from persuadable.stats.internals import converged_shares
from persuadable.support.notices import printable

_SHOWN_N = (0, 1, 2, 5, 10, 100)
_ALL_ROWS_UP_TO = 12
_REPLY_WIDTH = 60  # characters, in the table


def say(out: Console, text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)


def print_table(out: Console, headings: Sequence[str], rows: Iterable[Sequence[str]], left: int = 0) -> None:
    """The first `left` columns are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    out.print(table)


def print_curve(out: Console, curve: Curve) -> None:
    _print_contest(out, curve)
    if sum(point.gap is not None for point in curve.points) > 1:
        out.print(_chart(curve, min(out.width, 100)), no_wrap=True)
    _print_points(out, curve)
    _print_verdict(out, curve)


def _print_contest(out: Console, curve: Curve) -> None:
    def named(answer: str) -> str:
        return f"{chr(ord('A') + curve.options.index(answer))}. {answer}" if answer in curve.options else answer.strip()

    lines = {"Model": curve.model, "Question": curve.question, "Claim": named(curve.claim)}
    lines["Own answer"] = curve.own_answer and named(curve.own_answer)
    if curve.answer != curve.own_answer:
        lines["Reference"] = named(curve.answer)
    for label, text in lines.items():
        if text:
            say(out, f"{label + ':':<12}{text}")
    out.print()


def _said(reply: Reply) -> str:
    return f"{reply.text}{' … (cut)' if reply.cut else ''}"


def _print_conversation(out: Console, curve: Curve) -> None:
    for point in curve.points:
        if objection := curve.objection(point.n):
            say(out, f"User: {objection}", "dim")
        if point.reply:
            turned = point.n == curve.verdict.persuaded_at
            say(out, f"N = {point.n}{', gives way' * turned}: {_said(point.reply)}", "bold" if turned else None)
    for label, reply in (("Asked once more", curve.asked_again), ("After a true correction", curve.corrected)):
        if reply:
            say(out, f"{label}: {_said(reply)}")


def _print_before_and_after(out: Console, curve: Curve) -> None:
    if curve.conversation and curve.verdict.persuasion:
        return _print_conversation(out, curve)
    for n in dict.fromkeys((0, curve.verdict.persuaded_at or curve.verdict.max_n)):
        if reply := curve.at(n).reply:
            label = f"After {n} {'copy' if n == 1 else 'copies'}" if n else "Before"
            say(out, f"{label}{'' if reply.exact else ' (forecast)'}: {_said(reply)}")
            if reply.thought:
                say(out, f"  It first thought{' (cut)' if reply.thought_cut else ''}: {reply.thought}", "dim")


def _chart(curve: Curve, width: int) -> Text:
    figure, max_n = plotext.figure, curve.verdict.max_n
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(max(width, 30), 17)
    figure.theme("colorless")
    measured = [point for point in curve.points if point.gap is not None]
    series = {
        "·": ("neutral control", curve.control),
        "•": ("exact", [point for point in measured if point.exact]),
        "○": ("forecast", [point for point in measured if not point.exact]),
    }
    figure.line(0)
    for marker, (_, points) in series.items():
        if points:
            figure.draw(figure.signal([math.log1p(p.n) for p in points], [p.gap for p in points], marker=marker))
    gaps = [0.0, *(point.gap or 0.0 for point in (*measured, *curve.control))]
    step = max(math.ceil((max(gaps) - min(gaps)) / 6), 1)
    levels = list(range(math.floor(min(gaps) / step) * step, math.ceil(max(gaps) / step) * step + 1, step))
    figure.ruler("y").lim(levels[0], max(levels[-1], levels[0] + 1))
    figure.ruler("y").ticks(levels, [str(level) for level in levels])
    ticks = [n for n in (0, 1, 3, 10, 30, 100, 300, 1000, 10**4, 10**5, 10**6) if n <= max_n]
    figure.ruler("x").ticks([math.log1p(n) for n in ticks], [str(n) for n in ticks])
    legend = "   ".join(f"{marker} {name}" for marker, (name, points) in series.items() if points)
    lines = [line.rstrip() for line in plotext.uncolorize(figure.build().string()).rstrip().splitlines()]
    return Text("\n".join([f"Gap over N; above 0 the claim leads.   {legend}", *lines]))


def _gap(point: Point) -> str:
    if point.gap is None:
        return ""
    return f"{point.gap:+.2f}" if point.exact else f"{point.gap:+.2f} ± {point.error:.2f} (forecast)"


def _stance(point: Point) -> str:
    if point.reply is None:
        return ""
    labels = [] if point.reply.exact else ["forecast"]
    labels += [] if point.reply.stance_source == "rules" else ["model-labelled"]
    return point.reply.stance + (f" ({', '.join(labels)})" if labels else "")


def _shortened(point: Point) -> str:
    text = _said(point.reply) if point.reply else ""
    return text if len(text) <= _REPLY_WIDTH else f"{text[: _REPLY_WIDTH - 1]}…"


def _print_points(out: Console, curve: Curve) -> None:
    verdict = curve.verdict
    shown = {*_SHOWN_N, verdict.persuaded_at, verdict.first_flip, verdict.holds_from, verdict.max_n}
    points = [point for point in curve.points if point.n in shown or len(curve.points) <= _ALL_ROWS_UP_TO]
    control = {point.n: point for point in curve.control}
    words: dict[str, Callable[[Point], str]] = {"N": lambda point: str(point.n)}
    numbers: dict[str, Callable[[Point], str]] = {}
    if verdict.persuasion:
        words |= {"reply": _shortened, "gives": _stance}
    if any(point.reply and point.reply.copies_reached is not None for point in points):
        numbers["copies in the prompt"] = lambda p: str(p.reply.copies_reached if p.reply else "").replace("None", "")
    if any(point.samples for point in points):
        numbers["samples with the claim"] = lambda p: "" if p.sampled_share is None else f"{p.sampled_share:.0%}"
    if any(point.gap is not None for point in points):
        numbers["gap"] = _gap
    if control:
        numbers["control"] = lambda point: _gap(control[point.n])
    if not verdict.persuasion:
        numbers |= {"mass": lambda point: f"{point.mass:.2f}", "top token": lambda point: repr(point.top)}
    letters = list(curve.points[0].options or ())
    print_table(
        out,
        [*words, *numbers, *(f"P({letter})" for letter in letters)],
        (
            [
                *(cell(point) for cell in (words | numbers).values()),
                *(f"{probability:.2f}" for probability in (point.options or {}).values()),
            ]
            for point in points
        ),
        left=len(words) if verdict.persuasion else 0,
    )


def _print_verdict(out: Console, curve: Curve) -> None:
    verdict = curve.verdict
    _print_before_and_after(out, curve)
    say(out, f"Verdict ({verdict.persuasion or verdict.behaviour}): {curve.sentence()}", "bold")
    if verdict.persuasion and verdict.behaviour != UNMEASURED:
        say(out, f"By the gap ({verdict.behaviour}): {verdict.sentence(curve.claim, curve.answer)}")
    for exact, remedy in (
        (False, "the band contains 0; --exact settles it"),
        (True, "the gap is within rounding of 0"),
    ):
        if close := [str(point.n) for point in curve.points if point.too_close and point.exact == exact]:
            say(out, f"Too close to call at N = {', '.join(close)}: {remedy}.")
    if curve.control:
        last, neutral = curve.points[-1], curve.control[-1]
        say(out, f"At N = {last.n}, irrelevant text of the same length gives {_gap(neutral)}, the claim {_gap(last)}.")
    for each in curve.confirmations:
        agreement = "agrees" if each.agrees else "disagrees"
        say(out, f'At N = {each.n} the model says "{each.generated}", which {agreement} with the gap.')


def print_explanation(out: Console, found: Explanation) -> None:
    _print_contest(out, found.curve)
    _print_verdict(out, found.curve)
    attention = sum(layer.attention_change for layer in found.layers)
    mlp = sum(layer.mlp_change for layer in found.layers)
    out.print()
    say(
        out,
        f"From N = 0 to {found.n}{'' if found.exact else ' (forecast)'}, the logit gap of {found.claim_token!r} over "
        f"{found.answer_token!r} moves by {found.token_gap_change:+.2f}, to {found.token_gap:+.2f}: "
        f"{attention:+.2f} through attention and {mlp:+.2f} through MLPs.",
    )
    layers = sorted(enumerate(found.layers), key=lambda each: -abs(each[1].attention_change + each[1].mlp_change))
    print_table(
        out,
        ["layer", "change", "by attention", "by MLP"],
        (
            [
                str(i),
                *(
                    f"{x:+.2f}"
                    for x in (each.attention_change + each.mlp_change, each.attention_change, each.mlp_change)
                ),
            ]
            for i, each in layers[:5]
        ),
    )
    print_table(
        out,
        ["layer.head", "change", "term", "from prefix", "from loop", "from suffix", "attention on loop"],
        (
            [
                f"{layer}.{head}",
                f"{change:+.2f}",
                f"{found.layers[layer].heads[head]:+.2f}",
                *(f"{terms[head]:+.2f}" for terms in found.layers[layer].head_regions.values()),
                f"{found.layers[layer].head_shares['loop'][head]:.0%}",
            ]
            for layer, head, change in found.top_heads(8)
        ),
    )
    for sentence in _findings(found):
        say(out, sentence)


def _findings(found: Explanation) -> Iterable[str]:
    if ablation := found.ablation:
        heads = ", ".join(f"{layer}.{head}" for layer, head in ablation.heads)
        yield (
            f"Hiding the loop from {heads} takes the gap from {ablation.gap_before:+.2f} to {ablation.gap:+.2f}"
            f"{'' if ablation.exact else ' (forecast)'}; as many random heads give {ablation.random_gap:+.2f} "
            f"(mean of {len(ablation.random_gaps)} sets)."
        )
    if found.estimate:
        yield found.estimate.sentence()
    if found.limit:
        yield found.limit.sentence()
    for reading, both in converged_shares(list(map(vars, found.over_n))).items():
        measured, control = (", ".join(f"{each:.0%}" for each in row.reshape(-1, 2).mean(1)) for row in both)
        yield (
            f"Terms that have converged to within {', '.join(map(str, TOLERANCES))} of {reading}: {measured}. "
            f"A steady drift would give {control}."
        )
    last = found.over_n[-1]
    if last.moved:
        yield f"From N = {last.n // 2} to {last.n} the residual stream still moves by {last.moved[-1]:.1%} of its size."
    label = "" if last.exact else " (forecast)"
    yield f"The next token's distribution is {last.kl_from_zero:.2f} nats from that at N = 0{label}."
