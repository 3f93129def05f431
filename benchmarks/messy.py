"""Pretrained models on messy text: `repair` against no adaptation, its peers and its own parts.

    python benchmarks/messy.py TAGGER [PART ...] [--cache DIR]

The part `peers` needs `pip install truecase symspellpy`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from time import process_time
from timeit import repeat
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from cached_tagger import CachedTagger
from harness import CORPORA, print_table
from messy_corpora import GOLD, PARTS, TEXT, WORDS, clean_source, f1, pooled, tagged, unpooled

import dat_spark
from dat_spark.adaptation.methods.repair.cleaning import Cleaner
from dat_spark.adaptation.methods.repair.constants import CURRENT
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import decoded
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import bio_labels
from dat_spark.frozen.calling import answers_from, labels_from

Rows = Iterator[list[object]]


def row(
    title: str, labels_of: Callable[[str], list[list[str]]], part: str = "whole"
) -> list[object]:
    scores = [f1(name, labels_of(name), part) for name in GOLD]
    return [title, *(f"{score:.1f}" for score in [*scores, fmean(scores)])]


@cache
def channels(name: str) -> Model:
    return unpooled(TEXT[name])


def repaired(model: Model, name: str, tagger: CachedTagger) -> list[list[str]]:
    return tagged(pooled(model, TEXT[name], tagger), name, tagger)


def main_result(tagger: CachedTagger) -> Rows:
    """Through `learn` itself, which must choose the method."""
    before = {name: labels_from(tagger, words) for name, words in WORDS.items()}
    after, costs = {}, []
    for name, words in WORDS.items():
        model = dat_spark.learn(clean_source(), TEXT[name], tagger=tagger)
        CachedTagger.tokens_asked = 0
        after[name] = tagged(model, name, tagger)
        costs.append(CachedTagger.tokens_asked / sum(map(len, words)))
    for part in PARTS:
        yield row(f"unadapted, {part}", before.get, part)
        yield row(f"{model.settings.method}, {part}", after.get, part)
    yield ["tokens sent, for each token of the text", *costs, fmean(costs)]


def joint(tagger: CachedTagger) -> Rows:
    text = pa.concat_tables(TEXT.values())
    model = pooled(unpooled(text), text, tagger)
    yield row("one model for all eight", lambda name: tagged(model, name, tagger))


def no_source(tagger: CachedTagger) -> Rows:
    yield row(
        "no source", lambda n: tagged(dat_spark.learn(None, TEXT[n], tagger=tagger), n, tagger)
    )


def peers(tagger: CachedTagger) -> Rows:
    from messy_peers import PEERS

    for title, peer in PEERS.items():
        yield row(title, lambda name, peer=peer: labels_from(tagger, list(map(peer, WORDS[name]))))


def ablation(tagger: CachedTagger) -> Rows:
    def valid(name: str) -> list[list[str]]:
        answers, rule = answers_from(tagger, WORDS[name]), (CURRENT.threshold, CURRENT.rival_share)
        return [bio_labels(decoded(a.probabilities, *rule), len(a.labels)) for a in answers]

    def changed(**constants: float) -> Callable[[str], list[list[str]]]:
        table = replace(CURRENT, **constants).to_table()
        return lambda name: repaired(channels(name).with_tables(constants=table), name, tagger)

    def without(table: str) -> Callable[[str], list[list[str]]]:
        empty = {table: channels("web").tables[table].schema.empty_table()}
        return lambda name: repaired(channels(name).with_tables(**empty), name, tagger)

    def uncleaned(_: Cleaner, batch: Encoded) -> tuple[View, np.ndarray]:
        return View.of(batch, "repaired"), np.zeros(len(batch), bool)

    def same_case(_: Repairer, repairs, __: float) -> tuple[Rewrites, np.ndarray]:
        nothing = Rewrites(np.empty(0, int), pa.array([], pa.string()))
        return nothing, np.zeros(len(repairs.is_cleaned), bool)

    yield row("unadapted", lambda name: labels_from(tagger, WORDS[name]))
    yield row("valid decoding alone", valid)
    yield row("repair", changed())
    yield row("without pooling", lambda name: tagged(channels(name), name, tagger))
    yield row("without the original view", changed(original_weight=0.0))
    yield row("without spelling", without("table"))
    yield row("without the target's own case counts", without("target_words"))
    with patch.object(Repairer, "recased", same_case):
        yield row("without case", changed())
    with patch.object(Cleaner, "__call__", uncleaned):
        yield row("without joining, splitting and dropping", changed())


def growth(tagger: CachedTagger) -> Rows:
    """Learned from a share of each corpus, and scored on the whole."""

    def learned_from(step: int, name: str) -> list[list[str]]:
        text = TEXT[name].take(list(range(0, len(TEXT[name]), step)))
        return tagged(pooled(unpooled(text), text, tagger), name, tagger)

    yield row("no target text", lambda name: tagged(unpooled(None), name, tagger))
    for step in (16, 4, 1):
        yield row(f"1/{step} of the target", lambda name, step=step: learned_from(step, name))


def speed(tagger: CachedTagger) -> Rows:
    def seconds(work: Callable[[], object]) -> float:
        return min(repeat(work, timer=process_time, number=1, repeat=4))

    ratios, source = [], dat_spark.read(CORPORA / "names/wikigold.conll.txt")
    for name, text in TEXT.items():
        model, other = channels(name), dat_spark.learn(source, text, method="pooled")
        tokens = text["tokens"].combine_chunks()
        views = seconds(lambda m=model, t=tokens: m.rewriter.views(Encoded.of(t)))
        ratios.append(seconds(lambda m=other, t=tokens: m.translate(t)) / views)
    yield ["speed of making views, over that of `pooled`", *ratios, fmean(ratios)]


BENCHMARKS = {"main": main_result} | {
    part.__name__: part for part in (joint, no_source, peers, ablation, growth, speed)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tagger")
    parser.add_argument("parts", nargs="*", default=list(BENCHMARKS), help=", ".join(BENCHMARKS))
    parser.add_argument("--cache", type=Path, default=Path(".cache/answers"))
    given = parser.parse_args()
    frozen = CachedTagger.of(given.tagger, given.cache)
    for part in given.parts:
        print_table(f"{given.tagger}: {part}", ["", *GOLD, "mean"], BENCHMARKS[part](frozen))
