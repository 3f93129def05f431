"""What is settled about a model and its frozen model once, before a job's work starts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

from dat_spark.adaptation.decoding import ALL_TYPES, require_known
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.routing import in_language, languages_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.text.labels import types_of, unnamed
from dat_spark.corpus.text.languages import guesses
from dat_spark.errors import ConfigError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from
from dat_spark.frozen.description import matching_members, source_of_vectors
from dat_spark.frozen.encoders import with_encoders
from dat_spark.frozen.multilingual import Multilingual
from dat_spark.frozen.specs import remembered

_SAMPLE_SENTENCES, _MIXED_SAMPLE_SENTENCES = 200, 2_000
# Text is in one language if this share of its sentences is.
_MAIN_SHARE = 0.85
# Only documents of this length, identified with this probability, count towards the warning.
_SHORTEST, _SURE = 80, 0.7
_OTHER_SHARE, _FEWEST_OTHERS = 0.15, 3


def optional_tagger(model: Model | None, given: Any) -> Adapter | None:
    """The frozen model that is given, or else the one that the model remembers and may open."""
    if given is not None or model is None:
        return None if given is None else with_encoders(given)
    if not model.by_language:
        return remembered(model.frozen)
    each = {
        code: found for code, own in model.by_language.items() if (found := remembered(own.frozen))
    }
    return Multilingual.of(each) if len(each) == len(model.by_language) else None


def tagger_of(model: Model | None, given: Any) -> Adapter:
    """`optional_tagger`, for a job that needs one."""
    if (tagger := optional_tagger(model, given)) is None:
        reason = "; a model remembers only one that learn was given by name, and never a function"
        raise ConfigError(f"name the frozen model with --tagger{reason * (model is not None)}")
    return tagger


def prepared(
    tagger: Adapter, models: Sequence[Model], rows: Dataset | None = None
) -> tuple[Adapter, list[Model]]:
    """The adapter to run, and the models without what they learned from another frozen model."""
    if tagger.by_language:
        taggers, own = {}, {}
        head = rows and LocalDataset.of(rows.head(_MIXED_SAMPLE_SENTENCES))
        for code, each in tagger.by_language.items():
            sample = head and in_language(head, code, tagger.by_language)
            given = [replace(model.for_language(code), by_language={}) for model in models]
            taggers[code], own[code] = _for_one(each, given, sample)
        tagger = Multilingual.of(taggers)
        fitting = [
            replace(m, by_language={c: own[c][n] for c in own}) for n, m in enumerate(models)
        ]
    else:
        tagger, fitting = _for_one(
            tagger, [_in_its_language(m, tagger, rows) for m in models], rows
        )
    for model in (model for model in fitting if model.thresholds):
        if tagger.output == "tags":
            raise ConfigError("--threshold is for entities, and this tagger gives plain tags")
        require_known(
            model.thresholds.keys() - {ALL_TYPES}, model.types_with(tagger), "--threshold"
        )
    pairs = zip(fitting, models, strict=True)
    return tagger, [new if new is old else new.standing_for(old) for new, old in pairs]


def _in_its_language(model: Model, tagger: Adapter, rows: Dataset | None) -> Model:
    """Of a model for several languages, the one that was learned with this frozen model."""
    if not (models := model.by_language):
        return model
    codes = [code for code, own in models.items() if _difference(own, tagger) is None]
    if not codes:
        raise ConfigError(
            f"the model is for {', '.join(models)}; give the frozen model of each, or of one"
        )
    if len(codes) == 1:
        return models[codes[0]]
    # One frozen model serves several languages, so the text must show which is meant.
    if rows is not None and len(head := rows.head(_SAMPLE_SENTENCES)):
        found = [code for code in languages_of(Batch(head), codes) if code in codes]
        if found and found.count(best := max(codes, key=found.count)) >= _MAIN_SHARE * len(found):
            return models[best]
    raise ConfigError(
        f"the model was learned with this frozen model for each of {', '.join(codes)}; give text "
        f"in one of them, or name each language, as in --tagger {codes[0]}=SPEC"
    )


def _for_one(
    tagger: Adapter, models: Sequence[Model], rows: Dataset | None
) -> tuple[Adapter, list[Model]]:
    @cache
    def sample() -> list[list[str]]:
        return [] if rows is None else Batch(rows.head(_SAMPLE_SENTENCES)).sentences

    if models:
        tagger = tagger.without(set.intersection(*({*model.left_out} for model in models)))
    warn_if_unnamed(tagger.labels or ())
    encoders = tagger.encoders or _remembered_encoders(models)
    tagger = (tagger if rows is None else tagger.checked_on(sample)).beside(encoders)
    if any(len(model.patterns) for model in models) and tagger.output == "tags":
        raise ConfigError("the model's patterns mark names, and this tagger gives plain tags")
    fitting = [_for_tagger(model, tagger, sample) for model in models]
    for wanted in filter(None, (model.wanted_vectors for model in fitting)):
        source_of_vectors(wanted.source, tagger)
    return tagger, fitting


def _remembered_encoders(models: Sequence[Model]) -> list[Adapter]:
    encoders = {model.encoder.identity: model.encoder for model in models if model.encoder}
    return list(filter(None, (remembered([described]) for described in encoders.values())))


def _for_tagger(model: Model, tagger: Adapter, sample: Callable[[], list[list[str]]]) -> Model:
    if (difference := _difference(model, tagger, sample)) is None:
        return model
    try:
        kept = model.changed(lambda part: part.for_another_tagger())
    except ConfigError as error:
        raise ConfigError(f"{difference}, so {error}") from None
    # One frozen model of a mix still has all that was learned from it alone.
    own = next((member for member in model.members if _difference(member, tagger) is None), None)
    if kept.members:
        member = own or kept.members[0]
        kept = replace(kept.with_parts(*member.scorers), decoder=member.decoder)
    remedy = "what it learned from that one is left out; learn it again with this one"
    warn(f"{difference}, so {remedy}")
    return replace(kept, frozen=own.frozen if own else (), members=(), voting=None, left_out=())


def _difference(
    model: Model, tagger: Adapter, sample: Callable[[], list[list[str]]] = list
) -> str | None:
    """In plain words, or None if the model's frozen models may be among the tagger's members."""
    if (names := matching_members(model.frozen, tagger)) is None:
        others = "another frozen model" if len(model.frozen) == 1 else "other frozen models"
        return f"the model was learned with {others} than {' + '.join(tagger.members)}"
    for own, member in zip(model.frozen, map(tagger.members.__getitem__, names), strict=True):
        labels = member.labels
        if labels is None and own.identity is None:
            # With neither an identity nor stated labels to go by, its answers must show its types.
            labels = list(chain.from_iterable(labels_from(member, sample())))
        known, theirs = types_of(own.labels or ()), types_of(labels or ())
        if known and theirs and {*known}.isdisjoint(theirs):
            return (
                f"the model was learned with a frozen model that gives {', '.join(known)}, and "
                f"this one gives {', '.join(theirs)}"
            )
    return None


def warn_if_unnamed(labels: Iterable[str]) -> None:
    if numbers := unnamed(labels):
        warn(
            f"the tagger's labels are numbers with no known meaning, such as {numbers[0]}, so they "
            "give no entities; name them in order after its SPEC, as in NAME#O,B-PER,I-PER"
        )


def warn_of_other_languages(rows: Dataset, tagger: Adapter) -> None:
    """A frozen model that does not state its language is taken to have the text's commonest."""
    if tagger.by_language or "text" not in rows.schema.names:
        return
    texts = Batch(rows.head(_MIXED_SAMPLE_SENTENCES)).texts
    found = (guesses(text)[0] for text in texts if len(text) >= _SHORTEST)
    counts = Counter(guess.language for guess in found if guess.probability >= _SURE)
    own = tagger.language or max(counts, key=counts.__getitem__, default=None)
    others = Counter({language: n for language, n in counts.items() if language != own})
    if others.total() >= max(_OTHER_SHARE * counts.total(), _FEWEST_OTHERS):
        names = [language for language, _ in others.most_common(3)]
        warn(
            f"{others.total() / counts.total():.0%} of the first documents are not in {own}, but "
            f"in {', '.join(names)}; leave them out with --language {own}, or give a tagger for "
            f"each language, as in --tagger {names[0]}=SPEC"
        )
