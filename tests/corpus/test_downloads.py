import hashlib
import io
import json
import re
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import get_args

import pytest

import dat_spark
from dat_spark.corpus.downloads import CorpusName, catalogue, download
from dat_spark.corpus.writers import rendered
from dat_spark.errors import InputError, SetupError
from dat_spark.synthetic import synthetic_corpus

CATALOGUE = catalogue()
GENES = CATALOGUE["genes"]["files"]


@pytest.fixture
def mirror(tmp_path):
    """The address at which the folder `mirror` is served."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def sources_of(files):
    return {path: sha256 for file in files.values() for path, sha256 in file["sources"].items()}


def gene_files(name):
    return {path: file for path, file in GENES.items() if path.startswith(name)}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Put the sources of some files on the mirror, and with `pins` expect their hashes."""

    def put(files, contents, pins=True):
        contents = iter(contents)
        for file in files.values():
            for source, content in zip(file["sources"], contents, strict=False):
                (path := tmp_path / "mirror" / source).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                if pins:
                    monkeypatch.setitem(
                        file["sources"], source, hashlib.sha256(content).hexdigest()
                    )

    return put


def test_the_catalogue_has_every_name():
    assert tuple(CATALOGUE) == get_args(CorpusName)


def test_the_recipe_joins_cuts_and_renames_and_a_rerun_needs_no_server(
    mirror, publish, tmp_path, monkeypatch
):
    contents = [b"B-x\tB-GGP\nb\tI-GGP\n\n" * 4_999, b"c\tO\n\nd\tO\n\n", b"e\tO\n\n" * 2_501]
    monkeypatch.setitem(CATALOGUE["genes"], "files", gene_files("mouse"))
    publish(gene_files("mouse"), contents)
    download("genes", tmp_path / "genes", mirror)
    (folder,) = download("genes", tmp_path / "genes", f"{mirror}/gone")
    assert (folder / "a.conll").read_text() == "B-x\tB-Gene\nb\tI-Gene\n\n" * 4_999 + "c\tO\n\n"
    assert len(dat_spark.read(folder / "b.conll")) == 2_500


def test_the_published_hashes_and_the_recipe_give_the_benchmark_corpus(
    shared, mirror, publish, tmp_path, monkeypatch
):
    # This corpus is short enough to be there whole, so the published files can be made from it.
    ours = [(shared / f"corpora/genes/bacteria/{part}.conll").read_bytes() for part in "ab"]
    a, b = (text.replace(b"-Gene\n", b"-Protein\n") for text in ours)
    train = b"\n\n".join(a.split(b"\n\n")[:2_496]) + b"\n\n"
    monkeypatch.setitem(CATALOGUE["genes"], "files", gene_files("bacteria"))
    publish(gene_files("bacteria"), [train, a[len(train) :], b], pins=False)
    download("genes", tmp_path, mirror)
    assert [(tmp_path / f"bacteria/{part}.conll").read_bytes() for part in "ab"] == ours
    listed = (shared / "corpora/genes/upstream.sha256").read_text().splitlines()
    assert listed == [f"{sha256}  {path}" for path, sha256 in sources_of(GENES).items()]


def test_a_missing_or_altered_file_is_refused(mirror, publish, tmp_path):
    with pytest.raises(SetupError, match=r"train\.tsv can't be fetched \(404"):
        download("genes", tmp_path / "genes", mirror)
    with pytest.raises(SetupError, match="can't be fetched"):
        download("genes", tmp_path / "genes", "http://127.0.0.1:port")
    publish(gene_files("mouse"), [b"a\tO\n\n"] * 3, pins=False)
    with pytest.raises(InputError, match=r"train\.tsv: its hash is not the published one"):
        download("genes", tmp_path / "genes", mirror)
    assert not [file for file in (tmp_path / "genes").rglob("*") if file.is_file()]


def test_the_command_gives_credit_and_scores_six_pairs(cli, mirror, publish, tmp_path):
    for seed, (name, domain) in enumerate(
        [("mouse", "source"), ("bacteria", "target"), ("human", "target")]
    ):
        text = rendered(synthetic_corpus(domain, 200, seed), "conll", ["tokens", "labels"])
        publish(gene_files(name), [text] * 3)
    result = cli("fetch", "--mirror", mirror, "--no-tracking", "--json")
    summary = json.loads(result.stdout)
    assert (tmp_path / "genes/mouse/a.conll").exists()
    assert "Bada et al." in result.stderr
    assert "CC BY 4.0" in result.stderr
    assert len({(pair["source"], pair["target"]) for pair in summary["pairs"]}) == 6
    assert summary["f1_after"] > summary["f1_before"]


def test_clean_english_is_the_text_column_alone(mirror, publish, tmp_path):
    wikisplit = b"One and two .\tOne . <::::> Two .\n"
    gap = b'ID\tText\tPronoun\n1\tShe said "no.\tShe\n'
    publish(CATALOGUE["english"]["files"], [wikisplit] * 3 + [gap] * 3)
    (folder,) = download("english", tmp_path / "english", mirror)
    assert [file.read_text() for file in sorted(folder.iterdir())] == [
        "\n".join(['She said "no.\n'] * 3),
        "\n".join(["One .\n\nTwo .\n"] * 3),
    ]
    assert "CC BY-SA" in (tmp_path / "english/LICENSE.txt").read_text()


def test_another_language_s_text_comes_from_its_treebank(cli, mirror, publish):
    parts = (
        f"# sent_id = 1\n# text = Een {part}.\n1\tEen\n\n" for part in ("train", "dev", "test")
    )
    publish(CATALOGUE["dutch"]["files"], map(str.encode, parts))
    result = cli("fetch", "--corpus=dutch", "--mirror", mirror, "--no-tracking", "--json")
    rows = dat_spark.read(json.loads(result.stdout)["source"])
    assert rows["text"].to_pylist() == ["Een train.", "Een dev.", "Een test."]
    assert "CC BY-SA" in result.stderr


def test_paragraphs_come_once_each_from_a_member_of_a_zip(mirror, publish, tmp_path):
    paragraphs = [{"context": text, "qas": []} for text in ("Köln liegt am Rhein.", "Ja.", "Ja.")]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        questions = json.dumps({"data": [{"paragraphs": paragraphs}]})
        archive.writestr("MLQA_V1/test/test-context-de-question-de.json", questions)
    publish(CATALOGUE["german"]["files"], [packed.getvalue()])
    (folder,) = download("german", tmp_path / "german", mirror)
    assert (folder / "de_mlqa.txt").read_text() == "Köln liegt am Rhein.\n\nJa.\n"


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_source_has_a_hash_and_none_licenses_only_its_annotations(name):
    for path, sha256 in sources_of(CATALOGUE[name]["files"]).items():
        assert re.fullmatch("[0-9a-f]{64}", sha256)
        assert "GSD" not in path


def test_the_notices_that_licences_require_are_given():
    assert "Corpus annotations (c) GENIA Project" in CATALOGUE["genes"]["credits"]
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    assert re.search(r"fastText.*CC BY-SA 3\.0", manual)


def test_the_hashes_of_clean_english_are_the_published_ones(shared):
    listed = (shared / "corpora/text/upstream.sha256").read_text()
    hashes = sources_of(CATALOGUE["english"]["files"]).values()
    assert all(f"{sha256}  " in listed for sha256 in hashes)
