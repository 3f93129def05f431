from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.spark.versions import from_arrow
from tests.english import capitals, english, mixed

CLEAN = english(1_500).select(["tokens"])


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(CLEAN, mixed(300), tagger=capitals)


def entities(model, text, tagger=capitals):
    rows = dat_spark.tag(model, pa.table({"text": [text]}), tagger, entities=True)
    return [(text[row["start"] : row["end"]], row["label"]) for row in rows.to_pylist()]


def test_case_is_judged_sentence_by_sentence(repair):
    evaluation = dat_spark.evaluate(repair, mixed(150, seed=7), capitals)
    assert evaluation.before.f1 < 60
    assert evaluation.after.f1 > 95


@pytest.mark.parametrize("written", [str, str.lower, str.upper, str.title])
def test_each_style_gets_its_case_back(repair, written):
    words = "We flew to New York after the meeting .".split()
    assert repair.translate([list(map(written, words))]) == [words]


def test_the_summary_says_what_was_found_and_claims_no_gain(repair):
    assert repair.settings.method == "repair"
    assert "33% of sentences have lost their case" in repair.facts["found"]
    assert 0.5 < repair.facts["changed_answers_share"] < 0.8
    assert "no gain is verified" in repair.facts["unverified"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("We flew to #NewYork after the meeting.", "#NewYork"),
        ("We flew to La\u00adgos after the meeting.", "La\u00adgos"),
        ("We flew to Qui\u00ac to after the meeting.", "Qui\u00ac to"),
        ("We flew to \U0001f600 oslo after the meeting http://example.org/a", "oslo"),
    ],
)
def test_a_name_is_found_through_clutter(repair, text, name):
    assert entities(repair, text) == [(name, "LOC")]


def test_real_words_and_new_names_keep_their_spelling(repair):
    written = "It was Zorblat who asked about the lettter and the weathers .".split()
    assert repair.translate([written]) == [written]


def test_lost_case_with_no_source_gets_the_command_for_one():
    lower, edited = (
        dat_spark.learn(None, english(50, 0, style)).facts for style in (str.lower, str)
    )
    assert "dat-spark fetch --corpus english" in lower["advice"]
    assert "advice" not in edited


def test_the_frozen_model_s_vocabulary_stands_in_for_a_source(distilbert):
    model = dat_spark.learn(None, english(30, 0, str.lower), tagger=distilbert, pooled_sentences=0)
    assert model.translate([["we", "flew", "to", "denver"]]) == [["We", "flew", "to", "Denver"]]


def test_a_name_seen_clearly_is_found_where_it_is_seen_badly():
    def after_met(sentences):
        return [["B-PER" if a == "met" else "O" for a in ["", *words[:-1]]] for words in sentences]

    target = [["We", "met", "Zorblat", "on", "day", str(day)] for day in range(20)]
    found = [
        entities(
            dat_spark.learn(CLEAN, target, tagger=after_met, method="repair", pooled_sentences=n),
            "It was Zorblat who asked.",
            after_met,
        )
        for n in (0, 100)
    ]
    assert found == [[], [("Zorblat", "PER")]]


def test_the_target_s_well_written_sentences_stand_in_for_a_source():
    model = dat_spark.learn(None, mixed(600), tagger=capitals)
    assert dat_spark.evaluate(model, mixed(150, seed=7), capitals).after.f1 > 90


@pytest.mark.parametrize("target", [[["a"]], [["."]], [["OK", "!"]], [["\U0001f600"], []]])
@pytest.mark.parametrize("source", [None, CLEAN[:50]], ids=["no source", "source"])
def test_a_tiny_target_gives_a_working_model(source, target):
    model = dat_spark.learn(source, target, tagger=capitals, method="repair")
    assert ("Anna", "PER") in entities(model, "Yesterday we met Anna.")


def test_well_written_text_is_read_once_and_other_text_twice_at_most(repair):
    def tokens_sent(corpus):
        sentences, sent = list({tuple(own) for own in corpus["tokens"].to_pylist()}), []
        dat_spark.tag(repair, list(map(list, sentences)), lambda s: sent.extend(s) or capitals(s))
        return sum(map(len, sent)) / sum(map(len, sentences))

    assert tokens_sent(english(100, 9)) == 1
    assert tokens_sent(english(100, 9, str.title)) <= 2


_PIECES = (
    "we met anna in #NewYork La\u00adgos Qui\u00ac to pic- ture U . S ' s \U0001f600 cafÃ© \u201c İ"
)
_TEXTS = st.lists(
    st.tuples(
        st.sampled_from([*_PIECES.split(), "OSLO", "Hugo", "www.x.org", "&amp;", "\u200b"]),
        st.sampled_from([" ", " ", "  ", "\n", ""]),
    ).map("".join),
    min_size=1,
).map("".join)


@given(st.lists(_TEXTS.filter(lambda text: any(map(str.isalpha, text))), min_size=1, max_size=4))
def test_offsets_slice_the_untouched_text_under_splits_and_joins(repair, texts):
    def every_token(sentences):
        return [["B-X"] * len(words) for words in sentences]

    table = pa.table({"id": list(map(str, range(len(texts)))), "text": texts})
    for tagger in (capitals, every_token):
        for row in dat_spark.tag(repair, table, tagger).to_pylist():
            assert len(row["predicted_labels"]) == len(row["tokens"])
            ends = [0]
            for entity in row["entities"]:
                piece = texts[int(row["document_id"])][entity["start"] : entity["end"]]
                assert piece == entity["text"]
                start, first = entity["start"] - row["text_start"], entity["first_token"]
                assert row["starts"][first] <= start < row["ends"][first]
                end, last = entity["end"] - row["text_start"], entity["last_token"]
                assert row["starts"][last] < end <= row["ends"][last]
                assert entity["start"] >= ends[-1]
                ends.append(entity["end"])


def test_inspect_shows_each_view_and_why_a_label_won(repair):
    found = dat_spark.inspect(repair, sentence="we flew to oslo", tagger=capitals)
    assert found["views"][-1]["tokens"] == ["We", "flew", "to", "Oslo"]
    [span] = [span for span in found["spans"] if span["outcome"] == "chosen"]
    assert (span["text"], span["type"]) == ("oslo", "LOC")
    assert {found["views"][-1]["name"], "after pool"} <= span["scores"].keys()


def test_spark_learns_and_tags_alike(spark, repair):
    target = mixed(300)
    frames = [from_arrow(spark, table).repartition(3) for table in (CLEAN, target)]
    model = dat_spark.learn(*frames, tagger=capitals)
    assert model.id == repair.id

    def rows(table):
        columns = ["tokens", "predicted_labels", "repaired_text", "entities"]
        return sorted(map(str, table[columns].map(str).to_numpy().tolist()))

    on_spark = dat_spark.tag(model, frames[1], capitals, pandas=True)
    assert rows(on_spark) == rows(dat_spark.tag(repair, target, capitals, pandas=True))


def test_on_a_small_target_a_capital_does_not_spread_over_its_sentence(english):
    messages = Path(dat_spark.__file__).parent / "workflows/demo_messages.jsonl"
    model = dat_spark.learn(target=messages, tagger=english)
    words = "Is it true that Microsoft is buying you ?".split()
    assert model.translate([words]) == [words]
    assert dat_spark.evaluate(model, messages, english, label_map="PERSON=PER,GPE=LOC").gain.low > 0


def test_a_transformer_s_vocabulary_gives_no_capitals_to_function_words(distilbert):
    messages = Path(dat_spark.__file__).parent / "workflows/demo_messages.jsonl"
    model = dat_spark.learn(target=messages, tagger=distilbert)
    [words] = model.translate(["but it is in the north of france that he left the bag".split()])
    assert {"France", "it", "is", "in", "the", "of", "that", "he"} <= {*words}
    assert not {"It", "Is", "In", "The", "Of", "That", "He"} & {*words}
