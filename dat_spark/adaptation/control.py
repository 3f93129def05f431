"""The user's last word on a translation: words never to rewrite, and pairs to force or ban."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, contiguous
from dat_spark.adaptation.rewriter import CANDIDATES, Rewriter
from dat_spark.adaptation.views import Rewrites, Rewritings, View
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import InputError

Kind = Literal["never", "force", "ban"]

# A model's table named `control`. `replacement` is null where the rule is "never".
CONTROL = pa.schema([(name, pa.string()) for name in ("rule", "word", "replacement")])


class Rule(NamedTuple):
    """`origin` says where the user wrote it."""

    kind: Kind
    word: str
    replacement: str | None
    origin: str

    def __str__(self) -> str:
        if self.kind == "never":
            return f"never rewrite {self.word!r} ({self.origin})"
        return f"{self.kind} {self.word!r} -> {self.replacement!r} ({self.origin})"

    def contradicts(self, forced: "Rule") -> bool:
        """Whether it can't hold beside a rule that forces the same word."""
        if self.kind == "never":
            return forced.replacement != self.word
        return (self.replacement == forced.replacement) == (self.kind == "ban")


def control_table(rules: Iterable[Rule]) -> pa.Table:
    """The same table, and so the same model id, whatever the order and however often repeated."""
    rules = list(rules)
    forced = {rule.word: rule for rule in reversed(rules) if rule.kind == "force"}
    for rule in rules:
        if rule.word in forced and rule.contradicts(forced[rule.word]):
            raise InputError(f"two rules conflict: {forced[rule.word]}, and {rule}")
    rows = sorted({rule[:3] for rule in rules})
    return pa.Table.from_pylist([dict(zip(CONTROL.names, r, strict=True)) for r in rows], CONTROL)


class Controlled:
    """Any method's rewriter, with the rules applied to what it decides."""

    def __init__(self, learned: Rewriter, control: pa.Table) -> None:
        self._learned, self.decision = learned, learned.decision
        words, replacements = (contiguous(control[name]) for name in ("word", "replacement"))
        self._words = Vocabulary(pa.concat_arrays([words, replacements]).drop_null().unique())
        ids, new_ids = self._words.ids_of(words), self._words.ids_of(replacements.fill_null(""))
        kinds = control["rule"].to_numpy()
        # What each word must become. The last place is that of all words with no rule.
        self._fixed = np.full(len(self._words) + 1, -1)
        self._fixed[ids[kinds == "never"]] = ids[kinds == "never"]
        self._fixed[ids[kinds == "force"]] = new_ids[kinds == "force"]
        self._banned = _pairs(ids, new_ids)[kinds == "ban"]

    def rewritings(self, written: View) -> Rewritings:
        """The rules hold in every view, so the frozen model never sees a forced word as it was."""
        learned, batch = self._learned.rewritings(written), written.original
        ids = self._words.ids_of(batch.words)[batch.ids]
        ruled = np.flatnonzero(self._fixed[ids] >= 0)
        views = []
        for view in learned.views:
            places, words = view.rewrites
            banned = places[np.isin(_pairs(ids[places], self._words.ids_of(words)), self._banned)]
            places = np.union1d(ruled, banned)
            wanted = np.where(self._fixed[ids[places]] < 0, ids[places], self._fixed[ids[places]])
            views.append(view.overridden(Rewrites(places, self._words.words.take(wanted))))
        return Rewritings(views, self._ruled(batch, learned.translation))

    def rewrite(self, batch: Encoded) -> Rewrites:
        return self._ruled(batch, self._learned.rewrite(batch))

    def _ruled(self, batch: Encoded, rewrites: Rewrites) -> Rewrites:
        places, words = rewrites
        ids = self._words.ids_of(batch.words)[batch.ids]
        fixed = self._fixed[ids]
        is_banned = np.isin(_pairs(ids[places], self._words.ids_of(words)), self._banned)
        is_allowed = (fixed[places] < 0) & ~is_banned
        forced = np.flatnonzero((fixed >= 0) & (fixed != ids))
        return Rewrites(
            np.concatenate([places[is_allowed], forced]),
            pa.concat_arrays([words.filter(is_allowed), self._words.words.take(fixed[forced])]),
        )

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """A word's rule comes before its learned candidates, and a banned one says so."""
        ids = self._words.ids_of(sentence.words)[sentence.ids]
        rows = [
            {
                "position": position,
                "source": self._words.words[fixed].as_py(),
                "evidence": ["rule: never" if fixed == ids[position] else "rule: force"],
            }
            for position, fixed in enumerate(self._fixed[ids].tolist())
            if fixed >= 0
        ]
        learned = self._learned.explain(sentence, top)
        pairs = _pairs(ids[learned["position"].to_numpy()], self._words.ids_of(learned["source"]))
        for row, is_banned in zip(learned.to_pylist(), np.isin(pairs, self._banned), strict=True):
            rows.append(row | {"evidence": ["rule: ban", *row["evidence"]]} if is_banned else row)
        return pa.Table.from_pylist(rows, CANDIDATES).sort_by("position")


def _pairs(first: Ints, second: Ints) -> Ints:
    """One number for two ids, which is negative if either is."""
    return first.astype(np.int64) << 32 | second
