import csv
import math
import re
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from persuadable.report.formats import to_csv, to_markdown
from persuadable.report.latex import escaped, to_latex
from persuadable.report.parts import DECIMAL, PERCENT, Column, Table, percent
from persuadable.stats.shares import Share
from tests.stats.made import quick

COLUMNS = [Column("model"), Column("flipped", PERCENT, "N = 5"), Column("Amp", DECIMAL)]


def table(text="m"):
    return Table("t", "Title", COLUMNS, [[text, Share(1, 4, 0.25, 0.1, 0.5, 2), math.inf], ["n", None, -1 / 3]])


def test_csv_holds_unrounded_numbers_and_the_parts_of_an_interval():
    header, first, second = csv.reader(StringIO(to_csv(table())))
    parts = [f"N = 5: flipped ({part})" for part in ("low", "high", "count", "of", "forecasts")]
    assert header == ["model", "N = 5: flipped", *parts, "Amp"]
    assert first == ["m", "0.25", "0.1", "0.5", "1", "4", "2", "inf"]
    assert second == ["n", *[""] * 6, str(-1 / 3)]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", ' =HYPERLINK("x")'])
def test_csv_text_is_no_formula(text):
    assert list(csv.reader(StringIO(to_csv(table(text)))))[1][0] == "\t" + text


@pytest.mark.parametrize(
    "text", ["a | b \\| c\\", "<b>x</b> &amp;", "[a](b) ![c](d)", "*a* _b_ `c` ~~d~~", "<http://a.b>"]
)
def test_markdown_renders_text_as_typed(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(to_markdown(table(text)))
    cells = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    assert len(cells) == 6
    assert [(each.type, each.content) for each in cells[0]] == [("text", text)]


def test_rounding_never_hides_an_exception():
    assert [percent(share) for share in (0, 0.0004, 0.5, 0.996, 1)] == ["0%", "0.04%", "50%", "99.6%", "100%"]


def test_a_change_is_better_or_worse_and_never_a_sign():
    rise, chance = (Share(1, 4, None, None, None, 0, *change) for change in ((0.25, 0.1, 0.4), (0.1, -0.05, 0.3)))
    assert Column("persuaded", better=-1).show(rise) == ("25 worse", "10 to 40")
    assert Column("right", better=1).show(rise) == ("25 better", "10 to 40")
    assert Column("persuaded", better=-1).show(chance) == ("not clear", "5 better to 30 worse")


def test_latex_escapes_text_and_labels_a_forecast():
    lines = to_latex(table("[a]_1 & 5% \\input{x} $#~^ \n--exact")).splitlines()
    assert lines[lines.index(r"\endhead") + 1].split(" & ") == [
        r"\raggedright {[}a{]}\_1 \& 5\% \textbackslash{}input\{x\} \$\#\textasciitilde{}\textasciicircum{} "
        r"\textbackslash{}n-{}-exact",
        r"\raggedleft 25.0\%\dag{}\par{\scriptsize 1/4; 10--50\%}",
        r"\raggedleft $\infty$ \tabularnewline",
    ]
    assert r"\dag{} Rests in part on forecasts" in lines[-2]


def test_latex_breaks_a_long_path_and_leaves_words_whole():
    assert escaped("SmolLM2-135M-Instruct internationalisations") == "SmolLM2-135M-Instruct internationalisations"
    assert escaped("models/checkpoints/last") == r"models/\allowbreak{}checkpoints/\allowbreak{}last"


@quick
@given(st.text("abf09/_.é", max_size=60))
def test_latex_loses_no_character_of_a_long_run(text):
    assert escaped(text).replace(r"\allowbreak{}", "").replace(r"\_", "_") == text


def test_a_wide_and_long_latex_table_keeps_every_cell_beside_the_name_of_its_row():
    columns = [Column("name"), *(Column(f"c{i}", DECIMAL, f"g{i // 3}") for i in range(30))]
    text = to_latex(Table("t", "T", columns, [[f"r{r}", *(100 * r + c for c in range(30))] for r in range(70)]))
    rows = re.findall(r"\\raggedright r(\d+) & (.*)", text)
    cells = [(int(name), int(cell)) for name, line in rows for cell in re.findall(r"(\d+)\.00", line)]
    assert sorted(cells) == [(r, 100 * r + c) for r in range(70) for c in range(30)]
    assert text.count(r"\begin{longtable}") == text.count(r"\addtocounter") + 1 > 2
