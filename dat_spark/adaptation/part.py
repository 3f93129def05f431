"""What a part of a model is, and the evidence that it is given.

A part is a frozen dataclass. Its fields are all that decides its answers: Arrow tables, numbers,
strings, and lists, mappings and dataclasses of those. `storage.py` saves whatever they hold. What
a part builds from them, such as a hash table, is a `cached_property`, so workers build their own.

A document's result must never depend on the other documents of its batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats
from dat_spark.adaptation.reading import ViewAnswer
from dat_spark.adaptation.view import Rewriting
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.frozen.description import Description
from dat_spark.frozen.protocol import Projection
from dat_spark.lm.model import Frequencies

# `probability` is P(target | source).
WORD_PAIRS = pa.schema({"source": pa.string(), "target": pa.string(), "probability": pa.float64()})
# The scores of what the user has stated. No probability reaches them, so they are never outvoted.
CONFIRMED, CERTAIN = 1.5, 2.0


class Candidate(NamedTuple):
    """A word that could stand in for the token at `position`, with the reasons in plain words."""

    position: int
    source: str
    score: float | None
    evidence: list[str]


class Draft(NamedTuple):
    """A part's own answers, for all rows but those that it leaves to the frozen model."""

    giver: str
    spans: Spans
    is_doubted: Bools
    doubts: Floats


class WantedVectors(NamedTuple):
    """The last view's vectors, by this frozen model or encoder."""

    source: Description
    projection: Projection


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that is known of a batch once the frozen model has read its views."""

    rewriting: Rewriting
    answers: Sequence[ViewAnswer]
    frequencies: Frequencies
    # The user's name for each of the frozen model's types that the labels call otherwise.
    type_names: Mapping[str, str] = field(default_factory=dict)
    # What the rules of the user's own pipeline found in the text as it is written.
    certain: Spans = NO_SPANS
    # Where there are several frozen models, the `average` of each.
    members: Mapping[str, Spans] = field(default_factory=dict)
    draft: Draft | None = None
    # For each token, where a scorer has `wanted_vectors` and the frozen model read something.
    vectors: Floats | None = None

    @property
    def batch(self) -> Batch:
        return self.rewriting.last.batch

    @property
    def has_probabilities(self) -> bool:
        return any(answer.has_probabilities for answer in self.answers)

    @cached_property
    def capitals(self) -> Bools:
        """Which tokens have a capital, as they are written or in the last view."""
        return self.rewriting.last.capitals

    @cached_property
    def total_weights(self) -> Floats:
        """For each row. It is 0 where the frozen model read nothing."""
        return np.asarray(sum(answer.view.weights for answer in self.answers))

    @cached_property
    def average(self) -> Spans:
        """The scores over all views. A span is weighed as the sentence in which it starts."""
        if len(heard := [answer for answer in self.answers if answer.view.weights.any()]) == 1:
            return heard[0].spans
        weighed = []
        for answer in heard:
            rows = self.batch.rows_of(answer.spans)
            shares = answer.view.weights[rows] / self.total_weights[rows]
            weighed.append(answer.spans.scored(answer.spans.scores * shares))
        return Spans.joined(weighed, np.add)

    @cached_property
    def unanimous(self) -> Spans:
        """The entities that the frozen model gave in every view that has a say."""
        spans = Spans.joined(answer.chosen for answer in self.answers)
        rows, is_agreed = self.batch.rows_of(spans), np.ones(len(spans), bool)
        for answer in self.answers:
            is_agreed &= answer.chosen.holds(spans) | (answer.view.weights[rows] == 0)
        return spans[is_agreed]


@dataclass(frozen=True, eq=False, repr=False)
class Stored:
    """The base of a dataclass that a model holds. Only its fields travel to the workers."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


class Part(Stored):
    """A rewriter, a scorer, or both. `catalogue.py` lists them in the order in which they run."""

    name: ClassVar[str]
    # The user's word holds in every language, and comes after all that was learned.
    is_stated: ClassVar[bool] = False

    def types(self, given: set[str]) -> set[str]:
        """The types that the model can give, if the parts before this one give these."""
        return given

    def for_another_tagger(self) -> "Part | None":
        """What is left of it with another frozen model than the one that it was learned with."""
        return self

    def for_redaction(self) -> "Part | None":
        """What is left of it where a missed name is a leak."""
        return self

    def held_out(self) -> "Part":
        """As it would be if it had never seen the labelled sentence that it is given."""
        return self


class Rewriter(Part, ABC):
    """Changes what the frozen model is shown."""

    # Whether it splits, joins or drops tokens. Jobs then add the last view as `repaired_text`.
    changes_tokens: ClassVar[bool] = False

    @abstractmethod
    def rewrite(self, rewriting: Rewriting) -> Rewriting: ...

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """For one sentence as it reaches this part: the earlier candidates, and its own best."""
        return earlier

    @property
    def word_pairs(self) -> pa.Table:
        """What it has learned of single words, as `WORD_PAIRS`."""
        return WORD_PAIRS.empty_table()


class Scorer(Part, ABC):
    """Changes the scores of spans, adds spans, or takes them away."""

    # Whether its scores are probabilities even where the frozen model only votes.
    is_calibrated: ClassVar[bool] = False
    # Whether it has a `draft`.
    answers_first: ClassVar[bool] = False

    @abstractmethod
    def rescore(self, evidence: Evidence, spans: Spans) -> Spans: ...

    def draft(self, rewriting: Rewriting) -> Draft | None:
        """Answers that spare the frozen model some rows. `rescore` finds them in the evidence."""
        return None

    @property
    def wanted_vectors(self) -> WantedVectors | None:
        """`rescore` finds them in the evidence."""
        return None

    @property
    def renames(self) -> Mapping[str, str]:
        """The frozen model's types that it gives under another name, or drops as O."""
        return {}
