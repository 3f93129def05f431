import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import find
from dat_spark.corpus.reading.formats import Piece
from dat_spark.corpus.reading.plan import Plan
from dat_spark.errors import InputError

TOKENS = [["#", "é", "binds"], ["It", "works"]]
LABELS = [["O", "B-X", "O"], ["O", "O"]]
CONLLU_REST = "\t_\t{}\t_\t_\t0\troot\t_\t_\n"
FILES = {
    "tabs.conll": "#\tO\né\tB-X\nbinds\tO\n\nIt\tO\nworks\tO\n",
    "headed.tsv": "Tokens\tTags\n#\tO\né\tB-X\nbinds\tO\n\nIt\tO\nworks\tO\n",
    "2003.txt": "-DOCSTART- -X- O\n\n# SYM O\né NN B-X\nbinds VB O\n\n\nIt PR O\nworks VB O",
    "numbered.iob2": "# id = 1\n1\t#\tO\t-\n2\té\tB-X\t-\n3\tbinds\tO\t-\n\n"
    "1\tIt\tO\t-\n2\tworks\tO\t-\n",
    "tree.conllu": "# text = x\n1-2\t#é"
    + CONLLU_REST.join(
        ["", "1\t#", "2\té", "3\tbinds", "\n1\tIt", "1.1\tis", "2\tworks", ""]
    ).format("_", "O", "B-X", "O", "O", "_", "O"),
    "lines.jsonl": "".join(
        json.dumps({"Tokens": t, "tags": g}) + "\n\n" for t, g in zip(TOKENS, LABELS, strict=True)
    ),
    "comma.csv": 'tokens,labels\n"# é binds",O B-X O\nIt works,O O\n',
    "titled.csv": "My data;\n;\nWORDS;Labels\n# é binds;O B-X O\n;\nIt works;O O\n",
    "tabs.tsv": "tokens\tlabels\n# é binds\tO B-X O\nIt works\tO O\n",
}
SAVINGS = {
    "clean": lambda name, text: (name, text.encode()),
    "windows": lambda name, text: (name.upper(), text.replace("\n", "\r\n").encode("utf-8-sig")),
    "packed": lambda name, text: (f"my [1] {name}.gz", gzip.compress(text.encode())),
}


def written(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FILES)
def test_every_format_however_it_is_saved(name, saving, tmp_path):
    table = dat_spark.read(written(tmp_path, *SAVINGS[saving](name, FILES[name])))
    assert (table["tokens"].to_pylist(), table["labels"].to_pylist()) == (TOKENS, LABELS)


@pytest.mark.parametrize(
    ("name", "content", "tokens"),
    [
        ("words.conll", "a\nb\n\nc\n", [["a", "b"], ["c"]]),
        ("lines.txt", "a b , c .\n\nd e\n", [["a", "b", ",", "c", "."], ["d", "e"]]),
        (
            "names.txt",
            "we saw BRCA1\nthey saw TP53\n",
            [["we", "saw", "BRCA1"], ["they", "saw", "TP53"]],
        ),
        (
            "raw.txt",
            "Dr. Who came. He didn't!",
            [["Dr.", "Who", "came", "."], ["He", "did", "n't", "!"]],
        ),
    ],
)
def test_unlabelled_text(name, content, tokens, tmp_path):
    table = dat_spark.read(written(tmp_path, name, content))
    assert table["tokens"].to_pylist() == tokens
    assert "labels" not in table.column_names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a\tO\nb\tO\nc\n", "a.conll, line 3: 1 columns where the file has 2"),
        ("a.conll", b"a\tO\n\xe9\tO\n", "a.conll, line 2: not utf-8"),
        ("a.conll", "a\tO\n".encode("utf-16"), "line 1: not utf-8"),
        ("a.conll", "a;O\nb;B-X\n", "tabs or spaces between its columns"),
        ("a.csv", "words,tags\na,O\nb,O\n,\nc,O\nd,O\n", "line 2: each row has one token"),
        ("a.conll", "\n\n", "the corpus is empty"),
        ("a.jsonl", '{"tokens": ["a"], "labels": []}', "line 1: 0 labels for 1 words"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not a whole JSON object"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 5000, "line 1: JSON nested over 100"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1: .* surrogate"),
        ("a.csv", "name,age\nx,1\n", "line 1: no column of words or text"),
        ("a.csv", 'text,n\n"open,1\nb,2\n', "line 2: a quote is not closed"),
        ("a.tok", "a " * 10_001, "line 1: the sentence is over 10,000 tokens"),
        ("a.tok.gz", gzip.compress(b"a b\n" * 99)[:-9], "cut off"),
        ("a.tok.gz", gzip.compress(b" " * (64 << 20)), "max.decompression.ratio"),
        ("a.parquet", b"PAR1 and no more", "not a whole Parquet file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_file_line_and_cause(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        dat_spark.read(written(tmp_path, name, content))


def test_named_columns_and_others_that_pass_through(tmp_path):
    pq.write_table(
        pa.table({"ID": [7], "body": ["One. Two."], "score": [0.5]}), tmp_path / "a.parquet"
    )
    table = dat_spark.read(tmp_path, text_column="Body")
    assert table.select(["document_id", "sentence_index", "text", "score"]).to_pydict() == {
        "document_id": ["7", "7"],
        "sentence_index": [0, 1],
        "text": ["One.", "Two."],
        "score": [0.5, 0.5],
    }


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_chosen_id_keeps_the_other_and_an_empty_one_is_the_row_s_place(name, tmp_path):
    (tmp_path / "a.csv").write_text("document_id,ticket,tokens\nD1,T1,a b\nD2,,c d\n")
    columns = {"document_id": ["D1", "D2"], "ticket": ["T1", ""], "tokens": ["a b", "c d"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, second = dat_spark.read(tmp_path / name, id_column="ticket").to_pylist()
    assert (first["document_id"], first["input_document_id"]) == ("T1", "D1")
    assert second["document_id"].startswith(f"{tmp_path / name}#")


def test_a_float_in_json_widens_only_a_column_of_integers(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        '{"tokens": ["a"], "by": "Ann", "n": 1}\n{"tokens": ["b"], "by": NaN, "n": 1.5}\n'
    )
    table = dat_spark.read(path).select(["by", "n"])
    assert table.to_pydict() == {"by": ["Ann", None], "n": [1.0, 1.5]}


def test_comments_do_not_cut_a_sentence_near_the_limit(tmp_path):
    (path := tmp_path / "a.conll").write_text("# note = x\n" * 8 + "a\tO\n" * 5)
    assert dat_spark.read(path, max_sentence_tokens=5)["tokens"].to_pylist() == [["a"] * 5]


def test_folders_and_globs(tmp_path):
    for name in (
        "b [x]/_1.tok",
        "b [x]/deep/2.tok",
        "a.tok",
        ".hidden.tok",
        "c.tok.tmp",
        "_SUCCESS",
    ):
        written(tmp_path, name, "word")

    def names(path):
        return [file.name for file in find(str(tmp_path / path))]

    assert names("") == names("**/*.tok") == ["a.tok", "_1.tok", "2.tok"]
    assert names("b [x]/*.tok") == ["_1.tok"]
    with pytest.raises(InputError, match="no such file"):
        names("missing.tok")


@given(lines=st.lists(st.text("ab é", max_size=9), max_size=12), parts=st.integers(2, 9))
def test_the_parts_of_a_file_add_up_to_it(lines, parts, tmp_path):
    plan = Plan.of(written(tmp_path, "a.tok", "\n".join(lines)), ReadOptions())
    split = [Piece(plan.pieces[0].file, "tokens", part, parts) for part in range(parts)]
    whole, joined = ([r for t in plan.read(p) for r in t.to_pylist()] for p in (None, split))
    assert whole == joined


@given(
    content=st.binary(max_size=60) | st.text('{}[]":,;\t\n #a1O-_', max_size=60).map(str.encode),
    name=st.sampled_from(["a.conll", "a.conllu", "a.jsonl", "a.csv", "a.tsv", "a.txt", "a.warc"]),
)
def test_any_bytes_give_sentences_or_our_own_error(content, name, tmp_path):
    try:
        table = dat_spark.read(written(tmp_path, name, content))
    except InputError as error:
        message = str(error)
    else:
        message = table["document_id"][0].as_py()
    assert name in message


@given(
    text=st.text(
        st.characters(codec="utf-8", exclude_characters="\0\ufeff") | st.sampled_from(" .\nA")
    )
)
def test_offsets_slice_the_file_and_lose_only_white_space(text, tmp_path):
    text = f"x{text}"
    rows = dat_spark.read(written(tmp_path, "a.txt", text), format="text").to_pylist()
    for row in rows:
        document = text[row["text_start"] :]
        assert [document[a:b] for a, b in zip(row["starts"], row["ends"], strict=True)] == row[
            "tokens"
        ]
    assert "".join(word for row in rows for word in row["tokens"]) == "".join(text.split())


COUNTS = {
    "genes/mouse/a.conll": 5000,
    "genes/mouse/b.conll": 2500,
    "genes/bacteria/a.conll": 3217,
    "genes/bacteria/b.conll": 1961,
    "genes/human/a.conll": 5000,
    "genes/human/b.conll": 2500,
    "diseases/genetics/a.conll": 5000,
    "diseases/genetics/b.conll": 940,
    "diseases/toxicology/a.conll": 5000,
    "diseases/toxicology/b.conll": 2500,
    "names/wikigold.conll.txt": 1696,
    "names/wnut17": 3394 + 1287,
    "names/sec": 1164,
    "names/en_pud-ud-test.iob2": 1000,
    "names/crossner": 5327,
    "pos/ptb/biomedical.conll": 2721,
    "text/biomedical.tok.txt.gz": 97_705,
}


@pytest.mark.parametrize(("path", "sentences"), COUNTS.items())
def test_real_corpora_have_their_published_counts(shared, path, sentences):
    assert dat_spark.read(shared / "corpora" / path).num_rows == sentences


@pytest.mark.parametrize(("folder", "column"), [("pos", "labels"), ("treebanks", "heads")])
def test_real_corpora_with_no_published_counts(shared, folder, column):
    for file in find(str(shared / "corpora" / folder)):
        assert dat_spark.read(file.path)[column].null_count == 0
