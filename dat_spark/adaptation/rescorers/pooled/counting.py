"""Count the frozen model's answers for each phrase over the target."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, contiguous
from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.privacy import document_counts, document_numbers
from dat_spark.adaptation.rescorers.pooled.uses import (
    LONGEST,
    POOL,
    UNIT,
    PhraseFinder,
    capitals_of,
    phrases_of,
)
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores
from dat_spark.frozen.adapter import Adapter

_MOST_PHRASES, _LEAST_PROBABILITY = 300_000, 0.05
_DOCUMENT = "document_number"
_SPAN = pa.struct({"start": pa.int64(), "end": pa.int64(), "type": pa.string(), "p": pa.float64()})
# Spark sums by numbers and strings.
_COUNTS = POOL.set(1, pa.field("capital", pa.int32())).insert(3, pa.field("document", pa.int64()))
_RANKS = pa.schema([("phrase", pa.string()), ("rank", pa.int64())])


def learn_pool(model: Model, inputs: LearningInputs) -> dict[str, pa.Table]:
    if not model.pools_answers or inputs.target_text is None or inputs.tagger is None:
        return {}
    if len(inputs.tagger.members) > 1:  # Each has a pool of its own.
        return {}
    report("Pooling the frozen model's answers over the target")
    return {"pool": pooled_over(model, inputs.target_text, inputs.tagger)}


def pooled_over(model: Model, rows: Dataset, tagger: Adapter) -> pa.Table:
    """The model's `pool`, with the answers on up to `pooled_sentences` of these rows added."""
    known, sentences = model.tables.get("pool", POOL.empty_table()), model.settings.pooled_sentences
    if not sentences or not len(sample := sample_of(rows, sentences)[0]):
        return known
    sample = sample.append_column(_DOCUMENT, pa.array(document_numbers(sample)))
    # A row holds a whole chunk, so that the places of its spans stay true.
    schema = pa.schema(
        {
            "rows": pa.list_(pa.struct(sample.schema)),
            "capitals": pa.list_(pa.bool_()),
            "spans": pa.list_(_SPAN),
        }
    )
    step = partial(_answers, rows.share(model.before("pooled")), rows.share(tagger), schema)
    with map_chunks(rows, sample, step, schema).cached() as answers:
        ranked = answers.map(_named_phrases, _RANKS).sum_by("phrase")
        new = ranked.smallest(_MOST_PHRASES, "rank", "phrase")["phrase"]
        phrases = pa.chunked_array([contiguous(known["phrase"]), contiguous(new)]).unique()
        counts = answers.map(partial(_counts, rows.share(phrases)), _COUNTS)
        found = counts.sum_by(*_COUNTS.names[:4]).collect()
    numbers = pc.index_in(found["phrase"], phrases).to_numpy()
    spread = document_counts(numbers, found["document"].to_numpy(), len(phrases))
    is_kept = (spread >= model.settings.min_documents) | np.array(
        pc.is_in(phrases, contiguous(known["phrase"])), bool
    )
    found = found.filter(is_kept[numbers]).drop_columns("document").cast(POOL)
    return _bounded(summed(pa.concat_tables([known, found]), *POOL.names[:3]))


def _answers(
    model: Shared[Model], tagger: Shared[Adapter], schema: pa.Schema, chunk: pa.Table
) -> pa.Table:
    prediction = predict(model(), Documents(chunk), tagger())
    scores = prediction.scores if tagger().output == "spans" else {}
    rows = contiguous(chunk.to_struct_array())
    capitals = capitals_of(prediction.evidence.views[-1].text.view)
    spans = [(*span, min(score, 1.0)) for span, score in scores.items()]
    return pa.table(
        [pa.ListArray.from_arrays([0, len(rows)], rows), [capitals], [spans]], schema=schema
    )


def _chunks(batch: pa.Table) -> Iterator[tuple[Documents, Bools, SpanScores]]:
    for rows, capitals, spans in zip(*batch.columns, strict=True):
        starts, ends, types, scores = (column.to_pylist() for column in spans.values.flatten())
        documents = Documents(pa.Table.from_struct_array(rows.values))
        yield (
            documents,
            np.array(capitals.values, bool),
            dict(zip(map(Span, starts, ends, types), scores, strict=True)),
        )


def _named_phrases(batch: pa.Table) -> pa.Table:
    tables = []
    for documents, _, scores in _chunks(batch):
        firsts, stops = documents.token_ranges(scores)
        lengths = (stops - firsts).tolist()
        spans = [
            s
            for s, n in zip(scores, lengths, strict=True)
            if scores[s] >= _LEAST_PROBABILITY and n <= LONGEST
        ]
        ranks = [-round(scores[span] / UNIT) for span in spans]
        tables.append(pa.table([phrases_of(documents, spans), ranks], schema=_RANKS))
    return pa.concat_tables(tables)


def _counts(phrases: Shared[pa.Array], batch: pa.Table) -> pa.Table:
    finder, counts = PhraseFinder(phrases()), Counter[tuple[int, int, str, int]]()
    for documents, capitals, scores in _chunks(batch):
        by_range = defaultdict[tuple[int, int], dict[str, float]](dict)
        for (start, end, kind), score in scores.items():
            by_range[start, end][kind] = score
        uses = finder.uses(documents, capitals, scores)
        rows = documents.encoded.sentences_of(np.searchsorted(documents.ends, uses.starts, "right"))
        found = *uses, uses.alone(scores), documents.rows[_DOCUMENT].to_numpy()[rows]
        for start, end, phrase, has_capital, alone, number in zip(
            *(c.tolist() for c in found), strict=True
        ):
            types = by_range.get((start, end), {})
            for kind, share in (*types.items(), (OUTSIDE, max(alone - sum(types.values()), 0))):
                counts[phrase, has_capital, kind, number] += round(share / UNIT)
    keys = [key for key, count in counts.items() if count > 0]
    numbers, *columns = ([key[part] for key in keys] for part in range(4))
    columns = [
        phrases().take(pa.array(numbers, pa.int64())),
        *columns,
        [counts[key] for key in keys],
    ]
    return pa.table(columns, schema=_COUNTS)


def _bounded(pool: pa.Table) -> pa.Table:
    """A stream's pool would grow without end, so the least named phrases are forgotten."""
    names = summed(pool.filter(pc.field("type") != OUTSIDE).select(["phrase", "count"]), "phrase")
    kept = names.sort_by([("count", "descending"), ("phrase", "ascending")])[:_MOST_PHRASES]
    pool = pool.filter(pc.is_in(pool["phrase"], contiguous(kept["phrase"])))
    return pool.sort_by([(name, "ascending") for name in POOL.names[:3]]).combine_chunks()
