"""`tag` with `onnx-int8` against the transformers pipeline, on the messy corpora, in one process.

    OMP_NUM_THREADS=1 python benchmarks/tagging_speed.py [STEP]

Both sides get every STEP-th sentence (by default every fourth) as text, after a warm-up. The
pipeline has them sorted by length, and runs at the best of several batch sizes. Times are the
processor's. int8 has been checked against the original before, as in any job but the first.
"""

import sys
import time
from functools import partial

import pyarrow as pa
from harness import best_time, print_table
from labelled_corpora import MESSY
from transformers import pipeline

import dat_spark
from dat_spark.frozen.specs import load_tagger

NAME = "dslim/distilbert-NER"
BATCH_SIZES, TRIAL_SENTENCES = (4, 16, 64), 64


def seconds(work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def pipeline_seconds(texts: list[str]) -> float:
    texts = sorted(texts, key=len)
    ner = pipeline("token-classification", NAME, aggregation_strategy="first")
    trial = partial(ner, texts[len(texts) // 2 :][:TRIAL_SENTENCES])
    size = min(
        BATCH_SIZES, key=lambda n: best_time(partial(trial, batch_size=n), 1, time.process_time)
    )
    return seconds(partial(ner, texts, batch_size=size))


def main(step: int) -> None:
    sentences = [words for corpus in MESSY for words in corpus.text["tokens"].to_pylist()[::step]]
    texts, tokens = list(map(" ".join, sentences)), sum(map(len, sentences))
    tagger, rows = load_tagger(f"onnx-int8:{NAME}"), pa.table({"text": texts})
    repair = dat_spark.learn(MESSY[0].source, rows, tagger=tagger, method="repair")
    models = {"rewriting nothing": dat_spark.learn(None, rows, method="none"), "`repair`": repair}
    times = {"the sorted pipeline": pipeline_seconds(texts)}
    for title, model in models.items():
        dat_spark.tag(model, rows[:250], tagger)
        times[f"`tag`, {title}"] = seconds(partial(dat_spark.tag, model, rows, tagger))
    theirs = next(iter(times.values()))
    print_table(
        f"{tokens:,} tokens, of which {1 - len(set(texts)) / len(texts):.1%} of sentences repeat",
        ["", "Processor s", "Tokens a second", "Times as fast"],
        [[title, own, round(tokens / own), theirs / own] for title, own in times.items()],
    )


if __name__ == "__main__":
    main(int((*sys.argv[1:], 4)[0]))
