import pytest

from persuadable.cli import main
from tests.tiny import save_tiny_model


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def command(folder, capsys):
    """Runs a command on the tiny model, and gives its exit code, stdout and stderr."""

    def run(name, *arguments):
        capsys.readouterr()
        model = [] if "--model" in arguments else ["--model", str(folder)]
        return main([name, *model, *map(str, arguments)]), *capsys.readouterr()

    return run
