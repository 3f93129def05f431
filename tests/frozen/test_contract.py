"""Every adapter declares itself, and gives its own library's answers."""

import json
import pickle
from itertools import chain, count
from operator import ne
from pathlib import Path

import pytest

import dat_spark
from dat_spark.corpus.text.labels import entity_spans
from dat_spark.errors import ModelError
from dat_spark.frozen.crf import Crf
from dat_spark.frozen.specs import ADAPTERS, load_tagger
from dat_spark.tracking.pyfunc import open_tagger, save_tagger
from tests.english import english as made_up
from tests.frozen.small_models import TEXTS, labels_by_transformers, save_transformer, save_udpipe
from tests.pipelines import names_in, own_spans, ruler, spans_in

SENTENCES = [["Irene", "Adler", "met", "Rene\u0301e", "in", "New", "York", "."], ["Oslo", "!"]]
NAMES = {"Irene Adler": "PER", "New York": "LOC", "Oslo": "LOC"}


def spacy_case(pipeline, folder):
    from spacy.tokens import Doc

    def labels(words):
        found = pipeline(Doc(pipeline.vocab, words))
        tags = ["O"] * len(words)
        for entity in found.ents:
            first = len(found.text[: entity.start_char].split())
            for place in range(len(entity.text.split())):
                tags[first + place] = f"{'BI'[place > 0]}-{entity.label_}"
        return tags

    pipeline.to_disk(folder / "spacy")
    return f"spacy:{folder}/spacy", labels


def merging_ruler(folder):
    (pipeline := ruler(NAMES)).add_pipe("merge_entities")
    return spacy_case(pipeline, folder)


def crf(folder):
    (trained := Crf.train(made_up(50), quick=True)).save(folder / "crf")
    return f"crf:{folder}/crf", lambda words: trained([words])[0]


def function(folder):
    (folder / "mine.py").write_text("tag = lambda s: [[w[0] for w in words] for words in s]")
    return f"python:{folder}/mine.py:tag", lambda words: [word[0] for word in words]


def texts(folder):
    (folder / "mine.py").write_text("find = lambda texts: [[('Oslo', 'LOC')] for _ in texts]")
    return f"texts:{folder}/mine.py:find", lambda words: [
        "B-LOC" if word == "Oslo" else "O" for word in words
    ]


def transformer(prefix, family):
    def case(folder):
        # The trained tokeniser differs from run to run, and a network may then find no names.
        for seed in count():
            save_transformer(family, folder / "hf", seed)
            labels_of = labels_by_transformers(folder / "hf")
            if sum(label != "O" for label in chain(*map(labels_of, SENTENCES))) > 2:
                break
        return f"{prefix}:{folder}/hf", labels_of

    return case


CASES = {
    "spacy ruler": lambda folder: spacy_case(ruler(NAMES), folder),
    "spacy merge_entities": merging_ruler,
    "spacy span_ruler": lambda folder: spacy_case(
        ruler(NAMES, "span_ruler", annotate_ents=True), folder
    ),
    **{f"hf {family}": transformer("hf", family) for family in ("Bert", "ModernBert", "Llama")},
    "onnx Bert": transformer("onnx", "Bert"),
    "onnx-int8 Bert": transformer("onnx-int8", "Bert"),
    "udpipe": save_udpipe,
    "crf": crf,
    "python": function,
    "texts": texts,
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp()))
        yield CASES[request.param](tmp_path_factory.mktemp("case"))


def test_every_adapter_has_a_case():
    assert {name.split()[0] for name in CASES} == set(ADAPTERS)


def test_the_labels_are_the_library_s(case, unchanged):
    spec, labels_of = case
    found = dat_spark.tag(unchanged, SENTENCES, spec)["predicted_labels"].to_pylist()
    differing = sum(map(ne, chain(*found), chain(*map(labels_of, SENTENCES))))
    # Random weights leave some labels nearly tied, and rounding tips those.
    assert differing <= (2 if "int8" in spec.partition(":")[0] else 0)
    assert {label for labels in found for label in labels} != {"O"}


def test_a_copy_is_the_same_tagger(case, tmp_path):
    tagger = load_tagger(case[0])
    assert save_tagger(case[0], tmp_path / "copy") == tagger.requirements
    for copy in (open_tagger(tmp_path / "copy"), pickle.loads(pickle.dumps(tagger))):
        assert (copy.identity, copy.output, copy.labels) == (
            tagger.identity,
            tagger.output,
            tagger.labels,
        )
        assert copy(SENTENCES) == tagger(SENTENCES)
    assert tagger.identity
    assert tagger.labels is None or set(tagger(SENTENCES)[0]) <= set(tagger.labels)


def test_the_same_weights_are_one_tagger_on_any_runtime(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    save_transformer("Bert", tmp_path / "a")
    save_transformer("Bert", tmp_path / "b", seed=1)
    same = {load_tagger(f"{kind}:{tmp_path}/a").identity for kind in ("hf", "onnx", "onnx-int8")}
    assert len(same) == 1
    assert load_tagger(f"{tmp_path}/b").identity not in same


@pytest.mark.parametrize("name", ["spacy merge_entities", "spacy span_ruler"])
def test_spacy_s_entities_in_text(name, unchanged, tmp_path):
    spec, text = CASES[name](tmp_path)[0], "Irene Adler left New York for Oslo."
    expected = own_spans(pytest.importorskip("spacy").load(tmp_path / "spacy"), text)
    assert spans_in(unchanged, [text], spec) == [expected]
    assert len(expected) == 3


@pytest.mark.parametrize("family", ["Bert", "ModernBert", "Llama", "XLNet"])
def test_a_transformer_s_words_are_words(family, unchanged, tmp_path):
    save_transformer(family, tmp_path, always="B-X")
    found = names_in(unchanged, "We met Rene\u0301e in Berlin, today.", tmp_path)
    assert [name for name, _ in found] == [
        "We",
        "met",
        "Rene\u0301e",
        "in",
        "Berlin",
        ",",
        "today",
        ".",
    ]
    assert len(names_in(unchanged, "\u6211\u5728\u5317\u4eac", tmp_path)) > 1


def test_a_transformer_reads_a_document_in_one_pass(unchanged, tmp_path):
    import torch
    import transformers

    save_transformer("Bert", tmp_path)
    text = "\n".join(TEXTS)
    encoding = transformers.AutoTokenizer.from_pretrained(tmp_path)(text, return_tensors="pt")
    network = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path)
    with torch.no_grad():
        best = network(**encoding).logits[0].argmax(1).tolist()
    words = sorted(set(encoding.word_ids()) - {None})
    labels = [network.config.id2label[best[encoding.word_to_tokens(w).start]] for w in words]
    expected = [
        (encoding.word_to_chars(a).start, encoding.word_to_chars(b - 1).end, kind)
        for a, b, kind in sorted(entity_spans(labels))
    ]
    assert spans_in(unchanged, [text], tmp_path) == [expected] != [[]]


def test_a_head_with_other_names_is_refused(unchanged, tmp_path):
    from safetensors.torch import load_file, save_file

    save_transformer("Bert", tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    renamed = {name.replace("classifier", "head"): w.clone() for name, w in weights.items()}
    save_file(renamed, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ModelError, match=r"no weights for classifier.*at random"):
        dat_spark.tag(unchanged, SENTENCES, tmp_path)


def test_a_folder_s_own_code_is_never_offered_to_run(unchanged, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    ran = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(ran)!r}, 'w').close()")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}})
    )
    monkeypatch.setattr("builtins.input", lambda prompt="": "1")
    with pytest.raises(ModelError):
        dat_spark.tag(unchanged, SENTENCES, tmp_path)
    assert not ran.exists()


def test_a_text_classifier_is_told_what_is_supported(unchanged, tmp_path):
    save_transformer("Bert", tmp_path)
    config = Path(tmp_path, "config.json")
    config.write_text(config.read_text().replace("ForToken", "ForSequence"))
    for tagger in (tmp_path, lambda sentences: ["positive"] * len(sentences)):
        with pytest.raises(ModelError, match="adapts models that label tokens or spans"):
            dat_spark.tag(unchanged, SENTENCES, tagger)


@pytest.mark.parametrize("code", ["sys.exit(0)", "tag = lambda sentences: sys.exit(0)"])
def test_a_tagger_that_exits_fails_the_job(cli, unchanged, code):
    unchanged.save("model")
    Path("quits.py").write_text(f"import sys\n{code}")
    Path("in.txt").write_text("It rains.")
    result = cli("tag", "--model=model", "--tagger=quits.py:tag", "--input=in.txt")
    assert (result.returncode, "SystemExit" in result.stderr) == (4, True)


def test_bare_labels_mean_the_same_in_any_batch(unchanged):
    def bare(sentences):
        return [["PER" if word.istitle() else "O" for word in words] for words in sentences]

    rows = dat_spark.tag(unchanged, [["Maria", "Lopez"]], bare, entities=True)
    assert rows["text"].to_pylist() == ["Maria Lopez"]
