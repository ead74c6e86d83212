"""`persuadable.write_report`: stored results as a page, and its tables and figures as files."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from persuadable.report.formats import files_of
from persuadable.report.page.contents import read_results
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Written:
    """`probes` counts an exact and a forecast result of one probe once. `notes` say what the folders lack or hide."""

    page: Path
    assets: list[Path]
    probes: int
    comparisons: int
    notes: list[str]


def write_report(
    folders: Place | Iterable[Place], output: Place, *, assets: Place | None = None, overwrite: bool = False
) -> Written:
    """Write one HTML file that opens offline.

    Args:
        folders: one or several that `run` or `defend` wrote, to read together.
        assets: a folder for each table as CSV, Markdown and LaTeX, and each chart as SVG.
        overwrite: replace files that exist. Without it, nothing is written if any does.
    """
    page = Path(output)
    if page.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"The report is one HTML file; give a name that ends in .html, not {str(output)!r}.")
    _check_free(page, overwrite)
    if assets is not None and (Path(assets).resolve() == page.resolve() or Path(assets).is_file()):
        raise Refusal(f"--assets takes a folder, and {assets} is a file; give another name.")
    results = read_results([folders] if isinstance(folders, str | os.PathLike) else list(folders))

    # The charts' libraries take a second to import, which a refusal need not wait for.
    from persuadable.report.page.document import sections_of, to_html

    sections = sections_of(results)
    contents: dict[Path, bytes] = {}
    if assets is not None:
        parts = [part for section in sections for part in section.parts]
        contents = {Path(assets, name): content for part in parts for name, content in files_of(part).items()}
    asset_paths = list(contents)
    contents[page] = to_html(results, sections).encode(errors="backslashreplace")
    for path in contents:
        _check_free(path, overwrite)
    for path, content in contents.items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    probes = len(results.observations) + len(results.failures)
    return Written(page, asset_paths, probes, len(results.comparisons), results.notes)


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise Refusal(f"{path} is a folder, and the report needs that name for a file; give another name.")
    if os.path.lexists(path) and not overwrite:
        raise Refusal(f"{path} exists; give another name, or --overwrite to replace it.")
