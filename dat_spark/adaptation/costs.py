"""What `learn` will ask of a frozen model that is paid for, and how it keeps within a cap."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from dat_spark._util.progress import duration, report
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.parts.student.learning import taught_sentences
from dat_spark.adaptation.sampling import CHUNK_SENTENCES, sample_of
from dat_spark.corpus.batch import Batch
from dat_spark.errors import ConfigError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.meter import Account

_SAMPLE_SENTENCES, _FEWEST_SENTENCES = 2_000, 50
# A sentence is read in at most two of its views.
_VIEWS = 2
# What the parts have read besides the pool: to try capitals or compare a mix, to show the effect of
# the model, and to try the frozen model on the source.
_TRIAL_SENTENCES, _EFFECT_SENTENCES, _SOURCE_SENTENCES = 3_000, 200, 300
# While its cost is over the cap, the target shrinks to this share.
_STEP = 0.95


@dataclass(frozen=True)
class _Costs:
    """An estimate of the most that learning takes, from the averages for a sentence."""

    lessons: Lessons
    taggers: list[Adapter]
    characters: float
    # A frozen model with its own tokeniser reads the sentences of a document as one text.
    documents: float

    def of(self, tagger: Adapter, sentences: float) -> Counter[str]:
        lessons = self.lessons
        together = min(sentences, lessons.settings.pooled_sentences)
        together += (taught := taught_sentences(lessons, sentences))[0]
        together += min(sentences, _TRIAL_SENTENCES) * (len(self.taggers) > 1)
        apart = (1 + _VIEWS) * min(sentences, _EFFECT_SENTENCES) + _VIEWS * len(
            lessons.labels or ()
        )
        apart += _SOURCE_SENTENCES if lessons.sources else min(sentences, _TRIAL_SENTENCES)
        apart += _VIEWS * taught[1]
        texts = _VIEWS * together * (self.documents if tagger.reads_text else 1) + apart
        characters = (_VIEWS * together + apart) * self.characters
        # The last call for each chunk of sentences is seldom full.
        calls = tagger.calls_for(texts, characters) + math.ceil(
            (together + apart) / CHUNK_SENTENCES
        )
        return Counter(calls=math.ceil(calls), characters=math.ceil(characters))

    def total(self, sentences: float) -> Counter[str]:
        return sum((self.of(tagger, sentences) for tagger in self.taggers), Counter())


def within_caps(lessons: Lessons, account: Account) -> Lessons:
    """Say what learning may cost. If that is over a cap, it gets only a sample of the target."""
    if lessons.tagger is None or (target := lessons.target) is None:
        return lessons
    each = lessons.tagger.by_language.values() or [lessons.tagger]
    if not (taggers := [m for own in each for m in own.members.values() if m.meter]):
        return lessons
    sample, share = sample_of(target, _SAMPLE_SENTENCES)
    if not len(batch := Batch(sample)):
        return lessons
    # The sample has runs of a long document's sentences, of which only the first opens it.
    is_raw = batch.is_raw.all() and "sentence_index" in sample.column_names
    documents = pc.mean(pc.equal(sample["sentence_index"], 0)).as_py() if is_raw else 1
    costs = _Costs(lessons, taggers, len(batch.text) / len(batch), documents)
    sentences = whole = len(sample) / share
    while over := [u for u, most in account.caps.items() if costs.total(sentences)[u] > most]:
        if sentences <= _FEWEST_SENTENCES:
            needed = costs.total(sentences)[over[0]]
            raise ConfigError(f"learning may need {needed:,} {over[0]}; raise --max-{over[0]}")
        sentences *= _STEP
    if sentences < whole:
        warn(f"to keep within the cap, learn reads only {sentences / whole:.0%} of the target")
        lessons = replace(lessons, target=target.distribute(sample_of(target, int(sentences))[0]))
    for tagger in taggers:
        cost, rate = costs.of(tagger, sentences), tagger.meter and tagger.meter.pace.rate
        time = f", in {duration(cost['calls'] / rate)} at its rate" if rate else ""
        report(
            f"Learning will make up to about {cost['calls']:,} calls of {tagger.name}, with "
            f"{cost['characters']:,} characters{time}"
        )
    return lessons
