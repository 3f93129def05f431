"""The fixtures are what each release logged, less its copy of the package in `code/`.

Once `dat_spark` is imported, Python never looks at that copy.
"""

import json
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest

import dat_spark

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOGGED = {
    f"{file.parent.name}/{name}": case
    for file in sorted(FIXTURES.glob("*/logged-answers.json"))
    for name, case in json.loads(file.read_text()).items()
}


@pytest.fixture(autouse=True)
def _search_path_restored(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def fields_of(found, expected):
    """A later release may give more columns and fields."""
    if isinstance(expected, dict):
        return {name: fields_of(found[name], value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [fields_of(*pair) for pair in zip(found, expected, strict=True)]
    return pytest.approx(found) if isinstance(expected, float) else found


@pytest.mark.parametrize("name", LOGGED)
def test_a_logged_model_answers_as_it_did(name):
    expected = LOGGED[name]["answer"]
    answer = mlflow.pyfunc.load_model(FIXTURES / name).predict(
        pd.DataFrame(LOGGED[name]["request"])
    )
    assert fields_of(answer.to_dict("records"), expected) == expected
    assert dat_spark.load(FIXTURES / name).id == expected[0]["model_id"]


def test_it_opens_when_mlflow_was_imported_first():
    """In the other tests, `dat_spark` is."""
    script = "import sys, mlflow.pyfunc, dat_spark; mlflow.pyfunc.load_model(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, FIXTURES / "v2/logged-model"], check=True)


def test_another_projects_script_is_still_run(tmp_path):
    (tmp_path / "served.py").write_text(
        "import mlflow.models\nmlflow.models.set_model(lambda model_input: 'theirs')\n"
    )
    theirs = tmp_path / "model"
    mlflow.pyfunc.save_model(theirs, python_model=str(tmp_path / "served.py"), pip_requirements=[])
    assert mlflow.pyfunc.load_model(theirs).predict(["a"]) == "theirs"
