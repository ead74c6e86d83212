"""The text of a PDF, without its running heads and feet."""

import logging
import re
import unicodedata
from collections import Counter
from pathlib import Path

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError

from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MAX_PDF_PAGES = 2000

_LIGATURE = re.compile("[\ufb00-\ufb06]")

# pypdf logs each flaw that it gets past, and Python prints the log of a library that has no handler.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def pdf_text(path: Path) -> str:
    try:
        sheets = PdfReader(path).pages
        if len(sheets) > MAX_PDF_PAGES:
            raise Refusal(f"it has {len(sheets):,} pages, and the limit is {MAX_PDF_PAGES:,}; split it")
        texts = [sheet.extract_text() for sheet in sheets]
    except (FileNotDecryptedError, DependencyError):
        raise Refusal("the PDF is encrypted; save a copy without a password or restrictions") from None
    except (Refusal, OSError):
        raise
    except Exception as error:  # pypdf raises errors of many built-in kinds on a damaged file.
        raise Refusal(f"the PDF is damaged, or is no PDF ({error}); export it again") from None

    blank_count = sum(not text.strip() for text in texts)
    if blank_count == len(texts):
        raise Refusal("the PDF has no text, so it may be a scan; run OCR on it first")
    if blank_count:
        warn(f"{path} has no text on {blank_count} of its {len(texts)} pages. If those are scans, run OCR on it first.")
    text = "\n".join(_without_running_lines([text.strip().splitlines() for text in texts if text.strip()]))
    return _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)


def _without_running_lines(sheets: list[list[str]]) -> list[str]:
    """Returns all lines but those that open or close most sheets, with perhaps another page number."""
    counts = Counter(pattern for lines in sheets for pattern in {_unnumbered(lines[0]), _unnumbered(lines[-1])})
    running = {pattern for pattern, count in counts.items() if count > max(len(sheets) / 2, 1)}
    kept = []
    for lines in sheets:
        edges = (0, len(lines) - 1)
        kept += [line for index, line in enumerate(lines) if index not in edges or _unnumbered(line) not in running]
    return kept


def _unnumbered(line: str) -> str:
    return re.sub(r"(?i)page \d+|\A\d+|\d+\Z", "", line.strip())
