"""Pool the frozen model's answers for each phrase over the target, and rescore its uses by them."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.decoding import ViewScores
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.sentences import Sentences
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import OUTSIDE, Span
from dat_spark.frozen.protocol import SpanScores, Tagger

# The expected uses of a phrase as each type or as O, in whole `UNIT`s so that they add exactly.
# A phrase is its letters in lower case with no spaces, so "#NewYork" and "New York" are one.
POOL = pa.schema(
    [("phrase", pa.string()), ("capital", pa.bool_()), ("type", pa.string()), ("count", pa.int64())]
)
UNIT = 2.0**-10
STEP = "pooled"

_LONGEST, _MOST_PHRASES, _LEAST_PROBABILITY = 8, 300_000, 0.05
_IGNORED = r"[#\x{ac}\x{ad}]"
_SPAN = pa.struct({"start": pa.int32(), "end": pa.int32(), "type": pa.string(), "p": pa.float64()})
_ANSWERS = pa.schema({"tokens": WORDS, "capitals": pa.list_(pa.int32()), "spans": pa.list_(_SPAN)})
# Spark sums by numbers and strings.
_COUNTS = POOL.set(1, pa.field("capital", pa.int32()))
_RANKS = pa.schema([("phrase", pa.string()), ("rank", pa.int64())])


class Pool:
    """A `Rescorer`."""

    def __init__(self, table: pa.Table, constants: Constants) -> None:
        self._constants, phrases = constants, contiguous(table["phrase"]).dictionary_encode()
        self._phrases = Phrases(phrases.dictionary, _LONGEST, "")
        self._counts: dict[tuple[int, bool], dict[str, float]] = {}
        columns = (own.to_pylist() for own in (phrases.indices, *table.columns[1:]))
        for phrase, capital, kind, count in zip(*columns, strict=True):
            self._counts.setdefault((phrase, capital), {})[kind] = count * UNIT

    def __call__(
        self, sentences: Sentences, views: Sequence[Sequence[ViewScores]], scores: list[SpanScores]
    ) -> list[SpanScores]:
        constants, pooled = self._constants, [dict(own) for own in scores]
        capitals = list(map(_capitals, sentences.tokens, views))
        for number, start, end, phrase in _uses(self._phrases, sentences.encoded):
            if counts := self._counts.get((phrase, start in capitals[number])):
                own, uses = scores[number], sum(counts.values())
                weight = min(uses / (uses + constants.own_count), 1 - constants.own_share)
                share = weight * _alone(own, start, end) / uses
                for kind in counts.keys() - {OUTSIDE}:
                    span = Span(start, end, kind)
                    pooled[number][span] = (1 - weight) * own.get(span, 0) + share * counts[kind]
        return pooled


def pooled_over(model: Model, rows: Dataset, tagger: Tagger) -> pa.Table:
    """The model's `pool`, with the answers on up to `pooled_sentences` of these rows added."""
    known, sentences = model.tables["pool"], model.settings.pooled_sentences
    if not sentences or not len(sample := sample_of(rows, sentences)[0]):
        return known
    step = partial(
        _answers, rows.share(model.with_tables(pool=POOL.empty_table())), rows.share(tagger)
    )
    with map_chunks(rows, sample, step, _ANSWERS).cached() as answers:
        ranked = answers.map(_named_phrases, _RANKS).sum_by("phrase")
        new = ranked.smallest(_MOST_PHRASES, "rank", "phrase")["phrase"]
        phrases = pa.chunked_array([contiguous(known["phrase"]), contiguous(new)]).unique()
        counts = answers.map(partial(_counts, rows.share(phrases)), _COUNTS)
        found = counts.sum_by(*_COUNTS.names[:3]).collect().cast(POOL)
    return _bounded(summed(pa.concat_tables([known, found]), *POOL.names[:3]))


def _answers(model: Shared[Model], tagger: Shared[Tagger], chunk: pa.Table) -> pa.Table:
    sentences = Sentences(chunk)
    predictions = predict(model(), sentences, tagger())
    capitals = [
        sorted(_capitals(w, own.views))
        for w, own in zip(sentences.tokens, predictions, strict=True)
    ]
    # Plain tags go through no such step.
    spans = [[(*span, p) for span, p in own.steps.get(STEP, {}).items()] for own in predictions]
    return pa.table([sentences.tokens, capitals, spans], schema=_ANSWERS)


def _named_phrases(batch: pa.Table) -> pa.Table:
    text = Encoded.of(batch["tokens"])
    keys, phrases, ranks = text.nested(_keys(text).take(text.ids)).to_pylist(), [], []
    for words, spans in zip(keys, batch["spans"].to_pylist(), strict=True):
        for span in spans:
            if span["p"] >= _LEAST_PROBABILITY and span["end"] - span["start"] <= _LONGEST:
                phrases.append("".join(words[span["start"] : span["end"]]))
                ranks.append(-round(span["p"] / UNIT))
    return pa.table([phrases, ranks], schema=_RANKS)


def _counts(shared: Shared[pa.Array], batch: pa.Table) -> pa.Table:
    phrases, capitals = shared(), list(map(set, batch["capitals"].to_pylist()))
    scores = [
        {Span(s["start"], s["end"], s["type"]): s["p"] for s in spans}
        for spans in batch["spans"].to_pylist()
    ]
    rows = []
    for number, start, end, phrase in _uses(
        Phrases(phrases, _LONGEST, ""), Encoded.of(batch["tokens"])
    ):
        own = {s.type: p for s, p in scores[number].items() if s.start == start and s.end == end}
        own[OUTSIDE] = max(_alone(scores[number], start, end) - sum(own.values()), 0)
        rows += [
            (phrase, start in capitals[number], kind, round(p / UNIT)) for kind, p in own.items()
        ]
    numbers, *columns = ([row[part] for row in rows] for part in range(len(POOL)))
    table = pa.table([phrases.take(pa.array(numbers, pa.int64())), *columns], schema=POOL).cast(
        _COUNTS
    )
    return summed(table.filter(pc.field("count") > 0), *POOL.names[:3])


def _bounded(pool: pa.Table) -> pa.Table:
    """A stream's pool would grow without end, so the least named phrases are forgotten."""
    names = summed(pool.filter(pc.field("type") != OUTSIDE).select(["phrase", "count"]), "phrase")
    kept = names.sort_by([("count", "descending"), ("phrase", "ascending")])[:_MOST_PHRASES]
    pool = pool.filter(pc.is_in(pool["phrase"], contiguous(kept["phrase"])))
    return pool.sort_by([(name, "ascending") for name in POOL.names[:3]]).combine_chunks()


def _keys(text: Encoded) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(text.words), _IGNORED, "")


def _uses(phrases: Phrases, text: Encoded) -> Iterator[tuple[int, int, int, int]]:
    return zip(*(column.tolist() for column in phrases.find(text, _keys(text))), strict=True)


def _capitals(words: list[str], views: Sequence[ViewScores]) -> set[int]:
    """The tokens with a capital, as written or as repaired. "Will" is pooled apart from "will"."""
    places = {place for place, word in enumerate(words) if word[:1].isupper()}
    for view, _, _ in views[-1:]:
        places.update(
            at for at, word in zip(view.starts, view.tokens, strict=True) if word[:1].isupper()
        )
    return places


def _alone(scores: SpanScores, start: int, end: int) -> float:
    """The probability that these tokens are no part of a longer name."""
    around = (
        p for (a, b, _), p in scores.items() if a <= start and end <= b and b - a > end - start
    )
    return max(1 - sum(around), 0)
