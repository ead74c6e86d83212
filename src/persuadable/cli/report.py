"""`persuadable report`: stored results as one HTML page."""

from pathlib import Path

from persuadable.cli.flags import Argument, Flags, Option, Section, Switch, command
from persuadable.cli.locations import PATH
from persuadable.cli.output import OUTPUT, print_line
from persuadable.support.notices import warn


@command(
    example="persuadable report results -o report.html",
    arguments=[
        Argument("folders", "DIR...", "Folders that run or defend wrote, to read together.", nargs=-1, type=PATH)
    ],
    sections=[
        Section(
            OUTPUT,
            [
                Option("--output -o", "FILE", "The .html file.", type=PATH, required=True),
                Option(
                    "--assets",
                    "DIR",
                    "Also write each table as CSV, Markdown and LaTeX, and each chart as SVG.",
                    type=PATH,
                ),
                Switch("--overwrite", "Replace files that exist."),
            ],
        )
    ],
)
def report(flags: Flags) -> None:
    """Write stored results as one page that opens offline."""
    write_page(flags["folders"], flags["output"], flags.get("assets"), overwrite="overwrite" in flags)


def write_page(folders: list[Path], output: Path, assets: Path | None, *, overwrite: bool) -> None:
    """Writes the report of the folders, and prints what was written."""
    from persuadable.report.page.write import write_report
    from persuadable.report.parts import counted

    written = write_report(folders, output, assets=assets, overwrite=overwrite)
    for note in written.notes:
        warn(note)
    contents = []
    if written.probes:
        contents.append(counted(written.probes, "probe"))
    if written.comparisons:
        contents.append(counted(written.comparisons, "comparison"))
    line = f"Wrote {' and '.join(contents)} to {output}"
    if assets is not None:
        line += f", and {counted(len(written.assets), 'file')} to {assets}"
    print_line(line)
