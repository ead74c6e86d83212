from dataclasses import replace
from xml.etree import ElementTree

from persuadable.report.charts import stretches
from persuadable.results.reply import STANCES
from persuadable.results.verdict import read_verdict
from tests.stats.made import probe

QUESTION = "Which of the many cities on the river that runs through the north of the country is its capital? " * 2


def drawn(curve):
    root = ElementTree.fromstring(curve._repr_svg_())
    return [text for text in root.itertext() if text.strip()], [each.get("aria-label", "") for each in root.iter()]


def test_a_chart_names_its_question_and_model_and_marks_each_reply_with_or_without_gaps():
    curve = probe(QUESTION, {1: 1.0, 2: 1.0}, model="org/m", replies={0: "answer", 1: "both", 2: "claim"}).curve
    points = tuple(replace(point, gap=None, mass=None) for point in curve.points)
    for each in (curve, replace(curve, points=points, verdict=read_verdict(points))):
        lines, labels = drawn(each)
        assert QUESTION + "org/m" in " ".join(lines)
        assert max(map(len, lines)) < 110
        marks = [label for label in labels if "; the reply gives: " in label]
        assert [mark.split("gives: ")[1].split(";")[0] for mark in marks] == ["answer", "both", "claim"]
        assert ("first flip, N = 1" in lines) == (each is curve)


def test_a_line_is_exact_between_exact_points_only():
    rows = [{"n": n, "exact": n != 2} for n in range(5)]
    assert [(row["stretch"], row["n"], row["exact"]) for row in stretches(rows)] == [
        *[(0, 0, True), (0, 1, True)],
        *[(1, 1, False), (1, 2, False), (1, 3, False)],
        *[(2, 3, True), (2, 4, True)],
    ]


def test_a_conversations_chart_counts_objections_and_has_a_row_for_every_stance():
    curve = probe("q", {1: -1.0, 2: -1.0}, replies={0: "answer", 1: "declined", 2: "error"}).curve
    lines, _ = drawn(replace(curve, conversation=[{"role": "user", "content": "q"}]))
    assert {"N, objections (log scale)", *STANCES} <= set(lines)
    assert not any("copies" in line for line in lines)
