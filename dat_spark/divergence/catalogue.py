"""The measures: their names, their meaning in plain words, and which way is far."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dat_spark._util.arrays import Floats

TOP_SIZES = (5, 50, 500, 5000)
_NO_ENTITIES = "the frozen model found no entity, or the target was not tagged"


@dataclass(frozen=True)
class Measure:
    title: str
    meaning: str
    distance: Callable[[Floats], Floats] = np.abs
    """Turns values into numbers that grow as two corpora move apart."""
    style: str = ".3f"
    needs_language_model: bool = False
    depends_on_size: bool = False
    """Whether more of the same text changes it, beyond chance."""
    needs_tagger: bool = False
    is_level: bool = False
    """Whether it describes the target alone, so that a value below its reference is far too."""
    why_missing: str = "the stored profile was not scored with this source's language model"
    """The note of a row that has no value."""


def _complement(similarity: Floats) -> Floats:
    return 1 - similarity


_ESTIMATE = partial(
    Measure,
    style=".1f",
    needs_tagger=True,
    is_level=True,
    why_missing="too few entities have a confidence; --reference-tagger needs none",
)
ESTIMATES = {
    "estimated_f1": _ESTIMATE("Estimated F1", "Of the adapted model, with no new labels."),
    "estimated_f1_low": _ESTIMATE("Estimated F1, at least", "The lower end of its 90% interval."),
    "estimated_f1_high": _ESTIMATE("Estimated F1, at most", "The upper end of its 90% interval."),
    "estimated_f1_alone": _ESTIMATE(
        "Estimated F1 alone", "Of the frozen model with no adaptation."
    ),
}

MEASURES = {
    "jensen_shannon": Measure(
        "Jensen-Shannon divergence",
        "How much the word frequencies differ, from 0 (the same) to 1 bit (no word in common).",
        depends_on_size=True,
    ),
    "target_tokens_unknown": Measure(
        "Unknown words in the target",
        "The share of the target's tokens whose word the source never has.",
        style=".1%",
    ),
    "source_tokens_unknown": Measure(
        "Source words that the target lacks",
        "The share of the source's tokens whose word the target never has.",
        style=".1%",
        depends_on_size=True,
    ),
    **{
        f"cosine_top_{size}": Measure(
            f"Cosine over the top {size} words",
            f"How alike the use of the sources' {size} most frequent words is; 1 is the same.",
            _complement,
        )
        for size in TOP_SIZES
    },
    "cosine_punctuation": Measure(
        "Cosine over punctuation",
        "How alike the use of punctuation is; 1 is the same.",
        _complement,
    ),
    "length_difference": Measure(
        "Length difference",
        "The target's mean sentence length in tokens less the source's.",
        style="+.1f",
    ),
    "length_difference_absolute": Measure(
        "Absolute length difference", "The length difference without its sign.", style=".1f"
    ),
    "log_probability": Measure(
        "Log probability",
        "The mean log10 probability of a target sentence under the source's trigram model.",
        style=".1f",
        needs_language_model=True,
    ),
    "perplexity": Measure(
        "Perplexity (PPL)",
        "How surprised the source's trigram model is by each token and sentence end.",
        np.log,
        ",.0f",
        needs_language_model=True,
    ),
    "perplexity1": Measure(
        "Perplexity without sentence ends (PPL1)",
        "The same surprise, spread over the tokens alone.",
        np.log,
        ",.0f",
        needs_language_model=True,
    ),
    "entities_per_token": Measure(
        "Entities per token",
        "How many entities the frozen model finds. The reference is its rate on the source.",
        needs_tagger=True,
        is_level=True,
        why_missing=_NO_ENTITIES,
    ),
    "entity_type_divergence": Measure(
        "Divergence of entity types",
        "How much the mix of types differs from that on the source, from 0 (the same) to 1 bit.",
        depends_on_size=True,
        needs_tagger=True,
        why_missing=_NO_ENTITIES,
    ),
    "entity_confidence": Measure(
        "Confidence of entities",
        "The mean confidence of the entities found. The reference is that on the source.",
        needs_tagger=True,
        is_level=True,
        why_missing="no entity has a confidence",
    ),
    **ESTIMATES,
}
