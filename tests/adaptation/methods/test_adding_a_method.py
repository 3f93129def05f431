"""A method is added by one folder and one name in the registry, and every job then has it."""

import json
import shutil
from pathlib import Path

from deltalake import DeltaTable

import dat_spark

TAGGER = """
def tag(sentences):
    return [["B-LOC" if word == "Lagos" else "O" for word in words] for words in sentences]
"""


def test_a_method_that_joins_tokens_works_in_tag_evaluate_and_stream(program, tmp_path):
    # `python -m` finds this copy first, in the working folder.
    package = shutil.copytree(Path(dat_spark.__file__).parent, tmp_path / "dat_spark")
    methods = package / "adaptation/methods"
    shutil.copytree(Path(__file__).with_name("hyphens"), methods / "hyphens")
    registry = methods / "__init__.py"
    registry.write_text(registry.read_text().replace("_FOLDERS = [", '_FOLDERS = ["hyphens", '))

    (tmp_path / "tagger.py").write_text(TAGGER)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/gold.conll").write_text("in O\nLa- B-LOC\ngos I-LOC\ntoday O\n")

    def run(command):
        result = program(
            *command.split(), "--model=model", "--no-tracking", "--json", PYTHONPATH=""
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    run("learn --target=in --method=hyphens --joined-weight=3")
    common, labels = "--input=in --tagger=tagger.py:tag", ["O", "B-LOC", "I-LOC", "O"]
    run(f"tag {common} --output=tagged.jsonl")
    row = json.loads((tmp_path / "tagged.jsonl").read_text())
    assert (row["predicted_labels"], row["repaired_text"]) == (labels, "in Lagos today")
    scores = run(f"evaluate {common}")
    assert (scores["f1_before"], scores["f1_after"]) == (0, 100)
    run(f"stream {common} --output=out --checkpoint=state --once --settle-seconds=0")
    streamed = DeltaTable(tmp_path / "out/sentences").to_pyarrow_table()
    assert streamed["predicted_labels"].to_pylist() == [labels]
