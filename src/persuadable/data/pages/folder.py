"""The pages of a folder. A file that cannot be read is named with its reason, and costs no other."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from persuadable.data.pages.blocks import Block
from persuadable.data.pages.markup import html_blocks, markdown_blocks
from persuadable.data.pages.pdf import pdf_text
from persuadable.data.pages.plain_text import plain_blocks
from persuadable.support.errors import Refusal

MAX_FILES = 50_000
MAX_PDF_MEGABYTES = 200
MAX_TEXT_MEGABYTES = 20

_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")
_SUFFIXES = (*_MARKDOWN, ".txt", *_HTML, ".pdf")
# These come with a saved site, and nobody expects questions from them.
_ASSETS = (".css", ".js", ".map", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".ico", ".woff", ".woff2", ".ttf")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x19\ufffd]")
_MOST_NOT_TEXT = 0.02  # of the characters


@dataclass(frozen=True)
class Page:
    """A file's content, or the `fault` for which it has none. `source` is its path within the folder."""

    source: str
    blocks: tuple[Block, ...] = ()
    fault: str | None = None


def read_pages(folder: Path) -> list[Page]:
    """Returns the pages in a folder and below it, in the order of their names. A file is a folder of one page."""
    if not folder.exists():
        raise Refusal(f"{folder} does not exist; give the folder that holds your pages.")
    if not folder.is_dir():
        return [_read_page(folder, folder.name)]
    paths = _paths_in(folder)
    if not any(path.suffix.lower() in _SUFFIXES for path in paths):
        raise Refusal(f"{folder} has no page; a page's name ends in one of {', '.join(_SUFFIXES)}.")
    return [_read_page(path, path.relative_to(folder).as_posix()) for path in paths]


def _paths_in(folder: Path) -> list[Path]:
    """Returns the files that are neither hidden nor assets, and the folders that are links or cannot be opened."""
    paths: list[Path] = []
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        paths += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
        paths += [Path(parent, name) for name in files if name[0] != "." and not name.lower().endswith(_ASSETS)]
        if len(paths) > MAX_FILES:
            raise Refusal(f"{folder} has more than {MAX_FILES:,} files; give a folder that holds only the pages.")
    return sorted(paths + [Path(error.filename) for error in errors])


def _read_page(path: Path, name: str) -> Page:
    # A file's name need not be valid Unicode, which the question file has to be.
    source = name.encode(errors="replace").decode()
    try:
        return Page(source, tuple(_checked_blocks(path)))
    except Refusal as refusal:
        fault = str(refusal)
    except UnicodeDecodeError:
        fault = "it is not UTF-8 text; save it with the encoding UTF-8"
    except RecursionError:
        fault = "its elements are nested too deeply; save it as Markdown or text"
    except OSError as error:
        fault = f"it cannot be opened ({error.strerror})"
    return Page(source, fault=fault)


def _checked_blocks(path: Path) -> list[Block]:
    _check_file(path)
    blocks = _blocks(path)
    text = "".join(block.text for block in blocks)
    if not text:
        raise Refusal("it has no text but navigation and scripts; if a script draws the page, print it to PDF")
    if len(_NOT_TEXT.findall(text)) > _MOST_NOT_TEXT * len(text):
        raise Refusal("its bytes are not text; save it again, with the encoding UTF-8")
    return blocks


def _check_file(path: Path) -> None:
    suffix = path.suffix.lower()
    if path.is_dir():
        raise Refusal("it is a link to a folder, or a folder that cannot be opened; give it by itself")
    if suffix not in _SUFFIXES:
        raise Refusal("its format is not read; save it as Markdown, text, HTML or PDF")
    size = path.stat().st_size
    megabytes = MAX_PDF_MEGABYTES if suffix == ".pdf" else MAX_TEXT_MEGABYTES
    if size == 0:
        raise Refusal("the file is empty")
    if size > megabytes * 10**6:
        raise Refusal(f"it is larger than the limit of {megabytes} MB; split it")


def _blocks(path: Path) -> list[Block]:
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        return plain_blocks(pdf_text(path))
    if suffix in _HTML:
        return html_blocks(path.read_bytes())
    text = path.read_text(encoding="utf-8-sig")
    return markdown_blocks(text) if suffix in _MARKDOWN else plain_blocks(text)
