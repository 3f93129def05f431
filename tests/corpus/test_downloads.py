import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dat_spark
from dat_spark.corpus.downloads import english, genes
from dat_spark.corpus.writing.writers import rendered
from dat_spark.errors import InputError, SetupError
from dat_spark.synthetic import synthetic_corpus

PARTS = ("train.tsv", "devel.tsv", "test.tsv")


@pytest.fixture
def mirror(tmp_path):
    """The address at which the folder `mirror` is served."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def publish(tmp_path, name, contents):
    """Put three files on the mirror, and describe the corpus that they make."""
    folder = tmp_path / "mirror" / genes.CORPORA[name].folder
    folder.mkdir(parents=True)
    for part, content in zip(PARTS, contents, strict=True):
        (folder / part).write_bytes(content)
    hashes = tuple(hashlib.sha256(content).hexdigest() for content in contents)
    return replace(genes.CORPORA[name], hashes=hashes)


def test_the_recipe_joins_cuts_and_renames_and_a_rerun_needs_no_server(mirror, tmp_path):
    contents = [b"B-x\tB-GGP\nb\tI-GGP\n\n" * 4_999, b"c\tO\n\nd\tO\n\n", b"e\tO\n\n" * 2_501]
    corpora = {"mouse": publish(tmp_path, "mouse", contents)}
    genes.fetch_genes(tmp_path / "genes", mirror, corpora)
    folder = genes.fetch_genes(tmp_path / "genes", f"{mirror}/gone", corpora)["mouse"]
    assert (folder / "a.conll").read_text() == "B-x\tB-Gene\nb\tI-Gene\n\n" * 4_999 + "c\tO\n\n"
    assert len(dat_spark.read(folder / "b.conll")) == 2_500


def test_the_published_hashes_and_the_recipe_give_the_benchmark_corpus(shared, mirror, tmp_path):
    # This corpus is short enough to be there whole, so the published files can be made from it.
    ours = [(shared / f"corpora/genes/bacteria/{part}.conll").read_bytes() for part in "ab"]
    a, b = (text.replace(b"-Gene\n", b"-Protein\n") for text in ours)
    train = b"\n\n".join(a.split(b"\n\n")[:2_496]) + b"\n\n"
    publish(tmp_path, "bacteria", [train, a[len(train) :], b])
    genes.fetch_genes(tmp_path, mirror, {"bacteria": genes.CORPORA["bacteria"]})
    assert [(tmp_path / f"bacteria/{part}.conll").read_bytes() for part in "ab"] == ours
    listed = (shared / "corpora/genes/upstream.sha256").read_text().splitlines()
    assert listed == [
        f"{sha256}  {corpus.folder}/{part}"
        for corpus in genes.CORPORA.values()
        for part, sha256 in zip(PARTS, corpus.hashes, strict=True)
    ]


def test_a_missing_or_altered_file_is_refused(mirror, tmp_path):
    with pytest.raises(SetupError, match=r"train\.tsv can't be fetched \(404"):
        genes.fetch_genes(tmp_path / "genes", mirror)
    with pytest.raises(SetupError, match="can't be fetched"):
        genes.fetch_genes(tmp_path / "genes", "http://127.0.0.1:port")
    publish(tmp_path, "mouse", [b"a\tO\n\n"] * 3)
    with pytest.raises(InputError, match=r"train\.tsv: its hash is not the published one"):
        genes.fetch_genes(tmp_path / "genes", mirror)
    assert not [file for file in (tmp_path / "genes").rglob("*") if file.is_file()]


def test_the_command_gives_credit_and_scores_six_pairs(cli, mirror, tmp_path, monkeypatch):
    for seed, (name, domain) in enumerate(
        [("mouse", "source"), ("bacteria", "target"), ("human", "target")]
    ):
        text = rendered(synthetic_corpus(domain, 200, seed), "conll", ["tokens", "labels"])
        monkeypatch.setitem(genes.CORPORA, name, publish(tmp_path, name, [text] * 3))
    result = cli("fetch", "--mirror", mirror, "--no-tracking", "--json")
    summary = json.loads(result.stdout)
    assert (tmp_path / "genes/mouse/a.conll").exists()
    assert "Bada et al." in result.stderr
    assert "CC BY 4.0" in result.stderr
    assert len({(pair["source"], pair["target"]) for pair in summary["pairs"]}) == 6
    assert summary["f1_after"] > summary["f1_before"]


def test_clean_english_is_the_text_column_alone(mirror, tmp_path):
    wikisplit, *_, gap = english.FILES
    contents = {
        wikisplit: b"One and two .\tOne . <::::> Two .\n",
        gap: b'ID\tText\tPronoun\n1\tShe said "no.\tShe\n',
    }
    for path, content in contents.items():
        (tmp_path / "mirror" / path).parent.mkdir(parents=True)
        (tmp_path / "mirror" / path).write_bytes(content)
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
    folder = english.fetch_english(tmp_path / "english", mirror, hashes)
    assert [file.read_text() for file in sorted(folder.iterdir())] == [
        'She said "no.\n',
        "One .\n\nTwo .\n",
    ]
    assert "CC BY-SA" in (tmp_path / "english/LICENSE.txt").read_text()


def test_another_language_s_text_comes_from_its_treebank(cli, mirror, tmp_path):
    (folder := tmp_path / "mirror/UD_Dutch-Alpino/r2.14").mkdir(parents=True)
    for part in ("train", "dev", "test"):
        (folder / f"nl_alpino-ud-{part}.conllu").write_text(
            f"# sent_id = 1\n# text = Een {part}.\n1\tEen\n\n"
        )
    result = cli("fetch", "--corpus=dutch", "--mirror", mirror, "--no-tracking", "--json")
    rows = dat_spark.read(json.loads(result.stdout)["source"])
    assert rows["text"].to_pylist() == ["Een train.", "Een dev.", "Een test."]
    assert "CC BY-SA" in result.stderr


def test_the_hashes_of_clean_english_are_the_published_ones(shared):
    listed = (shared / "corpora/text/upstream.sha256").read_text()
    assert all(f"{sha256}  " in listed for sha256 in english.FILES.values())
