"""The benchmarks run, and score as they say. No time is judged here."""

import importlib
import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from benchmarks.__main__ import SUITES, main
from benchmarks.accuracy.findings import documents_of
from benchmarks.accuracy.review import usual_types
from benchmarks.answer_cache import cached_answers
from benchmarks.benchmark import Benchmark, Target
from benchmarks.corpora import Raw, Span, Tokenised, TokenisedNames, labels_of, spans_of
from benchmarks.crf import FrozenCrf
from benchmarks.tiny import tiny_setup
from fitting import ablations, plausibility, redaction, stacking, weights
from tests.divergence.test_findings import counts_of

pytest.importorskip("spacy")

SLOW = [(suite, each) for suite, own in SUITES.items() for each in own if each.is_slow]


def tables_in(output):
    """For each benchmark that ran, the cells of its tables' rows below their headers."""
    sections = re.findall(r"(?ms)^## (\S+)$(.*?)(?=^## |\Z)", output)
    return {
        name: [
            [row[2:-2].split(" | ") for row in rows.splitlines()]
            for rows in re.findall(r"(?m)^\|---.*\n((?:\| .*\n)*)", text)
        ]
        for name, text in sections
    }


def assert_has_figures(tables):
    assert tables
    for rows in tables:
        assert rows
        assert all(re.search(r"\d", " ".join(row[1:])) for row in rows)
        assert not {"nan", "inf"} & {cell for row in rows for cell in row}


def run_tiny(suite, capsys):
    assert main([suite, "--tiny"]) == 0
    found = tables_in(capsys.readouterr().out)
    quick = [each for each in SUITES[suite] if not each.is_slow]
    assert list(found) == [each.name for each in quick]
    for each in quick:
        if not each.missing_modules:
            assert_has_figures(found[each.name])
    return found


@pytest.fixture
def no_corpora(monkeypatch, tmp_path):
    monkeypatch.setenv("DAT_SHARED", str(tmp_path))


def test_the_accuracy_suite_runs_on_tiny_input(capsys, no_corpora):
    alone, with_a_source, _ = run_tiny("accuracy", capsys)["messy"][0]
    assert float(alone[1]) < 60 < 90 < float(with_a_source[1])


def test_the_speed_suite_runs_on_tiny_input(capsys, no_corpora):
    [rows] = run_tiny("speed", capsys)["component"]
    names = ["spaCy alone", "with the component", "the same, with `ner` disabled", "`tag`"]
    assert [row[0] for row in rows] == names


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "benchmark"), SLOW, ids=[each.name for _, each in SLOW])
def test_a_slow_benchmark_runs_on_tiny_input(suite, benchmark, pytestconfig, no_corpora):
    """In its own process, since a benchmark stops the Spark session that other tests share."""
    for module in benchmark.needs:
        pytest.importorskip(module)
    # The peers' jobs name a garbage collector, and a JVM refuses to start with two.
    java = os.environ["JAVA_TOOL_OPTIONS"].replace("-XX:+UseSerialGC", "")
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", suite, benchmark.name, "--tiny"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"JAVA_TOOL_OPTIONS": java},
        text=True,
    )
    assert_has_figures(tables_in(output)[benchmark.name])


@pytest.mark.parametrize(("ratio", "status"), [(1.6, 0), (1.7, 1)])
def test_a_missed_target_fails_the_run(ratio, status, monkeypatch, tmp_path, no_corpora):
    def timed(setup):
        """A made-up time."""
        yield Target("the time", ratio, at_most=1.6)

    (tmp_path / "corpora").mkdir()
    monkeypatch.setitem(SUITES, "speed", [Benchmark(timed)])
    assert main(["speed"]) == status


@pytest.mark.parametrize(("flags", "counts"), [([], [3, 200]), (["--quick"], [1, 20])])
def test_a_quick_run_repeats_less(flags, counts, monkeypatch, tmp_path, no_corpora):
    def repeated(setup):
        """Made-up draws."""
        seen.extend(map(setup.repeats, (3, 200)))
        yield from ()

    seen = []
    (tmp_path / "corpora").mkdir()
    monkeypatch.setitem(SUITES, "accuracy", [Benchmark(repeated)])
    assert main(["accuracy", *flags]) == 0
    assert seen == counts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["accuracy", "mess"], "no accuracy benchmark 'mess'"),
        (["accuracy", "messy"], "set DAT_SHARED"),
        (["speed", "--cache", "answers"], "out of the times"),
    ],
)
def test_a_mistake_is_named_before_any_work(arguments, message, capsys, no_corpora):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("page", "suite"), [("results", "accuracy"), ("performance", "speed")])
def test_the_docs_cite_each_benchmark_and_no_other(page, suite, pytestconfig):
    text = (pytestconfig.rootpath / f"docs/{page}.md").read_text(encoding="utf-8")
    assert set(re.findall(rf"`{suite} ([\w-]+)`", text)) == {each.name for each in SUITES[suite]}


@pytest.mark.parametrize("script", [plausibility, redaction, stacking])
def test_a_script_fits_each_shipped_weight_and_no_other(script, tmp_path):
    path = weights.FOLDER / f"{script.__name__.partition('.')[2]}.json"
    shipped = json.loads(path.read_bytes())["sets"]
    fitted = script.fit(tiny_setup(tmp_path))
    assert {name: set(own) for name, own in fitted.items()} == {
        name: set(own["weights"]) for name, own in shipped.items()
    }


def test_new_weights_are_written_only_on_request(tmp_path, monkeypatch, no_corpora):
    def fit(setup):
        return {"all": {"bias": 0.123}}

    stored = {"about": "A test.", "sets": {"all": {"threshold": 0.3, "weights": {"bias": 1}}}}
    (path := tmp_path / "made-up.json").write_text(json.dumps(stored))
    (tmp_path / "corpora").mkdir()
    monkeypatch.setattr(weights, "FOLDER", tmp_path)
    weights.main("made-up", fit, [])
    assert json.loads(path.read_bytes()) == stored
    weights.main("made-up", fit, ["--write"])
    stored["sets"]["all"]["weights"]["bias"] = 0.12
    assert json.loads(path.read_bytes()) == stored


@pytest.mark.parametrize("breakage", ["empty", "one page repeated", "lower case"])
def test_a_night_summed_from_its_documents_has_the_job_s_counts(breakage, tmp_path):
    news = documents_of(tiny_setup(tmp_path))[-1]
    night = news.split(0)[1]
    assert news.counts(night, breakage, night[::2]) == counts_of(
        news.table(night, breakage, night[::2])
    )


def test_an_ablation_takes_something_out(tmp_path):
    genes = {title: f1 for title, f1, _ in ablations.rows(tiny_setup(tmp_path))}
    assert genes["with no pooled contexts"] < genes["`pooled`"]


def test_cached_answers_are_those_of_the_frozen_model(english, unchanged, tmp_path, monkeypatch):
    def found():
        raw = dat_spark.pipeline(unchanged, "en_core_web_sm")("Anna Smith flew to Paris on Monday.")
        return raw, dat_spark.tag(unchanged, [["We", "met", "in", "Oslo"]], "en_core_web_sm")

    expected = found()
    with cached_answers(tmp_path):
        assert found() == expected
        monkeypatch.setattr("spacy.language.Language.pipe", None)
        assert found() == expected
    assert len(expected[0]) == 3


@given(st.lists(st.sampled_from(["O", "B-X", "I-X", "B-Y", "I-Y"]), max_size=8))
def test_labels_are_read_as_seqeval_reads_them(labels):
    from seqeval.metrics.sequence_labeling import get_entities

    spans = spans_of(labels)
    assert spans == [(start, last + 1, kind) for kind, start, last in get_entities(labels)]
    assert spans_of(labels_of(spans, len(labels))) == spans


def test_only_the_corpuss_own_types_count_and_a_names_ends_do_not():
    words = "the Kremlin 's man met Acme on Monday".split()
    corpus = TokenisedNames("", [words], [labels_of([Span(1, 2, "LOC"), Span(3, 4, "PER")], 8)])
    found = [Span(0, 3, "FAC"), Span(5, 6, "ORG"), Span(7, 8, "DATE")]
    assert corpus.score([found]) == pytest.approx((100, 50, 200 / 3))


def test_a_person_leaks_if_any_capitalised_word_of_the_name_shows():
    corpus = Raw(
        "", ["Ana de Armas met Bo Li at noon"], [[Span(0, 12, "PER"), Span(17, 22, "PER")]]
    )
    hidden = [Span(0, 3, "PER"), Span(7, 19, "PER")]
    assert corpus.leaks([hidden]) == pytest.approx((50, 100 / 3))


def test_scores_are_those_of_the_fixed_yardstick(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "yardstick")
    names = "frozen_crf", "frozen_models", "raw_documents", "few_labels", "reviewer"
    crf, models, documents, few_labels, reviewer = map(importlib.import_module, names)

    gold = crf.read(path := shared / "corpora/messy/headlines.conll")
    (labelled, rest), (ours, scored) = (
        few_labels.split(gold),
        TokenisedNames.read(path).split(200, 0),
    )
    predicted = FrozenCrf(ours.items, ours.gold)(scored.items)
    assert predicted == list(map(crf.FrozenCrf(labelled).tag, scored.items))
    answers = list(map(spans_of, predicted))
    assert scored.score(answers) == pytest.approx(models.score(rest, predicted))
    exact = Tokenised("", scored.items, scored.gold)
    assert exact.score(answers).f1 == pytest.approx(crf.score(rest, predicted))
    phrases = [tuple(words[:2]) for words in scored.items] + [(w[0],) for w in scored.items]
    assert usual_types(scored, phrases) == reviewer.answers(rest, phrases)

    raw = Raw.read(path := shared / "corpora/raw/posts.jsonl")
    guesses = [[Span(*w.span(), "PER") for w in re.finditer(r"@?[A-Z]\w+", t)] for t in raw.items]
    assert raw.score(guesses) == pytest.approx(documents.score(documents.read(path), guesses))
    assert raw.leaks(guesses) == pytest.approx(documents.leaks(documents.read(path), guesses))
