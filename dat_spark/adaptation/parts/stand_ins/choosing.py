"""Stand-ins: names of the source that a frozen model labels rightly wherever they are put."""

from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, contiguous, offsets_of, ranks_in_runs
from dat_spark.adaptation.beam_search import KEEP, BeamSearch
from dat_spark.adaptation.parts.stand_ins.design import CURRENT, Design
from dat_spark.adaptation.parts.stand_ins.examples import Examples, tally
from dat_spark.adaptation.parts.stand_ins.span_tagger import TokenSpans
from dat_spark.adaptation.view import Rewrites
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS

# Best first within each label and length.
STAND_INS = pa.schema([("label", pa.string()), ("tokens", WORDS), ("reliability", pa.float64())])

_CANDIDATES = 5
# Each word is taken to have this many more uses in another role.
_SMOOTHING = 3
_LEAST_RELIABILITY = 0.02


def candidates(examples: Examples) -> pa.Table:
    """For each label and length, the frequent names whose ends hardly occur in any other role."""
    text, firsts, reliability = examples.text, examples.phrases[0], _reliability(examples)
    lengths, longest = examples.ends - examples.starts, CURRENT.longest_stand_in
    is_first = firsts == np.arange(len(firsts))
    spans = np.flatnonzero(is_first & (lengths <= longest) & (reliability > _LEAST_RELIABILITY))
    groups = examples.types * (longest + 1) + lengths
    spans = spans[np.lexsort((-reliability[spans], groups[spans]))]
    rows = []
    for span in spans[ranks_in_runs(groups[spans]) < _CANDIDATES]:
        words = text.words.take(text.ids[examples.starts[span] : examples.ends[span]]).to_pylist()
        rows.append((examples.labels[examples.types[span]], words, reliability[span]))
    return ranked(rows)


def _reliability(examples: Examples) -> Floats:
    text, states, counts = examples.text, examples.states, examples.phrases[1]
    uses = tally(text.ids, states, (len(text.words), examples.state_count))
    purity = uses[text.ids, states] / (text.counts[text.ids] + _SMOOTHING)
    return np.asarray(purity[examples.starts] * purity[examples.ends - 1] * counts / (counts + 1))


def ranked(rows: list[tuple[str, list[str], float]]) -> pa.Table:
    """The best few rows of `STAND_INS` for each label and length."""
    rows = sorted(rows, key=lambda row: (row[0], len(row[1]), -row[2]))
    groups = groupby(rows, key=lambda row: (row[0], len(row[1])))
    kept = [row for _, group in groups for row in islice(group, _CANDIDATES)]
    return pa.table([[row[part] for row in kept] for part in range(3)], schema=STAND_INS)


class Chooser:
    """Puts the rows of a table of `STAND_INS` in the place of spans."""

    def __init__(self, table: pa.Table, design: Design, search: BeamSearch) -> None:
        phrases, self._search = contiguous(table["tokens"]), search
        self._words, lengths = phrases.flatten(), np.array(phrases.value_lengths())
        self._starts, self._ids = offsets_of(lengths), search.language_model.ids_of(self._words)
        types = np.array(list(map(design.labels.index, table["label"].to_pylist())), np.int64)
        # The most reliable row of each type and length. The last column is for longer spans.
        self._best = np.full((len(design.labels), design.constants.longest_stand_in + 2), KEEP)
        for row in reversed(range(len(table))):
            self._best[types[row], lengths[row]] = row

        # The language model chooses among the single words that are nearly as reliable as that.
        reliability: Floats = table["reliability"].to_numpy()
        least = design.constants.reliability_share * reliability[self._best[types, lengths]]
        self._singles = rows = np.flatnonzero((lengths == 1) & (reliability >= least))
        words, scores = self._ids[self._starts[rows]], np.log10(reliability[rows])
        self._choices = search.choices(types[rows], words, scores, len(design.labels))

    def rewrites(self, batch: Encoded, spans: TokenSpans) -> Rewrites:
        """A name of several tokens gets the best stand-in, and a word the one that fits best."""
        lengths = np.minimum(spans.ends - spans.starts, self._best.shape[1] - 1)
        rows = self._best[spans.types, lengths]
        spans, rows = spans.where(rows != KEEP), rows[rows != KEEP]
        places, owners = spans.tokens
        sources = self._starts[rows[owners]] + places - spans.starts[owners]
        is_single = spans.ends - spans.starts == 1
        if is_single.any():
            words = self._search.language_model.ids_of(batch.words)[batch.ids]
            words[places] = self._ids[sources]
            lists = np.full(len(words), KEEP, np.int32)
            lists[spans.starts[is_single]] = spans.types[is_single]
            chosen = self._search.decode(self._choices, lists, words, batch.offsets)
            chosen = chosen[spans.starts[is_single]]
            sources[is_single[owners]] = self._starts[self._singles[chosen]]
        return Rewrites(places, self._words.take(sources))
