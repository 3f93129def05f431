import multiprocessing
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, InputError
from tests.english import capitals, english, mixed, texts_of

TEXTS = ["yesterday we met anna in new york . WE FLEW TO OSLO .", "😀 It was Boris .", "no name ."]
FIELDS = ("label", "text", "start", "end", "confidence")


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(english(300), mixed(300), tagger=capitals, method="repair")


@pytest.fixture(scope="module")
def for_spacy(request, tmp_path_factory):
    path, nlp = tmp_path_factory.mktemp("pipeline") / "model", request.getfixturevalue("english")
    dat_spark.learn(english(200), mixed(90), tagger=nlp, method="repair", model=path)
    return path


def tagged(model, tagger, texts, **options):
    rows = dat_spark.tag(model, pa.table({"text": texts}), tagger, documents=True, **options)
    assert rows["text"].to_pylist() == texts
    return [
        [{name: e[name] for name in FIELDS} for e in found]
        for found in rows["entities"].to_pylist()
    ]


def test_it_gives_what_tag_gives(repair):
    find, expected = dat_spark.pipeline(repair, capitals), tagged(repair, capitals, TEXTS)
    assert [entity["text"] for entity in expected[0]] == ["anna", "new york", "OSLO"]
    assert find(TEXTS) == list(map(find, TEXTS)) == expected
    assert find(iter(["", TEXTS[1], " "])) == [[], expected[1], []]
    assert (find(""), find([])) == ([], [])
    assert find.redact([" ", "It was Boris 😀"]) == [" ", "It was [PERSON] 😀"]
    with pytest.raises(InputError, match="text 2 is a NoneType"):
        find(["a", None])


def test_threads_can_share_it(for_spacy):
    find, texts = dat_spark.pipeline(for_spacy, "en_core_web_sm"), texts_of(mixed(24, 3))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(find, texts)) == list(map(find, texts))


def test_it_imports_neither_spark_nor_mlflow(repair, tmp_path):
    repair.save(tmp_path / "model")
    program = (
        "import sys, dat_spark; sys.modules.update(pyspark=None, mlflow=None);"
        "print(dat_spark.pipeline(sys.argv[1], 'tests.english:capitals')('We met Anna')[0]['text'])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, tmp_path / "model"]).strip()
        == b"Anna"
    )


@pytest.mark.parametrize("threshold", ["0,1", "PERSON=0,1"])
def test_a_threshold_with_a_decimal_comma_is_refused(repair, threshold):
    with pytest.raises(ConfigError, match="not '0,1'"):
        repair.with_threshold(threshold)


def test_a_threshold_holds_for_all_types_or_for_one(repair):
    usual = [e for found in tagged(repair, capitals, TEXTS) for e in found]
    middle = sorted(entity["confidence"] for entity in usual)[2]
    assert (
        [e for found in tagged(repair, capitals, TEXTS, threshold=middle) for e in found]
        == [entity for entity in usual if entity["confidence"] >= middle]
        != usual
    )
    places = dat_spark.pipeline(repair, capitals, threshold={"person": 1})(TEXTS[0])
    assert [entity["text"] for entity in places] == ["new york", "OSLO"]
    for wrong, message in (
        ("ORG=0.2", "names ORG"),
        (20, "from 0 to 1"),
        ("PER:0.2", "from 0 to 1"),
    ):
        with pytest.raises(ConfigError, match=message):
            dat_spark.pipeline(repair, capitals, threshold=wrong)


def test_evaluate_and_assess_show_what_each_threshold_would_give(repair):
    gold = mixed(90, 5)
    points = dat_spark.evaluate(repair, gold, capitals).operating_points
    at_point = dat_spark.evaluate(repair.with_threshold(points[-1].threshold), gold, capitals).after
    assert (points[-1].precision, points[-1].recall) == pytest.approx(
        (at_point.precision, at_point.recall)
    )
    assert points[0].leaked < points[-1].leaked <= 100 - points[-1].recall + 1e-9
    with pytest.warns(dat_spark.errors.DatSparkWarning):
        estimates = dat_spark.assess(mixed(90, 9), capitals, repair, gold).estimates
    assert [p.recall for p in estimates.operating_points] == pytest.approx(
        [p.recall for p in points], abs=5
    )


def test_texts_given_as_paths_are_not_repeated(repair):
    with pytest.raises(InputError, match=r"dat_spark\.pipeline") as caught:
        dat_spark.tag(repair, ["Call Zoltan on 555/0199.", "ok"], capitals)
    assert "Zoltan" not in str(caught.value)


def test_the_spacy_component_is_found_saved_and_loaded(for_spacy, tmp_path):
    import spacy

    expected = [
        [(e["text"], e["label"]) for e in found]
        for found in tagged(for_spacy, "en_core_web_sm", TEXTS)
    ]
    (nlp := spacy.load("en_core_web_sm")).add_pipe("dat_spark", config={"model": str(for_spacy)})
    assert [[(e.text, e.label_) for e in nlp(text).ents] for text in TEXTS] == expected
    assert ("anna", "PERSON") in expected[0]
    nlp.to_disk(tmp_path / "nlp")
    config = tmp_path / "nlp" / "config.cfg"
    config.write_text(config.read_text().replace(str(for_spacy), "gone"))
    program = (
        "import spacy, sys, warnings; nlp = spacy.load(sys.argv[1]);"
        "warnings.simplefilter('error', UserWarning);"
        "print(ascii([[(e.text, e.label_) for e in d.ents] for d in nlp.pipe(sys.argv[2:])]))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "nlp", *TEXTS], text=True
    )
    assert printed.strip() == ascii(expected)


def test_the_spacy_component_travels_as_bytes_and_can_be_renamed(for_spacy):
    import spacy

    (nlp := spacy.load("en_core_web_sm")).add_pipe("dat_spark", config={"model": str(for_spacy)})
    (copy := spacy.load("en_core_web_sm")).add_pipe("dat_spark", config={"model": "gone"})
    copy.from_bytes(nlp.to_bytes()).rename_pipe("dat_spark", "names")
    assert "anna" in [entity.text for entity in copy(TEXTS[0]).ents]


@pytest.mark.parametrize(
    ("disabled", "tagger"), [([], None), (["ner"], None), ([], "tests.english:capitals")]
)
def test_the_spacy_component_keeps_entities_that_others_have_set(for_spacy, disabled, tagger):
    import spacy

    nlp = spacy.load("en_core_web_sm", disable=disabled)
    nlp.add_pipe("dat_spark", config={"model": str(for_spacy), "tagger": tagger})
    document = nlp.make_doc("yesterday we met anna in new york about the letter .")
    document.ents = [document.char_span(29, 33, "ROOM", "Q1"), document.char_span(44, 50, "ITEM")]
    with warnings.catch_warnings(action="ignore"):
        found = {(entity.text, entity.label_, entity.kb_id_) for entity in nlp(document).ents}
    assert {("york", "ROOM", "Q1"), ("letter", "ITEM", "")} < found
    assert "anna" in {text for text, *_ in found}


def test_presidio_takes_the_recogniser(for_spacy):
    presidio = pytest.importorskip("presidio_analyzer")
    from dat_spark.integrations.presidio import DatSparkRecognizer

    (registry := presidio.RecognizerRegistry()).add_recognizer(
        DatSparkRecognizer(for_spacy, "en_core_web_sm")
    )
    engine = presidio.nlp_engine.SpacyNlpEngine(
        [{"lang_code": "en", "model_name": "en_core_web_sm"}]
    )
    results = presidio.AnalyzerEngine(registry, engine).analyze(
        TEXTS[0], "en", ["PERSON", "LOCATION"]
    )
    found = {(TEXTS[0][result.start : result.end], result.entity_type) for result in results}
    assert {("anna", "PERSON"), ("new york", "LOCATION")} <= found
    assert {kind for _, kind in found} == {"PERSON", "LOCATION"}


def test_the_recogniser_offers_no_numbers_as_personal_data(for_spacy):
    pytest.importorskip("presidio_analyzer")
    from dat_spark.integrations.presidio import DatSparkRecognizer

    recognizer = DatSparkRecognizer(for_spacy, "en_core_web_sm")
    results = recognizer.analyze("Anna Smith bought two tickets and got 20% off.", [])
    assert [result.entity_type for result in results] == ["PERSON"]
    assert "CARDINAL" not in recognizer.supported_entities


def test_a_table_is_redacted_cell_by_cell_and_not_tagged_by_its_headings(repair):
    find, frame = (
        dat_spark.pipeline(repair, capitals),
        pd.DataFrame({"note": ["We met Anna."]}, [7]),
    )
    assert find.redact(frame).to_dict() == {"note": {7: "We met [PERSON]."}}
    with pytest.raises(InputError, match="this is a table"):
        find(frame)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_is_tagging_can_tag(unchanged):
    is_tagging = threading.Event()

    def slow(sentences):
        if ["Slow"] in sentences:
            is_tagging.set()
            time.sleep(0.5)
        return [["B-X"] * len(words) for words in sentences]

    (find := dat_spark.pipeline(unchanged, slow))("Ready")
    (thread := threading.Thread(target=find, args=["Slow"])).start()
    is_tagging.wait()
    (
        child := multiprocessing.get_context("fork").Process(target=find, args=["Hi"], daemon=True)
    ).start()
    child.join(20)
    thread.join()
    assert child.exitcode == 0
