import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import InputError


def test_a_model_that_helps_is_kept(source, target):
    model = dat_spark.learn(source, target, check=target[:100])
    assert model.settings.method == "pooled"
    assert "the gain is +" in model.facts["check"]


def test_the_text_stays_unchanged_if_nothing_helps(source, target):
    # By these labels, the target's codes are no genes.
    no_genes = [["O"] * len(words) for words in target["tokens"][:100].to_pylist()]
    sample = pa.table({"tokens": target["tokens"][:100], "labels": no_genes})
    gold = pa.concat_tables([sample, source.select(["tokens", "labels"])[:50].cast(sample.schema)])
    model = dat_spark.learn(source, target, check=gold, min_documents=3)
    assert model.settings.min_documents == 3
    assert model.translate(target["tokens"]) == target["tokens"]
    assert "nothing is likely to help" in model.facts["check"]


def test_a_sample_without_labels_is_refused(source, target):
    with pytest.raises(InputError, match="has no labels"):
        dat_spark.learn(source, target, check=target.select(["tokens"]))
