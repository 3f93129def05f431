"""What a simulated reviewer's answers add. It answers from the gold labels.

python benchmarks/review.py genes|diseases|harm|names
python benchmarks/review.py TAGGER [CACHE]          on the messy corpora
"""

import importlib
import random
import sys
from functools import cached_property
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa
from adaptation_pairs import DISEASES, GENES, NAMES, TERMS, Pair, corpus, zipped
from harness import print_table, yardstick

import dat_spark
from dat_spark.corpus.schema import with_columns

yardstick()
reviewer = importlib.import_module("reviewer")

# The corpora's types, as spaCy names them. It has nothing like MISC, which is not scored.
_SPACY_TYPES = {"PER": "PERSON", "LOC": "GPE", "MISC": "PRODUCT"}


class Thinned(Pair):
    """Only a third of the target's sentences with a name are kept, so other terms abound."""

    def __str__(self) -> str:
        return f"{super().__str__()}, thinned"

    @cached_property
    def rows(self) -> pa.Table:
        labels = corpus(self.target)["labels"].to_pylist()
        is_kept = [number % 3 == 0 or set(own) == {"O"} for number, own in enumerate(labels)]
        return corpus(self.target).filter(is_kept)


def filled(sheet: pa.Table, gold, error_rate: float = 0.0, names=None) -> pa.Table:
    """The reviewer knows only phrases, so a question about a pattern is passed over."""
    sheet = sheet.filter([phrase[0] != "pattern:" for phrase in sheet["phrase"].to_pylist()])
    answers = reviewer.answers(gold, sheet["phrase"].to_pylist())
    choices, draw = sorted({*answers, "O"}), random.Random(0)
    for row, answer in enumerate(answers):
        if draw.random() < error_rate and len(choices) > 1:
            answers[row] = draw.choice([other for other in choices if other != answer])
    return with_columns(sheet, answer=pa.array([(names or {}).get(own, own) for own in answers]))


def score(pair: Pair, model: dat_spark.Model) -> float:
    return pair.score(dat_spark.tag(model, pair.words, pair.tagger)["predicted_labels"].to_pylist())


def across_domains(names: list[str]) -> None:
    rows = []
    for source, target in permutations(names, 2):
        pair, other = (Pair((f"{source}/a",), f"{target}/{part}") for part in "ab")
        model, gold = pair.learn(), zipped(pair.words, pair.gold)
        sheet = dat_spark.review(model, pair.words, pair.tagger, 400)
        models = [model, *(model.reviewed(filled(sheet[:n], gold)) for n in (25, 100, 400))]
        models.append(model.reviewed(filled(sheet[:100], gold, error_rate=0.1)))
        alone = dat_spark.learn(None, pair.words, method="none")
        alone = alone.reviewed(filled(sheet[:100], gold))
        scores = [score(pair, own) for own in (*models, alone)]
        rows.append([pair, pair.unadapted, *scores, score(other, model), score(other, models[2])])
    rows.append(["mean", *map(fmean, list(zip(*rows, strict=True))[1:])])
    header = ["pair", "unadapted", "no answers", "25", "100", "400", "100, a tenth wrong"]
    header += ["100, frozen model alone", "`b`, no answers", "`b`, 100"]
    print_table("F1 with simulated answers", header, rows)


def harm(pairs: list[Pair]) -> None:
    rows = []
    for pair in pairs:
        model = pair.learn()
        sheet = dat_spark.review(model, pair.words, pair.tagger, 25)
        reviewed = model.reviewed(filled(sheet, zipped(pair.words, pair.gold)))
        scores = pair.after(model.translate).score, score(pair, model), score(pair, reviewed)
        rows.append([pair, pair.unadapted, *scores])
    table = np.array([row[1:] for row in rows])
    rows += [["mean", *table.mean(axis=0)], ["worst change", *(table - table[:, :1]).min(axis=0)]]
    print_table("F1", ["pair", "unadapted", "translation alone", "`tag`", "25 answers"], rows)


def messy(spec: str, cache: str = ".cache/answers") -> None:
    from cached_tagger import CachedTagger
    from labelled_corpora import MESSY

    tagger, rows = CachedTagger.of(spec, Path(cache)), []
    for target in MESSY:
        model, gold = target.learned(tagger), target.gold
        names = _SPACY_TYPES if "PERSON" in model.tables["pool"]["type"].to_pylist() else None
        sheet = dat_spark.review(model, target.text, tagger, 400)
        models = [model.reviewed(filled(sheet[:n], gold, names=names)) for n in (25, 100, 400)]
        models.append(model.reviewed(filled(sheet[:100], gold, 0.1, names)))
        rows.append(
            [
                str(target),
                *(target.score(target.answers(own, tagger))[2] for own in [model, *models]),
            ]
        )
    others = [row for row in rows if row[0] != "loans"]
    rows.append(["mean without loans", *map(fmean, list(zip(*others, strict=True))[1:])])
    print_table(spec, ["corpus", "no answers", "25", "100", "400", "100, a tenth wrong"], rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["genes"] | ["diseases"] as task:
            across_domains(GENES if task == ["genes"] else DISEASES)
        case ["harm"]:
            terms = [Pair((a,), b) for names in TERMS.values() for a, b in permutations(names)]
            harm(terms + [Pair((f"{name}/a",), f"{name}/b") for name in GENES + DISEASES])
            harm([Thinned(pair.sources, pair.target) for pair in terms])
        case ["names"]:
            harm([Pair((a,), b) for a, b in permutations(NAMES, 2)])
        case [spec, *cache]:
            messy(spec, *cache)
        case _:
            sys.exit(__doc__)
