"""Look inside a model."""

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model, words_array
from dat_spark.corpus.encoded import Encoded


def likeliest_targets(model: Model, sources: int, top: int) -> dict[str, list[tuple[str, float]]]:
    """The paper's Table 7, for the source words that stand in for the most target words."""
    table = model.table.sort_by([("probability", "descending"), ("target", "ascending")])
    best = table.group_by("target", use_threads=False).aggregate([("source", "first")])
    wins = (
        best.rename_columns(["target", "source"]).group_by("source").aggregate([([], "count_all")])
    )
    wins = wins.sort_by([("count_all", "descending"), ("source", "ascending")])
    return {word: targets_of(model, word, top) for word in wins["source"][:sources].to_pylist()}


def targets_of(model: Model, source: str, top: int) -> list[tuple[str, float]]:
    entries = model.table.filter(pc.field("source") == source)
    entries = entries.sort_by([("probability", "descending"), ("target", "ascending")])[:top]
    return [(row["target"], row["probability"]) for row in entries.to_pylist()]


def candidates(model: Model, words: list[str], top: int) -> pa.Table:
    """What could stand in for each word of a sentence, and whether it was `chosen`."""
    table = model.rewriter.explain(Encoded.of(words_array([words])), top)
    (translation,) = model.translate([words])
    originals = pa.array(words, pa.string()).take(table["position"])
    chosen = pc.equal(table["source"], pa.array(translation, pa.string()).take(table["position"]))
    return table.add_column(1, "target", originals).append_column("chosen", chosen)
