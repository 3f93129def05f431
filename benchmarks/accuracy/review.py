"""What a reviewer's answers add. The reviewer is simulated, and answers from the gold labels."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

import dat_spark
from benchmarks.benchmark import Results, Row, Setup, Table, with_mean
from benchmarks.corpora import Tokenised
from benchmarks.domain_pairs import Pair, across_domains, default_model, pairs_by_folder

# A reviewer gives a phrase a type if at least this share of its uses have that type.
_LEAST_SHARE = 0.4


def review(setup: Setup) -> Results:
    """Gene corpora, after 25 to 400 answers."""
    counts = setup.size((25, 100, 400), tiny=(5, 10, 20))
    usual = counts[1]

    def row(pair: Pair, test: Pair) -> Row:
        model = default_model(pair)
        sheet = dat_spark.review(model, pair.target.text, pair.crf, max(counts))
        reviewed = {n: model.reviewed(filled(sheet[:n], pair.target)) for n in counts}
        careless = model.reviewed(filled(sheet[:usual], pair.target, error_rate=0.1))
        plain = dat_spark.learn(None, pair.target.text, method="none")
        plain = plain.reviewed(filled(sheet[:usual], pair.target))
        scores = map(pair.tagged, [model, *reviewed.values(), careless, plain])
        return [pair, *scores, test.tagged(reviewed[usual]) - test.tagged(model)]

    header = ["", "0", *map(str, counts), f"{usual}, a tenth wrong", f"{usual}, no rewriting"]
    rows = map(row, across_domains(setup, "genes"), across_domains(setup, "genes", "b"))
    yield Table("F1 by answers", [*header, f"gain of {usual} on other text"], with_mean(rows))


def harm(setup: Setup) -> Results:
    """Targets in which the source's kind of name is rare, and how 25 answers put them right."""

    def rows() -> Iterator[Row]:
        for pairs in pairs_by_folder(setup, "terms").values():
            for whole in pairs:
                pair = replace(whole, target=_thinned(whole.target))
                model = pair.learn()
                sheet = dat_spark.review(model, pair.target.text, pair.crf, 25)
                reviewed = model.reviewed(filled(sheet, pair.target))
                yield [pair, pair.unadapted(), pair.tagged(model), pair.tagged(reviewed)]

    yield Table("F1", ["", "unadapted", "`tag`", "25 answers"], with_mean(rows()))


def filled(
    sheet: pa.Table,
    corpus: Tokenised,
    error_rate: float = 0,
    type_names: Mapping[str, str] | None = None,
) -> pa.Table:
    """The sheet with answers. The reviewer knows only phrases, and skips questions on patterns."""
    sheet = sheet.filter(
        pa.array([p[0] != "pattern:" for p in sheet["phrase"].to_pylist()], "bool")
    )
    answers = usual_types(corpus, list(map(tuple, sheet["phrase"].to_pylist())))
    choices, draw = sorted({*answers, "O"}), random.Random(0)
    for row, answer in enumerate(answers):
        if draw.random() < error_rate and len(choices) > 1:
            answers[row] = draw.choice([other for other in choices if other != answer])
    named = pa.array([(type_names or {}).get(answer, answer) for answer in answers], pa.string())
    return sheet.set_column(sheet.column_names.index("answer"), "answer", named)


def usual_types(corpus: Tokenised, phrases: Sequence[tuple[str, ...]]) -> list[str]:
    """A use counts for a type only if it is a whole entity, so part of a longer name is `O`."""
    types = {phrase: Counter[str]() for phrase in phrases}
    lengths, uses = set(map(len, phrases)), Counter[tuple[str, ...]]()
    for words, spans in zip(map(tuple, corpus.items), corpus.gold_spans, strict=True):
        runs = (words[at : at + n] for n in lengths for at in range(len(words) - n + 1))
        uses.update(run for run in runs if run in types)
        for start, end, kind in spans:
            if words[start:end] in types:
                types[words[start:end]][kind] += 1

    def answer(phrase: tuple[str, ...]) -> str:
        [(kind, count)] = types[phrase].most_common(1) or [("O", 0)]
        return kind if count >= _LEAST_SHARE * uses[phrase] else "O"

    return list(map(answer, phrases))


def _thinned(corpus: Tokenised) -> Tokenised:
    """Keeps only a third of the sentences that have a name, so that other terms abound."""
    rows = (row for row, spans in enumerate(corpus.gold_spans) if row % 3 == 0 or not spans)
    return corpus.take(rows)
