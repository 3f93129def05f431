"""Count the frozen model's answers for each name over the target."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous, offsets_of
from dat_spark._util.progress import report
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.parts.pool.part import POOL, STEP, Plausibility, Pool, Uses
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.adaptation.parts.repair.part import Repair
from dat_spark.adaptation.phrases import LONGEST, Names, name_keys
from dat_spark.adaptation.privacy import common_keys, holders_of, is_identifying
from dat_spark.adaptation.sampling import results, sample_of
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import summed
from dat_spark.corpus.spans import NO_SPANS
from dat_spark.corpus.text.labels import OUTSIDE, USUAL_NAMES, usual_type
from dat_spark.frozen.description import matching_members

_MOST_NAMES, _LEAST_PROBABILITY = 300_000, 0.05
# A type is one of names if this share of its uses has a capital. Persons and the like need less,
# since on noisy text a frozen model gives their types to many scraps of words.
_NAME_SHARE, _USUAL_NAME_SHARE, _FEWEST_USES = 0.6, 0.25, 3
_MUCH_TOKENS = 600_000
# A type is a main one if it has this share of the target's entities.
_MAIN_SHARE = 0.1


def fit(chain: Chain, lessons: Lessons) -> Chain:
    """Weighing probabilities needs a source, or a frozen model that shows the case of words."""
    if lessons.target is None or (tagger := lessons.tagger) is None or tagger.is_encoder:
        return chain
    if chain.members:
        # Each member reads the text as the whole mix will, with the user's rules applied.
        rules, members = [p for p in chain.before(Pool).parts if p.is_stated], []
        for member, name in zip(
            chain.members, matching_members(chain.frozen, tagger) or (), strict=True
        ):
            fitted = fit(member.with_parts(*rules), replace(lessons, tagger=tagger.members[name]))
            members.append(fitted.with_parts(without=list(map(type, rules))))
        return replace(chain, members=tuple(members))
    report("Pooling the frozen model's answers over the target")
    pool = chain.part(Pool) or Pool(POOL.empty_table())
    pool = replace(pool, pool=counted(pool.pool, chain.before(Pool), lessons))
    is_new = chain.part(Pool) is None
    has_weights = lessons.sources or tagger.word_counts or tagger.gives_only_chosen
    if is_new and (repair := chain.part(Repair)) and has_weights:
        kind = tagger.reads_subwords, tagger.gives_only_chosen
        pool = with_plausibility(pool, repair.source, *kind)
    return chain.with_parts(pool).with_facts(pooled_phrases=len(pool.pool["key"].unique()))


def with_plausibility(
    pool: Pool, source: CaseModel, reads_subwords: bool, gives_only_chosen: bool = False
) -> Pool:
    name = "much text" if source.total >= _MUCH_TOKENS else "little text"
    if gives_only_chosen:
        name = f"chosen spans, {name}"
    elif reads_subwords:
        name = "sub-words"
    linear = Linear.shipped("plausibility", name)
    return replace(pool, plausibility=Plausibility(source, _name_types(pool.pool), linear))


def main_types(chain: Chain) -> set[str]:
    """Those that are common in the target, as far as a pool shows."""
    if chain.voting is not None:
        return {chain.voting.names[0].get(kind, kind) for kind in main_types(chain.members[0])}
    counts = _by_type(pool.pool) if (pool := chain.part(Pool)) else {}
    return {kind for kind, count in counts.items() if count >= _MAIN_SHARE * sum(counts.values())}


def counted(known: pa.Table, chain: Chain, lessons: Lessons) -> pa.Table:
    """The pool, with the answers on up to `pooled_sentences` of the target added."""
    target, tagger, fewest = lessons.target, lessons.tagger, lessons.settings.min_documents
    assert target is not None
    assert tagger is not None
    sentences = lessons.settings.pooled_sentences
    if not sentences or not len(sample := sample_of(target, sentences)[0]):
        return known
    batch, (found,) = Batch(sample), results([chain], target, sample, tagger)
    spans = found.spans if tagger.output == "spans" else NO_SPANS
    spans, keys = spans.scored(np.minimum(spans.scores, 1)), name_keys(batch, spans)
    (firsts, stops), identifiers = (
        batch.token_ranges(spans),
        offsets_of(is_identifying(batch.tokens, fewest)),
    )
    is_named = (spans.scores >= _LEAST_PROBABILITY) & (stops - firsts <= LONGEST)
    is_named &= identifiers[stops] == identifiers[firsts]
    names = Names(np.union1d(known["key"].to_numpy(), keys[is_named]))

    # Each use counts for the types that it was given, and for O as far as it stands alone.
    uses = Uses.of(names, batch, found.capitals, spans, keys)
    pairs = uses.ranges.overlaps(spans)
    given = pairs.theirs[pairs.has_same_range]
    outside = uses.alone(spans) - pairs.totals(spans.scores[pairs.theirs] * pairs.has_same_range)
    owners = np.concatenate([pairs.mine[pairs.has_same_range], np.arange(len(outside))])
    types = np.concatenate([spans.types[given], np.full(len(outside), OUTSIDE)])
    counts = np.rint(np.concatenate([spans.scores[given], outside]) / STEP).astype(np.int64)
    owners, types, counts = owners[counts > 0], types[counts > 0], counts[counts > 0]

    keys = names.keys.keys[uses.names[owners]]
    common = common_keys(keys, holders_of(sample), batch.rows_of(uses.ranges)[owners], fewest)
    new = pa.table([keys, uses.has_capital[owners], types.tolist(), counts], schema=POOL)
    new = new.filter(np.isin(keys, np.append(common, known["key"])))
    return _bounded(summed(pa.concat_tables([known, new]), *POOL.names[:3]))


def _bounded(pool: pa.Table) -> pa.Table:
    """A stream's pool would grow without end, so the least named are forgotten."""
    names = summed(pool.filter(pc.field("type") != OUTSIDE).select(["key", "count"]), "key")
    kept = names.sort_by([("count", "descending"), ("key", "ascending")])[:_MOST_NAMES]
    pool = pool.filter(pc.is_in(pool["key"], contiguous(kept["key"])))
    return pool.sort_by([(name, "ascending") for name in POOL.names[:3]]).combine_chunks()


def _by_type(pool: pa.Table) -> dict[str, float]:
    named = summed(pool.filter(pc.field("type") != OUTSIDE).select(["type", "count"]), "type")
    return {row["type"]: STEP * row["count"] for row in named.to_pylist()}


def _name_types(pool: pa.Table) -> list[str]:
    uses, as_name = _by_type(pool), _by_type(pool.filter(pool["capital"]))
    shares = {k: _USUAL_NAME_SHARE if usual_type(k) in USUAL_NAMES else _NAME_SHARE for k in uses}
    return sorted(k for k, n in as_name.items() if n >= max(shares[k] * uses[k], _FEWEST_USES))
