"""What is hidden in one cell: patterns and identifiers first, and then names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from dat_spark.adaptation.redaction.cells import Cell
from dat_spark.adaptation.redaction.names import Names, joined
from dat_spark.adaptation.redaction.structure import structural_names
from dat_spark.corpus.text.identifiers import find_identifiers, merged
from dat_spark.corpus.text.labels import OUTSIDE, Span


@dataclass(frozen=True)
class Findings:
    """What one cell shows by itself."""

    text: str
    # The matches of the user's patterns, and the identifiers that are to be hidden.
    certain: list[Span]
    names: list[Span]
    # The characters that the user has said are no name, or wants to keep.
    kept: set[int]

    @classmethod
    def of(
        cls,
        cell: Cell,
        words: list[Span],
        matches: list[Span],
        person: str | None,
        keep_types: Collection[str],
    ) -> Self:
        """`words` are the model's findings. `person` is the type of persons, if they are hidden."""
        identifiers = find_identifiers(cell.text, cell.heading)
        wanted = _characters(span for span in identifiers if span.type in keep_types)
        # `O` says only that a match is no name. A review asks that of handles and codes, and its
        # answer must not uncover them.
        kept = wanted | _characters(match for match in matches if match.type == OUTSIDE)
        certain = [match for match in matches if match.type != OUTSIDE]
        certain += [span for span in identifiers if not wanted.issuperset(range(*span[:2]))]
        # The words of `12 Mill Road` and of `@acme_news` are no names to look for elsewhere.
        taken = _characters(identifiers) | kept
        words = [word for word in words if not taken.issuperset(range(*word[:2]))]
        shown = structural_names(cell.text, cell.heading) if person else ()
        named = [Span(start, end, str(person)) for start, end in shown]
        words += [name for name in named if name.start not in taken]
        # The name that an address spells, as `nora.bell@` does, is no part of the name before it.
        spelled = [name for name in named if name.start in taken and name.start not in kept]
        return cls(cell.text, certain, joined(cell.text, words) + spelled, kept)

    def hidden(self, names: Names) -> list[Span]:
        """All that is to be hidden in the cell, given the names of its whole record."""
        taken = _characters(self.certain) | self.kept
        words = [*self.names, *names.uses(self.text)]
        free = [word for word in words if not taken.issuperset(range(*word[:2]))]
        return merged(self.certain + joined(self.text, free))


def _characters(spans: Iterable[Span]) -> set[int]:
    return {at for start, end, _ in spans for at in range(start, end)}
