import pytest

import dat_spark
from dat_spark.adaptation.learning import combinations, learn_each
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import ConfigError


def test_a_setting_multiplies_only_the_method_that_reads_it():
    grid = {"method": ["pooled", "paper"], "top_k": ["all", "50", 50]}
    expected = ["method=pooled", "method=paper top_k=all", "method=paper top_k=50"]
    assert list(combinations(grid)) == expected
    with pytest.raises(ConfigError, match="no effect unless the grid has method=paper"):
        combinations({"top_k": ["all"]})


def test_the_models_are_those_of_learn_from_one_reading_of_the_corpora(source, target):
    readings = []
    corpora = [
        LocalDataset(lambda table=table: readings.append(table) or [table], table.schema)
        for table in (source, target)
    ]
    grid = combinations({"method": ["pooled", "paper"], "top_k": ["all"]})
    given = {"sources": corpora[:1], "target": corpora[1], "tokenisation": "clitics"}
    for name, model in learn_each(grid, Lessons(settings=Settings(), **given)):
        assert model.id == dat_spark.learn(source, target, **grid[name].model_dump()).id
    assert len(readings) == 2
