import pytest
from typer.testing import CliRunner

from lfpcodec.cli.main import app


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(here):
    """Runs the command line in this process, in an empty folder, and checks its exit status."""

    def run(*words, status=0, stdin=None):
        result = CliRunner().invoke(app, [str(word) for word in words], input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def refused(cli, here):
    """Runs a command that must fail with one line and change no file. Returns the line."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}

    def run(*words, stdin=None):
        before = contents()
        lines = cli(*words, status=1, stdin=stdin).stderr.splitlines()
        assert contents() == before
        (line,) = (line for line in lines if not line.startswith("Compiling"))
        assert line.startswith("lfpcodec: ")
        return line

    return run
