"""`persuadable export`: stored results as a table."""

from persuadable.cli.flags import Argument, Flags, Option, Section, Switch, command
from persuadable.cli.locations import PATH
from persuadable.cli.output import OUTPUT, print_line
from persuadable.support.notices import warn


@command(
    example="persuadable export results -o results.csv",
    arguments=[Argument("folders", "DIR...", "A run's folder, or several to read together.", nargs=-1, type=PATH)],
    sections=[
        Section(
            "Rows",
            [
                Option("--per", "UNIT", "One row for each point, probe, layer or head. Default: point."),
                Switch("--superseded", "Include results that a later run replaced."),
            ],
        ),
        Section(
            OUTPUT,
            [
                Option("--output -o", "FILE", "A .jsonl, .csv or .parquet file.", type=PATH, required=True),
                Switch("--overwrite", "Replace the file if it exists."),
            ],
        ),
    ],
)
def export(flags: Flags) -> None:
    """Write a run's results as a table."""
    from persuadable.store.export import export_rows
    from persuadable.store.reader import read_run

    run = read_run(*flags["folders"], superseded="superseded" in flags)
    row_count = export_rows(run, flags["output"], per=flags.get("per", "point"), overwrite="overwrite" in flags)
    for note in run.notes():
        warn(note)
    print_line(f"Wrote {row_count} rows to {flags['output']}")
