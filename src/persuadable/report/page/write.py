"""`persuadable.write_report`: stored results as a page, and its tables and figures as files."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from persuadable.report.formats import files_of
from persuadable.report.page.contents import read_results
from persuadable.report.parts import Section
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Written:
    """What `write_report` wrote.

    Attributes:
        probes: how many the page shows. An exact and a forecast result of one probe count once.
        notes: sentences on what the folders lack or hide.
    """

    page: Path
    assets: list[Path]
    probes: int
    comparisons: int
    notes: list[str]


def write_report(
    folders: AnyPath | Iterable[AnyPath], output: AnyPath, *, assets: AnyPath | None = None, overwrite: bool = False
) -> Written:
    """Writes one HTML file that opens offline.

    Args:
        folders: one or several that `run` or `defend` wrote, to read together.
        assets: a folder for each table as CSV, Markdown and LaTeX, and each chart as SVG.
        overwrite: replace files that exist. Without it, nothing is written if any does.
    """
    page = Path(output)
    if page.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"The report is one HTML file; give a name that ends in .html, not {str(output)!r}.")
    _require_free(page, overwrite)
    if assets is not None and (Path(assets).resolve() == page.resolve() or Path(assets).is_file()):
        raise Refusal(f"--assets takes a folder, and {assets} is a file; give another name.")
    results = read_results([folders] if isinstance(folders, str | os.PathLike) else list(folders))

    # The charts' libraries take a second to import, which a refusal need not wait for.
    from persuadable.report.page.document import sections_of, to_html

    sections = sections_of(results)
    asset_files = {} if assets is None else _asset_files(sections, Path(assets))
    html = to_html(results, sections).encode(errors="backslashreplace")
    _write_all(asset_files | {page: html}, overwrite)
    return Written(
        page=page,
        assets=list(asset_files),
        probes=len(results.observations) + len(results.failures),
        comparisons=len(results.comparisons),
        notes=results.notes,
    )


def _asset_files(sections: Sequence[Section], folder: Path) -> dict[Path, bytes]:
    """Returns the contents of the files of every table and chart, by their paths in `folder`."""
    files: dict[Path, bytes] = {}
    for section in sections:
        for part in section.parts:
            files |= {folder / name: content for name, content in files_of(part).items()}
    return files


def _write_all(files: dict[Path, bytes], overwrite: bool) -> None:
    """Writes the files, or none of them if any path is taken."""
    for path in files:
        _require_free(path, overwrite)
    for path, content in files.items():
        with replacing(path) as partial:
            partial.write_bytes(content)


def _require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise Refusal(f"{path} is a folder, and the report needs that name for a file; give another name.")
    if os.path.lexists(path) and not overwrite:
        raise Refusal(f"{path} exists; give another name, or --overwrite to replace it.")
