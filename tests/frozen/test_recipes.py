"""The recipes of docs/services.md, as they stand there, against servers on loopback."""

import re
import sys
from pathlib import Path
from threading import Lock
from types import SimpleNamespace

import pytest

import dat_spark
from tests.services.taggers import service

PAGE = (Path(__file__).parents[2] / "docs/services.md").read_text()
HTTP, CHAT, GLINER = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)
TEXT = "😀 Yesterday we met Maria Lopez in Berlin."


@pytest.fixture
def names_by(unchanged, tmp_path, monkeypatch):
    def found(recipe, url=""):
        monkeypatch.chdir(tmp_path)
        for name, value in {"NER_URL": url, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "-"}.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "recipe.py").write_text(recipe)
        find = dat_spark.pipeline(unchanged, f"{tmp_path}/recipe.py:tagger")
        return [(TEXT[e["start"] : e["end"]], e["label"]) for e in find(TEXT)]

    return found


def busy_once():
    faults = iter([(429, {"Retry-After": "1"})])
    return lambda _: next(faults, None)


def completion(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


def test_a_plain_service(names_by):
    with service(fault=busy_once()) as server:
        assert names_by(HTTP, server.url) == [("Maria Lopez", "PER"), ("Berlin", "LOC")]
    first, second = server.requests
    assert second.time - first.time >= 1


def test_an_openai_compatible_endpoint(names_by):
    reply = completion("Sure!\nPERSON: maria lopez\nPLACE: Berlin\nPLACE: Bonn\nTIME: Yesterday")
    with service(lambda _: reply, busy_once()) as server:
        assert names_by(CHAT, server.url) == [("Maria Lopez", "PERSON"), ("Berlin", "PLACE")]
    first, second = server.requests
    assert second.time - first.time >= 1
    assert second.body["messages"][-1] == {"role": "user", "content": TEXT}


@pytest.mark.slow
def test_a_real_language_model(names_by):
    transformers = pytest.importorskip("transformers")
    chat = transformers.pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct")
    turn = Lock()

    def answer(body):
        with turn:
            (reply,) = chat(body["messages"], max_new_tokens=40, do_sample=False)
        return completion(reply["generated_text"][-1]["content"])

    with service(answer) as server:
        assert ("Berlin", "PLACE") in names_by(CHAT, server.url)


def test_gliner_with_a_stand_in_that_answers_as_its_source_does(names_by, monkeypatch):
    def inference(texts, labels, flat_ner=True, threshold=0.5):
        span = {"start": 19, "end": 30, "text": "Maria Lopez", "label": labels[0], "score": 0.8}
        return [[span] for _ in texts]

    library = SimpleNamespace(from_pretrained=lambda name: SimpleNamespace(inference=inference))
    monkeypatch.setitem(sys.modules, "gliner", SimpleNamespace(GLiNER=library))
    assert names_by(GLINER) == [("Maria Lopez", "person")]
