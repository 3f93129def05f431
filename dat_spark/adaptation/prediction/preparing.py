"""What is settled about a frozen model once, before a job's work starts."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from dat_spark.adaptation.frozen_model import difference_from
from dat_spark.adaptation.languages import holding
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.routing import in_language, languages_of
from dat_spark.adaptation.prediction.thresholds import require_known
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import types_of, unnamed
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from
from dat_spark.frozen.multilingual import Multilingual

_SAMPLE_SENTENCES, _MIXED_SAMPLE_SENTENCES = 200, 2_000
# Text is in one language if this share of its sentences is.
_MAIN_SHARE = 0.85


def prepared(
    tagger: Adapter, models: Sequence[Model], rows: Dataset | None = None
) -> tuple[Adapter, list[Model]]:
    """The adapter to run, and the models without what they learned from another frozen model."""
    if tagger.by_language:
        tagger, fitting = _for_languages(tagger, models, rows)
    else:
        tagger, fitting = _for_one(tagger, [_part_for(m, tagger, rows) for m in models], rows)
    for model in fitting:
        if model.thresholds is not None:
            if tagger.output == "tags":
                raise ConfigError("--threshold is for entities, and this tagger gives plain tags")
            require_known(model.thresholds.types, model.types_with(tagger), "--threshold")
    return tagger, fitting


def _for_languages(
    tagger: Adapter, models: Sequence[Model], rows: Dataset | None
) -> tuple[Adapter, list[Model]]:
    taggers, parts = {}, {}
    head = None if rows is None else LocalDataset.of(rows.head(_MIXED_SAMPLE_SENTENCES))
    for language, own in tagger.by_language.items():
        sample = head and in_language(head, language, tagger.by_language)
        given = [model.for_language(language) for model in models]
        taggers[language], parts[language] = _for_one(own, given, sample)
    fitting = [
        replace(holding(model, {code: own[n] for code, own in parts.items()}), id=model.id)
        for n, model in enumerate(models)
    ]
    return Multilingual.of(taggers), fitting


def _part_for(model: Model, tagger: Adapter, rows: Dataset | None) -> Model:
    """Of a model for several languages, the part that was learned with this frozen model."""
    if not (parts := model.by_language):
        return model
    codes = [c for c in parts if difference_from(parts[c].tables["frozen_model"], tagger) is None]
    if not codes:
        languages = ", ".join(parts)
        raise ConfigError(f"the model is for {languages}; give the frozen model of each, or of one")
    if len(codes) == 1:
        return parts[codes[0]]
    # One frozen model serves several languages, so the text must show which is meant.
    if rows is not None and len(head := rows.head(_SAMPLE_SENTENCES)):
        found = [code for code in languages_of(Documents(head), codes).to_pylist() if code in codes]
        if found and found.count(best := max(codes, key=found.count)) >= _MAIN_SHARE * len(found):
            return parts[best]
    raise ConfigError(
        f"the model was learned with this frozen model for each of {', '.join(codes)}; give text "
        f"in one of them, or name each language, as in --tagger {codes[0]}=SPEC"
    )


def _for_one(
    tagger: Adapter, models: Sequence[Model], rows: Dataset | None
) -> tuple[Adapter, list[Model]]:
    @cache
    def sample() -> list[list[str]]:
        return [] if rows is None else Documents(rows.head(_SAMPLE_SENTENCES)).tokens

    @cache
    def types() -> list[str] | None:
        """A tagger that does not state its labels is judged by those that it gives."""
        if tagger.labels is not None:
            return types_of(tagger.labels)
        given = types_of(chain.from_iterable(labels_from(tagger, sample())))
        return given if given or len(sample()) == _SAMPLE_SENTENCES else None

    if models:
        tagger = tagger.without(set.intersection(*(model.left_out_taggers for model in models)))
    warn_if_unnamed(tagger.labels or ())
    tagger = tagger if rows is None else tagger.checked_on(sample)
    if any("patterns" in model.tables for model in models) and tagger.output == "tags":
        raise ConfigError("the model's patterns mark names, and this tagger gives plain tags")
    return tagger, [model.for_tagger(tagger, types) for model in models]


def warn_if_unnamed(labels: Iterable[str]) -> None:
    if numbers := unnamed(labels):
        message = (
            f"the tagger's labels are numbers with no known meaning, such as {numbers[0]}, so they "
            "give no entities; name them in order after its SPEC, as in NAME#O,B-PER,I-PER"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)
