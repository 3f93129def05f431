"""The model that a stream applies to each batch."""

from collections.abc import Callable
from dataclasses import dataclass

from dat_spark._util.progress import report
from dat_spark.adaptation.annotating import annotated
from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.learning import pooled_over
from dat_spark.adaptation.lessons import in_style
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import optional_tagger, prepared, warn_of_other_languages
from dat_spark.adaptation.redaction.redacting import Redaction
from dat_spark.adaptation.redaction.rows import redacted
from dat_spark.corpus.options import Style
from dat_spark.errors import ModelError, SetupError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.ledger import Ledger
from dat_spark.spark.stream.tables import Tables
from dat_spark.tracking.registry import load
from dat_spark.workflows.stream.student import keeps_learning, taught_on


@dataclass(frozen=True)
class Tagging:
    """What a stream's frozen model is asked for: entities, or with a `redaction` documents."""

    threshold: Threshold = None
    prose_only: bool = False
    redaction: Callable[[Model, Adapter], Redaction] | None = None

    def __call__(self, sentences: SparkDataset, model: Model, tagger: Adapter) -> SparkDataset:
        if self.redaction is None:
            return annotated(
                sentences, model.with_threshold(self.threshold), tagger, self.prose_only
            )
        tagger, (model,) = prepared(tagger, [model], sentences)
        return redacted(sentences, model, tagger, self.redaction(model, tagger))

    def check(self, model: Model, tagger: Adapter) -> None:
        """A mistake in the flags would otherwise be blamed on each file in turn."""
        if self.redaction is None:
            prepared(tagger, [model.with_threshold(self.threshold)])
        else:
            tagger, (model,) = prepared(tagger, [model])
            self.redaction(model, tagger)


class StreamModel:
    """Annotates each batch, with the model that `location` names at that moment.

    The model may learn on: with `keeps_pooling`, or where its student has an agreement to keep.
    The result is saved under the batch's id, and counts only once the ledger has that batch. So a
    batch that is cut off and done again starts from the same model, and is counted once.
    """

    def __init__(
        self,
        model: Model,
        location: PathLike | None,
        tagger: Adapter | None,
        follows_style: bool,
        keeps_pooling: bool = False,
        tagging: Tagging | None = None,
        follows_tagger: bool = False,
    ) -> None:
        """With `follows_style`, raw text is tokenised again if a newer model has another style.

        With `follows_tagger`, a newer model brings the frozen model that it remembers.
        """
        # `given` is the model as `location` has it, and `model` has what the stream learned too.
        self.model = self.given = model
        self.tagger, self.tagging, self._is_first = tagger, tagging or Tagging(), True
        self._location, self._keeps_pooling = location, keeps_pooling
        self._follows_style, self._follows_tagger = follows_style, follows_tagger
        self._read_style: Style | None = model.tokenisation
        self._last_saved: tuple[Location, Model] | None = None

    def prepare(self, batch_id: str, unseen: SparkDataset, tables: Tables) -> None:
        self._look_up()
        self.model = self.given
        if self.tagger is None:
            return
        if self._is_first:
            self._is_first = False
            warn_of_other_languages(unseen, self.tagger)
        is_taught = keeps_learning(self.given) and self.tagging.redaction is None
        if not (is_taught or self._keeps_pooling):
            return
        folder = tables.state.folder / "models"
        self.model = so_far = self._learned_so_far(folder, tables.ledger)
        if is_taught:
            self.model = taught_on(self.model, self.tagger, tables, self.tagging.threshold)
        if self._keeps_pooling:
            self.model = pooled_over(self.model, self._in_style(unseen), self.tagger)
        if self.model is not so_far:
            self.model.save(place := folder / f"{self.given.id}-{batch_id}")
            self._last_saved = place, self.model

    def __call__(self, sentences: SparkDataset) -> SparkDataset:
        if self.tagger is None:
            return annotated(self._in_style(sentences), self.model)
        return self.tagging(self._in_style(sentences), self.model, self.tagger)

    def _in_style(self, sentences: SparkDataset) -> SparkDataset:
        if self._follows_style and self.given.tokenisation != self._read_style:
            return in_style(sentences, self.given.tokenisation)
        return sentences

    def _look_up(self) -> None:
        if self._location is None:
            return
        try:
            latest, tagger = load(self._location), self.tagger
            if tagger and self._follows_tagger and latest.id != self.given.id:
                tagger = optional_tagger(latest, None) or tagger
        except (ModelError, SetupError) as error:
            warn(f"the stream keeps model {self.given.id}: {error}")
            return
        if latest.id != self.given.id:
            report(f"Changing to model {latest.id}")
            self.given, self.tagger = latest, tagger

    def _learned_so_far(self, folder: Location, ledger: Ledger) -> Model:
        """The given model as of its last committed batch. Its other saved states are removed."""
        prefix = f"{self.given.id}-"
        saved = {
            entry.location.name.removeprefix(prefix): entry.location
            for entry in folder.children()
            if entry.location.name.startswith(prefix)
        }
        committed = ledger.numbers_of(list(saved))
        last = max(committed, key=committed.__getitem__, default=None)
        for batch_id in saved.keys() - {last}:
            saved[batch_id].remove()
        if last is None:
            return self.given
        if self._last_saved is None or self._last_saved[0] != saved[last]:
            self._last_saved = saved[last], Model.load(saved[last])
        return self._last_saved[1]
