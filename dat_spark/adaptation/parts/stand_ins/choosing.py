"""Stand-ins: names of the source that a frozen model labels rightly wherever they are put."""

from collections import defaultdict
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark.adaptation.beam_search import KEEP, BeamSearch
from dat_spark.adaptation.span_tagger.constants import CURRENT, Constants
from dat_spark.adaptation.span_tagger.examples import Examples, tally
from dat_spark.adaptation.span_tagger.tagger import Spans
from dat_spark.adaptation.view import Rewrites
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS

# Best first within each label and length.
STAND_INS = pa.schema([("label", pa.string()), ("tokens", WORDS), ("reliability", pa.float64())])

_CANDIDATES = 5
# What each repeat of an inner word is taken to leave of a name's reliability.
_REPEAT_PENALTY = 0.5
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
        label = examples.labels[examples.types[span]]
        # Long names are rare, so a shorter one with an inner word repeated may be the surer.
        for extra in range(longest + 1 - len(words) if len(words) > 2 else 1):
            tokens = words[:1] + words[1:2] * extra + words[1:]
            rows.append((label, tokens, reliability[span] * _REPEAT_PENALTY**extra))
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
    def __init__(
        self, table: pa.Table, labels: list[str], search: BeamSearch, constants: Constants
    ) -> None:
        self._longest = constants.longest_stand_in
        self._table, self._search, language_model = table, search, search.language_model
        phrases = contiguous(table["tokens"])
        self._words, lengths = phrases.flatten(), np.array(phrases.value_lengths())
        self._starts, self._word_ids = offsets_of(lengths), language_model.ids_of(self._words)
        self._rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row, label in enumerate(table["label"].to_pylist()):
            self._rows[labels.index(label), int(lengths[row])].append(row)
        self._best = np.full((len(labels), self._longest + 2), KEEP)
        for group, rows in self._rows.items():
            self._best[group] = rows[0]

        types = np.array([labels.index(label) for label in table["label"].to_pylist()], np.int64)
        reliability: Floats = table["reliability"].to_numpy()
        is_near = (
            reliability >= constants.reliability_share * reliability[self._best[types, lengths]]
        )
        self._singles = np.flatnonzero((lengths == 1) & is_near)
        self._choices = self._search.choices(
            types[self._singles],
            self._word_ids[self._starts[self._singles]],
            np.log10(reliability[self._singles]),
            len(labels),
        )

    def best(self, types: Ints, lengths: Ints) -> Ints:
        """The row of the most reliable stand-in, or `KEEP` if there is none so long."""
        return np.asarray(self._best[types, np.minimum(lengths, self._longest + 1)])

    def listed(self, kind: int, length: int) -> list[list[str]]:
        return [self._table["tokens"][row].as_py() for row in self._rows.get((kind, length), [])]

    def rewrites(self, batch: Encoded, spans: Spans) -> Rewrites:
        """A name of several tokens gets the best stand-in, and a word the one that fits best."""
        rows = self.best(spans.types, spans.ends - spans.starts)
        spans, rows = spans.where(rows != KEEP), rows[rows != KEEP]
        places, owners = spans.tokens
        sources = self._starts[rows[owners]] + places - spans.starts[owners]
        is_single = spans.ends - spans.starts == 1
        if is_single.any():
            words = self._search.language_model.ids_of(batch.words)[batch.ids]
            words[places] = self._word_ids[sources]
            lists = np.full(len(words), KEEP, np.int32)
            lists[spans.starts[is_single]] = spans.types[is_single]
            chosen = self._search.decode(self._choices, lists, words, batch.offsets)
            chosen = chosen[spans.starts[is_single]]
            sources[is_single[owners]] = self._starts[self._singles[chosen]]
        return Rewrites(places, self._words.take(sources))
