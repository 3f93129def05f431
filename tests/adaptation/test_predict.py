import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.phrases import Names, name_keys
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import ModelError


class Doubtful:
    """A user's tagger with probabilities."""

    label_names = ("O", "B-X")

    def __call__(self, sentences):
        return [
            [self.label_names[n] for n in own.argmax(1)] for own in self.probabilities(sentences)
        ]

    def probabilities(self, sentences):
        return [np.array([[0.2, 0.8] if w.istitle() else [1, 0] for w in s]) for s in sentences]


def test_confidence_comes_only_from_probabilities(model):
    [[given]], [[voted]] = (
        dat_spark.tag(model, [["met", "Ann"]], tagger)["entities"].to_pylist()
        for tagger in (Doubtful(), Doubtful().__call__)
    )
    assert (given["text"], given["confidence"]) == ("Ann", pytest.approx(0.8))
    assert (voted["text"], voted["confidence"]) == ("Ann", None)


def test_probabilities_of_the_wrong_shape_are_refused(model):
    tagger = Doubtful()
    tagger.label_names = ["O", "B-X", "I-X"]
    with pytest.raises(ModelError, match=r"shape \(2, 2\) for 2 tokens and 3 labels"):
        dat_spark.tag(model, [["met", "Ann"]], tagger)


def test_a_repeated_sentence_is_tagged_once_and_an_empty_token_is_filled(model):
    seen = []

    def tagger(sentences):
        seen.extend(sentences)
        return [["O" if word[0] else "" for word in words] for words in sentences]

    rows = dat_spark.tag(model, pa.table({"tokens": [["a", ""], ["b"]] * 3}), tagger)
    assert len(seen) == 2
    assert rows["predicted_labels"].to_pylist() == [["O", "O"], ["O"]] * 3


def decoded(scores, threshold, rival_share=0.0):
    spans = Spans.listed((*span, score) for span, score in scores.items())
    passing = Decoder(threshold, rival_share).passing(spans)
    return list(best_of(passing, Batch.of_sentences([["abcde"]])))


def test_decoding_keeps_the_best_of_overlapping_spans():
    scores = {
        Span(0, 2, "A"): 0.6,
        Span(1, 3, "B"): 0.7,
        Span(0, 1, "A"): 0.5,
        Span(4, 5, "A"): 0.2,
    }
    assert decoded(scores, 0.5) == [(0, 1, "A"), (1, 3, "B")]


def test_doubt_about_a_name_s_type_does_not_lose_the_name():
    scores = {Span(0, 1, "A"): 0.4, Span(0, 1, "B"): 0.35, Span(3, 4, "A"): 0.4}
    assert decoded(scores, 0.45) == []
    assert decoded(scores, 0.45, rival_share=0.25) == [(0, 1, "A")]


@given(
    st.lists(
        st.text("aZ#\xad\u0130\u03a3\U0001f600", min_size=1, max_size=3), min_size=1, max_size=4
    )
)
def test_a_name_has_one_key_as_a_span_and_as_tokens(words):
    batch = Batch.of_sentences([["\u00e9", "x", *words, "y"]])
    (key,) = name_keys(batch, Spans.listed([(batch.starts[1], batch.ends[-1], "", 0)]))
    firsts, stops, _ = Names(np.array([key])).uses(batch.tokens)
    assert (firsts.tolist(), stops.tolist()) == ([1], [len(words) + 3])
