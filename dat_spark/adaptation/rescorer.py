"""What a rescorer is, and what it declares about itself. Declaring one imports none of its code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dat_spark.corpus.text.labels import SpanScores

if TYPE_CHECKING:
    from dat_spark.adaptation.prediction.evidence import Evidence

# From the frozen model's answers on a batch and its spans' scores so far, to new scores. It must
# not modify its arguments, and a document's result must not depend on the other documents.
Rescorer = Callable[["Evidence", SpanScores], SpanScores]
# The score of what the user has stated. No probability reaches it, so it is never outvoted.
CERTAIN = 2.0


@dataclass(frozen=True)
class RescorerKind:
    """Code is named as `module:name`, and imported when it is first needed."""

    name: str
    # A model has this rescorer if it has the first of these. With none, every model has it.
    tables: tuple[str, ...]
    # A function from a model to the `Rescorer`.
    builder: str
    # A function from the model so far and the `LearningInputs` to the tables, if it has any to add.
    learner: str | None = None
    # Whether its tables hold for only the frozen model that they were learned with.
    is_tied_to_tagger: bool = False
