"""P(T|S) for letters: which of the target's unknown words are the source's, mistyped or misscanned.

An error replaces up to two letters by up to two others. The number of times that it turns a word
into another is Poisson, and EM weighs that against the word being new. The target is read once:
its unknown words are summed by context, and each context is scored by the source's language model.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from dat_spark._util.arrays import Floats, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.methods.repair.letters import spelling_log_probabilities
from dat_spark.adaptation.rewriter import TABLE
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.lm.model import END, START, UNKNOWN, LanguageModel

CORRECTIONS = TABLE.append(pa.field("posterior", pa.float64()))
ERRORS = pa.schema(
    [("meant", pa.string()), ("written", pa.string()), ("probability", pa.float64())]
)

_CONTEXTS = pa.schema(
    [("word", pa.string()), *((n, pa.int64()) for n in ("left", "right", "count"))]
)
_RANKS = pa.schema([("word", pa.string()), ("rank", pa.int64())])
_SUMS = pa.schema([("pair", pa.int64()), ("sum", pa.int64())])
_UNIT = 2.0**-16

_MOST_UNKNOWN, _MOST_KNOWN, _KNOWN_COUNT = 50_000, 50_000, 3
_CORRECTABLE = r"^\pL[\pL\pN]{3,23}$"
_ROUNDS = 8
# Before EM: the rate of a slip, the share of it left by each further letter, and the number of
# chances that these are worth.
_FIRST_RATE, _FURTHER_LETTER, _PRIOR_CHANCES = 1e-5, 0.03, 5_000
# A language model of other text is surer of a context than it should be.
_CONTEXT_WEIGHT = 0.7
# An ending that this share of the source's words take makes a new form, and is no error.
_LONGEST_ENDING, _ENDING_SHARE = 3, 0.005
_MIN_POSTERIOR = 0.9


class Pairs(NamedTuple):
    """The candidates of unknown word i are `bounds[i]:bounds[i + 1]`."""

    bounds: Ints
    known: Ints
    errors: Ints


def learn_spelling(
    target: Dataset, words: pa.Table, source: CaseModel, language_model: LanguageModel
) -> dict[str, pa.Table]:
    """The tables `table`, of corrections in lower case, and `errors`."""
    known = words.filter(words["count"].to_numpy() >= _KNOWN_COUNT)
    known = known.filter(matching(contiguous(known["word"]), r"^\pL{3,24}$"))
    known = known.sort_by([("count", "descending"), ("word", "ascending")])[:_MOST_KNOWN]
    step = partial(_contexts, target.share((source, language_model)))
    with target.map(step, _CONTEXTS).sum_by("word", "left", "right").cached() as contexts:
        ranked = (
            contexts.map(_ranks, _RANKS).sum_by("word").smallest(_MOST_UNKNOWN + 1, "rank", "word")
        )
        # The first row, of the empty word, counts all tokens.
        tokens, unknown, counts = (
            -ranked["rank"][0].as_py(),
            contiguous(ranked["word"])[1:],
            -ranked["rank"].to_numpy()[1:],
        )
        pairs, errors = _candidates(unknown.to_pylist(), known["word"].to_pylist())
        spellings = pc.if_else(
            language_model.ids_of(contiguous(known["word"])) == UNKNOWN,
            source.titles(contiguous(known["word"])),
            known["word"],
        )
        shared = contexts.share(
            (Vocabulary(unknown), pairs, language_model.ids_of(spellings), language_model)
        )
        sums = contexts.map(partial(_context_scores, shared), _SUMS).sum_by("pair").collect()
    if not errors:
        return {"table": CORRECTIONS.empty_table(), "errors": ERRORS.empty_table()}
    fit = np.bincount(sums["pair"].to_numpy(), sums["sum"].to_numpy() * _UNIT, len(pairs.known))
    expected = known["count"].to_numpy() * tokens / source.total
    as_new = np.log(len(unknown) / counts / (counts + 1))
    as_new += spelling_log_probabilities(unknown, contiguous(words["word"]))
    chances = _chances(errors, known["word"].to_pylist(), expected)
    further = [max(len(a + b) - 2, 0) * (a != b[::-1]) for a, b in errors]
    first = _FIRST_RATE * _FURTHER_LETTER ** np.array(further)
    posteriors, rates = _em(pairs, counts, expected, _CONTEXT_WEIGHT * fit, as_new, chances, first)

    owners, is_kept = (
        np.repeat(np.arange(len(unknown)), np.diff(pairs.bounds)),
        posteriors >= _MIN_POSTERIOR,
    )
    columns = [
        known["word"].take(pairs.known),
        unknown.take(owners),
        rates[pairs.errors],
        posteriors.round(3),
    ]
    used = np.unique(pairs.errors[is_kept])
    found = pa.table([*zip(*errors, strict=True), rates], schema=ERRORS).take(used)
    return {
        "table": pa.table(columns, schema=CORRECTIONS).filter(is_kept),
        "errors": found.sort_by([("probability", "descending")]),
    }


def _em(
    pairs: Pairs,
    counts: Ints,
    expected: Floats,
    fit: Floats,
    as_new: Floats,
    chances: Floats,
    first: Floats,
) -> tuple[Floats, Floats]:
    """The posterior of each pair and the rate of each error."""
    owners = np.repeat(np.arange(len(counts)), np.diff(pairs.bounds))
    uses, posteriors, totals = counts[owners], np.zeros(len(owners)), np.zeros(len(first))
    for _ in range(_ROUNDS):
        # A word is left out of its own error's rate, or any frequent name would prove itself one.
        others = np.maximum(totals[pairs.errors] - posteriors * uses, 0)
        rates = (others + _PRIOR_CHANCES * first[pairs.errors]) / (
            chances[pairs.errors] + _PRIOR_CHANCES
        )
        means = expected[pairs.known] * rates
        log_odds = uses * np.log(means) - means - special.gammaln(uses + 1) + fit - as_new[owners]
        odds = np.exp(np.minimum(log_odds, 50))
        posteriors = odds / (1 + np.bincount(owners, odds, len(counts)))[owners]
        totals[:] = np.bincount(pairs.errors, posteriors * uses, len(first))
    rates = (totals + _PRIOR_CHANCES * first) / (chances + _PRIOR_CHANCES)
    return posteriors, np.minimum(rates, 1).round(9)


def _contexts(shared: Shared[tuple[CaseModel, LanguageModel]], batch: pa.Table) -> pa.Table:
    (source, language_model), text = shared(), Encoded.of(batch["tokens"])
    lower = pc.utf8_lower(text.words)
    is_unknown = matching(lower, _CORRECTABLE) & (source.counts(lower) == 0)
    places, ids = np.flatnonzero(is_unknown[text.ids]), language_model.ids_of(text.words)[text.ids]
    columns = [
        pa.concat_arrays([pa.array([""]), lower.take(text.ids[places])]),
        np.append(UNKNOWN, text.neighbours(ids, -1, START)[places]),
        np.append(UNKNOWN, text.neighbours(ids, 1, END)[places]),
        np.append(len(ids), np.ones(len(places))).astype(np.int64),
    ]
    return summed(pa.table(columns, schema=_CONTEXTS), "word", "left", "right")


def _ranks(batch: pa.Table) -> pa.Table:
    return pa.table([batch["word"], pc.negate(batch["count"])], schema=_RANKS)


def _context_scores(
    shared: Shared[tuple[Vocabulary, Pairs, Ints, LanguageModel]], batch: pa.Table
) -> pa.Table:
    """How much likelier each candidate is between a word's neighbours than anywhere."""
    unknown, pairs, ids, language_model = shared()
    words = unknown.ids_of(batch["word"])
    rows = np.repeat(
        np.arange(len(words)), np.where(words < 0, 0, np.diff(np.append(pairs.bounds, 0))[words])
    )
    numbers = pairs.bounds[words[rows]] + ranks_in_runs(rows)
    left, right, counts = (batch[name].to_numpy()[rows] for name in ("left", "right", "count"))
    candidates = ids[pairs.known[numbers]].astype(np.int64)
    scores = language_model.association(left, candidates) + language_model.association(
        candidates, right
    )
    sums = np.rint(scores * np.log(10) / _UNIT).astype(np.int64) * counts
    return summed(pa.table([numbers, sums], schema=_SUMS), "pair")


def _candidates(unknown: list[str], known: list[str]) -> tuple[Pairs, list[tuple[str, str]]]:
    """Words that agree once a gap is cut in each, and the distinct errors between them."""
    wanted, stems = defaultdict(list), set(known)

    def endings_of(word: str) -> list[str]:
        return [word[-size:] for size in range(1, _LONGEST_ENDING + 1) if word[:-size] in stems]

    counts = Counter(ending for word in known for ending in endings_of(word))
    endings = {ending for ending, count in counts.items() if count > _ENDING_SHARE * len(known)}
    for number, word in enumerate(unknown):
        for key in _gapped(word) if endings.isdisjoint(endings_of(word)) else ():
            wanted[key].append(number)
    found = {
        (number, other)
        for other, word in enumerate(known)
        for key in _gapped(word)
        for number in wanted.get(key, ())
    }
    errors: dict[tuple[str, str], int] = {}
    rows = [
        (number, other, errors.setdefault(error, len(errors)))
        for number, other in sorted(found)
        if (error := _error(known[other], unknown[number]))
    ]
    owners, others, numbers = np.array(rows, np.int64).reshape(-1, 3).T
    bounds = offsets_of(np.bincount(owners, minlength=len(unknown)))
    return Pairs(bounds, others, numbers), list(errors)


def _gapped(word: str) -> Iterator[str]:
    for size in range(min(3, len(word) - 2)):
        for start in range(len(word) - size + 1):
            yield f"{word[:start]} {word[start + size :]}"


def _error(meant: str, written: str) -> tuple[str, str] | None:
    """None for what is likelier another form of the word: letters added or lost at its end."""
    start = _shared_start(meant, written)
    end = _shared_start(meant[start:][::-1], written[start:][::-1])
    old, new = meant[start : len(meant) - end], written[start : len(written) - end]
    is_ending = end == 0 and (not old or not new or len(old + new) > 2) and old != new[::-1]
    return None if is_ending or abs(len(old) - len(new)) > 1 else (old, new)


def _shared_start(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _chances(errors: list[tuple[str, str]], known: list[str], expected: Floats) -> Floats:
    """How often the target should hold the letters that each error starts from."""
    totals: dict[str, float] = defaultdict(float)
    for word, count in zip(known, expected.tolist(), strict=True):
        totals[""] += count * len(word)
        for start in range(len(word)):
            totals[word[start]] += count
            totals[word[start : start + 2]] += count * (start + 1 < len(word))
    return np.array([totals[meant] for meant, _ in errors])
