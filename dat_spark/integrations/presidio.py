"""A recogniser for Presidio's analyser."""

from typing import Any

from presidio_analyzer import EntityRecognizer, RecognizerResult

from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.corpus.text.labels import usual_type
from dat_spark.io.location import PathLike
from dat_spark.workflows.models import pipeline

_PRESIDIO_TYPES = {
    "per": "PERSON",
    "loc": "LOCATION",
    "org": "ORGANIZATION",
    "norp": "NRP",
    "date": "DATE_TIME",
    "time": "DATE_TIME",
}
# Types of the usual corpora that say nothing of a person. With them, "two" would be hidden.
_IMPERSONAL = {
    *("CARDINAL", "ORDINAL", "PERCENT", "QUANTITY", "MONEY"),
    *("EVENT", "LANGUAGE", "LAW", "PRODUCT", "WORK_OF_ART", "MISC"),
}


class DatSparkRecognizer(EntityRecognizer):  # type: ignore[misc]
    """Gives the entities of `pipeline` that may be personal, under Presidio's names for the types.

    Add it to an analyser's registry, so that Presidio's own recognisers go on working.

    Example:
        >>> recognizer = DatSparkRecognizer("model")  # doctest: +SKIP
        >>> analyzer.registry.add_recognizer(recognizer)  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Model | PathLike,
        tagger: Any = None,
        *,
        threshold: Threshold = None,
        language: str = "en",
    ) -> None:
        self._find = find = pipeline(model, tagger, threshold=threshold)
        types = find.model.types_with(find.tagger) or _PRESIDIO_TYPES
        offered = set(map(_presidio_type, types)) - _IMPERSONAL
        super().__init__(sorted(offered), supported_language=language)

    def load(self) -> None:
        """Presidio requires this method, and all is loaded already."""

    def analyze(self, text: str, entities: list[str], nlp_artifacts: Any = None) -> list[Any]:
        results = (
            RecognizerResult(_presidio_type(e["label"]), e["start"], e["end"], _score(e))
            for e in self._find(text)
            if _presidio_type(e["label"]) not in _IMPERSONAL
        )
        return [result for result in results if not entities or result.entity_type in entities]


def _presidio_type(kind: str) -> str:
    return _PRESIDIO_TYPES.get(usual_type(kind), kind)


def _score(entity: dict[str, Any]) -> float:
    """A frozen model that only votes has no confidence."""
    return 1.0 if entity["confidence"] is None else float(entity["confidence"])
