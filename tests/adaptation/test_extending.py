"""A part is one class and one line in the catalogue, and every job then has it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark.errors import ModelError

TAGGER = """
def tag(sentences):
    return [["B-LOC" if word == "Lagos" else "O" for word in words] for words in sentences]
"""
JOBS = """
import contextlib, json, pathlib
import mlflow.pyfunc, pandas as pd
from dat_spark import evaluate, load
from dat_spark.cli.main import main
from dat_spark.tracking.pyfunc import save_pyfunc

common = "--input=in --tagger=tagger.py:tag"
for command in (
    "learn --target=in --method=none",
    f"tag {common} --output=tagged.jsonl",
    f"stream {common} --output=out --once --settle-seconds=0",
):
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--model=model", "--no-tracking"])
scores = evaluate("model", "in", "tagger.py:tag")
save_pyfunc(load("model"), pathlib.Path("logged"), "tagger.py:tag")
rows = pd.DataFrame({"tokens": [["La-", "gos", "in", "May"]]})
served = mlflow.pyfunc.load_model("logged").predict(rows)
print(json.dumps([scores.before.f1, scores.after.f1, [e["label"] for e in served["entities"][0]]]))
"""


def test_a_toy_rewriter_and_a_toy_scorer_are_saved_streamed_and_served(tmp_path):
    # Python finds this copy first, in the working folder.
    package = shutil.copytree(Path(dat_spark.__file__).parent, tmp_path / "dat_spark")
    shutil.copy(Path(__file__).parent / "toys.py", package / "adaptation/parts")
    with (package / "adaptation/catalogue.py").open("a") as catalogue:
        for name in ("hyphens", "months"):
            homes = (
                f"dat_spark.adaptation.parts.toys:{own}" for own in (name.title(), f"fit_{name}")
            )
            catalogue.write(f"PARTS[{name!r}] = {tuple(homes)}\n")
    (tmp_path / "tagger.py").write_text(TAGGER)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/gold.conll").write_text("May B-MONTH\nLa- B-LOC\ngos I-LOC\nMay B-MONTH\n")

    command, variables = [sys.executable, "-c", JOBS], os.environ | {"PYTHONPATH": ""}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [0, 100, ["LOC", "MONTH"]]
    row, labels = (
        json.loads((tmp_path / "tagged.jsonl").read_text()),
        ["B-MONTH", "B-LOC", "I-LOC", "B-MONTH"],
    )
    assert (row["predicted_labels"], row["repaired_text"]) == (labels, "May Lagos May")
    streamed = DeltaTable(tmp_path / "out/sentences").to_pyarrow_table()
    assert streamed["predicted_labels"].to_pylist() == [labels]
    with pytest.raises(ModelError, match="needs the part 'hyphens'; upgrade"):
        dat_spark.load(tmp_path / "model")
