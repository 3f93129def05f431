"""What a model says of its own answers, as counts for each sentence, from which F1 is estimated."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import takewhile

import numpy as np

from dat_spark._util.arrays import Bools, Floats, covered
from dat_spark.adaptation.chain import Chain, Prediction
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import Part, Scorer
from dat_spark.adaptation.routing import predictions
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import OUTSIDE, USUAL_NAMES, usual_type
from dat_spark.corpus.text.languages import guesses
from dat_spark.frozen.adapter import Adapter

# What a frozen model's scores give by themselves, once they are averaged over the views.
_UNWEIGHED = Decoder(0.4)
# A word is rare below this share of all words in its language.
_RARE = 3e-7

COUNTS = (
    # The model's entities, those with a confidence, and the sum of all spans' scores.
    *("entities", "rated", "all_scores"),
    # The same before labels had a say, and the sum of those entities' scores. Labels calibrate the
    # scores for text like their own, and so hide the doubts about any other.
    *("plain", "plain_scores", "plain_all_scores"),
    # The entities before any scorer ran, and those of the plain ones that they bear out.
    *("unweighed", "borne_out"),
    # The frozen model's own entities, and the model's scores of them.
    *("alone", "alone_scores"),
    # The reference's entities, and those that it shares with each side.
    *("reference", "shared", "alone_shared"),
    # The words of the entities, those of them with a capital, and rare words that are in none.
    *("name_words", "capitals", "rare_words"),
    *("gold", "right", "alone_right"),
)


def counts_of(
    found: Prediction,
    alone: Spans,
    reference: Spans,
    types: Collection[str],
    language: str | None,
) -> Floats:
    """A row of `COUNTS` for each sentence. Only these `types` count, by their usual names.

    `alone` are the entities of the frozen model with no adaptation.
    """
    batch, renames, evidence = found.batch, found.chain.renames, found.evidence

    def counted(spans: Spans, names: Mapping[str, str] = {}) -> Spans:
        kinds = {kind: usual_type(names.get(kind, kind)) for kind in set(spans.types.tolist())}
        return spans.renamed(
            {k: usual if usual in types else OUTSIDE for k, usual in kinds.items()}
        )

    def sums(of: Spans, values: Floats | Bools | None = None) -> Floats:
        return np.bincount(batch.rows_of(of), values, len(batch)).astype(float)

    entities, spans = counted(found.entities), counted(found.spans)
    alone, reference = counted(alone, renames), counted(reference)
    steps = found.steps["views"], _before_labels(found)
    unweighed, plain = (counted(best_of(_UNWEIGHED.passing(s), batch), renames) for s in steps)
    plain_spans = counted(steps[1], renames)
    # The frozen model may have no scores: of the user's types, of a student's rows, or at all.
    if not (
        USUAL_NAMES.issuperset(types) and evidence.draft is None and evidence.has_probabilities
    ):
        unweighed, plain, plain_spans = entities, entities, spans
    gold = counted(batch.marked()) if "labels" in batch.rows.column_names else NO_SPANS

    words, ids = batch.tokens.words.to_pylist(), batch.tokens.ids
    is_marked, is_name = (
        covered(*batch.token_ranges(each), len(ids)) for each in (found.entities, entities)
    )
    is_title = np.array([word.istitle() for word in words], bool)[ids]
    is_rare = _are_rare(words, language or guesses(batch.text)[0].language)[ids]
    is_rated = np.array([each is not None for each in found.confidences], bool)
    columns = [
        *(sums(entities), sums(found.entities, is_rated), sums(spans, spans.scores)),
        *(sums(plain), sums(plain, plain_spans.scores_of(plain))),
        sums(plain_spans, plain_spans.scores),
        *(sums(unweighed), sums(plain, unweighed.holds(plain))),
        *(sums(alone), sums(alone, spans.scores_of(alone))),
        *(sums(reference), *(sums(side, reference.holds(side)) for side in (entities, alone))),
        *map(batch.tokens.sums, (is_name, is_name & is_title, is_rare & ~is_marked)),
        *(sums(gold), *(sums(side, gold.holds(side)) for side in (entities, alone))),
    ]
    return np.column_stack(columns)


def without_scorers(model: Model) -> Chain:
    """With this, a reference reads the same repaired text, and nothing weighs its answers."""

    def kept(part: Part) -> Part | None:
        return None if isinstance(part, Scorer) else part

    def plain(own: Model) -> Model:
        return replace(own, frozen=(), members=(), voting=None, decoder=_UNWEIGHED)

    return model.changed(kept).in_each_language(plain)


def entities_of(chain: Chain, tagger: Adapter, batch: Batch) -> Spans:
    """In the characters of the whole batch, though each language's rows are read apart."""
    routed = predictions(chain, tagger, batch)
    return Spans.joined(each.placed_in(batch, each.prediction.entities) for each in routed)


def _before_labels(found: Prediction) -> Spans:
    calibrated = {part.name for part in found.chain.scorers if part.is_calibrated}
    return found.steps[[*takewhile(lambda name: name not in calibrated, found.steps)][-1]]


def _are_rare(words: list[str], language: str) -> Bools:
    """In a language that has no list of words, none is."""
    from wordfreq import available_languages, get_frequency_dict

    if language not in available_languages():
        return np.zeros(len(words), bool)
    known = get_frequency_dict(language)
    return np.array([w.isalpha() and known.get(w.casefold(), 0) < _RARE for w in words], bool)
