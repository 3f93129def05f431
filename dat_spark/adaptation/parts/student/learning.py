"""Teach a student the full system's answers, and fit its doubt to the budget or the agreement."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools
from dat_spark._util.progress import report
from dat_spark.adaptation.chain import AnyChain
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.parts.student.network import Schedule, WordVectors
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.parts.student.teaching import Examples, taught, untaught
from dat_spark.adaptation.parts.student.trials import (
    FEWEST_ENTITIES,
    REPORTED_BUDGETS,
    agreement_within,
    calibrated,
    tried,
)
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.adaptation.sampling import results, sample_of
from dat_spark.corpus.batch import Batch
from dat_spark.errors import ConfigError, InputError, warn

MOST_SENTENCES, _FEWEST_SENTENCES = 100_000, 50
# A smaller target is filled up to so many sentences from the source, with so many for each own one.
_FILLED_SENTENCES, _SOURCE_RATIO = 50_000, 10
# Every tenth of so many blocks is held out. Neighbours share names, so they go together.
_BLOCKS, _HELD_OUT = 50, 10
_SCHEDULE = Schedule(passes=8, rate=1.0)


def taught_sentences(lessons: Lessons, target_sentences: float) -> tuple[int, int]:
    """How many sentences of the target, and of the source, the full system answers for it."""
    if lessons.budget is None and lessons.agreement is None:
        return 0, 0
    own = int(min(target_sentences, MOST_SENTENCES))
    return own, max(min(_SOURCE_RATIO * own, _FILLED_SENTENCES - own), 0) * bool(lessons.sources)


def fit(chain: AnyChain, lessons: Lessons) -> AnyChain:
    """What the user has stated applies to the student's answers too, so it is not taught."""
    target, tagger = lessons.target, lessons.tagger
    if (lessons.budget is None and lessons.agreement is None) or target is None or tagger is None:
        return chain
    flag = "--budget" if lessons.agreement is None else "--agreement"
    if tagger.output == "tags":
        raise ConfigError(f"{flag} is for entities, and this tagger gives plain tags")
    if len(sample := sample_of(target, MOST_SENTENCES)[0]) < _FEWEST_SENTENCES:
        raise InputError(f"{flag} needs a target of at least {_FEWEST_SENTENCES} sentences")

    def answered(rows: pa.Table, name: str, is_held_out: Bools | bool = False) -> Examples:
        report(f"Teaching the student the answers on {len(rows):,} sentences of the {name}")
        (found,) = results([chain.before(Student)], target, rows, tagger)
        return Examples.of(Batch(rows), found.translation, found.spans, found.entities, is_held_out)

    is_held_out = np.arange(len(sample)) * _BLOCKS // len(sample) % _HELD_OUT == _HELD_OUT // 2
    examples = [answered(sample, "target", is_held_out)]
    if more := taught_sentences(lessons, len(sample))[1]:
        examples.append(answered(sample_of(lessons.source.select("tokens"), more)[0], "source"))
    student = replace(
        untaught(examples, WordVectors.of(tagger.word_vectors())),
        labelled=np.unique(sentence_keys(lessons.labels)).tolist() if lessons.labels else [],
        share=lessons.budget or 0,
        agreement=lessons.agreement,
    )
    student = taught(student, examples, lessons.settings.min_documents, _SCHEDULE)

    trials = tried(chain, student, target, sample.filter(is_held_out), tagger)
    if (entities := trials["full"].to_numpy().sum()) < FEWEST_ENTITIES:
        warn(f"the agreement rests on only {entities} entities; a student needs far more text")
    student = calibrated(student, trials)
    shares = sorted({*REPORTED_BUDGETS, student.share})
    curve = {f"{share:g}": agreement_within(trials, share)[0] for share in shares}
    return chain.with_parts(student).with_facts(
        budget=student.share,
        **({} if student.agreement is None else {"wanted_agreement": student.agreement}),
        agreement=curve[f"{student.share:g}"],
        agreement_by_budget=curve,
        agreement_of_each_budget="; ".join(f"{share}: {f1:.1f}" for share, f1 in curve.items()),
    )
