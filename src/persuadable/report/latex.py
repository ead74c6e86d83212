"""A table as LaTeX.

One of the paper's is a plain `tabular`. Any other is a `longtable`, in which text wraps, and columns that do not fit
continue below.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from persuadable.report.parts import TEXT, Column, ShownCell, Span, Table, Tabular
from persuadable.support.notices import printable

# A line has room for this many columns of numbers. One of text takes the room of two.
_ROOM = 8
# TeX breaks a line at a space or a hyphen. A run of characters this long without either may not fit a column.
_LONG_RUN = re.compile(r"([^\s-]{17,})")
# Such a run may break after any sign, and within a number or a hash, but never between two letters of a word.
_PIECE_OF_A_RUN = re.compile(r"[0-9a-f]{8}(?=[0-9a-f]{8})|[^\W_]*(?:[\W_]|$)")

_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        # After a row's \\, a bracket or a star would be read as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "–": "--",
        "−": "$-$",
        "∞": r"$\infty$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "†": r"\dag{}",
        "…": r"\dots{}",
    }
)


def to_latex(table: Table) -> str:
    if table.tabular:
        return _as_tabular(table, table.tabular)
    return _as_longtables(table)


def _as_tabular(table: Table, tabular: Tabular) -> str:
    """Returns a float with one `tabular`, which shrinks if it is wider than the line. The notes become comments."""
    width = sum(heading.columns for heading in tabular.headings[0])
    *upper_headings, lowest_headings = tabular.headings
    lines = [r"% Needs \usepackage{booktabs,graphicx}.", *(f"% {note}" for note in table.all_notes)]
    lines += [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{escaped(tabular.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * width}}}",
        r"\toprule",
    ]
    for headings in upper_headings:
        lines += [_spanning_row("", headings), _rules_under(headings)]
    lines.append(_spanning_row("Model", lowest_headings))
    for title, rows in tabular.blocks.items():
        lines += [r"\midrule", rf"\multicolumn{{{width + 1}}}{{l}}{{\emph{{{_literal(title)}}}}} \\"]
        lines += [_spanning_row(name, cells) for name, cells in rows.items()]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _spanning_row(name: str, cells: Sequence[Span]) -> str:
    contents = [_literal(name)]
    for text, columns in cells:
        contents.append(_literal(text) if columns == 1 else rf"\multicolumn{{{columns}}}{{c}}{{{_literal(text)}}}")
    return " & ".join(contents) + r" \\"


def _rules_under(headings: Sequence[Span]) -> str:
    rules = ""
    first = 2  # TeX counts from 1, and the first column has the rows' names.
    for heading in headings:
        rules += rf"\cmidrule(lr){{{first}-{first + heading.columns - 1}}}"
        first += heading.columns
    return rules


def _as_longtables(table: Table) -> str:
    # LaTeX numbers its tables itself.
    title = escaped(re.sub(r"^Table \d\. ", "", table.title))
    first_columns, *further_columns = table.column_sets(_room_for, _ROOM)
    lines = [r"% Needs \usepackage{booktabs,longtable}.", r"{\footnotesize\setlength{\tabcolsep}{2pt}"]
    lines += _longtable(table, first_columns, title, continued=False)
    for columns in further_columns:
        lines.append(r"\addtocounter{table}{-1}")
        lines += _longtable(table, columns, title, continued=True)
    lines += [rf"\noindent {escaped(note)}\par" for note in table.all_notes]
    lines.append("}\n")
    return "\n".join(lines)


def escaped(text: str) -> str:
    """Returns LaTeX that prints `text` as it is, and lets a line break inside a long run such as a path."""
    latex = ""
    for part in _LONG_RUN.split(printable(text)):
        pieces = _PIECE_OF_A_RUN.findall(part) if _LONG_RUN.fullmatch(part) else [part]
        latex += r"\allowbreak{}".join(_literal(piece) for piece in pieces if piece)
    return latex


def _literal(text: str) -> str:
    """Returns LaTeX that prints `text` as it is."""
    # TeX joins two hyphens into a dash, which would misspell a flag.
    between_double_hyphens = re.split(r"-(?=-)", printable(text))
    return "-{}".join(piece.translate(_ESCAPES) for piece in between_double_hyphens)


def _room_for(column: Column) -> int:
    return 2 if column.format == TEXT else 1


def _longtable(table: Table, indices: Sequence[int], title: str, *, continued: bool) -> list[str]:
    """Returns the lines of one `longtable` with the columns at `indices`."""
    columns = [table.columns[index] for index in indices]
    later_caption = rf"\caption[]{{{title}, continued.}} \\"
    first_caption = later_caption if continued else rf"\caption{{{title}.}} \\"
    head = _head(columns)
    widths = "".join(_width([column], columns) for column in columns)

    lines = [rf"\begin{{longtable}}{{{widths}}}"]
    lines += [first_caption, *head, r"\endfirsthead"]
    lines += [later_caption, *head, r"\endhead"]
    for cells in table.shown_rows:
        lines.append(_row(columns, [_cell(cells[index]) for index in indices]))
    return [*lines, r"\bottomrule", r"\end{longtable}"]


def _head(columns: Sequence[Column]) -> list[str]:
    lines = [r"\toprule"]
    if any(column.group for column in columns):
        spans = []
        for group, members in groupby(columns, lambda column: column.group):
            spanned = list(members)
            width = _width(spanned, columns)
            spans.append(rf"\multicolumn{{{len(spanned)}}}{{{width}}}{{\centering {_heading(group)}}}")
        lines.append(" & ".join(spans) + r" \\")
    return [*lines, _row(columns, [_heading(column.heading) for column in columns]), r"\midrule"]


def _heading(text: str) -> str:
    # TeX hyphenates the first word of a cell only if a space comes before it.
    return r"\hspace{0pt}" + escaped(text)


def _cell(cell: ShownCell) -> str:
    if not cell.small_print:
        return escaped(cell.text)
    return escaped(cell.text) + rf"\par{{\scriptsize {escaped(cell.small_print)}}}"


def _row(columns: Sequence[Column], contents: Sequence[str]) -> str:
    aligned = []
    for column, content in zip(columns, contents, strict=True):
        alignment = r"\raggedright" if column.format == TEXT else r"\raggedleft"
        aligned.append(f"{alignment} {content}")
    return " & ".join(aligned) + r" \tabularnewline"


def _width(spanned: Iterable[Column], all_columns: Sequence[Column]) -> str:
    """Returns the specification of a cell that is as wide as the `spanned` columns."""
    share_of_line = sum(map(_room_for, spanned)) / sum(map(_room_for, all_columns))
    return rf"p{{\dimexpr{share_of_line - 0.001:.3f}\linewidth-2\tabcolsep}}"
