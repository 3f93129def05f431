"""The user's last word on a translation: words never to rewrite, and pairs to force or ban."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.chain import AnyChain, Chain
from dat_spark.adaptation.part import Candidate, Rewriter
from dat_spark.adaptation.view import Rewrites, Rewriting, View
from dat_spark.corpus.options import Style
from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.corpus.text.tokeniser import tokenise
from dat_spark.errors import InputError, warn
from dat_spark.io.location import PathLike

Kind = Literal["never", "force", "ban"]
Words = PathLike | Iterable[str]
Pairs = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]

# `replacement` is null where the rule is "never".
CONTROL = pa.schema([(name, pa.string()) for name in ("rule", "word", "replacement")])


@dataclass(frozen=True, eq=False, repr=False)
class Control(Rewriter):
    """The rules hold in every view, so the frozen model never sees a forced word as it was."""

    name = "control"
    is_stated = True

    control: pa.Table

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        return rewriting.changed(self._ruled)

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """A word's rule comes before its learned candidates, and a banned one says so."""
        words = rewriting.last.batch.sentences[0]
        found = [
            Candidate(place, new, None, ["rule: never" if new == word else "rule: force"])
            for place, word in enumerate(words)
            if (new := self._fixed.get(word))
        ]
        for candidate in earlier:
            is_banned = (words[candidate.position], candidate.source) in self._banned
            evidence = ["rule: ban"] * is_banned + candidate.evidence
            found.append(candidate._replace(evidence=evidence))
        return found

    def _ruled(self, view: View) -> View:
        written, (places, new) = view.batch.tokens, view.rewrites
        words = written.strings[written.ids]
        is_ruled = np.array([word in self._fixed for word in written.strings], bool)[written.ids]
        pairs = zip(words[places], new.to_pylist(), strict=True)
        is_ruled[places] |= np.array([pair in self._banned for pair in pairs], bool)
        wanted = [self._fixed.get(word, word) for word in words[is_ruled]]
        return view.overridden(Rewrites(np.flatnonzero(is_ruled), pa.array(wanted, pa.string())))

    @cached_property
    def _fixed(self) -> dict[str, str]:
        """What each word must become."""
        rows = self.control.to_pylist()
        return {r["word"]: r["replacement"] or r["word"] for r in rows if r["rule"] != "ban"}

    @cached_property
    def _banned(self) -> set[tuple[str, str]]:
        rows = self.control.to_pylist()
        return {(row["word"], row["replacement"]) for row in rows if row["rule"] == "ban"}


def control_of(chain: Chain) -> pa.Table:
    return part.control if (part := chain.part(Control)) else CONTROL.empty_table()


def with_control(chain: AnyChain, control: pa.Table) -> AnyChain:
    return chain.with_parts(*[Control(control)] * bool(len(control)), without=[Control])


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


def _checked_table(rules: Iterable[Rule]) -> pa.Table:
    """The same table, and so the same model id, whatever the order and however often repeated."""
    rules = list(rules)
    forced = {rule.word: rule for rule in reversed(rules) if rule.kind == "force"}
    for rule in rules:
        if rule.word in forced and rule.contradicts(forced[rule.word]):
            raise InputError(f"two rules conflict: {forced[rule.word]}, and {rule}")
    rows = sorted({rule[:3] for rule in rules})
    return pa.Table.from_pylist([dict(zip(CONTROL.names, r, strict=True)) for r in rows], CONTROL)


def read_control(
    never: Words | None = None,
    force: Pairs | None = None,
    ban: Pairs | None = None,
    encoding: str = "utf-8",
) -> pa.Table:
    """The checked table of rules. Each list is a file's path, or the words or pairs themselves."""
    lists: dict[Kind, Words | Pairs | None] = {"never": never, "force": force, "ban": ban}
    rules: list[Rule] = []
    for kind, given in lists.items():
        if isinstance(given, str | os.PathLike):
            rules += _file_rules(kind, os.fspath(given), encoding)
        elif given is not None:
            entries = given.items() if isinstance(given, Mapping) else given
            for number, entry in enumerate(entries, 1):
                cells = entry if isinstance(entry, tuple | list) else [entry]
                rules.append(_rule(kind, cells, f"{kind}, entry {number}"))
    return _checked_table(rules)


def warn_if_split(control: pa.Table, style: Style | None) -> None:
    """A rule matches one token, so it never fires on a word that the tokeniser cuts up."""
    if style is None:
        return
    words = control["word"].unique()
    split = tokenise(words, style).nested().to_pylist()
    for word, tokens in zip(words.to_pylist(), split, strict=True):
        if len(tokens) > 1:
            warn(
                f"the rule for {word!r} won't match raw text, "
                f"which this model splits as {' '.join(tokens)!r}"
            )
            return


def _file_rules(kind: Kind, path: str, encoding: str) -> Iterator[Rule]:
    for row in named_rows(path, _columns(kind), encoding):
        cells = [row.cells[name] for name in _columns(kind)]
        cells = [str(cell) if type(cell) is int else cell for cell in cells]
        yield _rule(kind, cells, f"{path}, line {row.number}")


def _columns(kind: Kind) -> list[str]:
    return ["word"] if kind == "never" else ["word", "replacement"]


def _rule(kind: Kind, cells: Sequence[object], origin: str) -> Rule:
    names = _columns(kind)
    if len(cells) != len(names):
        raise InputError(f"{origin}: expected a {' and its '.join(names)}")
    for name, cell in zip(names, cells, strict=True):
        if cell == "":
            raise InputError(f"{origin}: the {name} is missing")
        if isinstance(cell, date):
            raise InputError(
                f"{origin}: the {name} became the date {cell:%d %b %Y}; type it as text"
            )
        if not isinstance(cell, str) or cell.split() != [cell]:
            raise InputError(f"{origin}: the {name} {cell!r} is not one token")
    word, *replacement = map(str, cells)
    if kind == "ban" and replacement == [word]:
        raise InputError(f"{origin}: {word!r} is banned from staying itself; force another word")
    return Rule(kind, word, replacement[0] if replacement else None, origin)
