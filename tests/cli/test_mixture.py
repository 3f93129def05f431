import csv
import json
from collections import Counter

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.cli.main import main
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.workflows.output.destination import Output
from tests.mixture.treebanks import DOMAINS, treebank

QUICK = ("--in-process", "--no-tracking")
CRAWL = pa.concat_tables([treebank("d0", 60, seed=2), treebank("d4", 60, seed=2)])


def write_conllu(trees, path):
    Output.of(str(path), None).write(LocalDataset.of(trees), ["tokens"])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder in which models have been trained separately and scored, and a predictor fitted."""
    folder = tmp_path_factory.mktemp("mixture")
    for name in DOMAINS:
        write_conllu(treebank(name), folder / f"{name}.conllu")
        write_conllu(treebank(name, 60, seed=1), folder / f"{name}.test.conllu.gz")
    write_conllu(CRAWL, folder / "crawl.conllu")
    (folder / "web.tok").write_text(
        "".join(f"{' '.join(s)}\n" for s in treebank("d2", 80, 3)["tokens"].to_pylist())
    )
    sources = [f"--source={folder}/{name}.conllu" for name in ("d0", "d2", "d4")]
    targets = [f"--target={folder}/{name}.test.conllu.gz" for name in DOMAINS]
    for command, *flags in (
        ["train", *sources, "--separate", f"--unlabelled={folder}/web.tok"],
        ["score", *targets, "--mixtures=60", f"--output={folder}/scores.csv"],
        ["fit", *targets, f"--scores={folder}/scores.csv", f"--predictor={folder}/predictor"],
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["mixture", command, f"--models={folder}/models", *flags, *QUICK])
    return folder


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_choose_by_group(cli, home, tmp_path):
    flags = ("--target", home / "crawl.conllu", "--group-by", "document", "--output", "out")
    done = cli("mixture", "choose", "--predictor", home / "predictor", *flags, *QUICK)
    assert done.returncode == 0, done.stderr
    choices = rows_of(tmp_path / "out/choices.csv")
    assert [row["group"] for row in choices] == ["", "d0", "d4"]
    assert all(f"{row['group']}=" in row["mixture"] for row in choices)
    assert all(float(r["low"]) < float(r["predicted"]) <= float(r["high"]) <= 100 for r in choices)
    weights = rows_of(tmp_path / "out/weights.csv")
    assert sum(float(row["weight"]) for row in weights) == pytest.approx(3)


def test_the_prediction_for_given_weights_is_in_the_report(cli, home, tmp_path):
    flags = ("--predictor", home / "predictor", "--target", home / "d0.test.conllu.gz", "--json")
    best, far = (
        json.loads(cli("mixture", "choose", *flags, *more, *QUICK).stdout)["choices"][0]
        for more in ([], ["--weights", "d4"])
    )
    assert far["mixture"] == "d4=1"
    assert far["predicted"] < best["predicted"] - 10
    cli("divergence", "--source", home / "d1.conllu", "--output", "out", *flags, *QUICK)
    assert f"about <b>{best['predicted']:.3g}</b>" in (tmp_path / "out/report.html").read_text()


@pytest.mark.versions
def test_parse_by_group_on_spark_keeps_the_order(cli, home, spark, tmp_path):
    mixed = CRAWL.take([place for i in range(60) for place in (i, 60 + i)])
    rows = mixed.select(["tokens"]).append_column("site", mixed["document_id"]).to_pylist()
    (tmp_path / "in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    stored = ("--models", home / "models", "--predictor", home / "predictor", "--no-tracking")
    done = cli(
        "mixture", "parse", *stored, "--input=in.jsonl", "--group-by=site", "--output=out.conllu"
    )
    assert done.returncode == 0, done.stderr
    parsed = dat_spark.read("out.conllu")
    assert parsed["tokens"].to_pylist() == mixed["tokens"].to_pylist()
    pairs = zip(parsed["heads"].to_pylist(), mixed["heads"].to_pylist(), strict=True)
    assert sum(found == gold for found, gold in pairs) > 0.9 * len(mixed)
    lines = (tmp_path / "out.conllu").read_text().splitlines()
    mixtures = [line for line in lines if line.startswith("# mixture = ")]
    assert mixtures == mixtures[:2] * 60
    assert mixtures[0] != mixtures[1]


def test_a_shared_model_needs_no_scores_and_runs_on_spark(cli, home, spark, tmp_path):
    sources = [f"--source={home}/{name}.conllu" for name in ("d0", "d2")]
    targets = [f"--target={home}/{name}.test.conllu.gz" for name in DOMAINS[1:]]
    crawl = ("--input", home / "crawl.conllu", "--group-by=document")
    for command, *flags in (
        ["train", *sources, "--seed=1", "--in-process"],
        ["train", f"--source={home}/d4.conllu", "--keep-shared", "--in-process"],
        ["fit", *targets, "--predictor=predictor", "--in-process"],
        ["parse", *crawl, "--predictor=predictor", "--output=spark.conllu"],
        ["parse", *crawl, "--predictor=predictor", "--output=local.conllu", "--in-process"],
    ):
        done = cli("mixture", command, "--models=models", *flags, "--no-tracking")
        assert done.returncode == 0, done.stderr
    assert "Self-training on the input" in done.stderr
    assert (tmp_path / "spark.conllu").read_text() == (tmp_path / "local.conllu").read_text()

    flags = ("--predictor=predictor", "--target", home / "crawl.conllu", "--json", *QUICK)
    (choice,) = json.loads(cli("mixture", "choose", *flags).stdout)["choices"]
    cli("divergence", "--source", home / "d1.conllu", "--output", "out", *flags)
    assert f"about <b>{choice['predicted']:.3g}</b>" in (tmp_path / "out/report.html").read_text()


def test_parse_with_given_weights(cli, home):
    flags = ("--weights", "d0=1", "--input", home / "d0.conllu", "--output", "out.jsonl")
    assert cli("mixture", "parse", "--models", home / "models", *flags, *QUICK).returncode == 0
    assert dat_spark.read("out.jsonl")["labels"] == treebank("d0")["labels"]


def test_resample_in_proportion_and_mark_what_is_model_labelled(cli, home, tmp_path):
    flags = (
        "--weights",
        "d0=1 web=3",
        "--sentences",
        200,
        "--output",
        "out.conllu",
        "--no-tracking",
    )
    assert cli("mixture", "resample", "--models", home / "models", *flags).returncode == 0
    lines = Counter((tmp_path / "out.conllu").read_text().splitlines())
    assert lines["# source = d0"] == lines["# model_labelled = False"] == 50
    assert lines["# source = web"] == lines["# model_labelled = True"] == 150
    drawn = set(map(tuple, dat_spark.read("out.conllu")["tokens"].to_pylist()))
    assert drawn >= set(map(tuple, dat_spark.read(home / "web.tok")["tokens"].to_pylist()))


def test_fit_on_the_scores_of_ones_own_model(cli, home, tmp_path):
    (tmp_path / "mine.csv").write_text("Target;F1\nd0;91\nd1;72\nd2;49\nd3;41\nd4;40\n")
    targets = [f"--target={home}/{name}.test.conllu.gz" for name in DOMAINS]
    flags = ("--source", home / "d0.conllu", "--scores", "mine.csv", "--predictor", "mine")
    fitted = json.loads(cli("mixture", "fit", *flags, *targets, *QUICK, "--json").stdout)
    assert fitted["held_out_error"] < fitted["error_of_the_mean"] / 3
    new = cli(
        "mixture", "choose", "--predictor=mine", "--target", home / "d1.conllu", *QUICK, "--json"
    )
    assert json.loads(new.stdout)["choices"][0]["predicted"] == pytest.approx(72, abs=6)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("train", 2, "name a treebank"),
        ("train --source {0}/web.tok --overwrite", 3, "a treebank (CoNLL-U) is needed"),
        ("train --source {0}/d0.conllu", 5, "exists already"),
        ("score --target {0}/d0.conllu --output . --overwrite", 5, "is a folder"),
        ("parse --input {0}/web.tok --output o.conllu", 2, "either --predictor or --weights"),
        ("parse --input {0}/web.tok --output o.conllu --weights d9", 2, "no source is named 'd9'"),
    ],
)
def test_mistakes(cli, home, arguments, code, cause):
    failed = cli("mixture", *arguments.format(home).split(), "--models", home / "models", *QUICK)
    assert (failed.returncode, cause in failed.stderr) == (code, True), failed.stderr
