"""What it costs `tag` to read a transformer's hidden states."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import Specs, learn
from benchmarks.benchmark import Results, Setup, Table, Target
from benchmarks.corpora import clean_text, own_type_corpora
from benchmarks.speed.spark_setup import rule_tagger
from benchmarks.speed.timing import DAT_SPARK, best_times, run_command

_SENTENCES, _LONG_DOCUMENT_BYTES = 200, 5_000_000


def probe(setup: Setup) -> Results:
    """`tag` with distilbert, by a model with labels and one without, on one corpus of types."""
    own, spec = own_type_corpora(setup)[0], setup.distilbert
    taught = partial(learn, setup, own.target, spec, has_source=False)
    models = {"no labels": taught(), "labels": taught(labelled=own.labelled.labelled)}
    text = own.test.text[:_SENTENCES]
    times = best_times({n: partial(dat_spark.tag, m, text, spec) for n, m in models.items()}, 3)
    yield Table("Sentences", ["", "seconds"], times.items())
    yield Target("`tag` with the probe, to without", times["labels"] / times["no labels"], 1.15)


def probe_memory(setup: Setup) -> Results:
    """The peak of `tag` on one document of 5 MB, with and without a probe of MiniLM.

    The frozen model is a rule, so that the vectors are all that differs.
    """
    own, rule, folder = own_type_corpora(setup)[0], rule_tagger(setup), setup.new_folder()
    size = setup.size(_LONG_DOCUMENT_BYTES, tiny=10_000)
    sentences = clean_text(setup, "en")["tokens"].to_pylist()
    pq.write_table(pa.table({"text": [" ".join(map(" ".join, sentences))[:size]]}), folder / "in")

    def row(name: str, specs: Specs, labelled: pa.Table | None) -> list[object]:
        learn(setup, own.target, specs, False, labelled=labelled).save(folder / name)
        flags = ["--model", name, "--tagger", rule, "--input", "in", "--format", "parquet"]
        command = [*DAT_SPARK, "tag", *flags, "--output", f"{name}.out", "--in-process"]
        return [name, round(run_command([*command, "--no-tracking"], folder, True).megabytes)]

    rows = row("without", rule, None), row("with", (rule, setup.encoder), own.labelled.labelled)
    yield Table("One long document", ["the probe", "MB"], rows)
