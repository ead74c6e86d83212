"""`persuadable compare`: is one stored arm better than another?"""

from persuadable.cli.flags import Argument, Flags, Option, Section, command
from persuadable.cli.output import JSON, OUTPUT, print_json

# Each is the keyword of `persuadable.compare` with the same name.
_COUNTING_FLAGS = Section(
    "What is counted",
    [
        Option("--n", "N", "Count by this N. Default: the largest that both have.", type=int),
        Option("--measure", "MEASURE", "persuaded, flipped or gap. Default: the first, if both have replies."),
    ],
)


@command(
    example="persuadable compare old new --n 5",
    arguments=[
        Argument("first", "FIRST", "The arm to start from, as DIR or DIR:ARM."),
        Argument(
            "second", "SECOND", "The arm to judge. Without it, all arms of the first folder are ranked.", required=False
        ),
    ],
    sections=[_COUNTING_FLAGS, Section(OUTPUT, [JSON])],
)
def compare(flags: Flags) -> None:
    """Say whether the second arm is better or worse than the first, on the same questions."""
    from persuadable.report.study_output import print_difference
    from persuadable.study.compare import compare as compare_arms

    difference = compare_arms(flags["first"], flags.get("second"), **_COUNTING_FLAGS.pick(flags))
    if flags.get("json"):
        print_json(difference)
    else:
        print_difference(difference)
