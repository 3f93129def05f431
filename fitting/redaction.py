"""Fit how `redact` scores a word."""

import numpy as np

from benchmarks.accuracy.messy_text import development_rows
from benchmarks.adapting import default_model
from benchmarks.benchmark import Setup
from benchmarks.corpora import Raw, raw_corpora
from dat_spark.adaptation.chain import predict
from dat_spark.adaptation.redaction.scoring import features_of
from dat_spark.corpus.text.words import Word
from dat_spark.frozen.specs import as_tagger
from fitting.batches import batch_of, located
from fitting.weights import Examples, Weights, fitted, main

# Each corpus counts as if it had this many words.
_WORDS = 10_000
_INVERSE_PENALTY = 3


def fit(setup: Setup) -> dict[str, Weights]:
    """Fit on the persons in the even documents of the raw corpora."""
    return {
        name: fitted([_examples(setup, c, spec) for c in raw_corpora(setup)], _INVERSE_PENALTY)
        for name, spec in {"words": setup.spacy, "sub-words": setup.distilbert}.items()
    }


def _examples(setup: Setup, corpus: Raw, spec: str) -> Examples:
    model = default_model(setup, corpus, spec).for_redaction
    batch = batch_of(corpus, model)
    features, _ = features_of(predict(model, batch, as_tagger(spec)), ["PERSON"], {})

    in_persons = {
        (row, place)
        for row, span in corpus.gold_entities
        if span.type == "PER"
        for place in range(span.start, span.end)
    }
    numbers = np.arange(len(batch.starts))
    tokens = batch.spans_on(numbers, numbers + 1, [""] * len(numbers), np.ones(len(numbers)))
    words, rows = located(corpus, batch, tokens), set(development_rows(corpus))
    is_right = [any((row, at) in in_persons for at in range(w.start, w.end)) for row, w in words]
    is_used = batch.tokens.has(Word.LETTER) & [row in rows for row, _ in words]
    return Examples.chosen(features, is_right, is_used, _WORDS / is_used.sum())


if __name__ == "__main__":
    main("redaction", fit)
