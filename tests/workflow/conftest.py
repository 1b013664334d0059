"""The tests in this folder start Snakemake or train for real, so `make test-quick` skips them."""

import pytest
from support import StudyFolder, four_regimes


@pytest.fixture(scope="session")
def finished_once(tiny_config, inputs, made_once):
    """Return a finished study that Snakemake itself ran, instead of the tests' own scheduler."""

    def run(folder):
        study = four_regimes(folder, tiny_config, inputs)
        study.snakemake("--cores=2", "--set-threads", "train=1", "predict=1", "stylize=1")

    return StudyFolder.at(made_once("by_snakemake", run))
