"""`evaluate`"""

from dataclasses import asdict
from typing import Any

import pyarrow as pa
from pydantic import NonNegativeInt

from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import tagger_of
from dat_spark.corpus.dataset import Dataset
from dat_spark.errors import ConfigError, warn
from dat_spark.evaluation.predictions import Evaluation
from dat_spark.evaluation.scores import LabelMap, Renames, Types
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.crf import FORMAT as CRF_FORMAT
from dat_spark.frozen.crf import Crf, CrfAdapter
from dat_spark.io.location import PathLike
from dat_spark.workflows.runtime.corpora import Corpus, each_corpus
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Summary, running


def evaluate(
    model: Model | PathLike | None,
    gold: Corpus,
    tagger: Any = None,
    seed: NonNegativeInt = 0,
    *,
    source: Corpus | None = None,
    save_tagger: PathLike | None = None,
    overwrite: bool = False,
    examples: NonNegativeInt = 5,
    label_map: Renames = None,
    types: Types = None,
    **options: Any,
) -> Evaluation:
    """Score a frozen model on labelled text, with and without adaptation.

    Args:
        model: A model that `dat-spark learn` made. Without one, the frozen model is scored as it
            is.
        gold: Text of the target domain with correct labels. In Python, it may also be an Arrow,
            pandas or Spark table, or a list of lists of words.
        tagger: The frozen model, if it is not the one that the model remembers. Give it as to
            `dat-spark learn`.
        seed: The seed of the resampling that gives the confidence intervals.
        source: Labelled text on which to train the built-in CRF, which is the frozen model if there
            is no `tagger`.
        save_tagger: Save that CRF in this folder, which can then be given as `tagger`.
        overwrite: Replace a CRF that is in that folder.
        examples: Show this many entities that the adaptation fixed, and as many that it broke.
        label_map: Treat two names of a type as the same, as in PERSON=PER,GPE=LOC. In Python, it
            may be a mapping.
        types: Score only these entity types. By default, all that the labelled text has are scored.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> evaluate(model, "human.conll", source="mouse.conll").gain.value  # doctest: +SKIP
    """
    with running("evaluate", options, locals()) as job:
        loaded, scored = None if model is None else job.model(model), LabelMap.of(label_map, types)
        job.expect([gold, *each_corpus(source)], small_bytes=SMALL_BYTES_TO_TAG)
        if tagger is not None or (source is None and loaded is not None and loaded.frozen):
            if save_tagger is not None:
                warn("with --tagger no CRF is trained, so --save-tagger saves nothing")
            frozen = tagger_of(loaded, tagger)
        else:
            if save_tagger is not None:
                CRF_FORMAT.require_free(save_tagger, overwrite)
            frozen = train_crf([job.read(each, "source") for each in each_corpus(source)])
            if save_tagger is not None:
                frozen.model.save(save_tagger, overwrite)
        rows = job.read(gold, "gold", loaded.tokenisation if loaded else None)
        evaluation = Evaluation.of(loaded, rows, frozen, scored, seed, examples)
        if loaded is not None:
            job.run.set_tag("model_id", loaded.id)
        sides = {"before": evaluation.before_by_type, "after": evaluation.after_by_type}
        for side, scores in sides.items():
            job.run.log_metrics({f"f1_{side}_by_type/{kind}": s.f1 for kind, s in scores.items()})
        job.summary |= summary_of(evaluation) | {"details": asdict(evaluation)}
    return evaluation


def train_crf(sources: list[Dataset]) -> Adapter:
    """The frozen model of a job that names none."""
    if not sources:
        raise ConfigError("name the frozen model with --tagger, or --source to train a CRF on")
    corpora = [source.collect() for source in sources]
    report("Training the built-in CRF on the source")
    return CrfAdapter.of(Crf.train(pa.concat_tables(corpora, promote_options="permissive")))


def summary_of(evaluation: Evaluation) -> Summary:
    return {
        f"{evaluation.metric}_before": evaluation.before.f1,
        f"{evaluation.metric}_after": evaluation.after.f1,
        "gain": evaluation.gain.value,
        "gain_low": evaluation.gain.low,
        "gain_high": evaluation.gain.high,
        "p_value": evaluation.gain.p_value,
        "rewritten_share": evaluation.rewritten_share,
        "sentences": evaluation.sentences,
    }
