"""`evaluate`"""

import warnings
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.evaluation.metrics.before_after import Evaluation
from dat_spark.evaluation.metrics.label_map import LabelMap, Renames, Types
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
    seed: int = 0,
    *,
    source: Corpus | None = None,
    save_tagger: PathLike | None = None,
    overwrite: bool = False,
    examples: int = 5,
    label_map: Renames = None,
    types: Types = None,
    **options: Any,
) -> Evaluation:
    """Score a frozen model on labelled text, with and without adaptation.

    Args:
        model: A model, or where one is saved. With None, the frozen model is scored as it is.
        gold: A corpus of the target domain, with labels.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline.
        seed: Of the bootstrap.
        source: With no `tagger`, labelled text to train the built-in CRF on.
        save_tagger: A folder to keep that CRF in.
        overwrite: Replace a CRF that is there.
        examples: How many fixed spans to give, and how many broken ones.
        label_map: Names that mean the same, for the gold and the tagger: `{"PERSON": "PER"}`.
        types: The types to score. By default, all that the gold has.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> evaluate(model, "human.conll", source="mouse.conll").gain.value  # doctest: +SKIP
    """
    with running("evaluate", options, locals()) as job:
        loaded, scored = None if model is None else job.model(model), LabelMap.of(label_map, types)
        job.expect([gold, *each_corpus(source)], small_bytes=SMALL_BYTES_TO_TAG)
        if tagger is not None:
            if save_tagger is not None:
                message = "with --tagger no CRF is trained, so --save-tagger saves nothing"
                warnings.warn(message, DatSparkWarning, stacklevel=2)
            frozen = job.tagger(tagger)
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
