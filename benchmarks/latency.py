"""One short message through `pipeline`, against the frozen model as its owner calls it.

    OMP_NUM_THREADS=1 python benchmarks/latency.py

The messages are tweets. One needs no repair if the frozen model reads a single view of it.
"""

import time
from collections.abc import Iterator

import spacy
from cached_tagger import CachedTagger
from harness import best_time, print_table
from labelled_corpora import DISTILBERT, RAW, SPACY
from transformers import pipeline

import dat_spark
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.serving.texts import sentences_of
from dat_spark.corpus.text.documents import Documents

MESSAGES = 30
TWEETS = next(corpus for corpus in RAW if str(corpus) == "tweets")


def milliseconds(call, texts: list[str]) -> float:
    return 1000 * best_time(lambda: list(map(call, texts)), 2, time.process_time) / len(texts)


def rows(spec: str, alone, model: dat_spark.Model) -> Iterator[list]:
    find, groups = dat_spark.pipeline(model, spec), {True: [], False: []}
    for text in TWEETS.text["text"].to_pylist()[:300]:
        found = predict(model, Documents(sentences_of({0: text}, model)), find.tagger)
        groups[any(view.weights.any() for view in found.rewritings.views[:-1])].append(text)
    for is_repaired, texts in groups.items():
        theirs, ours = (milliseconds(call, texts[:MESSAGES]) for call in (alone, find))
        yield [spec, "yes" if is_repaired else "no", theirs, ours, ours / theirs]


if __name__ == "__main__":
    name = DISTILBERT.partition(":")[2]
    ner = pipeline("token-classification", name, aggregation_strategy="first")
    learned = {spec: TWEETS.learned(CachedTagger.of(spec)) for spec in (SPACY, DISTILBERT)}
    trials = [(SPACY, spacy.load(SPACY), learned[SPACY])]
    trials += [(spec, ner, learned[DISTILBERT]) for spec in (name, DISTILBERT)]
    header = ["", "Repaired", "Alone, ms", "`pipeline`, ms", "Times as long"]
    print_table("One message", header, (line for trial in trials for line in rows(*trial)))
