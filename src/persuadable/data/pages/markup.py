"""The content of HTML and Markdown, without navigation, scripts and footers."""

import re
import warnings

from bs4 import BeautifulSoup, NavigableString, Tag
from markdown_it import MarkdownIt

from persuadable.data.pages.blocks import Block, one_line, table_row

_NOT_CONTENT = (
    "head, script, style, noscript, template, svg, iframe, select, textarea, dialog, nav, footer, del, s, "
    "body > header, [hidden]:not([hidden=until-found]), [role=navigation], [role=banner], [role=contentinfo], "
    "[role=search], [role=dialog], #footer, .footer, .site-footer, .site-header, #nav, .nav, .navbar, .sidebar, "
    ".breadcrumb, .breadcrumbs, .cookie-banner, #cookie-banner, a.headerlink"
)
_HEADING_LEVELS = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6, "summary": 7, "dt": 7, "caption": 7}
_INLINE = {
    *("a", "abbr", "b", "bdi", "cite", "code", "data", "em", "font", "i", "img", "ins", "kbd", "mark", "q"),
    *("small", "span", "strong", "sub", "sup", "time", "u", "wbr"),
}
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n\w[\w-]* ?[:=].*?\n\1[ \t]*$", re.DOTALL | re.MULTILINE)
_FOOTNOTE_MARK = re.compile(r"[\[(]?\d{1,2}[\])]?|[*†‡]+")
_MOST_SPANNED = 50  # rows or columns


def markdown_blocks(text: str) -> list[Block]:
    # Documentation tools indent the text of notes and tabs, which CommonMark would take for code.
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("code")
    # Editors slip in no-break spaces, after which `#` would start no heading.
    body = _FRONT_MATTER.sub("", text.replace("\u00a0", " "))
    return html_blocks(parser.render(body))


def html_blocks(html: str | bytes) -> list[Block]:
    """Returns the blocks of a page's main part. Bytes are read in the encoding that the page declares."""
    with warnings.catch_warnings(action="ignore"):  # They advise the programmer, such as to parse XHTML as XML.
        page = BeautifulSoup(html, "lxml")
    for element in page.select(_NOT_CONTENT):
        if element.name not in ("html", "body"):
            element.extract()
    for mark in page.select("sup"):
        if _FOOTNOTE_MARK.fullmatch(mark.get_text()):
            mark.extract()  # It would become a digit of the amount before it.
    return _blocks_in(page.select_one("main, [role=main]") or page, in_list=False)


def _blocks_in(element: Tag, in_list: bool) -> list[Block]:
    """Returns the blocks within an element. Text and inline elements that follow each other make one."""
    blocks: list[Block] = []
    run: list[Tag | NavigableString] = []
    for child in element.children:
        if isinstance(child, Tag) and not _is_inline(child):
            blocks += _text_block(run, in_list)
            run = []
            blocks += _blocks_of(child, in_list)
        elif isinstance(child, Tag | NavigableString):
            run.append(child)
    return blocks + _text_block(run, in_list)


def _is_inline(element: Tag) -> bool:
    return element.name in _INLINE and all(inner.name in _INLINE for inner in element.find_all(True))


def _blocks_of(element: Tag, in_list: bool) -> list[Block]:
    if element.name in _HEADING_LEVELS:
        return [Block("heading", _flat_text(element), _HEADING_LEVELS[element.name])]
    # A table with a heading or another table in it only lays the page out.
    if element.name == "table" and not element.select_one("table, h1, h2, h3"):
        return _table_blocks(element)
    return _blocks_in(element, in_list or element.name == "li")


def _text_block(run: list[Tag | NavigableString], in_list: bool) -> list[Block]:
    """Returns the block that a run of text makes, or none if it is only links, as a menu is."""
    text = one_line("".join(part.get_text() for part in run))
    unlinked = "".join(part.get_text() for part in run if part.name != "a")
    is_menu = not re.search(r"\w", unlinked)
    if not text or is_menu:
        return []
    is_lone_question = re.fullmatch(r"[^.!?]+\?", text)
    if is_lone_question:
        return [Block("heading", text, _HEADING_LEVELS["summary"])]
    return [Block("item" if in_list else "paragraph", text)]


def _flat_text(element: Tag) -> str:
    """Returns an element's text on one line, with a space wherever a line breaks."""
    for inner in element.find_all(True):
        if inner.name not in _INLINE:
            inner.insert_before(" ")
    return one_line(element.get_text())


def _table_blocks(table: Tag) -> list[Block]:
    blocks = [Block("heading", _flat_text(caption), _HEADING_LEVELS["caption"]) for caption in table.select("caption")]
    header: list[str] = []
    rows = table.select("tr")
    for index, (row, cells) in enumerate(zip(rows, _cell_texts(rows), strict=True)):
        if not any(cells):
            continue
        # Editors often write a header as plain cells, which then hold no number.
        opens_with_names = index == 0 and len(cells) > 2 and not re.search(r"\d", "".join(cells))
        if opens_with_names or not row.find("td"):
            header = cells
        else:
            blocks.append(table_row(cells, header))
    return blocks


def _cell_texts(rows: list[Tag]) -> list[list[str]]:
    """Returns the texts of each row, in which a merged cell is repeated in every place that it covers."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        column = 0
        for cell in row.select("th, td"):
            while column in grid[index]:
                column += 1
            covered_columns = range(column, column + _span(cell, "colspan"))
            texts = dict.fromkeys(covered_columns, _flat_text(cell))
            for covered_row in grid[index : index + _span(cell, "rowspan")]:
                covered_row.update(texts)
    return [[cells[column] for column in sorted(cells)] for cells in grid]


def _span(cell: Tag, attribute: str) -> int:
    written = str(cell.get(attribute, ""))
    return min(int(written), _MOST_SPANNED) if re.fullmatch(r"[1-9][0-9]{0,3}", written) else 1
