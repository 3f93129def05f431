"""A student under each budget: F1, speed, the input that pays for it, and its agreement elsewhere.

    OMP_NUM_THREADS=1 python benchmarks/budget.py

Each model is learned on news/learn. F1 is on news/test, and times are the processor's, on its first
sentences. Speeds are of jobs whose check of int8 is cached.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from cached_tagger import CachedTagger
from harness import best_time, print_table
from labelled_corpora import DISTILBERT, LARGE_SPACY, MESSY, NEWS, NEWS_TO_LEARN
from tagging_speed import pipeline_seconds

import dat_spark
from dat_spark.adaptation.rescorers.student.checking import (
    agreement_counts,
    agreement_of,
    without_student,
)
from dat_spark.frozen.specs import load_tagger

BUDGETS, TIMED_SENTENCES = (0, 0.1, 0.25, 0.5), 1_000
TIMED = NEWS.text[:TIMED_SENTENCES]
TOKENS = len(TIMED["tokens"].combine_chunks().flatten())


def tagging_seconds(model: dat_spark.Model, spec: str) -> float:
    work = partial(dat_spark.tag, model, TIMED, load_tagger(spec))
    return best_time(work, 1, time.process_time)


def curve(budgeted: dict[float, dat_spark.Model]) -> Iterator[list]:
    cached, large = CachedTagger.of(DISTILBERT), CachedTagger.of(LARGE_SPACY)
    theirs = pipeline_seconds(list(map(" ".join, TIMED["tokens"].to_pylist())))
    full, nothing = NEWS_TO_LEARN.learned(cached), dat_spark.learn(None, TIMED, method="none")
    all_tokens = len(NEWS.text["tokens"].combine_chunks().flatten())
    whole = tagging_seconds(full, DISTILBERT)

    def row(title: str, model: dat_spark.Model, tagger: CachedTagger, own: float) -> list:
        CachedTagger.tokens_asked = 0
        f1 = NEWS.score(NEWS.answers(model, tagger))[2]
        read = 100 * CachedTagger.tokens_asked / all_tokens
        agreement = model.facts.get("agreement", "")
        return [title, f1, agreement, read, round(TOKENS / own), theirs / own, whole / own]

    yield ["the sorted pipeline", "", "", 100.0, round(TOKENS / theirs), 1.0, whole / theirs]
    yield row("int8, rewriting nothing", nothing, cached, tagging_seconds(nothing, DISTILBERT))
    yield row("the full system", full, cached, whole)
    for budget in BUDGETS:
        started = time.process_time()
        model = budgeted[budget] = NEWS_TO_LEARN.learned(cached, budget=budget)
        learning, own = time.process_time() - started, tagging_seconds(model, DISTILBERT)
        yield row(f"budget {budget:g}", model, cached, own)
        if budget == 0.25:
            # The teacher's answers were cached, so their cost is added.
            taught = len(NEWS_TO_LEARN.text["tokens"].combine_chunks().flatten())
            cost = learning + whole * taught / TOKENS
            paying = round(cost / (whole - own) * TOKENS)
    for title, model in (("alone", nothing), ("with `repair`", NEWS_TO_LEARN.learned(large))):
        own = tagging_seconds(model, f"{LARGE_SPACY}#ner")
        yield row(f"`{LARGE_SPACY}`, {title}", model, large, own)
    print(f"\nTeaching on {taught:,} tokens takes {cost:.0f} s, which {paying:,} tokens pay for.")


def agreement(model: dat_spark.Model) -> Iterator[list]:
    tagger, models = CachedTagger.of(DISTILBERT), (model, without_student(model))
    for corpus in (NEWS, *MESSY):
        rows = corpus.documents(model).rows[:500]
        counts = agreement_counts(lambda: models, lambda: tagger, rows)
        yield [str(corpus), *agreement_of(np.column_stack(counts.columns))]


if __name__ == "__main__":
    learned: dict[float, dat_spark.Model] = {}
    header = [
        "",
        "F1",
        "Agreement",
        "Tokens read %",
        "Tokens a second",
        "To the pipeline",
        "To the full",
    ]
    print_table(f"Timed on {TOKENS:,} tokens", header, curve(learned))
    header = ["500 sentences of", "Agreement", "Standard error"]
    print_table("With a budget of 0.25", header, agreement(learned[0.25]))
    learned[0.25].save(".cache/budgeted", overwrite=True)
