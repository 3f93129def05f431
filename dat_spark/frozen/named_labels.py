"""Names for a tagger's numbered labels, given after its SPEC as in `#O,B-PER,I-PER`."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.marginals import LabelSet
from dat_spark.frozen.protocol import Tagger
from dat_spark.frozen.transformer import Classifier, Transformer

_NUMBERED = re.compile(r"(?:LABEL[-_])?(\d+)", re.IGNORECASE)


def with_label_names(tagger: Tagger, names: list[str]) -> Tagger:
    if isinstance(tagger, Transformer):
        return _RenamedTransformer.of(tagger, names)
    return _Renamed(tagger, names)


class _RenamedTransformer(Transformer):
    @classmethod
    def of(cls, tagger: Adapter, names: list[str]) -> Self:
        if (count := len(tagger.model.labels.names)) != len(names):
            raise ConfigError(f"{tagger.name} has {count} labels, and {len(names)} names are given")
        return cls(tagger.name, ",".join(names), repr(tagger), tagger).loaded()

    def load(self) -> Classifier:
        classifier: Classifier = self.payload.model
        return replace(classifier, labels=LabelSet(str(self.layer).split(",")))


@dataclass(frozen=True)
class _Renamed:
    tagger: Tagger
    names: list[str]

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [list(map(self._name, labels)) for labels in self.tagger(sentences)]

    def _name(self, label: Any) -> Any:
        if not (found := _NUMBERED.fullmatch(str(label))):
            return label
        if int(found[1]) >= len(self.names):
            raise ConfigError(f"the tagger gave {label}, and {len(self.names)} names are given")
        return self.names[int(found[1])]
