"""`tag` on Spark over WET files, against the frozen model's own library in a pandas UDF.

python benchmarks/spark_tagging.py transformers|spacy [SHARE_OF_REPEATED_SENTENCES ...]

The pages are sentences of novels, one a line, and the repeated ones stand for a site's menus and
footers. The UDF is given the sentences ready split, in Parquet. Both sides run in one session,
after a warm-up on other text. Times are the processor's, of the driver, the JVM and the workers.
"""

import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.parquet as pq
from harness import best_time, print_table, processor_time
from large_inputs import BOOKS, wet_record
from pyspark.sql.functions import pandas_udf

import dat_spark
from dat_spark.spark.session import start_session
from dat_spark.synthetic import synthetic_corpus

TRANSFORMER, SPACY = "dslim/distilbert-NER", "en_core_web_sm"
SPECS = {"transformers": f"onnx-int8:{TRANSFORMER}", "spacy": f"{SPACY}#ner"}
SENTENCES = {"transformers": 1_800, "spacy": 16_000}
# A job this small costs what every job costs, such as the check of int8 on 100 sentences.
FEW_SENTENCES = 100
_FILES, _PAGE_SENTENCES, _BOILERPLATE = 4, 25, 0.02


def library_model(library: str) -> Callable[[list[str], int], list[str]]:
    """Loaded once in each worker, where this script's own globals last for one task."""
    held = vars(sys).setdefault("benchmark_models", {})
    if library not in held and library == "spacy":
        import spacy

        nlp = spacy.load(SPACY)
        held[library] = lambda texts, _: [str(document.ents) for document in nlp.pipe(texts)]
    elif library not in held:
        from transformers import pipeline

        ner = pipeline("token-classification", TRANSFORMER, aggregation_strategy="first")

        def sorted_by_length(texts: list[str], size: int) -> list[str]:
            order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
            found = dict(zip(order, ner([texts[n] for n in order], batch_size=size), strict=True))
            return [str(found[row]) for row in range(len(texts))]

        held[library] = sorted_by_length
    return held[library]


def distinct_sentences() -> Iterator[str]:
    table = dat_spark.read(sorted(BOOKS.iterdir())[:12])
    texts = dict.fromkeys(" ".join(text.split()) for text in table["text"].to_pylist())
    fitting = [text for text in texts if len(text) < 800]
    random.Random(0).shuffle(fitting)
    return iter(fitting)


def write_pages(folder: Path, fresh: Iterator[str], count: int, repeated: float) -> Path:
    chance, lines = random.Random(0), list(islice(fresh, round(count * (1 - repeated))))
    lines += chance.choices(lines[: max(1, round(count * _BOILERPLATE))], k=count - len(lines))
    chance.shuffle(lines)
    (folder / "wet").mkdir(parents=True)
    for page, start in enumerate(range(0, count, _PAGE_SENTENCES)):
        with (folder / f"wet/{page % _FILES}.warc.wet.gz").open("ab") as archive:
            archive.write(wet_record(str(page), "\n".join(lines[start : start + _PAGE_SENTENCES])))
    (folder / "sentences").mkdir()
    for file in (folder / "wet").iterdir():
        pq.write_table(dat_spark.read(file).select(["text"]), folder / f"sentences/{file.name[0]}")
    return folder


def main(library: str, shares: list[float], scratch: Path) -> None:
    fresh, batch_size = distinct_sentences(), 0
    if library == "transformers":
        trial = partial(library_model(library), list(islice(fresh, 48)))
        batch_size = min((1, 4, 16), key=lambda size: best_time(partial(trial, size), 1))
    corpus = synthetic_corpus("source", 300)
    model = dat_spark.learn(corpus, corpus, min_confidence=1)
    spark = start_session("tagging")

    @pandas_udf("string")
    def entities(texts: pd.Series) -> pd.Series:
        return pd.Series(library_model(library)(list(texts), batch_size))

    def theirs(folder: Path) -> None:
        rows = spark.read.parquet(str(folder / "sentences"))
        rows.withColumn("entities", entities("text")).write.parquet(str(folder / "theirs"))

    def ours(folder: Path) -> None:
        places = {"output": folder / "ours", "in_process": False}
        assert not dat_spark.tag(model, folder / "wet", SPECS[library], **places)["rewritten"]

    @cache
    def costs(name: str, count: int, repeated: float) -> tuple[int, float, float, float]:
        """The tokens, the share of sentences that repeat another, and each side's seconds."""
        folder, seconds = write_pages(scratch / name, fresh, count, repeated), []
        for side in (theirs, ours):
            with processor_time(psutil.Process()) as used:
                side(folder)
            seconds.append(sum(used.values()))
        table = dat_spark.read(folder / "wet")
        share = 1 - len(table["text"].unique()) / len(table)
        return len(table["tokens"].combine_chunks().flatten()), share, *seconds

    def row(repeated: float) -> list[object]:
        few_tokens, _, *fixed = costs("few", FEW_SENTENCES, 0)
        tokens, share, *whole = costs(str(repeated), SENTENCES[library], repeated)
        rates = [(tokens - few_tokens) / (a - b) for a, b in zip(whole, fixed, strict=True)]
        ratios = [whole[0] / whole[1], *map(round, rates), rates[1] / rates[0]]
        return [f"{share:.0%}", tokens, *whole, *ratios]

    costs("warm-up", FEW_SENTENCES, 0)
    header = ["Repeated sentences", "Tokens", "UDF, s", "Ours, s", "Times as fast"]
    header += ["UDF, further tokens a second", "Ours", "Times as fast"]
    title = SPECS[library] + (f", against batches of {batch_size}" if batch_size else "")
    print_table(title, header, map(row, shares))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], list(map(float, sys.argv[2:])) or [0, 0.3], Path(folder))
