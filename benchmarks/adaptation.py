"""The accuracy of the default method, with one set of defaults, which docs/results.md sums up.

python benchmarks/adaptation.py [PART...]
"""

import argparse
import tempfile
import warnings
from contextlib import nullcontext
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from adaptation_models import lower_case, parsing
from adaptation_pairs import DISEASES, GENES, NAMES, TAGGED, Pair, frozen
from harness import CORPORA, best_time, print_table

import dat_spark
from dat_spark.adaptation.span_tagger.constants import CURRENT

PAPER = {"method": "paper", "top_k": "all"}
COLUMNS = [
    "pair",
    "unadapted",
    "paper",
    "pooled",
    "95% interval of gain",
    "rewritten %",
    "with tagger",
]
# Each idea is taken out by changing one name of the package.
ABLATIONS = {
    "nothing": None,
    "pooled contexts": (
        "methods.pooled.context_classifier._scales",
        lambda counts: np.zeros(len(counts)),
    ),
    "dropout of the source's words": ("span_tagger.tagger._STATISTICS_DROPOUT", 0),
    "names of several tokens": (
        "methods.pooled.stand_ins.CURRENT",
        replace(CURRENT, longest_stand_in=1),
    ),
    "reliable stand-ins (any name, at random)": (
        "methods.pooled.stand_ins._reliability",
        lambda examples: np.random.default_rng(0).uniform(0.5, 1, len(examples.starts)),
    ),
    "lower thresholds for varied forms": (
        "methods.pooled.learning.form_variety_of",
        lambda examples: 0.0,
    ),
    "higher thresholds in unfamiliar text": (
        "methods.pooled.contexts.SourceSimilarity.is_familiar",
        lambda self, common, neighbours, share: np.ones(len(common), bool),
    ),
}


def crossed(domains: list[str], section: str) -> list[Pair]:
    return [Pair((f"{a}/a",), f"{b}/{section}") for a, b in permutations(domains, 2)]


def compare(title: str, pairs: list[Pair]) -> None:
    rows, scores = [], []
    for pair in pairs:
        pooled, paper = pair.adapted(), pair.adapted(**PAPER).score
        helped = pair.adapted(tagger=pair.tagger).score
        scores.append([pair.unadapted, paper, pooled.score, helped])
        rows.append(
            [pair, f"{pair.unadapted:.1f}", f"{paper:.1f}", *pooled.cells(), f"{helped:.1f}"]
        )
    table = np.array(scores)
    for name, values, sign in (
        ("mean", table.mean(axis=0), ""),
        ("worst change", (table - table[:, :1]).min(axis=0), "+"),
    ):
        *first, last = (f"{value:{sign}.1f}" for value in values)
        rows.append([name, *first, "", "", last])
    print_table(title, COLUMNS, rows)


def entities() -> None:
    for name, domains in (("Genes", GENES), ("Diseases", DISEASES)):
        for section in "ab":
            compare(f"{name}, to {section}.conll", crossed(domains, section))


def harm() -> None:
    own = [Pair((f"{domain}/a",), f"{domain}/b") for domain in GENES + DISEASES]
    compare("Each corpus to its own b.conll", own)
    compare("POS tags", [Pair((a,), b) for both in TAGGED for a, b in permutations(both)])


def names() -> None:
    compare("Names", [Pair((a,), b) for a, b in permutations(NAMES, 2)])


def baselines() -> None:
    groups = [crossed(GENES, "a"), crossed(DISEASES, "a")]
    rows = [
        [name, *(f"{mean(map(method, pairs)):.1f}" for pairs in groups)]
        for name, method in (
            ("regex rule", Pair.by_regex),
            ("lowered CRF threshold", Pair.by_low_threshold),
            ("self-training", Pair.by_self_training),
        )
    ]
    print_table("Other remedies, mean F1 on a.conll", ["method", "genes", "diseases"], rows)


def ablations() -> None:
    groups, rows = [crossed(GENES, "a"), crossed(DISEASES, "a"), [Pair(("music",), "wnut17")]], []
    for name, change in ABLATIONS.items():
        with patch(f"dat_spark.adaptation.{change[0]}", change[1]) if change else nullcontext():
            rows.append([name, *(f"{mean(p.adapted().score for p in g):.1f}" for g in groups)])
    print_table("Ablations, mean F1", ["without", "genes", "diseases", "music to wnut17"], rows)


def _as_raw_text(pair: Pair, folder: str) -> pa.Table:
    """Paragraphs of running text, with punctuation and hyphens closed up as a writer has them."""
    lines = [" ".join(words) for words in pair.words]
    text = "\n\n".join(" ".join(lines[start : start + 8]) for start in range(0, len(lines), 8))
    for spaced in (" - ", " / ", " .", " ,", " ;", " :", " )", "( ", " ]", "[ ", " %"):
        text = text.replace(spaced, spaced.strip())
    Path(folder, "target.txt").write_text(text, encoding="utf-8")
    return dat_spark.read(Path(folder, "target.txt"), format="text")


def robustness() -> None:
    pairs = crossed(GENES, "a")
    books = dat_spark.read(CORPORA / "text/books", tokenisation="punctuation").select(["tokens"])
    with tempfile.TemporaryDirectory() as folder:
        targets = {
            "as given": lambda pair: ...,
            "raw text": lambda pair: _as_raw_text(pair, folder),
            "padded with text/books": lambda pair: pa.concat_tables(
                [books, pair.rows.select(["tokens"])]
            ),
        }
        rows = [
            [name, f"{mean(pair.adapted(target(pair)).score for pair in pairs):.1f}"]
            for name, target in targets.items()
        ]
    print_table("Genes, by the text that is learned from", ["target", "mean F1"], rows)


def _time_a_sentence(pair: Pair, model: dat_spark.Model) -> float:
    """As a multiple of the yardstick's."""
    sentences, tag = pair.words[:500], frozen(pair.sources).tag
    ours = best_time(lambda: [model.translate([words]) for words in sentences])
    return ours / best_time(lambda: list(map(tag, sentences)))


def online() -> None:
    rows = {}
    for target in GENES:
        pair = Pair(tuple(f"{d}/a" for d in GENES if d != target), f"{target}/b")
        models = [pair.learn(None, **PAPER), pair.learn(None)]
        rows[str(pair)] = [
            pair.unadapted,
            *(pair.after(model.translate).score for model in models),
            pair.adapted().score,
            *(_time_a_sentence(pair, model) for model in models),
        ]
    rows["mean"] = list(np.mean(list(rows.values()), axis=0))
    header = ["pair", "unadapted", "DAT-O", "pooled online", "pooled", "DAT-O time", "online time"]
    cells = [[name, *(f"{value:.1f}" for value in values)] for name, values in rows.items()]
    print_table("One sentence at a time; times are multiples of the yardstick's", header, cells)


def speed() -> None:
    rows = []
    for pair in (
        crossed(GENES, "a")[1],
        Pair(("wikigold",), "politics"),
        Pair(TAGGED[0][:1], TAGGED[0][1]),
    ):
        model, words = pair.learn(), pair.rows["tokens"].combine_chunks()
        ours = best_time(lambda model=model, words=words: model.translate(words), 5)
        # Not `pair.tagger`, which remembers its answers.
        theirs = best_time(lambda pair=pair: list(map(frozen(pair.sources).tag, pair.words)))
        rows.append([pair, f"{len(words.flatten()) / ours / 1e6:.1f}", f"{theirs / ours:.0f}"])
    print_table("Translating an Arrow array", ["pair", "M tokens/s", "times the yardstick"], rows)


PARTS = [
    entities,
    baselines,
    ablations,
    robustness,
    harm,
    names,
    online,
    speed,
    parsing,
    lower_case,
]


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    warnings.simplefilter("ignore", dat_spark.errors.DatSparkWarning)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
