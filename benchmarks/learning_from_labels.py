"""`learn` with labelled sentences, on the yardstick's splits. fine_tuning.py has the rival.

    python benchmarks/learning_from_labels.py spacy|distilbert [PART...]

The parts are main, few, curve, wrong, answers, intervals, raw and genes. A model is learned once
for each corpus, and then given the labels by the step that `learn` ends with.
"""

import importlib
import random
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import permutations
from statistics import fmean

import numpy as np
import pyarrow as pa
from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import DISTILBERT, MESSY, RAW, SPACY, Corpus, frozen_models, raw_documents

import dat_spark
from dat_spark.adaptation.prediction.sampled import outcomes
from dat_spark.adaptation.rescorers.labelled.learning import learn_from_labels
from dat_spark.adaptation.rescorers.labelled.stored import label_tables
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import table_sentences
from dat_spark.corpus.text.labels import bio_labels, entity_spans
from dat_spark.evaluation.assess.corrections import Corrected
from dat_spark.evaluation.assess.labelling import Population
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.scores import Scorer
from dat_spark.frozen.specs import as_tagger

few_labels, reviewer = map(importlib.import_module, ("few_labels", "reviewer"))
SEEDS, DRAWS = (0, 1, 2), 3


def table_of(sentences: list) -> pa.Table:
    tokens, labels = ([[pair[side] for pair in own] for own in sentences] for side in (0, 1))
    return pa.table({"tokens": tokens, "labels": labels})


def taught(model: dat_spark.Model, labelled: pa.Table, tagger) -> dat_spark.Model:
    model = model.with_tables(**label_tables([labelled], {}))
    inputs = LearningInputs([], None, model.settings, None, tagger)
    return model.with_tables(**learn_from_labels(model, inputs))


def spoiled(sentences: list, draw: random.Random) -> list:
    """A tenth of the names are left out, or get another type."""
    types = sorted(
        {s.type for own in table_of(sentences)["labels"].to_pylist() for s in entity_spans(own)}
    )
    result = []
    for sentence in sentences:
        words, labels = zip(*sentence, strict=True)
        spans = [
            s._replace(type=draw.choice([t for t in [*types, "O"] if t != s.type]))
            if draw.random() < 0.1
            else s
            for s in sorted(entity_spans(labels))
        ]
        result.append(
            list(
                zip(words, bio_labels([s for s in spans if s.type != "O"], len(words)), strict=True)
            )
        )
    return result


class Trials:
    def __init__(self, tagger) -> None:
        self.tagger, self.confidences = tagger, []
        self.model = cache(lambda corpus: corpus.learned(self.tagger))

    def f1(self, corpus: Corpus, seed, count=200, labels=True, wrong=False, answers=False) -> float:
        labelled, rest = few_labels.split(corpus.gold, count, seed)
        labelled, model = (
            spoiled(labelled, random.Random(0)) if wrong else labelled,
            self.model(corpus),
        )
        model = taught(model, table_of(labelled), self.tagger) if labels else model
        model = self.answered(model, corpus) if answers else model
        rows = dat_spark.tag(model, table_of(rest).select(["tokens"]), self.tagger)
        if labels and count == 200 and seed is not None and not (wrong or answers):
            self.keep_confidences(rows, table_of(rest))
        return frozen_models.score(rest, rows["predicted_labels"].to_pylist())[2]

    def answered(self, model: dat_spark.Model, corpus: Corpus) -> dat_spark.Model:
        sheet = dat_spark.review(model, corpus.text, self.tagger)
        sheet = sheet.filter([phrase[0] != "pattern:" for phrase in sheet["phrase"].to_pylist()])
        answers = reviewer.answers(corpus.gold, sheet["phrase"].to_pylist())
        if model.label_design is None and self.tagger.name == SPACY:
            answers = [{"PER": "PERSON", "LOC": "GPE"}.get(own, own) for own in answers]
        return model.reviewed(sheet.set_column(4, "answer", [answers]), answers)

    def keep_confidences(self, rows: pa.Table, gold: pa.Table) -> None:
        columns = rows["entities"], rows["predicted_labels"], gold["labels"]
        for entities, predicted, labels in zip(*(c.to_pylist() for c in columns), strict=True):
            for entity, span in zip(entities, sorted(entity_spans(predicted)), strict=True):
                self.confidences.append((entity["confidence"], span in entity_spans(labels)))

    def row(self, title: str, seeds=SEEDS, **options) -> list:
        scores = [fmean(self.f1(corpus, seed, **options) for seed in seeds) for corpus in MESSY]
        others = [f1 for corpus, f1 in zip(MESSY, scores, strict=True) if str(corpus) != "loans"]
        return [title, *scores, fmean(scores), fmean(others)]

    def show(self, title: str, *rows: Callable[[], list]) -> None:
        print_table(title, ["", *map(str, MESSY), "mean", "without loans"], (row() for row in rows))

    def main(self) -> None:
        self.show(
            "200 labels",
            partial(self.row, "no labels", [0], labels=False),
            partial(self.row, "three seeds"),
            partial(self.row, "the first, no labels", [None], labels=False),
            partial(self.row, "the first", [None]),
        )
        confidence, is_right = np.array(self.confidences).T
        gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - is_right)
        print(f"\nCalibration error, in ten bins: {np.abs(gaps).sum() / len(confidence):.3f}")

    def few(self) -> None:
        none = partial(self.row, "no labels", [0], count=25, labels=False)
        self.show("Few labels", none, *(partial(self.row, str(n), count=n) for n in (25, 50)))

    def curve(self) -> None:
        self.show(
            "Seed 0, and at most a third of a corpus",
            *(partial(self.row, str(n), [0], count=n) for n in (100, 400, 800)),
        )

    def wrong(self) -> None:
        self.show("Seed 0", partial(self.row, "a tenth wrong", [0], wrong=True))

    def answers(self) -> None:
        alone = partial(self.row, "100 answers", [0], labels=False, answers=True)
        self.show("Seed 0", alone, partial(self.row, "labels and answers", [0], answers=True))

    def intervals(self) -> None:
        """The truth is the whole corpus, each sentence by a model that was not fitted to it."""
        rows = []
        for corpus in MESSY:
            gold, text, model = table_of(corpus.gold), corpus.text, self.model(corpus)
            run = partial(outcomes, engine=LocalDataset.of(text), tagger=self.tagger)
            tokens, sides, found = text["tokens"].to_pylist(), run([None, model], sample=text), []
            for seed in range(DRAWS):
                draw = (population := Population(tokens, sides, 1.0)).drawn(seed)
                labelled = gold.take(population.to_label(draw, 200))
                fitted = taught(model, labelled, self.tagger).held_out()
                (after,), renames = (
                    run([fitted], sample=text),
                    LabelMap(fitted.label_design.renames),
                )
                labels = Corrected(labelled, draw.draw.order[:200])
                f1 = (
                    Population(tokens, [*sides, after], 1.0)
                    .estimates(labels, draw, renames, None)
                    .after.f1
                )
                true = Scorer(gold["labels"].to_pylist(), renames).score([o.labels for o in after])
                found.append((100 * (f1.low <= true <= f1.high), f1.value - true, f1.high - f1.low))
            rows.append([corpus, *np.mean(found, axis=0)])
        rows.append(["all", *np.mean([row[1:] for row in rows], axis=0)])
        print_table(f"{DRAWS} draws each", ["", "covered %", "bias", "width"], rows)

    def raw(self) -> None:
        rows = []
        for corpus in RAW:
            model, order = self.model(corpus), list(range(len(corpus.gold)))
            random.Random(0).shuffle(order)
            spans = [
                [dict(zip(("start", "end", "label"), s, strict=True)) for s in corpus.gold[n].spans]
                for n in order
            ]
            options = ReadOptions(tokenisation=model.tokenisation or ReadOptions.tokenisation)
            sentences = table_sentences(
                corpus.text.take(order).append_column("spans", [spans]), "", options
            )
            ids = np.array(sentences["document_id"].to_pylist(), int)
            labelled = set(ids[: min(200, len(ids) // 3)].tolist())
            rest, scores = sorted({*order} - labelled), []
            for own in (
                model,
                taught(model, sentences.filter(np.isin(ids, [*labelled])), self.tagger),
            ):
                answers = corpus.answers(own, self.tagger)
                scores.append(
                    raw_documents.score(
                        *([side[n] for n in rest] for side in (corpus.gold, answers))
                    )[2]
                )
            rows.append([corpus, len(labelled), *scores])
        rows.append(["mean", "", *np.mean([row[2:] for row in rows], axis=0)])
        print_table(
            "Whole documents, to about 200 sentences",
            ["", "documents", "no labels", "labels"],
            rows,
        )

    def genes(self) -> None:
        """With the yardstick's CRF."""
        from adaptation_pairs import GENES, Pair, zipped

        rows = []
        for source, target in permutations(GENES, 2):
            pair = Pair((f"{source}/a",), f"{target}/a")
            model, tagger = pair.learn(), as_tagger(pair.tagger)
            labelled, rest = map(table_of, few_labels.split(zipped(pair.words, pair.gold)))
            scorer, text = Scorer(rest["labels"].to_pylist()), rest.select(["tokens"])
            tagged = (
                dat_spark.tag(own, text, tagger) for own in (model, taught(model, labelled, tagger))
            )
            rows.append(
                [pair, *(scorer.score(own["predicted_labels"].to_pylist()) for own in tagged)]
            )
        rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
        print_table("Genes", ["", "no labels", "200 labels"], rows)


if __name__ == "__main__":
    name, *parts = sys.argv[1:] or sys.exit(__doc__)
    trials = Trials(CachedTagger.of({"spacy": SPACY, "distilbert": DISTILBERT}[name]))
    for part in parts or ["main"]:
        getattr(trials, part)()
