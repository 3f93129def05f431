"""Choose among models, with gold labels or without.

With no gold labels of the target, a model gets the mean of two scores from 0 to 100.
Reverse validation: a CRF is trained on the target's own words, with the labels that a translation
earned them, and is scored on the source. The better those labels, the more of the task it learns.
Consistency: how often a word gets the same label wherever it occurs. This still tells models apart
where the two domains' names look nothing alike, and the CRF learns nothing of use.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from time import process_time
from timeit import repeat
from typing import Any, Literal, Self

import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.learning import learn_model
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.settings import METHODS, Settings
from dat_spark.adaptation.storage import taken_apart
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import WORDS, words_array
from dat_spark.corpus.text.labels import is_outside
from dat_spark.errors import ConfigError, InputError
from dat_spark.evaluation.predictions import BASELINE, ByToken, Predictions
from dat_spark.evaluation.scores import Gain, LabelMap, Labels, Scorer, f1_of, paired_bootstrap
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from
from dat_spark.frozen.crf import Crf

Basis = Literal["f1", "accuracy", "label-free"]

# Enough that a p-value can stay small when it is multiplied by the number of models.
_BOOTSTRAP_SAMPLES = 5_000
_TIMED_SENTENCES = 2_000

# For `checked`, and two-sided. A small sample proves little, so a gain that is four times as likely
# as a loss will do.
_CHECK_LEVEL = 0.4

# Of the target and of each source. A CRF is trained for each model.
_SAMPLE_SENTENCES = 2_000

_SCORES = pa.schema([("score", pa.float64())])


@dataclass(frozen=True)
class Standing:
    """`gain` is over no adaptation, and `gap` is to the leader. Both need gold labels."""

    name: str
    score: float
    gain: Gain | None
    gap: Gain | None
    rewritten_share: float
    model_id: str | None = None
    tokens_per_second: float | None = None
    megabytes: float | None = None
    # With several frozen models, what each contributes and costs.
    taggers: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Ranking:
    """`standings` are best first. On a tie, no adaptation and then the earlier model lead."""

    basis: Basis
    standings: list[Standing]
    predictions: Predictions

    @classmethod
    def of(
        cls,
        models: Mapping[str, Model],
        rows: Dataset,
        tagger: Adapter,
        sources: Sequence[Dataset] = (),
        seed: int = 0,
        label_map: LabelMap | None = None,
    ) -> Self:
        """By the gold labels of `rows`, or if they have none by evidence that needs sources."""
        basis: Basis = "label-free"
        if "labels" in rows.schema.names:
            predictions = Predictions.of(models, rows, tagger, label_map or LabelMap())
            scores = {n: float(f1_of(own.sum(axis=0))) for n, own in predictions.statistics.items()}
            basis = "f1" if predictions.scorer and predictions.scorer.has_spans else "accuracy"
        elif sources:
            sample = rows.distribute(rows.sample(_SAMPLE_SENTENCES))
            predictions = Predictions.of(models, sample, tagger, None)
            scores = _label_free_scores(predictions, sources, tagger)
        else:
            raise ConfigError("the corpus has no labels, and ranking without them needs the source")

        order, statistics = sorted(scores, key=lambda name: -scores[name]), predictions.statistics
        standings = []
        for name in order:
            gain, gap = (_gain(statistics, name, other, seed) for other in (BASELINE, order[0]))
            costs = _costs(models[name], predictions.tokens) if name in models else {}
            share = predictions.rewritten_share(name)
            standings.append(Standing(name, scores[name], gain, gap, share, **costs))
        return cls(basis, standings, predictions)

    def __getitem__(self, name: str) -> Standing:
        return {standing.name: standing for standing in self.standings}[name]

    @property
    def leader(self) -> Standing:
        return self.standings[0]

    def why_not_promote(self, incumbent: str | None = None, level: float = 0.05) -> str | None:
        """None if the leader is significantly better than both no adaptation and the incumbent."""
        leader = self.leader.name
        if self.basis == "label-free":
            return "without gold labels, no model can be shown to be better"
        if leader in (BASELINE, incumbent):
            return f"no model beats {leader}"
        for rival in filter(None, [incumbent, BASELINE]):
            gap = self[rival].gap
            assert gap is not None
            if gap.p_value >= level:
                return f"{leader} is not significantly better than {rival} (p = {gap.p_value:.2g})"
        return None


def _gain(statistics: Mapping[str, Ints], name: str, other: str, seed: int) -> Gain | None:
    if name == other or not statistics:
        return None
    gain = paired_bootstrap(statistics[other], statistics[name], _BOOTSTRAP_SAMPLES, seed)
    # Bonferroni's correction: the best of many models is likelier than one to lead by chance.
    return replace(gain, p_value=min(1.0, gain.p_value * (len(statistics) - 1)))


def _costs(model: Model, sentences: ByToken) -> dict[str, Any]:
    """On one core of this machine. The first of the timed runs may have to compile."""
    batch = words_array(sentences[:_TIMED_SENTENCES])
    seconds = min(repeat(lambda: model.translate(batch), timer=process_time, number=1, repeat=3))
    return {
        "model_id": model.id,
        "tokens_per_second": len(batch.values) / seconds,
        "megabytes": sum(table.nbytes for table in taken_apart(model)[1].values()) / 1e6,
        "taggers": model.facts.get("taggers"),
    }


def checked(
    lessons: Lessons, model: Model, gold: Dataset, tagger: Adapter, label_map: LabelMap
) -> Model:
    """Of `model` and its more careful variants, the one whose gain has the highest lower bound.

    This is `learn --check`. If none is likely to gain, a model that rewrites nothing.
    """
    if "labels" not in gold.schema.names:
        raise InputError("the corpus of --check has no labels; name them with --label-column")
    given, models = model.settings.model_dump(), {"the given settings": model}
    lessons = replace(lessons, language_model=model.language_model, checkpoint=None)
    for change in METHODS[model.settings.method].safer_settings:
        if lessons.settings.model_fields_set.isdisjoint(change):
            name = ", ".join(f"{setting}={value}" for setting, value in change.items())
            report(f"Learning with {name}, to check it too")
            with quietly():
                variant = replace(lessons, settings=Settings.of(**given | dict(change)))
                models[name] = learn_model(variant)
    statistics = Predictions.of(models, gold, tagger, label_map).statistics
    before = statistics[BASELINE]
    gains = {name: paired_bootstrap(before, statistics[name]) for name in models}
    helpful = [n for n, gain in gains.items() if gain.value > 0 and gain.p_value < _CHECK_LEVEL]
    best = max(helpful or gains, key=lambda name: gains[name].low)
    gain = gains[best]
    outcome = f"{gain} on {len(before):,} sentences"
    if helpful:
        chosen, verdict = models[best], f"with {best} the gain is {outcome}"
    else:
        nothing = Settings.of(method="none", min_documents=model.settings.min_documents)
        chosen = learn_model(replace(lessons, settings=nothing))
        verdict = (
            f"nothing is likely to help, so the text stays unchanged; the safest gave {outcome}"
        )
    facts = {name: fact for name, fact in chosen.facts.items() if name != "unverified"}
    return replace(chosen, facts=facts | {"check": verdict})


def _label_free_scores(
    predictions: Predictions, sources: Sequence[Dataset], tagger: Adapter
) -> dict[str, float]:
    """A source with no labels of its own gets the frozen model's."""
    test = pa.concat_tables(_labelled(each.sample(_SAMPLE_SENTENCES), tagger) for each in sources)
    words = pa.array(predictions.tokens, WORDS)
    training_sets = [
        pa.table({"tokens": words, "labels": pa.array(labels, WORDS)})
        for labels in predictions.labels.values()
    ]
    count = len(training_sets)
    tasks = sources[0].distribute(pa.table({"training_set": range(count)}), count)
    step = partial(_reverse_validation, tasks.share((training_sets, test)))
    reverse = tasks.map(step, _SCORES).collect()["score"].to_pylist()
    return {
        name: (score + consistency(predictions.tokens, labels)) / 2
        for (name, labels), score in zip(predictions.labels.items(), reverse, strict=True)
    }


def _labelled(sample: pa.Table, tagger: Adapter) -> pa.Table:
    if "labels" in sample.column_names and not sample["labels"].null_count:
        return sample.select(["tokens", "labels"])
    labels = labels_from(tagger, Batch(sample).sentences)
    return pa.table({"tokens": sample["tokens"], "labels": pa.array(labels, WORDS)})


def _reverse_validation(
    shared: Shared[tuple[list[pa.Table], pa.Table]], batch: pa.Table
) -> pa.Table:
    training_sets, test = shared()
    scorer, sentences = Scorer(test["labels"].to_pylist()), test["tokens"].to_pylist()
    # Not the quick training, whose noise is larger than what most models differ by.
    taggers = (Crf.train(training_sets[number]) for number in batch["training_set"].to_pylist())
    return pa.table({"score": [scorer.score(tagger(sentences)) for tagger in taggers]})


def consistency(tokens: Labels, labels: Labels) -> float:
    """The chance that a token's label, other than O, is also that of another token of its word."""
    words = Counter(chain.from_iterable(tokens))
    pairs = Counter(zip(chain.from_iterable(tokens), chain.from_iterable(labels), strict=True))
    agreeing, labelled = 0.0, 0
    for (word, label), count in pairs.items():
        if not is_outside(label) and words[word] > 1:
            agreeing += count * (count - 1) / (words[word] - 1)
            labelled += count
    return 100 * agreeing / max(labelled, 1)
