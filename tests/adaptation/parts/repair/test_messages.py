"""Messages as people write them. The frozen model knows each name only when it is well written."""

import json
import tracemalloc

import pyarrow as pa
import pytest

import dat_spark
from tests.english import capitals
from tests.english import english as made_up
from tests.pipelines import names_in, ruler

NAMES = {
    **dict.fromkeys(["Procter & Gamble", "Rolls-Royce", "SAS", "L'Oréal"], "ORG"),
    **dict.fromkeys(["Málaga", "Zürich", "Connecticut", "Minneapolis"], "GPE"),
    **dict.fromkeys(["Irene Adler", "Anne-Marie Dupont"], "PERSON"),
}
CLEAN = [*made_up(300)["tokens"].to_pylist(), *[["We", "met", "Anne", "and", "Dupont", "."]] * 9]
CLEAN += [["We", "flew", "to", place, "."] for place in ("Connecticut", "Minneapolis") * 5]


@pytest.fixture(scope="module")
def frozen():
    """With no rule that could be certain, and no pattern that allows for a line end."""
    pipeline = ruler({})
    pipeline.get_pipe("entity_ruler").add_patterns(
        [{"label": v, "pattern": k} for k, v in NAMES.items()]
    )
    return pipeline


@pytest.fixture(scope="module")
def repair(frozen):
    texts = [f"SAS cancelled flight number {n} to the north." for n in range(60)]
    texts += [f"RT @news{n}: the meeting is over" for n in range(60)]
    return dat_spark.learn(CLEAN, pa.table({"text": texts}), tagger=frozen, method="repair")


def repaired(model, text):
    return dat_spark.translate(model, pa.table({"text": [text]}))["repaired_text"].to_pylist()


@pytest.mark.parametrize(
    "marked",
    [
        "We met [Procter &amp; Gamble] there.",
        "We met [Procter &amp;amp; Gamble] there.",
        "It was &quot;[Z&uuml;rich]&quot; again.",
        "We met [L&#39;Or&#xe9;al] there.",
        "We flew to [MÃ¡laga], last week.",
        "It was [Irene Adler]â€™s letter.",
        "We met [Irene\u200b Adler] there.",
        "We flew to [Minne\u200bapolis] last week.",
        "We flew to [Connec-\nticut] last week.",
        "We flew to [Connec\u2010\r\nticut] last week.",
        "We flew to [Connec\u00ad\nticut] last week.",
        "WE FLEW TO [MINNE-\nAPOLIS] LAST WEEK",
        "It was sent by [Rolls-\nRoyce] last week.",
        "The letter was sent to [Irene\nAdler] last week.",
        "WE MET [ANNE-MARIE DUPONT] ABOUT THE LETTER",
    ],
)
def test_the_name_is_found_on_the_words_as_written(repair, frozen, marked):
    before, name, after = marked.replace("]", "[").split("[")
    assert [found for found, _ in names_in(repair, before + name + after, frozen)] == [name]


def test_a_name_across_the_lines_of_a_subtitle(repair, frozen, tmp_path):
    (tmp_path / "a.srt").write_text(
        "1\n00:00:01,000 --> 00:00:02,000\nI sent the letter to Irene\nAdler.\n"
    )
    rows = dat_spark.tag(repair, tmp_path / "a.srt", frozen, entities=True)
    assert rows["text"].to_pylist() == ["Irene\nAdler"]


def test_a_company_that_opens_messages_is_no_marker(repair):
    assert repaired(repair, "SAS was sent to the SAS meeting.") == [
        "SAS was sent to the SAS meeting."
    ]
    assert repaired(repair, "RT @bob We flew to RT today")[0].lower() == "we flew to rt today"


def test_a_marker_before_handles_is_dropped_with_no_source_too():
    texts = [f"RT @news{n}: the meeting is over" for n in range(60)]
    model = dat_spark.learn(target=pa.table({"text": texts}), method="repair")
    assert repaired(model, "RT @bob the meeting is over")[0].lower() == "the meeting is over"


def test_a_zero_width_space_is_no_token():
    rows = dat_spark.translate(
        dat_spark.learn(None, [["a"]], method="none"), pa.table({"text": ["a \u200b b\u200b"]})
    )
    assert rows["tokens"].to_pylist() == [["a", "b"]]


def test_an_escape_is_no_question():
    def every_word(sentences):
        return [["B-X" if word.isalpha() else "O" for word in words] for words in sentences]

    text = pa.table({"text": ["Fish &amp; chips &gt; rice"]})
    model = dat_spark.learn(CLEAN, text, method="repair")
    asked = dat_spark.review(model, text, every_word)["phrase"].to_pylist()
    assert ["Fish"] in asked
    assert not {"amp", "gt"} & {word for phrase in asked for word in phrase}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@347555 Sorry about the letter.", []),
        ("We met @anna_b Hugo there.", ["@anna_b", "Hugo"]),
        ("We met Hugo http://x.org/a today.", ["Hugo"]),
        ("We flew to #Oslo #Lagos today.", ["#Oslo", "#Lagos"]),
    ],
)
def test_a_unit_swallows_no_word(text, names):
    def greedy(sentences):
        def is_name(place, word):
            return word[0] in "@#" or "/" in word or (place > 0 and word.istitle())

        return [
            ["I-X" if is_name(*each) else "O" for each in enumerate(words)] for words in sentences
        ]

    model = dat_spark.learn(CLEAN, made_up(30), method="repair")
    assert [name for name, _ in names_in(model, text, greedy)] == names


def test_answers_are_pooled_where_there_are_no_spaces():
    def after_zai(sentences):
        def labels(words):
            at = words.index("在") if "在" in words else -9
            return [{1: "B-LOC", 2: "I-LOC"}.get(place - at, "O") for place in range(len(words))]

        return list(map(labels, sentences))

    model = dat_spark.learn(
        None, pa.table({"text": [f"我在苏州{n}天。" for n in range(9)]}), tagger=after_zai
    )
    assert names_in(model, "他说苏州很美。", after_zai) == [("苏州", "LOC")]


@pytest.mark.parametrize(
    "text",
    ["#" + "aB" * 100_000, "a" + "\u0301\u0323" * 100_000, "&amp;" * 40_000, "Ã" * 200_000],
    ids=["hashtag", "marks", "escapes", "mojibake"],
)
def test_a_huge_token_takes_little_memory(text):
    model = dat_spark.learn(CLEAN, made_up(30), method="repair")
    names_in(model, "We met Hugo.", capitals)
    tracemalloc.start()
    found = names_in(model, f"We met Hugo there. {text}", capitals)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0] == ("Hugo", "PER")
    assert peak < 2_000 * len(text)


@pytest.mark.parametrize(("name", "gain"), [("tweets", 4), ("web", 0)])
def test_repair_gains_on_real_documents(shared, english, name, gain):
    lines = (shared / f"corpora/raw/{name}.jsonl").read_text("utf-8").split("\n")[:250]
    gold = pa.Table.from_pylist(
        [
            {
                "text": r["text"],
                "spans": [dict(zip(("start", "end", "label"), s, strict=True)) for s in r["label"]],
            }
            for r in map(json.loads, lines)
        ]
    )
    model = dat_spark.learn(None, gold.select(["text"]), tagger=english)
    scores = dat_spark.evaluate(model, gold, english, label_map="PERSON=PER,GPE=LOC,FAC=LOC")
    assert scores.gain.value > gain
