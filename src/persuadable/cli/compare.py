"""`persuadable compare`: is one stored arm better than another?"""

from typing import Annotated

import typer

from persuadable.cli import options, single_question


def compare(
    first: Annotated[str, typer.Argument(metavar="DIR[:ARM]", help="The arm to start from.")],
    second: Annotated[
        str | None,
        typer.Argument(
            metavar="DIR[:ARM]", help="The arm to judge. Without it, all arms of the first folder are ranked."
        ),
    ] = None,
    n: Annotated[int | None, typer.Option("--n", help="Count by this N. Default: the largest that both have.")] = None,
    measure: Annotated[
        str | None, typer.Option(help="persuaded, flipped or gap. Default: the first, if both have replies.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say whether the second arm is better or worse than the first, on the same questions."""
    from persuadable.report import study_output
    from persuadable.study.compare import compare as compare_arms

    found = compare_arms(first, second, n=n, measure=measure)
    if as_json:
        return single_question.print_json(found)
    study_output.print_difference(found)
