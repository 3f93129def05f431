"""The official validator and scorer judge what we write."""

import gzip
import io

import pyarrow as pa
import pytest
from udtools import Validator, udeval

import dat_spark
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.writers import rendered
from tests.corpus.samples import lines, written

GOLD = """\
1	Vamos	_	VERB	_	_	0	root	_	_
2-3	al	_	_	_	_	_	_	_	_
2	a	_	ADP	_	_	4	case	_	_
3	el	_	DET	_	_	4	det	_	_
4	mar	_	NOUN	_	_	1	obl	_	_

"""


def faults(path, level):
    report = io.StringIO()
    state = Validator(lang="en", level=level, output=report).validate_files([str(path)])
    return "" if state.passed() else report.getvalue()


def parsed(rows):
    sizes = [len(words) for words in rows["tokens"].to_pylist()]
    return with_columns(
        rows,
        predicted_labels=pa.array([["X"] * size for size in sizes]),
        predicted_heads=pa.array([list(range(size)) for size in sizes]),
        predicted_relations=pa.array([["root"] + ["dep"] * (size - 1) for size in sizes]),
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("my file.txt", "Dr. Who didn't\xa0 go (yet).\n\nCafe\u0301, then."),
        ("a.jsonl", lines(*[{"id": "a/b c", "tokens": [" New  York", "_"]}] * 2)),
        ("a.conllu", GOLD),
    ],
    ids=["raw", "tokenised", "treebank"],
)
def test_the_validator_accepts_it(name, content, tmp_path):
    rows = dat_spark.read(written(tmp_path, name, content))
    for level, table in (1, rows), (2, parsed(rows)):
        path = written(tmp_path, "out.conllu", rendered(table, "conllu", ["tokens"]))
        assert faults(path, level) == ""


def scores(gold, tmp_path):
    ours = written(tmp_path, "out.conllu", rendered(dat_spark.read(gold), "conllu", ["tokens"]))
    assert faults(ours, 2) == ""
    found = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold, ours)))
    return [found[name].f1 for name in ("Tokens", "Words", "UPOS", "LAS")]


def test_the_scorer_aligns_multiword_tokens(tmp_path):
    assert scores(written(tmp_path, "gold.conllu", GOLD), tmp_path) == [1, 1, 1, 1]


def test_the_scorer_accepts_a_real_treebank(shared, tmp_path):
    content = gzip.decompress((shared / "corpora/treebanks/court/test.conllu.gz").read_bytes())
    assert scores(written(tmp_path, "gold.conllu", content), tmp_path) == [1, 1, 1, 1]
