"""What a method declares about itself. Declaring one imports none of its heavy code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class MethodSettings(BaseModel):
    """The base of a method's settings. Each field's description is the help of its flag."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class WordTranslationSettings(MethodSettings):
    """Of the methods that replace the target's own words and keep the pivots."""

    beam: int = Field(25, ge=1, le=10_000, description="Hypotheses that the decoder keeps.")
    # None leaves these two to the method.
    pivot_min_count: PositiveInt | None = Field(
        None, description="Occurrences that a pivot needs on each side."
    )
    pivot_max_ratio: float | None = Field(
        None, ge=1, allow_inf_nan=False, description="How far a pivot's two frequencies may differ."
    )


@dataclass(frozen=True)
class Method:
    """Code is named as `module:name`, and imported when it is first needed."""

    name: str
    settings: type[MethodSettings]
    # A function from the `LearningInputs` to a `Learned`.
    learner: str
    # The `Rewriter` classes, by the key that a stored model names in place of code.
    rewriters: Mapping[str, str]
    # A function from the stored tables and their format version to today's tables.
    migration: str | None = None
    needs_source: bool = True
    # More careful settings, which `learn --check` tries too.
    safer_settings: Sequence[Mapping[str, object]] = ()
