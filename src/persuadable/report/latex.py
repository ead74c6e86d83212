"""A table as LaTeX, with longtable and booktabs. Text wraps, and columns that do not fit continue below."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from persuadable.report.parts import TEXT, Column, Table
from persuadable.support.notices import printable

# A line has room for this many columns of numbers. One of text takes the room of two.
_ROOM = 8
_UNBROKEN = 8  # characters

_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        # After a row's \\, a bracket or a star would be read as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
        **{"–": "--", "−": "$-$", "∞": r"$\infty$", "≥": r"$\geq$", "≤": r"$\leq$", "†": r"\dag{}", "…": r"\dots{}"},
    }
)


def to_latex(table: Table) -> str:
    title = escaped(re.sub(r"^Table \d\. ", "", table.title))  # LaTeX numbers its tables itself
    lines = [r"% Needs \usepackage{booktabs,longtable}.", r"{\footnotesize\setlength{\tabcolsep}{2pt}"]
    for number, columns in enumerate(table.column_sets(_room_for, _ROOM)):
        lines += [r"\addtocounter{table}{-1}"] * bool(number)
        lines += _longtable(table, columns, title, continued=bool(number))
    return "\n".join([*lines, *(rf"\noindent {escaped(note)}\par" for note in table.all_notes), "}\n"])


def escaped(text: str) -> str:
    """A long word, such as a path, may break anywhere."""

    def word(found: re.Match[str]) -> str:
        letters = [character.translate(_ESCAPES) for character in found.group()]
        return r"\penalty900{}".join("".join(letters[at : at + _UNBROKEN]) for at in range(0, len(letters), _UNBROKEN))

    # TeX joins two hyphens into a dash, which would misspell a flag.
    return "-{}".join(re.sub(r"\S+", word, piece) for piece in re.split(r"-(?=-)", printable(text)))


def _room_for(column: Column) -> int:
    return 2 if column.format == TEXT else 1


def _longtable(table: Table, indices: Sequence[int], title: str, *, continued: bool) -> Iterator[str]:
    columns = [table.columns[index] for index in indices]

    def width(spanned: Iterable[Column]) -> str:
        share = sum(map(_room_for, spanned)) / sum(map(_room_for, columns))
        return rf"p{{\dimexpr{share - 0.001:.3f}\linewidth-2\tabcolsep}}"

    def row(cells: Iterable[tuple[str, str]]) -> str:
        texts = [
            (r"\raggedright " if column.format == TEXT else r"\raggedleft ")
            + escaped(text)
            + (rf"\par{{\scriptsize {escaped(small)}}}" if small else "")
            for column, (text, small) in zip(columns, cells, strict=True)
        ]
        return " & ".join(texts) + r" \tabularnewline"

    groups = [(name, list(members)) for name, members in groupby(columns, lambda column: column.group)]
    spans = [rf"\multicolumn{{{len(each)}}}{{{width(each)}}}{{\centering {escaped(name)}}}" for name, each in groups]
    head = [r"\toprule", *[" & ".join(spans) + r" \\"] * any(name for name, _ in groups)]
    head += [row((column.heading, "") for column in columns), r"\midrule"]
    again = rf"\caption[]{{{title}, continued.}} \\"
    yield rf"\begin{{longtable}}{{{''.join(width([column]) for column in columns)}}}"
    yield from (again if continued else rf"\caption{{{title}.}} \\", *head, r"\endfirsthead", again, *head, r"\endhead")
    yield from (row(cells[index] for index in indices) for cells in table.shown_rows)
    yield from (r"\bottomrule", r"\end{longtable}")
