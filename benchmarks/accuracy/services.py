"""Frozen models that are reached only through HTTP, as `from_texts` reaches them."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import f1, learn, no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import clean_text, news_corpus, raw_corpora
from benchmarks.serving import finders_of, remembering, served


def services(setup: Setup) -> Results:
    """The gain on raw documents behind a server, as a share of that through the model's adapter."""
    corpora = raw_corpora(setup)

    def figures(tagger: Any) -> list[float]:
        alone = fmean(f1(no_adaptation(), corpus, tagger) for corpus in corpora)
        gains = (
            fmean(f1(learn(setup, c, tagger, has_source), c, tagger) for c in corpora) - alone
            for has_source in (True, False)
        )
        return [alone, *gains]

    def rows() -> Iterator[Row]:
        for name, spec in setup.main_models.items():
            own = figures(spec)
            yield [f"{name}, its adapter", *own, 1.0, 1.0]
            for title, find in finders_of(spec).items():
                with served(find) as post:
                    found = figures(dat_spark.from_texts(post))
                yield [f"served, {title}", *found, *(found[n] / (own[n] or 1) for n in (1, 2))]

    header = ["", "alone", "gain with a source", "with none", "share with a source", "with none"]
    yield Table("Mean F1", header, rows())


def service_budget(setup: Setup) -> Results:
    """Calls against F1 on news under each budget, with distilbert behind a server."""
    taught, test = news_corpus(setup, "learn"), news_corpus(setup, "test")
    source = clean_text(setup, "en")

    def row(title: str, model: dat_spark.Model) -> Row:
        # Without the cache, so that every text that the model needs is a call.
        output, uncached = setup.new_folder() / "rows", dat_spark.from_texts(post)
        costs = dat_spark.tag(model, test.text, uncached, output=output)
        score = test.score(test.answers_in(pq.read_table(output))).f1
        return [title, score, costs.get("calls", 0), costs.get("characters", 0)]

    def rows() -> Iterator[Row]:
        yield row("the service alone", no_adaptation())
        for share in (None, *setup.size((0.3, 0.2, 0.1, 0), tiny=(0.25,))):
            model = dat_spark.learn(source, taught.text, tagger=tagger, budget=share)
            yield row("the full system" if share is None else f"budget {share:g}", model)

    with served(remembering(dat_spark.pipeline(no_adaptation(), setup.distilbert))) as post:
        tagger = dat_spark.from_texts(post)
        yield Table(
            f"{len(test):,} sentences, 16 a call", ["", "F1", "calls", "characters"], rows()
        )
