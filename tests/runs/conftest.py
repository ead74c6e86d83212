from tests.runs.commands import command, question_file  # noqa: F401
