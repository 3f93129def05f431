"""Whole commands on Spark, from start to exit."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pyarrow as pa

from benchmarks.adapting import no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.speed.spark_setup import (
    PROPERTIES,
    biomedical_copies,
    biomedical_text,
    genes_model,
    rule_tagger,
)
from benchmarks.speed.timing import DAT_SPARK, Usage, run_command

_ON_SPARK = "--master=local[*]"
# The floor for any Python job on Spark: rows go through `mapInArrow` unchanged, and are written.
_PASS_THROUGH = """
import os, sys
from pyspark.sql import SparkSession
os.environ["PYSPARK_PYTHON"] = sys.executable
rows = SparkSession.builder.config(map={properties!r}).getOrCreate().read.{format}({path!r})
rows.mapInArrow(lambda batches: batches, rows.schema).write.mode("overwrite").parquet("passed")
"""
# A stream takes so many files in a batch, and compacts its table `files` after so many batches.
_BATCH_FILES, _COMPACTED_EVERY = 256, 32


def pass_through(setup: Setup) -> Results:
    """`translate` and `learn`, against a job that only hands the same input through Python."""
    folder, books = setup.new_folder(), setup.corpora / "text/books"
    copies = biomedical_copies(setup, setup.size(20, tiny=1))
    translate = ["translate", "--model", genes_model(setup), "--output=out", "--input"]
    learn = ["learn", "--source", setup.corpora / "pos/ptb/web.conll", "--model=books", "--target"]
    jobs = {
        "`translate`, Parquet": (translate, "parquet", copies),
        "`translate`, raw text": (translate, "text", books),
        "`learn`, `pooled`": (learn, "text", books),
    }
    # MLflow tracks each command, and takes seconds to lay out its store for the first.
    run_command([*DAT_SPARK, *translate, next(books.iterdir()), "--in-process"], folder)

    def row(title: str) -> Row:
        """Spark's start varies by seconds, so the two take turns, and each time is a median."""
        flags, format, path = jobs[title]
        program = _PASS_THROUGH.format(properties=PROPERTIES, format=format, path=str(path))
        ours = [*DAT_SPARK, *flags, path, _ON_SPARK, "--overwrite", "--json"]
        turns = [
            [run_command(command, folder) for command in ([sys.executable, "-c", program], ours)]
            for _ in range(setup.size(3, tiny=1))
        ]
        floor, own = (median(usage.seconds for usage in side) for side in zip(*turns, strict=True))
        return [title, turns[0][1].summary.get("tokens", ""), floor, own, own / floor]

    header = ["", "tokens", "pass-through, s", "ours, s", "times the pass-through"]
    yield Table("Whole commands", header, map(row, jobs))


def scaling(setup: Setup) -> Results:
    """Memory and processor time on one copy of the biomedical text, and on ten."""
    copies = 1, setup.size(10, tiny=2)
    model, source = f"--model={genes_model(setup)}", setup.corpora / "genes/mouse/a.conll"
    jobs = {
        "`learn` with `pooled`": ["learn", "--source", source, "--model=learned", "--target"],
        "`translate`": ["translate", model, "--output=out", "--input"],
        "`tag`": ["tag", model, "--tagger", rule_tagger(setup), "--output=out", "--input"],
        "`stream`": ["stream", model, "--once", "--settle-seconds=0", "--output=out", "--input"],
    }
    added_sentences = (copies[1] - copies[0]) * len(biomedical_text(setup))

    def row(title: str) -> Row:
        commands = (
            [*DAT_SPARK, *jobs[title], biomedical_copies(setup, count), _ON_SPARK, "--no-tracking"]
            for count in copies
        )
        few, many = (run_command(each, setup.new_folder(), with_memory=True) for each in commands)
        seconds_each = (many.processor_seconds - few.processor_seconds) / added_sentences
        growth = many.megabytes / few.megabytes, many.seconds / few.seconds
        return [title, round(few.megabytes), *growth, 1e9 * seconds_each / 3600]

    header = [
        "",
        "MB",
        f"memory at {copies[1]} times",
        "time",
        "core-hours for a billion sentences",
    ]
    yield Table(f"{len(biomedical_text(setup)):,} sentences", header, map(row, jobs))


def two_cores(setup: Setup) -> Results:
    """`translate` on two cores against one, without the time that Spark takes to start."""
    # The start varies by seconds, so the work must take much longer.
    large, small = biomedical_copies(setup, setup.size(80, tiny=2)), setup.corpora / "genes/mouse"
    translate = [*DAT_SPARK, "translate", "--model", genes_model(setup), "--no-tracking"]

    def seconds(cores: int, path: Path) -> float:
        pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"]
        flags = [f"--master=local[{cores}]", "--input", path, "--output=out"]
        return run_command([*pinned, *translate, *flags], setup.new_folder()).seconds

    work = {cores: seconds(cores, large) - seconds(cores, small) for cores in (1, 2)}
    rows = ([cores, own, work[1] / own] for cores, own in work.items())
    yield Table("The work alone", ["cores", "seconds", "times as fast"], rows)


def old_stream(setup: Setup) -> Results:
    """One run of `stream` after 100 deliveries, and after 100,000."""
    root, pages = setup.new_folder(), setup.size(1_000, tiny=10)
    no_adaptation().save(root / "model")
    stream = [*DAT_SPARK, "stream", "--model", root / "model", "--tagger", rule_tagger(setup)]
    stream += [
        "--input=in",
        "--output=out",
        "--once",
        "--settle-seconds=0",
        "--no-tracking",
        "--json",
    ]
    _deliver(root / "first", "first", pages=1)
    run_command(stream, root / "first")
    runs: dict[int, list[Usage]] = {count: [] for count in setup.size((100, 100_000), (2, 300))}
    for count in runs:
        shutil.copytree(root / "first/out", root / f"{count}/out")
        _add_past(root / str(count), count)
    for turn in range(setup.size(3, tiny=1)):
        for count, usages in runs.items():
            _deliver(root / str(count), f"night{turn}", pages)
            usages.append(run_command(stream, root / str(count), with_memory=True))
            if usages[-1].summary["sentences"] != pages:
                raise RuntimeError(f"the stream did not take the new pages: {usages[-1].output}")

    def rows() -> Iterator[Row]:
        for measure in ("seconds", "megabytes"):
            young, old = (median(getattr(u, measure) for u in usages) for usages in runs.values())
            yield [measure, young, old, old / young]

    yield Table("Medians", ["", *(f"after {count:,}" for count in runs), "ratio"], rows())


def _deliver(folder: Path, name: str, pages: int) -> None:
    (folder / "in").mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"id": f"{name}{n}", "text": f"Ann met Bob{n}."}) for n in range(pages))
    (folder / f"in/{name}.jsonl").write_text("\n".join(lines))


def _add_past(folder: Path, deliveries: int) -> None:
    """Appends copies of the first delivery's rows, as if the stream had taken in so many files.

    `upkeep` is not run, but `files` is left as compact as the stream itself keeps it.
    """
    from deltalake import DeltaTable, write_deltalake

    tables = [folder / "out" / name for name in ("sentences", "entities", "names", "files")]
    first_rows = {path: pa.table(DeltaTable(path).scan()) for path in tables}
    for batch, start in enumerate(range(1, deliveries, _BATCH_FILES), 2):
        numbers = range(start, min(start + _BATCH_FILES, deliveries))
        files = [f"{folder}/in/{number}.jsonl" for number in numbers]
        ids = [hashlib.sha256(file.encode()).hexdigest() for file in files]
        marks = {"file": files, "delivery_id": ids}
        marks |= {"batch": [batch] * len(ids), "batch_id": [ids[0][:32]] * len(ids)}
        for path, rows in first_rows.items():
            columns = {name: own * len(ids) for name, own in rows.to_pydict().items()}
            columns |= {name: own * len(rows) for name, own in marks.items() if name in columns}
            write_deltalake(path, pa.table(columns, rows.schema), mode="append")
        if batch % _COMPACTED_EVERY == 0:
            DeltaTable(tables[-1]).optimize.compact()
    for path in tables:
        DeltaTable(path).create_checkpoint()
