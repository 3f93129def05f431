"""`from_texts`: a service as a frozen model, with its limits, retries, cache and costs."""

import json
import logging
import re
import time
from email.utils import formatdate
from functools import partial
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark import from_texts
from dat_spark.errors import ConfigError, DatSparkWarning, ModelError, TooManyRejectsError
from dat_spark.frozen import retrying
from dat_spark.frozen.protocol import Answer
from dat_spark.frozen.retrying import CallError
from tests.english import capitals, english, entities_in, mixed, texts_of
from tests.frozen.small_models import save_transformer, small_encoder
from tests.services import taggers
from tests.services.taggers import capitalised, service

TEXTS = [f"{text} It is number {n}." for n, text in enumerate(texts_of(mixed(60)))]
POISON = "We met Mallory in Gotham.\nThen we met Trent."
DOCUMENTS = pa.table({"id": ["a", "b", "c"], "text": ["We met Anna.", POISON, "We met Boris."]})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0.001)


def poisoned(texts):
    if any("Gotham" in text for text in texts):
        raise ValueError(f"can't read {texts}")
    return capitalised(texts)


def found_by(model, tagger, texts=TEXTS, **options):
    rows = dat_spark.tag(model, pa.table({"text": texts}), tagger, documents=True, **options)
    return entities_in(rows)


def test_it_gives_the_services_own_spans_even_inside_a_token(unchanged):
    spans = [(2, 6, "PER", 0.7), (11, 14, "LOC", 0.4), (11, 19, "ORG", 0.3)]
    find = dat_spark.pipeline(unchanged, from_texts(lambda texts: [spans for _ in texts]))
    found = [(e["text"], e["label"], e["confidence"]) for e in find("😀 Anna of #Newyorker")]
    assert found == [("Anna", "PER", 0.7), ("New", "LOC", 0.4)]


def test_sentences_of_tokens_get_labels(unchanged):
    rows = dat_spark.tag(unchanged, [["We", "flew", "to", "New", "York"]], from_texts(capitalised))
    assert rows["predicted_labels"].to_pylist() == [["O", "O", "O", "B-LOC", "I-LOC"]]


@pytest.mark.parametrize("has_scores", [True, False])
def test_repair_finds_the_names_that_the_service_misses(has_scores):
    def names(texts):
        found = zip(texts, capitalised(texts), strict=True)
        return [[(text[s["start"] : s["end"]], s["label"]) for s in own] for text, own in found]

    tagger = from_texts(capitalised if has_scores else names)
    model = dat_spark.learn(english(200), pa.table({"text": TEXTS}), tagger=tagger)
    found = found_by(model, tagger, ["yesterday we met anna in paris about the letter ."])
    assert found == [[("anna", "PER"), ("paris", "LOC")]]


@given(st.integers(60, 400), st.sampled_from(["characters", "utf-16", "bytes"]))
def test_no_text_is_longer_than_the_limit_and_no_name_is_lost(unchanged, limit, offsets):
    text, sent = " 😀é ".join(texts_of(english(20))), []

    def names(texts):
        sent.extend(texts)
        return [[(name, "X") for name in re.findall(r"Anna|New York|Oslo", t)] for t in texts]

    tagger = from_texts(names, max_length=limit, offsets=offsets)
    expected = [match.span() for match in re.finditer(r"Anna|New York|Oslo", text)]
    assert [(e["start"], e["end"]) for e in dat_spark.pipeline(unchanged, tagger)(text)] == expected
    encoding, width = {"utf-16": ("utf-16-le", 2), "bytes": ("utf-8", 1)}.get(
        offsets, ("utf-32-le", 4)
    )
    assert max(len(piece.encode(encoding)) // width for piece in sent) <= limit


def test_batches_calls_at_one_time_and_the_rate_are_bounded(unchanged):
    with service(seconds=0.05) as server:
        found_by(unchanged, from_texts(server.function, batch_size=4, concurrency=3))
    assert max(len(request.body["texts"]) for request in server.requests) == 4
    assert server.most_at_once == 3
    with service() as server:
        started = time.monotonic()
        found_by(unchanged, from_texts(server.function, batch_size=2, rate=50))
    assert len(server.requests) == 30
    assert server.requests[-1].time - started >= 29 / 50


def test_a_passing_failure_repeats_only_its_own_call(unchanged):
    numbers = count()
    with service(fault=lambda _: (503, {}) if next(numbers) % 5 == 0 else None) as server:
        found = found_by(unchanged, from_texts(server.function, batch_size=4, concurrency=4))
    assert found == found_by(unchanged, from_texts(capitalised))
    assert sorted(server.paid) == sorted(TEXTS)


def test_retry_after_is_honoured_and_a_busy_server_gets_no_smaller_batches(unchanged):
    faults = iter([(429, {"Retry-After": "0.3"}), *[(429, {})] * 4])
    with service(fault=lambda _: next(faults, None)) as server:
        found_by(unchanged, from_texts(server.function), TEXTS[:8])
    assert server.requests[1].time - server.requests[0].time >= 0.3
    assert [len(request.body["texts"]) for request in server.requests] == [8] * 6


def test_the_errors_of_other_clients_are_understood():
    error = RuntimeError()
    in_a_minute = {"retry-after": formatdate(time.time() + 60, usegmt=True)}
    error.response = SimpleNamespace(status_code=503, headers=in_a_minute)
    assert 50 < CallError(error).retry_after <= 60
    error.response = SimpleNamespace(status_code=403)
    assert CallError(error).is_lasting


@pytest.mark.parametrize(("status", "most_calls"), [(401, 6), (503, 24)])
def test_a_service_that_is_down_stops_the_job_and_rejects_nothing(unchanged, status, most_calls):
    is_refused = pytest.raises(ModelError, match=f"every text.*{status}")
    with service(fault=lambda _: (status, {})) as server, is_refused:
        found_by(unchanged, from_texts(server.function))
    assert len(server.requests) <= most_calls


def test_a_text_that_always_fails_is_a_reject(unchanged, tmp_path):
    places = {"output": tmp_path / "out.jsonl", "rejected": tmp_path / "bad.jsonl"}
    with pytest.warns(DatSparkWarning, match="always fails on 1 texts"):
        summary = dat_spark.tag(unchanged, DOCUMENTS, from_texts(poisoned), **places)
    rows = list(map(json.loads, places["output"].read_text().splitlines()))
    assert [row.get("untagged") for row in rows] == [None, "rejected", "rejected", None]
    assert [e["text"] for row in rows for e in row["entities"]] == ["Anna", "Boris"]
    assert (summary["rejected_texts"], summary["untagged_rejected"]) == (1, 2)
    reject = json.loads(places["rejected"].read_text())
    assert (reject["file"], reject["reason"]) == ("b", "the tagger failed with ValueError")
    with pytest.raises(TooManyRejectsError), pytest.warns(DatSparkWarning):
        dat_spark.tag(unchanged, DOCUMENTS, from_texts(poisoned), max_rejected_share=0)


@pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")
@pytest.mark.parametrize("others", [[], [capitals]])
def test_a_reject_is_never_taken_for_a_text_with_no_names(unchanged, others):
    tagger = [*others, from_texts(poisoned)]
    rows = dat_spark.redact(unchanged, DOCUMENTS, tagger).to_pylist()
    assert rows[0]["redacted_text"] == "We met [PERSON]."
    assert not re.search("Mallory|Gotham|Trent|met", rows[1]["redacted_text"])
    assert rows[1]["untagged"] == "rejected"
    with pytest.raises(ModelError, match="always fails on text 2"):
        dat_spark.pipeline(unchanged, tagger)(DOCUMENTS["text"].to_pylist())


def test_dropped_spans_are_counted(unchanged, tmp_path):
    tagger = from_texts(lambda texts: [[("Anna", "PER"), ("Zed", "PER")] for _ in texts])
    with pytest.warns(DatSparkWarning, match="5 of the tagger's spans"):
        summary = dat_spark.tag(unchanged, DOCUMENTS, tagger, output=tmp_path / "out")
    assert (summary["dropped_spans"], summary["entities"]) == (5, 1)


@pytest.mark.parametrize("source", [None, english(200)])
@pytest.mark.parametrize("target", [pa.table({"text": TEXTS}), mixed(60)], ids=["raw", "tokens"])
def test_nothing_is_paid_for_twice(source, target, tmp_path):
    with service() as server:
        tagger = partial(from_texts, server.function, cache=tmp_path / "answers")
        model = dat_spark.learn(source, target, tagger=tagger())
        paid = len(server.requests)
        summary = dat_spark.tag(model, target, tagger(), output=tmp_path / "out")
        assert dat_spark.learn(source, target, tagger=tagger()).id == model.id
        assert (len(server.requests), summary["calls"]) == (paid, 0)
        assert summary["cache_hits"] > 0
        dat_spark.assess(target, tagger(), model=model)
    assert len(server.paid) == len(set(server.paid))
    kept = "".join(file.read_text() for file in (tmp_path / "answers").rglob("*.json"))
    assert set(re.findall("[A-Za-z]+", kept)) == {"PER", "LOC"}


def test_the_summary_has_what_the_service_counted(unchanged, tmp_path):
    with service() as server:
        tagger = from_texts(server.function, cache=tmp_path / "answers")
        found_by(unchanged, tagger, TEXTS[:10])
        summary = dat_spark.tag(unchanged, pa.table({"text": TEXTS}), tagger, output=tmp_path / "o")
    assert (summary["calls"], summary["cache_hits"]) == (len(server.requests) - 1, 10)
    assert summary["characters"] == sum(map(len, server.paid[10:]))


def test_two_models_in_one_cache_keep_their_own_answers(unchanged, tmp_path):
    def of_a_string(label):
        return lambda texts: [[("Anna", label)] for _ in texts]

    def of_a_client(label):
        client = SimpleNamespace(model=label)
        return lambda texts: [[("Anna", client.model)] for _ in texts]

    def of_a_list(*labels):
        labels = list(labels)
        return lambda texts: [[("Anna", labels[0])] for _ in texts]

    for label in "AB":
        for function, identity in ((of_a_string, None), (of_a_client, None), (of_a_list, label)):
            tagger = from_texts(function(label), cache=tmp_path, identity=identity)
            assert found_by(unchanged, tagger, ["Hi Anna"]) == [[("Anna", label)]]


def test_a_damaged_answer_is_asked_for_again(unchanged, tmp_path):
    expected = found_by(unchanged, tagger := from_texts(capitalised, cache=tmp_path))
    for file in tmp_path.rglob("*.json"):
        file.write_bytes(b"")
    assert found_by(unchanged, tagger) == expected


def test_the_cache_can_be_on_a_store(unchanged, store):
    with service() as server:
        tagger = from_texts(server.function, cache=f"{store}/answers")
        assert found_by(unchanged, tagger, TEXTS[:3]) == found_by(unchanged, tagger, TEXTS[:3])
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", ["function", "spacy", "transformer"])
def test_any_frozen_model_can_use_the_cache(kind, unchanged, tmp_path, request):
    fixture = {"spacy": "english", "transformer": "distilbert"}.get(kind)
    tagger = request.getfixturevalue(fixture) if fixture else capitals
    for number, corpus in enumerate([DOCUMENTS, english(5)]):
        expected, cache = dat_spark.tag(unchanged, corpus, tagger), tmp_path / "answers"
        assert dat_spark.tag(unchanged, corpus, tagger, cache=cache) == expected
        assert dat_spark.tag(unchanged, corpus, tagger, cache=cache) == expected
        summary = dat_spark.tag(
            unchanged, corpus, tagger, cache=cache, output=tmp_path / f"{number}"
        )
        assert summary["calls"] == 0 < summary["cache_hits"]
    assert "Anna" not in "".join(file.read_text() for file in cache.rglob("*.json"))


def test_a_service_beside_an_encoder_is_cached_and_vectors_never_are(tmp_path):
    lessons = {"target": english(30), "labelled": english(60, 5)}
    with service() as server:
        tagger = from_texts(server.function, cache=tmp_path / "answers")
        model = dat_spark.learn(tagger=tagger, encoder=small_encoder(), **lessons)
        assert found_by(model, tagger) == found_by(model, tagger)
    assert model.encoder
    assert len(server.paid) == len(set(server.paid))
    save_transformer("Bert", tmp_path / "bert")
    model = dat_spark.learn(tagger=str(tmp_path / "bert"), **lessons)
    assert found_by(model, None, cache=tmp_path / "none") == found_by(model, None)
    assert model.wanted_vectors
    kept = (json.loads(file.read_bytes()) for file in tmp_path.glob("none/*/*.json"))
    assert all(Answer(*answer).vectors is None for _, _, answer in kept)


def test_a_new_rule_in_a_pipeline_is_not_answered_from_the_cache(unchanged, tmp_path):
    nlp = pytest.importorskip("en_core_web_sm").load()
    assert dat_spark.pipeline(unchanged, nlp, cache=tmp_path)("a red door") == []
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "THING", "pattern": "door"}])
    (door,) = dat_spark.pipeline(unchanged, nlp, cache=tmp_path)("a red door")
    assert door["label"] == "THING"


@pytest.mark.parametrize(
    "options", [{}, {"source": english(200)}, {"budget": 0.5}], ids=["plain", "source", "budget"]
)
@pytest.mark.filterwarnings("ignore:the agreement")
def test_learn_says_what_it_will_cost_before_any_call(options, caplog):
    with service() as server, caplog.at_level(logging.INFO, "dat_spark"):
        tagger = from_texts(server.function)
        dat_spark.learn(target=pa.table({"text": TEXTS}), tagger=tagger, **options)
    said = next(record for record in caplog.records if "Learning will" in record.message)
    calls, characters = (int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", said.message))
    assert time.time() - said.created >= time.monotonic() - server.requests[0].time
    assert calls / 5 < len(server.requests) <= calls
    assert characters / 5 < sum(map(len, server.paid)) <= characters


def test_learn_keeps_within_a_cap_and_other_jobs_stop_at_it(unchanged):
    target = pa.table({"text": [f"{text} {n}" for n in range(20) for text in TEXTS]})
    with service() as server:
        tagger = from_texts(server.function)
        with pytest.raises(ConfigError, match=r"may need .* calls"):
            dat_spark.learn(target=target, tagger=tagger, max_calls=3)
        assert not server.requests
        with pytest.warns(DatSparkWarning, match="reads only"):
            model = dat_spark.learn(target=target, tagger=tagger, max_calls=60)
        assert model.facts["pooled_phrases"] > 0
        assert len(server.requests) <= 60
        server.requests.clear()
        with pytest.raises(ConfigError, match="would pass 5,000 characters"):
            dat_spark.tag(unchanged, target, tagger, max_characters=5_000)
    assert 0 < sum(map(len, server.paid)) <= 5_000


@pytest.mark.parametrize("spec", ["texts:{}:capitalised", "{}:limited"])
def test_a_command_takes_a_spec(spec, cli, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))
    flags = (
        "--model=m",
        "--tagger",
        spec.format(taggers.__file__),
        "--cache=answers",
        "--no-tracking",
    )
    assert "Learning will make" in cli("learn", "--target=a.jsonl", *flags).stderr
    done = cli("tag", "--input=a.jsonl", "--output=out.jsonl", "--max-calls=0", "--json", *flags)
    assert json.loads(done.stdout)["entities"] > 0


@pytest.mark.parametrize(
    "options", [{"offsets": "utf8"}, {"labels": "PER"}, {"batch_size": 0}, {"rate": 0}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        from_texts(capitalised, **options)
