"""A stream's student: when it is taught again, and on which of the stream's rows."""

from collections.abc import Iterator
from dataclasses import replace

from dat_spark._util.progress import report
from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.parts.student.relearning import audited, retaught
from dat_spark.adaptation.parts.student.trials import student_of
from dat_spark.adaptation.preparing import prepared
from dat_spark.frozen.adapter import Adapter
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.tables import Tables

# It is taught again once the stream has grown by this share, within these numbers of sentences.
_GROWTH, _FEWEST_NEW, _MOST_NEW = 0.1, 500, 1_000_000
# A round learns from the batches of so many rounds, so that it never reads the whole table.
_REMEMBERED_ROUNDS = 8


def has_budget(model: Model) -> bool:
    return any(map(student_of, (model, *model.by_language.values())))


def keeps_learning(model: Model) -> bool:
    students = filter(None, map(student_of, (model, *model.by_language.values())))
    return any(student.agreement is not None for student in students)


def students_in(
    model: Model, tagger: Adapter, tagged: SparkDataset
) -> Iterator[tuple[str, Model, Student, Adapter, SparkDataset]]:
    """Each student with its language, its model, its frozen model, and the rows that it tagged."""
    frame = tagged.frame
    if "untagged" in frame.columns:
        frame = frame.where(frame["untagged"].isNull())
    for language, own in (model.by_language or {"": model}).items():
        rows, frozen = frame, tagger
        if language and tagger.by_language:
            if language not in tagger.by_language:
                continue
            # Tagging has routed the rows already, and left each one's route in `language`.
            rows, frozen = frame.where(frame["language"] == language), tagger.by_language[language]
        if student_of(own):
            frozen, (fitting,) = prepared(frozen, [own])
            # A model that was learned with another frozen model has now lost its student.
            if student := student_of(fitting):
                yield language, fitting, student, frozen, SparkDataset.of(rows)


def taught_on(model: Model, tagger: Adapter, tables: Tables, threshold: Threshold) -> Model:
    """The model for the next batch, which is the same one unless a round of teaching is due.

    Its facts hold the first batch of each recent round, and the sentences before the last round.
    """
    following = tables.ledger.last_batch + 1
    if (rounds := model.facts.get("stream_rounds")) is None:
        return _audited(model, [following], 0)
    new, seen = tables.new_rows_of(range(rounds[-1], following)), model.facts["stream_sentences"]
    count = new.frame.count() if new else 0
    if count < min(max(_GROWTH * seen, _FEWEST_NEW), _MOST_NEW):
        return model
    recent = tables.new_rows_of(range(rounds[0], following))
    assert recent is not None
    for language, own, student, frozen, rows in students_in(
        model.with_threshold(threshold), tagger, recent
    ):
        if better := retaught(own, student, rows, frozen, model.settings.min_documents):
            report(f"For its agreement, the student now needs a budget of {better.share:g}")
            changed = model.for_language(language).with_parts(better)
            by_language = {**model.by_language, language: changed}
            model = replace(model, by_language=by_language) if language else changed
    return _audited(model, [*rounds, following][-_REMEMBERED_ROUNDS:], seen + count)


def _audited(model: Model, rounds: list[int], sentences: int) -> Model:
    def of_one(own: Model) -> Model:
        student = student_of(own)
        return own.with_parts(audited(student, sentences)) if student else own

    return model.in_each_language(of_one).with_facts(
        stream_rounds=rounds, stream_sentences=sentences
    )
