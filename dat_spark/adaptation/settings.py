"""The settings of `learn`. docs/configuration.md describes each."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from dat_spark.errors import ConfigError

# The settings that only one method reads.
METHOD_OF = {
    **dict.fromkeys(["min_confidence", "tagger_sentences"], "pooled"),
    **dict.fromkeys(["top_k", "iterations", "snippet_length", "context_words"], "paper"),
}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["pooled", "paper"] = "pooled"
    beam: int = Field(25, ge=1, le=10_000)
    # None leaves these two to the method.
    pivot_min_count: PositiveInt | None = None
    pivot_max_ratio: float | None = Field(None, ge=1, allow_inf_nan=False)

    # The pooled method alone has these.
    min_confidence: float = Field(0.5, ge=0.05, le=1)
    tagger_sentences: PositiveInt = 5_000

    # The paper's method alone has these.
    top_k: Literal["auto", "all"] | PositiveInt = "auto"
    iterations: PositiveInt = 15
    snippet_length: int = Field(3, ge=1, le=10)
    context_words: NonNegativeInt = Field(1, le=10)

    @property
    def idle(self) -> list[str]:
        """The settings that were changed, and that this method does not read."""
        changed = self.model_dump(exclude_defaults=True)
        return [name for name in changed if METHOD_OF.get(name, self.method) != self.method]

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
