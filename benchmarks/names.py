"""How often the test of names reports a change: by chance, and for names that were planted."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import CORPORA, print_table

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence.names.comparison import Names, compare_names
from dat_spark.divergence.names.counting import count_names, in_period

PLANTED, REPEATED = "Zorblat Mining", "Quuxcorp"


def articles() -> list[pa.Table]:
    """The counts of each article of `news`, as spaCy tags it."""
    files = sorted((CORPORA / "news").glob("*.conll"))
    words = [line.partition("\t")[0] for file in files for line in file.read_text().split("\n")]
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "news.conll")
        text.write_text("\n".join(word and f"{word}\tO" for word in words))
        model = dat_spark.learn(None, [["Hello"]], method="none")
        rows = dat_spark.tag(model, text, "en_core_web_sm#ner")
    return [
        count_names(LocalDataset.of(rows.filter(pc.field("document_id") == id))).collect()
        for id in pc.unique(rows["document_id"]).to_pylist()
    ]


def planted(name: str, documents: int, mentions: int, like: pa.Table) -> pa.Table:
    row = {
        "label": "ORG",
        "name": name,
        "spelling": name,
        "acronym": "",
        "host": "(none)",
        "confidence": 100 * documents,
    }
    return pa.Table.from_pylist([row | {"documents": documents, "mentions": mentions}], like.schema)


def compared(*sides: list[pa.Table]) -> Names:
    now, before = (
        in_period(LocalDataset.of(pa.concat_tables(side).combine_chunks()), period)
        for period, side in enumerate(sides)
    )
    return compare_names(now.union([before]), [0], [1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=200)
    splits, counts, rows = parser.parse_args().splits, articles(), []
    for share in (0.03, 0.04):
        size, outcomes = len(counts) // 2, []
        documents = int(np.ceil(share * size))
        added = [planted(PLANTED, documents, documents, counts[0])]
        added += [planted(REPEATED, 1, 200, counts[0])]
        for seed in range(splits):
            shuffled = [counts[n] for n in np.random.default_rng(seed).permutation(len(counts))]
            names = compared(shuffled[:size] + added, shuffled[size:])
            listed = names.table.filter(pc.field("expected_by_chance") < 1)["name"].to_pylist()
            changed = set(names.changed["name"].to_pylist())
            by_chance = bool(changed - {PLANTED, REPEATED})
            outcomes.append([by_chance, PLANTED in changed, PLANTED in listed, REPEATED in listed])
        shares = [f"{value:.1%}" for value in np.mean(outcomes, axis=0)]
        rows.append([size, len(counts) - size, documents, *shares])
    header = ["Articles", "Baseline", "Planted in", "Any by chance", "Planted: changed"]
    print_table(
        f"Shares of {splits} splits", [*header, "Planted: listed", "Repeated: listed"], rows
    )


if __name__ == "__main__":
    main()
