from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.frozen.mentions import spans_in
from dat_spark.frozen.protocol import WrongAnswerError

TEXT = "We flew to New York."
PLAIN, SCORED = (11, 19, "LOC", None), (11, 19, "LOC", 0.5)


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ({"start": 11, "end": 19, "label": "LOC"}, PLAIN),
        ({"start": 11, "end": 19, "text": "New York", "label": "LOC", "score": 0.5}, SCORED),
        (
            {"start": 11, "end": 19, "word": "ny", "entity_group": "LOC", "score": np.float32(0.5)},
            SCORED,
        ),
        ({"BeginOffset": 11, "EndOffset": 19, "Type": "LOC", "Score": 0.5}, SCORED),
        ({"offset": 11, "length": 8, "category": "LOC", "confidenceScore": 0.5}, SCORED),
        ({"entity": "New York", "type": "LOC", "start": None}, PLAIN),
        ({"name": "new  york", "type": "LOC"}, PLAIN),
        (SimpleNamespace(start=3, end=5, start_char=11, end_char=19, label=7, label_="LOC"), PLAIN),
        (SimpleNamespace(start=11, end=19, entity_type="LOC", score=0.5), SCORED),
        (namedtuple("Span", "label text")("LOC", "New York"), PLAIN),
        ((11, 19, "LOC"), PLAIN),
        ([np.int64(11), np.int64(19), "LOC", 0.5], SCORED),
        (("LOC", 11, 19), PLAIN),
        (("New York", 11, 19, "LOC"), PLAIN),
        ((11, 19, "LOC", "New York"), PLAIN),
        (("New York", "LOC"), PLAIN),
        (("New York", "LOC", 0.5), SCORED),
    ],
)
def test_the_usual_spellings_are_read(span, expected):
    assert spans_in(TEXT, [span], "characters") == ([expected], 0)


def test_labelled_tokens_are_joined():
    tokens = [(8, 10, "O"), (11, 14, "B-LOC"), (15, 19, "I-LOC")]
    given = [dict(zip(("start", "end", "entity"), token, strict=True)) for token in tokens]
    assert spans_in(TEXT, given, "characters") == ([PLAIN], 0)


@pytest.mark.parametrize(
    "span",
    [
        *[(11, 99, "LOC"), (-5, -1, "LOC"), (19, 11, "LOC"), (10, 11, "LOC"), (11, 19, "FOOD")],
        *[("New York", 12, 20, "LOC"), ("Paris", "LOC"), ("Yor", "LOC"), (" ", "LOC")],
    ],
)
def test_a_span_that_is_not_there_is_counted_and_dropped(span):
    assert spans_in(TEXT, [span, PLAIN[:3]], "characters", ["LOC"]) == ([PLAIN], 1)


def test_a_name_is_found_wherever_it_is_whole_words():
    text = "Ann, Anna and ann met Ann in 去北京了."
    found, _ = spans_in(text, [("Ann", "PER"), ("北京", "LOC")], "characters")
    assert [span[:2] for span in found] == [(0, 3), (22, 25), (30, 32)]
    twice = [("Washington", "PER"), ("Washington", "LOC")]
    found, _ = spans_in("Washington left Washington", twice, "characters")
    assert [span[2] for span in found] == ["PER", "LOC"]


@given(st.text(), st.text(), st.sampled_from([("utf-16", "utf-16-le", 2), ("bytes", "utf-8", 1)]))
def test_declared_offsets_lead_to_the_same_characters(before, after, unit):
    offsets, encoding, width = unit
    start, end = (len(part.encode(encoding)) // width for part in (before, before + "Zoë😀"))
    found = spans_in(f"{before}Zoë😀{after}", [(start, end, "PER")], offsets)
    assert found == ([(len(before), len(before) + 4, "PER", None)], 0)


def test_offsets_are_never_guessed():
    in_utf_16 = {"start": 3, "end": 6, "text": "Ann", "label": "PER"}
    assert spans_in("😀 Ann left", [in_utf_16], "characters") == ([], 1)
    assert spans_in("😀 Ann left", [(1, 6, "PER")], "utf-16") == ([], 1)


@pytest.mark.parametrize(
    "given",
    [
        None,
        "LOC",
        {"label": "LOC"},
        ["O"],
        [{"label": "GOOD", "score": 1}],
        [(0, 2)],
        [(0, 2, "X", 80)],
    ],
)
def test_what_is_no_list_of_spans_is_refused(given):
    with pytest.raises(WrongAnswerError):
        spans_in(TEXT, given, "characters")
