"""Every feature, alone and with each other one, gives the same answers through every entry.

A new method joins by being in `METHODS`, and a new part by being fitted by some case.
"""

import json
import pickle
from functools import cache
from itertools import combinations

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.adaptation.catalogue import PARTS
from dat_spark.adaptation.settings import METHODS
from dat_spark.spark.versions import from_arrow, to_arrow
from tests import english as made_up
from tests.english import GERMAN, english, mixed, texts_of
from tests.frozen.small_models import small_encoder
from tests.services import taggers

pytestmark = pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")

CAPITALS, PEOPLE = (f"{made_up.__file__}:{name}" for name in ("capitals", "german"))
SERVICE = f"{taggers.__file__}:limited"
SHEET = pa.table({"phrase": ["Hugo"], "answer": ["O"]})
# What each feature adds to the arguments of `learn`.
FEATURES = {
    "pooled": {"method": "pooled"},
    "labels": {"labelled": english(60, 5)},
    "encoder": {"labelled": english(60, 5), "encoder": True},
    "rules": {
        "patterns": [(r"ORD-\d+", "ORDER"), (r"#\w+", "hide")],
        "force": {"thx": "thanks"},
        "answers": SHEET,
    },
    "mix": {"tagger": [CAPITALS, PEOPLE]},
    "languages": {"languages": True},
    "student": {"budget": 0.5},
}
ALONE = {name: {"method": name} for name in METHODS} | FEATURES
ALONE["online"] = {"method": "paper", "target": None, "source": [english(40), mixed(30)]}
PAIRS = {f"{a} and {b}": FEATURES[a] | FEATURES[b] for a, b in combinations(FEATURES, 2)}
# A frozen model that takes texts goes with each feature, and in a mix with one that takes tokens.
PAIRS |= {f"service and {a}": {"tagger": [SERVICE]} | FEATURES[a] for a in FEATURES}
PAIRS["service and mix"] = {"tagger": [SERVICE, PEOPLE]}
CASES = ALONE | PAIRS
TEXTS = [
    "Yesterday we met Anna in Paris about the letter ORD-17. It was Hugo who asked, thx #late",
    "  we flew to oslo after the meeting with boris.\r\n\r\nTHE LETTER WAS SENT TO CARLA.",
    GERMAN[3],
    *texts_of(mixed(12, 9)),
]


@cache
def learned(case):
    """The model, and the SPECs of its frozen models."""
    options = {"method": "repair", "tagger": [CAPITALS]} | CASES[case]
    texts = texts_of(pa.concat_tables([english(150, 3), mixed(90)]))
    if options.pop("languages", False):
        texts += [f"{text} {number}" for number in range(8) for text in GERMAN]
        options["tagger"] = [*(f"en={spec}" for spec in options["tagger"]), f"de={PEOPLE}"]
    if options.get("encoder"):
        options["encoder"] = f"onnx:{small_encoder()}"
    options = {"source": english(300), "target": pa.table({"text": texts})} | options
    if CASES[case].get("languages"):
        tokens = [text.split() for text in GERMAN]
        german = pa.table({"tokens": tokens, "labels": made_up.german(tokens)})
        options["source"] = pa.concat_tables([options["source"], german])
    return dat_spark.learn(**options), options["tagger"]


def spans(entities):
    return sorted((entity["start"], entity["end"], entity["label"]) for entity in entities)


def by_document(rows):
    found = [[] for _ in TEXTS]
    for row in rows.to_pylist():
        found[int(row["document_id"])] += row["entities"]
    return list(map(spans, found))


def documents():
    return pa.table({"id": list(map(str, range(len(TEXTS)))), "text": TEXTS})


def through_tag(model, tagger):
    return by_document(dat_spark.tag(model, documents(), tagger))


def through_pipeline(folder, tagger, request):
    return [spans(dat_spark.pipeline(folder, tagger)(text)) for text in TEXTS[:3]] + [
        *map(spans, dat_spark.pipeline(folder, tagger)(TEXTS[3:]))
    ]


def through_pickle(folder, tagger, request):
    return through_tag(pickle.loads(pickle.dumps(dat_spark.load(folder))), tagger)


def through_spacy(folder, tagger, request):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("dat_spark", config={"model": str(folder), "tagger": tagger})
    return [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in nlp.pipe(TEXTS)]


def through_server(folder, tagger, request):
    import mlflow.pyfunc
    import pandas as pd

    from dat_spark.tracking.pyfunc import save_pyfunc

    save_pyfunc(dat_spark.load(folder), folder.parent / "logged", tagger)
    request.getfixturevalue("monkeypatch").syspath_prepend(folder)  # MLflow adds to the path.
    served = mlflow.pyfunc.load_model(str(folder.parent / "logged"))
    return list(map(spans, served.predict(pd.DataFrame({"text": TEXTS}))["entities"]))


def through_spark(folder, tagger, request):
    frame = from_arrow(request.getfixturevalue("spark"), documents())
    return by_document(to_arrow(dat_spark.tag(folder, frame, tagger)))


def through_udf(folder, tagger, request):
    frame = from_arrow(request.getfixturevalue("spark"), documents())
    rows = frame.select("id", dat_spark.udf(folder, tagger)("text")).collect()
    return [spans(found) for _, found in sorted(rows, key=lambda row: int(row.id))]


def through_stream(folder, tagger, request):
    spark, landing, output = request.getfixturevalue("spark"), *map(folder.with_name, "io")
    landing.mkdir()
    (landing / "a.jsonl").write_text("\n".join(map(json.dumps, documents().to_pylist())))
    dat_spark.stream(folder, str(landing), str(output), tagger=tagger, once=True, settle_seconds=0)
    return by_document(to_arrow(spark.read.format("delta").load(f"{output}/sentences")))


def crossed():
    """The entries that take seconds get each feature once, and the rest in the slow tests."""
    for case in CASES:
        for entry in (through_pipeline, through_pickle, through_spacy):
            yield pytest.param(entry, case, id=f"{entry.__name__[8:]}-{case}")
        is_quick = case in ("pooled and rules", "encoder and mix", "languages and student")
        marks = [] if is_quick else [pytest.mark.slow]
        yield pytest.param(through_server, case, id=f"server-{case}", marks=marks)
        for entry in (through_spark, through_udf, through_stream):
            yield pytest.param(entry, case, id=f"spark-{entry.__name__[8:]}-{case}", marks=marks)


@pytest.mark.parametrize(("entry", "case"), [*crossed()])
def test_a_saved_model_gives_the_spans_of_tag(entry, case, tmp_path, request):
    model, tagger = learned(case)
    model.save(tmp_path / "model")
    expected = through_tag(model, tagger)
    assert (17, 21, "PER") in expected[0] or (17, 21, "PERSON") in expected[0]
    assert entry(tmp_path / "model", tagger, request) == expected


@pytest.mark.parametrize("case", CASES)
def test_redact_hides_every_person_that_tag_finds(case):
    model, tagger = learned(case)
    rows = dat_spark.redact(model, documents(), tagger).to_pylist()
    for row, text, found in zip(rows, TEXTS, through_tag(model, tagger), strict=True):
        hidden = {at for span in row["hidden"] for at in range(span["start"], span["end"])}
        names = (range(start, end) for start, end, kind in found if kind.startswith("PER"))
        assert {at for name in names for at in name if text[at].isalpha()} <= hidden
    assert "Anna" not in rows[0]["redacted_text"]
    assert ("ORD-17" in rows[0]["redacted_text"]) == ("patterns" not in CASES[case])


@pytest.mark.parametrize("case", [case for case in CASES if "patterns" in CASES[case]])
def test_what_the_user_stated_holds(case):
    model, tagger = learned(case)
    rows = dat_spark.tag(model, documents()[:1], tagger)
    found = {
        entity["text"]: entity["label"] for own in rows["entities"].to_pylist() for entity in own
    }
    assert found["ORD-17"] == "ORDER"
    assert "Hugo" not in found
    assert "thanks" in rows["translation"][-1].as_py()
    assert len(model.answers) == len(model.control) == len(model.patterns) - 1 == 1


def test_every_part_is_in_some_case():
    models = [learned(case)[0] for case in ALONE]
    names = {part.name for model in models for own in (model, *model.members) for part in own.parts}
    assert names == {name for name, (kind, _) in PARTS.items() if kind}
