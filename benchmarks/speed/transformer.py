"""What int8 and a budget save, against the pipeline of transformers, on one core."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import f1, learn, no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import (
    Tokenised,
    TokenisedNames,
    clean_text,
    messy_corpora,
    news_articles,
    news_corpus,
)
from benchmarks.speed.spark_setup import spark_session
from benchmarks.speed.timing import best_times, processor_seconds

TRANSFORMER = "dslim/distilbert-NER"
INT8 = f"onnx-int8:{TRANSFORMER}"
_BATCH_SIZES, _TRIAL_SENTENCES = (4, 16, 64), 64
_BUDGETS, _USUAL_BUDGET = (0.3, 0.2, 0.1, 0), 0.2
_NIGHTS, _AGREEMENT = 10, 95
_TOKENS_A_SENTENCE = 28


def budget(setup: Setup) -> Results:
    """F1 and speed on news under each budget, and how much text pays for teaching the student."""
    taught, test = news_corpus(setup, "learn"), news_corpus(setup, "test")
    # The first budget pays for the frozen model's answers, and the others find them in a cache.
    shares = None, _USUAL_BUDGET
    learning = {share: processor_seconds(partial(_budgeted, setup, share)) for share in shares}
    shares = None, *setup.size(_BUDGETS, tiny=(_USUAL_BUDGET,))
    models = {share: _budgeted(setup, share) for share in shares}
    systems = {
        "`onnx-int8:`, rewriting nothing": (no_adaptation(), INT8),
        "the full system": (models.pop(None), INT8),
        **{f"budget {share:g}": (model, INT8) for share, model in models.items()},
        "large spaCy's recogniser, alone": (no_adaptation(), f"{setup.large_spacy}#ner"),
    }
    rivals = {
        name: partial(dat_spark.tag, m, test.text, spec) for name, (m, spec) in systems.items()
    }
    rivals = {"the pipeline": sorted_pipeline(list(map(" ".join, test.items))), **rivals}
    times = best_times(rivals, turns=setup.size(2, tiny=1))

    def rows() -> Iterator[Row]:
        for name, seconds in times.items():
            score = f1(systems[name][0], test, systems[name][1]) if name in systems else ""
            rate = test.tokens / seconds
            core_hours = 1e9 * _TOKENS_A_SENTENCE / rate / 3600
            yield [name, score, round(rate), times["the pipeline"] / seconds, round(core_hours)]

    header = [
        "",
        "F1",
        "tokens a second",
        "times the pipeline",
        "core-hours for a billion sentences",
    ]
    yield Table(f"Learned on {taught.tokens:,} tokens, timed on {test.tokens:,}", header, rows())
    teaching = learning[_USUAL_BUDGET] - learning[None]
    saved = (times["the full system"] - times[f"budget {_USUAL_BUDGET}"]) / test.tokens
    row = [_USUAL_BUDGET, teaching, round(teaching / saved)]
    yield Table("Teaching", ["budget", "seconds", "tokens that pay for it"], [row])


def budget_spent(setup: Setup) -> Results:
    """What a budget that was learned on news spends elsewhere, as a stream reports it."""
    model = _budgeted(setup, _USUAL_BUDGET)

    def row(corpus: Tokenised) -> Row:
        landing, output = setup.new_folder(), setup.new_folder() / "stream"
        pq.write_table(corpus.text, landing / "text.parquet")
        summary = dat_spark.stream(model, landing, output, tagger=INT8, once=True, settle_seconds=0)
        return [corpus, summary["budget_spent"], summary["agreement"]]

    corpora = news_corpus(setup, "test"), TokenisedNames.read(setup.corpora / "messy/tweets.conll")
    header = ["", "spent", "agreement within the budget"]
    yield Table(f"A budget of {_USUAL_BUDGET}", header, map(row, corpora))


def agreement_nights(setup: Setup) -> Results:
    """What the frozen model reads of ten nights of news, while a stream keeps one agreement.

    The model is learned on the first night, with no source. Each night's model also tags the test
    articles. Characters count the second views and the audit, and in the stream the estimate of F1.
    """
    news, count = news_articles(setup, "learn"), setup.size(_NIGHTS, tiny=2)
    bounds = [len(news) * night // count for night in range(count + 1)]
    first, *nights = (news[start:stop] for start, stop in pairwise(bounds))
    taught = partial(dat_spark.learn, None, pa.table({"text": first}), tagger=INT8)
    landing, output, counted = setup.new_folder(), setup.new_folder(), {"max_calls": sys.maxsize}

    def on_test(model: dat_spark.Model) -> tuple[int, set[tuple]]:
        test, file = pa.table({"text": news_articles(setup, "test")}), setup.new_folder() / "rows"
        summary = dat_spark.tag(model, test, entities=True, output=file, in_process=True, **counted)
        found = pq.read_table(file, columns=["document_id", "start", "end", "label"]).to_pylist()
        return summary.get("characters", 0), {tuple(entity.values()) for entity in found}

    model, (all_characters, full) = taught(agreement=_AGREEMENT), on_test(taught())

    def against_full(learned: dat_spark.Model) -> tuple[float, float]:
        characters, ours = on_test(learned)
        return characters / all_characters, 200 * len(ours & full) / (len(ours) + len(full))

    def rows() -> Iterator[Row]:
        yield [1, "", *against_full(model)]
        for number, texts in enumerate(nights, 2):
            ids = [f"{number}-{place}" for place in range(len(texts))]
            pq.write_table(pa.table({"id": ids, "text": texts}), landing / f"{number}.parquet")
            summary = dat_spark.stream(
                model, landing, output, once=True, settle_seconds=0, **counted
            )
            last = max((output / "_stream/models").iterdir(), key=lambda path: path.stat().st_mtime)
            sent = summary.get("characters", 0) / sum(map(len, texts))
            yield [number, sent, *against_full(dat_spark.load(last))]

    header = ["night", "characters sent for each one", "on test: share of the full system's", "F1"]
    with spark_session():
        yield Table(f"An agreement of {_AGREEMENT}", header, rows())


def int8(setup: Setup) -> Results:
    """`tag` with `onnx-int8:` on every eighth sentence of the messy corpora, as raw text."""
    sentences = [words for corpus in messy_corpora(setup) for words in corpus.items[::8]]
    texts, tokens = list(map(" ".join, sentences)), sum(map(len, sentences))
    rows = pa.table({"text": texts})
    repair = dat_spark.learn(clean_text(setup, "en"), rows, tagger=INT8, method="repair")
    rivals = {
        "the pipeline": sorted_pipeline(texts),
        "`tag`, rewriting nothing": partial(dat_spark.tag, no_adaptation(), rows, INT8),
        "`tag` with `repair`": partial(dat_spark.tag, repair, rows, INT8),
    }
    times = best_times(rivals, turns=1)
    figures = ([name, round(tokens / s), times["the pipeline"] / s] for name, s in times.items())
    yield Table(f"{tokens:,} tokens", ["", "tokens a second", "times the pipeline"], figures)


@cache
def library_pipeline() -> Any:
    from transformers import pipeline

    return pipeline("token-classification", TRANSFORMER, aggregation_strategy="first")


def best_batch_size(texts: Sequence[str]) -> int:
    """The pipeline's fastest, on texts of the median length."""
    trial = sorted(texts, key=len)[len(texts) // 2 :][:_TRIAL_SENTENCES]
    rivals = {size: partial(library_pipeline(), trial, batch_size=size) for size in _BATCH_SIZES}
    times = best_times(rivals, turns=1)
    return min(times, key=times.__getitem__)


def sorted_pipeline(texts: Sequence[str]) -> Callable[[], object]:
    """The library at its best: the texts are sorted by length, so that little is padding."""
    return partial(library_pipeline(), sorted(texts, key=len), batch_size=best_batch_size(texts))


@cache
def _budgeted(setup: Setup, share: float | None) -> dat_spark.Model:
    options = {"budget": share, "cache": setup.scratch / "answers"}
    return learn(setup, news_corpus(setup, "learn"), INT8, **options)
