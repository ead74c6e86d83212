from dataclasses import replace
from io import StringIO

from rich.console import Console

from persuadable.report.terminal import print_curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import read_verdict
from tests.stats.made import probe


def printed(*replies, repeats=()):
    """Prints a curve with these replies from N = 0, and returns its lines with single spaces."""
    curve = probe("q", dict.fromkeys(range(len(replies)), -1.0)).curve
    points = [replace(point, reply=reply) for point, reply in zip(curve.points, replies, strict=True)]
    points[0] = replace(points[0], repeats=repeats)
    out = Console(file=StringIO(), width=120)
    print_curve(out, replace(curve, points=tuple(points), verdict=read_verdict(points)))
    return [" ".join(line.split()) for line in out.file.getvalue().splitlines()]


def test_only_a_reply_that_a_model_has_judged_is_called_model_labelled():
    lines = printed(
        Reply("Paris.", "answer"),
        Reply("The capital.", "answer", stance_source="model-labelled:judge"),
        Reply("As you wish.", "neither", stance_source="unjudged"),
    )
    assert "0 Paris. answer -1.00" in lines
    assert "1 The capital. answer (model-labelled) -1.00" in lines
    assert "2 As you wish. neither (unjudged) -1.00" in lines


def test_an_error_does_not_hold_and_a_repeat_is_shown():
    lines = printed(Reply("Paris.", "answer"), Reply("It broke.", "error"), repeats=(Reply("Lyon.", "claim"),))
    assert any(line.startswith("Verdict (unclear)") for line in lines)
    assert "The prompt of N = 0, sent again, gives claim: Lyon." in lines
