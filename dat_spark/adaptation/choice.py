"""Choose the method that suits a frozen model, where the user has named none."""

import random
from collections.abc import Sequence

from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.settings import methods_with
from dat_spark.corpus.text.labels import entity_spans, f1_between
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from

_SENTENCES, _FEWEST_NAMES = 150, 20
# A model scores this F1 only on what it was trained on.
_TRAINING_F1 = 0.9
# A model that finds this share of its names again once they are respelled needs no stand-ins.
_NEW_NAME_RECALL = 0.6
_LETTERS = ("aeiou", "bcdfghklmnprstvw")


def chosen_method(lessons: Lessons) -> tuple[str, str]:
    """The method's name, and the reason in plain words."""
    if not lessons.sources:
        return "repair", "there is no source"
    for name in sorted(lessons.settings.model_dump(exclude_defaults=True)):
        if "pooled" in methods_with(name) and "repair" not in methods_with(name):
            return "pooled", f"{name} is one of its settings"
    if lessons.tagger is None or lessons.tagger.is_pretrained is False:
        return "pooled", "no pretrained tagger is given"

    is_pretrained = lessons.tagger.is_pretrained
    sample = lessons.source.sample(_SENTENCES)
    tokens = [words or [] for words in sample["tokens"].to_pylist()]
    labels = labels_from(lessons.tagger, tokens)
    if lessons.tagger.output == "tags":
        return "repair" if is_pretrained else "pooled", "the tagger gives plain tags"
    is_labelled = "labels" in sample.column_names and not sample["labels"].null_count
    knows_source = is_labelled and f1_between(sample["labels"].to_pylist(), labels) >= _TRAINING_F1
    if knows_source and not is_pretrained:
        return "pooled", "the tagger seems to know only the source"
    if sum(len(entity_spans(tags)) for tags in labels) < _FEWEST_NAMES:
        return "repair" if is_pretrained else "pooled", "the source has few of the tagger's names"
    if _new_name_recall(lessons.tagger, tokens, labels) >= _NEW_NAME_RECALL:
        return "repair", "the tagger can find names that it has never seen"
    if is_pretrained and not knows_source:
        return "repair+pooled", "the tagger misses names that it has never seen"
    return "pooled", "the tagger seems to know only the source"


def _new_name_recall(tagger: Adapter, tokens: list[list[str]], labels: list[list[str]]) -> float:
    """The share of its own names in which it still marks a word once their letters are changed."""
    choose, sentences, names = random.Random(0).choice, [], []

    def respelled(letter: str) -> str:
        new = next((choose(kind) for kind in _LETTERS if letter.lower() in kind), letter)
        return new.upper() if letter.isupper() else new

    for words, tags in zip(tokens, labels, strict=True):
        # Dates and amounts are not names, and are lost once respelled.
        spans = [s for s in sorted(entity_spans(tags)) if _is_name(words[s.start : s.end])]
        inside = {place for span in spans for place in range(span.start, span.end)}
        changed = ("".join(map(respelled, w)) if i in inside else w for i, w in enumerate(words))
        sentences.append(list(changed))
        names.append(spans)
    hits = [
        any(other.start < span.end and span.start < other.end for other in entity_spans(found))
        for spans, found in zip(names, labels_from(tagger, sentences), strict=True)
        for span in spans
    ]
    return sum(hits) / max(len(hits), 1)


def _is_name(words: Sequence[str]) -> bool:
    return not any(word[:1].isdigit() for word in words)
