import os

import pytest

from itk_pgreg.cli.main import main
from itk_pgreg.cli.program import tune_process

tune_process()


def pytest_configure(config):
    """Only the tests on real data may use the network's weights, so that the others are the same on any machine."""
    if config.option.markexpr != "real_data":
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.devnull)


@pytest.fixture
def pgreg(capfd):
    """Runs a command, checks its status, and returns what it and its libraries printed."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return run
