"""A frozen model for each language, given as one."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self
from uuid import uuid4

from dat_spark.corpus.text.languages import code_of
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.protocol import Output


class Multilingual(Adapter):
    """Its payload has an adapter for each language's code."""

    @classmethod
    def of(cls, taggers: Mapping[str, Adapter]) -> Self:
        by_code = {code_of(str(language)): tagger for language, tagger in taggers.items()}
        if not taggers or None in by_code or len(by_code) < len(taggers):
            raise ConfigError("give one tagger for each language, under a code such as en")
        return cls(", ".join(map(str, by_code)), None, uuid4().hex, by_code)

    def load(self) -> Any:
        return self.payload

    @property
    def by_language(self) -> Mapping[str, Adapter]:
        return dict(self.payload)

    @cached_property
    def output(self) -> Output:
        return "tags" if any(t.output == "tags" for t in self.by_language.values()) else "spans"

    @property
    def labels(self) -> list[str] | None:
        each = [tagger.labels for tagger in self.by_language.values()]
        return None if None in each else sorted({name for labels in each for name in labels or ()})

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        raise ConfigError(
            "this job takes the frozen model of one language; give that one, with --language"
        )
