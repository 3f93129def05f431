"""A student under each budget: F1, speed, the input that pays for it, and its agreement elsewhere.

    OMP_NUM_THREADS=1 python benchmarks/budget.py

Each model is learned on news/learn. F1 is on news/test, and times are the processor's, on every
other sentence of it. Speeds are of jobs whose check of int8 is cached.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import DISTILBERT, LARGE_SPACY, MESSY, NEWS, NEWS_TO_LEARN
from tagging_speed import pipeline_seconds, seconds

import dat_spark
from dat_spark.adaptation.rescorers.student.checking import (
    agreement_within,
    budgets_of,
    rivals_of,
    share_above,
    tried,
)
from dat_spark.frozen.specs import load_tagger

BUDGETS, TURNS = (0, 0.1, 0.25, 0.5), 3
TIMED = NEWS.text.take(list(range(0, len(NEWS.text), 2)))


def tokens_in(rows: pa.Table) -> int:
    return len(rows["tokens"].combine_chunks().flatten())


def curve(budgeted: dict[float, dat_spark.Model], teaching: float) -> Iterator[list]:
    """The systems take turns, so that a busy moment of the machine slows all alike."""
    nothing, large = dat_spark.learn(None, TIMED, method="none"), f"{LARGE_SPACY}#ner"
    systems = {
        "int8, rewriting nothing": (nothing, DISTILBERT),
        "the full system": (rivals_of(budgeted[0])[1], DISTILBERT),
        **{f"budget {share:g}": (model, DISTILBERT) for share, model in budgeted.items()},
        f"`{LARGE_SPACY}`, alone": (nothing, large),
    }
    taggers, times = {spec: load_tagger(spec) for spec in (DISTILBERT, large)}, defaultdict(list)
    for _ in range(TURNS):
        for title, (model, spec) in systems.items():
            times[title].append(seconds(partial(dat_spark.tag, model, TIMED, taggers[spec])))
    theirs = pipeline_seconds(list(map(" ".join, TIMED["tokens"].to_pylist())))
    whole, tokens = min(times["the full system"]), tokens_in(TIMED)
    yield ["the sorted pipeline", "", "", round(tokens / theirs), 1.0, whole / theirs]
    for title, (model, spec) in systems.items():
        CachedTagger.tokens_asked, own = 0, min(times[title])
        f1 = NEWS.score(NEWS.answers(model, CachedTagger.of(spec.partition("#")[0])))[2]
        read = 100 * CachedTagger.tokens_asked / tokens_in(NEWS.text)
        yield [title, f1, read, round(tokens / own), theirs / own, whole / own]
    # The teacher's answers were cached, so their cost is added.
    cost = teaching + whole * tokens_in(NEWS_TO_LEARN.text) / tokens
    paying = cost / (whole - min(times["budget 0.25"])) * tokens
    print(f"\nTeaching takes {cost:.0f} s, which {paying:,.0f} tokens at 0.25 pay for.")


def agreement(model: dat_spark.Model) -> Iterator[list]:
    tagger, rivals, budget = CachedTagger.of(DISTILBERT), rivals_of(model), budgets_of(model)[None]
    for corpus in (NEWS, *MESSY):
        trials = tried(lambda: rivals, lambda: tagger, corpus.documents(model).rows[:500])
        spent = share_above(trials, budget.most_doubt)
        yield [str(corpus), *agreement_within(trials, budget.share), spent]


if __name__ == "__main__":
    frozen, learned = CachedTagger.of(DISTILBERT), {}
    NEWS_TO_LEARN.learned(frozen)
    plain = seconds(partial(NEWS_TO_LEARN.learned, frozen))
    for share in BUDGETS:
        started = time.process_time()
        learned[share] = NEWS_TO_LEARN.learned(frozen, budget=share)
    teaching = time.process_time() - started - plain
    header = ["", "F1", "Tokens read %", "Tokens a second", "To the pipeline", "To the full system"]
    print_table(f"Timed on {tokens_in(TIMED):,} tokens", header, curve(learned, teaching))
    header = ["500 sentences of", "Agreement", "Standard error", "Budget spent"]
    print_table("With a budget of 0.25", header, agreement(learned[0.25]))
