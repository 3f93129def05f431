import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning, InputError, OutputError
from tests.english import capitals, english


@pytest.fixture(scope="module")
def model():
    return dat_spark.learn(english(300), english(100, 1), tagger=capitals, method="repair")


def found(model, text, tagger=capitals):
    rows = dat_spark.tag(model, pa.table({"text": [text]}), tagger, entities=True).to_pylist()
    assert all(text[row["start"] : row["end"]] == row["text"] for row in rows)
    return [(row["text"], row["label"]) for row in rows]


def test_a_pattern_marks_characters_in_any_script_and_the_first_row_holds(model):
    ruled = model.controlled(patterns=[(r"@\d+", "O"), (r"@\w+", "ORG"), (r"R-\d\d", "ROOM")])
    assert found(ruled, "We met @12 and @Müller in R-104 with Anna.") == [
        ("@Müller", "ORG"),
        ("R-10", "ROOM"),
        ("Anna", "PER"),
    ]


def test_a_hyphen_may_follow_a_class_in_brackets(model):
    ruled = model.controlled(patterns=[(r"[\w-\.]+@\w+", "EMAIL")])
    assert ("a_b-c.é@home", "EMAIL") in found(ruled, "write to a_b-c.é@home today")


def test_a_long_list_finds_each_of_its_patterns(model):
    listed = model.controlled(patterns=[(rf"\bpart{n}\b", "PART") for n in range(3_000)])
    assert found(listed, "see part7 and part2999") == [("part7", "PART"), ("part2999", "PART")]


def test_o_takes_a_word_out_of_a_name(model):
    assert found(model.controlled(patterns={r"\bDear\b": "o"}), "We met Dear Anna today.") == [
        ("Anna", "PER")
    ]


def test_the_frozen_model_never_sees_what_is_hidden(model):
    seen = []

    def watching(sentences):
        seen.extend(word for words in sentences for word in words)
        return capitals(sentences)

    hiding = dat_spark.learn(None, english(5), method="none", patterns=[(r"Secret\d+", "Hide")])
    assert found(hiding, "We met in Secret12 Oslo. Secret7", watching) == [("Oslo", "LOC")]
    assert not [word for word in seen if "ecret" in word]


def test_a_file_has_phrases_too_and_patterns_leave_the_other_lists(model, tmp_path):
    (tmp_path / "p.csv").write_text(
        "My rules\r\nPhrase;Pattern;Type\r\nthe (big) one;;ORG\r\n\r\nan;;ORG\r\n"
    )
    ruled = dat_spark.control(model.controlled(never=["x"]), patterns=tmp_path / "p.csv")
    assert found(ruled, "We can see THE (big)\none.") == [("THE (big)\none", "ORG")]
    assert len(ruled.control) == len(ruled.controlled(never=["y"]).patterns) - 1 == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("(a,ORG", "missing"),
        ("a*,ORG", "empty text"),
        ("a,", "needs a type"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_row(model, tmp_path, row, cause):
    (tmp_path / "p.csv").write_text(f"pattern,type\nok,O\n{row}\n")
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        model.controlled(patterns=tmp_path / "p.csv")


def test_a_pattern_that_would_backtrack_for_ever_ends(model):
    with pytest.raises(InputError, match="takes too long; simplify it"):
        found(model.controlled(patterns=[("(a+)+b", "ORG")]), "a" * 20_000)


@pytest.mark.parametrize(
    ("pattern", "text", "match"),
    [
        (r"\bJos\w\b", "We met José today.", "José"),
        (r"\bcafé\b", "At the cafe\u0301 now.", "cafe\u0301"),
        (r"O'Hara", "We met O\u2019Hara today.", "O\u2019Hara"),
        (r"Jo\sLee", "We met Jo\u00a0Lee today.", "Jo\u00a0Lee"),
        (
            r"\b\u0418\u0432\u0430\u043d\b",
            "To \u0418\u0432\u0430\u043d now.",
            "\u0418\u0432\u0430\u043d",
        ),
        (r"K[^\W\d]+", "We met Kühn today.", "Kühn"),
        (r"R\d{,3}", "In R12 today.", "R12"),
        pytest.param(r"(?s)BEGIN.*END", *[f"BEGIN {'It is so. ' * 600}END"] * 2, id="long"),
        (r"(?<=no\. )\d+", "See no. 42 today.", "42"),
        (r"\x{e9}t\Q(\E", "An ét( today.", "ét("),
    ],
)
def test_a_pattern_matches_text_as_people_type_it(model, pattern, text, match):
    assert (match, "X") in found(model.controlled(patterns=[(pattern, "X")]), text)


def marks_handles(sentences):
    return [
        ["B-PER" if w[0] == "@" or (w == "Please" and "!" in s) else "O" for w in s]
        for s in sentences
    ]


def test_review_offers_one_pattern_for_many_handles_and_passes_over_common_words():
    text = [
        [f"@{1000 + n}", "Please", "please", "write", "!" if n == 0 else "."] for n in range(30)
    ]
    model = dat_spark.learn(None, text, method="none")
    sheet = dat_spark.review(model, text, marks_handles)
    assert sheet.select(["phrase", "count"]).to_pylist() == [
        {"phrase": ["pattern:", r"@\d+"], "count": 30}
    ]
    reviewed = model.reviewed(sheet.set_column(4, "answer", [["hide"]]))
    assert found(reviewed, "Ask @77777 now", marks_handles) == []


def test_a_slip_about_a_frequent_word_does_not_mark_every_use(model):
    sheet = pa.table(
        {"phrase": [["the"], ["zorg"]], "suggested": ["O", "O"], "answer": ["PER", "PER"]}
    )
    with pytest.warns(DatSparkWarning, match="'the' is a frequent word"):
        reviewed = model.reviewed(sheet)
    assert found(reviewed, "Nobody has seen the zorg since then.") == [("zorg", "PER")]


def test_a_filled_sheet_is_not_replaced_until_its_answers_are_stored(model, tmp_path):
    (sheet := tmp_path / "q.csv").write_text("phrase,answer\nAnna,LOC\n")
    with pytest.raises(OutputError, match="1 answers that the model lacks"):
        dat_spark.review(model, english(20), capitals, output=sheet, overwrite=True)
    dat_spark.review(model.reviewed(sheet), english(20), capitals, output=sheet, overwrite=True)
    assert "LOC\n" not in sheet.read_text()


def test_a_second_sheet_adds_to_the_first_and_says_what_it_changes(model, tmp_path):
    first = pa.table({"phrase": [["Anna"], ["Hugo"]], "answer": ["O", "O"]})
    dat_spark.review(model, answers=first, output=tmp_path / "m")
    with pytest.warns(DatSparkWarning, match="changes 1 earlier answers.*Hugo"):
        both = dat_spark.review(
            model,
            answers=pa.table({"phrase": [["Hugo"]], "answer": ["LOC"]}),
            output=tmp_path / "m",
            overwrite=True,
        )
    assert both.answers["answer"].to_pylist() == ["O", "LOC"]
