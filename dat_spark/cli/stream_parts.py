"""What `stream` plugs into a running stream: the current model, and the divergence follower."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.styles import in_style
from dat_spark.adaptation.tagging import tagged
from dat_spark.adaptation.translating import translated
from dat_spark.api import load
from dat_spark.cli.job import CommandJob
from dat_spark.corpus.files import exists, locate
from dat_spark.corpus.options import Style
from dat_spark.divergence.comparison import Comparer
from dat_spark.divergence.profile import Instruments, count
from dat_spark.divergence.store import add_batch
from dat_spark.errors import ConfigError, DatSparkWarning, InputError, ModelError, SetupError
from dat_spark.frozen.protocol import Tagger
from dat_spark.frozen.specs import load_tagger
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.history import append_history
from dat_spark.spark.stream.tables import Follower
from dat_spark.workflows.named import named_paths


@dataclass
class Rewriting:
    """Translates, or tags, each batch with the model that `path` names at that moment."""

    path: str
    # The style that the readers were set to follow, unless a flag fixed it.
    read_style: Style | None
    follows_style: bool
    model: Model
    tagger: Tagger | None

    @classmethod
    def of(cls, path: str, tagger: str | None, follows_style: bool) -> Self:
        model = load(path)
        frozen = None if tagger is None else load_tagger(tagger)
        return cls(path, model.tokenisation, follows_style, model, frozen)

    def __call__(self, sentences: SparkDataset) -> SparkDataset:
        self._refresh()
        if self.follows_style and self.model.tokenisation != self.read_style:
            sentences = in_style(sentences, self.model.tokenisation)
        if self.tagger is None:
            return translated(sentences, self.model)
        return tagged(sentences, self.model, self.tagger)

    def _refresh(self) -> None:
        try:
            latest = load(self.path)
        except (ModelError, SetupError) as error:
            message = f"the stream keeps model {self.model.id}: {error}"
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            return
        if latest.id != self.model.id:
            report(f"Changing to model {latest.id}")
            self.model = latest


def require_apart(landing: str, outputs: Iterable[str | None]) -> None:
    if not exists(landing):
        raise InputError.at(landing, None, "no such file or folder")
    for path in filter(None, outputs):
        if f"{locate(path)[1]}/".startswith(f"{locate(landing)[1]}/"):
            raise ConfigError(f"{path} is inside the landing folder, so it would be read as input")


def drift_follower(
    job: CommandJob,
    rewriting: Rewriting,
    profile: str | None,
    history: str | None,
    sources: Sequence[str],
    group_by: str | None,
) -> Follower:
    named, style = named_paths(sources, "--source"), rewriting.model.tokenisation
    corpora = {name: job.read(path, "source", style) for name, path in named.items()}
    comparer = Comparer(corpora, perplexity=True) if corpora else None
    shared = next(iter(corpora.values())).share(comparer.instruments()) if comparer else Instruments

    def follow(batch_id: str, sentences: SparkDataset) -> None:
        with count(sentences, group_by, shared).cached() as counts:
            if profile:
                add_batch(profile, counts, batch_id, group_by)
            if history and comparer:
                rows = comparer.compare_profiles({"stream": counts}, grouped=bool(group_by)).table
                append_history(job.spark, history, rows, batch_id)

    return follow
