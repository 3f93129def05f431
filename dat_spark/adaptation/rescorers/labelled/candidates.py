"""The ranges of text that may be a name, and what the frozen model says of each."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, places_in, ranks_in_runs
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.pooled.uses import capitals_of
from dat_spark.corpus.text.documents import Documents, edges_of
from dat_spark.corpus.text.labels import SpanScores

# Stored models rely on these, so changing one needs a new format version.
LONGEST = 8
# A span is a candidate from the first score, and its neighbours from the second.
_LEAST_SCORE, _VARIED_SCORE = 0.01, 0.1
_STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-2, 0), (0, 2))


@dataclass(frozen=True)
class Ranges:
    """Range i is the characters `starts[i]:ends[i]`, on the tokens `firsts[i]:stops[i]`."""

    starts: Ints
    ends: Ints
    firsts: Ints
    stops: Ints

    @classmethod
    def of(cls, documents: Documents, starts: Ints, ends: Ints) -> "Ranges":
        """In order, and each once."""
        keys = np.unique(starts << 32 | ends)
        starts, ends = keys >> 32, keys & 0xFFFF_FFFF
        firsts = np.searchsorted(documents.ends, starts, side="right")
        return cls(starts, ends, firsts, np.searchsorted(documents.starts, ends))

    def __len__(self) -> int:
        return len(self.starts)

    def rows_of(self, starts: Ints, ends: Ints) -> Ints:
        """-1 for a range that is not among these."""
        return places_in(self.starts << 32 | self.ends, starts << 32 | ends)

    def scores(self, scores: SpanScores, types: dict[str, int]) -> Floats:
        """A column for each type. Of types that share one, the best counts."""
        columns = np.array([types.get(span.type, -1) for span in scores], np.int64)
        rows = self.rows_of(*edges_of(scores))
        matrix = np.zeros((len(self), max(types.values(), default=0) + 1))
        is_known = (rows >= 0) & (columns >= 0)
        values = np.minimum(np.fromiter(scores.values(), float, len(scores)), 1)
        np.maximum.at(matrix, (rows[is_known], columns[is_known]), values[is_known])
        return matrix


def folded_words(documents: Documents) -> pa.Array:
    return pc.utf8_lower(documents.encoded.words)


def phrase_uses(documents: Documents, phrases: pa.Array) -> tuple[Ints, Ints, Ints]:
    """The first token of each use of a phrase, the token after its last, and the phrase."""
    batch = documents.encoded
    rows, firsts, stops, found = Phrases(phrases, LONGEST, "").find(batch, folded_words(documents))
    return firsts + batch.offsets[rows], stops + batch.offsets[rows], found


def candidate_ranges(
    evidence: Evidence, scores: SpanScores, is_rare: Bools, known: tuple[Ints, Ints]
) -> Ranges:
    """The scored spans and their neighbours, rare or capitalised words, and the `known` tokens."""
    documents, batch = evidence.documents, evidence.documents.encoded
    likely = [span for span, score in scores.items() if score >= _LEAST_SCORE]
    likely += [span for view in evidence.views for span in view.chosen]
    firsts, stops = documents.token_ranges(
        [s for s, score in scores.items() if score >= _VARIED_SCORE]
    )
    is_odd = matching(batch.words, r"\pL")[batch.ids] & (
        is_rare | capitals_of(evidence.views[-1].text.view)
    )
    singles = np.flatnonzero(is_odd)
    # The runs of such words, as far as the longest name.
    run_firsts = singles[batch.neighbours(is_odd.astype(np.int64), -1, 0)[singles] == 0]
    run_stops = singles[batch.neighbours(is_odd.astype(np.int64), 1, 0)[singles] == 0] + 1
    pairs = singles[batch.neighbours(is_odd.astype(np.int64), 1, 0)[singles] > 0]
    parts = [(firsts + left, stops + right) for left, right in _STEPS]
    parts += [(singles, singles + 1), (pairs, pairs + 2), (run_firsts, run_stops), known]
    firsts, stops = (np.concatenate(column) for column in zip(*parts, strict=True))
    is_valid = (
        (firsts >= 0)
        & (firsts < stops)
        & (stops <= len(batch.ids))
        & (stops - firsts <= 2 * LONGEST)
    )
    firsts, stops = firsts[is_valid], stops[is_valid]
    is_inside = batch.sentences_of(firsts) == batch.sentences_of(stops - 1)
    starts, ends = edges_of(likely)
    return Ranges.of(
        documents,
        np.concatenate([starts, documents.starts[firsts[is_inside]]]),
        np.concatenate([ends, documents.ends[stops[is_inside] - 1]]),
    )


def tokens_of(firsts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Each token of each range, and the range."""
    owners = np.repeat(np.arange(len(firsts)), stops - firsts)
    return firsts[owners] + ranks_in_runs(owners), owners
