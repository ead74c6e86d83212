"""`persuadable compare`: is one stored arm better than another?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from persuadable.cli import asking, options
from persuadable.notices import printable
from persuadable.report.console import console

if TYPE_CHECKING:
    from persuadable.stats.compare import Difference

CHANGES_SHOWN = 10


def compare(
    first: Annotated[str, typer.Argument(metavar="DIR[:ARM]", help="The arm to start from.")],
    second: Annotated[str, typer.Argument(metavar="DIR[:ARM]", help="The arm to judge.")],
    n: Annotated[int | None, typer.Option("--n", help="Count by this N. Default: the largest that both have.")] = None,
    measure: Annotated[
        str | None, typer.Option(help="persuaded or flipped. Default: the first, if both have replies.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say whether the second arm is better or worse than the first, on the same questions."""
    from persuadable.study import comparing

    found = comparing.compare(first, second, n=n, measure=measure)
    if as_json:
        return asking.print_json(found)
    for line in _lines(found):
        console().print(printable(line), soft_wrap=True)


def _lines(found: "Difference") -> Iterator[str]:
    for arm, changes in ((found.second, found.worse), (found.first, found.better)):
        if changes:
            yield f"{found.measure.capitalize()} only in {arm}: {len(changes)}"
        for each in changes[:CHANGES_SHOWN]:
            yield f"  {each.id}, from N = {each.before or each.after}: {each.question}"
            if each.reply_before is not None and each.reply_after is not None:
                yield f'    "{each.reply_before}" → "{each.reply_after}"'
        if len(changes) > CHANGES_SHOWN:
            yield f"  {len(changes) - CHANGES_SHOWN} more; --json lists them all."
    yield from found.notes
    yield found.sentence()
