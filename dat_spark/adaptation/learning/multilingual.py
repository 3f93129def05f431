"""Learn a model for each language of the target, and notice where one would be needed."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from dat_spark._util.progress import report
from dat_spark.adaptation.languages import holding
from dat_spark.adaptation.learning.models import learn_model
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.routing import in_language
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.languages import guesses
from dat_spark.errors import ConfigError, DatSparkWarning, InputError
from dat_spark.frozen.adapter import Adapter

_SAMPLE_SENTENCES = 2_000
# Only documents of this length, identified with this probability, count towards the warning.
_SHORTEST, _SURE = 80, 0.7
_OTHER_SHARE, _FEWEST_OTHERS = 0.15, 3


def learn_languages(
    inputs: LearningInputs,
    gold: Dataset | None,
    style: Style | None,
    learn_one: Callable[[LearningInputs, Dataset | None], Model],
) -> Model:
    """Each language gets its own part of the target, the sources, the labels and the gold."""
    assert inputs.tagger is not None
    taggers, parts = inputs.tagger.by_language, {}
    if inputs.target is None:
        raise ConfigError(
            "a tagger for each language needs the --target, which shows the languages"
        )

    def part_of(rows: Dataset | None, language: str) -> Dataset | None:
        if rows is None:
            return None
        own = in_language(rows, language, taggers)
        return own if len(own.head(1)) else None

    shared = {name: table for name, table in inputs.stated.items() if name != "labels"}
    labelled = LocalDataset.of(inputs.stated["labels"]) if "labels" in inputs.stated else None
    for language, tagger in taggers.items():
        if (target := part_of(inputs.target, language)) is None:
            message = f"the target has no document in {language}, so its tagger runs unadapted"
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            continue
        report(f"Learning from the documents in {language}")
        sources = [rows for source in inputs.sources if (rows := part_of(source, language))]
        stated = dict(shared)
        if labels := part_of(labelled, language):
            stated["labels"] = labels.collect()
        own = replace(inputs, sources=sources, target=target, tagger=tagger, stated=stated)
        checkpoint = inputs.checkpoint and inputs.checkpoint / language
        try:
            parts[language] = learn_one(
                replace(own, checkpoint=checkpoint), part_of(gold, language)
            )
        except InputError as error:
            raise InputError(f"in {language}, {error}") from error
    used = sum(len(part.tables.get("labels", ())) for part in parts.values())
    if unused := len(inputs.stated.get("labels", ())) - used:
        message = (
            f"{unused:,} labelled sentences are not in {' or '.join(parts)}, and teach nothing"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    nothing = Settings.of(method="none", min_documents=inputs.settings.min_documents)
    whole = learn_model(
        replace(inputs, sources=[], settings=nothing, tagger=None, stated=shared), style
    )
    return holding(whole.with_tables(labels=inputs.stated.get("labels")), parts)


def warn_of_other_languages(rows: Dataset, tagger: Adapter) -> None:
    """A frozen model that does not state its language is taken to have the text's commonest."""
    if tagger.by_language or "text" not in rows.schema.names:
        return
    documents = Documents(rows.head(_SAMPLE_SENTENCES))
    bounds = pairwise(documents.bounds.tolist())
    found = (guesses(documents.text[a:b])[0] for a, b in bounds if b - a >= _SHORTEST)
    counts = Counter(guess.language for guess in found if guess.probability >= _SURE)
    own = tagger.language or max(counts, key=counts.__getitem__, default=None)
    others = Counter({language: n for language, n in counts.items() if language != own})
    if others.total() >= max(_OTHER_SHARE * counts.total(), _FEWEST_OTHERS):
        names = [language for language, _ in others.most_common(3)]
        message = (
            f"{others.total() / counts.total():.0%} of the first documents are not in {own}, but "
            f"in {', '.join(names)}; leave them out with --language {own}, or give a tagger for "
            f"each language, as in --tagger {names[0]}=SPEC"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)
