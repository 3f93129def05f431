"""Made-up English with names, and a frozen model that relies on capitals as real ones do."""

import random

import numpy as np
import pyarrow as pa

PEOPLE = ["Anna", "Boris", "Carla", "Dmitri", "Elena", "Farid", "Greta", "Hugo"]
PLACES = ["Paris", "Lagos", "Quito", "Oslo", "New York", "San Diego"]
GERMAN = [
    f"Gestern haben wir mit {name} über das Wetter und die neue Regierung in der Stadt gesprochen."
    for name in PEOPLE
]
RUSSIAN = "Вчера мы долго говорили с Анной о погоде и о новом правительстве нашего города."  # noqa: RUF001
_THINGS = ["letter", "weather", "meeting", "question", "government", "station", "picture"]
_SENTENCES = [
    "Yesterday we met PER in LOC about the THING .",
    "The THING was sent to PER last week .",
    "We flew to LOC after the THING .",
    "It was PER who asked about the THING in LOC .",
    "Nobody has seen the THING since then .",
    "They think that the THING is better than the THING .",
]


def english(sentences, seed=0, written=str):
    """Labelled sentences, with `written` applied to every word."""
    draw, rows = random.Random(seed), []
    for _ in range(sentences):
        tokens, labels = [], []
        for slot in draw.choice(_SENTENCES).split():
            words = draw.choice({"PER": PEOPLE, "LOC": PLACES, "THING": _THINGS}.get(slot, [slot]))
            for place, word in enumerate(words.split()):
                tokens.append(written(word))
                labels.append(f"{'BI'[place > 0]}-{slot}" if slot in ("PER", "LOC") else "O")
        rows.append({"tokens": tokens, "labels": labels})
    return pa.Table.from_pylist(rows)


def mixed(sentences, seed=1):
    """A third each as written, in lower case and in capitals."""
    styles = enumerate([str, str.lower, str.upper], seed)
    return pa.concat_tables(english(sentences // 3, *style) for style in styles)


class Capitals:
    """Takes a capitalised word inside a sentence for a place after "in", or else a person."""

    label_names = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")

    def __call__(self, sentences):
        each = self.probabilities(sentences)
        return [[self.label_names[number] for number in own.argmax(1)] for own in each]

    def probabilities(self, sentences):
        return [np.eye(5)[list(self._numbers(words))] * 0.95 + 0.01 for words in sentences]

    def _numbers(self, words):
        number = 0
        for place, word in enumerate(words):
            if not (place and word.istitle()):
                number = 0
            elif number:
                number += number % 2
            else:
                is_place = words[place - 1] == "in" or words[place - 2 : place] == ["flew", "to"]
                number = 3 if is_place else 1
            yield number


capitals = Capitals()


def german(sentences):
    return [["B-PERSON" if word in PEOPLE else "O" for word in words] for words in sentences]


def texts_of(rows):
    return [" ".join(words) for words in rows["tokens"].to_pylist()]


def entities_in(rows):
    """Of each tagged row: the text and label of each entity."""
    return [[(e["text"], e["label"]) for e in found] for found in rows["entities"].to_pylist()]
