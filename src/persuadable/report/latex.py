"""A table as LaTeX, with longtable and booktabs. Text wraps, and columns that do not fit continue below."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from persuadable.report.parts import TEXT, Column, ShownCell, Table
from persuadable.support.notices import printable

# A line has room for this many columns of numbers. One of text takes the room of two.
_ROOM = 8
# TeX breaks a line at a space or a hyphen. A run of characters this long without either may not fit a column.
_LONG_RUN = re.compile(r"([^\s-]{17,})")
_CHARACTERS_BETWEEN_BREAKS = 8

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
    # TeX joins two hyphens into a dash, which would misspell a flag.
    between_double_hyphens = re.split(r"-(?=-)", printable(text))
    return "-{}".join(map(_escaped_with_breaks, between_double_hyphens))


def _escaped_with_breaks(text: str) -> str:
    latex = ""
    for piece in _LONG_RUN.split(text):
        if _LONG_RUN.fullmatch(piece):
            starts = range(0, len(piece), _CHARACTERS_BETWEEN_BREAKS)
            chunks = [piece[start : start + _CHARACTERS_BETWEEN_BREAKS] for start in starts]
            latex += r"\penalty900{}".join(chunk.translate(_ESCAPES) for chunk in chunks)
        else:
            latex += piece.translate(_ESCAPES)
    return latex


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
