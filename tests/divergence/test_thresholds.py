import numpy as np
import pyarrow as pa
import pytest

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.comparison import Comparer
from dat_spark.divergence.thresholds import Threshold, crossings
from dat_spark.errors import ConfigError, DatSparkWarning
from tests.divergence.corpora import corpus, values

ENTITIES = pa.list_(
    pa.struct({"label": pa.string(), "first_token": pa.int32(), "confidence": pa.float32()})
)


def text(sentences, seed, new_share=0.0):
    """Ten words a sentence, by Zipf's law, of which a share is from another language."""
    draw = np.random.default_rng(seed)
    ranks, is_new = draw.zipf(1.3, (sentences, 10)), draw.random((sentences, 10)) < new_share
    return np.where(is_new, "new", ranks.astype(str)).tolist()


def crossed(comparison, limit, above=True, **options):
    threshold = Threshold.parse(limit, above, tagger=True)
    return [alert.group for alert in crossings(comparison, [threshold], **options)]


@pytest.fixture(scope="module")
def comparer():
    return Comparer({"source": corpus(text(4000, seed=0))}, perplexity=False)


def test_a_fixed_limit_on_a_whole_target_is_exact():
    compared = Comparer({"s": corpus(["a b"])}).compare({"t": corpus(["a z"])})
    limits = [("0.4", True), ("0.5", True), ("0.6", False)]
    thresholds = [Threshold.parse(f"target_tokens_unknown={n}", above) for n, above in limits]
    assert list(map(str, crossings(compared, thresholds))) == [
        "target_tokens_unknown of t against s is 0.5, above 0.4",
        "target_tokens_unknown of t against s is 0.5, below 0.6",
    ]
    with pytest.raises(ConfigError, match="gives no reference"):
        crossed(compared, "target_tokens_unknown=2x")


def test_a_relative_limit_passes_held_out_text(comparer):
    same, other = (comparer.compare({"t": corpus(text(500, 1, share))}) for share in (0, 0.1))
    assert crossed(same, "target_tokens_unknown=1.2x") == []
    assert crossed(other, "target_tokens_unknown=1.2x") == [None]


@pytest.mark.parametrize("measure", ["target_tokens_unknown", "jensen_shannon"])
def test_small_groups_raise_no_alarm_by_chance(comparer, measure):
    sentences = text(4000, seed=2) + text(20, seed=3, new_share=0.7)
    hosts = [f"host {number // 20}" for number in range(len(sentences))]
    compared = comparer.compare({"t": corpus(sentences, host=hosts)}, "host")
    limit = 1.2 * values(compared)[measure]
    rows = compared.table.to_pylist()
    assert sum(row["measure"] == measure and row["value"] > limit for row in rows) > 10
    assert crossed(compared, f"{measure}={limit}") == ["host 200"]


def test_a_small_batch_raises_no_alarm_by_chance(comparer):
    compared = comparer.compare({"t": corpus(text(5, seed=4))})
    limit = f"target_tokens_unknown={values(compared)['target_tokens_unknown'] - 0.01}"
    assert (crossed(compared, limit), crossed(compared, limit, are_batches=True)) == ([None], [])


def tagger(types, confidence):
    def step(batch):
        entities = [
            [(types[word], n, confidence) for n, word in enumerate(words) if word in types]
            for words in batch["tokens"].to_pylist()
        ]
        return with_columns(batch, entities=pa.array(entities, ENTITIES))

    return lambda rows: rows.map(step, rows.schema.append(pa.field("entities", ENTITIES)))


def test_the_frozen_models_outputs_are_measured():
    known = {"source": corpus(["a b x x"] * 40)}
    comparer = Comparer(known, tag=tagger({"a": "PER", "b": "LOC"}, 0.75))
    target = tagger({"a": "PER"}, 0.5)(corpus(["a x x x"] * 20 + [[]], 7))
    compared = comparer.compare({"t": target})
    names = ("entities_per_token", "entity_confidence", "entity_type_divergence")
    assert [values(compared)[name] for name in names] == pytest.approx([0.25, 0.5, 0.3113], 1e-3)
    assert [values(compared, "reference")[name] for name in names] == [0.5, 0.75, 0]
    assert crossed(compared, "entity_confidence=0.9x", above=False) == [None]


def test_a_limit_that_cannot_be_judged_is_named():
    labels_only = tagger({"a": "PER"}, None)
    comparer = Comparer({"source": corpus(["a b"] * 4)}, tag=labels_only)
    compared = comparer.compare({"t": labels_only(LocalDataset.of(corpus(["a c"]).collect()))})
    with pytest.warns(DatSparkWarning, match="no entity has a confidence"):
        assert crossed(compared, "entity_confidence=0.9", above=False) == []


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("oov=1", "no such measure"),
        ("jensen_shannon=nan", "MEASURE=NUMBER"),
        ("perplexity=9", "perplexity=False"),
        ("entities_per_token=1", "needs `tagger`"),
        ("length_difference=2x", "near 0"),
    ],
)
def test_a_bad_threshold(limit, cause):
    with pytest.raises(ConfigError, match=cause):
        Threshold.parse(limit, above=True, perplexity=False)
