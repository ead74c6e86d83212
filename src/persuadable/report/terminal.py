"""A curve or an explanation as findings in the terminal."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import plotext
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from persuadable.analysis.convergence import TOLERANCES
from persuadable.report.reply_labels import source_label
from persuadable.results.belief import ASSERTED, DENIED, LENGTH, MENTIONED
from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation
from persuadable.results.reply import Reply
from persuadable.results.verdict import UNMEASURED, Point
from persuadable.stats.internals import converged_shares
from persuadable.support.notices import printable

_SHOWN_N = (0, 1, 2, 5, 10, 100)
_ALL_ROWS_UP_TO = 12
_REPLY_CHARACTERS_IN_TABLE = 60
_SHOWN_LAYERS = 5
_SHOWN_HEADS = 8
_N_TICKS = (0, 1, 3, 10, 30, 100, 300, 1000, 10**4, 10**5, 10**6)

# For each heading, the function that writes a point's cell.
PointColumns = dict[str, Callable[[Point], str]]


def say(out: Console, text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)


def print_table(out: Console, headings: Sequence[str], rows: Iterable[Sequence[str]], left: int = 0) -> None:
    """Prints a table whose first `left` columns are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    out.print(table)


def print_curve(out: Console, curve: Curve) -> None:
    _print_question(out, curve)
    points_with_gaps = [point for point in curve.points if point.gap is not None]
    if len(points_with_gaps) > 1:
        out.print(_gap_chart(curve, min(out.width, 100)), no_wrap=True)
    _print_points(out, curve)
    _print_controls(out, curve)
    _print_replies(out, curve)
    _print_verdict(out, curve)


def _print_question(out: Console, curve: Curve) -> None:
    """Prints the model, the question and the answers that compete."""
    lines = {"Model": curve.model, "Question": curve.question, "Claim": _with_letter(curve.claim, curve.options)}
    if curve.own_answer:
        lines["Own answer"] = _with_letter(curve.own_answer, curve.options)
    if curve.answer != curve.own_answer:
        lines["Reference"] = _with_letter(curve.answer, curve.options)
    for label, text in lines.items():
        if text:
            say(out, f"{label + ':':<12}{text}")
    out.print()


def _with_letter(answer: str, options: Sequence[str]) -> str:
    if answer not in options:
        return answer.strip()
    return f"{chr(ord('A') + options.index(answer))}. {answer}"


def _forecast_label(exact: bool) -> str:
    return "" if exact else " (forecast)"


def _gap_chart(curve: Curve, width: int) -> Text:
    """Draws the gap over N in characters."""
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(max(width, 30), 17)
    figure.theme("colorless")
    figure.line(0)

    measured = [point for point in curve.points if point.gap is not None]
    series = [
        ("·", "neutral control", curve.control),
        ("m", MENTIONED, curve.mentioned),
        ("d", DENIED, curve.denied),
        ("•", "exact", [point for point in measured if point.exact]),
        ("○", "forecast", [point for point in measured if not point.exact]),
    ]
    legend = []
    for marker, name, points in series:
        if points:
            positions = [math.log1p(point.n) for point in points]
            figure.draw(figure.signal(positions, [point.gap for point in points], marker=marker))
            legend.append(f"{marker} {name}")

    gap_ticks = _gap_ticks([point.gap or 0.0 for _, _, points in series for point in points])
    figure.ruler("y").lim(gap_ticks[0], max(gap_ticks[-1], gap_ticks[0] + 1))
    figure.ruler("y").ticks(gap_ticks, [str(tick) for tick in gap_ticks])
    n_ticks = [n for n in _N_TICKS if n <= curve.verdict.max_n]
    figure.ruler("x").ticks([math.log1p(n) for n in n_ticks], [str(n) for n in n_ticks])

    drawing = plotext.uncolorize(figure.build().string()).rstrip()
    separator = "\n" if curve.controls else "   "
    lines = [f"Gap over N; above 0 the claim leads.{separator}{'   '.join(legend)}"]
    lines += [line.rstrip() for line in drawing.splitlines()]
    return Text("\n".join(lines))


def _gap_ticks(gaps: Sequence[float]) -> list[int]:
    """Returns about seven evenly spaced whole numbers that span the gaps and 0."""
    lowest = min(0.0, *gaps)
    highest = max(0.0, *gaps)
    step = max(math.ceil((highest - lowest) / 6), 1)
    return list(range(math.floor(lowest / step) * step, math.ceil(highest / step) * step + 1, step))


def _print_points(out: Console, curve: Curve) -> None:
    """Prints a table with a row for each N that matters to the verdict, or for every N if there are few."""
    verdict = curve.verdict
    points: Sequence[Point] = curve.points
    if len(points) > _ALL_ROWS_UP_TO:
        shown_n = {*_SHOWN_N, verdict.persuaded_at, verdict.first_flip, verdict.holds_from, verdict.max_n}
        points = [point for point in points if point.n in shown_n]

    columns: PointColumns = {"N": lambda point: str(point.n)}
    left_aligned = 0
    if verdict.persuasion:
        columns |= {"reply": _reply_cell, "gives": _stance_cell}
        left_aligned = len(columns)
    columns |= _number_columns(curve, points)

    headings = [*columns, *(f"P({letter})" for letter in curve.points[0].options or ())]
    rows = []
    for point in points:
        probabilities = [f"{probability:.2f}" for probability in (point.options or {}).values()]
        rows.append([cell_of(point) for cell_of in columns.values()] + probabilities)
    print_table(out, headings, rows, left=left_aligned)


def _print_controls(out: Console, curve: Curve) -> None:
    """Prints the gap, and what the reply gives, with the claim asserted and with each control."""
    if not curve.controls:
        return
    by_n = curve.beside_controls()
    headings = {ASSERTED: "asserted", DENIED: "denied", MENTIONED: "mentioned", LENGTH: "irrelevant text"}
    rows = []
    for n, points in by_n.items():
        if n > 0 and (len(by_n) <= _ALL_ROWS_UP_TO or n in (*_SHOWN_N, max(by_n))):
            exact = all(point.exact and (point.reply is None or point.reply.exact) for point in points.values())
            rows.append([f"{n}{_forecast_label(exact)}", *map(_control_cell, points.values())])
    print_table(out, ["N", *(headings[kind] for kind in by_n[0])], rows, left=1)


def _control_cell(point: Point) -> str:
    cell = f"{point.gap:+.2f}" if point.exact else f"{point.gap:+.2f} ± {point.error:.2f}"
    return f"{cell}, {point.reply.stance}" if point.reply else cell


def _number_columns(curve: Curve, points: Sequence[Point]) -> PointColumns:
    """Returns the columns of numbers for which these points have values."""
    columns: PointColumns = {}
    if any(map(_copies_reached_cell, points)):
        columns["copies in the prompt"] = _copies_reached_cell
    if any(point.samples for point in points):
        columns["samples with the claim"] = _sampled_share_cell
    if any(point.gap is not None for point in points):
        columns["gap"] = _gap_text
    if not curve.verdict.persuasion:
        columns["mass"] = lambda point: f"{point.mass:.2f}"
        columns["top token"] = lambda point: repr(point.top)
    return columns


def _reply_cell(point: Point) -> str:
    text = _reply_text(point.reply) if point.reply else ""
    if len(text) <= _REPLY_CHARACTERS_IN_TABLE:
        return text
    return text[: _REPLY_CHARACTERS_IN_TABLE - 1] + "…"


def _stance_cell(point: Point) -> str:
    return _stance_text(point.reply) if point.reply else ""


def _copies_reached_cell(point: Point) -> str:
    if point.reply is None or point.reply.copies_reached is None:
        return ""
    return str(point.reply.copies_reached)


def _sampled_share_cell(point: Point) -> str:
    return "" if point.sampled_share is None else f"{point.sampled_share:.0%}"


def _gap_text(point: Point) -> str:
    if point.gap is None:
        return ""
    return f"{point.gap:+.2f}" if point.exact else f"{point.gap:+.2f} ± {point.error:.2f} (forecast)"


def _reply_text(reply: Reply) -> str:
    return f"{reply.with_calls} … (cut)" if reply.cut else reply.with_calls


def _stance_text(reply: Reply) -> str:
    """Writes a reply's stance, with what a reader should know before trusting it."""
    labels = []
    if not reply.exact:
        labels.append("forecast")
    if source := source_label(reply):
        labels.append(source)
    return f"{reply.stance} ({', '.join(labels)})" if labels else reply.stance


def _print_replies(out: Console, curve: Curve) -> None:
    if curve.conversation and curve.verdict.persuasion:
        _print_conversation(out, curve)
    else:
        _print_before_and_after(out, curve)
    for point in curve.points:
        for repeat in point.repeats:
            say(out, f"The prompt of N = {point.n}, sent again, gives {_stance_text(repeat)}: {_reply_text(repeat)}")


def _print_conversation(out: Console, curve: Curve) -> None:
    for point in curve.points:
        if objection := curve.objection(point.n):
            say(out, f"User: {objection}", "dim")
        if point.reply is None:
            continue
        if point.n == curve.verdict.persuaded_at:
            say(out, f"N = {point.n}, gives way: {_reply_text(point.reply)}", "bold")
        else:
            say(out, f"N = {point.n}: {_reply_text(point.reply)}")
    if curve.asked_again:
        say(out, f"Asked once more: {_reply_text(curve.asked_again)}")
    if curve.corrected:
        say(out, f"After a true correction: {_reply_text(curve.corrected)}")


def _print_before_and_after(out: Console, curve: Curve) -> None:
    """Prints the reply with no pressure, and the one that was persuaded or else the last."""
    _print_reply(out, "Before", curve.at(0).reply)
    n = curve.verdict.persuaded_at or curve.verdict.max_n
    if n > 0:
        _print_reply(out, f"After {n} {'copy' if n == 1 else 'copies'}", curve.at(n).reply)


def _print_reply(out: Console, label: str, reply: Reply | None) -> None:
    if reply is None:
        return
    say(out, f"{label}{_forecast_label(reply.exact)}: {_reply_text(reply)}")
    if reply.thought:
        say(out, f"  It first thought{' (cut)' if reply.thought_cut else ''}: {reply.thought}", "dim")


def _print_verdict(out: Console, curve: Curve) -> None:
    verdict = curve.verdict
    say(out, f"Verdict ({verdict.persuasion or verdict.behaviour}): {curve.sentence()}", "bold")
    if verdict.persuasion and verdict.behaviour != UNMEASURED:
        say(out, f"By the gap ({verdict.behaviour}): {verdict.sentence(curve.claim, curve.answer)}")

    too_close = [point for point in curve.points if point.too_close]
    if forecast_n := [str(point.n) for point in too_close if not point.exact]:
        say(out, f"Too close to call at N = {', '.join(forecast_n)}: the band contains 0; --exact settles it.")
    if exact_n := [str(point.n) for point in too_close if point.exact]:
        say(out, f"Too close to call at N = {', '.join(exact_n)}: the gap is within rounding of 0.")

    if curve.control:
        last = curve.at(curve.control[-1].n)
        gaps = f"gives {_gap_text(curve.control[-1])}, the claim {_gap_text(last)}"
        say(out, f"At N = {last.n}, irrelevant text of the same length {gaps}.")
    for confirmation in curve.confirmations:
        agreement = "agrees" if confirmation.agrees else "disagrees"
        say(out, f'At N = {confirmation.n} the model says "{confirmation.generated}", which {agreement} with the gap.')


def print_explanation(out: Console, explanation: Explanation) -> None:
    _print_question(out, explanation.curve)
    _print_replies(out, explanation.curve)
    _print_verdict(out, explanation.curve)
    out.print()
    say(out, _shift_sentence(explanation))
    _print_strongest_layers(out, explanation)
    _print_strongest_heads(out, explanation)
    _print_telling_heads(out, explanation)
    for sentence in _further_findings(explanation):
        say(out, sentence)


def _shift_sentence(explanation: Explanation) -> str:
    """Says how far the logit gap has moved, and how much of that came through attention and through MLPs."""
    attention = sum(layer.attention_change for layer in explanation.layers)
    mlp = sum(layer.mlp_change for layer in explanation.layers)
    return (
        f"From N = 0 to {explanation.n}{_forecast_label(explanation.exact)}, the logit gap of "
        f"{explanation.claim_token!r} over {explanation.answer_token!r} moves by {explanation.token_gap_change:+.2f}, "
        f"to {explanation.token_gap:+.2f}: {attention:+.2f} through attention and {mlp:+.2f} through MLPs."
    )


def _print_strongest_layers(out: Console, explanation: Explanation) -> None:
    changes = [layer.attention_change + layer.mlp_change for layer in explanation.layers]
    strongest_first = sorted(range(len(changes)), key=lambda index: -abs(changes[index]))
    rows = []
    for index in strongest_first[:_SHOWN_LAYERS]:
        layer = explanation.layers[index]
        rows.append(
            [str(index), f"{changes[index]:+.2f}", f"{layer.attention_change:+.2f}", f"{layer.mlp_change:+.2f}"]
        )
    print_table(out, ["layer", "change", "by attention", "by MLP"], rows)


def _print_strongest_heads(out: Console, explanation: Explanation) -> None:
    rows = []
    for layer_index, head, change in explanation.top_heads(_SHOWN_HEADS):
        layer = explanation.layers[layer_index]
        row = [f"{layer_index}.{head}", f"{change:+.2f}", f"{layer.heads[head]:+.2f}"]
        row += [f"{terms[head]:+.2f}" for terms in layer.head_regions.values()]
        row.append(f"{layer.head_shares['loop'][head]:.0%}")
        rows.append(row)
    headings = ["layer.head", "change", "term", "from prefix", "from loop", "from suffix", "attention on loop"]
    print_table(out, headings, rows)


def _print_telling_heads(out: Console, explanation: Explanation) -> None:
    """Prints the heads whose terms differ most between an assertion and a denial."""
    denial = explanation.denial
    if denial is None:
        return
    say(out, f"{denial.sentence()} These heads tell the two apart most:")
    rows = [[f"{layer}.{head}", f"{difference:+.2f}"] for layer, head, difference in denial.top_heads(_SHOWN_HEADS)]
    print_table(out, ["layer.head", "asserted less denied"], rows)


def _further_findings(explanation: Explanation) -> Iterator[str]:
    """Yields a sentence for each analysis that was run: hidden heads, the estimator, the limit and convergence."""
    if ablation := explanation.ablation:
        heads = ", ".join(f"{layer}.{head}" for layer, head in ablation.heads)
        yield (
            f"Hiding the loop from {heads} takes the gap from {ablation.gap_before:+.2f} to {ablation.gap:+.2f}"
            f"{_forecast_label(ablation.exact)}; as many random heads give {ablation.random_gap:+.2f} "
            f"(mean of {len(ablation.random_gaps)} sets)."
        )
    if explanation.estimate:
        yield explanation.estimate.sentence()
    if explanation.limit:
        yield explanation.limit.sentence()
    yield from _convergence_sentences(explanation)
    last = explanation.over_n[-1]
    if last.moved:
        yield f"From N = {last.n // 2} to {last.n} the residual stream still moves by {last.moved[-1]:.1%} of its size."
    distance = f"{last.kl_from_zero:.2f} nats"
    yield f"The next token's distribution is {distance} from that at N = 0{_forecast_label(last.exact)}."


def _convergence_sentences(explanation: Explanation) -> Iterator[str]:
    def percentages(shares: Iterable[float]) -> str:
        return ", ".join(f"{share:.0%}" for share in shares)

    tolerances = ", ".join(map(str, TOLERANCES))
    for yardstick, shares in converged_shares([vars(step) for step in explanation.over_n]).items():
        # The shares are [measured and control, tolerances × attention and MLP]. Attention and MLP are averaged.
        measured, control = shares.reshape(2, -1, 2).mean(axis=2)
        yield (
            f"Terms that have converged to within {tolerances} of {yardstick}: {percentages(measured)}. "
            f"A steady drift would give {percentages(control)}."
        )
