"""`persuadable report`: stored results as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from persuadable.report.console import console
from persuadable.support.notices import printable, warn


def report(
    folders: Annotated[list[Path], typer.Argument(help="Folders that run or defend wrote, to read together.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file.")],
    assets: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write each table as CSV, Markdown and LaTeX, and each chart as SVG."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
) -> None:
    """Write stored results as one page that opens offline."""
    from persuadable.report.page.write import write_report
    from persuadable.report.parts import counted

    written = write_report(folders, output, assets=assets, overwrite=overwrite)
    for note in written.notes:
        warn(note)
    counts = ((written.probes, "probe"), (written.comparisons, "comparison"))
    line = f"Wrote {' and '.join(counted(*each) for each in counts if each[0])} to {output}"
    if assets is not None:
        line += f", and {counted(len(written.assets), 'file')} to {assets}"
    console().print(printable(line), soft_wrap=True)
