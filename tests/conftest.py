import pytest

from itk_pgreg.cli.main import main
from itk_pgreg.cli.program import tune_process

tune_process()


@pytest.fixture
def pgreg(capfd):
    """Runs a command, checks its status, and returns what it and its libraries printed."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return run
