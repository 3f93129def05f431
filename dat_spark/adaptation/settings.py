"""The settings of `learn`, and its methods. This imports nothing heavy, since `--help` reads it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from dat_spark.errors import ConfigError


class Method(NamedTuple):
    """A way to learn a model: the parts that it fits, and the settings that they read."""

    parts: Sequence[str]
    settings: Sequence[str]
    needs_source: bool = True
    # More careful settings, which `learn --check` tries too.
    safer_settings: Sequence[Mapping[str, object]] = ()


_OF_EVERY_METHOD = ("method", "min_documents")
_OF_TRANSLATION = ("beam", "pivot_min_count", "pivot_max_ratio")
_OF_POOLED = (*_OF_TRANSLATION, "min_confidence", "tagger_sentences")
_OF_PAPER = (*_OF_TRANSLATION, "top_k", "iterations", "snippet_length", "context_words")

METHODS = {
    "pooled": Method(
        ["stand-ins"], _OF_POOLED, safer_settings=[{"min_confidence": 0.7}, {"min_confidence": 0.9}]
    ),
    "paper": Method(["paper"], _OF_PAPER),
    "repair": Method(["repair", "pool"], ["pooled_sentences"], False, [{"pooled_sentences": 0}]),
    "repair+pooled": Method(
        ["repair", "stand-ins", "pool"],
        ["pooled_sentences", *_OF_POOLED],
        safer_settings=[{"method": "repair"}],
    ),
    "none": Method([], [], needs_source=False),
}


def methods_with(setting: str) -> list[str]:
    """The names of the methods that read a setting."""
    return [name for name, own in METHODS.items() if setting in (*_OF_EVERY_METHOD, *own.settings)]


class Settings(BaseModel):
    """Each field is a keyword of `learn`, a flag with this help, and a Spark ML param."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal[*METHODS] = Field(  # type: ignore[valid-type]
        "pooled", description="How to learn. By default it is chosen to suit the frozen model."
    )
    min_documents: PositiveInt = Field(
        2, description="The model keeps no word or phrase that fewer documents of the target have."
    )
    pooled_sentences: NonNegativeInt = Field(
        100_000,
        description="For repair: the frozen model's answers are added up over this many sentences.",
    )
    min_confidence: float = Field(
        0.5, ge=0.05, le=1, description="For pooled: a name is rewritten from this probability."
    )
    tagger_sentences: PositiveInt = Field(
        5_000, description="For pooled: the frozen model reads this many sentences of each corpus."
    )
    beam: int = Field(
        25, ge=1, le=10_000, description="The search for a translation keeps this many hypotheses."
    )
    # None leaves these two to the method.
    pivot_min_count: PositiveInt | None = Field(
        None, description="A word is never rewritten if both corpora have it this many times."
    )
    pivot_max_ratio: float | None = Field(
        None,
        ge=1,
        allow_inf_nan=False,
        description="A word of both corpora may be rewritten if its rates differ by this factor.",
    )
    top_k: Literal["auto", "all"] | PositiveInt = Field(
        "all",
        description="For paper: how many of the source's snippets to keep: all, auto or a number.",
    )
    iterations: PositiveInt = Field(15, description="For paper: EM runs this many rounds.")
    snippet_length: int = Field(
        3, ge=1, le=10, description="For paper: a snippet has this many words."
    )
    context_words: NonNegativeInt = Field(
        1, le=10, description="For paper: two snippets must share this many words on each side."
    )

    @property
    def idle(self) -> list[str]:
        """The settings that were changed, and that this method does not read."""
        changed = self.model_dump(exclude_defaults=True)
        return [name for name in changed if self.method not in methods_with(name)]

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings, or a `ConfigError` that says in one line what is wrong with them."""
        try:
            return cls(**values)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            if name not in cls.model_fields:
                known = ", ".join(cls.model_fields)
                raise ConfigError(f"{name!r} is not a setting; these are: {known}") from None
            causes = [fault["msg"] for fault in error.errors() if fault["loc"][0] == name]
            wanted = ", or ".join(cause.removeprefix("Input should be ") for cause in causes)
            raise ConfigError(f"{name} is {values[str(name)]!r}; it must be {wanted}") from None
