"""`demo`: the everyday jobs, run on a pretrained model and a hundred messy messages.

The messages in `demo_messages.jsonl` are made up. A language model wrote them and marked their
persons, places and organisations, so they are model-labelled.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from dat_spark._util.progress import quietly, report
from dat_spark.errors import DatSparkError
from dat_spark.evaluation.predictions import Evaluation
from dat_spark.frozen.crf import Crf
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.atomic import require_free
from dat_spark.io.location import PathLike
from dat_spark.synthetic import synthetic_corpus
from dat_spark.workflows.compare import compare
from dat_spark.workflows.evaluate import evaluate, summary_of
from dat_spark.workflows.learn import learn
from dat_spark.workflows.models import pipeline
from dat_spark.workflows.runtime.job import running

_MESSAGES = Path(__file__).with_name("demo_messages.jsonl")
# The first that can be loaded is used.
_PRETRAINED = ("dslim/distilbert-NER", "en_core_web_sm")
_SPACY_TYPES = {"PERSON": "PER", "GPE": "LOC"}
# The first messages are shown, whatever the model makes of them.
_SHOWN = 6


@dataclass(frozen=True)
class _Example:
    data: str
    tagger_name: str
    tagger: Any
    texts: list[str]
    gold: pa.Table
    source: pa.Table | None = None
    hidden_type: str | None = None


def demo(keep: PathLike | None = None, overwrite: bool = False, **options: Any) -> Evaluation:
    """See what adaptation does for a pretrained model on a hundred messy messages.

    The model is dslim/distilbert-NER, which is downloaded if transformers is installed, or else
    spaCy's en_core_web_sm. If neither can be had, a built-in CRF runs on synthetic sentences.

    Args:
        keep: The folder for the messages, the model and the report. By default it is a new
            temporary one.
        overwrite: Replace the files of an earlier demo in that folder.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> demo().gain.value  # doctest: +SKIP
    """
    with running("demo", options, locals()) as job:
        folder = Path(keep or tempfile.mkdtemp(prefix="dat-spark-demo-"))
        for name in ("report.html", _MESSAGES.name):
            require_free(folder / name, overwrite)
        example = _real_example() or _synthetic_example()
        tagger, gold = example.tagger, example.gold
        # The jobs share one Spark session and one MLflow run. Small as it is, the demo uses Spark.
        job.needs.spark = job.needs.prefers_spark
        saving: dict[str, Any] = {"overwrite": overwrite, "job": job}

        report("Learning from the text alone, with no labels")
        target = pa.table({"text": example.texts})
        model = learn(example.source, target, tagger=tagger, model=folder / "model", **saving)
        report("Scoring the frozen model against the labels, alone and adapted")
        evaluation = evaluate(model, gold, tagger, examples=0, label_map=_SPACY_TYPES, job=job)
        with quietly():
            compare(
                {"adapted": model}, gold, tagger, output=folder, label_map=_SPACY_TYPES, **saving
            )
            unadapted = learn(example.source, target, tagger=tagger, method="none")
        if example.source is None:
            shutil.copyfile(_MESSAGES, folder / _MESSAGES.name)

        texts = example.texts[:_SHOWN]
        alone, adapted = pipeline(unadapted, tagger), pipeline(model, tagger)
        redacted = adapted.redact(texts, example.hidden_type)
        shown = zip(texts, alone(texts), adapted(texts), redacted, strict=True)
        job.summary = {
            "data": example.data,
            "frozen_model": example.tagger_name,
            "examples": [
                {"text": text, "before": before, "after": after, "redacted": hidden}
                for text, before, after, hidden in shown
            ],
            **summary_of(evaluation),
            "model": str(folder / "model"),
            "report": str(folder / "report.html"),
        }
        if job.run.id:
            store = os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
            job.summary["to_see_the_run"] = f"mlflow ui --backend-store-uri {store}"
    return evaluation


def _real_example() -> _Example | None:
    messages = pyarrow.json.read_json(_MESSAGES)
    for name in _PRETRAINED:
        try:
            tagger = as_tagger(name)
        except DatSparkError as error:
            report(f"{name} is not available: {error}")
            continue
        report(f"Running {name} on {len(messages)} made-up support messages")
        texts = messages["text"].to_pylist()
        return _Example("made-up messages, model-labelled", name, tagger, texts, messages)
    return None


def _synthetic_example() -> _Example:
    report(
        "With no pretrained model, this runs a built-in example instead: a CRF, and two "
        "synthetic domains that name their genes differently. Its gain says nothing of real text."
    )
    source, gold = synthetic_corpus("source", rare_tissues=200), synthetic_corpus("target")
    texts = [" ".join(words) for words in gold["tokens"].to_pylist()]
    return _Example("synthetic", "the built-in CRF", Crf.train(source), texts, gold, source, "GENE")
