import pytest

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.mixture.training import train_models
from tests.mixture.treebanks import DOMAINS, treebank


@pytest.fixture(scope="session")
def engine():
    return LocalDataset.of(treebank("d0", 1))


@pytest.fixture(scope="session")
def models(engine):
    return train_models(engine, {name: treebank(name) for name in DOMAINS})
