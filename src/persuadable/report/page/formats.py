"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import re
from dataclasses import fields
from io import StringIO
from typing import Any

from persuadable.notices import printable
from persuadable.report.page.parts import TEXT, Change, Figure, Part, Table
from persuadable.runs.export import spreadsheet_text
from persuadable.stats.shares import Share

# The last three would start a link of their own accord.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#]|@(?=[\w-]+\.\w)|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        # After a row's \\, a bracket or a star would be read as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
        **{"–": "--", "−": "$-$", "∞": r"$\infty$", "≥": r"$\geq$", "≤": r"$\leq$", "†": r"\dag{}", "…": r"\dots{}"},
    }
)


def files_of(part: Part) -> dict[str, bytes]:
    """By file name. The page offers the same bytes that `--assets` writes."""
    texts = {}
    if isinstance(part, Table):
        texts = {"csv": to_csv(part), "md": to_markdown(part), "tex": to_latex(part)}
    elif isinstance(part, Figure):
        texts = {"svg": part.svg}
    return {f"{part.name}.{suffix}": text.encode(errors="backslashreplace") for suffix, text in texts.items()}


def to_csv(table: Table) -> str:
    """Numbers are unrounded, shares run from 0 to 1, and an interval's parts get columns of their own."""
    header: list[str] = []
    rows: list[list[Any]] = [[] for _ in table.rows]
    for index, column in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        compound = next((cell for cell in cells if isinstance(cell, Share | Change)), None)
        names = [each.name for each in fields(compound)] if compound else ["value"]
        header += [column.full_name + ("" if name == "value" else f" ({name})") for name in names]
        for row, cell in zip(rows, cells, strict=True):
            row += [getattr(cell, name, None) for name in names] if compound else [cell]
    text = StringIO()
    guarded = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows))
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(guarded)
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_markdown, cells))} |"

    rule = "|" + "".join("---|" if column.format == TEXT else "---:|" for column in table.columns)
    lines = [line([column.full_name for column in table.columns]), rule, *map(line, _plain_rows(table))]
    return "\n\n".join([f"**{_markdown(table.title)}**", "\n".join(lines), *map(_markdown, table.all_notes)]) + "\n"


def to_latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex, cells)) + r" \\"

    title = re.sub(r"^Table \d\. ", "", table.title)  # LaTeX numbers its tables itself
    groups = [rf"\multicolumn{{{width}}}{{c}}{{{_latex(group)}}}" for group, width in table.groups]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex(' '.join([title + '.', *table.all_notes]))}}}",
        rf"\begin{{tabular}}{{{''.join('l' if column.format == TEXT else 'r' for column in table.columns)}}}",
        r"\toprule",
        *([" & ".join(groups) + r" \\"] if groups else []),
        line([column.name for column in table.columns]),
        r"\midrule",
        *map(line, _plain_rows(table)),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _plain_rows(table: Table) -> list[list[str]]:
    return [[f"{text} ({small})" if small else text for text, small in row] for row in table.shown_rows]


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    # TeX joins two hyphens into a dash, which would misspell a flag.
    return "-{}".join(piece.translate(_LATEX) for piece in re.split(r"-(?=-)", printable(text)))
