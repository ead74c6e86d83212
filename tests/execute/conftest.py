from tests.commands import command, question_file  # noqa: F401
