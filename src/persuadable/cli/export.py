"""`persuadable export`: stored results as a table."""

from pathlib import Path
from typing import Annotated

import typer

from persuadable.report.console import console
from persuadable.support.notices import printable, warn


def export(
    folders: Annotated[list[Path], typer.Argument(help="A run's folder, or several to read together.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .jsonl, .csv or .parquet file.")],
    per: Annotated[str, typer.Option(help="One row for each point, probe, layer or head.")] = "point",
    superseded: Annotated[
        bool, typer.Option("--superseded", help="Include results that a later run replaced.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a run's results as a table."""
    from persuadable.store.export import export_rows
    from persuadable.store.reader import read_run

    run = read_run(*folders, superseded=superseded)
    count = export_rows(run, output, per=per, overwrite=overwrite)
    for note in run.notes():
        warn(note)
    console().print(printable(f"Wrote {count} rows to {output}"), soft_wrap=True)
