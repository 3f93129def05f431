"""Fit how `repair` weighs a name by its scores and by how it is written."""

from typing import Any

from benchmarks.accuracy.messy_text import development_rows
from benchmarks.adapting import learn
from benchmarks.benchmark import Setup
from benchmarks.corpora import Corpus, european_corpora, messy_corpora, raw_corpora
from benchmarks.serving import finders_of
from dat_spark import from_texts
from dat_spark.adaptation.chain import predict
from dat_spark.adaptation.parts.pool.part import Pool
from dat_spark.frozen.specs import as_tagger
from fitting.batches import batch_of, located
from fitting.weights import Examples, Weights, fitted, main

# Each corpus counts as if it had this many entities, so that no large one decides the weights.
_ENTITIES = 600
_INVERSE_PENALTY = 0.3
# This moves the best threshold of the fitted probabilities to the one at which `repair` decodes.
_BIAS_SHIFT = 0.45
# With little text a span that a service has chosen needs more, or too many true names are dropped.
_BIAS_SHIFTS = {"chosen spans, little text": 0.75}


def fit(setup: Setup) -> dict[str, Weights]:
    """Fit on the development halves of the messy, raw and language corpora."""
    english, others = [*raw_corpora(setup), *messy_corpora(setup)], european_corpora(setup)

    def with_spacy(corpora: list[Corpus], has_source: bool) -> list[Examples]:
        if setup.is_tiny:  # The tiny pipeline is a list of rules, with no scores to weigh.
            return [_examples(setup, corpus, setup.distilbert, True) for corpus in corpora]
        return [_examples(setup, c, setup.spacy_for(c.language), has_source) for c in corpora]

    return _fitted(
        {
            "sub-words": [_examples(setup, corpus, setup.distilbert, True) for corpus in english],
            # The larger pipelines of other languages know many words even with no source.
            "much text": with_spacy(english + others, True) + with_spacy(others, False),
            "little text": with_spacy(english, False),
        }
    ) | fit_chosen_spans(setup)


def fit_chosen_spans(setup: Setup) -> dict[str, Weights]:
    """The same weights serve good scores, poor scores and none, since a service may give any."""
    finders = [find for spec in setup.main_models.values() for find in finders_of(spec).values()]
    taggers = list(map(from_texts, finders))
    return _fitted(
        {
            f"chosen spans, {amount}": [
                _examples(setup, corpus, tagger, has_source)
                for tagger in taggers
                for corpus in raw_corpora(setup)
            ]
            for amount, has_source in (("much text", True), ("little text", False))
        }
    )


def _fitted(sets: dict[str, list[Examples]]) -> dict[str, Weights]:
    weights = {name: fitted(parts, _INVERSE_PENALTY) for name, parts in sets.items()}
    return {
        name: own | {"bias": own["bias"] + _BIAS_SHIFTS.get(name, _BIAS_SHIFT)}
        for name, own in weights.items()
    }


def _examples(setup: Setup, corpus: Corpus, spec: Any, has_source: bool) -> Examples:
    """The spans as `Pool.rescore` hands them to the regression, where their type is scored."""
    model = learn(setup, corpus, spec, has_source)
    batch, pool = batch_of(corpus, model), model.part(Pool)
    earlier = predict(model.before(Pool), batch, as_tagger(spec))
    spans = pool.voted(earlier.evidence, earlier.spans)
    spans = spans[spans.is_of(pool.plausibility.types)]
    features = pool.plausibility.features(earlier.evidence, spans, pool.uses_of(batch, spans))

    entities = [(n, corpus.as_scored(corpus.items[n], s)) for n, s in located(corpus, batch, spans)]
    types, rows = {span.type for _, span in corpus.gold_entities}, set(development_rows(corpus))
    is_used = [row in rows and span is not None and span.type in types for row, span in entities]
    is_right = [entity in corpus.gold_entities for entity in entities]
    return Examples.chosen(features, is_right, is_used, _ENTITIES / len(corpus.gold_entities))


if __name__ == "__main__":
    main("plausibility", fit)
