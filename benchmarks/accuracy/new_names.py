"""A new domain's names, with a CRF that is trained on the source as the frozen model."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import pyarrow as pa

from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.crf import FrozenCrf
from benchmarks.domain_pairs import (
    PAPER,
    Pair,
    across_domains,
    default_model,
    domains,
    every_pair,
    name_corpora,
    pairs_by_folder,
    within_domains,
)

_TASKS = ("genes", "diseases")
_GENE_LIKE = re.compile(r"[a-zA-Z].*[A-Z0-9]")
_LOW_THRESHOLD = 0.02


def new_names(setup: Setup) -> Results:
    """Genes and diseases: on the text that was learned from, on other text, and in the domain."""
    for task in _TASKS:
        yield _comparison(task, across_domains(setup, task))
        yield _comparison(f"{task}, the test sets", across_domains(setup, task, "b"))
        rows = ([pair, pair.unadapted()] for pair in within_domains(setup, task))
        yield Table(f"{task}, trained in the domain", ["", "F1"], with_mean(rows))


def other_labels(setup: Setup) -> Results:
    """Every pair of the corpora of names, and parts of speech, where the figure is the accuracy."""
    yield _comparison("Names", every_pair(name_corpora(setup).values()))
    pairs = [pair for own in pairs_by_folder(setup, "pos").values() for pair in own]
    yield _comparison("Parts of speech", pairs)


def new_name_peers(setup: Setup) -> Results:
    """Other remedies: a regular expression, a lower threshold, and self-training."""
    remedies: dict[str, Callable[[Pair], float]] = {
        "a regular expression": _by_regular_expression,
        f"the CRF's threshold lowered to {_LOW_THRESHOLD}": _by_low_threshold,
        "self-training": _by_self_training,
    }
    rows = (
        [title, *(fmean(map(remedy, across_domains(setup, task))) for task in _TASKS)]
        for title, remedy in remedies.items()
    )
    yield Table("Mean F1", ["", *_TASKS], rows)


def paper(setup: Setup) -> Results:
    """The paper's protocol on our gene corpora: one source, two sources, and online."""

    def with_one_source(pair: Pair) -> Row:
        models = (pair.learn(method="paper", top_k=top_k) for top_k in ("all", "auto"))
        return [pair, pair.unadapted(), *map(pair.translated, models)]

    def with_two_sources() -> Iterator[Row]:
        training = domains(setup, "genes")
        for own, test in zip(training, domains(setup, "genes", "b"), strict=True):
            pair = Pair(tuple(other for other in training if other is not own), test)
            whole = pa.concat_tables([own.text, test.text])
            ways = [{"target": None, **PAPER}, {"target": whole, **PAPER}, {"target": None}, {}]
            yield [pair, pair.unadapted(), *(pair.translated(pair.learn(**way)) for way in ways)]

    rows = map(with_one_source, across_domains(setup, "genes"))
    yield Table("One source", ["", "unadapted", "`top_k=all`", "`top_k=auto`"], with_mean(rows))
    header = ["", "unadapted", "`paper`, online (DAT-O)", "`paper`", "`pooled`, online", "`pooled`"]
    yield Table("Two sources", header, with_mean(with_two_sources()))


def _comparison(title: str, pairs: Sequence[Pair]) -> Table:
    def row(pair: Pair) -> Row:
        model, before = default_model(pair), pair.unadapted()
        after = pair.tagged(model)
        translations = map(pair.translated, [pair.learn(**PAPER), model])
        return [pair, before, *translations, after, after - before]

    header = ["", "unadapted", "`paper`", "translation", "`tag`", "gain"]
    return Table(title, header, with_mean(map(row, pairs)))


def _by_regular_expression(pair: Pair) -> float:
    """Each unknown word that looks like a gene becomes the source's commonest one-word name."""
    [source] = pair.sources
    known = {word for words in source.items for word in words}
    [(commonest, _)] = Counter(
        words[span.start]
        for words, spans in zip(source.items, source.gold_spans, strict=True)
        for span in spans
        if span.end == span.start + 1
    ).most_common(1)

    def replaced(word: str) -> str:
        return commonest if word not in known and _GENE_LIKE.search(word) else word

    return pair.f1_of(pair.crf([list(map(replaced, words)) for words in pair.target.items]))


def _by_low_threshold(pair: Pair) -> float:
    return pair.f1_of([pair.crf.eager_labels(words, _LOW_THRESHOLD) for words in pair.target.items])


def _by_self_training(pair: Pair) -> float:
    [source], sentences = pair.sources, pair.target.items
    retrained = FrozenCrf([*source.items, *sentences], [*source.gold, *pair.crf(sentences)])
    return pair.f1_of(retrained(sentences))
