"""Our own tokens, sentences and batches never spoil what the frozen model found."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.batch import Batch
from dat_spark.frozen.spacy import Spacy
from dat_spark.workflows.runtime.corpora import as_dataset
from tests.english import english as english_text
from tests.english import english as made_up
from tests.pipelines import names_in, own_spans, ruler, spans_in

NAMES = {
    **dict.fromkeys(
        ["Metro Bros. Studios", "Wham! Records", "GLOBEX", "Nando\u2019s Grill"], "ORG"
    ),
    **dict.fromkeys(["San Diego", "Las Vegas", "Lyon"], "GPE"),
    **{"(030) 555-0199": "PHONE", "+49": "PHONE", ".25%": "PERCENT", "35\u20ac": "MONEY"},
    **{"F#": "SKILL", "ibuprofen": "DRUG", "Irene Adler": "PERSON", "\u5317\u4eac": "GPE"},
}
FILLERS = ["the", "WE WENT TO", "It ended.", "\U0001f600", "http://x.org/a", "e\u0301", "#Tag", "!"]
SPACES = [" ", " ", "  ", "\n", "\r\n", "\n\n", "-", "/", ", ", "\u00a0", "\t", ". ", ""]


@pytest.fixture(scope="module")
def rules():
    return ruler(NAMES)


@pytest.fixture(scope="module")
def repair(rules):
    clean = made_up(300).select(["tokens"])
    return dat_spark.learn(clean, made_up(60, 1, str.upper), tagger=rules, method="repair")


_PARTS = st.tuples(st.sampled_from([*NAMES, *FILLERS]), st.sampled_from(SPACES)).map("".join)
_TEXTS = st.lists(st.lists(_PARTS, min_size=1).map("".join), min_size=1, max_size=5)


@given(_TEXTS)
def test_with_no_rewriting_the_entities_are_the_pipeline_s(unchanged, rules, texts):
    assert spans_in(unchanged, texts, rules) == [own_spans(rules, text) for text in texts]


@given(_TEXTS)
def test_repair_keeps_every_hit_of_a_rule(repair, rules, texts):
    for text, found in zip(texts, spans_in(repair, texts, rules), strict=True):
        assert set(own_spans(rules, text)) <= set(found)


@given(st.lists(_PARTS, min_size=1).map("".join), st.sampled_from(SPACES[:6]))
def test_the_rows_spell_out_the_document(unchanged, text, opening):
    rows = dat_spark.translate(unchanged, pa.table({"text": [opening + text]})).to_pylist()
    parts = [row[name] or "" for row in rows for name in ("space_before", "text", "space_after")]
    assert "".join(parts) == opening + text


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "She left Metro Bros. Studios for Wham! Records.",
            ["Metro Bros. Studios", "Wham! Records"],
        ),
        ("The San Diego-Las Vegas train is late.", ["San Diego", "Las Vegas"]),
        ("It rose by .25% to 35\u20ac, in F# too.", [".25%", "35\u20ac", "F#"]),
        ("I BOUGHT IT FROM GLOBEX LAST WEEK", ["GLOBEX"]),
        ("ibuprofen did not help Irene\nAdler at all.", ["ibuprofen", "Irene\nAdler"]),
    ],
)
def test_names_come_out_whole(unchanged, repair, rules, text, names):
    for model in (unchanged, repair):
        assert [name for name, _ in names_in(model, text, rules)] == names


def test_a_name_across_two_rows_is_one_entity(unchanged, rules):
    first, second = dat_spark.tag(
        unchanged, pa.table({"text": ["At Wham! Records now."]}), rules
    ).to_pylist()
    [entity] = first["entities"]
    assert (entity["text"], entity["first_token"], entity["last_token"]) == ("Wham! Records", 1, 2)
    assert (second["entities"], second["predicted_labels"][0]) == ([], "I-ORG")


def test_a_long_document_is_read_in_windows_that_overlap(unchanged, rules):
    text = "and then Irene Adler came " * 2_000
    assert spans_in(unchanged, [text], rules) == [own_spans(rules, text)]


def test_a_batch_in_slices_gives_the_same_entities(repair, rules, monkeypatch):
    texts = ["I BOUGHT IT FROM GLOBEX. " * count for count in (1, 30, 2, 3, 9)]
    whole, find = spans_in(repair, texts, rules), dat_spark.pipeline(repair, rules)
    redacted = find.redact(texts, "ORG")
    monkeypatch.setattr("dat_spark.corpus.batch._SLICE_TOKENS", 20)
    sizes = [
        len(own.starts) for own in Batch(as_dataset(pa.table({"text": texts})).collect()).slices()
    ]
    assert (max(sizes) <= 40, sum(sizes)) == (True, 45 * 6)
    assert spans_in(repair, texts, rules) == whole
    found = find(texts)
    assert [[e["start"] for e in own] for own in found] == [[s[0] for s in own] for own in whole]
    assert (find.redact(texts, "ORG"), "".join(redacted).count("[ORG]")) == (redacted, 45)


def test_a_repaired_page_is_read_by_paragraphs_and_a_repeated_one_once(monkeypatch):
    spacy = pytest.importorskip("spacy")
    read, nlp = [], spacy.blank("en")
    nlp.add_pipe("ner").add_label("PER")
    nlp.initialize()
    model = dat_spark.learn(None, english_text(60), method="repair")
    answer = Spacy.text_answers
    monkeypatch.setattr(
        Spacy, "text_answers", lambda self, texts: read.extend(texts) or answer(self, texts)
    )
    pages = [f"It was late. We left on day {day}.\nAll rights are ours." for day in (1, 2)]
    dat_spark.tag(model, pa.table({"text": pages}), nlp)
    assert len(read) == len({*read})
    assert {*map(str.lower, read)} == {*"\n".join(pages).lower().splitlines()}


def test_a_huge_token_fails_nothing(unchanged, rules):
    assert names_in(unchanged, f"{'a' * 1_100_000} in Lyon", rules) == [("Lyon", "GPE")]


def test_no_batch_ends_inside_a_document(unchanged, rules):
    texts = ["No.\n" * 9_999, "At Wham! Records."]
    rows = dat_spark.tag(unchanged, pa.table({"text": texts}), rules, entities=True)
    assert rows["text"].to_pylist() == ["Wham! Records"]


def test_an_answer_that_nothing_speaks_against_stays(repair):
    class Unsure:
        label_names = ("O", "B-PER", "B-LOC", "B-ORG")

        def __call__(self, sentences):
            raise NotImplementedError

        def probabilities(self, sentences):
            doubt, sure = [0.24, 0.28, 0.24, 0.24], [1, 0, 0, 0]
            return [[doubt if word == "Anna" else sure for word in words] for words in sentences]

    model = dat_spark.learn(made_up(300).select(["tokens"]), made_up(30), method="repair")
    assert names_in(model, "Yesterday we met Anna in Paris.", Unsure()) == [("Anna", "PER")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chat.txt", "[1/2/24 10:00] Irene Adler: in Lyon yet\n[1/2/24 10:01] Bo: nearly\n"),
        ("notes.txt", "# Plans\n\n- Call **Irene Adler** today\n- Hotel (Lyon)\n"),
        ("notes.md", "# Plans\n\n- Call Irene Adler in Lyon\n"),
    ],
)
def test_text_with_no_stops_keeps_its_offsets(unchanged, rules, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    rows = dat_spark.tag(unchanged, tmp_path / name, rules, entities=True).to_pylist()
    assert [content[row["start"] : row["end"]] for row in rows] == ["Irene Adler", "Lyon"]


def test_spacy_s_entities_on_real_documents(shared, unchanged, english):
    texts = [
        json.loads(line)["text"]
        for name, count in (("tweets", 300), ("scans", 6))
        for line in (shared / f"corpora/raw/{name}.jsonl").read_text("utf-8").split("\n")[:count]
    ]
    ours = {(n, s) for n, spans in enumerate(spans_in(unchanged, texts, english)) for s in spans}
    theirs = {(n, s) for n, text in enumerate(texts) for s in own_spans(english, text)}
    assert len(ours & theirs) >= 0.995 * len(ours | theirs) > 300


def test_assess_tokenises_as_the_model_does(rules):
    model = dat_spark.learn(None, [["Hello"]], method="none", tokenisation="hyphens")
    text = pa.table({"text": ["A well-known name in Lyon."]})
    assessed = dat_spark.assess(text, rules, model).to_label["tokens"]
    assert assessed.to_pylist() == dat_spark.tag(model, text, rules)["tokens"].to_pylist()
